//! Two clusters that share a tenant through a third, the hub.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_e2e::{ControlPlane, Link, in_repository};
use serde_json::{Value, json};

use super::{HighWater, member};
use crate::lab::{FAST, Lab};

/// Makes a cluster a member as the manual says, by way of an address. Returns its operator's flags, and the hub's address.
async fn enrol(hub: &ControlPlane, name: &str, by_way_of: SocketAddr) -> Result<(String, SocketAddr)> {
    hub.apply(std::fs::read_to_string(in_repository("config/hub/member.yaml"))?.replace("CLUSTER", name)).await?;
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(hub.log_in(name, "plimsoll-member").await?)?)?;
    let server =
        std::mem::replace(&mut kubeconfig["clusters"][0]["cluster"]["server"], json!(format!("https://{by_way_of}")));
    std::fs::write(hub.kubeconfig(name), kubeconfig.to_string())?;
    let flags = format!("{FAST} --hub-kubeconfig={} --cluster-name={name}", hub.kubeconfig(name).display());
    Ok((flags, server.as_str().and_then(|url| url.strip_prefix("https://")).context("no server")?.parse()?))
}

#[tokio::test(flavor = "multi_thread")]
async fn capacity_follows_demand_across_clusters_and_the_total_holds_through_faults() -> Result<()> {
    let mut east = Lab::start("own", 1, "").await?;
    let (mut west, mut hub) = tokio::try_join!(east.neighbour(1), ControlPlane::start())?;
    hub.run("kubectl apply -f crds/plimsoll.yaml").await?;
    let ways = [hub.free_address()?, hub.free_address()?];
    let ((east_flags, server), (west_flags, _)) =
        (enrol(&hub, "east", ways[0]).await?, enrol(&hub, "west", ways[1]).await?);
    let link = |from, to| Link::open(from, to, f64::INFINITY);
    let (_east_link, west_link) = (link(ways[0], server).await?, link(ways[1], server).await?);
    let most = HighWater::of(&[&east, &west]);
    let spec = json!({"cpu": {"reservation": "2", "limit": "4"}, "memory": {"reservation": "4Gi"}, "clusters": ["east", "west"]});

    // Until the west has been heard from, it may be using anything.
    east.operator.start(&east.plane, &east_flags).await?;
    east.open_shop().await?;
    east.buy(spec.clone()).await?;
    east.create(&member("e", "100m")).await?;
    east.await_reason("acme", "ClusterUnknown").await?;
    ensure!(most.get() == 0);
    west.operator.start(&west.plane, &west_flags).await?;
    west.open_shop().await?;
    west.buy(spec).await?;
    west.create(&member("w", "100m")).await?;
    for (verb, resource, answer) in
        [("update", "east", "no"), ("create", "east", "no"), ("delete", "west", "no"), ("update", "west", "yes")]
    {
        let line = format!(
            "kubectl auth can-i {verb} tenantrecords -n {resource} --as system:serviceaccount:west:plimsoll-member"
        );
        hub.await_output(5, &line, &format!("{answer}\n")).await?;
    }

    east.want([("e", 7000.0)]);
    tokio::try_join!(east.await_limits([("e", 3900)]), west.await_limits([("w", 100)]))?;
    west.want([("w", 7000.0)]);
    tokio::try_join!(east.await_limits([("e", 2000)]), west.await_limits([("w", 2000)]))?;
    east.await_output("get tenant acme -o jsonpath={.status.clusters[*].name}/{..reason}", "east west/Enforcing")
        .await?;

    // Most of the memory is the other cluster's until a pod asks for it.
    let mut large = member("large", "100m");
    large["spec"]["containers"][0]["resources"]["requests"]["memory"] = "3Gi".into();
    east.create(&large).await?;
    east.await_output("get pod large -n shop", "Running").await?;
    west.create(&large).await?;
    west.await_output("events -n shop", "memory.reservation").await?;
    east.kubectl("delete pod large -n shop").await?;
    west.await_output("get pod large -n shop", "Running").await?;
    west.kubectl("delete pod large -n shop").await?;
    tokio::try_join!(east.await_limits([("e", 2000)]), west.await_limits([("w", 2000)]))?;

    // The west is cut off and idle, and the east still leaves it its half, even after both have restarted.
    drop(west_link);
    west.await_reason("acme", "HubUnreachable").await?;
    west.want([]);
    east.await_reason("acme", "ClusterSilent").await?;
    tokio::try_join!(east.operator.start(&east.plane, &east_flags), west.operator.start(&west.plane, &west_flags))?;
    west.want([("w", 7000.0)]);
    tokio::time::sleep(Duration::from_secs(4)).await;
    tokio::try_join!(east.await_limits([("e", 2000)]), west.await_limits([("w", 2000)]))?;
    let _west_link = link(ways[1], server).await?;
    east.want([]);
    tokio::try_join!(east.await_limits([("e", 100)]), west.await_limits([("w", 3900)]))?;

    // Without the hub nothing moves between clusters, and a cluster still shares what it has.
    hub.stop();
    tokio::try_join!(east.await_reason("acme", "HubUnreachable"), west.await_reason("acme", "HubUnreachable"))?;
    east.want([("e", 7000.0)]);
    west.want([("w", 7000.0), ("w2", 7000.0)]);
    west.create(&member("w2", "100m")).await?;
    tokio::try_join!(east.await_limits([("e", 100)]), west.await_limits([("w", 1950), ("w2", 1950)]))?;
    hub.restart().await?;
    tokio::try_join!(east.await_limits([("e", 1333)]), west.await_limits([("w", 1333), ("w2", 1333)]))?;
    ensure!((3900..=4000).contains(&most.get()), "the limits added up to {}", most.get());

    // What a cluster gives up, the others may take.
    west.kubectl("delete tenant acme").await?;
    east.await_limits([("e", 4000)]).await
}
