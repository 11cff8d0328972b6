//! The scaler at the operator's pace, with services and faults that the replay's model does not have.

use std::collections::VecDeque;
use std::time::Duration;

use plimsoll::api::target::ScalingTargetSpec;
use plimsoll::engine::scaling::{Decision, Learned, Reason, Scaler, Terms};
use plimsoll::policy::scaling::{Pace, Reading, Report, Sample, Standing};
use plimsoll::units::Timestamp;
use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::properties::seeded;

const STEP: Duration = Duration::from_secs(15);
const HOUR: usize = 240;
const DAY: usize = 24 * HOUR;
const LATENCY: &str = "objectives: [{name: latency, probe: {port: 80}, atMost: 1}]";

pub fn terms(more: &str) -> Terms {
    let spec = format!("{{scaleTargetRef: {{kind: Deployment, name: web}}, maxReplicas: 1000, {more}}}");
    serde_saphyr::from_str::<ScalingTargetSpec>(&spec).unwrap().rules(Pace(STEP)).unwrap().terms
}

/// A queue whose objective is met up to a load of 8 on each replica.
fn queue(load_per_replica: f64) -> f64 {
    0.2 / (1.0 - (load_per_replica / 10.0).min(0.98))
}

/// A scaler, and replicas that take a minute to start.
struct Bench {
    scaler: Scaler,
    now: Timestamp,
    counts: VecDeque<u32>,
    random: ChaCha8Rng,
}

#[derive(Debug)]
struct Tally {
    missed: f64,
    mean: f64,
    most: u32,
    busiest: f64,
}

impl Bench {
    fn new(more: &str, replicas: u32) -> Self {
        let (mut scaler, now) = (Scaler::new(terms(more), Learned::default()), Timestamp(1_767_225_600_000));
        scaler.observe_launches([(now, now + 4 * STEP)]);
        Self { scaler, now, counts: [replicas; 5].into(), random: ChaCha8Rng::seed_from_u64(7) }
    }

    fn ready(&self) -> u32 {
        self.counts.iter().copied().min().unwrap()
    }

    fn step(&mut self, load: Sample, standing: Standing, ready: u32) -> Decision {
        let current = self.counts[0];
        self.now = self.now + STEP;
        self.scaler.observe(self.now, Reading { load, objectives: vec![standing], ready }, current);
        let decision = self.scaler.decide(self.now, current, false);
        self.scaler.changed(self.now, current, decision.replicas);
        self.counts.rotate_right(1);
        self.counts[0] = decision.replicas;
        decision
    }

    /// Plays a load with 5% of noise. `pressure` gets the load on each replica, and a random share.
    fn play(&mut self, steps: usize, load: impl Fn(usize) -> f64, pressure: impl Fn(f64, f64) -> f64) -> Tally {
        let mut tally = Tally { missed: 0.0, mean: 0.0, most: 0, busiest: 0.0 };
        for step in 0..steps {
            let noise = (0..3).map(|_| self.random.random_range(-0.05..0.05)).sum::<f64>();
            let (load, ready) = (load(step) * (1.0 + noise), self.ready());
            let pressure = pressure(load / f64::from(ready), self.random.random());
            let count = self.step(Sample::Sound(load), Standing::Pressure(Sample::Sound(pressure)), ready).replicas;
            tally.missed += f64::from(pressure > 1.0) / steps as f64;
            tally.mean += f64::from(count) / steps as f64;
            (tally.most, tally.busiest) = (tally.most.max(count), tally.busiest.max(load / f64::from(ready)));
        }
        tally
    }

    /// Plays a load of 200, which needs 25 replicas that are as fast as [`queue`]'s.
    fn play_steady(&mut self, steps: usize, slowdown: f64) -> (f64, f64) {
        let tally = self.play(steps, |_| 200.0, |load, _| queue(slowdown * load));
        (tally.missed, tally.mean)
    }

    fn settled(more: &str) -> Self {
        let mut bench = Self::new(more, 40);
        bench.play_steady(DAY, 1.0);
        bench
    }
}

#[test]
fn capacity_is_learned_from_too_few_replicas_and_from_too_many() {
    for first in [1, 300] {
        let mut bench = Bench::new(LATENCY, first);
        bench.play_steady(2 * HOUR, 1.0);
        let ((missed, mean), capacity) = (bench.play_steady(DAY, 1.0), bench.scaler.capacity().unwrap());
        assert!(
            missed < 0.0075 && mean < 32.0 && (7.5..8.5).contains(&capacity),
            "{first}: {missed} {mean} {capacity}"
        );
    }
}

#[test]
fn a_smaller_budget_buys_fewer_misses() {
    let [strict, loose] = ["0.1%", "3%"].map(|budget| {
        let mut bench = Bench::settled(&format!("{LATENCY}, missBudget: {budget}"));
        bench.play_steady(3 * DAY, 1.0)
    });
    assert!(strict.0 < 0.001 && (0.002..0.03).contains(&loose.0) && strict.1 > loose.1, "{strict:?} {loose:?}");
}

