use std::time::Duration;

use super::*;
use crate::units::Risk;

const SCALE: Timescale = Timescale::STANDARD;
const DAY: u64 = 288;

/// One node of 8 cores, and pods that are named after their workloads.
struct Bench {
    engine: Engine,
    node: NodeId,
    slot: u64,
}

fn settings(model: Model) -> Settings {
    Settings { scale: SCALE, model, stale_after: SCALE.slot(), reservation_lifetime: Duration::from_secs(30) }
}

fn size(cores: u32) -> NodeSize {
    NodeSize { capacity: Millicores(1000 * cores), allocatable: Millicores(1000 * cores) }
}

fn pod(workload: &str, limit: u32) -> PodFacts {
    PodFacts {
        workload: Some(WorkloadKey { owner: workload.into(), kind: WorkloadKind::Service }),
        class: None,
        managed: true,
        baseline: Millicores(limit),
        request: Millicores(limit),
        limit: Some(Millicores(limit)),
        started: None,
    }
}

fn by_day(slot: u64) -> f32 {
    if slot % DAY < DAY / 2 { 4500.0 } else { 100.0 }
}

fn by_night(slot: u64) -> f32 {
    by_day(slot + DAY / 2)
}

impl Bench {
    fn new(model: Model) -> Self {
        let mut engine = Engine::new(settings(model), Timestamp(0));
        let node = engine.set_node("node", size(8));
        engine.set_node("elsewhere", size(64));
        Self { engine, node, slot: 0 }
    }

    /// Lets slots pass, with each pod's usage given by its slot.
    fn run(&mut self, slots: u64, pods: &[(&str, &dyn Fn(u64) -> f32)]) {
        for _ in 0..slots {
            for node in self.engine.nodes.keys().collect::<Vec<_>>() {
                let usage = pods.iter().map(|(uid, usage)| (self.engine.pod_id(uid).unwrap(), usage(self.slot)));
                let here: Vec<_> = usage.filter(|(pod, _)| self.engine.pods[*pod].node == Some(node)).collect();
                self.engine.observe(node, here.iter().map(|(_, usage)| usage).sum(), &here);
            }
            self.slot += 1;
            self.engine.advance(SCALE.start_of(self.slot));
        }
    }

    fn place(&mut self, workload: &str, limit: u32, node: &str) -> PodId {
        self.engine.set_pod(workload, pod(workload, limit), Some(node))
    }

    fn refusal(&mut self, pod: &PodFacts) -> Option<Refusal> {
        self.engine.filter(pod, &[self.node])[0].refusal
    }

    /// The node runs a daytime service. Another, and a nightly one, have run elsewhere.
    fn with_three_services(model: Model) -> Self {
        let mut bench = Self::new(model);
        for (workload, node) in [("day", "node"), ("other-day", "elsewhere"), ("night", "elsewhere")] {
            bench.place(workload, 5000, node);
        }
        bench.run(8 * DAY, &[("day", &by_day), ("other-day", &by_day), ("night", &by_night)]);
        bench
    }

    /// The node runs one pod of a steady service that uses a fifth of its core.
    fn with_steady_service() -> Self {
        let mut bench = Self::new(Model::Aligned);
        bench.place("web", 1000, "node");
        bench.run(2 * DAY, &[("web", &|_| 200.0)]);
        bench
    }

    /// Reserves room for replicas until one is refused, and returns those that got it.
    fn fill(&mut self, replica: &PodFacts) -> Vec<PodId> {
        let next = |number: usize| {
            let pod = self.engine.set_pod(&format!("replica-{number}"), replica.clone(), None);
            self.engine.reserve(pod, self.node).ok().map(|_| pod)
        };
        (0..100).map_while(next).collect()
    }
}

#[test]
fn workloads_share_a_node_only_if_they_are_busy_at_different_times() {
    let mut bench = Bench::with_three_services(Model::Aligned);
    assert_eq!(bench.refusal(&pod("night", 5000)), None);
    assert_eq!(bench.refusal(&pod("other-day", 5000)), Some(Refusal::OverBudget));
}

