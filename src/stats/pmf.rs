//! Discrete distributions of CPU usage, and their convolution.

use super::kernels::{add_scaled, count_sum_above, sum_by_room};

/// Rounds up, but not for the error that floating point leaves on a whole number.
fn rounded_up(value: f32) -> usize {
    (value + 0.999) as u32 as usize
}

/// How often usage takes each whole percentage of its range.
#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    chances: [f32; Shape::STEPS + 1],
    reach: f32,
}

impl Shape {
    const STEPS: usize = 100;

    /// Always the full size.
    pub fn full() -> Self {
        let mut chances = [0.0; Self::STEPS + 1];
        chances[Self::STEPS] = 1.0;
        Self { chances, reach: 1.0 }
    }

    /// The distribution of these multiples of some unit, each rounded up and held to `reach`. `None` if there are none.
    pub fn of(multiples: impl IntoIterator<Item = f32>, reach: f32) -> Option<Self> {
        let (mut counts, steps_per_unit) = ([0_u32; Self::STEPS + 1], Self::STEPS as f32 / reach);
        multiples.into_iter().for_each(|multiple| counts[rounded_up(multiple * steps_per_unit).min(Self::STEPS)] += 1);
        let total: u32 = counts.iter().sum();
        (total > 0).then(|| Self { chances: counts.map(|count| count as f32 / total as f32), reach })
    }

    /// The top of the range, in the units that it was made from.
    pub fn reach(&self) -> f32 {
        self.reach
    }

    /// Each share of the range that occurs, with its chance.
    pub fn outcomes(&self) -> impl Iterator<Item = (f32, f32)> {
        let occurring = self.chances.iter().enumerate().filter(|(_, chance)| **chance > 0.0);
        occurring.map(|(step, chance)| (step as f32 / Self::STEPS as f32, *chance))
    }
}

/// A probability mass function over multiples of [`Pmf::BIN`].
#[derive(Debug, Clone, PartialEq)]
pub struct Pmf(Vec<f32>);

impl Default for Pmf {
    /// Always zero.
    fn default() -> Self {
        Self(vec![1.0])
    }
}

impl Pmf {
    /// The width of a bin in millicores: a hundredth of a core, as in Audible.
    pub const BIN: f32 = 10.0;

    /// The distribution of this plus an independent `size` times `shape`, rounded up to whole bins.
    ///
    /// Sums beyond `most` are gathered in the first bin past it, which bounds the work.
    pub fn convolved(&self, shape: &Shape, size: f32, most: f32) -> Self {
        let overflow = (most / Self::BIN) as usize + 1;
        let bins = |amount: f32| rounded_up(amount / Self::BIN).min(overflow);
        let mut sum = vec![0.0; self.0.len() + bins(size)];
        for (share, chance) in shape.outcomes() {
            add_scaled(&mut sum[bins(share * size)..], &self.0, chance, 0.0..=1.0);
        }
        if sum.len() > overflow {
            sum[overflow] = sum[overflow..].iter().sum();
            sum.truncate(overflow + 1);
        }
        Self(sum)
    }

    /// The chance of each bin, from zero upwards.
    pub fn chances(&self) -> &[f32] {
        &self.0
    }

    /// The chance of passing each level.
    pub fn survival(&self) -> Survival {
        let mut table = vec![0.0; self.0.len() + 1];
        let mut beyond = 0.0;
        for (entry, chance) in table.iter_mut().zip(&self.0).rev() {
            beyond += chance;
            *entry = beyond;
        }
        table[0] = 1.0;
        Survival(table)
    }
}

/// A distribution's tail. Entry `n` is the chance of reaching bin `n`; the last entry is zero.
#[derive(Debug, Clone, PartialEq)]
pub struct Survival(Vec<f32>);

impl Survival {
    /// A level that no draw reaches.
    pub fn bound(&self) -> f32 {
        self.0.len() as f32 * Pmf::BIN
    }

    /// The expected number of slots in which two series plus a draw from this distribution pass a threshold.
    pub fn slots_above(&self, first: &[f32], second: &[f32], threshold: f32) -> f32 {
        let always_zero = self.0.len() == 2;
        if always_zero {
            count_sum_above(first, second, threshold) as f32
        } else {
            sum_by_room(first, second, threshold, Pmf::BIN, &self.0)
        }
    }
}
