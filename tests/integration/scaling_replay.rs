//! The scaling replay: what its policies achieve, and the files that it reads.

use std::time::Duration;

use clap::ValueEnum;
use plimsoll::policy::scaling::{Crowd, Pace};
use plimsoll::replay::scaling::{HpaCurve, Policy, Row, Score, Settings, Trace, replay};
use plimsoll::units::{Risk, Timestamp};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::commands::{folder, plimsoll};

const DAY: usize = 1440;
const SETTINGS: Settings = Settings {
    replica_rps: 1.0,
    startup: Duration::from_secs(120),
    miss_budget: Risk::DEFAULT_MISS_BUDGET,
    max_replicas: 1000,
    hpa_target: 0.6,
};

fn minute(step: usize) -> Timestamp {
    Timestamp(60_000 * step as u64)
}

/// A daily wave with noise, plus what `more` adds at each minute.
fn days(count: usize, noise: f64, more: impl Fn(usize) -> f64) -> Trace {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let row = |step| {
        let usual = 900.0 + 500.0 * (std::f64::consts::TAU * step as f64 / DAY as f64).sin();
        let noise = (0..3).map(|_| random.random_range(-noise..noise)).sum::<f64>();
        Row { start: minute(step), requests: Some((usual * (1.0 + noise)).max(0.0) + more(step)) }
    };
    Trace {
        step: Duration::from_secs(60),
        rows: (0..count * DAY).map(row).collect(),
        sensor: Vec::new(),
        origin: minute(0),
    }
}

/// Who is in a room at each minute: every few hours, a crowd of 20 to 40 for half an hour.
fn crowds(seed: u64, count: usize) -> Vec<f64> {
    let (mut random, mut people) = (ChaCha8Rng::seed_from_u64(seed), Vec::new());
    while people.len() < count * DAY {
        people.extend(vec![0.0; random.random_range(60..240)]);
        people.extend([f64::from(random.random_range(20..=40)); 30]);
    }
    people
}

fn with_sensor(trace: &Trace, people: &[f64]) -> Trace {
    Trace { sensor: people.iter().enumerate().map(|(step, people)| (minute(step), *people)).collect(), ..trace.clone() }
}

fn run(trace: &Trace, policy: Policy) -> (Vec<u32>, Score) {
    replay(trace, policy, SETTINGS, &HpaCurve::of(trace, SETTINGS))
}

#[test]
fn a_noisy_day_is_served_within_the_budget_and_better_than_by_the_hpa() {
    let (_, score) = run(&days(10, 0.25, |_| 0.0), Policy::Plimsoll);
    let forecast = score.forecast.unwrap();
    assert!(score.missed < 0.006 && score.fewer_misses_than_hpa > Some(3.0), "{score:?}");
    assert!(score.pod_starts_over_hpa < Some(1.0) && forecast.mae < 0.8 * forecast.naive_mae, "{score:?}");
}

#[test]
fn a_short_an_aperiodic_and_a_spiked_history_are_each_forecast_beside_the_naive_guess() {
    let (people, mut short) = (crowds(1, 3), days(1, 0.1, |_| 0.0));
    short.rows.truncate(60);
    let spiked = days(3, 0.05, |step| if (DAY..DAY + 20).contains(&step) { 9000.0 } else { 0.0 });
    for trace in [short, days(3, 0.05, |step| 50.0 * people[step]), spiked] {
        let forecast = run(&trace, Policy::Plimsoll).1.forecast.unwrap();
        assert!(forecast.mae < 1.5 * forecast.naive_mae, "{forecast:?}");
    }
}

#[test]
fn a_sensor_s_lead_is_found_and_used() {
    let people = crowds(1, 10);
    for lead in [3, 10] {
        let trace = days(10, 0.03, |step| step.checked_sub(lead).map_or(0.0, |earlier| 50.0 * people[earlier]));
        let [(_, deaf), (_, listening)] = [&trace, &with_sensor(&trace, &people)].map(|it| run(it, Policy::Plimsoll));
        assert!(listening.missed < deaf.missed / 4.0 && listening.replicas < deaf.replicas, "{listening:?} {deaf:?}");
        assert!(listening.crowd_factor > Some(2.0), "{listening:?}");
    }
}

#[test]
fn a_sensor_that_does_not_predict_load_gains_no_weight() {
    let people = crowds(1, 10);
    let trace = days(10, 0.1, |step| 50.0 * people[step]);
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let jitter = (0..10 * DAY).map(|_| f64::from(random.random_range(0..30))).collect();
    let too_late = [vec![0.0; 40], people.clone()].concat();
    for (number, useless) in (2..10).map(|seed| crowds(seed, 10)).chain([jitter, too_late]).enumerate() {
        assert_eq!(run(&with_sensor(&trace, &useless), Policy::Plimsoll).1.crowd_factor, Some(1.0), "{number}");
        // Nor for a while on the way.
        let (mut crowd, pace) = (Crowd::default(), Pace(trace.step));
        for (step, (row, people)) in trace.rows.iter().zip(useless.windows(2)).enumerate() {
            let (arrivals, load) = ((people[1] - people[0]).max(0.0), row.requests.unwrap());
            crowd.observe(arrivals, Some(load), load, pace);
            assert_eq!(crowd.load_per_arrival(), None, "{number}, at {step}");
            assert!(step < 4 * DAY || crowd.announced(30.0, load, 3, pace) == 0.0, "{number}, at {step}");
        }
    }
}

