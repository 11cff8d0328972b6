//! A real control plane on loopback, with simulated nodes, for the cluster tests and the demo.
//!
//! A [`ControlPlane`] is etcd, the API server, the controller manager and a scheduler. [`Nodes`] register with
//! it, run its pods and serve kubelet metrics. An [`Operator`] is the `plimsoll` binary, under the RBAC in
//! `config/`. [`Servers`] are its sources, and a [`Service`] gives them something to measure. Nothing needs root
//! or reads the caller's kubeconfig, and every process ends with its handle.
//!
//! A [`RealCluster`] has real nodes around the same control plane, and does need root.

mod archive;
pub mod autoscaler;
mod control_plane;
mod link;
mod nodes;
mod operator;
mod pki;
mod process;
mod real;
mod servers;
mod service;
mod traces;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use archive::{Archive, Past};
pub use control_plane::{ControlPlane, tool};
pub use link::Link;
pub use nodes::{NodeTally, Nodes, ReadyPods, Reporting, Resizing, SimulatedPod};
pub use operator::{Operator, Samples, binary};
pub use pki::Authority;
pub use process::{Process, output_of};
pub use real::{Certificate, REGISTRY, RealCluster, RealNode, SLOW_REGISTRY};
pub use servers::{SENDER_TOKEN, Servers};
pub use service::{Conditions, Fault, REPLICA_RATE, Service};
pub use traces::write_trace;

/// A path in the repository.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// An object with a JSON merge patch applied.
pub fn merged(mut base: serde_json::Value, changes: serde_json::Value) -> serde_json::Value {
    json_patch::merge(&mut base, &changes);
    base
}

/// Tries until an attempt succeeds. After `seconds`, gives up with the last failure.
pub async fn eventually<T>(seconds: u64, mut attempt: impl AsyncFnMut() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        match attempt().await {
            Err(error) if Instant::now() >= deadline => {
                return Err(error.context(format!("still so after {seconds} s")));
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            success => return success,
        }
    }
}
