//! What the packing report claims.

use plimsoll::replay::packing::study::Study;
use plimsoll::replay::packing::{Arrival, Capacity, Limit, Overrides, Policy, Settings, Trace, TracedPod, replay};
use plimsoll::report::html::packing::report;
use plimsoll::sources::prometheus::past::LeftOut;
use plimsoll::units::Millicores;

const NODE: Capacity = Capacity { cpu: Millicores(8000), memory: Some(32_768), pods: 110 };

fn cluster(change: impl Fn(&mut TracedPod)) -> Trace {
    let mut trace = Trace::synthetic(4, 25, 3);
    trace.pods.iter_mut().for_each(change);
    trace
}

fn study(trace: &Trace, node: Capacity) -> (Study, String) {
    let trace = &mut trace.clone();
    let (size, node) =
        trace.fit_to_nodes(Overrides { cpu: Some(node.cpu), memory: node.memory, pods: Some(node.pods) }).unwrap();
    let study = Study::of(trace, size, Settings { node, ..Settings::new(Policy::Plimsoll, node.cpu) }, || ()).unwrap();
    let page = report(trace, &study, 0.04);
    (study, page)
}

#[test]
fn a_cluster_bound_by_memory_or_by_pods_is_promised_nothing() {
    for (memory, pods, limit, words) in
        [(9000, 110, Limit::Memory, "memory"), (0, 3, Limit::Pods, "the number of pods on a node")]
    {
        let (study, page) = study(&cluster(|pod| pod.arrival.memory = memory), Capacity { pods, ..NODE });
        assert_eq!((study.today.limit, study.saving().after), (limit, study.saving().today));
        assert!(
            page.contains(&format!("No saving: {words}, not CPU, is the limit"))
                && !page.contains(", saving")
                && !page.contains("To apply")
        );
    }
}

#[test]
fn a_saving_stops_where_memory_does() {
    let (trace, free) = (cluster(|pod| pod.arrival.memory = 4096), study(&cluster(|_| ()), NODE).0.saving());
    let (study, page) = study(&trace, NODE);
    let pods =
        trace.scored().map(|step| trace.pods.iter().filter(|pod| pod.steps.contains(&step)).count()).sum::<usize>();
    let least = pods as f64 / 8.0 / trace.scored().len() as f64;
    assert!(
        free.after < least && (least..study.saving().today).contains(&study.saving().after),
        "{free:?} {least} {:?}",
        study.saving()
    );
    assert!(page.contains("With Plimsoll, memory is the limit"));
}

#[test]
fn hpas_pods_count_only_once_converted_and_vpas_never() {
    let why = |pod: &TracedPod| [Some(LeftOut::Hpa), Some(LeftOut::Hpa), Some(LeftOut::Vpa), None][pod.series % 4];
    let trace = cluster(|pod| pod.arrival.left_out = why(pod));
    let (saving, page) = Some(study(&trace, NODE)).map(|(study, page)| (study.saving(), page)).unwrap();
    assert!(saving.converted.unwrap() < 0.8 * saving.after && saving.after <= saving.today, "{saving:?}");
    assert!(page.contains("plimsoll import hpa --keep") && page.contains("A VPA sets the requests"));

    let (decisions, _) =
        replay(&trace, Settings { converts_hpas: true, ..Settings::new(Policy::Plimsoll, NODE.cpu) }, || ());
    let changed = decisions.requests.iter().map(|(_, row, request)| (&trace.pods[*row].arrival, *request));
    let changed =
        Vec::from_iter(changed.filter(|(pod, request)| pod.request != Some(*request)).map(|(pod, _)| pod.left_out));
    assert!(changed.contains(&Some(LeftOut::Hpa)) && !changed.contains(&Some(LeftOut::Vpa)));
}

#[test]
fn nodes_have_the_recorded_size_less_their_daemon_sets_and_today_is_no_more_than_was_recorded() {
    let mut trace = cluster(|_| ());
    let (steps, large) = (0..trace.usage.len(), Capacity { cpu: Millicores(32_000), ..NODE });
    trace.nodes = [[NODE; 11].as_slice(), &[large]].concat().into_iter().map(|size| (size, steps.clone())).collect();
    let arrival =
        Arrival { request: Some(Millicores(500)), memory: 100, left_out: Some(LeftOut::Daemon), ..Arrival::default() };
    trace.daemons = vec![TracedPod { arrival, series: 0, scale: 0.1, steps }; 12];
    trace.pods[0].arrival.request = Some(Millicores(20_000));
    let room = Capacity { cpu: Millicores(7500), memory: Some(32_668), pods: 109 };
    assert_eq!(trace.fit_to_nodes(Overrides::default()).unwrap(), (NODE, room));
    let (study, page) = study(&trace, NODE);
    assert!(page.contains("1 pod(s), such as") && page.contains("No VPA was seen"));
    assert!(study.today.nodes > 15.0 && study.saving().today == 15.0, "{:?}", study.saving());
}

#[test]
fn the_report_warns_of_missing_usage_and_gives_commands_only_for_plain_names() {
    let name =
        |series: usize| ["shop/Deployment/web", "shop/Rollout/api", "shop/Deployment/$(id)"][series % 3].to_owned();
    let mut trace = cluster(|pod| pod.arrival.workload = name(pod.series));
    trace.usage[600..700].iter_mut().for_each(|row| row.fill(f32::NAN));
    let page = study(&trace, NODE).1;
    let commands = page.split_once("id=\"commands\"").unwrap().1;
    assert!(page.contains("Usage is missing for 23%") && commands.contains("kubectl -n shop patch Deployment web"));
    assert!(commands.contains("# Label the pods of shop/Rollout/api") && !commands.contains("$(id)"));
}
