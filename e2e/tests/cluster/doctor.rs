//! `plimsoll doctor` on an installation that is broken in one way after another.

use anyhow::Result;
use plimsoll::units::Millicores;
use plimsoll_e2e::{Authority, Servers, Service};

use crate::lab::{FAST, Lab};

/// Waits for a failure, and checks the fix on the line below it.
async fn await_failure(lab: &Lab, failure: &str, fix: &str) -> Result<()> {
    let findings = lab.plane.await_output(40, "plimsoll doctor", failure).await?;
    let mut lines = findings.lines().skip_while(|line| !line.contains(failure));
    assert!(lines.next().is_some_and(|line| line.contains("FAILED")), "{findings}");
    assert!(lines.next().is_some_and(|line| line.contains("Fix: ") && line.contains(fix)), "{findings}");
    assert!(lab.plane.run("plimsoll doctor").await.is_err());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn each_failure_is_named_with_its_fix() -> Result<()> {
    let mut lab = Lab::start("default", 1, "").await?;
    let servers = Servers::prepare(&lab.plane)?;
    lab.operator.start(&lab.plane, &format!("{FAST} --sources=sources.yaml")).await?;
    await_failure(&lab, "prometheus.main cannot be reached", "sources.prometheus.main").await?;
    await_failure(&lab, "mqtt.building has no connection", "sources.mqtt.building").await?;
    let service = Service::start(&lab.plane, "web", lab.nodes.ready()).await?;
    let _running = (servers.start_prometheus(service.address).await?, servers.start_broker().await?);
    lab.start_proven_scheduler().await?;
    lab.plane
        .await_output(40, "plimsoll doctor", "mqtt.building answers.\nok       sources    prometheus.main answers.")
        .await?;
    let findings = lab.plane.run("plimsoll doctor").await?;
    assert!(findings.lines().all(|line| line.starts_with("ok ")), "{findings}");

    lab.nodes.tls = Authority::new()?.serving(lab.plane.host).await?;
    lab.nodes.add("stranger", 1, Millicores(8000)).await?;
    await_failure(&lab, "That of stranger-0", "kubelets.ca").await?;

    let elsewhere = format!(
        r#"[{{"op":"replace","path":"/webhooks/0/clientConfig/url","value":"https://{}"}}]"#,
        lab.plane.free_address()?
    );
    lab.kubectl(&format!("patch mutatingwebhookconfiguration plimsoll --type=json -p {elsewhere}")).await?;
    await_failure(&lab, "The API server does not reach it", "firewall").await?;

    lab.kubectl(r#"patch clusterrole plimsoll --type=json -p [{"op":"remove","path":"/rules/5"}]"#).await?;
    await_failure(&lab, "may not: get */scale, patch */scale.", "helm upgrade").await?;
    lab.kubectl("delete crd scalingtargets.plimsoll.dev").await?;
    await_failure(&lab, "scalingtargets.plimsoll.dev is not installed", "plimsoll crds").await?;
    lab.operator.process = None;
    await_failure(&lab, "It is not installed in the namespace plimsoll-system", "plimsoll restore").await
}
