//! Sizing jobs to their deadlines.
//!
//! A [`Profile`] of finished runs predicts time and memory, with bounds. From its [`Timing`] for one job, `admission`
//! finds the CPU to start with, and `pace` what is needed later. A [`Queue`] orders the jobs that wait.

pub mod admission;
mod calibration;
mod columns;
mod gauge;
mod law;
mod ours;
pub mod pace;
mod paper;
mod profile;
mod queue;
mod run;
mod timing;

pub use calibration::Estimate;
pub use gauge::Gauge;
pub use profile::{Estimates, MOST_RUNS, Predictor, Profile};
pub use queue::{Queue, Ticket};
pub use run::{Input, Inputs, MOST_INPUTS, Measure, Miss, Model, Run, SIZE};
pub use timing::{LEAST_CPU, Timing};

/// What a predictor's models make of one query.
#[derive(Debug, Clone)]
struct Opinions {
    /// Of the outcome, in the order of the predictor's models.
    logarithms: Vec<f64>,
    /// The size of error that is to be expected of those.
    doubt: f64,
    /// A logarithm that the bound need not pass.
    at_most: f64,
}
