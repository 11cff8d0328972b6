//! Two replicas, each behind a link of its own, in an audited cluster with every kind of workload.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use plimsoll_e2e::{Link, Operator, Process, Servers, Service, eventually};
use serde_json::{Value, json};

use super::audit::{self, Breach, Checker, REPLICAS, USED};
use crate::lab::{Lab, autoscaler, class, deployment, merged};

/// The window outlasts a run, so what is learned at its start can be lost only by a fault.
const FLAGS: &str = "--slot=250ms --window=7m --scrape-interval=125ms --stale-after=2s --lease-duration=4s \
                     --checkpoint-interval=1s --sources=sources.yaml --scaling-interval=250ms";
pub const RATE: f64 = 10.0 * REPLICAS as f64 - 5.0;

pub struct World {
    pub links: [Option<Link>; 2],
    link_addresses: [SocketAddr; 2],
    pub prometheus: Option<Process>,
    pub servers: Servers,
    pub service: Service,
    second: Operator,
    pub lab: Lab,
}

pub fn workload(name: &str, replicas: usize, class: Option<&str>) -> Value {
    let containers = json!([{"name": "app", "image": "app", "resources": audit::resources()}]);
    merged(deployment(name, replicas, class), json!({"spec": {"template": {"spec": {"containers": containers}}}}))
}

/// Late samples come as a second series that lingers, which a sum would count as more load.
fn target(name: &str, source: &str) -> Value {
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}, "maxReplicas": 8,
        "load": {"prometheus": {"source": source, "query": "max(request_rate)"}},
        "objectives": [{"name": "rate", "loadPerReplica": {}, "atMost": 10}],
        "behavior": {"scaleDown": {"stabilizationWindowSeconds": 1}},
    });
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "ScalingTarget", "metadata": {"name": name}, "spec": spec})
}

impl World {
    /// It has no scheduler that calls the extender.
    pub async fn start() -> Result<Self> {
        let mut lab = Lab::start("own", 4, "").await?;
        (lab.operator.process, lab.schedulers) = (None, Vec::new());
        std::fs::write(lab.plane.folder().join("audit.json"), audit::policy().to_string())?;
        lab.plane.api_server_flags = "--audit-policy-file=audit.json --audit-log-path=audit.log";
        lab.plane.restart().await?;
        // One that held a Lease would exit when the API server does.
        let stock = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": lab.plane.kubeconfig("default-scheduler")}, "leaderElection": {"leaderElect": false},
        });
        lab.schedulers.push(lab.plane.start_scheduler("default-scheduler", &stock.to_string())?);
        lab.nodes.set_demand(|_| USED);
        let mut world = Self {
            links: [None, None],
            link_addresses: [lab.plane.free_address()?, lab.plane.free_address()?],
            prometheus: None,
            servers: Servers::prepare(&lab.plane)?,
            service: Service::start(&lab.plane, "scaled", lab.nodes.ready()).await?,
            second: lab.operator.replica(&lab.plane)?,
            lab,
        };
        world.write_settings()?;
        for object in [
            autoscaler("autoscaled", json!({"type": "Utilization", "averageUtilization": 70})),
            workload("bystander", 3, None),
            workload("departed", 2, None),
            workload("web", 2, None),
            workload("scaled", 1, None),
            workload("misconfigured", 1, None),
            target("misconfigured", "absent"),
            class("invalid", json!({"namespaceSelector": {"matchExpressions": [{"key": "a", "operator": "Near"}]}})),
        ] {
            world.lab.plane.apply(object).await?;
        }
        world.revive(0).await?;
        world.lab.operator.await_leading(true).await?;
        world.heal().await?;
        world.lab.await_webhook().await?;
        world.lab.await_slots(40).await?;
        world.lab.plane.apply(target("scaled", "main")).await?;
        world.lab.plane.apply(workload("autoscaled", 2, Some("own-size"))).await?;
        world.lab.plane.apply(workload("web", 8, Some("own-size"))).await?;
        Ok(world)
    }

    /// Each replica gets a kubeconfig that leads through its link. They cannot share a port for posts.
    fn write_settings(&mut self) -> Result<()> {
        let (plane, addresses) = (&self.lab.plane, self.link_addresses);
        let sources = std::fs::read_to_string(plane.folder().join("sources.yaml"))?;
        std::fs::write(
            plane.folder().join("sources.yaml"),
            sources.replace(&self.servers.push.to_string(), &format!("{}:0", plane.host)),
        )?;
        let direct = std::fs::read_to_string(plane.kubeconfig("plimsoll"))?;
        for (replica, address) in [&mut self.lab.operator, &mut self.second].into_iter().zip(addresses) {
            replica.kubeconfig = format!("{}.kubeconfig", replica.identity);
            let linked = direct.replace(&plane.api_server.to_string(), &address.to_string());
            std::fs::write(plane.folder().join(&replica.kubeconfig), linked)?;
        }
        Ok(())
    }

    pub fn replica(&mut self, number: usize) -> &mut Operator {
        if number == 0 { &mut self.lab.operator } else { &mut self.second }
    }

    /// Gives a replica its link, and starts or thaws it.
    pub async fn revive(&mut self, number: usize) -> Result<()> {
        if self.links[number].is_none() {
            self.links[number] =
                Some(Link::open(self.link_addresses[number], self.lab.plane.api_server, f64::MAX).await?);
        }
        let replica = if number == 0 { &mut self.lab.operator } else { &mut self.second };
        match &replica.process {
            Some(process) => Ok(process.resume()?),
            None => replica.join(&self.lab.plane, FLAGS).await,
        }
    }

    pub fn start_standbys(&mut self) -> Result<()> {
        for replica in [&self.lab.operator, &self.second] {
            self.lab.schedulers.push(replica.start_standby(&self.lab.plane, &plimsoll_e2e::tool("kube-scheduler"))?);
        }
        Ok(())
    }

    pub async fn leader(&self) -> Result<usize> {
        eventually(60, async || {
            let [first, second] =
                [self.lab.operator.samples().await?, self.second.samples().await?].map(|it| it.get("leader"));
            ensure!(first + second == 1.0, "{} replicas lead", first + second);
            Ok(second as usize)
        })
        .await
    }

    pub async fn pods(&self) -> Result<Vec<Value>> {
        Ok(self.lab.pods.list(&Default::default()).await?.iter().map(|pod| json!(pod)).collect())
    }

    /// What the audit log shows so far, and how many lowered pods the operator has bound.
    pub fn audit(&self) -> Result<(Vec<Breach>, usize)> {
        let (log, mut checker) =
            (std::fs::read_to_string(self.lab.plane.folder().join("audit.log"))?, Checker::default());
        // A killed API server can leave half a line.
        let events = log.lines().filter_map(|line| serde_json::from_str(line).ok());
        Ok((events.filter_map(|event| checker.judge(&event)).collect(), checker.bindings))
    }

    /// Kills both replicas, and returns their logs.
    pub fn stop_replicas(&mut self) -> Result<String> {
        let mut stop =
            |number| self.replica(number).process.take().map(|process| process.log()).context("it has ended");
        Ok(stop(0)? + &stop(1)?)
    }
}
