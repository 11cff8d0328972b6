//! What ran during some steps, put together from the replies to several queries.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::queries::Queries;
use super::{Match, Period};
use crate::sources::prometheus::reply::Series;
use crate::sources::prometheus::{PAGE_TIMEOUT, Prometheus, seconds};
use crate::units::{Millicores, Timestamp};

/// One step of 150,000 pods is about half of this.
const MOST_REPLY_BYTES: usize = 32 << 20;
/// A virtual node, which stands for a serverless service, claims a thousand cores or more.
const REAL_CPU: Range<u32> = 100..1_000_000;
const MEBIBYTE: f64 = (1 << 20) as f64;

/// Why a pod must run as written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LeftOut {
    /// An HPA scales it by CPU utilisation.
    Hpa,
    /// A VPA sets its requests.
    Vpa,
    /// It is in `kube-system`.
    System,
    /// It belongs to a DaemonSet or to its node.
    Daemon,
}

impl LeftOut {
    /// Every reason.
    pub const ALL: [Self; 4] = [Self::Hpa, Self::Vpa, Self::System, Self::Daemon];

    /// Its name in a trace.
    pub fn name(self) -> &'static str {
        ["hpa", "vpa", "system", "daemon"][self as usize]
    }
}

impl std::str::FromStr for LeftOut {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(text)).ok_or("is not hpa, vpa, system or daemon")
    }
}

/// A server with the series of more than one cluster.
#[derive(Debug, thiserror::Error)]
#[error("the server holds several clusters, such as {0:?} and {1:?}: pick one with the match cluster={0:?}")]
pub(super) struct SeveralClusters(String, String);

/// A reply that may lack some of the data, and the server's warning.
#[derive(Debug, thiserror::Error)]
#[error("every reply {0}")]
pub(super) struct Partial(String);

/// A pod that ran or used CPU in some step.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PastPod {
    /// Like `shop/web-7d4-x2`.
    pub name: String,
    /// Like `shop/Deployment/web`.
    pub workload: String,
    /// Why it must run as written, if it must.
    pub left_out: Option<LeftOut>,
    /// Its CPU request.
    pub request: Option<Millicores>,
    /// Its CPU limit.
    pub limit: Option<Millicores>,
    /// The greater of its memory request and its peak, in mebibytes.
    pub memory: u32,
    /// Whether it ran in the middle of each step.
    pub running: Vec<bool>,
    /// Its mean usage in each, in millicores; NaN where that is not known.
    pub usage: Vec<f32>,
}

/// A node, by what it lets pods have.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PastNode {
    /// Its name.
    pub name: String,
    /// Its CPU.
    pub cpu: Millicores,
    /// Its memory, in mebibytes.
    pub memory: u32,
    /// How many pods it holds.
    pub pods: u32,
    /// From the first step in which it was there to the last.
    pub steps: Range<u32>,
}

/// Some steps of a period.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Page {
    /// Which.
    pub steps: Range<u32>,
    /// The pods, by name.
    pub pods: Vec<PastPod>,
    /// The nodes.
    pub nodes: Vec<PastNode>,
}

fn name_in(series: &Series, label: &str) -> String {
    format!("{}/{}", series.label("namespace"), series.label(label))
}

/// An object that some labels refer to, like `shop/Deployment/web`.
fn reference(series: &Series, prefix: &str) -> String {
    let [kind, name] = ["kind", "name"].map(|part| series.label(&format!("{prefix}_{part}")));
    format!("{}/{kind}/{name}", series.label("namespace"))
}

fn figures(all: &[Series]) -> FxHashMap<String, f64> {
    all.iter().filter_map(|series| Some((name_in(series, "pod"), series.points().next()?.1))).collect()
}

/// Who controls what, and what autoscalers act on.
struct Owners {
    controllers: FxHashMap<String, String>,
    scaled: FxHashSet<String>,
    resized: FxHashSet<String>,
}

