//! A real Prometheus that holds a cluster's past, as cAdvisor and kube-state-metrics would have reported a trace.

use std::net::{SocketAddr, TcpListener};

use anyhow::{Context, ensure};
use plimsoll::replay::packing::{Trace, TracedPod};
use plimsoll::sources::prometheus::past::LeftOut;
use prost::Message;
use tempfile::TempDir;

use crate::{Process, eventually, tool};

const STEP: i64 = 300;
/// Prometheus takes no sample that is an hour older than its newest.
const STEPS_PER_WRITE: usize = 6;

#[derive(Message)]
struct Write {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Clone, Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
}

#[derive(Clone, Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Clone, Message)]
struct Sample {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    millis: i64,
}

/// A series from text like `up job=web`, with times in seconds.
fn series(text: &str, samples: impl IntoIterator<Item = (i64, f64)>) -> Series {
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap_or(("__name__", pair)));
    let mut labels =
        Vec::from_iter(pairs.map(|(name, value)| Label { name: name.to_owned(), value: value.to_owned() }));
    labels.sort_by(|a, b| a.name.cmp(&b.name));
    Series { labels, samples: samples.into_iter().map(|(at, value)| Sample { value, millis: 1000 * at }).collect() }
}

/// A trace as a cluster named `ours`, whose workloads are Deployments in `default` unless they are DaemonSets.
pub struct Past<'a> {
    /// The trace, in steps of five minutes.
    pub trace: &'a Trace,
    /// The cores of its one node.
    pub cores: f64,
    /// Adds paired servers, restarts, counter resets, lost scrapes, and two hours without any.
    pub is_flawed: bool,
    /// More series that hold one value throughout.
    pub constants: &'a [(&'a str, f64)],
}

/// The server.
pub struct Archive {
    /// Where it listens.
    pub address: SocketAddr,
    /// Where the past that it holds ends.
    pub end: jiff::Timestamp,
    process: Option<Process>,
    folder: TempDir,
}

impl Past<'_> {
    fn of_pod(&self, row: usize, pod: &TracedPod, step: usize, at: i64, used: &mut f64) -> Vec<Series> {
        let (it, workload) = (&pod.arrival, &pod.arrival.workload);
        let own = format!("namespace=default pod=p{row:06}");
        let fact = |text: String, value: f64| series(&format!("{text} {own}"), [(at + 60, value)]);
        let mut all = vec![fact("kube_pod_status_phase phase=Running".to_owned(), pod.steps.contains(&step).into())];
        if !pod.steps.contains(&step) {
            return all;
        }
        let owner = match it.left_out {
            Some(LeftOut::Daemon) => format!("owner_kind=DaemonSet owner_name={workload}"),
            _ => format!("owner_kind=ReplicaSet owner_name={workload}-1"),
        };
        all.push(fact(format!("kube_pod_owner owner_is_controller=true {owner}"), 1.0));
        all.push(fact("kube_pod_container_info container=app".to_owned(), 1.0));
        let amount = |kind, resource, value| {
            fact(format!("kube_pod_container_resource_{kind} container=app resource={resource}"), value)
        };
        all.extend(it.request.map(|cpu| amount("requests", "cpu", cpu.cores())));
        all.extend(it.limit.map(|cpu| amount("limits", "cpu", cpu.cores())));
        all.push(amount("requests", "memory", f64::from(it.memory) * f64::from(1 << 20)));

        let Some(cores) = self.trace.demand(pod, step).map(|millicores| millicores / 1000.0) else { return all };
        let (flaw, middle) = (if self.is_flawed { row % 5 } else { 0 }, pod.steps.start.midpoint(pod.steps.end));
        for scrape in 0..5 {
            let is_restarted = (step, scrape) >= (middle, 2) && matches!(flaw, 1 | 2);
            *used = 60.0 * cores + if is_restarted && (step, scrape) == (middle, 2) { 0.0 } else { *used };
            let id = u8::from(is_restarted && flaw == 1);
            // A flawed cluster also has the series of each whole pod.
            for container in ["container=app", ""].into_iter().take(1 + usize::from(self.is_flawed)) {
                let is_lost = flaw == 3 && step.is_multiple_of(4) && scrape > 1;
                let sample = (!is_lost).then_some((at + 15 + 60 * scrape, *used));
                all.push(series(&format!("container_cpu_usage_seconds_total {container} id={id} {own}"), sample));
            }
        }
        all
    }

    fn of_cluster(&self, at: i64) -> Vec<Series> {
        let fact = |text: &str, value: f64| series(text, [(at + 60, value)]);
        let sizes = [("cpu", self.cores), ("memory", 2_f64.powi(38)), ("pods", 250.0)];
        let node = sizes
            .map(|(resource, size)| fact(&format!("kube_node_status_allocatable node=n1 resource={resource}"), size));
        let workloads = std::collections::BTreeSet::from_iter(self.trace.pods.iter().map(|pod| &pod.arrival.workload));
        let owners = workloads.into_iter().map(|name| {
            let owner = format!("owner_is_controller=true owner_kind=Deployment owner_name={name}");
            fact(&format!("kube_replicaset_owner namespace=default replicaset={name}-1 {owner}"), 1.0)
        });
        owners.chain(node).chain(self.constants.iter().map(|(text, value)| fact(text, *value))).collect()
    }
}

