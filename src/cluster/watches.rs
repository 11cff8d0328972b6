//! Watches on the API server, turned into changes to the [`State`].

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, StreamExt, TryFutureExt};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core;
use k8s_openapi::api::core::v1::{ConfigMap, LimitRange, Namespace, Node, Pod, ResourceQuota};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::core::{DeserializeGuard, PartialObjectMeta, PartialObjectMetaExt};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;

use super::owners::{Autoscaler, resized_by, scaled_by_utilisation};
use super::{Cluster, Hpa, State, pod_reference, writer_of};
use crate::api::job::{DeadlineJob, JobSummary};
use crate::api::target::ScalingTarget;
use crate::api::tenant::TenantCapacity;
use crate::api::{
    BurstablePodClass, Owner, PAUSE_SWITCH, PodSummary, Replica, SKIPPED_ANNOTATION, course, has_finished, images,
    limit_ranges, progress, quota,
};

/// Only a watch that ends now and then shows that its connection is alive.
const WATCH_SECONDS: u32 = 25;
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

/// Which object a change is about.
struct Key<'a> {
    namespace: &'a str,
    name: &'a str,
    uid: &'a str,
}

impl Key<'_> {
    /// Stores or removes what is kept of the object.
    fn file<T>(&self, index: &mut BTreeMap<(String, String), T>, kept: Option<T>) {
        let name = (self.namespace.to_owned(), self.name.to_owned());
        match kept {
            Some(kept) => index.insert(name, kept),
            None => index.remove(&name),
        };
    }
}