#[test]
fn audible_convolves_the_node_s_day_with_the_most_demanding_of_the_class() {
    let mut bench = Bench::new(Model::Audible);
    bench.place("day", 5000, "node");
    let names: Vec<String> = (0..20).map(|number| format!("peer-{number}")).collect();
    names.iter().for_each(|name| _ = bench.place(name, 4000, "elsewhere"));
    let (greedy, idle) = (|slot: u64| if slot.is_multiple_of(4) { 4000.0 } else { 0.0 }, |_| 40.0_f32);
    let mut pods: Vec<(&str, &dyn Fn(u64) -> f32)> = vec![("day", &by_day), (&names[0], &greedy)];
    pods.extend(names[1..].iter().map(|name| (name.as_str(), &idle as _)));
    bench.run(2 * DAY, &pods);
    // The node is at 4.5 cores half of the time, and the top 5% of the class are at 4 a quarter of the time.
    assert_eq!(bench.engine.filter(&pod("new", 4000), &[bench.node])[0].risk, 0.125);
}

#[test]
fn without_fresh_data_pods_count_at_their_baselines() {
    let mut bench = Bench::with_steady_service();
    let fresh = bench.fill(&pod("web", 1000));
    assert!(fresh.len() > 20, "{}", fresh.len());
    fresh.into_iter().for_each(|pod| bench.engine.release(pod));

    // A reading that is not a number is no reading.
    bench.engine.advance(SCALE.start_of(bench.slot + 1));
    bench.engine.observe(bench.node, f32::NAN, &[]);
    assert_eq!(bench.engine.stale_nodes(), ["elsewhere", "node"]);
    assert_eq!(bench.fill(&pod("web", 1000)).len(), 6);
    assert_eq!(bench.refusal(&pod("web", 1000)), Some(Refusal::FullWithoutData));
    assert_eq!(bench.engine.resizes(bench.node), []);
}

#[test]
fn pods_of_which_nothing_is_known_count_at_their_baselines_and_no_more() {
    let mut bench = Bench::new(Model::Aligned);
    bench.run(1, &[]);
    assert_eq!(bench.fill(&pod("new", 500)).len(), 15);
}

#[test]
fn a_reservation_expires_unless_it_is_confirmed_or_reported() {
    let mut bench = Bench::with_steady_service();
    let reserved = bench.fill(&pod("web", 1000));
    bench.engine.confirm(reserved[0]);
    bench.engine.set_pod("replica-1", pod("web", 1000), Some("node"));
    // A late report of the pod as it was before binding takes nothing away.
    bench.engine.set_pod("replica-0", pod("web", 1000), None);
    bench.engine.remove_pod("replica-2");
    assert_eq!(bench.engine.reservation_count(), reserved.len() - 3);
    assert_eq!(bench.engine.reserve(reserved[0], bench.node), Err(ReserveError::AlreadyBound));
    assert_eq!(bench.engine.reserve(reserved[2], bench.node), Err(ReserveError::UnknownPod));

    // A second attempt may repeat a binding that is in doubt, but not move it.
    let elsewhere = bench.engine.node_id("elsewhere").unwrap();
    assert_eq!(bench.engine.reserve(reserved[3], elsewhere), Err(ReserveError::InDoubt));
    assert!(bench.engine.reserve(reserved[3], bench.node).is_ok());

    bench.engine.advance(SCALE.start_of(bench.slot) + Duration::from_secs(30));
    assert_eq!((bench.engine.reservation_count(), bench.engine.placed_count()), (0, 3));
}

