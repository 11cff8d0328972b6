//! An image's manifest, or its index of one for each platform. OCI's and Docker's have the same fields.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::engine::launch::Layer;

pub const MEDIA_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

#[derive(Deserialize)]
pub struct Document {
    layers: Option<Vec<Descriptor>>,
    manifests: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    size: u64,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

impl Document {
    /// Its layers, unless it is an index.
    pub fn layers(&self) -> Option<Vec<Layer>> {
        Some(self.layers.as_ref()?.iter().map(|layer| Layer::new(&layer.digest, layer.size)).collect())
    }

    /// The digest of the first manifest for each of these platforms. It goes into a URL, so it is checked.
    pub fn children<'a>(&'a self, platforms: &'a BTreeSet<String>) -> Vec<(&'a String, &'a str)> {
        let is_digest = |text: &str| text.len() < 200 && text.chars().all(|c| c.is_ascii_alphanumeric() || c == ':');
        let child = |wanted: &'a String| {
            let is_for = |it: &&Descriptor| {
                it.platform.as_ref().is_some_and(|it| format!("{}/{}", it.os, it.architecture) == *wanted)
            };
            self.manifests
                .iter()
                .flatten()
                .find(is_for)
                .filter(|it| is_digest(&it.digest))
                .map(|it| (wanted, it.digest.as_str()))
        };
        platforms.iter().filter_map(child).collect()
    }
}