#[test]
fn a_cliff_is_found_without_falling_far_over_it() {
    let (mut bench, cliff) = (Bench::new(LATENCY, 60), |load, _| if load > 8.0 { 30.0 } else { 0.1 });
    let (finding, afterwards) = (bench.play(2 * HOUR, |_| 200.0, cliff), bench.play(DAY, |_| 200.0, cliff));
    assert!(
        finding.busiest < 10.5 && afterwards.missed < 0.0075 && afterwards.mean < 34.0,
        "{finding:?} {afterwards:?}"
    );
}

#[test]
fn a_noisy_measure_neither_runs_away_nor_is_missed_often() {
    let (mut bench, noisy) = (Bench::new(LATENCY, 40), |load, share: f64| queue(load) * (0.7 + 0.6 * share));
    bench.play(DAY, |_| 200.0, noisy);
    let tally = bench.play(DAY, |_| 200.0, noisy);
    assert!(tally.missed < 0.0075 && tally.mean < 36.0, "{tally:?}");
    // One reading in fifty is high whatever the load.
    let tally = bench.play(DAY, |_| 200.0, |load, share| if share < 0.02 { 3.0 } else { queue(load) });
    assert!(tally.mean < 40.0, "{tally:?}");
}

#[test]
fn a_miss_that_replicas_do_not_cure_costs_little_and_not_for_long() {
    let mut bench = Bench::settled(LATENCY);
    let outage = bench.play(HOUR / 2, |_| 200.0, |_, _| 5.0);
    bench.play_steady(HOUR, 1.0);
    let (missed, mean) = bench.play_steady(HOUR, 1.0);
    assert!((50..200).contains(&outage.most) && missed < 0.02 && mean < 35.0, "{outage:?} {missed} {mean}");
}

#[test]
fn a_slower_and_a_faster_release_are_both_followed() {
    for slowdown in [2.0, 0.5] {
        let mut bench = Bench::settled(LATENCY);
        let (at_first, _) = bench.play_steady(3 * HOUR, slowdown);
        let (missed, mean) = bench.play_steady(DAY / 2, slowdown);
        assert!(at_first < 0.08 && missed < 0.01 && mean < 34.0 * slowdown, "{slowdown}: {at_first} {missed} {mean}");
    }
}

#[test]
fn a_load_without_noise_does_not_saw_around_the_limit() {
    let mut bench = Bench::new(LATENCY, 400);
    let mut missed = |_: &usize| {
        let (ready, load) = (bench.ready(), Sample::Sound(2000.0));
        let pressure = queue(2000.0 / f64::from(ready));
        bench.step(load, Standing::Pressure(Sample::Sound(pressure)), ready);
        pressure > 1.0
    };
    assert!((0..DAY).filter(&mut missed).count() < DAY / 200);
}

#[test]
fn a_first_rush_after_a_quiet_start_buys_no_huge_fleet() {
    let mut bench = Bench::new(LATENCY, 1);
    bench.play(HOUR, |_| 0.2, |load, _| queue(load));
    let rush = bench.play(HOUR, |_| 200.0, |load, _| queue(load));
    assert!(rush.most < 150 && rush.missed < 0.1, "{rush:?}");
}

#[test]
fn slow_requests_on_a_quiet_night_leave_the_capacity_alone() {
    let mut bench = Bench::settled(LATENCY);
    for _ in 0..8 {
        bench.play(HOUR / 2, |_| 0.1, |load, _| queue(load));
        bench.play(4, |_| 0.1, |_, _| 3.0);
    }
    assert!(bench.scaler.capacity() > Some(7.0), "{:?}", bench.scaler.capacity());
}

#[test]
fn history_teaches_the_daily_shape_at_once() {
    // Load triples within ten minutes every morning.
    let load = |step: usize| 100.0 + 200.0 * (((step % DAY) as f64 - 8.0 * HOUR as f64) / 40.0).clamp(0.0, 1.0);
    let [fresh, taught] = [0, 8 * DAY].map(|steps| {
        let mut bench = Bench::new(LATENCY, 20);
        bench.scaler.observe_launches([(bench.now, bench.now + 40 * STEP)]);
        bench.counts = [20; 41].into();
        let at = |step: usize| Timestamp(bench.now.0 - 15_000 * (steps - step - 1) as u64);
        let studied = bench.scaler.study((0..steps).map(|step| (at(step), load(step))));
        bench.scaler.recall(studied);
        bench.play(9 * HOUR, load, |load, _| queue(load)).missed
    });
    assert!(taught < fresh / 2.0, "{taught} {fresh}");
}