#[test]
fn a_node_keeps_the_strictest_risk_among_its_pods() {
    let mut bench = Bench::new(Model::Aligned);
    let terms = |risk: &str| Some(ClassTerms { risk: risk.parse().unwrap(), ..ClassTerms::default() });
    bench.engine.set_class("relaxed", terms("20%"));
    let relaxed = |workload, limit| PodFacts { class: Some("relaxed".into()), ..pod(workload, limit) };
    bench.engine.set_pod("spiky", relaxed("spiky", 7000), Some("node"));
    bench.place("web", 1000, "elsewhere");
    bench.run(8 * DAY, &[("spiky", &|slot| if slot % 24 == 0 { 7000.0 } else { 100.0 }), ("web", &|_| 900.0)]);

    assert_eq!(bench.refusal(&relaxed("web", 1000)), None);
    assert_eq!(bench.refusal(&pod("web", 1000)), Some(Refusal::OverBudget));
    bench.engine.set_class("relaxed", terms("1%"));
    bench.engine.set_class("lax", terms("20%"));
    let lax = PodFacts { class: Some("lax".into()), ..pod("web", 1000) };
    assert_eq!(bench.engine.filter(&lax, &[bench.node])[0].budget, Risk::DEFAULT);
}

#[test]
fn a_pod_as_large_as_a_node_may_run_as_written_where_no_risk_was_promised() {
    let mut bench = Bench::new(Model::Aligned);
    bench.run(1, &[]);
    assert_eq!(
        (bench.refusal(&pod("whale", 8000)), bench.refusal(&pod("whale", 9000))),
        (None, Some(Refusal::OverBudget))
    );
    bench.engine.set_pod("dns", PodFacts { managed: false, ..pod("dns", 50) }, Some("node"));
    assert_eq!(bench.refusal(&pod("whale", 7900)), None);
    bench.place("minnow", 10, "node");
    assert_eq!(bench.refusal(&pod("whale", 7900)), Some(Refusal::OverBudget));
}

#[test]
fn what_no_workload_accounts_for_is_the_node_s_own_load() {
    let mut bench = Bench::with_steady_service();
    let daemon = bench.engine.set_pod("daemon", PodFacts { workload: None, ..pod("", 100) }, Some("node"));
    let web = bench.engine.pod_id("web").unwrap();
    for slot in 1..=DAY {
        bench.engine.observe(bench.node, 7500.0, &[(web, 200.0), (daemon, 3000.0)]);
        bench.engine.advance(SCALE.start_of(bench.slot + slot));
    }
    assert_eq!(bench.refusal(&pod("web", 1000)), Some(Refusal::OverBudget));
}

#[test]
fn a_heavy_replica_counts_for_more_than_its_workload_s_mean() {
    let mut bench = Bench::new(Model::Aligned);
    for (uid, node) in [("leader", "node"), ("follower-1", "elsewhere"), ("follower-2", "elsewhere")] {
        bench.engine.set_pod(uid, pod("store", 6000), Some(node));
    }
    bench.run(DAY, &[("leader", &|_| 5000.0), ("follower-1", &|_| 500.0), ("follower-2", &|_| 500.0)]);
    let node = bench.engine.node_reports().remove(0);
    assert!((node.busy_level - node.margin - 5000.0).abs() < 50.0, "{node:?}");
}

#[test]
fn a_job_s_history_starts_when_its_pod_does() {
    let mut bench = Bench::new(Model::Aligned);
    let workload = Some(WorkloadKey { owner: "etl".into(), kind: WorkloadKind::RecurringJob });
    let run = |slot| PodFacts { workload: workload.clone(), started: Some(SCALE.start_of(slot)), ..pod("", 4000) };
    bench.engine.set_pod("first", run(0), Some("node"));
    bench.run(30, &[("first", &|age| if age < 2 { 4000.0 } else { 10.0 })]);

    let second = bench.engine.demand_of(&run(1001));
    assert_eq!([1001, 1002, 1003].map(|slot| second.at(slot)), [4000.0, 4000.0, 10.0]);
}