impl Owners {
    /// A pod's workload, as the operator would find it, and why it is left out.
    fn of(&self, pod: &str) -> (String, Option<LeftOut>) {
        let bare = pod.replacen('/', "/Pod/", 1);
        let direct = self.controllers.get(&bare).unwrap_or(&bare);
        let workload = self.controllers.get(direct).unwrap_or(direct);
        let is_in = |targets: &FxHashSet<String>| targets.contains(direct) || targets.contains(workload);
        let left_out = match workload.split('/').nth(1) {
            Some("DaemonSet" | "Node") => Some(LeftOut::Daemon),
            _ if pod.starts_with("kube-system/") => Some(LeftOut::System),
            _ if is_in(&self.resized) => Some(LeftOut::Vpa),
            _ => is_in(&self.scaled).then_some(LeftOut::Hpa),
        };
        (workload.clone(), left_out)
    }
}

/// Asks about one page, and remembers whether any reply was partial.
struct Asker<'a> {
    server: &'a Prometheus,
    period: Period,
    steps: Range<u32>,
    doubt: Option<String>,
}

impl Asker<'_> {
    async fn ask(&mut self, path: &str, form: &[(&str, &str)]) -> anyhow::Result<Vec<Series>> {
        let reply = self.server.ask_for(MOST_REPLY_BYTES, path, form, PAGE_TIMEOUT).await?;
        self.doubt = self.doubt.take().or(reply.doubt());
        Ok(reply.into_series())
    }

    async fn at_end(&mut self, query: String) -> anyhow::Result<Vec<Series>> {
        self.ask("query", &[("query", &query), ("time", &seconds(self.period.start_of(self.steps.end)))]).await
    }

    /// Each series with its figures by position in the page, taken at a share of the way through each step.
    async fn by_step(&mut self, query: String, share: f64) -> anyhow::Result<Vec<(Series, Vec<(usize, f64)>)>> {
        let (step, length) = (self.period.step(), self.steps.len());
        let [start, end] =
            [self.steps.start, self.steps.end - 1].map(|it| self.period.start_of(it) + step.mul_f64(share));
        let [from, until, every] = [start, end, Timestamp::default() + step].map(seconds);
        let all =
            self.ask("query_range", &[("query", &query), ("start", &from), ("end", &until), ("step", &every)]).await?;
        // A query frontend may move the times back to multiples of the step.
        let position = |at: f64| ((at - start.0 as f64 / 1000.0) / step.as_secs_f64() + 0.75).floor();
        let placed = |mut series: Series| {
            let usable = series.points().map(|(at, figure)| (position(at), figure));
            let usable = usable.filter(|(at, figure)| (0.0..length as f64).contains(at) && figure.is_finite());
            let figures = usable.map(|(at, figure)| (at as usize, figure.max(0.0))).collect();
            series.forget_points();
            (series, figures)
        };
        Ok(all.into_iter().map(placed).collect())
    }

    async fn owners(&mut self, queries: &Queries<'_>) -> anyhow::Result<Owners> {
        let mut controllers = FxHashMap::default();
        for (kind, label) in [("Pod", "pod"), ("ReplicaSet", "replicaset"), ("Job", "job_name")] {
            for series in self.at_end(queries.owners(&kind.to_lowercase(), label)).await? {
                let object = format!("{}/{kind}/{}", series.label("namespace"), series.label(label));
                controllers.insert(object, reference(&series, "owner"));
            }
        }
        let scaled = self.at_end(queries.hpas()).await?.iter().map(|it| reference(it, "scaletargetref")).collect();
        let resized = self.at_end(queries.vpas()).await?.iter().map(|it| reference(it, "target")).collect();
        Ok(Owners { controllers, scaled, resized })
    }

    async fn nodes(&mut self, queries: &Queries<'_>) -> anyhow::Result<Vec<PastNode>> {
        let (mut nodes, all) = (BTreeMap::<&str, PastNode>::new(), self.by_step(queries.nodes(), 0.5).await?);
        let mut clusters = all.iter().map(|(series, _)| series.label("cluster")).collect::<BTreeSet<_>>().into_iter();
        if let (Some(first), Some(second)) = (clusters.next_back(), clusters.next_back().filter(|it| !it.is_empty())) {
            return Err(SeveralClusters(first.to_owned(), second.to_owned()).into());
        }
        for (series, figures) in &all {
            let Some(((first, _), &(last, amount))) = figures.first().zip(figures.last()) else { continue };
            let node = nodes.entry(series.label("node")).or_default();
            node.name = series.label("node").to_owned();
            node.steps = self.steps.start + *first as u32..self.steps.start + last as u32 + 1;
            match series.label("resource") {
                "cpu" => node.cpu = millicores(amount),
                "memory" => node.memory = (amount / MEBIBYTE) as u32,
                _ => node.pods = amount as u32,
            }
        }
        Ok(nodes
            .into_values()
            .filter(|node| REAL_CPU.contains(&node.cpu.0) && node.memory > 0 && node.pods > 0)
            .collect())
    }
}

