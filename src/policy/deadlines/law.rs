//! The scaling law: a power of each input, times Amdahl's curve in CPU, which may stop falling at a knee.
//!
//! It is fitted to logarithms. Until the runs say otherwise, time is in proportion to the size and inverse to the CPU.

use super::columns::Columns;
use super::run::{Measure, Run};
use crate::stats::{Design, Line, dot};

/// The error that is expected of a run's logarithm before any is known, and how many runs that belief is worth.
const FIRST_NOISE: f64 = 0.1;
const FIRST_NOISE_RUNS: f64 = 2.0;
/// How far the powers of CPU, of the size, of other amounts and the factors of names may be from their first guesses.
const CPU_DOUBT: f64 = 0.15;
const SIZE_DOUBT: f64 = 0.3;
const AMOUNT_DOUBT: f64 = 0.7;
/// Also what a name that was never seen may do.
pub const NAME_DOUBT: f64 = 0.4;
/// The first fit finds the noise, and later ones give less weight to the runs that lie far from it.
const FITS: usize = 3;
const CLOSE_FIT: f64 = 0.05;
const KNEES: i32 = 6;

/// How time follows CPU.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Curve {
    /// The seconds that no CPU shortens, for each core-second of work.
    serial: f64,
    /// The cores beyond which more do not help.
    knee: f64,
}

impl Curve {
    fn logarithm(self, cpu: f64) -> f64 {
        libm::log(self.serial + 1.0 / cpu.min(self.knee))
    }

    /// The simplest come first, and win ties. A knee needs a run on each side of it.
    fn candidates(runs: &[&Run]) -> Vec<Self> {
        let [least, most] = [f64::min, f64::max].map(|pick| runs.iter().map(|run| run.cpu).reduce(pick).unwrap_or(1.0));
        let between = (1..KNEES).map(|step| most * libm::pow(least / most, f64::from(step) / f64::from(KNEES)));
        let knees = between.filter(|knee| (1.2 * least..most / 1.2).contains(knee));
        let serials = || [0.0].into_iter().chain((-3..8).map(|power| libm::exp2(power.into()) / most));
        [f64::MAX]
            .into_iter()
            .chain(knees)
            .flat_map(|knee| serials().map(move |serial| Self { serial, knee }))
            .collect()
    }
}

/// A fitted law.
pub struct Law {
    /// `None` for memory.
    curve: Option<Curve>,
    first_slopes: Vec<f64>,
    line: Line,
    design: Design,
    variance: f64,
}

impl Law {
    /// Each row is that of [`Columns::logarithmic`], followed by the logarithm of the CPU.
    pub fn fit(
        runs: &[&Run],
        columns: &Columns<'_>,
        rows: &[Vec<f64>],
        outcomes: &[f64],
        measure: Measure,
    ) -> Option<Self> {
        let of_size = if measure == Measure::Time { 1.0 } else { 0.5 };
        let of_amounts =
            columns.amounts.iter().map(|it| if it.is_size() { (of_size, SIZE_DOUBT) } else { (0.0, AMOUNT_DOUBT) });
        let (first_slopes, doubts): (Vec<f64>, Vec<f64>) =
            of_amounts.chain(columns.names.iter().map(|_| (0.0, NAME_DOUBT))).chain([(0.0, CPU_DOUBT)]).unzip();
        let beyond_first: Vec<f64> = rows.iter().zip(outcomes).map(|(row, it)| it - dot(&first_slopes, row)).collect();
        let curves =
            if measure == Measure::Time { Curve::candidates(runs).into_iter().map(Some).collect() } else { vec![None] };
        // Runs share few sizes of CPU, and a logarithm costs more than all else here.
        let mut levels: Vec<f64> = runs.iter().map(|run| run.cpu).collect();
        levels.sort_by(f64::total_cmp);
        levels.dedup();
        let level_of: Vec<usize> = runs.iter().map(|run| levels.partition_point(|cpu| *cpu < run.cpu)).collect();
        let candidate = |curve: Option<Curve>| {
            let offsets: Vec<f64> = levels.iter().map(|cpu| curve.map_or(0.0, |it| it.logarithm(*cpu))).collect();
            let offsets = || level_of.iter().map(|level| offsets[*level]);
            // A run whose CPU time is known shows the curve by itself.
            let shown =
                |(run, offset): (&&Run, f64)| Some((libm::log(run.seconds / run.core_seconds?) - offset).powi(2));
            let misfit: f64 = runs.iter().zip(offsets()).filter_map(shown).filter(|it| it.is_finite()).sum();
            (curve, misfit, beyond_first.iter().zip(offsets()).map(|(it, offset)| it - offset).collect::<Vec<_>>())
        };
        let candidates: Vec<_> = curves.into_iter().map(candidate).collect();

        let (mut law, mut variance, mut misses) = (None, FIRST_NOISE.powi(2), vec![0.0_f64; runs.len()]);
        for _ in 0..FITS {
            // A long run matters more than a short one, and is less noisy.
            let weight = |(outcome, miss): (&f64, &f64)| libm::exp(0.25 * outcome) / miss.abs().max(CLOSE_FIT);
            let mut weights: Vec<f64> = outcomes.iter().zip(&misses).map(weight).collect();
            let mean = weights.iter().sum::<f64>() / runs.len() as f64;
            weights.iter_mut().for_each(|weight| *weight /= mean);
            let design = Design::new(rows, weights, &doubts.iter().map(|it| variance / (it * it)).collect::<Vec<_>>())?;
            let fits = candidates.iter().map(|(curve, misfit, left)| (design.fit(left), *curve, misfit, left));
            let ((line, _), curve, _, left) =
                fits.reduce(
                    |best, next| if next.0.1 + next.2 < best.0.1 + best.2 - 0.5 * variance { next } else { best },
                )?;
            misses = rows.iter().zip(left).map(|(row, left)| left - line.at(row)).collect();
            variance = (dot(&misses, &misses) + FIRST_NOISE_RUNS * FIRST_NOISE.powi(2))
                / (runs.len() as f64 + FIRST_NOISE_RUNS);
            law = Some((curve, line, design));
        }
        law.map(|(curve, line, design)| Self { curve, first_slopes, line, design, variance })
    }

    /// The logarithm of the outcome.
    pub fn at(&self, row: &[f64], cpu: f64) -> f64 {
        self.line.at(row) + dot(&self.first_slopes, row) + self.curve.map_or(0.0, |curve| curve.logarithm(cpu))
    }

    /// How strongly the outcome follows each column, over this range of CPU.
    pub fn powers(&self, least_cpu: f64, most_cpu: f64) -> Vec<f64> {
        let mut powers: Vec<f64> = self.line.slopes.iter().zip(&self.first_slopes).map(|(a, b)| a + b).collect();
        if let Some((curve, power)) = self.curve.filter(|_| least_cpu < most_cpu).zip(powers.last_mut()) {
            *power += (curve.logarithm(most_cpu) - curve.logarithm(least_cpu)) / libm::log(most_cpu / least_cpu);
        }
        powers
    }

    /// The variance of that logarithm which comes from the law being uncertain. It grows away from the runs.
    pub fn uncertainty(&self, row: &[f64]) -> f64 {
        self.variance * self.design.leverage(row)
    }
}
