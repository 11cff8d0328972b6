//! What users have stored must open in every later release. Never regenerate a fixture: add one for a new version.

use std::time::Duration;

use plimsoll::api::{PodSummary, Raised};
use plimsoll::cluster::checkpoint::{Models, unpack};
use plimsoll::engine::scaling::Scaler;
use plimsoll::engine::{Engine, PodFacts, Settings, Snapshot, WorkloadKey, WorkloadKind};
use plimsoll::policy::packing::Model;
use plimsoll::units::{Millicores, Timescale};
use serde_json::json;

/// A day of a load of 200, on replicas that take 8 each and start in a minute, with one arrival at its trigger.
const MODELS_1: &[u8] = include_bytes!("fixtures/models-1.gz");
/// Two hours of one workload of each kind, at 100m, 200m and so on.
const CHECKPOINT_1: &[u8] = include_bytes!("fixtures/checkpoint-1.gz");

#[test]
fn a_checkpoint_of_version_1_opens() {
    let (scale, minute) = (Timescale::STANDARD, Duration::from_secs(60));
    let settings = Settings { scale, model: Model::Aligned, stale_after: minute, reservation_lifetime: minute };
    let mut engine = Engine::new(settings, scale.start_of(24));
    engine.recall(unpack(CHECKPOINT_1).unwrap());
    engine.settle();
    let kinds = [
        WorkloadKind::Service,
        WorkloadKind::Ordinal(3),
        WorkloadKind::RecurringJob,
        WorkloadKind::Job,
        WorkloadKind::BarePod,
    ];
    let expected = kinds.map(|kind| {
        let (workload, core) = (Some(WorkloadKey { owner: "shop/Thing/web".into(), kind }), Millicores(1000));
        let pod = PodFacts {
            workload,
            class: None,
            managed: true,
            baseline: core,
            request: core,
            limit: None,
            started: None,
        };
        engine.expected_usage(&pod).map(|usage| usage.0)
    });
    assert_eq!(expected, [100, 200, 300, 400, 500].map(Some));
}

#[test]
fn any_damage_to_a_checkpoint_is_noticed() {
    let unpack = unpack::<Snapshot>;
    // The first ten bytes are gzip's header, most of which says nothing of the contents.
    for position in 10..CHECKPOINT_1.len() {
        let mut damaged = CHECKPOINT_1.to_vec();
        damaged[position] ^= 1;
        assert!(unpack(&damaged).is_err() || unpack(&damaged).ok() == unpack(CHECKPOINT_1).ok(), "byte {position}");
        assert!(unpack(&CHECKPOINT_1[..position]).is_err(), "cut at {position}");
    }
}

#[test]
fn a_pod_s_record_of_version_1_opens() {
    let record = r#"{"version":1,"class":"b2","baseline":"400m","schedulerName":"default-scheduler","containers":{"app":
        {"written":{"request":"1"},"admitted":{"request":"120m","limit":"2"}}}}"#;
    let app = json!({"name": "app", "resources": {"requests": {"cpu": "120m"}, "limits": {"cpu": "2"}}});
    let injected = json!({"name": "proxy", "resources": {"requests": {"cpu": "50m"}}});
    let pod = json!({"metadata": {"annotations": {"plimsoll.dev/original": record}}, "spec": {"containers": [app, injected]}});
    let pod = PodSummary::of(&serde_json::from_value(pod).unwrap());
    assert_eq!(pod.sized_by.as_deref(), Some("b2"));
    assert_eq!([pod.written.request(), pod.baseline, pod.request], [1050, 450, 170].map(Millicores));
}

#[test]
fn a_scaling_model_of_version_1_opens() {
    let learned = unpack::<Models>(MODELS_1).unwrap().remove(&("shop".to_owned(), "web".to_owned())).unwrap();
    let spec = "objectives: [{name: latency, probe: {port: 80}, atMost: 1}], \
                triggers: [{name: door, mqtt: {source: building, topic: door}}]";
    // What was learned is kept only if the spec still gives the same keys.
    let scaler = Scaler::new(crate::scaler::terms(spec), learned);
    assert_eq!((scaler.samples(), scaler.horizon().as_secs()), (5760, 75));
    let figures = [scaler.capacity(), scaler.outcomes().ready.get(), scaler.accuracy().naive_error.get()];
    assert_eq!(figures.map(|figure| figure.unwrap().round()), [8.0, 30.0, 12.0]);
    assert!(scaler.triggers().all(|(sensor, _)| sensor.last_arrival().is_some()));
}

