//! `plimsoll replay tenant`.

use clap::ValueEnum;
use plimsoll::replay::packing::Trace;
use plimsoll::replay::tenant::{Decisions, Policy, Score, replay};
use plimsoll::units::Millicores;
use serde_json::{Value, json};

use crate::commands::{folder, plimsoll};

/// Generated usage, with pods that come and go and reserve little, and the CPU that covers nine steps in ten.
fn generated(seed: u64) -> (Trace, Millicores) {
    let mut trace = Trace::synthetic(seed, 40, 4);
    trace.pods.iter_mut().for_each(|pod| pod.arrival.request = Some(Millicores(10)));
    let demand = |step| {
        let running = trace.pods.iter().filter(|pod| pod.steps.contains(&step));
        running.filter_map(|pod| trace.demand(pod, step)).sum::<f64>() as u32
    };
    let mut totals: Vec<u32> = (0..trace.usage.len()).map(demand).collect();
    totals.sort_unstable();
    (trace, Millicores(totals[totals.len() * 9 / 10]))
}

fn play(trace: &Trace, capacity: Millicores, policy: Policy) -> (Decisions, Score) {
    replay(trace, capacity, policy, || ())
}

#[test]
fn the_default_meets_more_demand_than_its_peers_with_few_resizes() {
    let (trace, capacity) = generated(11);
    let [ours, on_usage, quota] =
        [Policy::Plimsoll, Policy::BpxOnUsage, Policy::ElasticQuota].map(|it| play(&trace, capacity, it).1);
    for peer in [on_usage.demand_met, quota.demand_met, ours.static_demand_met] {
        assert!(ours.demand_met > peer, "{ours:?} against {peer:?}");
    }
    assert!(ours.owed_met_p5.unwrap() >= 0.9 && ours.resizes_per_pod_step.unwrap() <= 0.25, "{ours:?}");
}

#[test]
fn no_policy_passes_the_capacity_or_sees_the_future_or_the_demand_above_a_limit() {
    let ((trace, capacity), cut) = (generated(3), 500);
    for &policy in Policy::value_variants() {
        let (Decisions(limits), _) = play(&trace, capacity, policy);
        assert!(
            limits.iter().all(|row| row.iter().flatten().map(|it| it.get()).sum::<u32>() <= capacity.0),
            "{policy:?}"
        );
        let mut other = trace.clone();
        other.usage[cut..].iter_mut().flatten().for_each(|usage| *usage = 2000.0 - *usage);
        // Each pod gets a column of its own, in which what it was refused is doubled.
        for (position, pod) in trace.pods.iter().enumerate() {
            (other.pods[position].series, other.pods[position].scale) = (other.usage[0].len(), pod.scale);
            for (step, row) in other.usage.iter_mut().enumerate() {
                let is_refused =
                    step < cut && trace.demand(pod, step) > limits[step][position].map(|it| it.get().into());
                row.push(row[pod.series] * if is_refused { 2.0 } else { 1.0 });
            }
        }
        assert!(play(&other, capacity, policy).0.0[..=cut] == limits[..=cut], "{policy:?}");
    }
}

const CPU: &str = "seconds,a,b\n0,100,3000\n300,100,3000\n600,,3000\n";
const PODS: &str = "pod,workload,series,start,end,request,limit,shares\n\
                    =a,a,a,0,900,100,,High\nb,b,b,0,900,100,,1000.0\nlate,b,b,300,900,2900,,\n";

#[test]
fn the_command_prints_its_figures_and_writes_its_decisions() {
    let folder = folder(&[("cpu.csv", CPU), ("pods.csv", PODS), ("capacity", "\u{feff}3\r\n")]);
    let (code, output, errors) = plimsoll(&folder, "replay tenant . --policy static --json --decisions limits.csv");
    assert_eq!((code, errors.as_str()), (0, ""));
    let limits = std::fs::read_to_string(folder.path().join("limits.csv")).unwrap();
    assert_eq!(limits, "seconds,'=a,b,late\n0,2000,1000,\n300,2000,1000,\n600,2000,1000,\n");
    let score: Value = serde_json::from_str(&output).unwrap();
    assert_eq!([&score["demand_met"], &score["waited"]], [&json!(3200.0 / 9000.0), &json!(0.25)]);
    assert!(plimsoll(&folder, "replay tenant . --capacity 6 --policy plimsoll,idd").1.contains("DEMAND MET"));
}

#[test]
fn bad_input_gets_its_cause_and_overwrites_nothing() {
    let bad_shares = PODS.replace("High", "0");
    for (pods, capacity, flags, code, cause) in [
        (PODS, "3 cores", "--json", 1, "give --capacity, or put the number of cores in ./capacity"),
        (PODS, "3", "--capacity -1", 2, "--capacity"),
        (PODS, "3", "--capacity 0", 2, "a tenant buys 0.01 to 1000000 cores"),
        (PODS, "3", "--decisions capacity", 1, "would overwrite a file of this replay"),
        (&bad_shares, "3", "--json", 1, "line 2: \"0\" in column \"shares\" is not high, normal, low or"),
    ] {
        let folder = folder(&[("cpu.csv", CPU), ("pods.csv", pods), ("capacity", capacity)]);
        let outcome = plimsoll(&folder, &format!("replay tenant . {flags}"));
        assert!(outcome.0 == code && outcome.2.contains(cause), "{outcome:?}");
        assert_eq!(std::fs::read_to_string(folder.path().join("capacity")).unwrap(), capacity);
    }
}
