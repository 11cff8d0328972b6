//! Where the real scheduler puts pods once the extender has had its say.

use std::time::Duration;

use anyhow::Result;
use plimsoll::units::Millicores;
use plimsoll_e2e::eventually;
use serde_json::{Value, json};

use crate::lab::{Lab, class, container, deployment, merged, pod};

async fn packs_and_respects_preferences(scheduler: &'static str) -> Result<()> {
    let mut lab = Lab::start(scheduler, 8, "").await?;
    lab.start_proven_scheduler().await?;
    lab.nodes.add("special", 2, Millicores(8000)).await?;
    lab.learn_web().await?;
    lab.plane.apply(deployment("web", 8, Some("own-size"))).await?;
    lab.await_bound("app=web,plimsoll.dev/class", 8).await?;
    let used = lab.per_node("app=web").await?;
    assert!((2..=4).contains(&used.len()), "replicas should be spread, but over few nodes: {used:?}");
    lab.await_output("events", "at an overload risk of 0.00%; its budget is 1%").await?;

    let idle = (0..8).map(|number| format!("node-{number}")).rfind(|node| !used.contains_key(node)).unwrap();
    let preference =
        json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [idle]}]});
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": preference}]}});
    lab.create(&merged(pod("choosy", Some("b1")), json!({"spec": {"affinity": affinity}}))).await?;
    assert_eq!(eventually(10, async || lab.node_of("choosy").await).await?, idle);

    lab.plane.apply(class("pooled", json!({"nodeSelector": {"matchLabels": {"pool": "special"}}}))).await?;
    lab.create(&pod("pooled", Some("pooled"))).await?;
    assert!(eventually(10, async || lab.node_of("pooled").await).await?.starts_with("special"));

    // Only the pods that opted in have reached the extender.
    let samples = lab.operator.samples().await?;
    assert_eq!(samples.get("binds_total{outcome=\"Bound\"}"), 11.0);
    assert_eq!(samples.get("call_duration_seconds_count{verb=\"filter\"}"), 11.0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn our_scheduler_packs_and_respects_preferences() -> Result<()> {
    packs_and_respects_preferences("own").await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_default_scheduler_packs_and_respects_preferences() -> Result<()> {
    packs_and_respects_preferences("default").await
}

#[tokio::test(flavor = "multi_thread")]
async fn preemption_goes_ahead_only_where_it_helps() -> Result<()> {
    let mut lab = Lab::start("own", 1, "").await?;
    lab.start_scheduler()?;
    lab.plane.apply(json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 100})).await?;
    let sized = |name: &str, class, request, priority: Option<&str>| {
        let spec = json!({"priorityClassName": priority, "containers": [container("app", Some(request), Some("8"))]});
        merged(pod(name, class), json!({ "spec": spec }))
    };
    lab.nodes.set_demand(|pod| if pod.app == "hog" { 7800.0 } else { 0.0 });
    lab.create(&sized("victim", None, "7", None)).await?;
    lab.create(&sized("hog", None, "100m", Some("high"))).await?;
    lab.await_bound("", 2).await?;
    lab.await_slots(8).await?;
    let is_vetoed = async |urgent: Value| {
        let preempt_calls =
            async || anyhow::Ok(lab.operator.samples().await?.get("call_duration_seconds_count{verb=\"preempt\"}"));
        let before = preempt_calls().await?;
        lab.create(&urgent).await?;
        lab.await_output("get pod urgent -o jsonpath={..message}", "Insufficient cpu").await?;
        tokio::time::sleep(Duration::from_secs(2)).await;
        let vetoed =
            preempt_calls().await? > before && lab.pods.get("victim").await?.metadata.deletion_timestamp.is_none();
        lab.kubectl("delete pod urgent").await?;
        anyhow::Ok(vetoed)
    };

    // With the victim gone the request would fit, but the hog would still fill the node.
    assert!(is_vetoed(sized("urgent", Some("own-size"), "2", Some("high"))).await?);
    lab.kubectl("delete pod hog").await?;
    // As written this pod would have fitted. It is its class that raised the request.
    assert!(is_vetoed(sized("urgent", Some("b8"), "100m", Some("high"))).await?);

    lab.create(&sized("urgent", Some("own-size"), "2", Some("high"))).await?;
    eventually(20, async || lab.node_of("urgent").await).await?;
    assert!(lab.pods.get_opt("victim").await?.is_none());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn audible_judges_a_node_by_its_measured_day() -> Result<()> {
    let mut lab = Lab::start("own", 2, "--policy=audible").await?;
    lab.start_scheduler()?;
    lab.nodes.set_demand(|pod| if pod.app == "hog" { 7500.0 } else { 100.0 });
    for (name, node) in [("hog", "node-0"), ("mouse", "node-1")] {
        let spec = json!({"nodeName": node, "containers": [container("app", Some("100m"), None)]});
        lab.create(&merged(pod(name, None), json!({ "spec": spec }))).await?;
    }
    lab.await_slots(12).await?;
    let routed = merged(pod("subject", None), json!({"spec": {"schedulerName": "plimsoll"}}));
    let (_, reply) = lab.call("filter", json!({"Pod": routed, "NodeNames": ["node-0", "node-1"]})).await?;
    assert_eq!(reply["NodeNames"], json!(["node-1"]));
    lab.create(&pod("subject", Some("own-size"))).await?;
    assert_eq!(eventually(10, async || lab.node_of("subject").await).await?, "node-1");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_extender_call_is_told_what_is_wrong() -> Result<()> {
    let lab = Lab::start("own", 1, "").await?;
    let subject = pod("subject", None);
    let bad_pod = merged(subject.clone(), json!({"spec": {"containers": [{"name": 7}]}}));
    for (verb, call, status, message) in [
        ("filter", String::new(), 400, "line 1 column 0"),
        ("filter", json!({"NodeNames": []}).to_string(), 400, "missing field `Pod`"),
        ("filter", json!({"Pod": subject}).to_string(), 400, "missing field `NodeNames`"),
        ("filter", json!({"Pod": bad_pod, "NodeNames": []}).to_string(), 400, "Pod.spec.containers[0].name"),
        ("filter", json!({"Pod": subject, "Nodes": {"items": []}}).to_string(), 200, "set nodeCacheCapable to true"),
        ("prioritize", json!({"Pod": subject, "NodeNames": ["a", 1]}).to_string(), 400, "NodeNames[1]"),
        ("preempt", json!({"Pod": subject, "NodeNameToMetaVictims": {"a": {"Pods": [{}]}}}).to_string(), 400, "`UID`"),
        ("bind", json!({"PodName": "a", "PodNamespace": "b", "Node": "c"}).to_string(), 400, "missing field `PodUID`"),
    ] {
        let reply = lab.call(verb, &call).await?;
        assert!(
            reply.0 == status && reply.1["Error"].as_str().is_some_and(|error| error.contains(message)),
            "{call}: {reply:?}"
        );
    }
    let (_, reply) = lab.call("filter", json!({"Pod": {}, "NodeNames": ["node-0", "ghost"]})).await?;
    assert_eq!(reply["FailedAndUnresolvableNodes"], json!({"ghost": "node(s) are not yet known to Plimsoll"}));

    // The extender binds no pod that did not opt in.
    let waiting = lab.create(&merged(subject, json!({"spec": {"schedulerName": "absent"}}))).await?;
    let call =
        json!({"PodName": "subject", "PodNamespace": "default", "PodUID": waiting.metadata.uid, "Node": "node-0"});
    assert!(lab.call("bind", call).await?.1["Error"].is_string() && lab.node_of("subject").await.is_err());
    lab.operator.get("healthz").await.map(drop)
}