#[test]
fn an_hpa_s_record_of_version_1_opens() {
    let written = |minimum| {
        let metadata = json!({"annotations": {"plimsoll.dev/raised": r#"{"version":1,"written":2,"raised":7}"#}});
        let spec =
            json!({"minReplicas": minimum, "maxReplicas": 9, "scaleTargetRef": {"kind": "Deployment", "name": "web"}});
        Raised::of(&serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()).written
    };
    assert_eq!([written(7), written(3)], [2, 3]);
}

#[test]
fn a_credit_checkpoint_of_version_1_opens() {
    use plimsoll::policy::credits::{Bucket, CreditTerms};
    use plimsoll::units::{Millicores, Timestamp};

    let accounts: plimsoll::engine::Accounts = unpack(include_bytes!("fixtures/credits-1.gz")).unwrap();
    let terms =
        CreditTerms { bucket: Bucket { size: 60.0, initial: 0.0 }, baseline: Millicores(500), peak: Millicores(2000) };
    // It had 12.5 core-seconds at second 9, and was using a core and a half.
    assert_eq!((accounts["uid"].balance(terms, Timestamp(11_000)), accounts["uid"].is_exhausted()), (10.5, true));
}

#[test]
fn a_tenant_checkpoint_of_version_1_opens() {
    let appetites: plimsoll::engine::tenancy::Appetites = unpack(include_bytes!("fixtures/tenants-1.gz")).unwrap();
    // It had peaked at two cores, and has just crept up to its limit of 800m.
    let seen = appetites["uid"];
    assert_eq!((seen.read_at().0, seen.demand(100.0).0, seen.wishes().map(|it| it.0)), (9000, 920, [2000, 2500]));
}

#[test]
fn a_cluster_s_record_of_v1alpha1_opens() {
    use plimsoll::policy::tenancy::Resource::{CpuLimit, MemoryReservation};

    let spec = json!({
        "renewed": "2027-01-04T12:00:00Z", "hasLeft": false, "isFrozen": false, "clusters": ["east", "west"], "bought": [2000, 4000, 1024, 1_u64 << 53], "held": [1000, 2500, 512, 0],
        "committed": [100, 100, 64, 64], "wanted": [200, 200, 128, 128], "totals": [1000, 0, 0, 1000, 2000],
        "ladder": [100, 1000, 2000, 2000, 5000, 5000, 5000, 8000], "figures": [5000, 2500, 1000, 2400, 2500],
        "coreHours": {"allocated": 1.5, "reserved": 1, "used": 0.5},
    });
    let spec: plimsoll::api::tenant::TenantRecordSpec = serde_json::from_value(spec).unwrap();
    let (record, figures) = (spec.record(), spec.figures());
    assert_eq!(
        [record.held[CpuLimit], record.wanted[MemoryReservation], record.totals.entitled, figures.used],
        [2500, 128, 2000, 2400]
    );
}

#[test]
fn a_job_profile_of_v1alpha1_opens() {
    use plimsoll::policy::deadlines::{Input, Measure, Model};

    let miss = json!({"errors": {"LawWithTrees": 0.1, "BaggedM5P": -0.2, "FromALaterRelease": 3}, "doubt": 0.05});
    let spec = json!({"runs": [
        {
            "job": "etl-2", "uid": "2", "finishedAt": "2027-01-04T12:00:00Z", "inputs": {"size": "2Ki", "kind": "full"}, "cores": 1.5,
            "hadSpareCpu": true, "seconds": 60, "coreSeconds": 80.5, "peakMemoryMiB": 300, "timeMiss": miss, "memoryMiss": miss,
        },
        {"cores": 1, "seconds": 10},
    ]});
    let profile = serde_json::from_value::<plimsoll::api::job::JobProfileSpec>(spec).unwrap().read();
    let [older, newer] = &profile.runs[..] else { panic!("{profile:?}") };
    assert_eq!((older.seconds, newer.cpu, newer.had_spare_cpu), (10.0, 1.5, true));
    assert_eq!(
        (newer.core_seconds, newer.peak_memory, &newer.inputs["size"]),
        (Some(80.5), Some(300.0), &Input::Number(2048.0))
    );
    assert_eq!(newer.misses[&Measure::Memory].errors, [(Model::LawWithTrees, 0.1), (Model::BaggedM5p, -0.2)].into());
}