impl Archive {
    /// Starts a server, and writes a past that ends a little before now.
    pub async fn holding(past: &Past<'_>) -> anyhow::Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let end = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() / STEP * STEP)?;
        let mut archive = Self { address, end, process: None, folder: TempDir::with_prefix("plimsoll-archive-")? };
        archive.restart("", "").await?;
        let (steps, pods) = (past.trace.usage.len(), Vec::from_iter(past.trace.pods.iter().chain(&past.trace.daemons)));
        let (mut used, mut pending) = (vec![1000.0; pods.len()], Vec::new());
        for step in 0..steps {
            let at = end.as_second() - STEP * (steps - step) as i64;
            let mut all = past.of_cluster(at);
            for (row, pod) in
                pods.iter().enumerate().filter(|(_, pod)| (pod.steps.start..=pod.steps.end).contains(&step))
            {
                all.extend(past.of_pod(row, pod, step, at, &mut used[row]));
            }
            if !(past.is_flawed && (steps / 3..steps / 3 + 24).contains(&step)) {
                pending.extend(all.into_iter().filter(|series| !series.samples.is_empty()));
            }
            if (step + 1).is_multiple_of(STEPS_PER_WRITE) || step + 1 == steps {
                for replica in 0..=i64::from(past.is_flawed) {
                    archive.write(pending.clone(), replica).await?;
                }
                pending.clear();
            }
        }
        Ok(archive)
    }

    async fn write(&self, mut all: Vec<Series>, replica: i64) -> anyhow::Result<()> {
        for it in &mut all {
            let external = series(&format!("cluster=ours replica={replica}"), []).labels;
            let is_new = |label: &Label| it.labels.iter().all(|own| own.name != label.name);
            it.labels.extend(Vec::from_iter(external.into_iter().filter(is_new)));
            it.labels.sort_by(|a, b| a.name.cmp(&b.name));
            it.samples.iter_mut().for_each(|sample| sample.millis += 20_000 * replica);
        }
        let body = snap::raw::Encoder::new().compress_vec(&Write { series: all }.encode_to_vec())?;
        let call = plimsoll::sources::plain_http_client()?.post(format!("http://{}/api/v1/write", self.address));
        let reply = call.header("Content-Type", "application/x-protobuf").body(body).send().await?;
        ensure!(reply.status().is_success(), "{}", reply.text().await?);
        Ok(())
    }

    /// Starts it again, with more flags and a configuration.
    pub async fn restart(&mut self, flags: &str, configuration: &str) -> anyhow::Result<()> {
        self.process = None;
        std::fs::write(self.folder.path().join("prometheus.yml"), configuration)?;
        let line = format!(
            "--web.enable-remote-write-receiver --storage.tsdb.retention.time=1y --web.listen-address={} {flags}",
            self.address
        );
        let arguments = Vec::from_iter(line.split_whitespace().map(str::to_owned));
        let process =
            self.process.insert(Process::start("prometheus", &tool("prometheus"), &arguments, self.folder.path())?);
        let (client, url) = (plimsoll::sources::plain_http_client()?, format!("http://{}/-/ready", self.address));
        eventually(60, async || Ok(client.get(&url).send().await?.error_for_status().map(drop)?))
            .await
            .with_context(|| process.log())
    }
}
