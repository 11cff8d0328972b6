//! Learned state, kept in ConfigMaps in the operator's namespace.
//!
//! A checkpoint is a gzipped snapshot, cut into immutable chunks. The manifest is written last and names the
//! newest checkpoint and the one before it, so neither a crash nor one damaged chunk loses everything.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::Context;
use flate2::read::{GzDecoder, GzEncoder};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};

use crate::engine::Snapshot;
use crate::units::Timestamp;

const MANIFEST: &str = "plimsoll-history";
const MANIFEST_KEY: &str = "manifest.json";
const CHUNK_KEY: &str = "chunk";
/// Its value is the time of the checkpoint that a chunk belongs to.
const CHUNK_LABEL: &str = "plimsoll.dev/checkpoint";
/// A ConfigMap holds at most a mebibyte.
const CHUNK_BYTES: usize = 768 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    version: u32,
    taken_at_millis: u64,
    chunks: usize,
}

impl Entry {
    fn chunk_name(self, number: usize) -> String {
        format!("{MANIFEST}-{}-{number}", self.taken_at_millis)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Manifest {
    /// Newest first.
    checkpoints: Vec<Entry>,
}

/// Why learned state was not loaded. Carrying on without it would overwrite it.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The API server failed. Try again.
    #[error("cannot read the checkpoint: {0}")]
    Unavailable(#[from] kube::Error),
    /// A later release wrote it.
    #[error(
        "the checkpoint has version {0}, and this release reads only version {version}: run a later release, or \
         delete the ConfigMap {MANIFEST} to start without history",
        version = Snapshot::VERSION
    )]
    TooNew(u32),
}

/// What a load found.
#[derive(Debug, Default)]
pub struct Loaded {
    /// The newest checkpoint that could be read.
    pub snapshot: Option<Snapshot>,
    /// How many newer ones were damaged.
    pub damaged: u64,
}

/// The checkpoints of one operator.
pub struct Store {
    api: Api<ConfigMap>,
    /// The newest checkpoint that is known to be whole.
    last_good: Option<Entry>,
}

impl Store {
    /// The store in a namespace.
    pub fn new(client: kube::Client, namespace: &str) -> Self {
        Self { api: Api::namespaced(client, namespace), last_good: None }
    }

    /// Reads the newest checkpoint that is whole.
    pub async fn load(&mut self) -> Result<Loaded, LoadError> {
        let mut loaded = Loaded::default();
        let Some(manifest) = self.api.get_opt(MANIFEST).await? else { return Ok(loaded) };
        let text = manifest.data.and_then(|mut data| data.remove(MANIFEST_KEY)).unwrap_or_default();
        let manifest = serde_json::from_str(&text).unwrap_or_else(|error| {
            tracing::error!(%error, "the ConfigMap {MANIFEST} is damaged");
            loaded.damaged += 1;
            Manifest::default()
        });
        for entry in manifest.checkpoints {
            if entry.version > Snapshot::VERSION {
                return Err(LoadError::TooNew(entry.version));
            }
            match self.read_chunks(entry).await?.context("a chunk is missing").and_then(|packed| unpack(&packed)) {
                Ok(snapshot) => {
                    (loaded.snapshot, self.last_good) = (Some(snapshot), Some(entry));
                    break;
                }
                Err(error) => {
                    tracing::error!(checkpoint = entry.taken_at_millis, "a checkpoint is damaged: {error:#}");
                    loaded.damaged += 1;
                }
            }
        }
        Ok(loaded)
    }

    async fn read_chunks(&self, entry: Entry) -> kube::Result<Option<Vec<u8>>> {
        let mut packed = Vec::new();
        for number in 0..entry.chunks {
            let chunk = self.api.get_opt(&entry.chunk_name(number)).await?;
            let Some(bytes) = chunk.and_then(|chunk| chunk.binary_data?.remove(CHUNK_KEY)) else { return Ok(None) };
            packed.extend(bytes.0);
        }
        Ok(Some(packed))
    }

    /// Writes a checkpoint.
    pub async fn save(&mut self, snapshot: Snapshot, now: Timestamp) -> anyhow::Result<()> {
        let packed = tokio::task::spawn_blocking(move || pack(&snapshot)).await??;
        self.make_room(now).await?;
        let entry =
            Entry { version: Snapshot::VERSION, taken_at_millis: now.0, chunks: packed.len().div_ceil(CHUNK_BYTES) };
        for (number, bytes) in packed.chunks(CHUNK_BYTES).enumerate() {
            let labels = Some(BTreeMap::from([(CHUNK_LABEL.to_owned(), now.0.to_string())]));
            let chunk = ConfigMap {
                metadata: ObjectMeta { name: Some(entry.chunk_name(number)), labels, ..ObjectMeta::default() },
                binary_data: Some(BTreeMap::from([(CHUNK_KEY.to_owned(), ByteString(bytes.to_vec()))])),
                immutable: Some(true),
                data: None,
            };
            self.api.create(&PostParams::default(), &chunk).await?;
        }
        let manifest = Manifest { checkpoints: [entry].into_iter().chain(self.last_good).collect() };
        let data = Some(BTreeMap::from([(MANIFEST_KEY.to_owned(), serde_json::to_string(&manifest)?)]));
        let metadata = ObjectMeta { name: Some(MANIFEST.to_owned()), ..ObjectMeta::default() };
        let object = ConfigMap { metadata, data, ..ConfigMap::default() };
        self.api.patch(MANIFEST, &PatchParams::apply("plimsoll").force(), &Patch::Apply(object)).await?;
        self.last_good = Some(entry);
        Ok(())
    }

    /// Removes every earlier checkpoint but the last good one, including any that a failed attempt left.
    async fn make_room(&self, now: Timestamp) -> kube::Result<()> {
        let is_unwanted =
            |taken_at: u64| taken_at < now.0 && self.last_good.is_none_or(|good| good.taken_at_millis != taken_at);
        for chunk in self.api.list_metadata(&ListParams::default().labels(CHUNK_LABEL)).await? {
            if chunk.labels().get(CHUNK_LABEL).and_then(|taken_at| taken_at.parse().ok()).is_some_and(is_unwanted) {
                self.api.delete(&chunk.name_any(), &DeleteParams::default()).await?;
            }
        }
        Ok(())
    }
}

/// The stored bytes of a snapshot.
pub fn pack(snapshot: &Snapshot) -> anyhow::Result<Vec<u8>> {
    let mut packed = Vec::new();
    GzEncoder::new(&postcard::to_stdvec(snapshot)?[..], flate2::Compression::new(3)).read_to_end(&mut packed)?;
    Ok(packed)
}

/// The snapshot in some stored bytes. Gzip's checksum reveals damage.
pub fn unpack(packed: &[u8]) -> anyhow::Result<Snapshot> {
    let mut bytes = Vec::new();
    GzDecoder::new(packed).read_to_end(&mut bytes)?;
    Ok(postcard::from_bytes(&bytes)?)
}
