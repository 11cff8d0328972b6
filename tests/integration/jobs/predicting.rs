//! The predictors.

use clap::ValueEnum;
use plimsoll::policy::deadlines::{Estimate, Input, Inputs, MOST_RUNS, Measure, Predictor, Profile, Run};
use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{measured, profile, run, sized};

fn time(profile: &Profile, predictor: Predictor, inputs: &Inputs, cpu: f64) -> Estimate {
    profile.predict(predictor, Measure::Time, inputs, &[cpu]).unwrap()[0]
}

/// Runs of 1 to 16 cores and sizes of 10 to 100, each up to a twentieth off its true time.
fn noisy(count: usize, truth: impl Fn(f64, f64) -> f64) -> Vec<Run> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let one = |_| {
        let (cpu, size) = (f64::from(1 << random.random_range(0..5)), random.random_range(10.0..100.0));
        run(cpu, size, truth(cpu, size) * random.random_range(0.95..1.05))
    };
    (0..count).map(one).collect()
}

#[test]
fn one_run_is_scaled_by_size_and_cpu_with_a_bound_that_widens_away_from_it() {
    let profile = profile(Predictor::Plimsoll, [run(2.0, 10.0, 100.0)]);
    let [same, far] =
        [(10.0, 2.0), (100.0, 0.5)].map(|(size, cpu)| time(&profile, Predictor::Plimsoll, &sized(size), cpu));
    assert!((same.expected - 100.0).abs() < 0.1 && (far.expected - 4000.0).abs() < 1.0, "{same:?} {far:?}");
    assert!(same.bound > 110.0 && far.bound / far.expected > 2.0 * same.bound / same.expected, "{same:?} {far:?}");
    assert!(time(&profile, Predictor::Plimsoll, &sized(1e-9), 2.0).bound < 200.0);
}

#[test]
fn it_finds_where_more_cpu_stops_helping() {
    let at = |profile: &Profile, cpu| time(profile, Predictor::Plimsoll, &sized(50.0), cpu).expected;
    let four_threads = profile(Predictor::Plimsoll, noisy(40, |cpu, size| 10.0 * size / cpu.min(4.0)));
    assert!(
        (at(&four_threads, 1.0) / 500.0 - 1.0).abs() < 0.08 && (at(&four_threads, 64.0) / 125.0 - 1.0).abs() < 0.08
    );

    // One run is enough if it left CPU unused.
    let one_thread = profile(Predictor::Plimsoll, [measured(1.0, 4.0, 50.0, 100.0)]);
    assert_eq!([0.5, 1.0, 8.0].map(|cpu| at(&one_thread, cpu).round()), [200.0, 100.0, 100.0]);
    let starved = profile(Predictor::Plimsoll, [measured(1.0, 1.0, 50.0, 100.0)]);
    assert!(at(&starved, 2.0) < 60.0);
}

#[test]
fn bounds_hold_about_as_often_as_they_should() {
    let (mut profile, mut within, mut excess) = (Profile::default(), 0, 0.0);
    for (at, run) in noisy(300, |cpu, size| 20.0 + 10.0 * size / cpu).into_iter().enumerate() {
        let actual = run.seconds;
        if let Some(time) = profile.learn(Predictor::Plimsoll, run).get(&Measure::Time).filter(|_| at >= 100) {
            (within, excess) = (within + u32::from(actual <= time.bound), excess + time.bound / actual / 200.0);
        }
    }
    assert!((182..=198).contains(&within) && excess < 1.12, "{within} of 200, by {excess}");
    assert_eq!(profile.runs.len(), MOST_RUNS);
}

#[test]
fn the_analytical_predictor_serves_until_the_self_adjusting_one_is_better() {
    let runs = noisy(60, |cpu, size| 10.0 * size / cpu + 200.0);
    let analytical = profile(Predictor::Analytical, [run(0.5, 1.0, 100.0), run(1.0, 2.0, 999.0)]);
    assert!((time(&analytical, Predictor::Analytical, &sized(1.0), 0.2).expected - 250.0).abs() < 1e-6);
    for &predictor in &Predictor::value_variants()[2..] {
        let both = |count: usize| {
            let profile = profile(predictor, runs[..count].to_vec());
            [predictor, Predictor::Analytical].map(|it| time(&profile, it, &sized(55.0), 3.0).expected)
        };
        let ([early, first], [late, second]) = (both(3), both(60));
        assert!(early == first && late != second && (late / 383.0 - 1.0).abs() < 0.2, "{predictor:?}: {late}");
    }
}

#[test]
fn missing_zero_and_new_inputs_get_a_safe_answer_that_says_so() {
    let kind = |mut inputs: Inputs, kind: &str| {
        inputs.insert("kind".to_owned(), Input::Name(kind.to_owned()));
        inputs
    };
    let runs =
        [10.0, 20.0, 40.0, 30.0].map(|size| Run { inputs: kind(sized(size), "full"), ..run(1.0, size, 10.0 * size) });
    let profile = profile(Predictor::Plimsoll, runs);
    let ask =
        |inputs: Inputs| (time(&profile, Predictor::Plimsoll, &inputs, 1.0), profile.assumptions(&inputs).join("; "));
    let (known, said) = ask(kind(sized(20.0), "full"));
    assert!(said.is_empty() && known.bound < 250.0, "{known:?}");
    for (inputs, expected, words) in [
        (kind(Inputs::new(), "full"), 400.0, "size is not given, and counts as the largest so far"),
        (kind(sized(0.0), "full"), 100.0, "size is zero, and counts as the least so far"),
        (kind(sized(20.0), "delta"), 200.0, "this kind is new, so the bound is wider"),
    ] {
        let (time, said) = ask(inputs);
        assert!(
            (time.expected / expected - 1.0).abs() < 0.02 && time.bound > 1.5 * expected && said == words,
            "{time:?}: {said}"
        );
    }
}

proptest! {
    #![proptest_config(crate::properties::seeded())]

    #[test]
    fn every_predictor_gives_a_finite_bound_at_or_above_its_estimate(
        runs in prop::collection::vec((-3..4, prop::option::of(-6..12_i32), -3..7, 0..3_u8), 1..12),
        predictor in prop::sample::select(Predictor::value_variants()),
    ) {
        let mut profile = Profile::default();
        for (cpu, size, seconds, kind) in runs {
            let mut run = run(10_f64.powi(cpu), size.map_or(0.0, |it| 10_f64.powi(it)), 10_f64.powi(seconds));
            run.inputs.insert("kind".to_owned(), if kind == 0 { Input::Number(0.0) } else { Input::Name(kind.to_string()) });
            let is_first = profile.runs.is_empty();
            let time = profile.learn(predictor, run).get(&Measure::Time).copied();
            prop_assert!(time.map_or(is_first, |it| 0.0 < it.expected && it.expected <= it.bound && it.bound.is_finite()), "{time:?}");
        }
    }
}
