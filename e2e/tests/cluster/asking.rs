//! `plimsoll top` and `plimsoll explain`.

use anyhow::{Context, Result, ensure};
use plimsoll::api::review::{Explanation, NodeRow, Obstacle, WorkloadRow};
use plimsoll_e2e::{binary, eventually};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::lab::{FAST, Lab, container, deployment, merged, pod};

impl Lab {
    /// The exit code, and all that a user's command prints.
    async fn ask(&self, user: &str, line: &str) -> Result<(i32, String)> {
        let mut command = self.plane.command(&binary()?);
        let output = command.env("KUBECONFIG", self.plane.kubeconfig(user)).args(line.split(' ')).output().await?;
        Ok((
            output.status.code().context("it was killed")?,
            String::from_utf8([output.stdout, output.stderr].concat())?,
        ))
    }

    async fn ask_json<T: DeserializeOwned>(&self, user: &str, line: &str) -> Result<T> {
        let (_, text) = self.ask(user, &format!("{line} -o json")).await?;
        serde_json::from_str(&text).context(text)
    }

    async fn expect(&self, user: &str, line: &str, code: i32, expected: &str) -> Result<()> {
        eventually(20, async || {
            let (actual, text) = self.ask(user, line).await?;
            ensure!(actual == code && text.contains(expected), "{line} gives {actual}: {text}");
            println!("$ plimsoll {line}\n{text}");
            Ok(())
        })
        .await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_pod_is_explained_and_users_see_only_what_they_may() -> Result<()> {
    let mut lab = Lab::start("own", 2, "").await?;
    lab.start_scheduler()?;
    lab.nodes.set_demand(|pod| if pod.app == "hog" { 6000.0 } else { 0.0 });
    for node in ["node-0", "node-1"] {
        let spec = json!({"nodeName": node, "containers": [container("app", Some("100m"), Some("6000m"))]});
        lab.create(&merged(pod("hog", None), json!({"metadata": {"name": format!("hog-{node}")}, "spec": spec})))
            .await?;
    }
    lab.await_slots(30).await?;
    let large = json!({"spec": {"containers": [container("app", Some("2"), Some("2"))]}});
    lab.create(&merged(pod("patient", Some("own-size")), large)).await?;
    lab.expect("admin", "explain pod patient", 3, "beyond its risk budget").await?;
    let is_refusing = |it: &plimsoll::api::review::NearNode| {
        it.obstacle == Obstacle::Risk && it.risk_without < it.budget && it.risk_with > it.budget
    };
    let why = eventually(20, async || {
        let why: Explanation = lab.ask_json("admin", "explain pod/patient").await?;
        ensure!(why.nearest_nodes.len() == 2 && why.nearest_nodes.iter().all(is_refusing), "{why:?}");
        Ok(why)
    })
    .await?;
    ensure!(why.remedies[0].starts_with("Add a node"), "{why:?}");
    ensure!(why.remedies.iter().any(|it| it.contains("plimsoll.dev/class=none")), "{why:?}");
    lab.expect("admin", "explain pod hog-node-0", 0, "it has not opted in").await?;
    lab.expect("admin", "explain node node-0", 0, "Busy level of default/hog-node-0").await?;
    lab.expect("admin", "explain node nowhere", 1, "there is no node named nowhere").await?;
    lab.expect("admin", "explain pod nobody", 1, "not found").await?;
    let nodes: Vec<NodeRow> = lab.ask_json("admin", "top nodes -l kubernetes.io/hostname=node-1").await?;
    ensure!(
        nodes.len() == 1 && nodes[0].requested == 100 && nodes[0].used.is_some_and(|it| it.abs_diff(6000) < 700),
        "{nodes:?}"
    );

    lab.plane.add_user("dev", "dev", "developers")?;
    lab.expect("dev", "top workloads", 1, "dev may not list pods in the namespace default").await?;
    lab.expect("dev", "explain pod patient", 1, "dev may not get pods").await?;
    lab.kubectl("create role reader --verb=get,list --resource=pods").await?;
    lab.kubectl("create rolebinding reader --role=reader --group=developers").await?;
    lab.expect("dev", "top workloads", 0, "Pod/hog-node-1").await?;
    let (_, text) = lab.ask("dev", "explain pod patient").await?;
    ensure!(text.contains("beyond its risk budget") && !text.contains("node-0"), "{text}");
    for line in ["top workloads -A", "top workloads -n kube-system", "top nodes", "explain node node-0"] {
        lab.expect("dev", line, 1, "dev may not").await?;
    }
    lab.expect("dev", "top targets", 1, "forbidden").await?;
    let review = json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "UsageReview", "metadata": {"name": "kept"}, "spec": {"about": "Nodes"}});
    ensure!(lab.plane.apply(review).await.is_err_and(|error| error.to_string().contains("only ever a dry run")));

