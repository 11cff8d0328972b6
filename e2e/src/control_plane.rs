//! etcd, the API server, the controller manager and schedulers, on a loopback address of their own.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, AtomicU16, Ordering};

use anyhow::Context;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::process::{end_of, output_of};
use crate::{Authority, Process, eventually, in_repository};

/// A running control plane. Dropping it stops everything and removes its files.
pub struct ControlPlane {
    // Dropped in this order.
    processes: Vec<Process>,
    folder: TempDir,
    /// An administrator's client.
    pub client: kube::Client,
    /// The authority that the cluster trusts.
    pub authority: Authority,
    /// The address on which everything in this cluster listens.
    pub host: IpAddr,
    /// Where the API server listens.
    pub api_server: SocketAddr,
    /// More flags for it, from its next start on.
    pub api_server_flags: &'static str,
    has_controllers: bool,
    /// The addresses of etcd, for clients and for peers.
    etcd: [SocketAddr; 2],
}

/// One of the programs that `make tools` installs.
pub fn tool(name: &str) -> PathBuf {
    in_repository(".tools/cluster/bin").join(name)
}

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

/// An address in 127.0.0.0/8 that no other cluster on this machine is likely to have, so ports cannot collide.
fn own_loopback_address() -> IpAddr {
    static CLUSTERS: AtomicU8 = AtomicU8::new(0);
    let [low, high, ..] = std::process::id().to_le_bytes();
    Ipv4Addr::new(127, high | 0x80, low, 1 + CLUSTERS.fetch_add(1, Ordering::Relaxed) % 250).into()
}

/// Its port is below those that the kernel hands out, so nothing else is given it before its server starts.
fn free_address(host: IpAddr) -> anyhow::Result<SocketAddr> {
    static PORTS: AtomicU16 = AtomicU16::new(0);
    let next = |_| SocketAddr::new(host, 20_000 + PORTS.fetch_add(1, Ordering::Relaxed) % 10_000);
    (0..100).map(next).find(|address| TcpListener::bind(address).is_ok()).context("no port is free")
}

fn write_kubeconfig(folder: &Path, name: &str, server: SocketAddr, user: &Value) -> anyhow::Result<PathBuf> {
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "local",
        "clusters": [{"name": "local", "cluster": {"server": format!("https://{server}"), "certificate-authority": folder.join("ca.crt")}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": name}}],
        "users": [{"name": name, "user": user}],
    });
    let path = folder.join(format!("{name}.kubeconfig"));
    std::fs::write(&path, kubeconfig.to_string())?;
    Ok(path)
}

fn add_user(
    folder: &Path,
    authority: &Authority,
    server: SocketAddr,
    [name, user, group]: [&str; 3],
) -> anyhow::Result<PathBuf> {
    let (certificate, key) = authority.issue(user, group, server.ip())?;
    let files = [folder.join(format!("{name}.crt")), folder.join(format!("{name}.key"))];
    std::fs::write(&files[0], certificate).and_then(|()| std::fs::write(&files[1], key))?;
    write_kubeconfig(folder, name, server, &json!({"client-certificate": files[0], "client-key": files[1]}))
}

impl ControlPlane {
    /// Starts a cluster without nodes or a scheduler.
    pub async fn start() -> anyhow::Result<Self> {
        Self::start_at(own_loopback_address()).await
    }

    /// The same at some address, such as one that real nodes can reach.
    pub async fn start_at(host: IpAddr) -> anyhow::Result<Self> {
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("plimsoll-cluster-").permissions(private).tempdir()?;
        let (authority, path) = (Authority::new()?, folder.path());
        let (etcd, api_server) = ([free_address(host)?, free_address(host)?], free_address(host)?);
        std::fs::write(path.join("ca.crt"), authority.certificate())?;
        std::fs::write(path.join("ca.key"), authority.key())?;
        for user in [
            ["admin", "admin", "system:masters"],
            ["controllers", "system:kube-controller-manager", "control-plane"],
            ["default-scheduler", "system:kube-scheduler", "control-plane"],
            ["server", "server", "control-plane"],
        ] {
            add_user(path, &authority, api_server, user)?;
        }
        let kubeconfig = Kubeconfig::read_from(path.join("admin.kubeconfig"))?;
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        let mut plane = Self {
            processes: Vec::new(),
            client: config.try_into()?,
            folder,
            authority,
            host,
            api_server,
            api_server_flags: "",
            has_controllers: true,
            etcd,
        };
        plane.restart().await?;
        Ok(plane)
    }

