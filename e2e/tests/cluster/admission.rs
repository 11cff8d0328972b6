//! The webhook, behind a real API server that defaults and validates what it returns.

use std::net::TcpListener;

use anyhow::{Context, Result, ensure};
use axum::{Json, Router, routing};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use plimsoll::api::{PodSummary, SKIPPED_ANNOTATION, named_containers, read_cpu};
use plimsoll::units::Millicores;
use plimsoll_e2e::eventually;
use serde_json::{Value, json};

use crate::lab::{Lab, WEB_USAGE, autoscaler, class, container, deployment, merged, pod};

/// Each container's CPU as `name request/limit`, after the pod's own if it has any.
fn cpu(pod: &Pod) -> String {
    let spec = pod.spec.as_ref().unwrap();
    let containers = named_containers(spec).map(|(container, _)| (container.name.as_str(), &container.resources));
    let all = spec.resources.is_some().then_some(("pod", &spec.resources)).into_iter().chain(containers);
    let show = |amount: Option<Millicores>| amount.map_or("-".to_owned(), |amount| amount.to_string());
    let each = all.map(|(name, cpu)| format!("{name} {}/{}", show(read_cpu(cpu).request), show(read_cpu(cpu).limit)));
    each.collect::<Vec<_>>().join(", ")
}

fn skip_reason(pod: &Pod) -> Option<&str> {
    assert_eq!(PodSummary::of(pod).routed, !pod.annotations().contains_key(SKIPPED_ANNOTATION));
    pod.annotations().get(SKIPPED_ANNOTATION)?.split(':').next()
}

fn with_spec(class: &str, spec: Value) -> Value {
    merged(pod("subject", Some(class)), json!({ "spec": spec }))
}

fn in_namespace(namespace: &str, pod: Value) -> Value {
    merged(pod, json!({"metadata": {"namespace": namespace}}))
}

async fn make_namespace(lab: &Lab, name: &str, labels: Value) -> Result<()> {
    lab.plane
        .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}))
        .await?;
    lab.plane.await_namespace(name).await
}

fn guaranteed() -> Value {
    let fixed = json!({"cpu": "1", "memory": "1Gi"});
    json!({"containers": [{"name": "app", "image": "app", "resources": {"requests": fixed, "limits": fixed}}]})
}