    // The API server now calls a follower, which asks its leader.
    let mut second = lab.operator.replica(&lab.plane)?;
    second.join(&lab.plane, FAST).await?;
    lab.operator.process = None;
    lab.expect("admin", "top nodes", 1, "the operator does not answer").await?;
    second.await_leading(true).await?;
    lab.operator.join(&lab.plane, FAST).await?;
    lab.expect("admin", "top nodes -o wide", 0, "ALLOCATABLE").await
}

#[tokio::test(flavor = "multi_thread")]
async fn workloads_targets_tenants_and_jobs_are_listed_and_explained() -> Result<()> {
    let mut lab = Lab::start("own", 1, "").await?;
    lab.start_scheduler()?;
    lab.plane.apply(deployment("web", 2, Some("b2"))).await?;
    lab.plane.apply(deployment("idle", 1, None)).await?;
    lab.await_bound("app=web", 2).await?;
    lab.await_slots(30).await?;
    let rows: Vec<WorkloadRow> = lab.ask_json("admin", "top workloads -A -l app=web").await?;
    let [web] = &rows[..] else { anyhow::bail!("{rows:?}") };
    assert_eq!((&*web.name, web.pods, web.written, web.class.as_deref()), ("Deployment/web", 2, 2000, Some("b2")));
    ensure!(
        web.used.is_some_and(|used| used.abs_diff(400) < 80) && web.busy_level.is_some() && web.credits.is_some(),
        "{web:?}"
    );
    let name = lab.summaries("app=web").await?.remove(0).name;
    lab.expect("admin", &format!("explain pod {name}"), 0, "follows its part of the node's busy level").await?;

    let mut watch = lab.plane.command(&binary()?);
    watch
        .args(["top", "workloads", "--watch", "--interval=50ms"])
        .stdout(std::process::Stdio::piped())
        .kill_on_drop(true);
    let mut watch = watch.spawn()?;
    let (mut lines, mut headers) = (BufReader::new(watch.stdout.take().context("no output")?).lines(), 0);
    while headers < 3 {
        headers += usize::from(lines.next_line().await?.context("the watch ended")?.contains("BUSY LEVEL"));
    }
    drop(lines);
    ensure!(watch.wait().await?.success());

    lab.kubectl("apply -f config/scaling/cpu.yaml -f config/examples/tenant.yaml").await?;
    lab.expect("admin", "top targets -A", 0, "0.5%").await?;
    lab.expect("admin", "explain target web", 0, "It wants").await?;
    lab.expect("admin", "top tenants", 0, "acme").await?;
    lab.expect("admin", "explain tenant acme", 0, "pods demand").await?;
    lab.kubectl("apply -f config/jobs/checksum.yaml").await?;
    lab.expect("admin", "explain job checksum-1", 0, "It runs as written").await?;
    lab.kubectl(r#"patch djob checksum-1 --type=merge -p {"spec":{"deadline":"1s"}}"#).await?;
    lab.expect("admin", "explain job checksum-1", 3, "Move the deadline").await?;
    let findings: Vec<serde_json::Value> = lab.ask_json("admin", "doctor").await?;
    assert_eq!((&findings[1]["check"], &findings[1]["health"]), (&json!("crds"), &json!("Ok")));
    Ok(())
}
