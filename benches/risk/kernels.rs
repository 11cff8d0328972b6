//! Each kernel over a week of slots, against the same arithmetic done one slot at a time.

use std::hint::black_box;
use std::sync::atomic::{Ordering, compiler_fence};

use plimsoll::replay::packing::Trace;
use plimsoll::report::table;
use plimsoll::stats::kernels;

use crate::median;

const CALLS: usize = 1000;

/// The fence costs no instruction. It only keeps the compiler from vectorising the loop by itself.
fn one_at_a_time(first: &[f32], second: &[f32], mut step: impl FnMut(f32, f32)) {
    for (a, b) in first.iter().zip(second) {
        compiler_fence(Ordering::SeqCst);
        step(*a, *b);
    }
}

fn row(name: &str, scalar: impl Fn() -> f32, vector: impl Fn() -> f32) -> [String; 4] {
    assert!((scalar() - vector()).abs() <= 1e-3 * scalar() && scalar() > 0.0, "{name}: the two forms disagree");
    let nanoseconds = |kernel: &dyn Fn() -> f32| {
        median(51, || (0..CALLS).for_each(|_| _ = black_box(kernel()))).as_nanos() as f64 / CALLS as f64
    };
    let (scalar, vector) = (nanoseconds(&scalar), nanoseconds(&vector));
    [name.to_owned(), format!("{scalar:.0} ns"), format!("{vector:.0} ns"), format!("{:.1}x", scalar / vector)]
}

pub fn compare() -> String {
    let trace = Trace::synthetic(1, 61, 7);
    let node: Vec<f32> = trace.usage.iter().map(|row| row[1..].iter().sum()).collect();
    let pod: Vec<f32> = trace.usage.iter().map(|row| row[0]).collect();
    let series = || black_box((&node[..], &pod[..]));
    // A node at the edge of its budget, and the tail of a new pod of two cores.
    let threshold = kernels::level_passed_by(&node, 0.005);
    let tail: Vec<f32> = (0..=200).map(|bin| (1.0 - bin as f32 / 200.0).powi(4)).collect();

    let count = || {
        let mut count = 0;
        one_at_a_time(series().0, series().1, |a, b| count += u32::from(a + b > threshold));
        count as f32
    };
    let convolve = || {
        let mut total = 0.0;
        one_at_a_time(series().0, series().1, |a, b| {
            total += tail[(((threshold - (a + b)) * 0.1 + 1.0) as u32).min(200) as usize]
        });
        total
    };
    let strain = || {
        let (mut total, per_unit) = (0.0, 16_000_f32.recip());
        one_at_a_time(series().0, series().1, |a, b| total += ((a + b + 500.0) * per_unit).powi(8));
        total / node.len() as f32
    };
    table(
        ["KERNEL, 2016 SLOTS", "SCALAR", "VECTOR", "SPEED-UP"],
        [
            row("risk", count, || kernels::count_sum_above(series().0, series().1, threshold) as f32),
            row("risk with a new workload", convolve, || {
                kernels::sum_by_room(series().0, series().1, threshold, 10.0, &tail)
            }),
            row("preference", strain, || kernels::mean_eighth_power(series().0, series().1, 500.0, 16_000.0)),
        ],
    )
}
