//! The default predictor's three models: the law with trees on its residuals, the law with its residuals interpolated,
//! and trees on the outcome itself.
//!
//! The first copes with noise, the second with cliffs, and the third with plateaus, which memory often has.

use super::Opinions;
use super::columns::Columns;
use super::law::{Law, NAME_DOUBT};
use super::run::{Inputs, Measure, Model, Run};
use crate::stats::{Learner, krige};

/// With fewer runs, trees would only repeat their noise.
const RUNS_FOR_TREES: usize = 8;
const LEAST_DOUBT: f64 = 0.05;
/// In doubts, above the smallest run.
const SMALLEST_MARGIN: f64 = 4.0;

/// Two runs are unlike once the law has their logarithms about a third apart in some column.
const NEARNESS: f64 = 3.0;
/// A column that does not matter on the whole may matter somewhere.
const LEAST_POWER: f64 = 0.05;

/// The models, in the order of their opinions.
pub const MODELS: [Model; 3] = [Model::LawWithTrees, Model::LawWithNeighbours, Model::Trees];

/// The least and the greatest.
fn span(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::MAX, f64::MIN), |(least, most), it| (least.min(it), most.max(it)))
}

/// The models' opinions at each amount of CPU.
pub fn opinions(runs: &[&Run], measure: Measure, inputs: &Inputs, cpus: &[f64]) -> Option<Vec<Opinions>> {
    let columns = Columns::of(runs);
    let row = |inputs, is_query, cpu| [columns.logarithmic(inputs, is_query), vec![libm::log(cpu)]].concat();
    let rows: Vec<_> = runs.iter().map(|run| row(&run.inputs, false, run.cpu)).collect();
    let outcomes: Vec<f64> = runs.iter().filter_map(|run| run.outcome(measure)).map(libm::log).collect();
    let law = Law::fit(runs, &columns, &rows, &outcomes, measure)?;

    let spans: Vec<_> = (0..rows[0].len()).map(|at| span(rows.iter().map(|row| row[at]))).collect();
    let within =
        |row: &[f64]| row.iter().zip(&spans).map(|(it, (least, most))| it.clamp(*least, *most)).collect::<Vec<_>>();
    let (least_cpu, most_cpu) = span(runs.iter().map(|run| run.cpu));
    // Beyond the CPU that was tried, only the curve is trusted.
    let tried = |cpu: &f64| cpu.clamp(least_cpu, most_cpu);
    // And not even that, once a run with about the most of it has left some unused.
    let has_enough = runs.iter().any(|run| run.had_spare_cpu && run.cpu >= 0.9 * most_cpu);
    let cpus: Vec<f64> = cpus.iter().map(|cpu| if has_enough { cpu.min(most_cpu) } else { *cpu }).collect();
    let queries: Vec<_> = cpus.iter().map(|cpu| row(inputs, true, tried(cpu))).collect();

    let powers = law.powers(least_cpu, most_cpu);
    let point = |row: &Vec<f64>| {
        row.iter().zip(&powers).map(|(it, power)| NEARNESS * (power.abs() + LEAST_POWER) * it).collect()
    };
    let points: Vec<Vec<f64>> = rows.iter().map(point).collect();
    // Each split draws one threshold for each column. Among many names, a lone amount would get too few tries.
    let amounts = columns.amounts.len();
    let varying = (0..spans.len()).filter(|at| spans[*at].0 < spans[*at].1);
    let tried_columns: Vec<usize> =
        varying.chain((0..amounts).cycle().take(columns.names.len() / (3 * amounts).max(1))).collect();
    let for_trees = |row: &[f64]| tried_columns.iter().map(|at| row[*at]).collect::<Vec<_>>();
    let known: Vec<_> = rows.iter().map(|row| for_trees(row)).collect();
    let nearest: Vec<_> = queries.iter().map(|row| for_trees(&within(row))).collect();
    let residuals: Vec<f64> =
        rows.iter().zip(runs).zip(&outcomes).map(|((row, run), it)| it - law.at(row, run.cpu)).collect();
    let trees =
        |outcomes| (runs.len() >= RUNS_FOR_TREES).then(|| Learner::ExtraTrees.predict(&known, outcomes, &nearest))?;
    let (corrections, plain) = (trees(&residuals), trees(&outcomes));

    let novelty = if columns.assumptions(inputs).is_empty() { 0.0 } else { NAME_DOUBT };
    let opinion = |(at, (row, cpu)): (usize, (&Vec<f64>, &f64))| {
        let by_law = law.at(row, *cpu);
        let corrected = by_law + corrections.as_ref().map_or(0.0, |it| it[at]);
        // Trees know nothing beyond the runs, so the law takes them the rest of the way.
        let by_trees = plain.as_ref().map_or(by_law, |it| it[at] + by_law - law.at(&within(row), tried(cpu)));
        let interpolated = by_law
            + (runs.len() >= RUNS_FOR_TREES).then(|| krige(&points, &residuals, &point(row))).flatten().unwrap_or(0.0);
        let logarithms = vec![corrected, interpolated, by_trees];
        let (least, most) = span(logarithms.iter().copied());
        let variance = LEAST_DOUBT.powi(2) + law.uncertainty(row) + novelty.powi(2) + ((most - least) / 2.0).powi(2);
        // Little is known of a size far below every run's, except that it needs no more than the least of those.
        let at_most = (columns.has_size() && row[0] < spans[0].0).then(|| {
            let smallest = [&[spans[0].0], &row[1..]].concat();
            let variance = variance - law.uncertainty(row) + law.uncertainty(&smallest);
            most - by_law + law.at(&smallest, *cpu) + SMALLEST_MARGIN * variance.sqrt()
        });
        Opinions { logarithms, doubt: variance.sqrt(), at_most: at_most.unwrap_or(f64::MAX) }
    };
    Some(queries.iter().zip(&cpus).enumerate().map(opinion).collect())
}
