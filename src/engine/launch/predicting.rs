//! The bytes that a node lacks of an image, the time that they take, and the scores that follow.

use std::time::Duration;

use slotmap::SecondaryMap;

use super::images::{ImageId, Layer};
use super::{Fetch, Held, Launches, Method, Needs, Site};
use crate::engine::{NodeId, PodId};
use crate::policy::launch::scoring::{Offer, Placed, beside_packing, beside_spreading, by_time_alone};
use crate::policy::packing::Preference;
use crate::units::Timestamp;

/// Before any pull has shown how much of a repository changes between releases.
const USUALLY_CHANGED: f64 = 0.5;
const USUAL_STARTING: f64 = 1.0;
/// A mean over this many nodes is as good as one over all.
const SAMPLED_NODES: usize = 32;
const LONGEST_PLANNED_WAIT: Duration = Duration::from_secs(30);

/// A pod that looks for a node.
#[derive(Debug, Clone, Copy)]
pub struct Applicant<'a> {
    /// The owner that lasts across rollouts.
    pub owner: &'a str,
    /// What it needs.
    pub needs: &'a Needs,
}

/// What another image has of a wanted one.
#[derive(Debug, Clone, Copy, Default)]
struct Overlap {
    /// One bit for each layer.
    layers: u128,
    /// Whether it is of the same repository, and no manifests say what the two share.
    is_kin: bool,
}

/// An image on one platform, prepared for comparison with nodes.
pub(super) struct Wanted {
    pub size: f32,
    /// The bytes of each layer that a node may have.
    layers: Vec<f32>,
    overlaps: SecondaryMap<ImageId, Overlap>,
    /// What a node with another release is taken to lack.
    pub changed: f32,
    /// How much longer than its bytes explain the image takes, or less.
    pub factor: f32,
}

impl Wanted {
    /// What a node that has these images lacks; `None` if only what is known of the repository says.
    pub fn missing<'a>(&self, held: impl Iterator<Item = &'a Held>) -> Option<f32> {
        let overlaps = held.filter_map(|held| self.overlaps.get(held.image));
        let (layers, is_kin) =
            overlaps.fold((0, false), |(layers, is_kin), it| (layers | it.layers, is_kin | it.is_kin));
        let had: f32 =
            self.layers.iter().enumerate().filter(|(at, _)| layers >> at & 1 == 1).map(|(_, bytes)| bytes).sum();
        Some((self.size - had).max(0.0)).filter(|missing| !is_kin || *missing < self.changed)
    }
}

fn median(mut values: Vec<f32>) -> Option<f32> {
    values.sort_by(f32::total_cmp);
    let middle = values.len().checked_sub(1)?;
    Some(f32::midpoint(values[middle / 2], values[middle.div_ceil(2)]))
}

impl Launches {
    /// An image's layers and size. Without its manifest, it is taken to keep what its repository's last releases kept.
    fn layers_of(&self, id: ImageId, platform: &str) -> Option<(Vec<Layer>, u64)> {
        let size = |layers: &[Layer]| layers.iter().fold(0_u64, |sum, layer| sum.saturating_add(layer.bytes));
        if let Some(layers) = self.images.all[id].layers(platform) {
            return Some((layers.to_vec(), size(layers)));
        }
        let mut releases = self.images.kin_of(id).filter_map(|kin| self.images.all[kin].layers(platform));
        let latest = releases.next()?;
        let kept = match releases.find(|earlier| *earlier != latest) {
            Some(earlier) => latest.iter().filter(|layer| earlier.contains(layer)).copied().collect(),
            None => latest[..latest.len().saturating_sub(1)].to_vec(),
        };
        Some((kept, size(latest)))
    }

