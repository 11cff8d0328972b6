//! Jobs with deadlines.

mod predicting;
mod replay;
mod sizing;

use plimsoll::policy::deadlines::{Gauge, Input, Inputs, Predictor, Profile, Run};

fn sized(size: f64) -> Inputs {
    [("size".to_owned(), Input::Number(size))].into()
}

/// A run as a file has it, with nothing known of its CPU time.
fn run(cpu: f64, size: f64, seconds: f64) -> Run {
    Gauge::default().run(seconds, sized(size), cpu)
}

/// One as kubelets show it: it used these cores throughout, out of those that it was offered.
fn measured(cores: f64, offered: f64, size: f64, seconds: f64) -> Run {
    let mut gauge = Gauge::default();
    gauge.read(seconds, cores * seconds, |_| offered);
    gauge.run(seconds, sized(size), 0.0)
}

fn profile(predictor: Predictor, runs: impl IntoIterator<Item = Run>) -> Profile {
    let mut profile = Profile::default();
    runs.into_iter().for_each(|run| drop(profile.learn(predictor, run)));
    profile
}
