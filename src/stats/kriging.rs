//! Interpolation from the nearest points, as a Gaussian process with a Matérn kernel of order 3/2.

use smartcore::linalg::basic::arrays::{Array, Array2};
use smartcore::linalg::basic::matrix::DenseMatrix;
use smartcore::linalg::traits::cholesky::CholeskyDecomposable;

use super::dot;

/// The cost grows with the cube of this, and farther points add little.
const NEIGHBOURS: usize = 24;
/// The share of a value's variance that even the same point does not repeat.
const NOISE: f64 = 0.02;

fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

fn likeness(distance: f64) -> f64 {
    (1.0 + distance) * libm::exp(-distance)
}

/// The value at a point, from the values at others. It fades to zero a few units away from them all.
pub fn krige(points: &[Vec<f64>], values: &[f64], query: &[f64]) -> Option<f64> {
    let mut nearest: Vec<_> =
        points.iter().zip(values).rev().map(|(at, value)| (distance(at, query), at, *value)).collect();
    nearest.sort_by(|a, b| a.0.total_cmp(&b.0));
    nearest.truncate(NEIGHBOURS);
    let size = nearest.len();
    let mut kernel = vec![1.0 + NOISE; size * size];
    for (a, b) in (0..size).flat_map(|a| (0..a).map(move |b| (a, b))) {
        let likeness = likeness(distance(nearest[a].1, nearest[b].1));
        (kernel[a * size + b], kernel[b * size + a]) = (likeness, likeness);
    }
    let (to_query, values): (Vec<f64>, Vec<f64>) =
        nearest.iter().map(|(far, _, value)| (likeness(*far), value)).unzip();
    let weights =
        DenseMatrix::new(size, size, kernel, true).ok()?.cholesky_solve_mut(DenseMatrix::from_column(&to_query));
    Some(dot(&weights.ok()?.iterator(0).copied().collect::<Vec<_>>(), &values))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_curve_and_fades_beyond_it() {
        let points: Vec<_> = (0..60).map(|at| vec![f64::from(at) / 10.0]).collect();
        let values: Vec<_> = points.iter().map(|at| at[0].sin()).collect();
        assert!((krige(&points, &values, &[1.55]).unwrap() - 1.55_f64.sin()).abs() < 0.02);
        assert!(krige(&points, &values, &[20.0]).unwrap().abs() < 0.01);
    }
}
