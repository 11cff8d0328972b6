//! Metrics and logs. No metric names a pod or a workload, so the endpoint can be open to a cluster's Prometheus.

mod registry;
mod tenants;

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::time::Duration;

use prometheus::{
    GaugeVec, HistogramOpts, HistogramTimer, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    TextEncoder,
};
pub use registry::Description;
use registry::{Registry, registered};
pub use tenants::{ClusterFigures, TenantFigures};
use tracing_subscriber::EnvFilter;

use crate::engine::launch::Launched;
use crate::engine::{CreditReport, Engine, NodeReport, Settings};
use crate::policy::packing::Model;
use crate::units::{Timescale, Timestamp};

/// Sends logs to standard error, at the level that `RUST_LOG` sets or else from `info` up.
pub fn start_logging() {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_ansi(colour).init();
}

/// Work that the leader does again and again.
#[derive(Debug, Clone, Copy)]
pub enum Task {
    /// Saving everything that has been learned.
    Checkpoint,
    /// Working out every class's status.
    Classes,
    /// One round of all jobs.
    Jobs,
    /// Parsing one page.
    KubeletPage,
    /// Planning one node's resizes.
    Resizer,
    /// One step of one target, with its calls.
    Target,
    /// Planning one tenant.
    Tenant,
}

/// What the operator counts as it works. Apart from the tenants', every label's value comes from a closed set.
pub struct Metrics {
    registry: Registry,
    /// Time spent on calls from the scheduler and the API server, by `verb`.
    pub calls: HistogramVec,
    tasks: HistogramVec,
    /// Pods seen by the webhook, by `outcome`.
    pub admissions: IntCounterVec,
    /// Bind calls, by `outcome`.
    pub binds: IntCounterVec,
    /// Kubelet scrapes, by `outcome`.
    pub scrapes: IntCounterVec,
    /// Manifests that were asked for, by `outcome`.
    pub manifests: IntCounterVec,
    launches: HistogramVec,
    /// Checkpoints, by `outcome`.
    pub checkpoints: IntCounterVec,
    /// Changes to a workload's replicas or an HPA's minimum, by `outcome`.
    pub scalings: IntCounterVec,
    /// Messages to triggers, by `outcome`.
    pub trigger_messages: IntCounterVec,
    /// Scaling targets that need attention, by the `condition` that is false.
    pub troubled_targets: IntGaugeVec,
    /// Waiting pods sent back to the scheduler.
    pub nudges: IntCounter,
    /// Pods for which the filter left no node.
    pub waiting_pods: IntGauge,
    /// Resizes, by `outcome`.
    pub resizes: IntCounterVec,
    /// Runs of jobs with deadlines that have ended or were refused, by `outcome`.
    pub job_runs: IntCounterVec,
    /// Evictions from hot nodes, by `outcome`.
    pub evictions: IntCounterVec,
    /// Sized pods that an HPA or a VPA has come to act on.
    pub autoscaled_pods: IntGauge,
    /// A follower's calls to the leader, by `outcome`.
    pub forwards: IntCounterVec,
    /// Each tenant's latest figures, by name.
    pub tenants: parking_lot::Mutex<BTreeMap<String, TenantFigures>>,
    /// Whether this replica leads.
    pub leader: IntGauge,
    /// Whether the pause switch is on.
    pub paused: IntGauge,
    /// Whether the scheduler has stalled.
    pub scheduler_stalled: IntGauge,
    /// The scheduler's minor version less the cluster's.
    pub scheduler_skew: IntGauge,
}

fn named(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("plimsoll")
}

