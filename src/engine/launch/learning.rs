//! What finished pulls and launches teach, and the part of that which outlives a restart.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::images::{Image, Sample};
use super::{Launches, Presence};
use crate::engine::{NodeId, PodId};
use crate::policy::launch::{ImageName, Trainer};
use crate::stats::Average;
use crate::units::Timestamp;

const SAMPLES_PER_IMAGE: usize = 5;
/// How many pulls or launches a node's own figures remember.
const NODE_MEMORY: f64 = 20.0;
/// How far one of them strays by chance: the logarithm of a pull's time, and a start in seconds.
const PULL_CHANCE: f64 = 0.8;
const STARTING_CHANCE: f64 = 2.0;
/// Less of a wait or an overlap than this is rounding, or a late Event.
const NOTICEABLE: f32 = 2.0;
/// A launch that took longer waited for a volume or a Secret.
const LONGEST_STARTING: f32 = 30.0;

/// Anyone can write an Event. No image has a size beyond these, and no pull takes longer than the last.
const PLAUSIBLE_BYTES: RangeInclusive<u64> = 1000..=200_000_000_000;
const LONGEST_PULL: f32 = 7200.0;

/// A pull, as its Event tells of it.
#[derive(Debug, Clone, PartialEq)]
pub struct Pulled {
    /// The image.
    pub name: ImageName,
    /// How long it took.
    pub seconds: f32,
    /// The same with the wait for its turn.
    pub with_waiting: f32,
    /// The whole image's size, whatever was cached; zero if that is not known.
    pub bytes: u64,
}

/// How a node differs from the others.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Habits {
    /// The logarithm of its pulls' times over the usual.
    log_slowness: Average,
    starting: Average,
    last_pull: Timestamp,
}

/// Most nodes are alike, so only what chance does not explain of a node's difference counts.
fn beyond_chance(own: Average, usual: f64, chance: f64) -> f64 {
    let (own, doubt) = (own.get().unwrap_or(usual), chance / own.weight().max(1.0).sqrt());
    usual.clamp(own - doubt, own + doubt)
}

impl Habits {
    pub fn slowness(&self) -> f32 {
        libm::expf(beyond_chance(self.log_slowness, 0.0, PULL_CHANCE) as f32)
    }

    pub fn starting(&self, usual: f64) -> f32 {
        beyond_chance(self.starting, usual, STARTING_CHANCE) as f32
    }
}

/// All that has been learned, as a checkpoint holds it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Lessons {
    trainer: Trainer,
    starting: Average,
    usual_size: Average,
    images: Vec<Image>,
    changed: BTreeMap<String, Average>,
    /// By name: its habits, and whether it pulls in parallel.
    nodes: BTreeMap<String, (Habits, bool)>,
}

impl Lessons {
    /// The version of the stored form.
    pub const VERSION: u32 = 1;
}

