//! More nodes than the scheduler looks at, or than the filter returns.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use kube::api::Patch;
use plimsoll_e2e::eventually;
use serde_json::{Value, json};

use crate::lab::{Lab, container, deployment, merged, pod};

const NODES: usize = 130;
const ZONE: &str = "topology.kubernetes.io/zone";

fn number_of(node: &str) -> usize {
    node.trim_start_matches("node-").parse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shortlist_keeps_preferences_and_spreading_and_a_refused_sample_is_not_the_last() -> Result<()> {
    let mut lab = Lab::start("own", 0, "").await?;
    lab.operator.start(&lab.plane, "--slot=2s --window=56s --scrape-interval=1s").await?;
    lab.nodes.add("node", NODES, plimsoll::units::Millicores(8000)).await?;
    // Packing alone would keep to the first forty nodes, which have pods, and are in one zone and one rack.
    let nodes = kube::Api::<k8s_openapi::api::core::v1::Node>::all(lab.plane.client.clone());
    let resident = async |number: usize| {
        let spec = json!({"nodeName": format!("node-{number}"), "containers": [container("app", Some("100m"), None)]});
        lab.create(&merged(
            pod("resident", None),
            json!({"metadata": {"name": format!("resident-{number}")}, "spec": spec}),
        ))
        .await
    };
    for number in 0..NODES {
        let labels = json!({ZONE: format!("zone-{}", number / 45), "rack": format!("rack-{}", number / 40)});
        nodes
            .patch(
                &format!("node-{number}"),
                &Default::default(),
                &Patch::Merge(json!({"metadata": {"labels": labels}})),
            )
            .await?;
    }
    futures::future::try_join_all((0..40).map(resident)).await?;
    let names = Vec::from_iter((0..NODES).map(|number| format!("node-{number}")));
    let offered = async |spec: Value| {
        let spec = merged(spec, json!({"schedulerName": "plimsoll"}));
        let changes = json!({"metadata": {"namespace": "default"}, "spec": spec});
        let call = json!({"Pod": merged(pod("subject", Some("own-size")), changes), "NodeNames": names});
        let kept: Vec<String> = serde_json::from_value(lab.call("filter", call).await?.1["NodeNames"].take())?;
        anyhow::Ok(BTreeSet::from_iter(kept.iter().map(|node| number_of(node))))
    };
    let prefers = |key: &str| {
        let term = json!({"weight": 1, "preference": {"matchExpressions": [{"key": key, "operator": "Exists"}]}});
        json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}})
    };
    let in_groups_of =
        |size: usize, nodes: &BTreeSet<usize>| BTreeSet::from_iter(nodes.iter().map(|node| node / size)).len();
    eventually(10, async || {
        let (plain, by_rack) = (offered(json!({})).await?, offered(prefers("rack")).await?);
        anyhow::ensure!((plain.len(), in_groups_of(45, &plain), in_groups_of(40, &plain)) == (36, 3, 3), "{plain:?}");
        anyhow::ensure!(in_groups_of(40, &by_rack) == 4, "{by_rack:?}");
        Ok(())
    })
    .await?;
    assert_eq!(offered(prefers("kubernetes.io/hostname")).await?.len(), NODES);

    // A running pod's preference counts too. Its own node is offered in any case, because it has a pod.
    let term = json!({"labelSelector": {"matchLabels": {"app": "subject"}}, "topologyKey": "rack"});
    let near = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]});
    let spec = json!({"nodeName": "node-125", "affinity": {"podAffinity": near}});
    let await_in_last_rack = async |expected: usize| {
        eventually(10, async || {
            let offered = offered(json!({})).await?;
            anyhow::ensure!(offered.range(120..).count() == expected, "{offered:?}");
            Ok(())
        })
        .await
    };
    lab.create(&merged(pod("magnet", None), json!({"spec": spec}))).await?;
    await_in_last_rack(2).await?;
    lab.kubectl("delete pod magnet").await?;
    await_in_last_rack(0).await?;

    let _scheduler = lab.operator.start_scheduler(&lab.plane)?;
    let spread = json!([{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": {"app": "web"}}}]);
    let template = json!({"spec": {"template": {"spec": {"topologySpreadConstraints": spread}}}});
    lab.await_webhook().await?;
    lab.plane.apply(merged(deployment("web", 12, Some("own-size")), template)).await?;
    lab.await_bound("app=web", 12).await?;
    let used = BTreeSet::from_iter(lab.per_node("app=web").await?.keys().map(|node| number_of(node)));
    assert!(in_groups_of(45, &used) >= 2, "{used:?}");
    lab.kubectl("delete deployment web").await?;

    // All but one are overloaded, so a sample of 100 is often refused whole.
    futures::future::try_join_all((40..NODES - 1).map(resident)).await?;
    lab.nodes.set_demand(|pod| if pod.app == "resident" { 8000.0 } else { 0.0 });
    eventually(30, async || {
        let open = offered(json!({})).await?;
        anyhow::ensure!(open == [NODES - 1].into(), "{open:?}");
        Ok(())
    })
    .await?;

    // A pod may not preempt just after a refused sample. It may later, when the scheduler skips the filter.
    lab.create(&merged(pod("vetoed", None), json!({"spec": {"schedulerName": "nobody"}}))).await?;
    let uid = lab.kubectl("get pod vetoed -o jsonpath={.metadata.uid}").await?;
    let vetoed = merged(
        pod("vetoed", Some("own-size")),
        json!({"metadata": {"uid": uid}, "spec": {"schedulerName": "plimsoll"}}),
    );
    let may_preempt = async || {
        let call = json!({"Pod": vetoed, "NodeNameToMetaVictims": {&names[NODES - 1]: {"Pods": []}}});
        anyhow::Ok(lab.call("preempt", call).await?.1["NodeNameToMetaVictims"].get(&names[NODES - 1]).is_some())
    };
    lab.call("filter", json!({"Pod": vetoed, "NodeNames": names[..100]})).await?;
    assert!(!may_preempt().await?);
    eventually(10, async || may_preempt().await?.then_some(()).context("the veto stands")).await?;
    lab.await_output("get pod vetoed -o yaml", plimsoll::api::NUDGED_ANNOTATION).await?;
    lab.kubectl("delete pod vetoed").await?;

    let samples =
        async || anyhow::Ok(lab.operator.samples().await?.get(r#"call_duration_seconds_count{verb="filter"}"#));
    for name in (0..30).map(|number| format!("late-{number}")) {
        let before = samples().await?;
        lab.create(&pod(&name, Some("own-size"))).await?;
        assert_eq!(number_of(&eventually(20, async || lab.node_of(&name).await).await?), NODES - 1);
        lab.kubectl(&format!("delete pod {name}")).await?;
        if samples().await? > before + 1.0 {
            return Ok(());
        }
    }
    anyhow::bail!("no sample missed the open node")
}