impl Metrics {
    /// Counters at zero.
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::default();
        let by_outcome = |name, help| registered(&registry, IntCounterVec::new(named(name, help), &["outcome"])?);
        let calls = HistogramOpts::from(named(
            "call_duration_seconds",
            "Time to answer admit, filter, prioritize, preempt or bind.",
        ))
        .buckets(prometheus::exponential_buckets(0.000_25, 4.0, 8)?);
        let tasks = HistogramOpts::from(named("task_duration_seconds", "Time for one round of recurring work."))
            .buckets(prometheus::exponential_buckets(0.001, 4.0, 8)?);
        let launches = HistogramOpts::from(named(
            "launch_seconds",
            "From placing a pod to having its containers: predicted, actual and error.",
        ))
        .buckets(prometheus::exponential_buckets(0.5, 2.0, 11)?);
        let troubled = named("troubled_scaling_targets", "Scaling targets for which a condition is false.");
        let nudges = named("nudges_total", "Waiting pods sent back to the scheduler.");
        let gauge = |name, help| registered(&registry, IntGauge::with_opts(named(name, help))?);
        Ok(Self {
            calls: registered(&registry, HistogramVec::new(calls, &["verb"])?)?,
            tasks: registered(&registry, HistogramVec::new(tasks, &["task"])?)?,
            admissions: by_outcome("admissions_total", "Pods seen by the webhook, without dry runs.")?,
            binds: by_outcome("binds_total", "Bind calls.")?,
            scrapes: by_outcome("kubelet_scrapes_total", "Readings of a kubelet.")?,
            manifests: by_outcome("manifests_total", "Images whose manifests were asked for.")?,
            launches: registered(&registry, HistogramVec::new(launches, &["figure"])?)?,
            checkpoints: by_outcome("checkpoints_total", "Checkpoints written or read.")?,
            scalings: by_outcome("scalings_total", "Changes to a workload's replicas or an HPA's minimum.")?,
            trigger_messages: by_outcome("trigger_messages_total", "Messages to triggers.")?,
            troubled_targets: registered(&registry, IntGaugeVec::new(troubled, &["condition"])?)?,
            nudges: registered(&registry, IntCounter::with_opts(nudges)?)?,
            waiting_pods: gauge("waiting_pods", "Pods for which the filter left no node.")?,
            resizes: by_outcome("resizes_total", "Resizes, by their cause or their failure.")?,
            job_runs: by_outcome("job_runs_total", "Runs of jobs with deadlines that have ended or were refused.")?,
            evictions: by_outcome("evictions_total", "Evictions from hot nodes.")?,
            autoscaled_pods: gauge(
                "autoscaled_pods",
                "Sized pods that an HPA on utilisation, or a VPA, has come to act on.",
            )?,
            forwards: by_outcome("forwards_total", "Calls that a follower passed on to the leader.")?,
            leader: gauge("leader", "1 if this replica leads.")?,
            paused: gauge("paused", "1 while the pause switch is on.")?,
            scheduler_stalled: gauge(
                "scheduler_stalled",
                "1 while pods run as written because the scheduler is silent.",
            )?,
            scheduler_skew: gauge(
                "scheduler_skew_minor_versions",
                "The kube-scheduler's minor version less the cluster's.",
            )?,
            tenants: Default::default(),
            registry,
        })
    }

    /// Times a task, until the result is dropped.
    pub fn time(&self, task: Task) -> HistogramTimer {
        self.tasks.with_label_values(&[format!("{task:?}")]).start_timer()
    }

    /// Counts a launch as it was predicted, as it was, and by the difference.
    pub fn note_launch(&self, Launched { predicted, actual }: Launched) {
        for (figure, seconds) in [("predicted", predicted), ("actual", actual), ("error", (predicted - actual).abs())] {
            self.launches.with_label_values(&[figure]).observe(seconds.into());
        }
    }

    /// Clears the gauges that only a leader keeps current.
    pub fn forget_leading(&self) {
        self.tenants.lock().clear();
        self.troubled_targets.reset();
        self.waiting_pods.set(0);
        self.autoscaled_pods.set(0);
        self.scheduler_skew.set(0);
    }

    /// The counters, and the engine's state as it is now, in Prometheus's text format.
    pub fn render(&self, state: Option<&EngineFigures>) -> prometheus::Result<String> {
        let mut families = self.registry.gather();
        families.extend(tenants::registry(&self.tenants.lock())?.gather());
        if let Some(state) = state {
            families.extend(state.registry()?.gather());
        }
        TextEncoder::new().encode_to_string(&families)
    }

    /// Every metric that there is, by name.
    pub fn descriptions() -> prometheus::Result<Vec<Description>> {
        let (scale, never) = (Timescale::STANDARD, Duration::MAX);
        let settings = Settings { scale, model: Model::Aligned, stale_after: never, reservation_lifetime: never };
        let figures = EngineFigures::of(&mut Engine::new(settings, Timestamp::default()));
        let registries = [Self::new()?.registry, tenants::registry(&BTreeMap::new())?, figures.registry()?];
        let mut all = Vec::from_iter(registries.into_iter().flat_map(Registry::descriptions));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }
}

