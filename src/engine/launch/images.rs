//! What is known of each image and repository, and which manifests are worth asking for.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use slotmap::SlotMap;

use super::{Launches, Method};
use crate::policy::launch::ImageName;
use crate::stats::Average;
use crate::units::Timestamp;

const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
/// Of those that no node or pod has.
const MOST_UNUSED: usize = 5000;
/// How long a manifest stands for a tag, or a failure to get one does.
const TRUSTED_FOR: Duration = Duration::from_secs(900);
/// Container runtimes take no more.
pub(super) const MOST_LAYERS: usize = 128;

slotmap::new_key_type! {
    pub(super) struct ImageId;
}

/// One layer of an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    id: u64,
    /// Its compressed size.
    pub bytes: u64,
}

impl Layer {
    /// The layer with a digest.
    pub fn new(digest: &str, bytes: u64) -> Self {
        // This is stored, so it must not depend on a library's version: FNV-1a.
        let id = digest
            .bytes()
            .fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        Self { id, bytes }
    }

    pub(super) fn id(self) -> u64 {
        self.id
    }
}

/// An image's layers, lowest first, for each platform. Those without a platform serve for all.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest(pub Vec<(Option<String>, Vec<Layer>)>);

/// One pull of an image.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Sample {
    /// `None` if the node had another release, so that this is not known.
    pub bytes: Option<f32>,
    /// As on a node of the usual speed.
    pub seconds: f32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Image {
    pub name: ImageName,
    pub size: Option<u64>,
    pub manifest: Manifest,
    pub samples: VecDeque<Sample>,
    /// When a node or a pod was last known to have it.
    seen: Timestamp,
    /// When its registry was last asked.
    fetched: Option<Timestamp>,
    /// When a pod last asked for a node with it.
    wanted: Option<Timestamp>,
    /// Whether a pod has used this name, and not only a node's status.
    is_named: bool,
}

impl Image {
    /// Whether this is only the digest under which a node lists an image that has a tag too.
    pub fn is_alias(&self) -> bool {
        self.name.is_digest() && !self.is_named
    }

    pub fn layers(&self, platform: &str) -> Option<&[Layer]> {
        self.manifest
            .0
            .iter()
            .find(|(own, _)| own.as_ref().is_none_or(|own| own == platform))
            .map(|(_, layers)| &layers[..])
    }
}

#[derive(Debug, Default)]
pub(super) struct Repository {
    /// Oldest first.
    pub releases: Vec<ImageId>,
    /// The share of a new release that a node with another has had to pull.
    pub changed: Average,
}

#[derive(Debug, Default)]
pub(super) struct Images {
    pub all: SlotMap<ImageId, Image>,
    ids: FxHashMap<ImageName, ImageId>,
    pub repositories: FxHashMap<String, Repository>,
    /// The images that have each layer.
    pub holders: FxHashMap<u64, Vec<ImageId>>,
    /// Of those that pods have named, in bytes.
    pub usual_size: Average,
    is_any_wanted: bool,
}

impl Images {
    fn entry(&mut self, name: &ImageName, now: Timestamp) -> ImageId {
        let id = self.id_of(name).unwrap_or_else(|| {
            let (manifest, samples) = Default::default();
            self.insert(Image {
                name: name.clone(),
                size: None,
                manifest,
                samples,
                seen: now,
                fetched: None,
                wanted: None,
                is_named: false,
            })
        });
        self.all[id].seen = now;
        id
    }

    fn insert(&mut self, image: Image) -> ImageId {
        let (name, id) = (image.name.clone(), self.all.insert(image));
        self.repositories.entry(name.repository().to_owned()).or_default().releases.push(id);
        self.ids.insert(name, id);
        id
    }

    pub fn id_of(&self, name: &ImageName) -> Option<ImageId> {
        self.ids.get(name).copied()
    }

    pub fn named(&mut self, name: &ImageName, now: Timestamp) -> ImageId {
        let id = self.entry(name, now);
        self.all[id].is_named = true;
        id
    }

    pub fn wanted(&mut self, name: &ImageName, now: Timestamp) -> ImageId {
        let id = self.named(name, now);
        (self.all[id].wanted, self.is_any_wanted) = (Some(now), true);
        id
    }