    /// Kills whatever runs.
    pub fn stop(&mut self) {
        self.processes.clear();
    }

    /// Starts again from what etcd has on disk.
    pub async fn restart(&mut self) -> anyhow::Result<()> {
        self.stop();
        let [etcd, peers] = self.etcd;
        // Other users of this machine can reach loopback too, so etcd asks for a certificate.
        self.launch(
            "etcd",
            &format!(
                "--data-dir=etcd --listen-client-urls=https://{etcd} --advertise-client-urls=https://{etcd} \
             --cert-file=server.crt --key-file=server.key --trusted-ca-file=ca.crt --client-cert-auth \
             --listen-peer-urls=https://{peers} --peer-cert-file=server.crt --peer-key-file=server.key \
             --peer-trusted-ca-file=ca.crt --peer-client-cert-auth --initial-advertise-peer-urls=https://{peers} \
             --initial-cluster=default=https://{peers} --experimental-watch-progress-notify-interval=5s"
            ),
        )?;
        eventually(30, async || Ok(tokio::net::TcpStream::connect(etcd).await?)).await.with_context(|| self.logs())?;
        self.start_kubernetes().await
    }

    async fn start_kubernetes(&mut self) -> anyhow::Result<()> {
        let (host, api_server, [etcd, _]) = (self.host, self.api_server, self.etcd);
        // The Service `kubernetes` cannot point at loopback.
        let reconciler = if host.is_loopback() { "none" } else { "lease" };
        // Streaming lists need a newer etcd than conda-forge has.
        self.launch("kube-apiserver", &format!(
            "--etcd-servers=https://{etcd} --etcd-cafile=ca.crt --etcd-certfile=server.crt --etcd-keyfile=server.key \
             --bind-address={host} --advertise-address={host} --secure-port={} --endpoint-reconciler-type={reconciler} \
             --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt --authorization-mode=Node,RBAC \
             --service-cluster-ip-range=10.96.0.0/24 --service-account-issuer=https://kubernetes.default.svc \
             --service-account-key-file=server.crt --service-account-signing-key-file=server.key \
             --kubelet-client-certificate=admin.crt --kubelet-client-key=admin.key --kubelet-preferred-address-types=InternalIP \
             --feature-gates=WatchList=false {}",
            api_server.port(), self.api_server_flags
        ))?;
        let ready =
            async || Ok(self.client.request_text(axum::http::Request::get("/readyz").body(Vec::new())?).await?);
        eventually(if self.has_controllers { 90 } else { 600 }, ready).await.with_context(|| self.logs())?;
        if !self.has_controllers {
            return Ok(());
        }
        self.launch(
            "kube-controller-manager",
            "--kubeconfig=controllers.kubeconfig --leader-elect=false --secure-port=0 --use-service-account-credentials \
             --root-ca-file=ca.crt --flex-volume-plugin-dir=flex --horizontal-pod-autoscaler-sync-period=2s --kube-api-qps=300 --kube-api-burst=600 \
             --service-account-private-key-file=server.key --cluster-signing-cert-file=ca.crt --cluster-signing-key-file=ca.key",
        )?;
        self.await_namespace("default").await.with_context(|| self.logs())
    }

    /// Puts objects straight into etcd, a hundred times faster than creating them. The controller manager stops for
    /// good, because it would keep two cores busy with so many.
    pub async fn load(&mut self, objects: impl Iterator<Item = Value>) -> anyhow::Result<()> {
        self.processes.drain(..self.processes.len() - 1);
        self.has_controllers = false;
        let (certificate, key) = self.authority.issue("loader", "control-plane", self.host)?;
        let trusted = reqwest::Certificate::from_pem(self.authority.certificate().as_bytes())?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([trusted]);
        let client = client.identity(reqwest::Identity::from_pem((certificate + &key).as_bytes())?).build()?;
        let mut puts = objects.map(|object| {
            let text = |path| object.pointer(path).and_then(Value::as_str);
            let kind = text("/kind").unwrap_or_default().replace("Node", "Minion").to_lowercase() + "s";
            let key = ["/registry", &kind].into_iter().chain(text("/metadata/namespace")).chain(text("/metadata/name"));
            let [key, value] = [Vec::from_iter(key).join("/"), object.to_string()].map(|it| ByteString(it.into()));
            json!({"requestPut": {"key": key, "value": value}})
        });
        while let batch @ [_, ..] = &Vec::from_iter(puts.by_ref().take(100))[..] {
            let call = client.post(format!("https://{}/v3/kv/txn", self.etcd[0])).json(&json!({"success": batch}));
            call.send().await?.error_for_status()?.bytes().await?;
        }
        // etcd runs on: a lone one of this age can lose a write that it has just acknowledged if it is killed.
        self.start_kubernetes().await
    }

