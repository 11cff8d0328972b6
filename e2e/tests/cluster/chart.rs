//! The chart and the manifests, short of running their pods.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use plimsoll::admin::doctor::permissions::of_operator;
use plimsoll::api::Routing;
use plimsoll_e2e::{Process, eventually, in_repository, output_of, tool};
use serde_json::{Value, json};

use crate::lab::{Lab, pod};

const EVERYTHING: &str = "--set serviceMonitor.enabled=true,alerts.enabled=true,dashboard.enabled=true \
    --set sources.push.tls.certFile=a,sources.push.senders.b.tokenFile=c,sourceSecrets={d.e}";

async fn render(options: &str) -> Result<String> {
    let line = format!("template plimsoll charts/plimsoll --namespace home --kube-version 1.34.3 {options}");
    let mut helm = tokio::process::Command::new(tool("helm"));
    output_of(
        helm.env_clear().env("HOME", "/nonexistent").current_dir(in_repository(".")).args(line.split_whitespace()),
        "",
    )
    .await
}

async fn objects(options: &str) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(&render(options).await?)?)
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Result<&'a Value> {
    objects.iter().find(|object| object["kind"] == kind).with_context(|| format!("there is no {kind}"))
}

#[tokio::test]
async fn two_renderings_are_identical_and_leave_out_what_the_operator_fills_in() -> Result<()> {
    let first = render(EVERYTHING).await?;
    assert_eq!(first, render(EVERYTHING).await?);
    assert!(!first.contains("caBundle:") && !first.contains("kind: Secret") && !first.contains("plimsoll-pause"));
    Ok(())
}

#[tokio::test]
async fn the_schedulers_version_follows_the_cluster_unless_it_is_set() -> Result<()> {
    for (options, tag) in [
        ("--kube-version v1.33.5-eks-3cfe0ce", "v1.33.5"),
        ("--kube-version v1.35.0-gke.1200", "v1.35.0"),
        ("--kube-version v1.34.1+k3s1", "v1.34.1"),
        ("--set scheduler.image.tag=v1.33.0", "v1.33.0"),
    ] {
        assert!(
            render(options).await?.contains(&format!("image: \"registry.k8s.io/kube-scheduler:{tag}\"")),
            "{options}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_bad_value_is_named() {
    for (options, message) in [
        ("--kube-version 1.32.9", "requires kubeVersion"),
        ("--set replica=3", "replica"),
        ("--set scheduler.mode=both", "/scheduler/mode"),
        ("--set flags.window=7", "/flags/window"),
        ("--set flags.kubelet-insecure-tls=true", "kubelet-insecure-tls"),
        ("--set kubelets.ca=ca.crt", "/kubelets/ca"),
        ("--set sources.push.senders.a.tokenFile=b", "tls"),
    ] {
        let error = render(options).await.expect_err(options).to_string();
        assert!(error.split_once("Error").is_some_and(|(_, error)| error.contains(message)), "{error}");
    }
}

#[tokio::test]
async fn the_roles_allow_exactly_what_the_doctor_checks() -> Result<()> {
    for (mode, routing) in [("default", Routing::Default), ("none", Routing::None)] {
        let objects = objects(&format!("--no-hooks --set scheduler.mode={mode}")).await?;
        let mut granted = BTreeSet::new();
        for role in [of_kind(&objects, "ClusterRole")?, of_kind(&objects, "Role")?] {
            for rule in role["rules"].as_array().context("no rules")? {
                let each = |field: &str| rule[field].as_array().cloned().unwrap_or(vec![Value::Null]);
                for (resource, verb) in
                    each("resources").iter().flat_map(|it| each("verbs").into_iter().map(move |verb| (it, verb)))
                {
                    let grant = |name| {
                        json!([role["metadata"]["namespace"], rule["apiGroups"][0], resource, verb, name]).to_string()
                    };
                    granted.extend(each("resourceNames").into_iter().map(grant));
                }
            }
        }
        let needed = of_operator(routing, "home").into_iter().map(|it| {
            let resource = it.resource.into_iter().chain(it.subresource).collect::<Vec<_>>().join("/");
            json!([it.namespace, it.group, resource, it.verb, it.name]).to_string()
        });
        assert_eq!(granted, needed.collect());
    }
    Ok(())
}

fn metric_names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_lowercase() && c != '_').filter(|word| word.starts_with("plimsoll_"))
}