#[test]
fn pods_that_are_lost_are_not_taken_for_load_that_has_gone() {
    let mut bench = Bench::new("", 10);
    let mut cpu = |cores, ready| bench.step(Sample::Sound(cores), Standing::LoadPerReplica(0.8), ready).replicas;
    let before = (0..HOUR).map(|_| cpu(7.5, 10)).last().unwrap();
    // The two that are left run at their limits.
    assert!((0..HOUR).all(|_| cpu(2.0, 2) >= before));
    assert!(cpu(30.0, before) >= 2 * before);
}

#[test]
fn a_restart_moves_no_count() {
    let mut bench = Bench::settled(LATENCY);
    bench.scaler = Scaler::new(terms(LATENCY), bench.scaler.learned().clone());
    // The checkpoint is of a busier time than the count.
    (bench.counts, bench.now) = ([5; 5].into(), bench.now + 60 * STEP);
    assert_eq!(bench.scaler.decide(bench.now, 5, false).replicas, 5);
    let decision = bench.step(Sample::Missing, Standing::Pressure(Sample::Missing), 5);
    assert_eq!((decision.replicas, decision.reason), (5, Reason::NoData));
}

#[test]
fn a_count_that_is_found_stands_for_a_whole_window() {
    let mut bench = Bench::new("", 2);
    let counts = |bench: &mut Bench, steps| -> Vec<u32> {
        (0..steps).map(|_| bench.step(Sample::Sound(1.0), Standing::LoadPerReplica(0.8), 2).replicas).collect()
    };
    counts(&mut bench, HOUR);
    bench.counts[0] = 20;
    assert_eq!(counts(&mut bench, 5), [20, 20, 20, 20, 2]);
}

#[test]
fn new_terms_keep_what_still_applies() {
    let mut scaler = Bench::settled(LATENCY).scaler;
    let known = |scaler: &Scaler| (scaler.samples() > 0, scaler.capacity().is_some());
    scaler.set_terms(terms("mode: Observe, objectives: [{name: renamed, probe: {port: 80}, atMost: 1000ms}]"));
    assert_eq!(known(&scaler), (true, true));
    scaler.set_terms(terms("objectives: [{name: latency, probe: {port: 80}, atMost: 2}]"));
    assert_eq!(known(&scaler), (true, false));
    scaler.set_terms(terms("load: {prometheus: {source: main, query: up}}"));
    assert_eq!(known(&scaler), (false, false));
}

#[test]
fn what_changed_while_a_sensor_was_unheard_is_no_crowd() {
    let mut scaler = Bench::new("triggers: [{name: door, push: {source: lobby}}]", 1).scaler;
    let reports = [Report::Count(3.0), Report::Count(4.0), Report::Gap, Report::Count(90.0), Report::Count(91.0)];
    assert_eq!(reports.map(|report| scaler.sense(0, Timestamp(0), report)), [false, true, false, false, true]);
    let reports = [Report::Old(1.0), Report::Switch(true), Report::Gap, Report::Switch(true)];
    assert_eq!(reports.map(|report| scaler.sense(0, Timestamp(0), report)), [false; 4]);
}

fn sample() -> impl Strategy<Value = Sample> {
    let figure = || prop_oneof![4 => 0.0..3.0, 2 => 0.0..500.0, 1 => Just(0.0), 1 => prop::num::f64::ANY];
    prop_oneof![6 => figure().prop_map(Sample::Sound), 1 => figure().prop_map(Sample::Doubtful), 1 => Just(Sample::Missing)]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, ..seeded() })]

    #[test]
    fn whatever_is_read_a_count_is_in_bounds_and_never_falls_without_data(
        policy in prop::sample::select(&["Plimsoll", "Jingle", "JingleSVR"]),
        steps in prop::collection::vec((sample(), sample(), 0..40_u32, prop::option::weighted(0.2, 0.0..1e12)), 1..150),
    ) {
        let more = format!("{LATENCY}, minReplicas: 0, policy: {policy}, triggers: [{{name: a, push: {{source: b}}}}]");
        let mut bench = Bench::new(&format!("{more}, behavior: {{scaleDown: {{stabilizationWindowSeconds: 0}}}}"), 9);
        for (load, pressure, ready, arrivals) in steps {
            arrivals.map(|count| bench.scaler.sense(0, bench.now, Report::Arrivals(count)));
            let (before, after) = (bench.counts[0], bench.step(load, Standing::Pressure(pressure), ready).replicas);
            prop_assert!(after <= 1000 && (after >= before || (load.sound().is_some() && pressure.sound().is_some())));
            let figures = [bench.scaler.forecast(), bench.scaler.capacity(), bench.scaler.accuracy().error.get()];
            prop_assert!(figures.into_iter().flatten().all(f64::is_finite), "{figures:?}");
        }
    }
}
