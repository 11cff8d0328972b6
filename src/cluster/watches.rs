//! Watches on the API server, turned into changes to the [`State`].

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core;
use k8s_openapi::api::core::v1::{ConfigMap, LimitRange, Namespace, Node, Pod, ResourceQuota};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::core::{PartialObjectMeta, PartialObjectMetaExt};
use kube::{Api, Resource, ResourceExt};

use super::following::{Key, Watch, follow, follow_all, follow_own, overhear};
use super::owners::{Autoscaler, resized_by, scaled_by_utilisation};
use super::{Cluster, Hpa, State, pod_reference, writer_of};
use crate::api::job::{DeadlineJob, JobSummary};
use crate::api::target::ScalingTarget;
use crate::api::tenant::TenantCapacity;
use crate::api::{
    BurstablePodClass, Owner, PAUSE_SWITCH, PodSummary, Replica, SKIPPED_ANNOTATION, course, has_finished, images,
    limit_ranges, progress, quota,
};
use crate::units::shared;

/// Keeps the state current, for ever.
pub async fn run(cluster: Arc<Cluster>) {
    let cluster = cluster.as_ref();
    let vpa = ApiResource::from_gvk(&GroupVersionKind::gvk("autoscaling.k8s.io", "v1", "VerticalPodAutoscaler"));
    let pause_switch = format!("metadata.name={PAUSE_SWITCH}");
    // Pods come last, so that on the first list each is filed under its workload at once.
    let others = [
        follow_all(cluster, |state, key, node: Option<Node>| state.set_node(key.name, node)),
        follow_own(cluster, Watch::All, |state, key, class: Option<BurstablePodClass>| {
            state.set_class(key.name, class);
            cluster.class_changed.notify_one();
        }),
        follow_all(cluster, |state, key, namespace: Option<PartialObjectMeta<Namespace>>| {
            match namespace {
                Some(namespace) => state.namespace_labels.insert(key.name.to_owned(), namespace.labels().clone()),
                None => state.namespace_labels.remove(key.name),
            };
            state.assign_namespaces(vec![key.name.to_owned()]);
        }),
        follow_own(cluster, Watch::Optional, |state, key, tenant: Option<TenantCapacity>| {
            state.set_tenant(key.name, tenant)
        }),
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
        follow_own(cluster, Watch::Optional, |state, key, target: Option<ScalingTarget>| {
            key.file(&mut state.scaled.targets, target.map(without_managed_fields));
            cluster.scaling_changed.notify_one();
        }),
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
        follow_own(cluster, Watch::Optional, |state, key, job: Option<DeadlineJob>| {
            key.file(&mut state.jobs.objects, job.map(without_managed_fields));
        }),
    ];
    cluster.state().unlisted = Some(others.len() + 1);
    let pods = async {
        while cluster.state().unlisted != Some(1) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let pods = Api::all(cluster.client.clone());
        follow(cluster, pods, Watch::Relisted, |state, key, pod| set_pod(cluster, state, &key, pod)).await;
    };
    let pulls =
        overhear(Api::all(cluster.client.clone()), images::PULL_EVENTS, |it| note_pull(&mut cluster.state(), it));
    tokio::join!(join_all(others), pods, pulls);
}

fn without_managed_fields<K: Resource>(mut object: K) -> Arc<K> {
    object.meta_mut().managed_fields = None;
    Arc::new(object)
}

fn set_owner<K: Resource<DynamicType = ()>>(state: &mut State, key: Key<'_>, object: Option<PartialObjectMeta<K>>) {
    let owner = Owner { kind: shared(&K::kind(&())), name: shared(key.name) };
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
fn note_pull(state: &mut State, event: core::v1::Event) {
    let is_there = |pod: &PodSummary| event.metadata.namespace.as_deref() == Some(&pod.namespace);
    let uid = event.involved_object.uid.as_deref().filter(|uid| state.pods.get(*uid).is_some_and(|pod| is_there(pod)));
    let pull = uid.and_then(|uid| state.engine.pod_id(uid).zip(images::pulled(event.message.as_ref()?)));
    if let Some((pod, pulled)) = pull {
        state.engine.launches.observe_pull(pod, &pulled, state.engine.now());
    }
}

fn set_pod(cluster: &Cluster, state: &mut State, key: &Key<'_>, pod: Option<Pod>) {
    state.jobs.set_pod(key.namespace, key.uid, pod.as_ref());
    let pod = pod.filter(|pod| !has_finished(pod));
    state.leanings.set_pod(key.uid, pod.as_ref());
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
        cluster.announcer.once(pod_reference(key.namespace, key.name, key.uid), "LeftAsWritten", why);
    }
    let id = state.set_pod(key.uid, summary);
    let replica = state.pods.get(key.uid).and_then(|summary| Replica::of(&pod, summary, id));
    state.scaled.set_replica((shared(key.namespace), shared(key.name)), replica);
    if let Some(launched) = state.engine.set_needs(id, &images::needs(&pod)).filter(|_| cluster.leadership.is_leading())
    {
        cluster.metrics.note_launch(launched);
    }
}
