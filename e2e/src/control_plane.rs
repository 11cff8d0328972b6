//! etcd, the API server, the controller manager and schedulers, on a loopback address of their own.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicU8, Ordering};

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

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
    api_server: SocketAddr,
}

fn tool(name: &str) -> PathBuf {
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

fn free_address(host: IpAddr) -> anyhow::Result<SocketAddr> {
    Ok(TcpListener::bind((host, 0))?.local_addr()?)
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

impl ControlPlane {
    /// Starts a cluster without nodes or a scheduler.
    pub async fn start() -> anyhow::Result<Self> {
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("plimsoll-cluster-").permissions(private).tempdir()?;
        let (authority, host, path) = (Authority::new()?, own_loopback_address(), folder.path());
        let (etcd, peers, api_server) = (free_address(host)?, free_address(host)?, free_address(host)?);
        std::fs::write(path.join("ca.crt"), authority.certificate())?;
        for (name, user, group) in [
            ("admin", "admin", "system:masters"),
            ("controllers", "system:kube-controller-manager", "control-plane"),
            ("default-scheduler", "system:kube-scheduler", "control-plane"),
            ("server", "server", "control-plane"),
        ] {
            let (certificate, key) = authority.issue(user, group, host)?;
            let files = [path.join(format!("{name}.crt")), path.join(format!("{name}.key"))];
            std::fs::write(&files[0], certificate).and_then(|()| std::fs::write(&files[1], key))?;
            write_kubeconfig(path, name, api_server, &json!({"client-certificate": files[0], "client-key": files[1]}))?;
        }
        let kubeconfig = Kubeconfig::read_from(path.join("admin.kubeconfig"))?;
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        let mut plane = Self { processes: Vec::new(), client: config.try_into()?, folder, authority, host, api_server };

        // Other users of this machine can reach loopback too, so etcd asks for a certificate.
        plane.run(
            "etcd",
            &format!(
                "--data-dir=etcd --listen-client-urls=https://{etcd} --advertise-client-urls=https://{etcd} \
             --cert-file=server.crt --key-file=server.key --trusted-ca-file=ca.crt --client-cert-auth \
             --listen-peer-urls=https://{peers} --peer-cert-file=server.crt --peer-key-file=server.key \
             --peer-trusted-ca-file=ca.crt --peer-client-cert-auth --initial-advertise-peer-urls=https://{peers} \
             --initial-cluster=default=https://{peers} --experimental-watch-progress-notify-interval=5s"
            ),
        )?;
        eventually(30, async || Ok(tokio::net::TcpStream::connect(etcd).await?)).await.with_context(|| plane.logs())?;
        // Streaming lists need a newer etcd than conda-forge has.
        plane.run("kube-apiserver", &format!(
            "--etcd-servers=https://{etcd} --etcd-cafile=ca.crt --etcd-certfile=server.crt --etcd-keyfile=server.key \
             --bind-address={host} --advertise-address={host} --secure-port={} --endpoint-reconciler-type=none \
             --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt --authorization-mode=RBAC \
             --service-cluster-ip-range=10.96.0.0/24 --service-account-issuer=https://kubernetes.default.svc \
             --service-account-key-file=server.crt --service-account-signing-key-file=server.key \
             --feature-gates=WatchList=false",
            api_server.port()
        ))?;
        let ready =
            async || Ok(plane.client.request_text(axum::http::Request::get("/readyz").body(Vec::new())?).await?);
        eventually(90, ready).await.with_context(|| plane.logs())?;
        plane.run(
            "kube-controller-manager",
            "--kubeconfig=controllers.kubeconfig --leader-elect=false --secure-port=0 --use-service-account-credentials \
             --root-ca-file=ca.crt --flex-volume-plugin-dir=flex --kube-api-qps=300 --kube-api-burst=600 \
             --service-account-private-key-file=server.key",
        )?;
        plane.await_namespace("default").await.with_context(|| plane.logs())?;
        Ok(plane)
    }

    fn run(&mut self, program: &str, arguments: &str) -> anyhow::Result<()> {
        self.processes.insert(0, Process::start(program, &tool(program), &words(arguments), self.folder())?);
        Ok(())
    }

    fn logs(&self) -> String {
        let log = self.processes.first().map(Process::log).unwrap_or_default();
        format!("the control plane did not start:\n{}", &log[log.ceil_char_boundary(log.len().saturating_sub(3000))..])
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

    /// Runs kubectl as the administrator, from the repository's root. Returns its output, then its warnings.
    pub async fn kubectl(&self, arguments: &[&str], input: &str) -> anyhow::Result<String> {
        let mut command = tokio::process::Command::new(tool("kubectl"));
        command.env_clear().env("HOME", self.folder()).env("KUBECONFIG", self.kubeconfig("admin"));
        command.current_dir(in_repository(".")).args(arguments).kill_on_drop(true);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().context("no input")?.write_all(input.as_bytes()).await?;
        let output = child.wait_with_output().await?;
        let text = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(output.status.success(), "kubectl {}: {text}", arguments.join(" "));
        Ok(text)
    }

    /// Runs `kubectl apply` on some YAML or JSON.
    pub async fn apply(&self, manifests: impl ToString) -> anyhow::Result<String> {
        self.kubectl(&["apply", "--filename=-"], &manifests.to_string()).await
    }
}