    /// `counted` has the layers that the pod's earlier images bring.
    pub(super) fn wanted(&self, id: ImageId, platform: &str, counted: &mut Vec<Layer>) -> Wanted {
        let (images, image) = (&self.images, &self.images.all[id]);
        let known = self.layers_of(id, platform);
        let stated = || image.size.or_else(|| images.kin_of(id).find_map(|kin| images.size_of(kin)));
        let size = known
            .as_ref()
            .map(|(_, size)| *size)
            .or_else(stated)
            .map_or(images.usual_size.or_zero() as f32, |it| it as f32);
        let mut overlaps = SecondaryMap::<ImageId, Overlap>::new();
        let mut mark =
            |image, mark: &dyn Fn(&mut Overlap)| overlaps.entry(image).into_iter().for_each(|it| mark(it.or_default()));
        let is_opaque = |kin: &ImageId| {
            known.is_none() || !images.all[*kin].is_alias() && images.all[*kin].layers(platform).is_none()
        };
        let kin = images.kin_of(id).filter(|_| self.method == Method::Plimsoll).filter(is_opaque);
        kin.for_each(|kin| mark(kin, &|it| it.is_kin = true));
        let (again, layers): (Vec<_>, Vec<_>) =
            known.into_iter().flat_map(|it| it.0).partition(|it| counted.contains(it));
        for (at, layer) in layers.iter().enumerate() {
            let holders = images.holders.get(&layer.id()).into_iter().flatten().filter(|holder| **holder != id);
            holders.for_each(|holder| mark(*holder, &|it| it.layers |= 1 << at));
        }
        counted.extend(&layers);

        let share = images.repositories.get(image.name.repository()).and_then(|it| it.changed.get());
        let (changed, speed) = (size * share.unwrap_or(USUALLY_CHANGED) as f32, self.trainer.speed());
        let ratios = |image: ImageId| {
            let samples = images.all[image].samples.iter();
            median(samples.map(|it| it.seconds / speed.seconds(it.bytes.unwrap_or(changed))).collect())
        };
        Wanted {
            size: size - again.iter().map(|layer| layer.bytes as f32).sum::<f32>(),
            layers: layers.iter().map(|layer| layer.bytes as f32).collect(),
            overlaps,
            changed,
            factor: ratios(id).or_else(|| images.kin_of(id).find_map(ratios)).map_or(1.0, |it| it.clamp(0.05, 20.0)),
        }
    }

    fn seconds_on(&self, site: &Site, wanted: &Wanted) -> f32 {
        let bytes = wanted.missing(site.held.iter()).unwrap_or(wanted.changed);
        self.trainer.speed().seconds(bytes) * wanted.factor * site.habits.slowness()
    }

    pub(super) fn pull_seconds(&self, image: ImageId, node: NodeId) -> f32 {
        self.sites
            .get(node)
            .map_or(0.0, |site| self.seconds_on(site, &self.wanted(image, &site.platform, &mut Vec::new())))
    }

    /// When a pod with these images would start on each node.
    pub(super) fn offers(&self, images: &[(ImageId, bool, Fetch)], nodes: &[NodeId], now: Timestamp) -> Vec<Offer> {
        let (unknown, mut prepared) = (Site::default(), Vec::<(&str, Vec<Wanted>)>::new());
        let usual = self.starting.get().unwrap_or(USUAL_STARTING);
        let mut offers = Vec::with_capacity(nodes.len());
        for site in nodes.iter().map(|node| self.sites.get(*node).unwrap_or(&unknown)) {
            let at = prepared.iter().position(|(platform, _)| *platform == site.platform).unwrap_or_else(|| {
                let mut counted = Vec::new();
                prepared.push((
                    &site.platform,
                    images.iter().map(|it| self.wanted(it.0, &site.platform, &mut counted)).collect(),
                ));
                prepared.len() - 1
            });
            let (mut under_way, mut own) = (0.0_f32, 0.0);
            for (&(image, is_always_pulled, fetch), wanted) in images.iter().zip(&prepared[at].1) {
                match site.presence(image) {
                    _ if fetch == Fetch::Failed => {}
                    Some(_) => {
                        under_way = under_way.max(site.queue.wait_for(image, now));
                        own += if is_always_pulled { self.trainer.speed().overhead } else { 0.0 };
                    }
                    None => own += self.seconds_on(site, wanted),
                }
            }
            let pulling = under_way.max(if own > 0.0 { site.queue.wait_with(own, now) } else { 0.0 });
            offers.push(Offer {
                pulling,
                starting: site.habits.starting(usual),
                pods: site.pods.len() as u32,
                ..Offer::default()
            });
        }
        offers
    }

