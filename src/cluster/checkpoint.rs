//! Learned state, kept in ConfigMaps in the operator's namespace.
//!
//! A checkpoint is one or more parts, each gzipped, run together and cut into immutable chunks. The manifest is written last and names the
//! newest checkpoint and the one before it, so neither a crash nor one damaged chunk loses everything.

use std::collections::BTreeMap;
use std::io::Read;
use std::marker::PhantomData;

use anyhow::Context;
use flate2::bufread::{GzDecoder, GzEncoder};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Name;
use crate::engine::launch::Lessons;
use crate::engine::scaling::Learned;
use crate::engine::tenancy::Appetites;
use crate::engine::{Accounts, Snapshot};
use crate::policy::credits::Account;
use crate::policy::tenancy::Appetite;
use crate::units::Timestamp;

const MANIFEST_KEY: &str = "manifest.json";
const CHUNK_KEY: &str = "chunk";
/// Its value is the time of the checkpoint that a chunk belongs to.
const CHUNK_LABEL: &str = "plimsoll.dev/checkpoint";
/// A ConfigMap holds at most a mebibyte.
const CHUNK_BYTES: usize = 768 << 10;

/// A kind of learned state.
pub trait Stored: Serialize + DeserializeOwned + Send + 'static {
    /// The name of its manifest, and the start of its chunks' names.
    const NAME: &str;
    /// The version of its format.
    const VERSION: u32;
}

impl Stored for Snapshot {
    const NAME: &str = "plimsoll-history";
    const VERSION: u32 = Self::VERSION;
}

impl Stored for Accounts {
    const NAME: &str = "plimsoll-credits";
    const VERSION: u32 = Account::VERSION;
}

impl Stored for Lessons {
    const NAME: &str = "plimsoll-launches";
    const VERSION: u32 = Self::VERSION;
}

impl Stored for Appetites {
    const NAME: &str = "plimsoll-tenants";
    const VERSION: u32 = Appetite::VERSION;
}

/// What has been learned of each scaling target.
pub type Models = BTreeMap<Name, Learned>;

impl Stored for Models {
    const NAME: &str = "plimsoll-scaling";
    const VERSION: u32 = Learned::VERSION;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    version: u32,
    taken_at_millis: u64,
    chunks: usize,
}

impl Entry {
    fn chunk_name<T: Stored>(self, number: usize) -> String {
        format!("{}-{}-{number}", T::NAME, self.taken_at_millis)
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
        "the checkpoint has version {found}, and this release reads only version {known}: run a later release, or \
         delete the ConfigMap {manifest} to start without history"
    )]
    #[allow(missing_docs, reason = "the message says what each field is")]
    TooNew { found: u32, known: u32, manifest: &'static str },
}

/// A checkpoint that is known to be whole. Its parts are unpacked one at a time, as they are asked for.
#[derive(Debug)]
pub struct Parts<T> {
    packed: Vec<u8>,
    read: usize,
    kind: PhantomData<fn() -> T>,
}

impl<T: Stored> Parts<T> {
    fn checked(packed: Vec<u8>) -> anyhow::Result<Self> {
        let mut rest = &packed[..];
        while next_part::<T>(&mut rest).map(|_| !rest.is_empty())? {}
        Ok(Self { packed, read: 0, kind: PhantomData })
    }
}

impl<T: Stored> Iterator for Parts<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let mut rest = &self.packed[self.read..];
        let part = next_part(&mut rest).ok()?;
        self.read = self.packed.len() - rest.len();
        Some(part)
    }
}

/// What a load found.
#[derive(Debug)]
pub struct Loaded<T> {
    /// The newest checkpoint that could be read.
    pub snapshot: Option<Parts<T>>,
    /// How many newer ones were damaged.
    pub damaged: u64,
}

/// The checkpoints of one kind.
pub struct Store<T> {
    api: Api<ConfigMap>,
    /// The newest checkpoint that is known to be whole.
    last_good: Option<Entry>,
    /// The manifest as it was last read or written.
    seen: Option<String>,
    listed: Vec<Entry>,
    kind: PhantomData<fn(T)>,
}

impl<T: Stored> Store<T> {
    /// The store in a namespace.
    pub fn new(client: kube::Client, namespace: &str) -> Self {
        Self {
            api: Api::namespaced(client, namespace),
            last_good: None,
            seen: None,
            listed: Vec::new(),
            kind: PhantomData,
        }
    }

