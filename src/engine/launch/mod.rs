//! What each node holds and is pulling, and so how soon a pod would start there.
//!
//! Callers report nodes and pods (this file), pulls (`learning`) and manifests (`images`), and ask for times and scores
//! (`predicting`). No report is trusted to arrive: a pull ends with its Event, its pod's status or its node's.

mod images;
mod learning;
mod predicting;

use std::hash::BuildHasher;
use std::time::Duration;

use images::{ImageId, Images};
pub use images::{Layer, Manifest};
use learning::Habits;
pub use learning::{Lessons, Pulled};
pub use predicting::Applicant;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use slotmap::SecondaryMap;

use super::{NodeId, PodId};
use crate::policy::launch::{ImageName, Queue, Trainer};
use crate::stats::Average;
use crate::units::Timestamp;

/// A kubelet lists only this many images, the largest.
const LISTED: usize = 50;
/// And lists a new one up to this much later.
const LISTING_LAG: Duration = Duration::from_secs(60);
/// An image that is too small to be listed is believed in for this long after its last use.
const UNLISTED_FOR: Duration = Duration::from_secs(24 * 3600);

/// How launch time decides.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Method {
    /// By layers, beside packing or spreading.
    #[default]
    Plimsoll,
    /// OABF as published: by whole images and nothing else, with a planned wait.
    Oabf,
}

/// How far a pod's kubelet is with an image.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Fetch {
    /// Nothing shows that it has it.
    #[default]
    Pending,
    /// A container has been made from it.
    Done,
    /// It cannot or may not pull it.
    Failed,
}

/// An image that a pod needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Need {
    /// Its name.
    pub name: ImageName,
    /// Whether the registry is asked even if the node has it.
    pub is_always_pulled: bool,
    /// How far that has come.
    pub fetch: Fetch,
}

/// All that a pod needs to start.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Needs {
    /// Its images, each once, those of init containers first.
    pub images: Vec<Need>,
    /// Whether its start includes some work of its own, which says nothing of its node.
    pub has_init_containers: bool,
}

impl Needs {
    /// The keys of a pod's workload, and of its release: the pods of that owner with the same images.
    fn groups(&self, owner: &str) -> [u64; 2] {
        let workload = FxBuildHasher.hash_one(owner);
        [workload, self.images.iter().fold(!workload, |hash, need| FxBuildHasher.hash_one((hash, &need.name)))]
    }
}

/// A launch that has ended, in seconds from the pod's placement until all of its containers were made.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Launched {
    /// As it was predicted then.
    pub predicted: f32,
    /// As it was.
    pub actual: f32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Presence {
    Pulling,
    /// It has arrived, and the Event that says how long that took has not.
    Arrived,
    Settled,
}

#[derive(Debug, Clone, Copy)]
struct Held {
    image: ImageId,
    presence: Presence,
    /// When anything last showed it, and when a pod last did.
    seen: Timestamp,
    used: Timestamp,
}

#[derive(Debug, Default)]
struct Site {
    /// Such as `linux/amd64`.
    platform: String,
    held: Vec<Held>,
    queue: Queue<ImageId>,
    pods: Vec<PodId>,
    habits: Habits,
}

impl Site {
    fn presence(&self, image: ImageId) -> Option<Presence> {
        self.held.iter().find(|held| held.image == image).map(|held| held.presence)
    }

    fn note_present(&mut self, image: ImageId, now: Timestamp) {
        match self.held.iter_mut().find(|held| held.image == image) {
            Some(held) if held.presence == Presence::Pulling => {
                (held.presence, held.seen) = (Presence::Arrived, now);
                self.queue.finish(image, now);
            }
            Some(held) => held.seen = now,
            None => self.held.push(Held { image, presence: Presence::Settled, seen: now, used: now }),
        }
    }

    fn note_used(&mut self, image: ImageId, now: Timestamp) {
        self.note_present(image, now);
        self.held.iter_mut().filter(|held| held.image == image).for_each(|held| held.used = now);
    }

    fn abandon(&mut self, image: ImageId, now: Timestamp) {
        if self.presence(image) == Some(Presence::Pulling) {
            self.held.retain(|held| held.image != image);
            self.queue.finish(image, now);
        }
    }
}

