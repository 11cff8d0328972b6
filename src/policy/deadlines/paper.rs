//! The analytical and the self-adjusting predictor of Reig, Alonso and Guitart (2010).

use super::Opinions;
use super::columns::Columns;
use super::run::{Inputs, Measure, Model, Run, SIZE, number};
use crate::stats::{Bagging, Learner};

/// The paper's models do not say how sure they are. This is about their error on its data.
const DOUBT: f64 = 0.15;

/// Time is that of a reference run, times its CPU over this one's. Memory is that run's.
///
/// The paper's reference has the same size and the closest time. Where no run has that size, the closest size serves.
fn analytical(runs: &[&Run], measure: Measure, inputs: &Inputs, cpu: f64) -> Option<f64> {
    let distance = |run: &Run| {
        let sizes = number(inputs, SIZE).zip(number(&run.inputs, SIZE));
        (sizes.map_or(0.0, |(own, other)| (own - other).abs()), libm::log(run.cpu / cpu).abs())
    };
    let reference =
        runs.iter().rev().min_by(|a, b| distance(a).partial_cmp(&distance(b)).unwrap_or(std::cmp::Ordering::Equal))?;
    Some(reference.outcome(measure)? * if measure == Measure::Time { reference.cpu / cpu } else { 1.0 })
}

/// The paper transforms its features so that CPU, time and size are linearly related. Solved for time, those are the
/// inverse of the CPU, and the size over the CPU.
fn self_adjusting(
    learner: Learner,
    runs: &[&Run],
    measure: Measure,
    inputs: &Inputs,
    cpus: &[f64],
) -> Option<Vec<f64>> {
    let columns = Columns::of(runs);
    let row = |inputs, is_query, cpu: f64| {
        let mut row = columns.plain(inputs, is_query);
        row.extend(columns.has_size().then(|| row[0] / cpu).into_iter().chain([1.0 / cpu]));
        row
    };
    let rows: Vec<_> = runs.iter().map(|run| row(&run.inputs, false, run.cpu)).collect();
    let outcomes: Vec<f64> = runs.iter().filter_map(|run| run.outcome(measure)).collect();
    let answers =
        learner.predict(&rows, &outcomes, &cpus.iter().map(|cpu| row(inputs, true, *cpu)).collect::<Vec<_>>())?;
    // A line can pass below zero.
    let least = outcomes.iter().copied().fold(f64::MAX, f64::min) / 10.0;
    Some(answers.into_iter().map(|answer| answer.max(least)).collect())
}

/// The analytical predictor's opinion at each amount of CPU, and that of a self-adjusting one.
pub fn opinions(model: Model, runs: &[&Run], measure: Measure, inputs: &Inputs, cpus: &[f64]) -> Option<Vec<Opinions>> {
    let learner = match model {
        Model::LinearRegression => Some(Learner::Linear),
        Model::M5p => Some(Learner::M5p(Bagging::Single)),
        Model::RepTree => Some(Learner::RepTree(Bagging::Single)),
        Model::BaggedM5p => Some(Learner::M5p(Bagging::Bagged)),
        Model::BaggedRepTree => Some(Learner::RepTree(Bagging::Bagged)),
        Model::Analytical | Model::LawWithTrees | Model::LawWithNeighbours | Model::Trees => None,
    };
    let learned = learner.and_then(|learner| self_adjusting(learner, runs, measure, inputs, cpus));
    let opinion = |(at, cpu): (usize, &f64)| {
        let first = analytical(runs, measure, inputs, *cpu)?;
        let second = learned.as_ref().map_or(first, |answers| answers[at]);
        Some(Opinions { logarithms: vec![libm::log(first), libm::log(second)], doubt: DOUBT, at_most: f64::MAX })
    };
    cpus.iter().enumerate().map(opinion).collect()
}
