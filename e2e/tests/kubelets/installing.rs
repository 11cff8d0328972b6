//! From `helm install` to pods that are packed and scaled on their real usage.

use anyhow::{Context, Result, ensure};
use plimsoll::api::PodSummary;
use plimsoll_e2e::{Certificate, Process, eventually, tool};
use serde_json::{Value, json};

use crate::site::{HOME, Site, deployment, is_checked};

/// A week in 70 s.
const FAST: &str = "--set flags.slot=10s,flags.window=70s,flags.scrape-interval=3s,flags.scaling-interval=3s";
/// About a fifth of a core.
const WORK: &str = "while true; do yes >/dev/null & usleep 200000; kill $!; usleep 800000; done";

fn worker(replicas: usize, class: Option<&str>) -> Value {
    let mut worker = deployment("worker", replicas, class, "900m");
    worker["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["sh", "-c", WORK]);
    worker
}

/// A target that the worker cannot meet with fewer than its most replicas.
async fn scale_worker(site: &Site, most: usize) -> Result<()> {
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "worker"}, "maxReplicas": most,
        "objectives": [{"name": "cpu", "cpu": {}, "atMost": "5%"}],
    });
    site.apply(json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "ScalingTarget", "metadata": {"name": "worker"}, "spec": spec})).await?;
    site.await_ready("app=worker", most).await.map(drop)
}

/// A Prometheus that pods know by a name, so that the static binary has to use the cluster's DNS.
async fn start_prometheus(site: &Site) -> Result<Process> {
    let plane = &site.cluster.plane;
    let ports = json!([{"port": 9090}]);
    site.apply(
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "prometheus"}, "spec": {"ports": ports}}),
    )
    .await?;
    site.apply(json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4", "ports": ports,
        "metadata": {"name": "prometheus", "labels": {"kubernetes.io/service-name": "prometheus"}},
        "endpoints": [{"addresses": [plane.host]}],
    }))
    .await?;
    std::fs::write(plane.folder().join("prometheus.yml"), "{}")?;
    Process::start("prometheus", &tool("prometheus"), &[], plane.folder())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_chart_packs_and_scales_real_pods() -> Result<()> {
    let mut site = Site::start(2, Certificate::SelfSigned).await?;
    let _prometheus = start_prometheus(&site).await?;
    let notes =
        site.install(&format!("{FAST} --set sources.prometheus.main.url=http://prometheus.default:9090")).await?;
    ensure!(notes.contains("serverTLSBootstrap") && !notes.contains("would violate"), "{notes}");
    ensure!(site.replicas().await?.len() == 2);

    // The doctor leads from the certificates of kind and kubeadm to ones that can be verified.
    let findings = site.await_output("plimsoll doctor", "2 have a certificate that fails the check").await?;
    ensure!(findings.contains("Fix: Set serverTLSBootstrap: true") && site.run("plimsoll doctor").await.is_err());
    site.cluster.nodes.iter_mut().try_for_each(|node| node.set_certificate(Certificate::Requested))?;
    site.await_output("plimsoll doctor", "2 have no certificate yet").await?;
    site.approve_kubelets().await?;
    let findings = site.await_health().await?;
    println!("{notes}{findings}");
    ensure!(
        findings.contains("prometheus.main answers") && findings.contains("The kube-scheduler is v1."),
        "{findings}"
    );

    site.run("kubectl apply -f config/examples -f config/scaling/cpu.yaml").await?;
    ensure!(site.await_ready("app=web", 2).await?.iter().all(is_checked));
    site.await_output("kubectl get scalingtarget web -o jsonpath={..reason}", "Enforcing").await?;
    site.run("kubectl delete -f config/examples/web.yaml -f config/scaling/cpu.yaml").await?;

    // As written the nodes hold two of these each. By its usage, they hold five.
    site.apply(worker(1, None)).await?;
    site.await_ready("app=worker", 1).await?;
    let (leader, slots) = (site.leader().await?, "node_slots_total");
    let goal = site.samples(&leader).await?.get(slots) + 2.0 * 8.0;
    eventually(180, async || (site.samples(&leader).await?.get(slots) >= goal).then_some(()).context("too few slots"))
        .await?;
    // The follower sizes pods from the checkpoint that a leader writes as it goes.
    site.run(&format!("kubectl rollout restart deployment plimsoll {HOME}")).await?;
    site.check_logs()?;
    site.run(&format!("kubectl rollout status deployment plimsoll {HOME}")).await?;
    eventually(90, async || {
        for replica in site.replicas().await? {
            ensure!(site.samples(&replica).await?.get("checkpoints_total{outcome=\"Loaded\"}") > 0.0);
        }
        Ok(())
    })
    .await?;
    site.apply(worker(3, Some("own-size"))).await?;
    site.await_ready("app=worker,plimsoll.dev/class=own-size", 3).await?;
    scale_worker(&site, 5).await?;
    for pod in site.list("app=worker").await? {
        let request = PodSummary::of(&pod).sizes.context("it was not sized")?.admitted.request();
        println!("a worker requests {request}");
        ensure!(is_checked(&pod) && (60..450).contains(&request.0), "a worker requests {request}");
    }
    site.check_logs()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_small_box_only_scales() -> Result<()> {
    let site = Site::start(1, Certificate::SelfSigned).await?;
    let options = format!("{FAST} --values charts/plimsoll/values-k3s.yaml --set kubelets.insecureSkipVerify=true");
    ensure!(site.install(&options).await?.contains("WARNING: the kubelets' certificates are not verified"));
    site.apply(worker(1, None)).await?;
    scale_worker(&site, 2).await?;
    // The image has no time zone files.
    let day = json!({"name": "day", "schedule": {"timeZone": "Europe/Berlin", "start": "08:00", "end": "18:00"}});
    site.run(&format!("kubectl patch sct worker --type=merge -p {}", json!({"spec": {"triggers": [day]}}))).await?;
    site.await_output("kubectl get sct worker -o jsonpath={..reason}", "Listening").await?;
    let findings = site.run("plimsoll doctor").await?;
    ensure!(findings.contains("only scales") && findings.contains("certificates are not verified"), "{findings}");
    ensure!(site.run("kubectl get mutatingwebhookconfigurations -o name").await?.is_empty());
    site.check_logs()
}
