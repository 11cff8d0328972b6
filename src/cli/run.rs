//! `plimsoll run`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{Placement, duration};
use crate::api::USUAL_NAMESPACE;
use crate::cluster::Clock;
use crate::cluster::leadership::Candidate;
use crate::controllers::target;
use crate::controllers::tenant::Hub;
use crate::policy::deadlines::Queue;
use crate::policy::packing::Model;
use crate::policy::scaling::Pace;
use crate::sources::Catalogue;
use crate::sources::kubelet::Trust;
use crate::units::Timescale;
use crate::{engine, runtime, telemetry};

/// Long enough for the watch to report a binding that the API server stored without saying so.
const RESERVATION_LIFETIME: Duration = Duration::from_secs(15);
/// Decisions share one lock, and each thread keeps freed memory of its own.
const MOST_THREADS: usize = 4;

#[derive(Clone, Copy, clap::ValueEnum)]
enum ModelName {
    /// A week of history added up slot by slot, plus a learned margin
    Plimsoll,
    /// Audible as published
    Audible,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LaunchName {
    /// By layers, and without piling up replicas
    Plimsoll,
    /// OABF as published: by whole images, with a planned wait
    Oabf,
}

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    placement: Placement,
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long)]
    context: Option<String>,
    /// The namespace of Plimsoll's own objects
    #[arg(long, short, default_value = USUAL_NAMESPACE, value_parser = super::namespace)]
    namespace: String,
    /// This replica's name in the Lease. One that comes back under the same name leads again at once [default: a new one]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    identity: Option<String>,
    /// The address at which other replicas reach this one [default: that of --secure-address]
    #[arg(long, value_name = "IP")]
    advertise_ip: Option<IpAddr>,
    /// How long a silent leader is waited for, in whole seconds
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    lease_duration: Duration,
    /// After this long without an answer from the scheduler, new pods run as written
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
    stall_after: Duration,
    /// Where the extender listens with mutual TLS, for a scheduler on another machine and for the other replicas
    #[arg(long, value_name = "ADDRESS", default_value = "[::]:8443")]
    secure_address: SocketAddr,
    /// Where the webhook listens
    #[arg(long, value_name = "ADDRESS", default_value = "[::]:9443")]
    webhook_address: SocketAddr,
    /// Where /healthz, /readyz and /metrics are served
    #[arg(long, value_name = "ADDRESS", default_value = "[::]:8080")]
    metrics_address: SocketAddr,
    /// The risk model
    #[arg(long, default_value = "plimsoll")]
    policy: ModelName,
    /// How launch time decides
    #[arg(long, default_value = "plimsoll")]
    launch_policy: LaunchName,
    /// The order of DeadlineJobs that wait for CPU
    #[arg(long, value_name = "POLICY", default_value = "edf")]
    job_queue: Queue,
    /// How much history is kept
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = duration)]
    window: Duration,
    /// The resolution of history
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    slot: Duration,
    /// How often each kubelet is read
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration)]
    scrape_interval: Duration,
    /// After this long without new usage data, a node's pods count at their baselines or more
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = duration)]
    stale_after: Duration,
    /// How often each ScalingTarget is read and decided on. A trigger's arrival is acted on at once
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration)]
    scaling_interval: Duration,
    /// A YAML file that names the Prometheus servers, MQTT brokers, senders and image registries that may be used
    #[arg(long, value_name = "FILE")]
    sources: Option<PathBuf>,
    /// A kubeconfig file for the hub, through which clusters share tenants
    #[arg(long, value_name = "FILE", requires = "cluster_name")]
    hub_kubeconfig: Option<PathBuf>,
    /// This cluster's name, which is that of its namespace in the hub
    #[arg(long, value_name = "NAME", requires = "hub_kubeconfig", value_parser = super::namespace)]
    cluster_name: Option<String>,
    /// How often history is saved to the cluster. It is also saved on SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration)]
    checkpoint_interval: Duration,
    /// How long its certificates last. Each is replaced halfway
    #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = duration)]
    certificate_lifetime: Duration,
    /// The authorities that sign the kubelets' certificates, in PEM [default: the cluster's]
    #[arg(long, value_name = "FILE")]
    kubelet_ca: Option<PathBuf>,
    /// Do not verify the kubelets' certificates. Whoever can pose as a kubelet then gets the operator's token
    #[arg(long, conflicts_with = "kubelet_ca")]
    kubelet_insecure_tls: bool,
}