    fn launch(&mut self, program: &str, arguments: &str) -> anyhow::Result<()> {
        self.processes.insert(0, Process::start(program, &tool(program), &words(arguments), self.folder())?);
        Ok(())
    }

    fn logs(&self) -> String {
        let log = self.processes.first().map(|process| end_of(&process.log)).unwrap_or_default();
        format!("the control plane did not start:\n{log}")
    }

    /// Writes the kubeconfig of a user with a certificate.
    pub fn add_user(&self, name: &str, user: &str, group: &str) -> anyhow::Result<PathBuf> {
        add_user(self.folder(), &self.authority, self.api_server, [name, user, group])
    }

    /// Waits until pods can be made in a namespace.
    pub async fn await_namespace(&self, namespace: &str) -> anyhow::Result<()> {
        let accounts: Api<ServiceAccount> = Api::namespaced(self.client.clone(), namespace);
        eventually(60, async || Ok(accounts.get("default").await.map(drop)?)).await
    }

    /// Starts a kube-scheduler with a configuration.
    pub fn start_scheduler(&self, name: &str, configuration: &str) -> anyhow::Result<Process> {
        std::fs::write(self.folder().join(format!("{name}.yaml")), configuration)?;
        Process::start(
            name,
            &tool("kube-scheduler"),
            &words(&format!("--config={name}.yaml --secure-port=0")),
            self.folder(),
        )
    }

    /// Starts the default scheduler as Kubernetes ships it.
    pub fn start_stock_scheduler(&self) -> anyhow::Result<Process> {
        let configuration = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": self.kubeconfig("default-scheduler")},
        });
        self.start_scheduler("default-scheduler", &configuration.to_string())
    }

    /// The folder with the cluster's keys, data and logs.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// An address for a server in this cluster.
    pub fn free_address(&self) -> anyhow::Result<SocketAddr> {
        free_address(self.host)
    }

    /// The kubeconfig of `admin`, `default-scheduler` or a service account that has been logged in.
    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.folder().join(format!("{user}.kubeconfig"))
    }

    /// Writes a kubeconfig for a service account.
    pub async fn log_in(&self, namespace: &str, account: &str) -> anyhow::Result<PathBuf> {
        let token =
            self.kubectl(&["create", "token", account, "--namespace", namespace, "--duration=720h"], "").await?;
        write_kubeconfig(self.folder(), account, self.api_server, &json!({"token": token.trim()}))
    }

    /// The kubectl that matches the cluster.
    pub fn kubectl_path(&self) -> PathBuf {
        tool("kubectl").canonicalize().unwrap_or_else(|_| tool("kubectl"))
    }

    /// A program as the administrator would run it from the repository's root, with none of the caller's environment.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.folder()).env("KUBECONFIG", self.kubeconfig("admin"));
        command.env("PATH", format!("{}:/usr/bin:/bin", tool("").display())).current_dir(in_repository("."));
        command
    }

    /// Runs a line that begins with `plimsoll` or a tool's name, in that way. Returns its output, then its warnings.
    pub async fn run(&self, line: &str) -> anyhow::Result<String> {
        let (program, arguments) = line.split_once(' ').context("no arguments")?;
        let program = if program == "plimsoll" { crate::operator::binary()? } else { tool(program) };
        output_of(self.command(&program).args(words(arguments)), "").await
    }

    /// Runs kubectl in that way.
    pub async fn kubectl(&self, arguments: &[&str], input: &str) -> anyhow::Result<String> {
        output_of(self.command(&tool("kubectl")).args(arguments), input).await
    }

    /// Waits until a program prints something that contains `expected`, whether or not it succeeds.
    pub async fn await_output(&self, seconds: u64, line: &str, expected: &str) -> anyhow::Result<String> {
        eventually(seconds, async || {
            let output = self.run(line).await.unwrap_or_else(|failure| failure.to_string());
            anyhow::ensure!(output.contains(expected), "{line} does not show {expected:?}: {output}");
            Ok(output)
        })
        .await
    }

    /// Runs `kubectl apply` on some YAML or JSON.
    pub async fn apply(&self, manifests: impl ToString) -> anyhow::Result<String> {
        self.kubectl(&["apply", "--filename=-"], &manifests.to_string()).await
    }
}
