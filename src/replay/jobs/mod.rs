//! Predicting each of a file's runs from those above it; and, in `queue`, a simulation of the queue policies.

pub mod queue;
mod trace;

use std::collections::BTreeMap;
use std::io::Write;

use parking_lot::Mutex;
use serde::Serialize;
pub use trace::{Row, Trace};

use crate::policy::deadlines::{Estimate, Estimates, Measure, Predictor, Profile};
use crate::replay::name_of;

/// What is written for a job's first run, of which nothing is known: an hour and a GiB, and up to a day and 64 GiB.
const UNKNOWN_TIME: Estimate = Estimate { expected: 3600.0, bound: 86_400.0 };
const UNKNOWN_MEMORY: Estimate = Estimate { expected: 1024.0, bound: 65_536.0 };

/// How well one measure was predicted, over the later half of each job's runs.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Accuracy {
    /// The sum of absolute errors over the sum of actual values.
    pub error: f64,
    /// The share of runs that stayed within their bounds.
    pub within_bound: f64,
    /// The sum of the bounds over that of the actual values.
    pub bound_over_actual: f64,
}

/// How a predictor did.
#[derive(Debug, Clone, Serialize)]
pub struct Score {
    /// Its name.
    pub policy: String,
    /// For time.
    pub runtime_seconds: Option<Accuracy>,
    /// For memory, if the file has that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_memory_mib: Option<Accuracy>,
}

/// What was predicted for each row.
pub struct Decisions(Vec<Estimates>);

impl Decisions {
    fn of(&self, row: usize, measure: Measure) -> Estimate {
        self.0[row].get(&measure).copied().unwrap_or(if measure == Measure::Time {
            UNKNOWN_TIME
        } else {
            UNKNOWN_MEMORY
        })
    }

    /// Writes them as CSV.
    pub fn write(&self, trace: &Trace, out: &mut dyn Write) -> csv::Result<()> {
        let measures = [(Measure::Time, trace::TIME), (Measure::Memory, trace::MEMORY)];
        let (measures, mut out) = (&measures[..1 + usize::from(trace.has_memory)], csv::Writer::from_writer(out));
        out.write_record(measures.iter().flat_map(|(_, name)| [(*name).to_owned(), format!("{name}_bound")]))?;
        for row in 0..self.0.len() {
            let estimates = measures.iter().map(|(measure, _)| self.of(row, *measure));
            out.serialize(estimates.flat_map(|it| [it.expected, it.bound]).collect::<Vec<_>>())?;
        }
        Ok(out.flush()?)
    }
}

fn predict(row: &Row, profile: &mut Profile, predictor: Predictor) -> Estimates {
    if row.has_finished {
        return profile.learn(predictor, row.run.clone());
    }
    let estimate = |measure| Some((measure, profile.predict(predictor, measure, &row.run.inputs, &[row.run.cpu])?[0]));
    [Measure::Time, Measure::Memory].into_iter().filter_map(estimate).collect()
}

/// Plays a trace. `progress` is called after each row.
pub fn replay(trace: &Trace, predictor: Predictor, progress: impl Fn() + Sync) -> (Decisions, Score) {
    let mut jobs = BTreeMap::<&str, Vec<usize>>::new();
    trace.rows.iter().enumerate().for_each(|(at, row)| jobs.entry(&row.job).or_default().push(at));
    // Jobs learn nothing from each other, so each core takes the next.
    let (waiting, estimates) = (Mutex::new(jobs.values()), Mutex::new(vec![Estimates::new(); trace.rows.len()]));
    let work = || {
        for rows in std::iter::from_fn(|| waiting.lock().next()) {
            let mut profile = Profile::default();
            for at in rows {
                let predicted = predict(&trace.rows[*at], &mut profile, predictor);
                estimates.lock()[*at] = predicted;
                progress();
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));

    let decisions = Decisions(estimates.into_inner());
    let accuracy = |measure| {
        let outcome = |row: &Row| row.run.outcome(measure).filter(|_| row.has_finished);
        let scored = jobs.values().flat_map(|rows| {
            let measured = rows.iter().filter_map(|at| Some((*at, outcome(&trace.rows[*at])?)));
            // The first has nothing to be predicted from.
            measured.skip(1).filter(|(at, _)| *at >= rows[rows.len() / 2])
        });
        let pairs = Vec::from_iter(scored.map(|(at, actual)| (actual, decisions.of(at, measure))));
        let sum = |part: fn(f64, Estimate) -> f64| pairs.iter().map(|(actual, it)| part(*actual, *it)).sum::<f64>();
        (!pairs.is_empty()).then(|| Accuracy {
            error: sum(|actual, it| (it.expected - actual).abs()) / sum(|actual, _| actual),
            within_bound: sum(|actual, it| f64::from(actual <= it.bound)) / pairs.len() as f64,
            bound_over_actual: sum(|_, it| it.bound) / sum(|actual, _| actual),
        })
    };
    let score = Score {
        policy: name_of(predictor),
        runtime_seconds: accuracy(Measure::Time),
        peak_memory_mib: accuracy(Measure::Memory),
    };
    (decisions, score)
}
