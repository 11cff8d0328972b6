//! The inner loops of the risk model, compiled for several instruction sets and chosen at run time.
//!
//! Sums are kept in a fixed number of lanes, so every instruction set gives the same bits.

use std::ops::RangeInclusive;

const LANES: usize = 16;

macro_rules! vectorised {
    ($($function:item)*) => {$(
        #[multiversion::multiversion(targets("x86_64+avx512f+avx512vl+avx512bw+avx512dq", "x86_64+avx2"))]
        $function
    )*};
}

vectorised! {
    /// Counts the slots in which two series together pass a threshold.
    pub fn count_sum_above(first: &[f32], second: &[f32], threshold: f32) -> u32 {
        first.iter().zip(second).map(|(a, b)| u32::from(a + b > threshold)).sum()
    }

    /// Counts the values above a threshold.
    pub fn count_above(values: &[f32], threshold: f32) -> u32 {
        values.iter().map(|value| u32::from(*value > threshold)).sum()
    }

    /// Adds up `table[(threshold - first - second) / width + 1]` over the slots, holding the index to the table.
    ///
    /// The table's last entry must be zero: runs of slots that all reach it are skipped.
    pub fn sum_by_room(first: &[f32], second: &[f32], threshold: f32, width: f32, table: &[f32]) -> f32 {
        let (last, per_width) = (table.len() - 1, width.recip());
        let place = |a: f32, b: f32| {
            let place = ((threshold - (a + b)) * per_width + 1.0).floor().min(last as f32).max(0.0);
            // A cast would not vectorise. Adding 2^23 leaves a whole number in the low bits of a float.
            (place + 8_388_608.0).to_bits() & 0x7f_ffff
        };
        let look_up = |place: u32| table[(place as usize).min(last)];
        let ((runs_a, rest_a), (runs_b, rest_b)) = (first.as_chunks::<LANES>(), second.as_chunks::<LANES>());
        let mut lanes = [0.0; LANES];
        for (a, b) in runs_a.iter().zip(runs_b) {
            let mut places = [0; LANES];
            for lane in 0..LANES {
                places[lane] = place(a[lane], b[lane]);
            }
            if places != [last as u32; LANES] {
                for lane in 0..LANES {
                    lanes[lane] += look_up(places[lane]);
                }
            }
        }
        lanes.iter().sum::<f32>() + rest_a.iter().zip(rest_b).map(|(a, b)| look_up(place(*a, *b))).sum::<f32>()
    }

    /// Adds `scale` times a series, held within bounds, to a total.
    pub fn add_scaled<T: Copy + Into<f32>>(total: &mut [f32], series: &[T], scale: f32, bounds: RangeInclusive<f32>) {
        let (least, most) = bounds.into_inner();
        for (sum, value) in total.iter_mut().zip(series) {
            *sum += (scale * (*value).into()).min(most).max(least);
        }
    }

    /// The mean of `((first + second + offset) / unit)` to the eighth power.
    pub fn mean_eighth_power(first: &[f32], second: &[f32], offset: f32, unit: f32) -> f32 {
        let per_unit = unit.recip();
        mean_of(first, second, |a, b| {
            let share = (a + b + offset) * per_unit;
            let fourth = (share * share) * (share * share);
            fourth * fourth
        })
    }

    /// The mean and the standard deviation.
    pub fn mean_and_deviation(values: &[f32]) -> (f32, f32) {
        let mean = mean_of(values, values, |value, _| value);
        (mean, mean_of(values, values, |value, _| (value - mean) * (value - mean)).sqrt())
    }

    /// The greatest of some non-negative values.
    pub fn greatest(values: &[f32]) -> f32 {
        // Non-negative floats order like their bits, and integer maxima vectorise.
        f32::from_bits(values.iter().map(|value| value.to_bits() & 0x7fff_ffff).fold(0, u32::max))
    }
}

#[inline(always)]
fn mean_of(first: &[f32], second: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((runs_a, rest_a), (runs_b, rest_b)) = (first.as_chunks::<LANES>(), second.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in runs_a.iter().zip(runs_b) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane], b[lane]);
        }
    }
    let rest: f32 = rest_a.iter().zip(rest_b).map(|(a, b)| term(*a, *b)).sum();
    (lanes.iter().sum::<f32>() + rest) / first.len().max(1) as f32
}

/// The level that at most `share` of some non-negative values pass, up to a thousandth of the greatest too high.
pub fn level_passed_by(values: &[f32], share: f32) -> f32 {
    let allowed = (values.len() as f32 * share) as u32;
    let (mut low, mut high) = (0.0, greatest(values));
    // Bisection by counting needs no copy, and beats selection once the counting is vectorised.
    for _ in 0..10 {
        let middle = (low + high) / 2.0;
        if count_above(values, middle) > allowed { low = middle } else { high = middle }
    }
    high
}