#[tokio::test(flavor = "multi_thread")]
async fn pods_of_every_shape_are_sized() -> Result<()> {
    let lab = Lab::start("own", 1, "").await?;
    lab.plane.apply(class("meshed", json!({"baseline": "400m", "peak": 2, "excludeContainers": ["proxy"]}))).await?;
    let app = container("app", Some("3"), Some("3"));
    let sidecar = merged(container("logs", Some("1"), Some("1")), json!({"restartPolicy": "Always"}));
    let bare = json!({"name": "app", "image": "app"});
    let pod_level = json!({"requests": {"cpu": "2"}, "limits": {"cpu": "4"}});
    for (class, spec, expected) in [
        ("b2", json!({}), "app 400m/2"),
        ("b2", json!({"containers": [app, container("side", Some("1"), Some("1"))]}), "app 300m/1500m, side 100m/500m"),
        ("b2", json!({"initContainers": [sidecar], "containers": [app]}), "logs 100m/500m, app 300m/1500m"),
        ("b2", json!({"initContainers": [container("setup", Some("4"), None)]}), "setup 400m/2, app 400m/2"),
        ("b2", json!({"containers": [bare]}), "app 400m/2"),
        (
            "b2",
            json!({"resources": pod_level, "containers": [container("app", Some("1"), Some("3"))]}),
            "pod 400m/2, app 400m/2",
        ),
        ("b2", json!({"resources": pod_level, "containers": [bare]}), "pod 400m/2, app -/-"),
        ("meshed", json!({"containers": [app, container("proxy", Some("50m"), None)]}), "app 400m/2, proxy 50m/-"),
        ("own-size", json!({"containers": [container("app", Some("700m"), None)]}), "app 700m/-"),
        ("own-size", json!({"containers": [app, container("side", None, None)]}), "app 3/3, side -/-"),
        ("own-size", json!({"containers": [bare]}), "app 100m/-"),
        (
            "b2",
            json!({"containers": [container("app", Some("100m"), None), container("mesh", Some("100m"), Some("2"))]}),
            "app 200m/1, mesh 200m/1",
        ),
        ("own-size", guaranteed(), "app 999m/1"),
    ] {
        let admitted = lab.dry_run(&with_spec(class, spec.clone())).await.with_context(|| spec.to_string())?;
        assert_eq!((cpu(&admitted).as_str(), skip_reason(&admitted)), (expected, None), "{spec}");

        // A copy of the admitted pod, as a backup tool would restore it, comes out the same.
        let copy = merged(json!(admitted), json!({"metadata": {"uid": null, "managedFields": null}}));
        let again = lab.dry_run(&copy).await?;
        assert_eq!((&again.spec, again.annotations()), (&admitted.spec, admitted.annotations()), "{spec}");
    }
    let memory = json!(lab.dry_run(&with_spec("b2", guaranteed())).await?.spec)["containers"][0]["resources"].take();
    assert_eq!(memory, json!({"requests": {"cpu": "400m", "memory": "1Gi"}, "limits": {"cpu": "2", "memory": "1Gi"}}));
    assert_eq!(lab.operator.samples().await?.get("admissions_total{outcome=\"Sized\"}"), 0.0, "dry runs were counted");

    // With history the request falls to what the workload uses, whatever its class.
    let replica = lab.learn_web().await?;
    for class in ["own-size", "b2"] {
        let replica = merged(replica.clone(), json!({"metadata": {"labels": {"plimsoll.dev/class": class}}}));
        let admitted = PodSummary::of(&lab.dry_run(&replica).await?);
        assert!(admitted.request.0.abs_diff(WEB_USAGE) <= 2 && admitted.written.request().0 == 1000, "{admitted:?}");
    }
    lab.plane.apply(class("roomy", json!({"minRequest": "350m"}))).await?;
    assert_eq!(cpu(&lab.dry_run(&lab.replica_of("web", "roomy").await?).await?), "app 350m/1");

    // Under a quota, a class raises neither the request nor the limit, or the last replicas would be refused.
    make_namespace(&lab, "rationed", json!({})).await?;
    lab.kubectl("create quota cpu --namespace rationed --hard requests.cpu=1,limits.cpu=1").await?;
    eventually(20, async || {
        let admitted = cpu(&lab.dry_run(&in_namespace("rationed", pod("subject", Some("b8")))).await?);
        ensure!(admitted == "app 1/1", "{admitted}");
        Ok(())
    })
    .await?;

    // The API server checks a LimitRange after the webhook, so a wrong size here would get the pod refused.
    make_namespace(&lab, "ranged", json!({})).await?;
    for (limits, expected) in [
        (json!({"type": "Container", "min": {"cpu": "500m"}}), "app 500m/2"),
        (json!({"type": "Container", "max": {"cpu": "1500m"}}), "app 400m/1500m"),
        (json!({"type": "Container", "maxLimitRequestRatio": {"cpu": "3"}}), "app 667m/2"),
        (json!({"type": "Pod", "min": {"cpu": "450m"}, "max": {"cpu": "1"}}), "app 450m/1"),
    ] {
        let metadata = json!({"name": "range", "namespace": "ranged"});
        lab.plane
            .apply(
                json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": [limits]}}),
            )
            .await?;
        eventually(5, async || {
            let admitted = cpu(&lab.dry_run(&in_namespace("ranged", pod("subject", Some("b2")))).await?);
            ensure!(admitted == expected, "{admitted} under {limits}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn pods_that_must_not_change_are_left_alone_with_a_reason() -> Result<()> {
    let lab = Lab::start("own", 1, "").await?;
    make_namespace(&lab, "joined", json!({"plimsoll.dev/class": "b2"})).await?;
    lab.plane.apply(class("private", json!({"namespaceSelector": {"matchLabels": {"team": "a"}}}))).await?;
    lab.plane.apply(class("blind", json!({"excludeContainers": ["app"]}))).await?;
    let unlabelled = |spec: Value| in_namespace("joined", merged(pod("subject", None), json!({ "spec": spec })));
    let daemon =
        json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "1", "controller": true}]);
    for (subject, reason) in [
        (pod("subject", Some("no-such-class")), "UnknownClass"),
        (pod("subject", Some("private")), "NamespaceNotSelected"),
        (pod("subject", Some("blind")), "AllExcluded"),
        (with_spec("b2", json!({"schedulerName": "volcano"})), "OtherScheduler"),
        (with_spec("b2", json!({"nodeName": "node-0"})), "NamedNode"),
        (unlabelled(guaranteed()), "Guaranteed"),
        (merged(pod("subject", Some("b2")), json!({"metadata": {"ownerReferences": daemon}})), "SystemPod"),
    ] {
        let admitted = lab.dry_run(&subject).await?;
        assert_eq!((cpu(&admitted).as_str(), skip_reason(&admitted)), ("app 1/1", Some(reason)));
    }
    assert_eq!(cpu(&lab.dry_run(&unlabelled(json!({}))).await?), "app 400m/2");
    assert_eq!(cpu(&lab.dry_run(&in_namespace("joined", pod("subject", Some("b1")))).await?), "app 200m/1");
    for untouched in
        [in_namespace("joined", pod("subject", Some("none"))), in_namespace("kube-system", pod("subject", Some("b2")))]
    {
        let admitted = lab.dry_run(&untouched).await?;
        assert_eq!((cpu(&admitted).as_str(), admitted.annotations().len()), ("app 1/1", 0));
    }

    let output = lab.plane.apply(pod("typo", Some("b3"))).await?;
    assert!(output.contains("Warning: Plimsoll leaves the pod as written: there is no BurstablePodClass named \"b3\""));
    lab.await_output("events --for pod/typo", "UnknownClass").await?;

    lab.plane.apply(deployment("web", 1, None)).await?;
    lab.await_bound("app=web", 1).await?;
    let replica = lab.replica_of("web", "b2").await?;
    let await_reason = async |expected: Option<&str>| {
        eventually(20, async || {
            let admitted = lab.dry_run(&replica).await?;
            ensure!(skip_reason(&admitted) == expected, "{:?}", admitted.annotations());
            Ok(())
        })
        .await
    };
    lab.plane.apply(autoscaler("web", json!({"type": "Utilization", "averageUtilization": 70}))).await?;
    await_reason(Some("HorizontalAutoscaler")).await?;
    lab.kubectl("delete hpa web").await?;
    lab.plane.apply(autoscaler("web", json!({"type": "AverageValue", "averageValue": "700m"}))).await?;
    await_reason(None).await?;

    // The VPA's definition arrives long after the operator has started.
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    lab.plane.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "verticalpodautoscalers.autoscaling.k8s.io", "annotations": {"api-approved.kubernetes.io": "unapproved, a test"}},
        "spec": {
            "group": "autoscaling.k8s.io", "scope": "Namespaced",
            "names": {"kind": "VerticalPodAutoscaler", "plural": "verticalpodautoscalers"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    }))
    .await?;
    lab.kubectl("wait --for=condition=Established crd --all").await?;
    for (policy, reason) in [(json!({}), Some("VerticalAutoscaler")), (json!({"updateMode": "Off"}), None)] {
        let spec = json!({"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "updatePolicy": policy});
        lab.plane.apply(json!({"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "metadata": {"name": "web"}, "spec": spec})).await?;
        await_reason(reason).await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_later_webhook_does_is_taken_into_account() -> Result<()> {
    let lab = Lab::start("own", 0, "").await?;
    let inject = async |Json(review): Json<Value>| {
        let patch = match review["request"]["name"].as_str() {
            Some("meshed") => {
                json!([{"op": "add", "path": "/spec/containers/0", "value": container("proxy", Some("1"), Some("1"))}])
            }
            _ => json!([{"op": "replace", "path": "/spec/schedulerName", "value": "volcano"}]),
        };
        let patch = ByteString(patch.to_string().into_bytes());
        let response =
            json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    };
    let listener = TcpListener::bind((lab.plane.host, 0))?;
    listener.set_nonblocking(true)?;
    let authority = ByteString(lab.plane.authority.certificate().into_bytes());
    let target = json!({"url": format!("https://{}", listener.local_addr()?), "caBundle": authority});
    let server = axum_server::from_tcp_rustls(listener, lab.plane.authority.serving(lab.plane.host).await?)?;
    tokio::spawn(server.serve(Router::new().route("/", routing::post(inject)).into_make_service()));
    // Webhooks are called in the order of their names.
    lab.plane.apply(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": "sidecars"},
        "webhooks": [{
            "name": "inject.example.com", "clientConfig": target, "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        }],
    }))
    .await?;
    lab.plane
        .apply(class("pooled", json!({"baseline": "400m", "peak": 2, "nodeSelector": {"matchLabels": {"pool": "a"}}})))
        .await?;

    let meshed = eventually(10, async || {
        Some(lab.dry_run(&pod("meshed", Some("pooled"))).await?)
            .filter(|pod| cpu(pod).contains("proxy"))
            .context("no sidecar")
    })
    .await?;
    assert_eq!(cpu(&meshed), "proxy 200m/1, app 200m/1");
    assert_eq!(PodSummary::of(&meshed).written.request(), Millicores(2000));
    let required =
        json!(meshed.spec)["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].take();
    assert_eq!(
        required["nodeSelectorTerms"],
        json!([{"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a"]}]}])
    );

    // Lowered and then handed to another scheduler, this pod would have been placed unchecked.
    let diverted = lab.dry_run(&pod("diverted", Some("pooled"))).await?;
    assert_eq!((cpu(&diverted).as_str(), skip_reason(&diverted)), ("app 1/1", Some("OtherScheduler")));
    assert_eq!(diverted.spec.and_then(|spec| spec.affinity), None);
    Ok(())
}