    fn offers_for(&mut self, needs: &Needs, nodes: &[NodeId], now: Timestamp) -> Vec<Offer> {
        let images = needs.images.iter().map(|it| (self.images.wanted(&it.name, now), it.is_always_pulled, it.fetch));
        let images: Vec<_> = images.collect();
        self.offers(&images, nodes, now)
    }

    /// The seconds until a pod would have its images on each node.
    pub fn waits(&mut self, needs: &Needs, nodes: &[NodeId], now: Timestamp) -> Vec<f32> {
        self.offers_for(needs, nodes, now).iter().map(|offer| offer.pulling).collect()
    }

    /// Each node's score. `packing` says how each suits a packed pod, for its risk and its room.
    pub fn scores(
        &mut self,
        pod: Applicant<'_>,
        nodes: &[NodeId],
        packing: Option<&[Preference]>,
        now: Timestamp,
    ) -> Vec<u8> {
        let mut offers = self.offers_for(pod.needs, nodes, now);
        let [of_workload, of_release] = pod.needs.groups(pod.owner).map(|group| self.groups.get(&group));
        for (offer, node) in offers.iter_mut().zip(nodes) {
            [offer.siblings, offer.replicas] =
                [of_workload, of_release].map(|it| it.and_then(|it| it.get(node).copied()).unwrap_or(0));
        }
        let [siblings, replicas] = [of_workload, of_release].map(|it| it.map_or(0, |nodes| nodes.values().sum()));
        let placed = Placed { replicas, siblings };
        match (packing, self.method) {
            (Some(packing), _) => beside_packing(packing, &offers, placed),
            (None, Method::Plimsoll) => beside_spreading(&offers, placed),
            (None, Method::Oabf) => by_time_alone(&offers),
        }
    }

    /// How long OABF holds a pod back: until the best node's pulls have ended, if it starts no later for that.
    pub fn planned_wait(&mut self, needs: &Needs, nodes: &[NodeId], now: Timestamp) -> Option<Duration> {
        (self.method == Method::Oabf).then_some(())?;
        let waits = self.waits(needs, nodes, now);
        let (node, at_once) = nodes.iter().zip(waits).min_by(|a, b| a.1.total_cmp(&b.1))?;
        let site = self.sites.get(*node)?;
        let missing =
            needs.images.iter().filter_map(|it| self.images.id_of(&it.name)).filter(|it| site.presence(*it).is_none());
        let (own, backlog) =
            (missing.map(|image| self.pull_seconds(image, *node)).sum::<f32>(), site.queue.backlog(now));
        let wait = Duration::try_from_secs_f32(backlog).ok()?;
        (own > 0.0 && backlog >= 1.0 && backlog + own <= 1.001 * at_once).then(|| wait.min(LONGEST_PLANNED_WAIT))
    }

    /// How long another replica of a pod should expect to wait for its images; nothing if their sizes are not known.
    pub fn wait_of_a_replica(&self, pod: PodId, now: Timestamp) -> Duration {
        let is_known = |(image, ..): &&(ImageId, bool, Fetch)| self.images.size_of(*image).is_some();
        let known = self.pods.get(pod).into_iter().flat_map(|launch| &launch.images).filter(is_known);
        let images: Vec<_> =
            known.map(|(image, is_always_pulled, _)| (*image, *is_always_pulled, Fetch::Pending)).collect();
        let nodes: Vec<_> = self.sites.keys().step_by(self.sites.len().div_ceil(SAMPLED_NODES).max(1)).collect();
        let total: f32 = self.offers(&images, &nodes, now).iter().map(|offer| offer.pulling).sum();
        Duration::try_from_secs_f32(total / nodes.len().max(1) as f32).unwrap_or_default()
    }
}
