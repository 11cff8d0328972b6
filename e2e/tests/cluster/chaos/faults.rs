//! What is done to the cluster, and undone.

use std::time::Duration;

use anyhow::{Context, Result};
use plimsoll_e2e::{Conditions, Reporting};
use serde_json::{Value, json};

use super::world::{RATE, World};

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    KillLeader,
    FreezeLeader,
    CutOffLeader,
    RestartControlPlane,
    /// Both replicas are cut off while that restarts, so the versions that they watch from are gone.
    ExpireWatches,
    /// Both are killed, and the newest checkpoint is spoiled.
    DamageCheckpoint,
    Kubelets(Reporting),
    FreezePrometheus,
    KillPrometheus,
    Samples(plimsoll_e2e::Fault),
}

/// Each round has one of these and one of the next.
pub const OF_CONTROL: [Fault; 6] = [
    Fault::KillLeader,
    Fault::FreezeLeader,
    Fault::CutOffLeader,
    Fault::RestartControlPlane,
    Fault::ExpireWatches,
    Fault::DamageCheckpoint,
];
pub const OF_DATA: [Fault; 9] = [
    Fault::Kubelets(Reporting::Slow(Duration::from_secs(3))),
    Fault::Kubelets(Reporting::Failing),
    Fault::Kubelets(Reporting::Frozen),
    Fault::Kubelets(Reporting::Skewed(300_000)),
    Fault::Kubelets(Reporting::Skewed(-300_000)),
    Fault::FreezePrometheus,
    Fault::KillPrometheus,
    Fault::Samples(plimsoll_e2e::Fault::Late),
    Fault::Samples(plimsoll_e2e::Fault::Empty),
];

impl World {
    pub async fn inflict(&mut self, fault: Fault) -> Result<()> {
        let leader = self.leader().await?;
        match fault {
            Fault::KillLeader => self.replica(leader).process = None,
            Fault::FreezeLeader => self.replica(leader).running()?.hang()?,
            Fault::CutOffLeader => self.links[leader] = None,
            Fault::RestartControlPlane => self.lab.plane.restart().await?,
            Fault::ExpireWatches => {
                self.links = [None, None];
                self.lab.plane.restart().await?;
            }
            Fault::DamageCheckpoint => self.damage_checkpoint().await?,
            Fault::Kubelets(reporting) => self.lab.nodes.set_reporting(reporting),
            Fault::FreezePrometheus => self.prometheus.as_ref().context("it is not running")?.hang()?,
            Fault::KillPrometheus => self.prometheus = None,
            Fault::Samples(fault) => self.service.set(Conditions { rate: RATE, fault: Some(fault), latency: None }),
        }
        Ok(())
    }

    async fn damage_checkpoint(&mut self) -> Result<()> {
        (0..2).for_each(|number| self.replica(number).process = None);
        let manifest =
            self.lab.kubectl(r"get cm plimsoll-history -n plimsoll-system -o jsonpath={.data.manifest\.json}").await?;
        let newest = &serde_json::from_str::<Value>(&manifest)?["checkpoints"][0]["takenAtMillis"];
        let metadata = json!({"namespace": "plimsoll-system", "name": format!("plimsoll-history-{newest}-0")});
        let spoiled =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": {"chunk": "H4sIAAAA"}});
        self.lab.plane.kubectl(&["replace", "--force", "--filename=-"], &spoiled.to_string()).await.map(drop)
    }

    /// Ends every fault, and starts whatever is not running.
    pub async fn heal(&mut self) -> Result<()> {
        self.lab.nodes.set_reporting(Reporting::Live);
        self.service.set_rate(RATE);
        match &self.prometheus {
            Some(prometheus) => prometheus.resume()?,
            None => self.prometheus = Some(self.servers.start_prometheus(self.service.address).await?),
        }
        for number in 0..2 {
            self.revive(number).await?;
        }
        Ok(())
    }
}
