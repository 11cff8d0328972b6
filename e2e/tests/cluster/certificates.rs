//! TLS in both directions: the webhook's certificates and the kubelets'.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use plimsoll::api::PodSummary;
use plimsoll::units::Millicores;
use plimsoll_e2e::Authority;

use crate::lab::{FAST, Lab, pod};

#[tokio::test(flavor = "multi_thread")]
async fn certificates_rotate_without_a_missed_pod() -> Result<()> {
    let lab = Lab::start("own", 0, "--certificate-lifetime=8s").await?;
    // A new client each time, because a resumed session would show the certificate with which it began.
    let caller = || reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).tls_info(true).build();
    let (started, mut served) = (Instant::now(), BTreeSet::new());
    while started.elapsed() < Duration::from_secs(18) {
        assert!(PodSummary::of(&lab.dry_run(&pod("subject", Some("b2"))).await?).routed);
        // A caller who does not know the path learns nothing about any workload.
        let reply = caller()?.post(format!("https://{}/mutate/guess", lab.operator.webhook)).send().await?;
        assert_eq!(reply.status(), 404);
        served.extend(
            reply
                .extensions()
                .get::<reqwest::tls::TlsInfo>()
                .and_then(|tls| tls.peer_certificate())
                .map(<[u8]>::to_vec),
        );
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(served.len() >= 4, "only {} certificates were served", served.len());

    // Applying the configuration again, as GitOps does, takes the authority away. It comes back.
    lab.kubectl(r#"patch mutatingwebhookconfiguration plimsoll --type=json -p [{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]"#).await?;
    lab.await_output("get mutatingwebhookconfiguration plimsoll -o jsonpath={.webhooks[0].clientConfig}", "caBundle")
        .await?;
    lab.await_webhook().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kubelet_is_believed_only_with_a_trusted_certificate() -> Result<()> {
    let mut lab = Lab::start("own", 1, "").await?;
    let stranger = Authority::new()?;
    lab.nodes.tls = stranger.serving(lab.plane.host).await?;
    lab.nodes.add("stranger", 1, Millicores(8000)).await?;
    let message = "get bpc b2 -o jsonpath={.status.conditions[1].message}";
    lab.await_slots(8).await?;
    lab.await_output(message, "1 node(s) have no fresh usage data, such as stranger-0.").await?;
    assert!(lab.operator.log().contains("invalid peer certificate"));

    std::fs::write(lab.plane.folder().join("stranger.crt"), stranger.certificate())?;
    for (flag, expected) in
        [("--kubelet-ca=stranger.crt", "such as node-0."), ("--kubelet-insecure-tls", "Every node has fresh")]
    {
        lab.operator.start(&lab.plane, &format!("{FAST} {flag}")).await?;
        lab.await_output(message, expected).await?;
    }
    Ok(())
}