fn millicores(cores: f64) -> Millicores {
    Millicores((1000.0 * cores).round() as u32)
}

impl Page {
    /// Steps of which nothing is known.
    pub(super) fn missing(steps: Range<u32>) -> Self {
        Self { steps, pods: Vec::new(), nodes: Vec::new() }
    }

    /// Asks for some steps. A partial reply is an error, because what it lacks would look like idleness.
    pub(super) async fn read(
        server: &Prometheus,
        cluster: &Match,
        period: Period,
        steps: Range<u32>,
    ) -> anyhow::Result<Self> {
        let (length, mut asker) = (steps.len(), Asker { server, period, steps: steps.clone(), doubt: None });
        let queries = Queries { cluster, step: period.step(), span: period.step() * length as u32 };
        let (nodes, mut pods) = (asker.nodes(&queries).await?, BTreeMap::<String, PastPod>::new());
        let blank = || PastPod { running: vec![false; length], usage: vec![f32::NAN; length], ..PastPod::default() };
        for (series, figures) in asker.by_step(queries.usage(), 1.0).await? {
            let pod = pods.entry(name_in(&series, "pod")).or_insert_with(blank);
            figures.into_iter().for_each(|(at, cores)| pod.usage[at] = (1000.0 * cores) as f32);
        }
        for (series, figures) in asker.by_step(queries.running(), 0.5).await? {
            let pod = pods.entry(name_in(&series, "pod")).or_insert_with(blank);
            figures.into_iter().for_each(|(at, _)| pod.running[at] = true);
        }
        if !pods.is_empty() {
            let owners = asker.owners(&queries).await?;
            let requests = figures(&asker.at_end(queries.requests("cpu")).await?);
            let limits = figures(&asker.at_end(queries.limits()).await?);
            let memory = figures(&asker.at_end(queries.requests("memory")).await?);
            let memory_used = figures(&asker.at_end(queries.memory_used()).await?);
            for (name, pod) in &mut pods {
                let bytes =
                    [&memory, &memory_used].into_iter().filter_map(|it| it.get(name)).fold(0.0, |a, b| b.max(a));
                [pod.request, pod.limit] = [&requests, &limits].map(|all| all.get(name).copied().map(millicores));
                (pod.workload, pod.left_out) = owners.of(name);
                (pod.name, pod.memory) = (name.clone(), (bytes / MEBIBYTE).ceil() as u32);
            }
        }
        asker.doubt.map_or(Ok(()), |doubt| Err(Partial(doubt)))?;
        Ok(Self { steps, pods: pods.into_values().collect(), nodes })
    }

    /// For each step, whether it is known which pods ran. No cluster is without any.
    pub fn known_steps(&self) -> Vec<bool> {
        (0..self.steps.len()).map(|at| self.pods.iter().any(|pod| pod.running[at])).collect()
    }
}
