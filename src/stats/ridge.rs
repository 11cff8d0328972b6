//! Linear regression that learns one sample at a time, and forgets.

use serde::{Deserialize, Serialize};
use smartcore::linalg::basic::arrays::{Array, Array2};
use smartcore::linalg::basic::matrix::DenseMatrix;
use smartcore::linalg::traits::cholesky::CholeskyDecomposable;

use super::Average;

/// Each weight's penalty, as a share of its feature's own variation.
const PENALTY: f64 = 0.003;
/// As if this many typical samples had shown every weight to be zero. Without them the first few would fit wildly.
const DOUBTED_SAMPLES: f64 = 40.0;

/// Ridge regression through the origin, for features in the outcome's own unit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ridge {
    /// Sums of each feature times each other, row by row.
    products: Vec<f64>,
    /// Sums of each feature times the outcome.
    moments: Vec<f64>,
    weights: Vec<f64>,
    outcome_squares: Average,
}

impl Ridge {
    /// A regression that predicts zero.
    pub fn new(features: usize) -> Self {
        let zeros = vec![0.0; features];
        Self {
            products: vec![0.0; features * features],
            moments: zeros.clone(),
            weights: zeros,
            outcome_squares: Average::default(),
        }
    }

    /// Takes in a sample, remembering about `span` of them. The weights change at the next [`Ridge::solve`].
    pub fn add(&mut self, features: &[f64], outcome: f64, span: f64) {
        let kept = 1.0 - 1.0 / span;
        let rows = self.products.chunks_mut(features.len()).zip(&mut self.moments);
        for ((row, moment), feature) in rows.zip(features) {
            row.iter_mut().zip(features).for_each(|(sum, other)| *sum = kept * *sum + feature * other);
            *moment = kept * *moment + feature * outcome;
        }
        self.outcome_squares.add(outcome * outcome, span);
    }

    /// Brings the weights up to date.
    pub fn solve(&mut self) {
        let size = self.weights.len();
        let largest = self.products.iter().copied().fold(0.0, f64::max);
        if largest < 1e-100 {
            return self.weights.fill(0.0);
        }
        let mut products = self.products.clone();
        for own in products.iter_mut().step_by(size + 1) {
            *own += *own * PENALTY + DOUBTED_SAMPLES * self.outcome_squares.or_zero() + 1e-7 * largest;
        }
        let moments = DenseMatrix::from_column(&self.moments);
        let products = DenseMatrix::new(size, size, products, true);
        if let Ok(weights) = products.and_then(|products| products.cholesky_solve_mut(moments)) {
            self.weights = weights.iterator(0).copied().collect();
        }
    }

    /// The expected outcome.
    pub fn predict(&self, features: &[f64]) -> f64 {
        super::dot(features, &self.weights)
    }
}
