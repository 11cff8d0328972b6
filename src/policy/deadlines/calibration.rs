//! From several models' opinions and their past errors to one estimate with a bound.

use super::Opinions;
use super::run::{Measure, Model, Run};
use crate::stats::dot;

/// Models are compared on this many of the latest runs.
const COMPARED_RUNS: usize = 64;
/// A model's part falls with this power of its error.
const FAVOUR: i32 = 8;
/// The self-adjusting predictor takes over on no fewer.
const RUNS_TO_TAKE_OVER: usize = 3;
/// Until there are errors, each doubt is taken at its word, as if this many runs had borne it out.
const ASSUMED_RUNS: f64 = 2.0;
/// Neither time nor memory is predicted beyond this logarithm, so both stay finite.
const LARGEST: f64 = 30.0;

/// What is expected, and what is unlikely to be passed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    /// As likely to be passed as not.
    pub expected: f64,
    /// Meant to hold for 95% of runs' times, and for over 99% of their memory.
    pub bound: f64,
}

/// What a profile's record of errors says of a predictor's models.
#[derive(Debug, Clone, PartialEq)]
pub struct Calibration {
    /// Each model's part of the estimate.
    weights: Vec<f64>,
    /// How many doubts the bound lies above it.
    margin: f64,
    /// The logarithm of the greatest outcome so far.
    record: f64,
}

impl Calibration {
    /// The default's models are blended, by their errors. Of the paper's, the one with the lower error decides.
    pub fn of(runs: &[&Run], measure: Measure, models: &[Model]) -> Self {
        let record = |run: &&Run| {
            let miss = run.misses.get(&measure)?;
            let errors: Vec<f64> = models.iter().map(|model| miss.errors.get(model).copied()).collect::<Option<_>>()?;
            Some((run.outcome(measure)?, errors, miss.doubt))
        };
        let records: Vec<_> = runs.iter().rev().filter_map(record).collect();
        let error_of = |model: usize| {
            let error = |(actual, errors, _): &(f64, Vec<f64>, _)| actual * errors[model].abs();
            records.iter().take(COMPARED_RUNS).map(error).sum::<f64>() + 1e-9
        };
        let weights = if models[0] == Model::Analytical {
            let second = f64::from(records.len() >= RUNS_TO_TAKE_OVER && error_of(1) < error_of(0));
            vec![1.0 - second, second]
        } else {
            let merits: Vec<f64> = (0..models.len()).map(|model| error_of(model).powi(-FAVOUR)).collect();
            merits.iter().map(|merit| merit / merits.iter().sum::<f64>()).collect()
        };
        let scores = records.iter().map(|(_, errors, doubt)| dot(errors, &weights) / doubt).collect();
        let record = libm::log(runs.iter().filter_map(|run| run.outcome(measure)).fold(0.0, f64::max));
        Self { margin: margin(scores, measure), weights, record }
    }

    /// The estimate from these opinions.
    pub fn estimate(&self, opinions: &Opinions) -> Estimate {
        let middle = dot(&opinions.logarithms, &self.weights);
        // One great surprise widens the margin, but says nothing of what lies far beyond every run so far.
        let ceiling = (self.record.max(middle) + 2.0 * opinions.doubt).min(opinions.at_most.max(middle));
        let logarithms = [middle, (middle + self.margin * opinions.doubt).min(ceiling)];
        let [expected, bound] = logarithms.map(|it| libm::exp(it.clamp(-LARGEST, LARGEST)));
        Estimate { expected, bound }
    }
}

/// The conformal quantile of past errors, each in units of its own doubt. With too few errors to show that quantile,
/// it is the greatest of them, or what a normal distribution of their size would give.
fn margin(mut scores: Vec<f64>, measure: Measure) -> f64 {
    let (share, deviations) = if measure == Measure::Time { (0.95, 2.0) } else { (0.998, 3.0) };
    let count = scores.len() as f64;
    scores.sort_by(f64::total_cmp);
    let shown = scores.get((share * (count + 1.0)).ceil() as usize - 1).copied();
    let size = ((scores.iter().map(|it| it * it).sum::<f64>() + ASSUMED_RUNS) / (count + ASSUMED_RUNS)).sqrt();
    shown.unwrap_or((deviations * size).max(scores.last().copied().unwrap_or(0.0))).max(0.5)
}
