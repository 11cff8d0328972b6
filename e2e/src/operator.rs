//! The `plimsoll` binary, installed and run as the manual says.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::{ControlPlane, Process, eventually, in_repository};

const NAMESPACE: &str = "plimsoll-system";

/// An installed operator, which may or may not be running.
pub struct Operator {
    /// Its process, while it has one. Dropping that kills it.
    pub process: Option<Process>,
    /// Where its extender listens.
    pub extender: SocketAddr,
    /// Where that listens with mutual TLS.
    pub secure: SocketAddr,
    /// Where its webhook listens.
    pub webhook: SocketAddr,
    /// Where its metrics are.
    pub metrics: SocketAddr,
    /// A client for those in plain HTTP.
    pub http: reqwest::Client,
    /// `own` or `default`.
    scheduler: &'static str,
    /// Its name in the Lease.
    pub identity: &'static str,
    /// Its kubeconfig, in the cluster's folder.
    pub kubeconfig: String,
}

/// The values on a metrics page, by name and labels as written there.
pub struct Samples(BTreeMap<String, f64>);

impl Samples {
    /// Reads a page.
    pub fn parse(page: &str) -> anyhow::Result<Self> {
        let samples = page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '));
        Ok(Self(samples.map(|(series, value)| Ok((series.to_owned(), value.parse()?))).collect::<anyhow::Result<_>>()?))
    }

    /// One value. A labelled counter that has not counted yet is absent, and reads as zero.
    pub fn get(&self, series: &str) -> f64 {
        let value = self.0.get(&format!("plimsoll_{series}")).copied();
        assert!(value.is_some() || series.contains('{'), "there is no metric {series}");
        value.unwrap_or(0.0)
    }

    /// Every value of a metric that has labels.
    pub fn all(&self, name: &str) -> Vec<f64> {
        let prefix = format!("plimsoll_{name}{{");
        self.0.iter().filter(|(series, _)| series.starts_with(&prefix)).map(|(_, value)| *value).collect()
    }
}

/// The binary that was built beside the running test or demo.
pub fn binary() -> anyhow::Result<PathBuf> {
    let beside = |folder: &std::path::Path| Some(folder.join("plimsoll")).filter(|path| path.is_file());
    // Cargo keeps a test in build/PACKAGE/HASH/out, below the binaries.
    std::env::current_exe()?.ancestors().skip(1).take(5).find_map(beside).context("build the whole workspace first")
}

impl Operator {
    /// Applies the CRDs, and the roles and the webhook of `config/install`, for `--scheduler own` or `default`.
    ///
    /// The scheduler gets a service account of its own, so that its roles cannot hide what the operator's lack.
    pub async fn install(plane: &ControlPlane, scheduler: &'static str) -> anyhow::Result<Self> {
        let operator = Self::new(plane, scheduler, "first")?;
        let rendered = std::fs::read_to_string(in_repository("config/install/default-scheduler/plimsoll.yaml"))?;
        let is_wanted =
            |document: &&str| ["rbac", "webhook"].iter().any(|it| document.contains(&format!("templates/{it}.yaml")));
        let manifests = rendered.split("---\n").filter(is_wanted).collect::<Vec<_>>().join("---\n");
        let service = format!(r#"service: {{name: plimsoll, namespace: "{NAMESPACE}", port: 443}}"#);
        plane.kubectl(&["apply", "--kustomize=config/install/base"], "").await?;
        plane.apply(manifests.replace(&service, &format!("url: https://{}", operator.webhook))).await?;
        plane.kubectl(&["create", "serviceaccount", "plimsoll-scheduler", "--namespace", NAMESPACE], "").await?;
        for role in ["kube-scheduler", "volume-scheduler"] {
            let line = format!(
                "kubectl create clusterrolebinding test-{role} --clusterrole=system:{role} --serviceaccount={NAMESPACE}:plimsoll-scheduler"
            );
            plane.run(&line).await?;
        }
        plane.kubectl(&["wait", "--for=condition=Established", "crd", "--all"], "").await?;
        tokio::try_join!(plane.log_in(NAMESPACE, "plimsoll"), plane.log_in(NAMESPACE, "plimsoll-scheduler"))?;
        Ok(operator)
    }

    fn new(plane: &ControlPlane, scheduler: &'static str, identity: &'static str) -> anyhow::Result<Self> {
        let [extender, secure, webhook, metrics] = [(); 4].map(|()| plane.free_address());
        let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(10)).build()?;
        Ok(Self {
            process: None,
            extender: extender?,
            secure: secure?,
            webhook: webhook?,
            metrics: metrics?,
            http,
            scheduler,
            identity,
            kubeconfig: "plimsoll.kubeconfig".to_owned(),
        })
    }

