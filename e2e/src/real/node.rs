//! One real node: its configuration, and its power switch.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{HOST, REGISTRY, SLOW_LINK, SLOW_REGISTRY, tools};
use crate::{ControlPlane, Process, in_repository};

/// The registries that the chart and the examples name. The cluster's own answers for all of them.
const MIRRORED: [&str; 3] = ["docker.io", "registry.k8s.io", "localhost"];

/// Where a kubelet gets its serving certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Certificate {
    /// It signs its own, as on kind and kubeadm.
    SelfSigned,
    /// It asks the cluster, and has none until someone approves.
    Requested,
}

/// A node, on or off.
pub struct RealNode {
    process: Option<Process>,
    folder: PathBuf,
    arguments: Vec<String>,
    kubelet: Value,
}

impl RealNode {
    pub(super) fn start(
        plane: &ControlPlane,
        number: u8,
        cgroup: &str,
        certificate: Certificate,
    ) -> anyhow::Result<Self> {
        let (name, tools) = (format!("node{number}"), tools()?);
        let folder = plane.folder().join(&name);
        plane.add_user(&name, &format!("system:node:{name}"), "system:nodes")?;
        let containerd = format!(
            r#"version = 2
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "registry.k8s.io/pause:3.10"
            restrict_oom_score_adj = true
            disable_apparmor = true
            cni = {{bin_dir = {:?}, conf_dir = {:?}}}
            registry = {{config_path = {:?}}}
            [plugins."io.containerd.internal.v1.opt"]
            path = "/var/lib/containerd-opt""#,
            tools.join("debian/usr/lib/cni"),
            folder.join("cni"),
            folder.join("registries"),
        );
        let addresses = json!({"type": "host-local", "ranges": [[{"subnet": format!("10.244.{number}.0/24")}]]});
        let bridge = json!({"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true, "ipam": addresses});
        let proxy = json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration",
            "clientConnection": {"kubeconfig": plane.add_user(&format!("proxy{number}"), "system:kube-proxy", "proxies")?},
            "mode": "iptables", "clusterCIDR": "10.244.0.0/16",
            // These would be set for the whole machine.
            "oomScoreAdj": 0, "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        });
        let mirror = |registry, server| {
            (
                format!("registries/{registry}/hosts.toml"),
                format!("server = \"http://{server}\"\n[host.\"http://{server}\"]\n"),
            )
        };
        let files = [
            ("containerd.toml".to_owned(), containerd),
            (
                "cni/10.conflist".to_owned(),
                json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}).to_string(),
            ),
            ("kube-proxy.json".to_owned(), proxy.to_string()),
        ];
        for (path, contents) in
            files.into_iter().chain(MIRRORED.map(|it| mirror(it, REGISTRY))).chain([mirror(SLOW_REGISTRY, SLOW_LINK)])
        {
            let path = folder.join(path);
            std::fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            std::fs::write(path, contents)?;
        }
        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": plane.folder().join("ca.crt")}},
            "clusterDNS": [HOST], "clusterDomain": "cluster.local", "resolvConf": "",
            "cgroupDriver": "cgroupfs", "cgroupRoot": "/pods", "volumePluginDir": "/var/lib/flex",
            // The machine is someone else's, so its swap, disk and memory are none of the kubelet's business.
            "failCgroupV1": false, "failSwapOn": false, "oomScoreAdj": 0, "evictionHard": {"memory.available": "1Mi"},
            "imageGCHighThresholdPercent": 100, "imageGCLowThresholdPercent": 99,
            // Every node reports all of the machine's cores. Pods may request two on each, whatever the machine.
            "systemReserved": {"cpu": online_cores()?.saturating_sub(2).to_string()},
        });
        let arguments = vec![number.to_string(), tools.display().to_string(), cgroup.to_owned()];
        let mut node = Self { process: None, folder, arguments, kubelet };
        node.set_certificate(certificate)?;
        node.power_on()?;
        Ok(node)
    }

    /// Restarts the kubelet with this setting. Its pods keep running.
    pub fn set_certificate(&mut self, certificate: Certificate) -> std::io::Result<()> {
        self.kubelet["serverTLSBootstrap"] = (certificate == Certificate::Requested).into();
        std::fs::write(self.folder.join("kubelet.new"), self.kubelet.to_string())?;
        std::fs::rename(self.folder.join("kubelet.new"), self.folder.join("kubelet.json"))
    }

    /// Reboots it with one core, so that it can be overloaded while the control plane has another.
    pub fn keep_one_core(&mut self) -> anyhow::Result<()> {
        self.power_off();
        std::fs::write(self.folder.join("online"), "0\n")?;
        self.kubelet["systemReserved"]["cpu"] = "0".into();
        self.set_certificate(Certificate::Requested)?;
        self.power_on()
    }

    /// Kills every process of the node. Its disk stays.
    pub fn power_off(&mut self) {
        self.process = None;
    }

    /// Boots it.
    pub fn power_on(&mut self) -> anyhow::Result<()> {
        self.process = Some(Process::start("node", &in_repository("e2e/real/node.sh"), &self.arguments, &self.folder)?);
        Ok(())
    }

    /// All that the containers of the pods in a namespace have logged here, and that the kubelet has not yet removed.
    pub fn container_logs(&self, namespace: &str) -> String {
        let inside =
            |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_wanted = |pod: &PathBuf| {
            pod.file_name().is_some_and(|it| it.to_string_lossy().starts_with(&format!("{namespace}_")))
        };
        let files = inside(self.folder.join("log/pods")).filter(is_wanted).flat_map(inside).flat_map(inside);
        files
            .map(|file| format!("{}:\n{}", file.display(), std::fs::read_to_string(&file).unwrap_or_default()))
            .collect()
    }

    /// The ends of its own logs.
    pub fn log(&self) -> String {
        ["node", "containerd", "kubelet"]
            .map(|name| crate::process::end_of(&self.folder.join(format!("{name}.log"))))
            .join("\n")
    }
}

fn online_cores() -> std::io::Result<usize> {
    Ok(std::fs::read_to_string("/proc/cpuinfo")?.lines().filter(|line| line.starts_with("processor")).count())
}
