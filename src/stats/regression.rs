//! Weighted ridge regression that is factorised once, and then fits many outcomes.

use smartcore::linalg::basic::arrays::{Array, Array2};
use smartcore::linalg::basic::matrix::DenseMatrix;
use smartcore::linalg::traits::cholesky::CholeskyDecomposable;

/// The sum of products.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// A linear function.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Line {
    /// Its value at the origin.
    pub intercept: f64,
    /// One for each column.
    pub slopes: Vec<f64>,
}

impl Line {
    /// Its value for a row.
    pub fn at(&self, row: &[f64]) -> f64 {
        self.intercept + dot(&self.slopes, row)
    }
}

/// The inputs of a regression.
#[derive(Debug, Clone)]
pub struct Design {
    weights: Vec<f64>,
    total: f64,
    centre: Vec<f64>,
    /// Each column, centred and weighted.
    columns: Vec<Vec<f64>>,
    /// The inverse of the penalised products of the columns.
    inverse: Vec<Vec<f64>>,
}

impl Design {
    /// Each row has a weight, and each column a penalty on its slope. The intercept is free.
    pub fn new(rows: &[Vec<f64>], weights: Vec<f64>, penalties: &[f64]) -> Option<Self> {
        let (total, size) = (weights.iter().sum::<f64>(), penalties.len());
        let mut centred: Vec<Vec<f64>> = (0..size).map(|at| rows.iter().map(|row| row[at]).collect()).collect();
        let centre: Vec<f64> = centred.iter().map(|column| dot(column, &weights) / total).collect();
        centred.iter_mut().zip(&centre).for_each(|(column, mean)| column.iter_mut().for_each(|it| *it -= mean));
        let weighted = |column: &Vec<f64>| column.iter().zip(&weights).map(|(it, weight)| it * weight).collect();
        let columns: Vec<Vec<f64>> = centred.iter().map(weighted).collect();
        let mut products = vec![0.0; size * size];
        for (a, b) in (0..size).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            let product = dot(&columns[a], &centred[b]) + if a == b { penalties[a] } else { 0.0 };
            (products[a * size + b], products[b * size + a]) = (product, product);
        }
        let mut inverse = Vec::new();
        if size > 0 {
            let products = DenseMatrix::new(size, size, products, true).ok()?;
            let solved = products.cholesky_solve_mut(DenseMatrix::eye(size)).ok()?;
            inverse.extend((0..size).map(|a| (0..size).map(|b| *solved.get((a, b))).collect::<Vec<f64>>()));
        }
        Some(Self { weights, total, centre, columns, inverse })
    }

    /// The best line through one outcome for each row, and its weighted sum of squares with the penalties.
    pub fn fit(&self, outcomes: &[f64]) -> (Line, f64) {
        let mean = dot(outcomes, &self.weights) / self.total;
        let moments: Vec<f64> = self.columns.iter().map(|column| dot(column, outcomes)).collect();
        let slopes: Vec<f64> = self.inverse.iter().map(|row| dot(row, &moments)).collect();
        let squares: f64 = outcomes.iter().zip(&self.weights).map(|(it, weight)| weight * (it - mean).powi(2)).sum();
        let loss = (squares - dot(&slopes, &moments)).max(0.0);
        (Line { intercept: mean - dot(&slopes, &self.centre), slopes }, loss)
    }

    /// The variance of a fitted line at a row, as a multiple of that of one outcome.
    pub fn leverage(&self, row: &[f64]) -> f64 {
        let centred: Vec<f64> = row.iter().zip(&self.centre).map(|(it, mean)| it - mean).collect();
        1.0 / self.total + self.inverse.iter().zip(&centred).map(|(row, own)| own * dot(row, &centred)).sum::<f64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_a_plane_and_doubts_it_far_away() {
        let rows: Vec<_> = (0..20).map(|at| vec![f64::from(at), f64::from(at % 3)]).collect();
        let design = Design::new(&rows, vec![1.0; 20], &[1e-9; 2]).unwrap();
        let (line, loss) = design.fit(&rows.iter().map(|row| 5.0 + 2.0 * row[0] - row[1]).collect::<Vec<_>>());
        assert!((line.at(&[100.0, 7.0]) - 198.0).abs() < 1e-6 && loss < 1e-6, "{line:?}");
        assert!(design.leverage(&[100.0, 1.0]) > 100.0 * design.leverage(&[10.0, 1.0]));
    }
}