/// The engine's state, copied out so that rendering holds up no decision.
pub struct EngineFigures {
    nodes: Vec<NodeReport>,
    credits: BTreeMap<String, CreditReport>,
    gauges: [(&'static str, &'static str, f64); 8],
    counters: [(&'static str, &'static str, u64); 2],
}

impl EngineFigures {
    /// Reads the engine.
    pub fn of(engine: &mut Engine) -> Self {
        let (weights, slots) = (engine.weights(), engine.slot_counts());
        let (speed, mase) = (engine.launches.trainer().speed(), engine.launches.trainer().mase());
        Self {
            nodes: engine.node_reports(),
            credits: engine.credit_reports(),
            gauges: [
                ("pull_overhead_seconds", "The learned time of a pull that fetches nothing.", speed.overhead.into()),
                ("pull_bytes_per_second", "Its learned speed beyond that.", 1e6 / f64::from(speed.per_megabyte)),
                ("pull_mase", "The scaled error of those two on the latest pulls.", mase.map_or(f64::NAN, f64::from)),
                (
                    "reservations",
                    "Pods that hold room but are not known to be bound.",
                    engine.reservation_count() as f64,
                ),
                ("placed_pods", "Pods counted on nodes, reserved or bound.", engine.placed_count() as f64),
                ("workloads", "Workloads with a history.", engine.workload_count() as f64),
                (
                    "margin_shown_weight",
                    "Learned weight of the headroom that workloads have used.",
                    weights.shown.into(),
                ),
                ("margin_unshown_weight", "Learned weight of the headroom that they have not.", weights.unshown.into()),
            ],
            counters: [
                ("node_slots_total", "Slots observed, over all nodes.", slots.observed),
                ("node_overloaded_slots_total", "Observed slots at 95% of capacity or more.", slots.overloaded),
            ],
        }
    }

    fn registry(&self) -> prometheus::Result<Registry> {
        let registry = Registry::default();
        for (name, help, value) in self.gauges {
            registered(&registry, prometheus::Gauge::with_opts(named(name, help))?)?.set(value);
        }
        for (name, help, value) in self.counters {
            registered(&registry, IntCounter::with_opts(named(name, help))?)?.inc_by(value);
        }
        let per_node = |name, help, figure: fn(&NodeReport) -> Option<f32>| {
            let gauge = registered(&registry, GaugeVec::new(named(name, help), &["node"])?)?;
            for (node, value) in self.nodes.iter().filter_map(|node| Some((node, figure(node)?))) {
                gauge.with_label_values(&[&node.name]).set((f64::from(value) * 1e6).round() / 1e6);
            }
            prometheus::Result::Ok(())
        };
        per_node("node_overload_predicted_ratio", "Predicted risk of overload, margin included.", |n| Some(n.risk))?;
        per_node("node_overload_observed_ratio", "Share of the last day at 95% of capacity or more.", |n| {
            n.observed_overload
        })?;
        per_node("node_overload_budget_ratio", "The strictest risk among the node's pods.", |n| {
            Some(n.budget?.share())
        })?;
        per_node("node_busy_level_cores", "Usage passed only as often as the budget allows.", |n| {
            Some(n.busy_level / 1e3)
        })?;
        per_node("node_margin_cores", "The part of the busy level kept for surprises.", |n| Some(n.margin / 1e3))?;
        per_node("node_usage_fresh", "1 if the node's kubelet has reported lately.", |n| Some(n.fresh.into()))?;
        per_node("node_requested_cores", "What the node's pods request.", |n| Some(n.requested.usage() / 1e3))?;
        per_node("node_hot", "1 while overload persists, or pods are held back to end it.", |n| Some(n.is_hot.into()))?;
        let per_class = |name, help, figure: fn(&CreditReport) -> f64| {
            let gauge = registered(&registry, GaugeVec::new(named(name, help), &["class"])?)?;
            self.credits.iter().for_each(|(class, report)| gauge.with_label_values(&[class]).set(figure(report)));
            prometheus::Result::Ok(())
        };
        per_class("credit_balance_core_seconds", "The credit of all of a class's pods.", |it| it.total)?;
        per_class("credit_least_balance_core_seconds", "The credit of its poorest pod.", |it| it.least)?;
        per_class("pods_out_of_credit", "Its pods that are held to their baselines.", |it| it.exhausted as f64)?;
        Ok(registry)
    }
}
