//! Which jobs start, when, and what they are told.

use anyhow::{Result, ensure};
use serde_json::json;

use super::job;
use crate::lab::{FAST, Lab, container, merged, pod};

#[tokio::test(flavor = "multi_thread")]
async fn a_deadline_that_cannot_be_met_is_said_at_once_and_others_wait_their_turn() -> Result<()> {
    let mut lab = Lab::for_jobs(1).await?;
    // A service leaves three cores.
    lab.create(&merged(pod("service", None), json!({"spec": {"containers": [container("app", Some("5"), None)]}})))
        .await?;
    lab.await_bound("app=service", 1).await?;
    lab.seed("etl", 4.0, 3600.0).await?;
    lab.plane.apply(job("refused", "18m", json!({"onInfeasible": "Refuse"}))).await?;
    lab.await_status("refused", "..message", "The earliest that it can finish is").await?;
    lab.await_status("refused", "..message", ", in 20m").await?;
    lab.await_status("refused", ".phase", "Refused").await?;
    ensure!(lab.kubectl("get jobs -o name").await?.is_empty());

    lab.plane.apply(job("anyway", "18m", json!({}))).await?;
    lab.await_status("anyway", "..reason", "Infeasible").await?;
    lab.await_size("anyway", |request, _| request > 2800).await?;

    // It should end in twenty minutes. Beside their sidecars there is then room for one of these at a time.
    lab.seed("short", 4.0, 600.0).await?;
    let proxy = merged(container("proxy", Some("2"), None), json!({"restartPolicy": "Always"}));
    let short =
        json!({"profile": "short", "jobTemplate": {"spec": {"template": {"spec": {"initContainers": [proxy]}}}}});
    for (name, deadline) in [("later", "90m"), ("sooner", "40m")] {
        lab.plane.apply(job(name, deadline, short.clone())).await?;
        lab.await_status(name, ".phase", "Queued").await?;
    }
    lab.operator.start(&lab.plane, FAST).await?;
    lab.await_slots(8).await?;
    ensure!(lab.kubectl("get djob later sooner -o jsonpath={..phase}").await? == "Queued Queued");
    lab.kubectl("delete djob/anyway job/anyway --ignore-not-found").await?;
    lab.pod_of("sooner").await?;
    ensure!(!lab.kubectl("get jobs -o name").await?.contains("later"));

    lab.kubectl(r#"patch djob refused --type=merge -p {"spec":{"deadline":"9h"}}"#).await?;
    lab.pod_of("refused").await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_job_is_told_why() -> Result<()> {
    let lab = Lab::for_jobs(1).await?;
    lab.seed("etl", 1.0, 100.0).await?;
    for (deadline, changes, cause) in [
        ("2 weeks", json!({}), "must be a length of time in d, h, m and s"),
        ("2030-01-31T06:00:00", json!({}), "or a moment with its zone"),
        ("1h", json!({"jobTemplate": null}), "needs exactly one of jobTemplate, cronJobName"),
        (
            "2030-01-31T06:00:00Z",
            json!({"jobTemplate": null, "cronJobName": "a"}),
            "which each of the CronJob's runs gets",
        ),
    ] {
        let error = lab.plane.apply(job("bad", deadline, changes)).await.err().map(|it| it.to_string());
        ensure!(error.as_ref().is_some_and(|error| error.contains(cause)), "{error:?}");
    }
    lab.kubectl("create job taken --image=app").await?;
    let in_job = |spec| json!({"jobTemplate": {"spec": spec}});
    for (name, deadline, changes, words) in [
        (
            "past",
            "2020-01-01T00:00:00Z",
            json!({"onInfeasible": "Refuse"}),
            "Its deadline, 2020-01-01T00:00:00Z, has passed",
        ),
        ("no-day", "2030-02-30T00:00:00Z", json!({}), "spec.deadline: "),
        ("unit", "1h", json!({"inputs": {"size": "40GB"}}), "spec.inputs.size: \"40GB\" is not a quantity"),
        ("zero", "1h", json!({"inputs": {"size": 0}}), "size is zero, and counts as the least so far"),
        ("missing", "1h", json!({"inputs": null}), "size is not given, and counts as the largest so far"),
        ("unseen", "1h", json!({"inputs": {"kind": "delta"}}), "this kind is new, so the bound is wider"),
        ("misspelt", "1h", in_job(json!({"backofLimit": 1})), "unknown field \"spec.backofLimit\""),
        ("mistyped", "1h", in_job(json!({"parallelism": "two"})), "spec.jobTemplate: spec.parallelism: invalid type"),
        ("taken", "1h", json!({}), "Another Job is named \"taken\""),
        ("orphan", "1h", json!({"jobTemplate": null, "cronJobName": "none"}), "There is no CronJob \"none\""),
    ] {
        lab.plane.apply(job(name, deadline, changes)).await?;
        lab.await_status(name, "..message", words).await?;
    }
    lab.plane.apply(job("misspelt", "1h", in_job(json!({"backoffLimit": 1})))).await?;
    lab.pod_of("misspelt").await?;
    lab.kubectl("delete job misspelt").await?;
    lab.await_status("misspelt", ".runs[*].outcome", "Deleted").await?;

    // The operator makes no Job for someone who could not.
    lab.kubectl("create role asker --verb=create --resource=deadlinejobs").await?;
    lab.kubectl("create rolebinding asker --role=asker --user=asker").await?;
    let create = ["create", "--as=asker", "--validate=false", "--filename=-"];
    let error =
        lab.plane.kubectl(&create, &job("sly", "1h", json!({})).to_string()).await.err().map(|it| it.to_string());
    ensure!(error.as_ref().is_some_and(|it| it.contains("Only someone who may create Jobs")), "{error:?}");
    Ok(())
}