#[test]
fn no_policy_looks_ahead() {
    let (people, changed_from) = (crowds(1, 1), 700);
    let trace = with_sensor(&days(1, 0.1, |step| 20.0 * people[step]), &people);
    let mut other = trace.clone();
    other.rows[changed_from..].iter_mut().for_each(|row| row.requests = row.requests.map(|requests| 3.0 * requests));
    other.sensor[changed_from..].iter_mut().for_each(|(_, people)| *people += 100.0);
    for policy in Policy::value_variants() {
        let [(ours, _), (theirs, _)] = [&trace, &other].map(|trace| run(trace, *policy));
        assert_eq!(ours[..=changed_from], theirs[..=changed_from], "{policy:?}");
        assert_ne!(ours, theirs, "{policy:?}");
    }
}

#[test]
fn failed_readings_hold_the_count() {
    let mut trace = days(1, 0.1, |_| 0.0);
    trace.rows[400..1100].iter_mut().for_each(|row| row.requests = None);
    let (replicas, _) = run(&trace, Policy::Plimsoll);
    assert!(replicas[400..=1100].is_sorted() && replicas[1130] < replicas[400]);
}

const CLEAN: &str = "seconds,requests\n0,30\n30,60\n60,\n90,45\n120,15\n";

#[test]
fn the_figures_follow_the_service_s_model() {
    let folder = folder(&[("load.csv", CLEAN)]);
    let line = "replay scaling load.csv --policy hpa --hpa-target 50 --startup 30 --json --decisions out.csv";
    let figures: Value = serde_json::from_str(&plimsoll(&folder, line).1).unwrap();
    let decisions = std::fs::read_to_string(folder.path().join("out.csv")).unwrap();
    assert_eq!(decisions, "seconds,replicas\n0,1\n30,2\n60,4\n90,4\n120,4\n");
    // Ready are 1, 1, 2, 4 and 4, for loads of 1, 2, 2 (not scored), 1.5 and 0.5 replicas.
    assert_eq!(["replicas", "missed", "pod_starts"].map(|name| figures[name].as_f64()), [2.75, 0.5, 1.0].map(Some));
}

#[test]
fn files_read_alike_however_their_authors_saved_them() {
    let dated = |header: &str, row: fn(&str, &str) -> String| {
        let times = ["12:55:00", "12:55:30", "12:56:00", "12:56:30", "12:57:00"].into_iter();
        header.to_owned()
            + &times
                .zip(["30", "60", "", "45", "15"])
                .map(|(time, load)| row(time, load))
                .collect::<Vec<_>>()
                .join("\n")
    };
    let outcome = |load: &str, door: &str, flags: &str| {
        let folder = folder(&[("load.csv", load), ("door.csv", door)]);
        let line =
            format!("replay scaling load.csv --sensor door.csv --replica-rps 0.1 --json --decisions out.csv {flags}");
        let (code, output, errors) = plimsoll(&folder, line.trim());
        assert_eq!((code, errors.as_str()), (0, ""), "{load}");
        output + &std::fs::read_to_string(folder.path().join("out.csv")).unwrap()
    };
    let clean = outcome(CLEAN, "seconds,occupancy\n0,3\n37.5,9\n", "");
    assert_ne!(clean, outcome(CLEAN, "seconds,occupancy\n0,3\n37.5,3\n", ""));
    let door = "timestamp,occupancy\n2023-10-16 12:55:00.497801,3\n2023-10-16 12:55:37.236701,9\n";
    for (load, flags) in [
        (dated("timestamp,load\n", |time, load| format!("2023-10-16 {time}.497801, {load}")), ""),
        (dated("", |time, load| format!("2023-10-16 {time}.497801, {load}")), ""),
        (dated("\u{feff}\"sum(rate)\",\"Time\"\r\n", |time, load| format!("{load},2023-10-16T{time}Z\r")), ""),
        (dated("timestamp,a,b\n", |time, load| format!("2023-10-16 {time} +00:00,7,{load}")), "--column B"),
    ] {
        assert_eq!(outcome(&load, door, flags), clean, "{load}");
    }
}

#[test]
fn a_bad_file_or_flag_is_refused_with_its_cause() {
    for (load, flags, message) in [
        ("seconds,requests\n0,1\n60,lots\n", "", r#"line 3: "lots" in column "requests" is not a plain number"#),
        ("seconds,requests\n0,1\n60,-1\n", "", "is not a plain number of zero or more"),
        ("seconds,requests\n60,1\n0,1\n", "", "sort the rows by time"),
        ("seconds,requests\n0,1\n60,1\n60,1\n120,1\n", "", "each needs a step of its own"),
        ("seconds,requests\n0,1\n0,1\n", "", "each needs a step of its own"),
        ("timestamp,load\n10/16/23 12:55,1\n", "", "is not a time"),
        ("seconds,requests\n0,1\n60,\n", "", "needs at least two rows with a load"),
        ("seconds requests\n0 1\n", "", "must name the columns"),
        ("seconds,a,b\n0,1,2\n", "", "name another with --column"),
        (CLEAN, "--sensor door.csv", "door.csv: has no count within the time of the load"),
        (CLEAN, "--decisions load.csv", "would overwrite a file of this replay"),
        (CLEAN, "--replica-rps 0", "a replica serves between"),
        (CLEAN, "--startup -1", "a replica takes between"),
        (CLEAN, "--miss-budget 1", "is not a risk"),
    ] {
        let folder = folder(&[("load.csv", load), ("door.csv", "timestamp,occupancy\n2023-10-16 12:55:00,3\n")]);
        let (code, output, errors) = plimsoll(&folder, format!("replay scaling load.csv {flags}").trim());
        assert!(code != 0 && output.is_empty() && errors.contains(message), "{load} {flags}: {errors}");
        assert_eq!(std::fs::read_to_string(folder.path().join("load.csv")).unwrap(), load);
    }
}
