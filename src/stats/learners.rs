//! Regressors behind one interface: smartcore's linear regression and extra trees, and the two that it lacks.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use smartcore::ensemble::extra_trees_regressor::{ExtraTreesRegressor, ExtraTreesRegressorParameters};
use smartcore::linalg::basic::matrix::DenseMatrix;
use smartcore::linear::linear_regression::LinearRegression;

use super::pruned::{Sample, Tree};

/// WEKA's default.
const BAGS: usize = 10;
/// More gain little, and cost in proportion.
const EXTRA_TREES: usize = 8;

/// A way to learn an outcome from rows of numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Learner {
    /// Least squares.
    Linear,
    /// Extremely randomised trees.
    ExtraTrees,
    /// Model trees.
    M5p(Bagging),
    /// Regression trees with reduced-error pruning.
    RepTree(Bagging),
}

/// Whether trees are bagged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bagging {
    /// One tree, from all samples.
    Single,
    /// The mean of several, each from a bootstrap sample.
    Bagged,
}

impl Learner {
    /// Learns from rows and their outcomes, and answers each query. The same call always gives the same answers.
    pub fn predict(self, rows: &[Vec<f64>], outcomes: &[f64], queries: &[Vec<f64>]) -> Option<Vec<f64>> {
        let width = Some(rows.first()?.len()).filter(|width| *width > 0)?;
        let matrix = |rows: &[Vec<f64>]| DenseMatrix::new(rows.len(), width, rows.concat(), false).ok();
        let trees = |bagging, grow: fn(Vec<Sample<'_>>) -> Tree| {
            let mut random = ChaCha8Rng::seed_from_u64(0);
            let count = if bagging == Bagging::Bagged { BAGS } else { 1 };
            let mut tree = |_| {
                let mut pick = |own| if count == 1 { own } else { random.next_u32() as usize % rows.len() };
                grow((0..rows.len()).map(&mut pick).map(|at| (&rows[at][..], outcomes[at])).collect())
            };
            let trees: Vec<Tree> = (0..count).map(&mut tree).collect();
            queries.iter().map(|row| trees.iter().map(|tree| tree.at(row)).sum::<f64>() / count as f64).collect()
        };
        let answers: Vec<f64> = match self {
            Self::Linear => {
                (rows.len() > width + 1).then_some(())?;
                let fitted = LinearRegression::fit(&matrix(rows)?, &outcomes.to_vec(), Default::default());
                fitted.ok()?.predict(&matrix(queries)?).ok()?
            }
            Self::ExtraTrees => {
                let settings = ExtraTreesRegressorParameters::default().with_n_trees(EXTRA_TREES).with_m(width);
                let fitted = ExtraTreesRegressor::fit(&matrix(rows)?, &outcomes.to_vec(), settings);
                fitted.ok()?.predict(&matrix(queries)?).ok()?
            }
            Self::M5p(bagging) => trees(bagging, Tree::m5p),
            Self::RepTree(bagging) => trees(bagging, Tree::reduced_error),
        };
        answers.iter().all(|answer| answer.is_finite()).then_some(answers)
    }
}

#[cfg(test)]
mod tests {
    use super::Bagging::*;
    use super::*;

    fn error(learner: Learner, truth: impl Fn(f64) -> f64) -> f64 {
        let row = |at: f64| vec![at, (at * 7.0) % 5.0];
        let rows: Vec<_> = (0..200).map(|at| row(f64::from(at * 37 % 200))).collect();
        let outcomes: Vec<_> = rows.iter().map(|row| truth(row[0])).collect();
        let queries = [20.5, 61.5, 140.5, 183.5].map(row);
        let answers = learner.predict(&rows, &outcomes, &queries).unwrap();
        queries.iter().zip(answers).map(|(row, answer)| (answer - truth(row[0])).abs()).fold(0.0, f64::max)
    }

    #[test]
    fn each_learner_fits_the_shape_that_it_is_made_for() {
        let (bent, stepped) = (|at: f64| (at - 100.0).max(0.0) * 3.0, |at: f64| if at < 100.0 { 10.0 } else { 90.0 });
        assert!(error(Learner::Linear, |at| 4.0 + 2.0 * at) < 1e-6);
        assert!(error(Learner::Linear, bent) > 20.0);
        for bagging in [Single, Bagged] {
            // Smoothing mixes in the root's line, as 15 samples against a side's 100 or so.
            assert!(error(Learner::M5p(bagging), bent) < 0.25 * error(Learner::Linear, bent));
            assert!(error(Learner::RepTree(bagging), stepped) < 1.0);
        }
        assert!(error(Learner::ExtraTrees, stepped) < 1.0);
    }
}