/// How a kind is watched.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Watch<'a> {
    All,
    /// Its CRD may be installed later, or never.
    Optional,
    /// Only the objects that this field selector selects.
    Selected(&'a str),
    /// The same, but nothing waits for their first list.
    Aside(&'a str),
    /// It is listed afresh whenever [`Cluster::catch_up_on_pods`] asks.
    Relisted,
}

/// Keeps the state current, for ever.
pub async fn run(cluster: Arc<Cluster>) {
    let cluster = cluster.as_ref();
    let vpa = ApiResource::from_gvk(&GroupVersionKind::gvk("autoscaling.k8s.io", "v1", "VerticalPodAutoscaler"));
    let pause_switch = format!("metadata.name={PAUSE_SWITCH}");
    // Pods come last, so that on the first list each is filed under its workload at once.
    let others = [
        follow_all(cluster, |state, key, node: Option<Node>| state.set_node(key.name, node)),
        follow_all(cluster, |state, key, class: Option<DeserializeGuard<BurstablePodClass>>| {
            let unreadable = |error: &_| tracing::warn!(class = key.name, %error, "cannot read a class");
            state.set_class(key.name, class.and_then(|class| class.0.inspect_err(unreadable).ok()));
            cluster.class_changed.notify_one();
        }),
        follow_all(cluster, |state, key, namespace: Option<PartialObjectMeta<Namespace>>| {
            match namespace {
                Some(namespace) => state.namespace_labels.insert(key.name.to_owned(), namespace.labels().clone()),
                None => state.namespace_labels.remove(key.name),
            };
            state.assign_namespaces(vec![key.name.to_owned()]);
        }),
        follow(
            cluster,
            Api::all(cluster.client.clone()),
            Watch::Optional,
            |state, key, tenant: Option<DeserializeGuard<TenantCapacity>>| match tenant {
                Some(DeserializeGuard(Err(error))) => tracing::warn!(key.name, %error, "cannot read a tenant"),
                Some(DeserializeGuard(Ok(tenant))) => state.set_tenant(key.name, Some(tenant)),
                None => state.set_tenant(key.name, None),
            },
        )
        .boxed(),
        follow_all(cluster, |state, key, range: Option<LimitRange>| {
            key.file(&mut state.limit_ranges, range.as_ref().map(limit_ranges));
            let items = range.and_then(|range| range.spec).map(|spec| spec.limits.into_iter());
            key.file(&mut state.container_ranges, items.map(|it| it.filter(|it| it.type_ == "Container").collect()));
            state.revision += 1;
        }),
        follow_all(cluster, |state, key, object: Option<ResourceQuota>| {
            key.file(&mut state.quotas, object.as_ref().map(quota))
        }),
        follow_all(cluster, |state, key, hpa: Option<HorizontalPodAutoscaler>| {
            let target = hpa.as_ref().and_then(scaled_by_utilisation);
            state.revision += u64::from(state.owners.set_autoscaler(
                key.namespace,
                Autoscaler::Horizontal(key.name.to_owned()),
                target,
            ));
            key.file(&mut state.scaled.hpas, hpa.as_ref().and_then(Hpa::of));
            cluster.scaling_changed.notify_one();
        }),
        follow(
            cluster,
            Api::all(cluster.client.clone()),
            Watch::Optional,
            |state, key, target: Option<DeserializeGuard<ScalingTarget>>| {
                let unreadable = |error: &_| tracing::warn!(key.namespace, key.name, %error, "cannot read a target");
                let target = target.and_then(|target| target.0.inspect_err(unreadable).ok());
                key.file(&mut state.scaled.targets, target.map(without_managed_fields));
                cluster.scaling_changed.notify_one();
            },
        )
        .boxed(),
        follow(
            cluster,
            Api::all_with(cluster.client.clone(), &vpa),
            Watch::Optional,
            |state, key, vpa: Option<DynamicObject>| {
                let target = vpa.as_ref().and_then(resized_by);
                state.revision += u64::from(state.owners.set_autoscaler(
                    key.namespace,
                    Autoscaler::Vertical(key.name.to_owned()),
                    target,
                ));
            },
        )
        .boxed(),
        follow(
            cluster,
            Api::namespaced(cluster.client.clone(), &cluster.namespace),
            Watch::Selected(&pause_switch),
            |state, _, switch: Option<PartialObjectMeta<ConfigMap>>| {
                state.is_paused = switch.is_some();
                cluster.class_changed.notify_one();
            },
        )
        .boxed(),
        follow_all(cluster, set_owner::<ReplicaSet>),
        follow_all(cluster, set_owner::<Deployment>),
        follow_all(cluster, set_owner::<StatefulSet>),
        follow_all(cluster, |state, key, job: Option<Job>| {
            state.jobs.set_job((key.namespace.to_owned(), key.name.to_owned()), job.as_ref().and_then(JobSummary::of));
            set_owner(state, key, job.map(|job| job.metadata.into_response_partial::<Job>()));
        }),
        follow(
            cluster,
            Api::all(cluster.client.clone()),
            Watch::Optional,
            |state, key, job: Option<DeserializeGuard<DeadlineJob>>| {
                let unreadable = |error: &_| tracing::warn!(key.namespace, key.name, %error, "cannot read a job");
                let job = job.and_then(|job| job.0.inspect_err(unreadable).ok());
                key.file(&mut state.jobs.objects, job.map(without_managed_fields));
            },
        )
        .boxed(),
    ];
    cluster.state().unlisted = Some(others.len() + 1);
    let pods = async {
        while cluster.state().unlisted != Some(1) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let pods = Api::all(cluster.client.clone());
        follow(cluster, pods, Watch::Relisted, |state, key, pod| set_pod(cluster, state, &key, pod)).await;
    };
    let pulls = follow(cluster, Api::all(cluster.client.clone()), Watch::Aside(images::PULL_EVENTS), note_pull);
    tokio::join!(join_all(others), pods, pulls);
}

fn without_managed_fields<K: Resource>(mut object: K) -> Arc<K> {
    object.meta_mut().managed_fields = None;
    Arc::new(object)
}

fn set_owner<K: Resource<DynamicType = ()>>(state: &mut State, key: Key<'_>, object: Option<PartialObjectMeta<K>>) {
    let owner = Owner { kind: K::kind(&()).into_owned(), name: key.name.to_owned() };
    // Nothing but its owner scales a ReplicaSet that has one, and there are many of those.
    let scalable = object.as_ref().filter(|object| owner.kind != "ReplicaSet" || Owner::of(&object.metadata).is_none());
    let workload = Key { name: &format!("{} {}", owner.kind, owner.name), ..key };
    workload.file(&mut state.scaled.writers, scalable.and_then(|object| writer_of(&object.metadata, "replicas")));
    match object {
        Some(object) => {
            if state.owners.set(key.namespace, owner, Owner::of(&object.metadata)) {
                state.match_pods_with_owners();
            }
        }
        None => state.owners.remove(key.namespace, owner),
    }
}

/// Anyone can write an Event in their own namespace, so one counts only for a pod there.
fn note_pull(state: &mut State, key: Key<'_>, event: Option<core::v1::Event>) {
    let pull = event.and_then(|event| {
        let uid = event
            .involved_object
            .uid
            .filter(|uid| state.pods.get(uid).is_some_and(|it| it.namespace == key.namespace))?;
        state.engine.pod_id(&uid).zip(images::pulled(&event.message?))
    });
    if let Some((pod, pulled)) = pull {
        state.engine.launches.observe_pull(pod, &pulled, state.engine.now());
    }
}

fn set_pod(cluster: &Cluster, state: &mut State, key: &Key<'_>, pod: Option<Pod>) {
    state.jobs.set_pod(key.namespace, key.uid, pod.as_ref());
    let pod = pod.filter(|pod| !has_finished(pod));
    state.watchdog.see(key.uid, pod.as_ref().and_then(|pod| progress(pod, cluster.routing)), cluster.clock.now());
    let summary = pod.as_ref().map(PodSummary::of);
    let foreign = pod.as_ref().zip(summary.as_ref()).filter(|(_, summary)| !summary.routed);
    let (course, request) = foreign.map_or((None, Default::default()), |(pod, summary)| (course(pod), summary.held));
    if let Some(node) = foreign.and_then(|(_, summary)| summary.node.as_ref()) {
        state.traffic.note_bound(key.uid, node, cluster.clock.now());
    }
    state.traffic.see(key.uid, course, request, cluster.clock.now());
    state.note_freed_room(key.uid, summary.as_ref(), cluster.clock.now());
    let Some((pod, summary)) = pod.zip(summary) else { return state.remove_pod(key.uid) };
    // The webhook's warning goes to whichever controller made the pod, where no person sees it.
    let is_new = cluster.leadership.is_leading() && !state.pods.contains_key(key.uid);
    if let Some(why) = pod.annotations().get(SKIPPED_ANNOTATION).filter(|_| is_new) {
        cluster.announcer.normal(pod_reference(key.namespace, key.name, key.uid), "LeftAsWritten", why);
    }
    let id = state.set_pod(key.uid, summary);
    let replica = state.pods.get(key.uid).and_then(|summary| Replica::of(&pod, summary, id));
    state.scaled.set_replica((key.namespace.to_owned(), key.name.to_owned()), replica);
    if let Some(launched) = state.engine.set_needs(id, &images::needs(&pod)).filter(|_| cluster.leadership.is_leading())
    {
        cluster.metrics.note_launch(launched);
    }
}

fn follow_all<'a, K>(
    cluster: &'a Cluster,
    apply: impl Fn(&mut State, Key<'_>, Option<K>) + Send + Sync + 'a,
) -> BoxFuture<'a, ()>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    follow(cluster, Api::all(cluster.client.clone()), Watch::All, apply).boxed()
}