impl Launches {
    /// Takes in a pull for a pod. It counts only if that pod names the image, and teaches only if its node lacked it.
    pub fn observe_pull(&mut self, pod: PodId, pulled: &Pulled, now: Timestamp) {
        let names = |image| self.pods.get(pod).filter(|launch| launch.images.iter().any(|it| it.0 == image))?.node;
        let Some((image, node)) = self.images.id_of(&pulled.name).and_then(|image| Some((image, names(image)?))) else {
            return;
        };
        if self.images.size_of(image).is_none() && PLAUSIBLE_BYTES.contains(&pulled.bytes) {
            self.images.with_size(&pulled.name, pulled.bytes, now);
        }
        let Some(site) = self.sites.get_mut(node) else { return };
        site.note_present(image, now);
        let Some(held) = site.held.iter_mut().find(|it| it.image == image && it.presence == Presence::Arrived) else {
            return;
        };
        held.presence = Presence::Settled;
        let overlap = pulled.seconds - now.since(std::mem::replace(&mut site.habits.last_pull, now)).as_secs_f32();
        site.queue.is_parallel =
            pulled.with_waiting - pulled.seconds < NOTICEABLE && (site.queue.is_parallel || overlap > NOTICEABLE);

        let (site, speed) = (&self.sites[node], self.trainer.speed());
        let wanted = self.wanted(image, &site.platform, &mut Vec::new());
        if wanted.size == 0.0 || !(1e-3..LONGEST_PULL).contains(&pulled.seconds) {
            return;
        }
        let bytes = wanted.missing(site.held.iter().filter(|held| held.presence != Presence::Pulling));
        let (usual, seconds) =
            (speed.seconds(bytes.unwrap_or(wanted.changed)) * wanted.factor, pulled.seconds / site.habits.slowness());
        // The node may have had the image unlisted, and then only asked whether it was current.
        let is_always_pulled = self.pods[pod].images.iter().any(|it| it.0 == image && it.1);
        if is_always_pulled && pulled.seconds < (3.0 * speed.overhead).min(usual / 3.0) {
            return;
        }
        // An image's first pull cannot tell a slow image from a slow node.
        if !self.images.all[image].samples.is_empty() {
            self.sites[node]
                .habits
                .log_slowness
                .add(libm::logf(pulled.seconds / usual).clamp(-2.0, 2.0).into(), NODE_MEMORY);
        }
        let samples = &mut self.images.all[image].samples;
        samples.drain(..samples.len().saturating_sub(SAMPLES_PER_IMAGE - 1));
        samples.push_back(Sample { bytes, seconds });
        match (bytes, self.images.repositories.get_mut(pulled.name.repository())) {
            (Some(bytes), _) => self.trainer.add(bytes, seconds),
            (None, Some(repository)) => {
                let share = (seconds - speed.overhead) / (speed.seconds(wanted.size) - speed.overhead).max(1e-3);
                repository.changed.add(share.clamp(0.01, 1.0).into(), SAMPLES_PER_IMAGE as f64);
            }
            (None, None) => {}
        }
    }

    pub(super) fn learn_starting(&mut self, node: NodeId, seconds: f32) {
        if let Some(site) = self.sites.get_mut(node).filter(|_| seconds <= LONGEST_STARTING) {
            site.habits.starting.add(seconds.into(), NODE_MEMORY);
            self.starting.add(seconds.into(), 10.0 * NODE_MEMORY);
        }
    }

    /// The speed of pulls, and how it was found.
    pub fn trainer(&self) -> &Trainer {
        &self.trainer
    }

    /// What has been learned, given the nodes' names; `None` before any image has a size.
    pub fn lessons<'a>(&self, nodes: impl Iterator<Item = (&'a String, NodeId)>) -> Option<Lessons> {
        let is_worth_keeping = |image: &&Image| image.size.is_some() || !image.manifest.0.is_empty();
        let images: Vec<Image> = self.images.all.values().filter(is_worth_keeping).cloned().collect();
        let habits = |(name, node): (&String, NodeId)| {
            self.sites.get(node).map(|it| (name.clone(), (it.habits, it.queue.is_parallel)))
        };
        (!images.is_empty()).then(|| Lessons {
            trainer: self.trainer.clone(),
            starting: self.starting,
            usual_size: self.images.usual_size,
            images,
            changed: self.images.repositories.iter().map(|(name, it)| (name.clone(), it.changed)).collect(),
            nodes: nodes.filter_map(habits).collect(),
        })
    }

    /// Takes over what another run has learned. A follower has seen the same pulls, and keeps its own if it has seen more.
    pub fn recall(&mut self, lessons: Lessons, node_id: impl Fn(&str) -> Option<NodeId>, now: Timestamp) {
        lessons.images.into_iter().for_each(|image| self.images.recall(image, now));
        if lessons.trainer.count() < self.trainer.count() {
            return;
        }
        (self.trainer, self.starting, self.images.usual_size) = (lessons.trainer, lessons.starting, lessons.usual_size);
        for (name, changed) in lessons.changed {
            self.images.repositories.entry(name).and_modify(|repository| repository.changed = changed);
        }
        for (name, (habits, is_parallel)) in lessons.nodes {
            if let Some(site) = node_id(&name).and_then(|node| self.sites.get_mut(node)) {
                (site.habits, site.queue.is_parallel) = (habits, is_parallel);
            }
        }
    }
}