#[test]
fn requests_wait_for_an_hour_of_history_and_then_follow_the_busy_level() {
    let mut bench = Bench::new(Model::Aligned);
    let pods = [bench.place("day", 5000, "node"), bench.place("web", 2000, "node")];
    let usage: [(&str, &dyn Fn(u64) -> f32); 2] = [("day", &by_day), ("web", &|_| 300.0)];
    bench.run(11, &usage);
    assert_eq!((bench.engine.expected_usage(&pod("web", 2000)), bench.engine.resizes(bench.node)), (None, vec![]));

    bench.run(3 * DAY, &usage);
    assert_eq!(bench.engine.expected_usage(&pod("web", 2000)), Some(Millicores(300)));
    // The mean is 2300, but it is by day that the fleet is busy.
    assert_eq!(bench.engine.expected_usage(&pod("day", 5000)), Some(Millicores(4500)));
    for (pod, request) in bench.engine.resizes(bench.node) {
        bench.engine.set_request(pod, request);
    }
    let requested: Millicores = pods.iter().map(|pod| bench.engine.pods[*pod].facts.request).sum();
    let busy_level = bench.engine.node_reports()[0].busy_level;
    assert!((0.85..=1.0).contains(&(requested.usage() / busy_level)), "{requested} of {busy_level}");
    assert_eq!(bench.engine.resizes(bench.node), []);
}

#[test]
fn a_request_grows_only_into_room_that_is_free() {
    let mut bench = Bench::new(Model::Aligned);
    let hungry =
        bench.engine.set_pod("hungry", PodFacts { request: Millicores(100), ..pod("hungry", 4000) }, Some("node"));
    bench.engine.set_pod("bystander", PodFacts { managed: false, ..pod("bystander", 7000) }, Some("node"));
    bench.run(DAY, &[("hungry", &|_| 3000.0), ("bystander", &|_| 10.0)]);
    let resizes = bench.engine.resizes(bench.node);
    assert!(matches!(resizes[..], [(pod, Millicores(800..=1000))] if pod == hungry), "{resizes:?}");
}

#[test]
fn a_restored_engine_decides_as_the_first_did() {
    for model in [Model::Aligned, Model::Audible] {
        let mut first = Bench::with_three_services(model);
        let mut engine = Engine::new(settings(model), SCALE.start_of(first.slot));
        (0..3).for_each(|part| engine.recall(first.engine.snapshot(part, 3)));
        engine.settle();
        let node = engine.set_node("node", size(8));
        engine.set_node("elsewhere", size(64));
        engine.observe(node, 100.0, &[]);
        engine.set_pod("day", PodFacts { started: Some(Timestamp(0)), ..pod("day", 5000) }, Some("node"));
        let on_test = |engine: &Engine| {
            std::collections::BTreeMap::from_iter(
                engine.workloads.values().map(|it| (it.key.owner.clone(), it.expected)),
            )
        };
        assert_eq!((engine.weights(), on_test(&engine)), (first.engine.weights(), on_test(&first.engine)));
        for applicant in [pod("night", 5000), pod("other-day", 5000), pod("new", 3000)] {
            assert_eq!(engine.expected_usage(&applicant), first.engine.expected_usage(&applicant));
            assert_eq!(engine.filter(&applicant, &[node]), first.engine.filter(&applicant, &[first.node]), "{model:?}");
        }
    }
}

#[test]
fn a_node_that_is_overloaded_now_takes_nothing_whatever_its_history() {
    let mut bench = Bench::with_steady_service();
    for (total, refusal) in [(200.0, None), (7700.0, Some(Refusal::OverBudget)), (200.0, None)] {
        bench.engine.observe(bench.node, total, &[]);
        assert_eq!(bench.refusal(&pod("web", 1000)), refusal);
    }
}

#[test]
fn a_job_shorter_than_a_slot_leaves_a_history() {
    let mut bench = Bench::new(Model::Aligned);
    let workload = Some(WorkloadKey { owner: "cron".into(), kind: WorkloadKind::RecurringJob });
    let run = PodFacts { workload, ..pod("", 4000) };
    for _ in 0..12 {
        let pod = bench.engine.set_pod("run", run.clone(), Some("node"));
        bench.engine.observe(bench.node, 3000.0, &[(pod, 3000.0)]);
        bench.engine.remove_pod("run");
        bench.run(5, &[]);
    }
    assert_eq!(bench.engine.expected_usage(&run), Some(Millicores(3000)));
}

