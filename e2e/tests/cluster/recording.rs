//! `plimsoll record`, and the operator's first week, from a real Prometheus.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::http::Uri;
use parking_lot::Mutex;
use plimsoll::replay::packing::{Arrival, Policy, Settings, Trace, TracedPod, replay};
use plimsoll::sources::plain_http_client;
use plimsoll::sources::prometheus::past::LeftOut;
use plimsoll::units::Millicores;
use plimsoll_e2e::{Archive, Past, binary, eventually, output_of};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::process::Command;

use crate::lab::{Lab, deployment, turn};

fn record(archive: &Archive, folder: &Path, flags: &str) -> Result<Command> {
    record_through(archive.address, archive, folder, flags)
}

fn record_through(address: SocketAddr, archive: &Archive, folder: &Path, flags: &str) -> Result<Command> {
    let mut command = Command::new(binary()?);
    command.env_clear().arg("record").arg(folder).args(flags.split_whitespace());
    command.args([format!("--prometheus=http://{address}"), format!("--end={}", archive.end)]);
    Ok(command)
}

/// What a proxy does to the replies for a range of time, given how many steps before the end that starts.
type Meddling = Arc<Mutex<fn(i64, &mut Value)>>;

async fn start_proxy(archive: &Archive, meddling: Meddling) -> Result<SocketAddr> {
    let (listener, server, end) = (TcpListener::bind("127.0.0.1:0").await?, archive.address, archive.end.as_second());
    let relay = async move |uri: Uri, form: String| {
        let start = form.split(['&', '.']).find_map(|field| field.strip_prefix("start=")?.parse::<i64>().ok());
        let call = plain_http_client().unwrap().post(format!("http://{server}{uri}")).body(form);
        let reply = call.header("Content-Type", "application/x-www-form-urlencoded").send().await.unwrap();
        let (status, mut reply) = (reply.status(), reply.json().await.unwrap());
        start.into_iter().for_each(|start| meddling.lock()((end - start) / 300, &mut reply));
        (status, axum::Json(reply))
    };
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(relay)).into_future());
    Ok(address)
}

async fn refusal(mut command: Command) -> Result<String> {
    Ok(output_of(&mut command, "").await.err().context("it succeeded")?.to_string())
}

fn total_usage(trace: &Trace, step: usize) -> f64 {
    trace.pods.iter().filter(|pod| pod.steps.contains(&step)).filter_map(|pod| trace.demand(pod, step)).sum()
}

/// `TRACE=folder NODE_CPU=cores` tries another trace, and `FLAWLESS=1` leaves the flaws out.
#[tokio::test(flavor = "multi_thread")]
async fn a_recording_replays_like_its_trace_despite_pairs_restarts_and_gaps() -> Result<()> {
    let (_turn, folder) = (turn().await, TempDir::new()?);
    let trace =
        std::env::var("TRACE").map_or_else(|_| Ok(Trace::synthetic(5, 40, 3)), |path| Trace::read(path.as_ref()))?;
    let node: Millicores = std::env::var("NODE_CPU").unwrap_or("4".to_owned()).parse()?;
    let is_flawed = std::env::var("FLAWLESS").is_err();
    let archive = Archive::holding(&Past { trace: &trace, cores: node.cores(), is_flawed, constants: &[] }).await?;
    let began = std::time::Instant::now();
    println!("{}in {:?}", output_of(&mut record(&archive, folder.path(), "--last=40d")?, "").await?, began.elapsed());
    let recorded = Trace::read(folder.path())?;

    let offset = trace.usage.len() - recorded.usage.len();
    for step in trace.scored() {
        let (ours, theirs) = (total_usage(&recorded, step - offset), total_usage(&trace, step));
        ensure!((ours / theirs - 1.0).abs() < 0.02, "step {step} has {ours}, not {theirs}");
    }
    for policy in [Policy::Requests, Policy::Plimsoll] {
        let nodes = |trace| replay(trace, Settings::new(policy, node), || ()).1.nodes;
        let (direct, indirect) = (nodes(&trace), nodes(&recorded));
        println!("{policy:?}: {direct:.2} nodes directly, and {indirect:.2} as recorded");
        // Even other names change where Plimsoll puts pods, by up to a node, and in a small fleet that is more than 2%.
        ensure!((direct - indirect).abs() <= (0.02 * direct).max(1.0));
    }
    Ok(())
}