    /// Reads the newest checkpoint that is whole, unless this store has already read or written it.
    pub async fn load(&mut self) -> Result<Loaded<T>, LoadError> {
        let mut loaded = Loaded { snapshot: None, damaged: 0 };
        let Some(manifest) = self.api.get_opt(T::NAME).await? else { return Ok(loaded) };
        let text = manifest.data.and_then(|mut data| data.remove(MANIFEST_KEY)).unwrap_or_default();
        if self.seen.as_ref() == Some(&text) {
            return Ok(loaded);
        }
        let manifest = serde_json::from_str(&text).unwrap_or_else(|error| {
            tracing::error!(%error, "the ConfigMap {} is damaged", T::NAME);
            loaded.damaged += 1;
            Manifest::default()
        });
        self.listed.clone_from(&manifest.checkpoints);
        for entry in manifest.checkpoints {
            if entry.version > T::VERSION {
                return Err(LoadError::TooNew { found: entry.version, known: T::VERSION, manifest: T::NAME });
            }
            let packed = self.read_chunks(entry).await?;
            let check = tokio::task::spawn_blocking(|| Parts::checked(packed.context("a chunk is missing")?));
            match check.await.unwrap_or_else(|failure| Err(failure.into())) {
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
        self.seen = Some(text);
        Ok(loaded)
    }

    /// Whether a checkpoint has been read or written.
    pub fn has_any(&self) -> bool {
        self.last_good.is_some()
    }

    async fn read_chunks(&self, entry: Entry) -> kube::Result<Option<Vec<u8>>> {
        let mut packed = Vec::new();
        for number in 0..entry.chunks {
            let chunk = self.api.get_opt(&entry.chunk_name::<T>(number)).await?;
            let Some(bytes) = chunk.and_then(|chunk| chunk.binary_data?.remove(CHUNK_KEY)) else { return Ok(None) };
            packed.extend(bytes.0);
        }
        Ok(Some(packed))
    }

    /// Writes a checkpoint. The parts are asked for on another thread, each once the one before is on its way.
    pub async fn save(
        &mut self,
        parts: impl IntoIterator<Item = T, IntoIter: Send + 'static>,
        now: Timestamp,
    ) -> anyhow::Result<()> {
        self.make_room(now).await?;
        let mut entry = Entry { version: T::VERSION, taken_at_millis: now.0, chunks: 0 };
        let (mut parts, mut packed) = (parts.into_iter().fuse(), Vec::new());
        loop {
            let fill = move || {
                while packed.len() < CHUNK_BYTES
                    && let Some(part) = parts.next()
                {
                    pack(&part, &mut packed)?;
                }
                anyhow::Ok((parts, packed))
            };
            (parts, packed) = tokio::task::spawn_blocking(fill).await??;
            if packed.is_empty() {
                break;
            }
            let bytes = packed.drain(..packed.len().min(CHUNK_BYTES)).collect();
            let (name, labels) = (entry.chunk_name::<T>(entry.chunks), [(CHUNK_LABEL.to_owned(), now.0.to_string())]);
            let chunk = ConfigMap {
                metadata: ObjectMeta { name: Some(name), labels: Some(labels.into()), ..ObjectMeta::default() },
                binary_data: Some(BTreeMap::from([(CHUNK_KEY.to_owned(), ByteString(bytes))])),
                immutable: Some(true),
                data: None,
            };
            self.api.create(&PostParams::default(), &chunk).await?;
            entry.chunks += 1;
        }
        let checkpoints: Vec<Entry> = [entry].into_iter().chain(self.last_good).collect();
        let manifest = serde_json::to_string(&Manifest { checkpoints: checkpoints.clone() })?;
        let data = Some(BTreeMap::from([(MANIFEST_KEY.to_owned(), manifest.clone())]));
        let metadata = ObjectMeta { name: Some(T::NAME.to_owned()), ..ObjectMeta::default() };
        let object = ConfigMap { metadata, data, ..ConfigMap::default() };
        self.api.patch(T::NAME, &PatchParams::apply("plimsoll").force(), &Patch::Apply(object)).await?;
        (self.last_good, self.seen, self.listed) = (Some(entry), Some(manifest), checkpoints);
        Ok(self.make_room(now).await?)
    }

    /// Removes every earlier checkpoint that the manifest does not name, including any that a failed attempt left.
    async fn make_room(&self, now: Timestamp) -> kube::Result<()> {
        let is_unwanted =
            |taken_at: u64| taken_at < now.0 && self.listed.iter().all(|entry| entry.taken_at_millis != taken_at);
        for chunk in self.api.list_metadata(&ListParams::default().labels(CHUNK_LABEL)).await? {
            let taken_at = chunk.labels().get(CHUNK_LABEL).and_then(|taken_at| taken_at.parse().ok());
            if chunk.name_any().starts_with(T::NAME) && taken_at.is_some_and(is_unwanted) {
                self.api.delete(&chunk.name_any(), &DeleteParams::default()).await?;
            }
        }
        Ok(())
    }
}

/// Appends the stored bytes of a part.
fn pack(part: &impl Stored, packed: &mut Vec<u8>) -> anyhow::Result<()> {
    GzEncoder::new(&postcard::to_vec(part)?[..], flate2::Compression::new(3)).read_to_end(packed)?;
    Ok(())
}

/// The first part in some stored bytes. Gzip's checksum reveals damage.
pub fn unpack<T: Stored>(mut packed: &[u8]) -> anyhow::Result<T> {
    next_part(&mut packed)
}

fn next_part<T: Stored>(packed: &mut &[u8]) -> anyhow::Result<T> {
    let mut bytes = Vec::new();
    GzDecoder::new(packed).read_to_end(&mut bytes)?;
    Ok(postcard::from_bytes(&bytes)?)
}