impl Run {
    pub fn run(self) -> anyhow::Result<()> {
        let settings = self.settings()?;
        telemetry::start_logging();
        runtime::memory::give_back_at_once();
        if self.kubelet_insecure_tls {
            tracing::warn!("kubelets' certificates are not verified");
        }
        let access = super::Access { kubeconfig: self.kubeconfig, context: self.context };
        // Some container runtimes allow 1,024 open files unless asked, and each kubelet takes one.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build()?
            .block_on(async { runtime::run(access.config().await?, settings).await })
    }

    fn settings(&self) -> anyhow::Result<runtime::Settings> {
        let scale = Timescale::new(self.slot, self.window).context("--window and --slot")?;
        ensure!(self.scrape_interval <= self.slot, "--scrape-interval must not be longer than --slot");
        ensure!(self.stale_after >= 2 * self.scrape_interval, "--stale-after must be at least twice --scrape-interval");
        ensure!(self.certificate_lifetime >= Duration::from_secs(5), "--certificate-lifetime must be at least 5s");
        let is_lease = self.lease_duration.subsec_nanos() == 0 && (4..=300).contains(&self.lease_duration.as_secs());
        ensure!(is_lease, "--lease-duration must be whole seconds, between 4s and 5m");
        let model = match self.policy {
            ModelName::Plimsoll => Model::Aligned,
            ModelName::Audible => Model::Audible,
        };
        let kubelet_trust = match &self.kubelet_ca {
            Some(path) => Trust::File(path.clone()),
            None if self.kubelet_insecure_tls => Trust::Unverified,
            None => Trust::Cluster,
        };
        let intervals = Duration::from_millis(100)..=Duration::from_secs(300);
        ensure!(intervals.contains(&self.scaling_interval), "--scaling-interval must lie between 100ms and 5m");
        let sources = |path: &PathBuf| Catalogue::read(path).with_context(|| format!("--sources {}", path.display()));
        Ok(runtime::Settings {
            scaling: target::Settings {
                pace: Pace(self.scaling_interval),
                sources: self.sources.as_ref().map(sources).transpose()?.unwrap_or_default().into(),
                scrape_interval: self.scrape_interval,
                stale_after: self.stale_after,
            },
            engine: engine::Settings {
                scale,
                model,
                stale_after: self.stale_after,
                reservation_lifetime: RESERVATION_LIFETIME,
            },
            hub: self
                .hub_kubeconfig
                .clone()
                .zip(self.cluster_name.clone())
                .map(|(kubeconfig, name)| Hub { kubeconfig, name }),
            launch_method: match self.launch_policy {
                LaunchName::Plimsoll => engine::launch::Method::Plimsoll,
                LaunchName::Oabf => engine::launch::Method::Oabf,
            },
            job_queue: self.job_queue,
            routing: self.placement.scheduler,
            namespace: self.namespace.clone(),
            candidate: Candidate {
                identity: self
                    .identity
                    .clone()
                    .unwrap_or_else(|| format!("plimsoll-{}-{}", Clock::start().now().0, std::process::id())),
                address: SocketAddr::new(
                    self.advertise_ip.unwrap_or(self.secure_address.ip()),
                    self.secure_address.port(),
                ),
                lease_duration: self.lease_duration,
            },
            stall_after: self.stall_after,
            secure_address: self.secure_address,
            extender_address: self.placement.extender_address,
            webhook_address: self.webhook_address,
            metrics_address: self.metrics_address,
            kubelet_trust,
            scrape_interval: self.scrape_interval,
            checkpoint_interval: self.checkpoint_interval,
            certificate_lifetime: self.certificate_lifetime,
        })
    }
}