fn shop(days: usize) -> Trace {
    let pod = |workload: &str, left_out| {
        let (request, limit) = (Some(Millicores(1000)), Some(Millicores(2000)));
        let arrival =
            Arrival { workload: workload.to_owned(), request, limit, memory: 512, left_out, ..Arrival::default() };
        TracedPod { arrival, series: 0, scale: 1.0, steps: 0..288 * days }
    };
    let pods = ["web", "web", "scaled", "resized", "averaged", "meshed", "hungry"].map(|name| pod(name, None)).into();
    let (step, usage) = (std::time::Duration::from_secs(300), vec![vec![200.0]; 288 * days]);
    Trace { step, usage, pods, daemons: vec![pod("logs", Some(LeftOut::Daemon))], ..Trace::default() }
}

#[rustfmt::skip]
const FACTS: [(&str, f64); 12] = [
    ("kube_horizontalpodautoscaler_info namespace=default horizontalpodautoscaler=a scaletargetref_kind=Deployment scaletargetref_name=scaled", 1.0),
    ("kube_horizontalpodautoscaler_spec_target_metric namespace=default horizontalpodautoscaler=a metric_name=cpu metric_target_type=utilization", 60.0),
    ("kube_horizontalpodautoscaler_info namespace=default horizontalpodautoscaler=b scaletargetref_kind=Deployment scaletargetref_name=averaged", 1.0),
    ("kube_horizontalpodautoscaler_spec_target_metric namespace=default horizontalpodautoscaler=b metric_name=cpu metric_target_type=average", 0.5),
    ("kube_customresource_verticalpodautoscaler_spec_updatepolicy_updatemode namespace=default target_kind=Deployment target_name=resized update_mode=Auto", 1.0),
    ("kube_verticalpodautoscaler_spec_updatepolicy_updatemode namespace=default target_kind=Deployment target_name=web update_mode=Auto", 0.0),
    ("kube_verticalpodautoscaler_spec_updatepolicy_updatemode namespace=default target_kind=Deployment target_name=web update_mode=Off", 1.0),
    ("kube_pod_init_container_info namespace=default pod=p000005 container=proxy restart_policy=Always", 1.0),
    ("kube_pod_init_container_resource_requests namespace=default pod=p000005 container=proxy resource=cpu", 0.1),
    ("kube_pod_init_container_resource_requests namespace=default pod=p000006 container=setup resource=cpu", 1.5),
    ("container_memory_working_set_bytes namespace=default pod=p000006 container=app", 2_147_483_648.0),
    ("kube_node_status_allocatable cluster=theirs node=n2 resource=cpu", 64.0),
];

