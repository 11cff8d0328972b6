//! The resizer on simulated nodes, whose kubelets can be made to answer anything.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll::api::{PodSummary, resize};
use plimsoll::units::Millicores;
use plimsoll_e2e::{Resizing, eventually};
use serde_json::{Value, json};

use crate::lab::{FAST, Lab, class, container, deployment, merged, pod};

/// The request and the limit with which the one selected pod runs.
async fn size_of(lab: &Lab, app: &str) -> Result<(u32, u32)> {
    let pods = lab.pods.list(&kube::api::ListParams::default().labels(&format!("app={app}"))).await?;
    let applied = resize::applied(pods.items.first().context("there is no pod")?);
    Ok((applied.request().0, applied.limit().unwrap_or_default().0))
}

async fn await_size(lab: &Lab, app: &str, holds: impl Fn((u32, u32)) -> bool) -> Result<()> {
    eventually(40, async || {
        let size = size_of(lab, app).await?;
        holds(size).then_some(()).with_context(|| format!("{app} runs with {size:?}"))
    })
    .await
}

async fn resizes(lab: &Lab, outcome: &str) -> Result<f64> {
    Ok(lab.operator.samples().await?.get(&format!("resizes_total{{outcome=\"{outcome}\"}}")))
}

fn sized(name: &str, class: &str, request: &str, limit: &str) -> Value {
    merged(pod(name, Some(class)), json!({"spec": {"containers": [container("app", Some(request), Some(limit))]}}))
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_follow_usage_within_what_each_pod_allows() -> Result<()> {
    let mut lab = Lab::start("own", 1, "").await?;
    lab.start_scheduler()?;
    lab.nodes.set_demand(|_| 100.0);
    let mut touchy = sized("touchy", "own-size", "500m", "1");
    touchy["spec"]["containers"][0]["resizePolicy"] =
        json!([{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]);
    let queued = merged(
        sized("queued", "own-size", "500m", "1"),
        json!({"metadata": {"labels": {"kueue.x-k8s.io/managed": "true"}}}),
    );
    let mut fixed = sized("fixed", "own-size", "500m", "500m");
    fixed["spec"]["containers"][0]["resources"]["limits"]["memory"] = "1Gi".into();
    let bystander = merged(sized("bystander", "none", "500m", "1"), json!({"spec": {"schedulerName": "plimsoll"}}));
    for pod in [sized("free", "own-size", "500m", "1"), touchy, queued, fixed, bystander] {
        lab.create(&pod).await?;
    }
    await_size(&lab, "free", |(request, _)| request < 300).await?;
    await_size(&lab, "queued", |(request, _)| request < 300).await?;

    lab.plane.run("plimsoll pause").await?;
    let (before, count) = (size_of(&lab, "free").await?, resizes(&lab, "Usage").await?);
    lab.nodes.set_demand(|_| 900.0);
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert_eq!((size_of(&lab, "free").await?, resizes(&lab, "Usage").await?), (before, count));
    lab.plane.run("plimsoll resume").await?;
    await_size(&lab, "free", |(request, limit)| request > 700 && limit == 1000).await?;
    await_size(&lab, "queued", |(request, _)| request > 400).await?;
    await_size(&lab, "fixed", |(request, _)| request > 380).await?;
    assert!(size_of(&lab, "queued").await?.0 <= 500 && size_of(&lab, "fixed").await?.0 < 500);
    assert_eq!([size_of(&lab, "touchy").await?, size_of(&lab, "bystander").await?], [(500, 1000); 2]);
    assert_eq!(resizes(&lab, "Refused").await?, 0.0);

    // Deleting the class gives back what was written.
    lab.kubectl("delete bpc own-size").await?;
    await_size(&lab, "free", |size| size == (500, 1000)).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_resize_that_a_kubelet_or_a_quota_refuses_is_withdrawn_and_tried_as_its_cause_deserves() -> Result<()> {
    let mut lab = Lab::start("own", 1, "").await?;
    lab.start_scheduler()?;
    for reason in ["Error", "Deferred", "Infeasible", "Refused"] {
        lab.nodes.set_resizing(Resizing::Applies);
        lab.nodes.set_demand(|_| 100.0);
        let app = reason.to_lowercase();
        lab.create(&pod(&app, Some("own-size"))).await?;
        await_size(&lab, &app, |(request, _)| request < 300).await?;
        if reason == "Refused" {
            lab.kubectl("create quota tight --hard requests.cpu=1m").await?;
            lab.await_output("get quota tight -o jsonpath={.status.used}", "requests.cpu").await?;
        } else {
            lab.plane.run("plimsoll pause").await?;
            lab.nodes.set_resizing(Resizing::Answers(reason));
        }
        lab.nodes.set_demand(|_| 900.0);
        lab.await_slots(8).await?;
        lab.plane.run("plimsoll resume").await?;
        lab.await_output(&format!("events --for pod/{app}"), &format!("Resize{reason}")).await?;
        lab.nodes.set_resizing(Resizing::Applies);
        if reason == "Error" {
            await_size(&lab, &app, |(request, _)| request > 700).await?;
        } else {
            tokio::time::sleep(Duration::from_secs(3)).await;
            let pod = lab.pods.get(&app).await?;
            ensure!(resize::asked(&pod) == resize::applied(&pod) && PodSummary::of(&pod).request.0 < 300, "{reason}");
            assert_eq!(resizes(&lab, reason).await?, 1.0, "{reason}");
        }
        lab.kubectl(&format!("delete pod {app}")).await?;
    }

    // No request grows while another's fall is unconfirmed.
    lab.kubectl("delete quota tight").await?;
    lab.nodes.set_demand(|pod| if pod.app == "falls" { 900.0 } else { 100.0 });
    for app in ["falls", "rises"] {
        lab.create(&pod(app, Some("own-size"))).await?;
    }
    await_size(&lab, "rises", |(request, _)| request < 300).await?;
    lab.plane.run("plimsoll pause").await?;
    lab.nodes.set_resizing(Resizing::Ignores);
    lab.nodes.set_demand(|pod| if pod.app == "rises" { 900.0 } else { 100.0 });
    // For five windows its margin covers much of its record, and it would hardly fall.
    for _ in 0..6 {
        lab.await_slots(28).await?;
    }
    lab.plane.run("plimsoll resume").await?;
    let asked = async |app| anyhow::Ok(resize::asked(&lab.pods.get(app).await?).request().0);
    eventually(20, async || (asked("falls").await? < 700).then_some(()).context("nothing falls")).await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(asked("rises").await? < 300);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn credit_runs_out_outlasts_a_restart_and_frees_risk() -> Result<()> {
    let flags = "--checkpoint-interval=500ms";
    let mut lab = Lab::start("own", 1, flags).await?;
    lab.start_scheduler()?;
    // Ten seconds at its peak, and fifteen idle ones to earn the next burst.
    lab.plane
        .apply(class("metered", json!({"baseline": "2", "peak": "7", "credits": {"bucket": 1, "initial": 1}})))
        .await?;
    lab.nodes.set_demand(|pod| if pod.app == "spender" { 7000.0 } else { 0.0 });
    lab.create(&pod("spender", Some("metered"))).await?;
    let has_room = async |lab: &Lab| {
        let call = json!({"Pod": sized("other", "none", "3", "3"), "NodeNames": ["node-0"]});
        anyhow::Ok(lab.call("filter", call).await?.1["NodeNames"] == json!(["node-0"]))
    };
    lab.await_slots(8).await?;
    assert!(!has_room(&lab).await? && size_of(&lab, "spender").await?.1 == 7000);
    await_size(&lab, "spender", |(_, limit)| limit == 2000).await?;
    assert!(has_room(&lab).await?);
    lab.await_output("events --for pod/spender", "OutOfCredit").await?;

    // Over its whole life it has by now used less than it has earned and was given. Only the checkpoint knows better.
    lab.nodes.set_demand(|_| 0.0);
    let balance = async |lab: &Lab| {
        anyhow::Ok(lab.operator.samples().await?.get("credit_balance_core_seconds{class=\"metered\"}"))
    };
    let saved =
        eventually(20, async || Some(balance(&lab).await?).filter(|it| *it > 4.0).context("too little")).await?;
    lab.operator.start(&lab.plane, &format!("{FAST} {flags}")).await?;
    lab.await_slots(4).await?;
    let recalled = balance(&lab).await?;
    assert!(recalled > saved && recalled < 30.0, "{saved} became {recalled}");
    assert_eq!(
        (size_of(&lab, "spender").await?.1, lab.operator.samples().await?.all("pods_out_of_credit")),
        (2000, vec![1.0])
    );
    await_size(&lab, "spender", |(_, limit)| limit == 7000).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hot_node_holds_its_bursters_back_and_evicts_only_when_asked_and_safe() -> Result<()> {
    let mut lab = Lab::start("own", 1, "").await?;
    lab.start_scheduler()?;
    let bursty = |evicts: bool| {
        class("bursty", json!({"baseline": "1", "peak": "5", "overloadRisk": "50%", "evictWhenHot": evicts}))
    };
    lab.plane.apply(bursty(false)).await?;
    for name in ["one", "two"] {
        lab.plane.apply(deployment(name, 1, Some("bursty"))).await?;
    }
    lab.plane.apply(deployment("web", 1, Some("own-size"))).await?;
    lab.await_bound("", 3).await?;
    await_size(&lab, "web", |(request, _)| request < 400).await?;
    lab.nodes.set_demand(|pod| if pod.app == "web" { 800.0 } else { 5000.0 });
    lab.await_output("events", "HeldBack").await?;
    // They are let out again into what is spare, and the node stays closed meanwhile.
    await_size(&lab, "one", |(_, limit)| (2000..4000).contains(&limit)).await?;
    lab.nodes.reset_tallies();
    lab.await_slots(8).await?;
    let (_, reply) =
        lab.call("filter", json!({"Pod": sized("a", "none", "1m", "10m"), "NodeNames": ["node-0"]})).await?;
    assert_eq!((&reply["NodeNames"], lab.nodes.tallies("node")[0].overloaded), (&json!([]), 0.0));

    let evicted =
        async |lab: &Lab| anyhow::Ok(lab.operator.samples().await?.get("evictions_total{outcome=\"Evicted\"}"));
    lab.nodes.add("spare", 1, Millicores(16_000)).await?;
    lab.await_slots(8).await?;
    assert_eq!(evicted(&lab).await?, 0.0, "its class did not ask");
    lab.kubectl("cordon spare-0").await?;
    lab.plane.apply(bursty(true)).await?;
    lab.await_slots(8).await?;
    assert_eq!(evicted(&lab).await?, 0.0, "it had nowhere to go");
    lab.kubectl("create poddisruptionbudget all --selector plimsoll.dev/class=bursty --min-available 2").await?;
    lab.kubectl("uncordon spare-0").await?;
    eventually(20, async || {
        (!lab.operator.samples().await?.all("evictions_total").is_empty()).then_some(()).context("none tried")
    })
    .await?;
    assert_eq!(evicted(&lab).await?, 0.0, "its budget forbade it");
    lab.kubectl("delete poddisruptionbudget all").await?;
    eventually(30, async || lab.per_node("").await?.contains_key("spare-0").then_some(()).context("none has moved"))
        .await?;
    lab.await_slots(28).await?;
    assert!(evicted(&lab).await? <= 2.0 && lab.per_node("app=web").await?.contains_key("node-0"));
    await_size(&lab, "one", |(_, limit)| limit == 5000).await
}