#[tokio::test(flavor = "multi_thread")]
async fn the_api_server_and_prometheus_accept_what_is_shipped() -> Result<()> {
    let mut lab = Lab::start("default", 1, "--checkpoint-interval=500ms").await?;
    lab.kubectl("create namespace home").await?;
    lab.kubectl("label namespace home pod-security.kubernetes.io/warn=restricted").await?;
    let apply =
        ["apply", "--server-side", "--force-conflicts", "--dry-run=server", "--warnings-as-errors", "--filename=-"];
    let without_crds = "--set serviceMonitor.enabled=false,alerts.enabled=false,crds.install=false";
    for values in ["values", "values-kind", "values-managed", "values-k3s"] {
        let manifests = render(&format!("--values charts/plimsoll/{values}.yaml {EVERYTHING} {without_crds}")).await?;
        lab.plane
            .kubectl(
                &apply,
                &manifests.replace(
                    "MutatingWebhookConfiguration\nmetadata:\n  name: plimsoll",
                    "MutatingWebhookConfiguration\nmetadata:\n  name: other",
                ),
            )
            .await?;
    }
    for scheduler in ["own", "default"] {
        assert!(
            lab.kubectl(&format!("kustomize config/install/{scheduler}-scheduler"))
                .await?
                .contains("kind: CustomResourceDefinition")
        );
    }
    lab.kubectl("apply --dry-run=server -f crds").await?;

    // The stanza in config/ is what the command prints.
    let printed = lab.plane.run("plimsoll scheduler-config --scheduler default --service SERVICE_IP:8443").await?;
    let mut printed: Value = serde_saphyr::from_str(&printed)?;
    for (field, placeholder) in [("caData", "AUTHORITY"), ("certData", "CERTIFICATE"), ("keyData", "KEY")] {
        let value = std::mem::replace(&mut printed["extenders"][0]["tlsConfig"][field], placeholder.into());
        assert!(value.as_str().is_some_and(|pem| pem.starts_with("LS0tLS1CRUdJT")), "{field}");
    }
    assert_eq!(
        printed,
        serde_saphyr::from_str::<Value>(&std::fs::read_to_string(in_repository("config/scheduler/default.yaml"))?)?
    );

    // The alerts and the dashboard name metrics that exist, in queries that Prometheus can run.
    let objects = objects(&format!("{EVERYTHING} --show-only templates/monitoring.yaml")).await?;
    let (rules, dashboard) =
        (&of_kind(&objects, "PrometheusRule")?["spec"], &of_kind(&objects, "ConfigMap")?["data"]["plimsoll.json"]);
    let dashboard: Value = serde_json::from_str(dashboard.as_str().context("no dashboard")?)?;
    lab.start_proven_scheduler().await?;
    lab.create(&pod("subject", Some("b1"))).await?;
    // It names clusters and has no hub, so it is in trouble.
    let spec =
        json!({"namespaceSelector": {"matchLabels": {"tenant": "lost"}}, "cpu": {"limit": 1}, "clusters": ["here"]});
    lab.plane.apply(json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "TenantCapacity", "metadata": {"name": "lost"}, "spec": spec})).await?;
    let shipped = format!("{rules}{dashboard}");
    eventually(20, async || {
        let page = lab.operator.get("metrics").await?;
        // Nothing has been scaled here.
        let missing = metric_names(&shipped)
            .find(|name| *name != "plimsoll_scalings_total" && !metric_names(&page).any(|it| it == *name));
        missing.map_or(Ok(()), |name| Err(anyhow::anyhow!("there is no metric {name}")))
    })
    .await?;
    lab.kubectl("delete tenant lost").await?;
    let (address, folder) = (lab.plane.free_address()?, lab.plane.folder());
    let configuration = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": ["rules.yml"],
        "scrape_configs": [{"job_name": "plimsoll", "static_configs": [{"targets": [lab.operator.metrics]}]}],
    });
    std::fs::write(folder.join("prometheus.yml"), configuration.to_string())?;
    std::fs::write(folder.join("rules.yml"), rules.to_string())?;
    let prometheus =
        Process::start("prometheus", &tool("prometheus"), &[format!("--web.listen-address={address}")], folder)?;
    let query = async |query: &str| {
        let reply =
            lab.operator.http.post(format!("http://{address}/api/v1/query")).form(&[("query", query)]).send().await?;
        anyhow::Ok(reply.error_for_status()?.json::<Value>().await?["data"]["result"].to_string())
    };
    lab.plane.run("plimsoll pause").await?;
    let alerts = async || {
        let alerts = query("ALERTS").await.with_context(|| prometheus.log())?;
        ensure!(alerts.contains("PlimsollPaused") && alerts.matches("alertname").count() == 1, "{alerts}");
        Ok(())
    };
    eventually(40, alerts).await?;
    lab.plane.apply(crate::lab::deployment("web", 1, None)).await?;
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 2,
        "load": {"prometheus": {"source": "absent", "query": "up"}}, "objectives": [{"name": "rate", "loadPerReplica": {}, "atMost": 10}],
    });
    lab.plane.apply(json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "ScalingTarget", "metadata": {"name": "web"}, "spec": spec})).await?;
    eventually(40, async || {
        let alerts = query(r#"ALERTS{condition="DataFresh"}"#).await?;
        alerts.contains("PlimsollTargetsTroubled").then_some(()).context("missing data raises no alert")
    })
    .await?;
    let targets =
        dashboard["panels"].as_array().into_iter().flatten().flat_map(|panel| panel["targets"].as_array()).flatten();
    for target in targets {
        query(target["expr"].as_str().context("no query")?).await?;
    }
    Ok(())
}