#[tokio::test(flavor = "multi_thread")]
async fn a_recording_has_owners_and_sizes_and_survives_limits_interruption_and_partial_replies() -> Result<()> {
    let (_turn, folder) = (turn().await, TempDir::new()?);
    let mut archive =
        Archive::holding(&Past { trace: &shop(1), cores: 8.0, is_flawed: false, constants: &FACTS }).await?;
    let ([whole, cut, partial], flags) =
        (["whole", "cut", "partial"].map(|it| folder.path().join(it)), r#"--last=1d --match=cluster="ours""#);
    ensure!(refusal(record(&archive, &whole, "--last=1d")?).await?.contains("several clusters"));
    ensure!(
        refusal(record(&archive, &whole, r#"--last=1d --match=cluster="none""#)?)
            .await?
            .contains("no kube_pod_status_phase")
    );
    ensure!(refusal(record(&archive, &whole, "--match=ours")?).await?.contains("write label matchers"));
    output_of(&mut record(&archive, &whole, flags)?, "").await?;
    ensure!(refusal(record(&archive, &whole, flags)?).await?.contains("a finished recording"));
    ensure!(refusal(record(&archive, folder.path(), flags)?).await?.contains("other files"));

    let trace = Trace::read(&whole)?;
    let facts = |pod: &TracedPod| {
        (pod.arrival.request.map(|it| it.0), pod.arrival.limit.map(|it| it.0), pod.arrival.memory, pod.arrival.left_out)
    };
    let usual = |left_out| (Some(1000), Some(2000), 512, left_out);
    let unusual = [(Some(1100), None, 512, None), (Some(1500), Some(2000), 2048, None)];
    let expected = [&[None, None, Some(LeftOut::Hpa), Some(LeftOut::Vpa), None].map(usual)[..], &unusual].concat();
    assert_eq!(Vec::from_iter(trace.pods.iter().map(facts)), expected);
    assert_eq!(
        (&*trace.pods[0].arrival.workload, &*trace.daemons[0].arrival.workload),
        ("default/Deployment/web", "default/DaemonSet/logs")
    );
    assert_eq!(
        (trace.usage.len(), total_usage(&trace, 100), trace.nodes.len(), trace.nodes[0].0.cpu.0),
        (288, 1400.0, 1, 8000)
    );

    let meddling: Meddling =
        Arc::new(Mutex::new(|before, reply| reply["status"] = json!(if before > 100 { "success" } else { "error" })));
    let proxy = start_proxy(&archive, meddling.clone()).await?;
    let mut first = record_through(proxy, &archive, &cut, flags)?.kill_on_drop(true).spawn()?;
    eventually(30, async || cut.join("pages/144.gz").exists().then_some(()).context("no third page")).await?;
    first.kill().await?;
    ensure!(Trace::read(&cut).is_err_and(|error| error.to_string().contains("unfinished")));
    ensure!(refusal(record(&archive, &cut, "--last=2d")?).await?.contains("other flags"));
    // It can only go on from its pages. Six hours are also too much for the server now.
    *meddling.lock() = |before, reply| reply["status"] = json!(if before > 100 { "error" } else { "success" });
    archive.restart("--query.max-samples=600", "").await?;
    output_of(&mut record_through(proxy, &archive, &cut, flags)?, "").await?;
    ensure!(Trace::read(&cut)? == trace);

    archive.restart("", "").await?;
    *meddling.lock() = |before, reply| {
        reply["warnings"] = json!(Vec::from_iter((150..220).contains(&before).then_some("a store is down")))
    };
    output_of(&mut record_through(proxy, &archive, &partial, flags)?, "").await?;
    let with_gap = Trace::read(&partial)?;
    ensure!(with_gap.pods == trace.pods && with_gap.usage[144..] == trace.usage[144..]);
    ensure!(with_gap.usage[72..144].iter().flatten().all(|usage| usage.is_nan()));
    archive
        .restart("", &format!("remote_read: [{{url: 'http://{}/nothing', read_recent: true}}]", archive.address))
        .await?;
    ensure!(refusal(record(&archive, &folder.path().join("none"), flags)?).await?.contains("every reply is partial: "));

    let manifest = whole.join("recording.json");
    std::fs::write(&manifest, std::fs::read_to_string(&manifest)?.replace(r#""version": 1"#, r#""version": 2"#))?;
    ensure!(Trace::read(&whole).is_err_and(|error| error.to_string().contains("version 2")));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_operator_loads_its_first_week() -> Result<()> {
    let mut lab = Lab::start("own", 1, "").await?;
    let archive = Archive::holding(&Past { trace: &shop(2), cores: 8.0, is_flawed: true, constants: &FACTS }).await?;
    let sources = format!(
        "prometheus: {{main: {{url: 'http://{}'}}}}\nhistory: {{prometheus: main, match: 'cluster=\"ours\"'}}",
        archive.address
    );
    std::fs::write(lab.plane.folder().join("sources.yaml"), sources)?;
    lab.operator.start(&lab.plane, "--sources=sources.yaml").await?;
    eventually(30, async || lab.operator.log().contains("loaded history").then_some(()).context("not loaded")).await?;

    // Without history, it would request the whole core that its author wrote.
    lab.plane.apply(deployment("web", 1, Some("own-size"))).await?;
    let pod = eventually(30, async || lab.summaries("app=web").await?.pop().context("no pod")).await?;
    ensure!((200..500).contains(&pod.request.0), "{}", pod.request);
    Ok(())
}