#[test]
fn a_new_pod_without_a_limit_is_expected_to_pass_its_request_as_its_class_does() {
    let mut bench = Bench::new(Model::Aligned);
    let unlimited = |name: &str| PodFacts { limit: None, ..pod(name, 500) };
    let names: Vec<String> = (0..12).map(|number| number.to_string()).collect();
    names.iter().for_each(|name| _ = bench.engine.set_pod(name, unlimited(name), Some("elsewhere")));
    let usage = |_| 3000.0_f32;
    bench.run(DAY, &names.iter().map(|name| (name.as_str(), &usage as _)).collect::<Vec<_>>());
    assert_eq!(bench.fill(&unlimited("new")).len(), 2);
}

#[test]
fn what_is_gone_is_forgotten() {
    let mut bench = Bench::with_steady_service();
    let bare = Some(WorkloadKey { owner: "once".into(), kind: WorkloadKind::BarePod });
    bench.engine.set_pod("once", PodFacts { workload: bare, ..pod("", 100) }, Some("node"));
    bench.run(3, &[("once", &|_| 50.0), ("web", &|_| 200.0)]);
    ["once", "web"].into_iter().for_each(|uid| bench.engine.remove_pod(uid));
    bench.engine.remove_node("elsewhere");
    bench.run(DAY, &[]);
    assert_eq!((bench.engine.workload_count(), bench.engine.node_id("elsewhere")), (1, None));
    bench.run(7 * DAY, &[]);
    assert_eq!(bench.engine.workloads.len(), 1, "only the remaining node's own load is left");
}

#[test]
fn a_start_up_burst_is_not_learned_as_anyones_load() {
    let mut bench = Bench::new(Model::Aligned);
    let starter = PodFacts { started: Some(Timestamp(0)), ..pod("jvm", 4000) };
    let id = bench.engine.set_pod("jvm", starter.clone(), Some("node"));
    bench.engine.set_conduct(id, Conduct { ready_since: Some(Timestamp(240_000)), ..Conduct::default() });
    bench.run(DAY, &[("jvm", &|slot| if slot < 2 { 4000.0 } else { 100.0 })]);
    assert_eq!(bench.engine.expected_usage(&starter), Some(Millicores(100)));
    let report = &bench.engine.node_reports()[0];
    assert!(report.busy_level - report.margin < 101.0, "{report:?}");
}

#[test]
fn a_crowded_node_looks_full_for_a_day_or_after_a_drain_for_a_week() {
    for (follows_drain, days) in [(false, 1), (true, 7)] {
        let mut bench = Bench::new(Model::Aligned);
        let id = bench.place("web", 8000, "node");
        let share_after = |bench: &mut Bench, slots| {
            bench.run(slots, &[("web", &|_| 3000.0)]);
            bench.engine.set_request(id, Millicores(10));
            bench.engine.resizes(bench.node)[0].1.usage() / bench.engine.busy_level(bench.node).unwrap()
        };
        assert!(share_after(&mut bench, DAY) < 0.9);
        if follows_drain {
            bench.engine.note_drain();
        }
        bench.engine.note_crowding(&[bench.node]);
        assert!(share_after(&mut bench, days * DAY - 1) > 1.0 && share_after(&mut bench, 1) < 0.9);
    }
}

#[test]
fn in_a_large_cluster_an_adjusted_view_is_as_good_as_a_rebuilt_one() {
    let mut bench = Bench::with_three_services(Model::Aligned);
    (0..10_000).for_each(|number| _ = bench.engine.set_pod(&number.to_string(), pod("waiting", 10), None));
    let (node, owner) = (bench.node, bench.engine.pods.values().next().unwrap().facts.clone());
    let before = bench.engine.busy_level(node).unwrap();
    for destination in ["node", "elsewhere"] {
        bench.engine.set_pod("replica", owner.clone(), Some(destination));
        assert!(bench.engine.nodes[node].sums.is_some());
        let adjusted = bench.engine.busy_level(node).unwrap();
        let rebuilt = bench.engine.build_view(node, &[], None).unwrap().outlook.busy_level();
        assert!((adjusted - rebuilt).abs() < 10.0 && (adjusted > before + 4000.0) == (destination == "node"));
    }
}
