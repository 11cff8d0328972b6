//! The packing replay, and the model as it behaves over weeks.

use std::collections::BTreeMap;
use std::time::Duration;

use clap::ValueEnum;
use plimsoll::engine::{self, Engine, NodeSize, PodFacts, WorkloadKey, WorkloadKind};
use plimsoll::policy::packing::Model;
use plimsoll::replay::packing::{Decisions, Policy, Score, Settings, Trace, replay};
use plimsoll::units::{Millicores, Timescale, Timestamp};

const DAY: usize = 288;
const NODE: Millicores = Millicores(16_000);

fn play(trace: &Trace, policy: Policy) -> (Decisions, Score) {
    replay(trace, Settings::new(policy, NODE), || ())
}

#[test]
fn the_default_needs_under_a_third_of_the_nodes_and_is_safe() {
    let trace = Trace::synthetic(7, 200, 10);
    let [ours, requests] = [Policy::Plimsoll, Policy::Requests].map(|policy| play(&trace, policy).1);
    assert!(ours.nodes < requests.nodes / 3.0, "{ours:?} against {requests:?}");
    assert!(ours.overload.unwrap() <= 0.005 && ours.nodes_over_budget.unwrap() <= 0.05, "{ours:?}");
    assert!(ours.requests_over_usage.unwrap() >= 1.0 && ours.resizes_per_pod_hour.unwrap() < 1.0, "{ours:?}");
}

#[test]
fn no_policy_sees_the_future() {
    let (trace, cut) = (Trace::synthetic(3, 40, 6), 3 * DAY + 17);
    // From the cut on, everything differs: usage, departures, arrivals and the length of the trace.
    let mut other = trace.clone();
    other.usage.truncate(5 * DAY);
    other.usage[cut..].iter_mut().flatten().for_each(|usage| *usage = 2000.0 - *usage);
    for pod in other.pods.iter_mut().filter(|pod| pod.steps.end > cut) {
        pod.steps = if pod.steps.start > cut { cut + 5..cut + 400 } else { pod.steps.start..cut + 1 + pod.series };
    }
    // Nor may a policy know which column a pod follows.
    other.usage.iter_mut().for_each(|row| row.reverse());
    other.pods.iter_mut().for_each(|pod| pod.series = 39 - pod.series);

    let until_the_cut = |decisions: &Decisions| {
        let made = decisions.requests.iter().filter(|(step, ..)| *step <= cut);
        made.map(|&(step, pod, request)| (step, pod, request, decisions.nodes[pod])).collect::<Vec<_>>()
    };
    for &policy in Policy::value_variants() {
        let [(first, _), (second, _)] = [&trace, &other].map(|trace| play(trace, policy));
        assert!(until_the_cut(&first).len() > 200 && first != second);
        assert!(until_the_cut(&first) == until_the_cut(&second), "{policy:?} looks ahead");
        assert!(play(&trace, policy).0 == first, "{policy:?} is not deterministic");
    }
}

#[test]
fn requests_always_fit_and_the_score_follows_from_the_decisions() {
    let mut trace = Trace::synthetic(5, 30, 4);
    // A surge that nothing foretold, so that there is overload to count.
    trace.usage[3 * DAY..3 * DAY + 40].iter_mut().flatten().for_each(|usage| *usage *= 4.0);
    let (decisions, score) = play(&trace, Policy::Plimsoll);
    let (mut requests, mut changes) = (vec![0; trace.pods.len()], decisions.requests.iter().peekable());
    let (mut node_steps, mut overloaded, mut used) = (0.0, 0.0, 0.0);
    for step in 0..4 * DAY {
        while let Some((_, pod, request)) = changes.next_if(|(at, ..)| *at == step) {
            requests[*pod] = request.0;
        }
        let mut nodes: BTreeMap<usize, (u32, f64)> = BTreeMap::new();
        for (number, pod) in trace.pods.iter().enumerate().filter(|(_, pod)| pod.steps.contains(&step)) {
            let (requested, demand) = nodes.entry(decisions.nodes[number]).or_default();
            (*requested, *demand) = (*requested + requests[number], *demand + trace.demand(pod, step).unwrap());
        }
        assert!(nodes.values().all(|(requested, _)| *requested <= NODE.0));
        for (_, demand) in nodes.values().filter(|_| step >= 2 * DAY) {
            node_steps += 1.0;
            overloaded += f64::from(*demand > 16_000.0);
            used += demand.min(16_000.0) / 16_000.0;
        }
    }
    assert!(overloaded > 0.0 && score.overload == Some(overloaded / node_steps));
    assert!((score.utilisation.unwrap() - used / node_steps).abs() < 1e-9);
}

/// The margin, day by day, of a node with one pod of each of a trace's first ten workloads.
fn daily_margins(trace: &Trace) -> Vec<f32> {
    let (scale, step) = (Timescale::STANDARD, Duration::from_secs(300));
    let settings = engine::Settings { scale, model: Model::Aligned, stale_after: step, reservation_lifetime: step };
    let mut engine = Engine::new(settings, Timestamp(0));
    let size = NodeSize { capacity: Millicores(200_000), allocatable: Millicores(200_000) };
    let nodes = ["watched", "others"].map(|name| engine.set_node(name, size));
    let place = |series: usize| {
        let workload = Some(WorkloadKey { owner: series.to_string().into(), kind: WorkloadKind::Service });
        let limit = Millicores(2000);
        let facts = PodFacts {
            workload,
            class: None,
            managed: true,
            baseline: limit,
            request: limit,
            limit: Some(limit),
            started: None,
        };
        engine.set_pod(&series.to_string(), facts, Some(if series < 10 { "watched" } else { "others" }))
    };
    let pods: Vec<_> = (0..trace.usage[0].len()).map(place).collect();
    let mut margins = Vec::new();
    for (row, slot) in trace.usage.iter().zip(1..) {
        let usage: Vec<_> = pods.iter().copied().zip(row.iter().copied()).collect();
        for (node, pods) in nodes.into_iter().zip([&usage[..10], &usage[10..]]) {
            engine.observe(node, pods.iter().map(|(_, usage)| usage).sum(), pods);
        }
        engine.advance(scale.start_of(slot));
        if slot.is_multiple_of(DAY as u64) {
            margins.push(engine.node_reports()[0].margin);
        }
    }
    margins
}

#[test]
fn the_margin_grows_when_workloads_change_their_habits() {
    let steady = Trace::synthetic(11, 50, 16);
    // From day 10, other nodes' workloads take to bursting, four more each day. The watched node's never do.
    let mut changing = steady.clone();
    for (step, row) in changing.usage.iter_mut().enumerate().skip(10 * DAY).filter(|(step, _)| step % DAY < 24) {
        row[10..].iter_mut().take(4 * (step / DAY - 9)).for_each(|usage| *usage = 2000.0);
    }
    let [steady, changing] = [&steady, &changing].map(daily_margins);
    assert_eq!(steady[..10], changing[..10]);
    assert!(steady[15] <= steady[9], "{steady:?}");
    assert!(changing[15] > 2.0 * changing[9], "{changing:?}");
}
