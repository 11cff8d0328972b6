//! Running pods in one cluster.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll::api::PodSummary;
use plimsoll::units::Millicores;
use plimsoll_e2e::{Resizing, eventually};
use serde_json::{Value, json};

use super::{HighWater, member, tenant};
use crate::lab::{FAST, Lab, autoscaler, class, container, deployment, merged};

async fn status(lab: &Lab) -> Result<Value> {
    Ok(serde_json::from_str(&lab.kubectl("get tenant acme -o jsonpath={.status}").await?)?)
}

async fn summary(lab: &Lab, name: &str) -> Result<PodSummary> {
    Ok(PodSummary::of(&serde_json::from_str(&lab.kubectl(&format!("get pod {name} -n shop -o json")).await?)?))
}

#[tokio::test(flavor = "multi_thread")]
async fn capacity_follows_demand_and_shares_and_never_passes_the_limit() -> Result<()> {
    let mut lab = Lab::start("own", 2, "").await?;
    lab.open_shop().await?;
    lab.buy(json!({"cpu": {"reservation": "3", "limit": "4"}})).await?;
    let most = HighWater::of(&[&lab]);
    lab.want([("high", 7000.0), ("low", 7000.0)]);
    let mut guaranteed = member("fixed", "900m");
    guaranteed["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "900m", "memory": "1Gi"}});
    for pod in [
        merged(member("high", "100m"), json!({"metadata": {"labels": {"plimsoll.dev/shares": "high"}}})),
        merged(member("low", "100m"), json!({"metadata": {"labels": {"plimsoll.dev/class": "none"}}})),
        member("idle", "100m"),
        guaranteed,
    ] {
        lab.create(&pod).await?;
    }
    lab.await_limits([("high", 2000), ("low", 1000), ("idle", 100), ("fixed", 900)]).await?;
    eventually(30, async || {
        let cpu = &status(&lab).await?["namespaces"][0]["cpu"];
        let [reserved, used, unmet] =
            ["reserved", "used", "unmet"].map(|it| cpu[it].as_str()?.parse::<Millicores>().ok());
        ensure!(
            reserved > Some(Millicores(2400)) && used > Some(Millicores(2800)) && unmet > Some(Millicores(1000)),
            "{cpu}"
        );
        ensure!(summary(&lab, "high").await?.request > Millicores(900), "the reservation has not become requests");
        Ok(())
    })
    .await?;

    lab.want([("low", 7000.0)]);
    lab.await_limits([("high", 100), ("low", 2900)]).await?;
    // While a kubelet does not shrink one pod, the other does not grow.
    lab.nodes.set_resizing(Resizing::Ignores);
    lab.want([("high", 7000.0), ("low", 7000.0)]);
    tokio::time::sleep(Duration::from_secs(2)).await;
    ensure!(summary(&lab, "low").await?.limit < Some(Millicores(2500)), "no shrink was asked for");
    ensure!(summary(&lab, "high").await?.limit <= Some(Millicores(300)));
    lab.nodes.set_resizing(Resizing::Applies);
    lab.kubectl("annotate pods --all -n shop kubelet=awake").await?;
    lab.await_limits([("high", 2000), ("low", 1000)]).await?;

    // A new leader carries on with the limits and the meters.
    let hours = async |lab: &Lab| status(lab).await?["coreHours"]["used"].as_f64().context("no core-hours");
    let before = hours(&lab).await?;
    lab.operator.process.as_ref().context("it runs")?.terminate()?;
    eventually(30, async || lab.operator.process.as_mut().context("it ran")?.exit_status()).await?;
    lab.kubectl("get configmap plimsoll-tenants -n plimsoll-system").await?;
    lab.operator.start(&lab.plane, FAST).await?;
    ensure!(before > 0.0 && hours(&lab).await? >= before);
    lab.want([("high", 7000.0)]);
    lab.await_limits([("high", 2900), ("low", 100)]).await?;
    let samples = lab.operator.samples().await?;
    let used = samples.get(r#"tenant_core_hours_total{figure="used",tenant="acme",tenant_namespace="shop"}"#);
    ensure!(used > 0.0 && samples.get(r#"tenant_bought_cores{figure="limit",tenant="acme"}"#) == 4.0);
    ensure!((3900..=4000).contains(&most.get()), "the limits added up to {}", most.get());

    lab.kubectl("delete tenant acme").await?;
    lab.await_limits([("high", 8000), ("low", 8000), ("fixed", 900)]).await?;
    eventually(30, async || (summary(&lab, "high").await?.request.0 == 100).then_some(()).context("not restored"))
        .await?;
    let hooks = lab.kubectl("get mutatingwebhookconfiguration plimsoll -o jsonpath={.webhooks[*].name}").await?;
    ensure!(!hooks.contains("acme"), "{hooks}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn running_pods_are_observed_then_adopted_and_credit_and_full_nodes_bound_them() -> Result<()> {
    let mut lab = Lab::start("own", 1, "").await?;
    lab.nodes.add("small", 1, Millicores(1000)).await?;
    lab.open_shop().await?;
    lab.want([("old", 7000.0), ("metered", 7000.0), ("cramped", 7000.0)]);
    let on = |pool: &str, pod: Value| merged(pod, json!({"spec": {"nodeSelector": {"pool": pool}}}));
    let mut old = on("node", member("old", "100m"));
    old["spec"]["containers"] = json!([container("app", Some("100m"), Some("6"))]);
    lab.create(&old).await?;
    lab.plane.apply(tenant("acme", json!({"mode": "Observe", "cpu": {"limit": "4"}}))).await?;
    lab.await_output("get tenant acme -o jsonpath={.status.cpu.allocated}/{..reason}", "4/Observing").await?;
    ensure!(!summary(&lab, "old").await?.is_sized && !PodSummary::of(&lab.dry_run(&member("new", "1")).await?).routed);
    lab.buy(json!({"mode": "Enforce", "cpu": {"limit": "4"}})).await?;
    lab.await_limits([("old", 4000)]).await?;

    // A younger tenant gets nothing of the namespace, and both say so.
    lab.plane.apply(tenant("rival", json!({"cpu": {"limit": "1"}}))).await?;
    for name in ["acme", "rival"] {
        lab.await_output(&format!("get tenant {name} -o yaml"), "shop is charged").await?;
    }
    ensure!(lab.kubectl("get tenants -o jsonpath={..status.pods}").await? == "1 0");
    // It would take the namespace over while the older one only observes.
    lab.kubectl("delete tenant rival").await?;

    let most = HighWater::of(&[&lab]);
    lab.plane
        .apply(class(
            "metered",
            json!({"baseline": "300m", "peak": "4", "overloadRisk": "50%", "credits": {"bucket": 1}}),
        ))
        .await?;
    let labels = json!({"metadata": {"labels": {"plimsoll.dev/class": "metered"}}});
    lab.create(&merged(on("node", member("metered", "1")), labels)).await?;
    lab.await_limits([("old", 3700), ("metered", 300)]).await?;
    // Its node has one core, so it does not get its fair share of 1850m.
    lab.create(&on("small", member("cramped", "100m"))).await?;
    lab.await_limits([("old", 2700), ("metered", 300), ("cramped", 1000)]).await?;
    ensure!(most.get() <= 4000, "the limits added up to {}", most.get());

    // A running BestEffort pod cannot be resized, and is not evicted for that.
    lab.plane.apply(tenant("acme", json!({"mode": "Observe", "cpu": {"limit": "4"}}))).await?;
    lab.await_output("get tenant acme -o jsonpath={..reason}", "Observing").await?;
    lab.create(&merged(
        on("node", member("bare", "1")),
        json!({"spec": {"containers": [container("app", None, None)]}}),
    ))
    .await?;
    lab.await_output("get pod bare -n shop", "Running").await?;
    lab.plane.apply(tenant("acme", json!({"mode": "Enforce", "cpu": {"limit": "4"}}))).await?;
    lab.await_output("get tenant acme -o jsonpath={..reason}", "UnlimitedPods").await?;
    ensure!(!summary(&lab, "bare").await?.is_sized);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_hpa_s_pods_share_limits_only_and_grown_requests_make_way_for_a_sibling() -> Result<()> {
    let mut lab = Lab::start("own", 1, "").await?;
    lab.open_shop().await?;
    lab.buy(json!({"cpu": {"reservation": "12", "limit": "12"}})).await?;
    let in_shop = |object| merged(object, json!({"metadata": {"namespace": "shop"}}));
    lab.plane.apply(in_shop(autoscaler("scaled", json!({"type": "Utilization", "averageUtilization": 80})))).await?;
    let mut scaled = in_shop(deployment("scaled", 1, None));
    scaled["spec"]["template"]["spec"]["containers"] = json!([container("app", Some("200m"), None)]);
    lab.nodes.set_demand(|pod| if pod.app == "scaled" { 500.0 } else { 0.0 });
    lab.plane.apply(scaled).await?;
    lab.create(&member("idle", "100m")).await?;
    eventually(60, async || {
        let scaled = lab.kubectl("get pods -n shop -l app=scaled -o json").await?;
        let scaled =
            PodSummary::of(&serde_json::from_value(serde_json::from_str::<Value>(&scaled)?["items"][0].take())?);
        ensure!(scaled.request == Millicores(200) && scaled.limit > Some(Millicores(2000)), "{scaled:?}");
        ensure!(summary(&lab, "idle").await?.request > Millicores(3500), "the reservation has not become requests");
        Ok(())
    })
    .await?;
    // The node has eight cores.
    lab.create(&member("late", "5")).await?;
    lab.await_output("get pod late -n shop", "Running").await.map(drop)
}
