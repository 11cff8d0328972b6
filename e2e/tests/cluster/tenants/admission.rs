//! New pods, and what the API server takes as a tenant.

use std::time::Duration;

use anyhow::{Result, ensure};
use plimsoll::api::PodSummary;
use plimsoll::units::Millicores;
use serde_json::{Value, json};

use super::{HighWater, member, tenant};
use crate::lab::{Lab, container, deployment, merged, pod};

fn with_memory(name: &str, memory: &str) -> Value {
    let mut pod = member(name, "100m");
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "100m", "memory": memory}});
    pod
}

async fn await_phase(lab: &Lab, name: &str, expected: &str) -> Result<String> {
    lab.await_output(&format!("get pod {name} -n shop -o jsonpath={{.status}}"), expected).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pod_waits_until_its_tenant_can_cover_it() -> Result<()> {
    let mut lab = Lab::start("own", 2, "").await?;
    lab.open_shop().await?;
    lab.kubectl("apply -f config/examples/tenant.yaml").await?;
    lab.buy(json!({"cpu": {"reservation": "2", "limit": "3"}, "memory": {"reservation": "3Gi"}})).await?;
    let most = HighWater::of(&[&lab]);

    // Guaranteed pods cannot be resized, and wait all the same.
    lab.create(&with_memory("first", "2Gi")).await?;
    await_phase(&lab, "first", "Running").await?;
    lab.create(&with_memory("second", "2Gi")).await?;
    await_phase(&lab, "second", "must wait for the tenant's memory reservation").await?;
    lab.await_output("events -n shop", "It needs 2Gi of the tenant acme's memory.reservation. Other pods hold 2Gi")
        .await?;
    lab.await_output("get tenant acme -o jsonpath={.status.waitingPods}", "1").await?;
    lab.kubectl("delete pod first -n shop").await?;
    await_phase(&lab, "second", "Running").await?;

    // Of thirty at once, exactly as many run as the reservation covers, and the rest cost nothing while they wait.
    let mut burst = merged(deployment("burst", 30, None), json!({"metadata": {"namespace": "shop"}}));
    burst["spec"]["template"]["spec"]["containers"] = json!([container("app", Some("100m"), None)]);
    lab.plane.apply(burst).await?;
    let counts = "get tenant acme -o jsonpath={.status.pods}+{.status.waitingPods}";
    lab.await_output(counts, "20+11").await?;
    tokio::time::sleep(Duration::from_secs(3)).await;
    let calls = async || anyhow::Ok(lab.operator.samples().await?.get(r#"call_duration_seconds_count{verb="filter"}"#));
    let before = calls().await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    ensure!(calls().await? - before < 50.0 && lab.kubectl(counts).await? == "20+11");
    ensure!((2000..=3000).contains(&most.get()), "the limits added up to {}", most.get());
    lab.buy(json!({"cpu": {"reservation": "2500m", "limit": "3"}})).await?;
    lab.await_output(counts, "25+6").await?;
    ensure!(most.get() <= 3000, "the limits added up to {}", most.get());

    // What cannot be resized later gets its limit from the webhook, and no other namespace is touched.
    let init = json!({"spec": {"initContainers": [container("migrate", None, None)]}});
    let sized = PodSummary::of(&lab.dry_run(&merged(member("init", "100m"), init)).await?);
    ensure!((sized.holdings.init_limit, sized.request) == (Millicores(100), Millicores(100)), "{sized:?}");
    ensure!(!PodSummary::of(&lab.dry_run(&pod("outsider", None)).await?).routed);
    let odd = merged(member("odd", "100m"), json!({"metadata": {"annotations": {"plimsoll.dev/shares": "lots"}}}));
    let output = lab.plane.kubectl(&["create", "--dry-run=server", "-f", "-"], &odd.to_string()).await?;
    ensure!(output.contains("so it counts as normal"), "{output}");

    lab.kubectl("delete tenant acme").await?;
    lab.await_output("get deployment burst -n shop -o jsonpath={.status.readyReplicas}", "30").await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pod_goes_where_it_can_grow_and_a_bad_tenant_is_told_why() -> Result<()> {
    let mut lab = Lab::start("own", 1, "").await?;
    lab.nodes.add("small", 1, Millicores(2000)).await?;
    lab.open_shop().await?;
    lab.want([("small-0", 400.0), ("node-0", 400.0)]);
    for node in ["small-0", "node-0"] {
        lab.create(&merged(pod(node, None), json!({"spec": {"nodeName": node}}))).await?;
    }
    lab.await_slots(28).await?;
    lab.buy(json!({"cpu": {"limit": "6"}})).await?;
    // The fuller node comes first for a pod that cannot outgrow it.
    for (name, limit, node) in [("modest", Some("200m"), "small-0"), ("hungry", None, "node-0")] {
        let containers = json!({"spec": {"containers": [container("app", Some("100m"), limit)]}});
        lab.create(&merged(member(name, "100m"), containers)).await?;
        lab.await_output(&format!("get pod {name} -n shop -o jsonpath={{.spec.nodeName}}"), node).await?;
    }

    for (spec, cause) in [
        (json!({}), "needs cpu, memory or both"),
        (json!({"cpu": {}}), "needs a reservation, a limit or both"),
        (json!({"cpu": {"reservation": 4, "limit": "2"}}), "must not be above limit"),
        (json!({"cpu": {"limit": "many"}}), "must be an amount of CPU"),
        (json!({"memory": {"limit": 64}}), "must be an amount of memory"),
        (json!({"memory": {"limit": 68_719_476_736_u64}}), "needs a unit"),
        (json!({"cpu": {"limit": 2}, "clusters": ["east", "east"]}), "Duplicate value"),
    ] {
        let refusal = lab.plane.apply(tenant("bad", spec)).await.err().map(|error| error.to_string());
        ensure!(refusal.as_ref().is_some_and(|it| it.contains(cause)), "{refusal:?} does not say {cause:?}");
    }
    let selector = json!({"matchExpressions": [{"key": "tenant", "operator": "Is"}]});
    lab.plane.apply(tenant("bad", json!({"cpu": {"limit": 2}, "namespaceSelector": selector}))).await?;
    lab.await_reason("bad", "Invalid").await?;
    lab.await_reason("acme", "Enforcing NoOverlap").await
}