    /// A size of zero is none.
    pub fn with_size(&mut self, name: &ImageName, bytes: u64, now: Timestamp) -> ImageId {
        let id = self.entry(name, now);
        if bytes > 0 && self.all[id].size.replace(bytes).is_none() && self.all[id].is_named {
            self.usual_size.add(bytes as f64, 100.0);
        }
        id
    }

    pub fn size_of(&self, image: ImageId) -> Option<u64> {
        self.all.get(image)?.size
    }

    /// The other releases of an image's repository, the latest first.
    pub fn kin_of(&self, image: ImageId) -> impl Iterator<Item = ImageId> + Clone {
        let releases = self.repositories.get(self.all[image].name.repository()).map(|it| &it.releases[..]);
        releases.unwrap_or_default().iter().rev().copied().filter(move |other| *other != image)
    }

    fn set_manifest(&mut self, id: ImageId, mut manifest: Manifest) {
        manifest.0.iter_mut().for_each(|(_, layers)| layers.truncate(MOST_LAYERS));
        let earlier = std::mem::replace(&mut self.all[id].manifest, manifest);
        for layer in earlier.0.iter().flat_map(|(_, layers)| layers) {
            if self.holders.get_mut(&layer.id).is_some_and(|it| {
                it.retain(|holder| *holder != id);
                it.is_empty()
            }) {
                self.holders.remove(&layer.id);
            }
        }
        let layers = self.all[id].manifest.0.iter().flat_map(|(_, layers)| layers);
        layers.for_each(|layer| self.holders.entry(layer.id).or_default().push(id));
    }

    /// Takes over what another run knew of an image, where this one knows less.
    pub fn recall(&mut self, known: Image, now: Timestamp) {
        let id = self.id_of(&known.name).unwrap_or_else(|| self.entry(&known.name, known.seen.min(now)));
        let own = &mut self.all[id];
        (own.size, own.is_named) = (own.size.or(known.size), own.is_named || known.is_named);
        if own.samples.len() < known.samples.len() {
            own.samples = known.samples;
        }
        if known.fetched > own.fetched {
            own.fetched = known.fetched;
            self.set_manifest(id, known.manifest);
        }
    }

    pub fn tidy(&mut self, in_use: impl Iterator<Item = ImageId>, now: Timestamp) {
        in_use.for_each(|image| self.all[image].seen = now);
        let mut unused: Vec<_> =
            self.all.iter().filter(|(_, it)| it.seen < now).map(|(id, it)| (now.since(it.seen), id)).collect();
        unused.sort_unstable();
        for (_, (_, id)) in
            unused.into_iter().enumerate().filter(|(rank, (age, _))| *rank >= MOST_UNUSED || *age > KEPT_FOR)
        {
            self.set_manifest(id, Manifest::default());
            self.all.remove(id).and_then(|image| self.ids.remove(&image.name));
        }
        self.repositories.retain(|_, repository| {
            repository.releases.retain(|image| self.all.contains_key(*image));
            !repository.releases.is_empty()
        });
    }
}

impl Launches {
    /// The image of a registry whose manifest is most needed. None is until a pod has asked for a node.
    pub fn next_manifest(&self, host: &str, now: Timestamp) -> Option<ImageName> {
        let is_due = |image: &&Image| match image.fetched {
            None => !image.is_alias(),
            Some(_) if image.name.is_digest() && !image.manifest.0.is_empty() => false,
            Some(fetched) if image.manifest.0.is_empty() && image.seen > fetched => now.since(fetched) > TRUSTED_FOR,
            Some(fetched) => image.wanted > Some(fetched + TRUSTED_FOR),
        };
        let all = self.images.all.values().filter(|_| self.images.is_any_wanted && self.method == Method::Plimsoll);
        let due = all.filter(is_due).filter(|image| image.name.host_and_path().0 == host);
        due.max_by_key(|image| (Reverse(image.fetched), image.wanted, image.is_named, image.seen))
            .map(|it| it.name.clone())
    }

    /// Takes in a registry's answer. Without a manifest, any earlier one stands.
    pub fn set_manifest(&mut self, name: &ImageName, manifest: Option<Manifest>, now: Timestamp) {
        let id = self.images.entry(name, now);
        self.images.all[id].fetched = Some(now);
        manifest.into_iter().for_each(|manifest| self.images.set_manifest(id, manifest));
    }

    /// The platforms of the nodes.
    pub fn platforms(&self) -> BTreeSet<String> {
        BTreeSet::from_iter(self.sites.values().map(|site| &site.platform)).into_iter().cloned().collect()
    }
}
