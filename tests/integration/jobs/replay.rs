//! `plimsoll replay jobs` and `plimsoll replay queue`.

use clap::ValueEnum;
use plimsoll::policy::deadlines::{Predictor, Queue};
use plimsoll::replay::jobs::queue::{generate, simulate};
use plimsoll::replay::name_of;
use serde_json::Value;

use crate::commands::{folder, plimsoll};

/// Two jobs, whose later runs take `factor` times as long. One run failed.
fn runs(factor: f64) -> String {
    let row = |at: u32| {
        let (cpu, size) = (1 + at * 7 % 4, 100 + at * 37 % 90);
        let seconds = f64::from(size * (1 + at % 2)) / f64::from(cpu) * if at >= 30 { factor } else { 1.0 };
        let seconds = if at == 25 { String::new() } else { seconds.to_string() };
        format!("job-{},{cpu},{size},{},{seconds},{}\n", at % 2, ["hdd", "ssd", ""][at as usize % 3], 500 + size)
    };
    "Job,CPU,input_mb,disk,runtime_seconds,peak_memory_mib\n".to_owned() + &(0..40).map(row).collect::<String>()
}

#[test]
fn each_row_is_predicted_from_those_above_it() {
    let files = folder(&[("a.csv", &runs(1.0)), ("b.csv", &runs(9.0))]);
    for predictor in Predictor::value_variants().iter().copied().map(name_of) {
        let [a, b] = ["a", "b"].map(|name| {
            plimsoll(&files, &format!("replay jobs {name}.csv --policy {predictor} --decisions out.csv"));
            std::fs::read_to_string(files.path().join("out.csv")).unwrap()
        });
        assert!(a.starts_with("runtime_seconds,runtime_seconds_bound,peak_memory_mib,peak_memory_mib_bound\n"));
        assert!(a.lines().take(33).eq(b.lines().take(33)) && a != b && a.lines().count() == 41, "{predictor}");
    }
    let score: Value = serde_json::from_str(&plimsoll(&files, "replay jobs a.csv --json").1).unwrap();
    assert!(
        ["runtime_seconds", "peak_memory_mib"].iter().all(|it| score[it]["error"].as_f64().unwrap() < 0.02),
        "{score}"
    );
}

#[test]
fn a_job_that_ran_once_or_a_name_in_capitals_leaves_the_score_as_it_was() {
    let score = |text: &str| plimsoll(&folder(&[("runs.csv", text)]), "replay jobs runs.csv --json").1;
    let (clean, expected) = (runs(1.0), score(&runs(1.0)));
    assert!(expected.contains("error"), "{expected}");
    assert_eq!(score(&format!("{clean}once,1,100,ssd,50,500\n")), expected);
    assert_eq!(score(&clean.replacen("job-1", "Job-1", 3)), expected);
    assert_eq!(score(&clean.replacen(",,", ",NaN,", 1)), expected);
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let header = "job,cpu,input_mb,runtime_seconds";
    for (text, cause) in [
        (format!("{header}\n"), "has no runs"),
        ("job,cpu,runtime_seconds\na,1,1\n".to_owned(), "no column is named \"input_mb\""),
        (format!("{header}\na,0,1,1\n"), "line 2: \"0\" in column \"cpu\" is not a number of cores"),
        (format!("{header}\na,1,4GB,1\n"), "line 2: \"4GB\" in column \"input_mb\" is not a plain number"),
        (format!("{header},x\na,1,1,1,10 GB\n"), "line 2: \"10 GB\" in column \"x\" is not a plain number"),
        (format!("{header},x\na,1,1,1,2\na,1,1,1,n/a\n"), "line 3: \"n/a\" in column \"x\" is not a plain number"),
        (format!("{header},x\na,1,1,1,２\na,1,1,1,2\n"), "line 3: \"2\" in column \"x\" is a number, but a cell above"),
        (format!("{header},x,X\na,1,1,1,1,1\n"), "two columns are named"),
        (format!("{header}{}\n", (0..16).map(|at| format!(",f{at}")).collect::<String>()), "the limit is 15"),
    ] {
        let (code, _, error) = plimsoll(&folder(&[("runs.csv", &text)]), "replay jobs runs.csv");
        assert!(code != 0 && error.contains(cause), "{error}");
    }
}

#[test]
fn with_predictions_every_queue_policy_wastes_less_and_violates_nothing() {
    let jobs = generate(25_000, 1.0, 0);
    let scores = Queue::value_variants().iter().map(|queue| [false, true].map(|it| simulate(&jobs, *queue, it)));
    let scores: Vec<_> = scores.collect();
    for [without, with] in &scores {
        assert!(with.violated == 0.0 && without.discarded == 0.0 && without.violated > 0.1, "{without:?} {with:?}");
        assert!(with.met > without.met && with.wasted_core_hours < without.wasted_core_hours, "{without:?} {with:?}");
        assert!([with, without].iter().all(|it| (it.met + it.discarded + it.violated - 1.0).abs() < 1e-6));
    }
    let best = scores.iter().map(|[_, with]| with).max_by(|a, b| a.met.total_cmp(&b.met)).unwrap();
    assert_eq!(best.policy, name_of(Queue::default()));
}
