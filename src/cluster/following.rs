//! Following one kind of object, through expired watches, lost connections and missing CRDs.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::num::NonZeroU64;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;

use super::{Cluster, State};
use crate::policy::backoff::Backoff;
use crate::units::{ArcStr, shared};

/// Only a watch that ends now and then shows that its connection is alive.
const WATCH_SECONDS: u32 = 25;
const RETRY: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(5) };

/// A page is decoded whole, and the allocator keeps what that took: 20 MiB for 500 pods. But the API server's work for
/// a page grows with the whole list, and a list that is slow enough outlasts the history from which its watch resumes.
fn page_size(nodes: usize) -> u32 {
    (nodes / 10).clamp(100, 500) as u32
}

/// Which object a change is about.
pub struct Key<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
}

impl Key<'_> {
    /// Stores or removes what is kept of the object.
    pub fn file<T>(&self, index: &mut BTreeMap<(String, String), T>, kept: Option<T>) {
        let name = (self.namespace.to_owned(), self.name.to_owned());
        match kept {
            Some(kept) => index.insert(name, kept),
            None => index.remove(&name),
        };
    }
}

/// How a kind is watched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watch<'a> {
    All,
    /// Its CRD may be installed later, or never.
    Optional,
    /// Only the objects that this field selector selects.
    Selected(&'a str),
    /// It is listed afresh whenever [`Cluster::catch_up_on_pods`] asks.
    Relisted,
}

/// Follows one of Plimsoll's own kinds. An object that cannot be read stays as it last could be.
pub fn follow_own<'a, K>(
    cluster: &'a Cluster,
    watch: Watch<'a>,
    apply: impl Fn(&mut State, Key<'_>, Option<K>) + Send + Sync + 'a,
) -> BoxFuture<'a, ()>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let guarded = move |state: &mut State, key: Key<'_>, object: Option<DeserializeGuard<K>>| match object {
        None => apply(state, key, None),
        Some(DeserializeGuard(Ok(object))) => apply(state, key, Some(object)),
        Some(DeserializeGuard(Err(error))) => {
            tracing::warn!(key.namespace, key.name, %error, "cannot read a {}", K::kind(&()))
        }
    };
    follow(cluster, Api::all(cluster.client.clone()), watch, guarded).boxed()
}

/// Calls `apply` with each Event that a selector picks, as it happens, for ever.
///
/// Events have no watch cache and get no bookmarks, so a quiet watch cannot be resumed. Each starts from the present.
pub async fn overhear<K>(api: Api<K>, fields: &str, apply: impl Fn(K))
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let params = WatchParams::default().fields(fields).timeout(WATCH_SECONDS);
    let round = async || {
        let present = api.list_metadata(&ListParams::default().limit(1)).await?.metadata.resource_version;
        let mut events = api.watch(&params, &present.unwrap_or_default()).await?.boxed();
        while let Some(event) = events.try_next().await? {
            if let WatchEvent::Added(event) | WatchEvent::Modified(event) = event {
                apply(event);
            }
        }
        Ok::<_, kube::Error>(())
    };
    loop {
        if let (Err(error), ()) = tokio::join!(round(), tokio::time::sleep(RETRY.longest)) {
            tracing::warn!(%error, "a watch on Events failed, and will be tried again");
        }
    }
}

pub fn follow_all<'a, K>(
    cluster: &'a Cluster,
    apply: impl Fn(&mut State, Key<'_>, Option<K>) + Send + Sync + 'a,
) -> BoxFuture<'a, ()>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    follow(cluster, Api::all(cluster.client.clone()), Watch::All, apply).boxed()
}

/// What was last reported under some name.
struct Seen {
    uid: ArcStr,
    version: Option<NonZeroU64>,
    /// Whether the list in progress has shown it.
    is_listed: bool,
}

/// Calls `apply` with each object as it changes, and with `None` once it is gone, even if a watch missed that.
pub async fn follow<K>(cluster: &Cluster, api: Api<K>, watch: Watch<'_>, apply: impl Fn(&mut State, Key<'_>, Option<K>))
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let mut known: FxHashMap<(ArcStr, ArcStr), Seen> = FxHashMap::default();
    let tell = |(namespace, name): &(ArcStr, ArcStr), uid: &str, object| {
        apply(&mut cluster.state(), Key { namespace, name, uid }, object);
    };
    let name_of = |object: &K| (shared(&object.namespace().unwrap_or_default()), shared(&object.name_any()));
    let (resource, mut listed, mut waited) = (api.resource_url().to_owned(), false, None);
    let field_selector = if let Watch::Selected(fields) = watch { Some(fields.to_owned()) } else { None };
    let config = watcher::Config { field_selector, ..watcher::Config::default() }.timeout(WATCH_SECONDS);
    let start =
        || watcher::watcher(api.clone(), config.clone().page_size(page_size(cluster.state().doors.len()))).boxed();
    let (mut events, mut progress, mut relist) = (start(), cluster.pod_watch.subscribe(), 0);
    loop {
        let asked = progress.wait_for(|progress| progress.lists_asked > relist).map_ok(|progress| progress.lists_asked);
        let event = tokio::select! {
            Some(event) = events.next() => event,
            Ok(asked) = asked, if watch == Watch::Relisted => {
                (events, relist) = (start(), asked);
                continue;
            }
            else => return,
        };
        let version = match &event {
            Ok(Event::Apply(it) | Event::Delete(it)) if watch == Watch::Relisted => it.resource_version(),
            _ => None,
        };
        let absent = watch == Watch::Optional
            && matches!(&event, Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.is_not_found());
        match if absent { Ok(Event::InitDone) } else { event } {
            Ok(Event::Init) => {
                known.values_mut().for_each(|seen| seen.is_listed = false);
                if watch == Watch::Relisted {
                    cluster.pod_watch.send_modify(|progress| progress.is_listing = true);
                }
            }
            Ok(Event::InitApply(object) | Event::Apply(object)) => {
                let (name, uid) = (name_of(&object), shared(&object.uid().unwrap_or_default()));
                let version = object.meta().resource_version.as_ref().and_then(|version| version.parse().ok());
                match known.insert(name.clone(), Seen { uid: uid.clone(), version, is_listed: true }) {
                    Some(old) if old.uid != uid => tell(&name, &old.uid, None),
                    // A second list shows most objects as they were, and filing those again only scatters memory.
                    Some(old) if version.is_some() && old.version == version => continue,
                    _ => {}
                }
                tell(&name, &uid, Some(object));
            }
            Ok(Event::Delete(object)) => {
                if let Some((name, seen)) = known.remove_entry(&name_of(&object)) {
                    tell(&name, &seen.uid, None);
                }
            }
            Ok(Event::InitDone) => {
                known.extract_if(|_, seen| !seen.is_listed).for_each(|(name, seen)| tell(&name, &seen.uid, None));
                if !std::mem::replace(&mut listed, true) {
                    cluster.state().unlisted.iter_mut().for_each(|unlisted| *unlisted -= 1);
                }
                if watch == Watch::Relisted {
                    cluster
                        .pod_watch
                        .send_modify(|progress| (progress.lists_done, progress.is_listing) = (relist, false));
                }
                waited = None;
            }
            Err(error) => {
                tracing::warn!(resource, %error, "a watch failed, and will be tried again");
                tokio::time::sleep(RETRY.next(&mut waited)).await;
            }
        }
        if let Some(version) = version.and_then(|version| version.parse().ok()) {
            cluster.pod_watch.send_modify(|progress| progress.version = version);
        }
        if absent {
            tokio::time::sleep(RETRY.longest).await;
        }
    }
}
