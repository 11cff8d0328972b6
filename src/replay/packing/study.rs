//! What Plimsoll would save on a trace: several replays of it, and what may be claimed from them.

use std::collections::BTreeMap;
use std::ops::Range;

use clap::ValueEnum;
use rayon::prelude::*;

use super::{Capacity, Limit, Policy, Score, Settings, Trace, replay};
use crate::sources::prometheus::past::LeftOut;
use crate::units::Risk;

const OTHER_RISKS: [&str; 3] = ["0.2%", "1%", "5%"];
/// Each replay at once holds its own histories.
const MOST_AT_ONCE: usize = 4;

/// One workload's mean CPU over the scored steps, in cores.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Workload {
    /// Its name.
    pub name: String,
    /// What its pods requested.
    pub requested: f64,
    /// What they used.
    pub used: f64,
    /// Why they must run as written, if they must.
    pub left_out: Option<LeftOut>,
    /// Whether any has a limit equal to its request, as a Guaranteed pod has.
    pub may_be_guaranteed: bool,
}

/// The mean nodes that may be claimed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Saving {
    /// By requests alone, or as recorded if that is fewer.
    pub today: f64,
    /// With Plimsoll.
    pub after: f64,
    /// The same once HPAs have been converted, if there are any.
    pub converted: Option<f64>,
}

/// The replays.
pub struct Study {
    /// Those of the first.
    pub settings: Settings,
    /// A whole node.
    pub size: Capacity,
    /// Requests alone.
    pub today: Score,
    /// Plimsoll.
    pub ours: Score,
    /// Plimsoll once HPAs have been converted, if there are any.
    pub converted: Option<Score>,
    /// Plimsoll at each of several risks.
    pub by_risk: Vec<(Risk, Score)>,
    /// Every policy.
    pub policies: Vec<Score>,
    /// The recorded fleet, as a number of nodes of that size with as much CPU or memory, whichever is more.
    pub recorded_nodes: Option<f64>,
    /// The share of the pods' scored time that has no sample.
    pub missing: f64,
    /// Every workload, the one that leaves the most of its requests unused first.
    pub workloads: Vec<Workload>,
}

fn overlap(steps: &Range<usize>, scored: &Range<usize>) -> Range<usize> {
    steps.start.max(scored.start)..steps.end.min(scored.end)
}

impl Study {
    /// The replays that a study of a trace takes.
    pub fn plan(trace: &Trace, settings: Settings) -> Vec<Settings> {
        let ours = Settings { policy: Policy::Plimsoll, ..settings };
        let policies = Policy::value_variants().iter().map(|&policy| Settings { policy, ..settings });
        let risks = OTHER_RISKS.iter().filter_map(|risk| risk.parse().ok()).filter(|risk| *risk != settings.risk);
        let has_hpas = trace.pods.iter().any(|pod| pod.arrival.left_out == Some(LeftOut::Hpa));
        let converted = (has_hpas && !settings.converts_hpas).then_some(Settings { converts_hpas: true, ..ours });
        policies.chain(risks.map(|risk| Settings { risk, ..ours })).chain(converted).collect()
    }

    /// Runs them, calling `progress` after each step of each.
    pub fn of(trace: &Trace, size: Capacity, settings: Settings, progress: impl Fn() + Sync) -> anyhow::Result<Self> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_AT_ONCE);
        let play = |settings: Settings| (settings, replay(trace, settings, &progress).1);
        let mut runs: Vec<(Settings, Score)> = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()?
            .install(|| Self::plan(trace, settings).into_par_iter().with_max_len(1).map(play).collect());
        let converted = runs.pop_if(|(run, _)| run.converts_hpas != settings.converts_hpas).map(|(_, score)| score);
        let of_policy = |policy| runs.iter().filter(move |(run, _)| run.policy == policy);
        let first =
            |policy| of_policy(policy).next().map(|(_, score)| score.clone()).expect("the plan has each policy");
        let mut by_risk: Vec<_> = of_policy(Policy::Plimsoll).map(|(run, score)| (run.risk, score.clone())).collect();
        by_risk.sort_by(|a, b| a.0.share().total_cmp(&b.0.share()));
        Ok(Self {
            settings,
            size,
            today: first(Policy::Requests),
            ours: first(Policy::Plimsoll),
            converted,
            by_risk,
            policies: Policy::value_variants().iter().copied().map(first).collect(),
            recorded_nodes: recorded_nodes(trace, size),
            missing: missing(trace),
            workloads: workloads(trace, settings),
        })
    }

    /// What may be claimed. Where CPU is not the limit today, fewer nodes could come only of tidier packing.
    pub fn saving(&self) -> Saving {
        let today = self.today.nodes.min(self.recorded_nodes.unwrap_or(f64::MAX));
        let with = |score: &Score| if self.today.limit == Limit::Cpu { score.nodes.min(today) } else { today };
        Saving { today, after: with(&self.ours), converted: self.converted.as_ref().map(with) }
    }
}

fn recorded_nodes(trace: &Trace, size: Capacity) -> Option<f64> {
    let scored = trace.scored();
    let mean = |amount: fn(&Capacity) -> Option<u32>| {
        let share = |node| Some(f64::from(amount(node)?) / f64::from(amount(&size)?.max(1)));
        let each =
            trace.nodes.iter().filter_map(|(node, steps)| Some(share(node)? * overlap(steps, &scored).len() as f64));
        each.sum::<f64>() / scored.len() as f64
    };
    Some(mean(|node| Some(node.cpu.0)).max(mean(|node| node.memory))).filter(|nodes| *nodes > 0.0)
}

fn missing(trace: &Trace) -> f64 {
    let scored = trace.scored();
    let samples = trace.pods.iter().flat_map(|pod| overlap(&pod.steps, &scored).map(|step| trace.demand(pod, step)));
    let (missing, all) =
        samples.fold((0_u64, 0_u64), |(missing, all), it| (missing + u64::from(it.is_none()), all + 1));
    missing as f64 / all.max(1) as f64
}

fn workloads(trace: &Trace, settings: Settings) -> Vec<Workload> {
    let (scored, mut by_name) = (trace.scored(), BTreeMap::<&str, Workload>::new());
    let per_core = 1000.0 * scored.len() as f64;
    for pod in trace.pods.iter().chain(&trace.daemons).filter(|pod| !overlap(&pod.steps, &scored).is_empty()) {
        let (steps, arrival) = (overlap(&pod.steps, &scored), &pod.arrival);
        let (used, samples) = steps
            .clone()
            .filter_map(|step| trace.demand(pod, step))
            .fold((0.0, 0), |(sum, count), it| (sum + it, count + 1));
        let (workload, request) =
            (by_name.entry(&arrival.workload).or_default(), arrival.request.unwrap_or_default().0.into());
        workload.requested += request * steps.len() as f64 / per_core;
        workload.used += if samples > 0 { used / f64::from(samples) } else { request } * steps.len() as f64 / per_core;
        workload.left_out = arrival.left_out.filter(|_| !settings.packs(arrival));
        workload.may_be_guaranteed |= arrival.limit.is_some() && arrival.limit == arrival.request;
    }
    let mut all: Vec<_> = by_name.into_iter().map(|(name, it)| Workload { name: name.to_owned(), ..it }).collect();
    all.sort_by(|a, b| (b.requested - b.used).total_cmp(&(a.requested - a.used)));
    all
}