#[derive(Debug)]
struct Launch {
    /// Each image, whether it is always pulled, and how far that has come.
    images: Vec<(ImageId, bool, Fetch)>,
    has_init_containers: bool,
    groups: [u64; 2],
    node: Option<NodeId>,
    /// Until it has started: when it was placed, and the seconds of pulling and starting that were predicted.
    forecast: Option<(Timestamp, f32, f32)>,
}

/// Everything that is known of images on nodes.
#[derive(Debug, Default)]
pub struct Launches {
    /// How it decides.
    pub method: Method,
    images: Images,
    sites: SecondaryMap<NodeId, Site>,
    pods: SecondaryMap<PodId, Launch>,
    /// For each workload and each release, its pods on each node.
    groups: FxHashMap<u64, FxHashMap<NodeId, u32>>,
    trainer: Trainer,
    /// The seconds from having the images to having the containers, over all nodes.
    starting: Average,
}

impl Launches {
    fn site(&mut self, node: NodeId) -> Option<&mut Site> {
        Some(self.sites.entry(node)?.or_default())
    }

    /// Takes in a node's status: its platform, and the names and size of each image that it lists.
    pub fn set_node(&mut self, node: NodeId, platform: &str, listed: &[(Vec<ImageName>, u64)], now: Timestamp) {
        let names = listed.iter().flat_map(|(names, bytes)| names.iter().map(move |name| (name, *bytes)));
        let present: FxHashSet<ImageId> = names.map(|(name, bytes)| self.images.with_size(name, bytes, now)).collect();
        let Some(site) = self.sites.entry(node).map(|site| site.or_default()) else { return };
        platform.clone_into(&mut site.platform);
        // Its Event has been lost.
        let is_unreported = |held: &&mut Held| held.presence == Presence::Arrived && now.since(held.seen) > LISTING_LAG;
        site.held.iter_mut().filter(is_unreported).for_each(|held| held.presence = Presence::Settled);
        present.iter().for_each(|image| site.note_present(*image, now));
        let in_use = site.pods.iter().filter_map(|pod| self.pods.get(*pod)).flat_map(|pod| &pod.images);
        let in_use: FxHashSet<ImageId> = in_use.map(|(image, ..)| *image).collect();
        site.held
            .iter_mut()
            .filter(|held| in_use.contains(&held.image))
            .for_each(|held| (held.seen, held.used) = (now, now));

        let smallest = listed.iter().map(|(_, bytes)| *bytes).min();
        let would_be_listed = |held: &Held| {
            smallest.is_some_and(|smallest| listed.len() < LISTED || self.images.size_of(held.image) > Some(smallest))
        };
        let is_idle = |held: &Held| held.presence != Presence::Pulling && now.since(held.seen) > LISTING_LAG;
        // Garbage is collected by least recent use, and a small image is not shown to have gone.
        let collected =
            site.held.iter().filter(|held| is_idle(held) && would_be_listed(held)).map(|held| held.used).max();
        site.held.retain(|held| !is_idle(held) || (Some(held.used) > collected && now.since(held.seen) < UNLISTED_FOR));
    }

    /// Takes in that a node lacks an image of this size.
    pub fn note_lacking(&mut self, node: NodeId, name: &ImageName, bytes: u64, now: Timestamp) {
        self.images.named(name, now);
        let image = self.images.with_size(name, bytes, now);
        self.site(node).into_iter().for_each(|site| site.held.retain(|held| held.image != image));
    }

    /// How many of a workload's pods each node has.
    pub(super) fn pods_of(&self, owner: &str) -> Option<&FxHashMap<NodeId, u32>> {
        self.groups.get(&Needs::default().groups(owner)[0])
    }

    /// Forgets a node.
    pub fn remove_node(&mut self, node: NodeId) {
        self.sites.remove(node);
    }