/// Calls `apply` with each object as it changes, and with `None` once it is gone, even if a watch missed that.
async fn follow<K>(cluster: &Cluster, api: Api<K>, watch: Watch<'_>, apply: impl Fn(&mut State, Key<'_>, Option<K>))
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    // Each object's UID, and whether the list in progress has shown it.
    let mut known: FxHashMap<(String, String), (String, bool)> = FxHashMap::default();
    let tell = |(namespace, name): &(String, String), uid: &str, object| {
        apply(&mut cluster.state(), Key { namespace, name, uid }, object);
    };
    let name_of = |object: &K| (object.namespace().unwrap_or_default(), object.name_any());
    let (resource, mut listed, mut retry) =
        (api.resource_url().to_owned(), matches!(watch, Watch::Aside(_)), FIRST_RETRY);
    let field_selector =
        if let Watch::Selected(fields) | Watch::Aside(fields) = watch { Some(fields.to_owned()) } else { None };
    let config = watcher::Config { field_selector, ..watcher::Config::default() }.timeout(WATCH_SECONDS);
    let start = || watcher::watcher(api.clone(), config.clone()).boxed();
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
            && matches!(&event, Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.code == 404);
        match if absent { Ok(Event::InitDone) } else { event } {
            Ok(Event::Init) => known.values_mut().for_each(|(_, shown)| *shown = false),
            Ok(Event::InitApply(object) | Event::Apply(object)) => {
                let (name, uid) = (name_of(&object), object.uid().unwrap_or_default());
                if let Some((replaced, _)) =
                    known.insert(name.clone(), (uid.clone(), true)).filter(|(old, _)| *old != uid)
                {
                    tell(&name, &replaced, None);
                }
                tell(&name, &uid, Some(object));
            }
            Ok(Event::Delete(object)) => {
                if let Some((name, (uid, _))) = known.remove_entry(&name_of(&object)) {
                    tell(&name, &uid, None);
                }
            }
            Ok(Event::InitDone) => {
                known.extract_if(|_, (_, shown)| !*shown).for_each(|(name, (uid, _))| tell(&name, &uid, None));
                if !std::mem::replace(&mut listed, true) {
                    cluster.state().unlisted.iter_mut().for_each(|unlisted| *unlisted -= 1);
                }
                if watch == Watch::Relisted {
                    cluster.pod_watch.send_modify(|progress| progress.lists_done = relist);
                }
                retry = FIRST_RETRY;
            }
            Err(error) => {
                tracing::warn!(resource, %error, "a watch failed, and will be tried again");
                tokio::time::sleep(retry).await;
                retry = LONGEST_RETRY.min(retry * 2);
            }
        }
        if let Some(version) = version.and_then(|version| version.parse().ok()) {
            cluster.pod_watch.send_modify(|progress| progress.version = version);
        }
        if absent {
            tokio::time::sleep(LONGEST_RETRY).await;
        }
    }
}