    /// A second replica of the same installation, not yet running.
    pub fn replica(&self, plane: &ControlPlane) -> anyhow::Result<Self> {
        Self::new(plane, self.scheduler, "second")
    }

    /// Its process, which it must have.
    pub fn running(&self) -> anyhow::Result<&Process> {
        self.process.as_ref().context("the operator is not running")
    }

    /// Starts `plimsoll run` with more flags, after killing any earlier run.
    pub fn launch(&mut self, plane: &ControlPlane, flags: &str) -> anyhow::Result<&mut Process> {
        self.process = None;
        let Self { extender, secure, webhook, metrics, scheduler, identity, kubeconfig, .. } = self;
        let line = format!(
            "run --kubeconfig={kubeconfig} --scheduler={scheduler} --extender-address={extender} \
             --webhook-address={webhook} --metrics-address={metrics} --secure-address={secure} \
             --identity={identity} {flags}"
        );
        let arguments: Vec<String> = line.split_whitespace().map(str::to_owned).collect();
        Ok(self.process.insert(Process::start(
            &format!("plimsoll-{identity}"),
            &binary()?,
            &arguments,
            plane.folder(),
        )?))
    }

    /// Launches the operator and waits until it is ready and leads.
    pub async fn start(&mut self, plane: &ControlPlane, flags: &str) -> anyhow::Result<()> {
        self.join(plane, flags).await?;
        self.await_leading(true).await
    }

    /// Launches it and waits until it is ready.
    pub async fn join(&mut self, plane: &ControlPlane, flags: &str) -> anyhow::Result<()> {
        self.launch(plane, flags)?;
        eventually(60, async || self.get("readyz").await.map(drop)).await.with_context(|| self.log())
    }

    /// Waits until it leads, or does not.
    pub async fn await_leading(&self, leads: bool) -> anyhow::Result<()> {
        let is_so = async || {
            (self.samples().await?.get("leader") == f64::from(leads)).then_some(()).context("its role is the other")
        };
        eventually(30, is_so).await.with_context(|| self.log())
    }

    /// What `plimsoll scheduler-config` prints for this operator.
    pub fn scheduler_configuration(&self, plane: &ControlPlane) -> anyhow::Result<String> {
        let user = if self.scheduler == "own" { "plimsoll-scheduler" } else { "default-scheduler" };
        let (scheduler, extender) = (self.scheduler, self.extender);
        let line =
            format!("scheduler-config --scheduler {scheduler} --extender-address {extender} --scheduler-kubeconfig");
        Self::command(&line, &plane.kubeconfig(user))
    }

    /// What a command prints, given a last argument that is a path.
    pub fn command(line: &str, path: &std::path::Path) -> anyhow::Result<String> {
        let output =
            std::process::Command::new(binary()?).env_clear().args(line.split_whitespace()).arg(path).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Starts the kube-scheduler that calls this operator.
    pub fn start_scheduler(&self, plane: &ControlPlane) -> anyhow::Result<Process> {
        plane.start_scheduler("extended-scheduler", &self.scheduler_configuration(plane)?)
    }

    /// Starts `plimsoll standby` for that kube-scheduler, as the chart does.
    pub fn start_standby(&self, plane: &ControlPlane, program: &std::path::Path) -> anyhow::Result<Process> {
        let name = format!("standby-{}", self.identity);
        std::fs::write(plane.folder().join(format!("{name}.yaml")), self.scheduler_configuration(plane)?)?;
        let (address, configuration) =
            (format!("--extender-address={}", self.extender), format!("--config={name}.yaml"));
        let arguments = ["standby", &address, "--", &program.to_string_lossy(), &configuration, "--secure-port=0"];
        let mut process = Process::start(&name, &binary()?, &arguments.map(str::to_owned), plane.folder())?;
        process.is_parent = true;
        Ok(process)
    }

    /// Fetches `healthz`, `readyz` or `metrics`.
    pub async fn get(&self, path: &str) -> anyhow::Result<String> {
        Ok(self.http.get(format!("http://{}/{path}", self.metrics)).send().await?.error_for_status()?.text().await?)
    }

    /// The metrics as they are now.
    pub async fn samples(&self) -> anyhow::Result<Samples> {
        Samples::parse(&self.get("metrics").await?)
    }

    /// All that the operator has logged, over all of its runs.
    pub fn log(&self) -> String {
        self.process.as_ref().map(Process::log).unwrap_or_default()
    }
}