    /// Adds or changes a pod. Returns its launch if that has just ended.
    pub fn set_pod(
        &mut self,
        pod: PodId,
        owner: &str,
        needs: &Needs,
        node: Option<NodeId>,
        now: Timestamp,
    ) -> Option<Launched> {
        let images =
            needs.images.iter().map(|it| (self.images.named(&it.name, now), it.is_always_pulled, it.fetch)).collect();
        let (groups, has_init_containers) = (needs.groups(owner), needs.has_init_containers);
        if self.pods.get(pod).is_some_and(|earlier| earlier.groups != groups) {
            self.remove_pod(pod, now);
        }
        let (earlier, forecast) = self.pods.get(pod).map_or((None, None), |it| (it.node, it.forecast));
        self.pods.insert(pod, Launch { images, has_init_containers, groups, node: earlier, forecast });
        self.move_pod(pod, node, now);
        self.follow(pod, now);
        let launch = self.pods.get_mut(pod)?;
        let has_started = launch.images.iter().all(|(.., fetch)| *fetch == Fetch::Done);
        let (placed, pulling, starting) = launch.forecast.take_if(|_| has_started)?;
        let launched = Launched { predicted: pulling + starting, actual: now.since(placed).as_secs_f32() };
        if pulling == 0.0 && !launch.has_init_containers {
            self.learn_starting(node?, launched.actual);
        }
        Some(launched)
    }

    /// Gives a pod a node, or takes it off one.
    pub fn move_pod(&mut self, pod: PodId, node: Option<NodeId>, now: Timestamp) {
        let Some(launch) = self.pods.get_mut(pod).filter(|launch| launch.node != node) else { return };
        let (groups, images) = (launch.groups, launch.images.clone());
        launch.forecast = None;
        if let Some(earlier) = std::mem::replace(&mut launch.node, node) {
            self.leave(pod, groups, earlier, now);
        }
        let Some((node, site)) = node.and_then(|node| Some((node, self.site(node)?))) else { return };
        site.pods.push(pod);
        groups.into_iter().for_each(|group| *self.groups.entry(group).or_default().entry(node).or_default() += 1);
        if images.iter().all(|(.., fetch)| *fetch == Fetch::Pending) {
            let offer = self.offers(&images, &[node], now)[0];
            self.pods[pod].forecast = Some((now, offer.pulling, offer.starting));
        }
        self.follow(pod, now);
    }

    fn leave(&mut self, pod: PodId, groups: [u64; 2], node: NodeId, now: Timestamp) {
        for group in groups {
            let Some(nodes) = self.groups.get_mut(&group) else { continue };
            if let Some(others @ 1..) = nodes.remove(&node).map(|count| count - 1) {
                nodes.insert(node, others);
            }
            if nodes.is_empty() {
                self.groups.remove(&group);
            }
        }
        let Some(site) = self.sites.get_mut(node) else { return };
        site.pods.retain(|other| *other != pod);
        for (image, ..) in &self.pods[pod].images {
            let uses = |other: &PodId| self.pods[*other].images.iter().any(|(other, ..)| other == image);
            match site.presence(*image) {
                Some(Presence::Pulling) if !site.pods.iter().any(uses) => site.abandon(*image, now),
                Some(Presence::Pulling) | None => {}
                Some(_) => site.note_used(*image, now),
            }
        }
    }

    /// Brings a pod's node into line with what the pod says of its images.
    fn follow(&mut self, pod: PodId, now: Timestamp) {
        let Some((launch, node)) = self.pods.get(pod).and_then(|launch| Some((launch, launch.node?))) else { return };
        for (image, _, fetch) in launch.images.clone() {
            let is_missing = self.sites.get(node).is_some_and(|site| site.presence(image).is_none());
            let seconds = (fetch == Fetch::Pending && is_missing).then(|| self.pull_seconds(image, node));
            let Some(site) = self.sites.get_mut(node) else { return };
            match (fetch, seconds) {
                (Fetch::Done, _) => site.note_used(image, now),
                (Fetch::Failed, _) => site.abandon(image, now),
                (_, Some(seconds)) => {
                    site.held.push(Held { image, presence: Presence::Pulling, seen: now, used: now });
                    site.queue.push(image, seconds, now);
                }
                _ => {}
            }
        }
    }

    /// Forgets a pod. Its images stay on its node.
    pub fn remove_pod(&mut self, pod: PodId, now: Timestamp) {
        self.move_pod(pod, None, now);
        self.pods.remove(pod);
    }

    /// Forgets the images that no node or pod has had for long.
    pub fn tidy(&mut self, now: Timestamp) {
        let on_nodes = self.sites.values().flat_map(|site| &site.held).map(|held| held.image);
        self.images.tidy(on_nodes.chain(self.pods.values().flat_map(|pod| &pod.images).map(|(image, ..)| *image)), now);
    }
}
