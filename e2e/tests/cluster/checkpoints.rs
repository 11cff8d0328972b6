//! Learned state in the cluster.

use anyhow::{Context, Result};
use plimsoll::api::PodSummary;
use plimsoll::cluster::checkpoint::Store;
use plimsoll::engine::{Engine, NodeSize, Settings};
use plimsoll::policy::packing::Model;
use plimsoll::units::{Millicores, Timescale, Timestamp};
use plimsoll_e2e::{Reporting, eventually};

use crate::lab::{FAST, Lab, WEB_USAGE};

const MANIFEST: &str = "--namespace plimsoll-system configmap plimsoll-history";

async fn stop_gracefully(lab: &mut Lab) -> Result<()> {
    let process = lab.operator.process.as_mut().context("no process")?;
    process.terminate()?;
    assert!(eventually(20, async || process.exit_status()).await?.success());
    Ok(())
}

async fn chunks(lab: &Lab) -> Result<Vec<String>> {
    let names = lab.kubectl("get configmaps --namespace plimsoll-system -l plimsoll.dev/checkpoint -o name").await?;
    Ok(names.lines().map(str::to_owned).collect())
}

#[tokio::test(flavor = "multi_thread")]
async fn history_survives_a_shutdown_a_damaged_checkpoint_and_a_downgrade() -> Result<()> {
    let mut lab = Lab::start("own", 1, "").await?;
    let replica = lab.learn_web().await?;
    lab.nodes.set_reporting(Reporting::Failing);
    for _ in 0..3 {
        stop_gracefully(&mut lab).await?;
        lab.operator.start(&lab.plane, FAST).await?;
    }
    lab.operator.process = None;
    let kept = chunks(&lab).await?;
    assert_eq!(kept.len(), 2, "{kept:?}");

    // The newest is damaged, and the operator comes back with slots of another length.
    lab.kubectl(&format!("delete --namespace plimsoll-system {}", kept[1])).await?;
    lab.operator.start(&lab.plane, "--slot=125ms --window=7s --scrape-interval=125ms").await?;
    lab.await_webhook().await?;
    assert!(PodSummary::of(&lab.dry_run(&replica).await?).request.0.abs_diff(WEB_USAGE) <= 2);
    assert_eq!(lab.operator.samples().await?.get("checkpoints_total{outcome=\"Damaged\"}"), 1.0);

    // What a later release wrote is not overwritten.
    lab.operator.process = None;
    let later = r#"{"data":{"manifest.json":"{\"checkpoints\":[{\"version\":99,\"takenAtMillis\":1,\"chunks\":1}]}"}}"#;
    lab.kubectl(&format!("patch {MANIFEST} -p {later}")).await?;
    let process = lab.operator.launch(&lab.plane, FAST)?;
    assert_eq!(eventually(20, async || process.exit_status()).await?.code(), Some(1));
    assert!(process.log().contains("the checkpoint has version 99"));
    lab.await_output(&format!("get {MANIFEST} -o yaml"), "\"version\":99").await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_checkpoint_larger_than_an_object_comes_back_whole() -> Result<()> {
    let mut lab = Lab::start("own", 0, "").await?;
    lab.operator.process = None;
    let (scale, slot) = (Timescale::STANDARD, Timescale::STANDARD.slot());
    let mut engine = Engine::new(
        Settings { scale, model: Model::Aligned, stale_after: slot, reservation_lifetime: slot },
        Timestamp(0),
    );
    let size = NodeSize { capacity: Millicores(64_000), allocatable: Millicores(64_000) };
    let nodes: Vec<_> = (0..500).map(|number| engine.set_node(&number.to_string(), size)).collect();
    let mut noise = 1_u32;
    for number in 1..=2016 {
        for node in &nodes {
            noise = noise.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            engine.observe(*node, (noise >> 17) as f32, &[]);
        }
        engine.advance(scale.start_of(number));
    }
    let store = || Store::<plimsoll::engine::Snapshot>::new(lab.plane.client.clone(), "plimsoll-system");
    let parts = [0, 1].map(|part| engine.snapshot(part, 2));
    store().save(parts.clone(), Timestamp(1)).await?;
    assert!(chunks(&lab).await?.len() >= 3);
    assert!(store().load().await?.snapshot.is_some_and(|loaded| loaded.eq(parts)));
    Ok(())
}
