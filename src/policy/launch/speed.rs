//! How long a pull takes, trained by the OABF paper's search for the least mean absolute scaled error.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

const REMEMBERED: usize = 200;
/// After the first few pulls, one in this many starts a search.
const PULLS_PER_SEARCH: usize = 10;
/// The search ends at this error, or after this many rounds.
const GOOD_ENOUGH: f32 = 0.01;
const MOST_ROUNDS: usize = 40;
/// Below this, a coefficient could not find its way up again within those rounds.
const LEAST_COEFFICIENT: f32 = 1e-4;

/// The time of a pull.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Speed {
    /// The seconds that it takes with nothing to fetch.
    pub overhead: f32,
    /// The seconds for each megabyte, unpacking included.
    pub per_megabyte: f32,
}

impl Default for Speed {
    fn default() -> Self {
        Self { overhead: 0.5, per_megabyte: 0.03 }
    }
}

impl Speed {
    /// The seconds for these bytes.
    pub fn seconds(self, bytes: f32) -> f32 {
        self.overhead + self.per_megabyte * bytes / 1e6
    }
}

/// The mean error of some predictions, over that of repeating the value before. `None` if the values never change.
pub fn mase(predicted_and_actual: impl Iterator<Item = (f32, f32)>) -> Option<f32> {
    let (mut errors, mut steps, mut count, mut last) = (0.0, 0.0, 0.0, None);
    for (predicted, actual) in predicted_and_actual {
        errors += (predicted - actual).abs();
        steps += last.replace(actual).map_or(0.0, |last: f32| (actual - last).abs());
        count += 1.0;
    }
    (steps > 0.0).then(|| (errors / count) / (steps / (count - 1.0)))
}

/// One round of the paper's search. From 0.032 it tries 0.021 to 0.039, in steps of 0.001.
fn search(from: f32, error: impl Fn(f32) -> f32) -> f32 {
    let step = libm::exp10f(libm::floorf(libm::log10f(from) + 1e-4) - 1.0);
    let rounded = (from / step / 10.0).round() * 10.0;
    let tried = (-9..=9).map(|offset| ((rounded + offset as f32) * step).max(LEAST_COEFFICIENT));
    let (least, best) = tried.map(|value| (error(value), value)).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    // Rounding must not move a coefficient about which the pulls say nothing.
    if least < 0.999 * error(from) { best } else { from }
}

/// The latest pulls, and the speed that fits them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trainer {
    speed: Speed,
    /// Bytes and seconds.
    pulls: VecDeque<(f32, f32)>,
    count: usize,
}

impl Trainer {
    /// The speed.
    pub fn speed(&self) -> Speed {
        self.speed
    }

    /// How many pulls it has seen.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Takes in a pull.
    pub fn add(&mut self, bytes: f32, seconds: f32) {
        self.pulls.drain(..self.pulls.len().saturating_sub(REMEMBERED - 1));
        self.pulls.push_back((bytes, seconds));
        self.count += 1;
        if self.count <= 2 * PULLS_PER_SEARCH || self.count.is_multiple_of(PULLS_PER_SEARCH) {
            self.train();
        }
    }

    /// The scaled error of that speed on the latest pulls.
    pub fn mase(&self) -> Option<f32> {
        mase(self.pulls.iter().map(|(bytes, seconds)| (self.speed.seconds(*bytes), *seconds)))
    }

    fn train(&mut self) {
        // The scale is the same for every candidate, so while there is none the plain error serves.
        let error = |speed: Speed| {
            let pairs = self.pulls.iter().map(|(bytes, seconds)| (speed.seconds(*bytes), *seconds));
            mase(pairs.clone()).unwrap_or_else(|| pairs.map(|(predicted, actual)| (predicted - actual).abs()).sum())
        };
        let sum = |power| self.pulls.iter().map(|(bytes, _)| (bytes / 1e6).powi(power)).sum::<f32>();
        let (mut speed, typical_megabytes) = (self.speed, (sum(2) / sum(1).max(1e-3)).max(1e-3));
        let sizes = || self.pulls.iter().map(|(bytes, _)| *bytes);
        let sizes_differ = sizes().fold(0.0, f32::max) >= 2.0 * sizes().fold(f32::INFINITY, f32::min);
        for _ in 0..MOST_ROUNDS {
            let earlier = speed;
            speed.per_megabyte = search(speed.per_megabyte, |per_megabyte| error(Speed { per_megabyte, ..speed }));
            // Pulls of about one size cannot tell the two apart. So the overhead comes second, and leaves a typical
            // pull's time as it is.
            if speed == earlier && sizes_differ {
                let with = |overhead: f32| {
                    let per_megabyte = earlier.per_megabyte + (earlier.overhead - overhead) / typical_megabytes;
                    Speed { overhead, per_megabyte: per_megabyte.max(LEAST_COEFFICIENT) }
                };
                speed = with(search(speed.overhead, |overhead| error(with(overhead))));
            }
            if speed == earlier || error(speed) < GOOD_ENOUGH {
                break;
            }
        }
        self.speed = speed;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn a_round_of_the_search_is_the_paper_s_example() {
        let tried = RefCell::new(Vec::new());
        let best = search(0.032, |value| {
            tried.borrow_mut().push((value * 1000.0).round() as u32);
            (value - 0.0331).abs()
        });
        assert_eq!(tried.borrow()[..19], (21..=39).collect::<Vec<_>>());
        assert!((best - 0.033).abs() < 1e-6);
    }

    #[test]
    fn training_finds_a_speed_that_is_decades_away_and_ignores_a_stray_pull() {
        for truth in [Speed { overhead: 2.0, per_megabyte: 0.4 }, Speed { overhead: 0.2, per_megabyte: 0.002 }] {
            let mut trainer = Trainer::default();
            for pull in 0..60_u16 {
                let bytes = f32::from(pull * 37 % 50).powi(2) * 2e5;
                trainer.add(bytes, if pull == 30 { 900.0 } else { truth.seconds(bytes) });
            }
            let off = [1e7, 5e8].map(|bytes| (trainer.speed().seconds(bytes) / truth.seconds(bytes) - 1.0).abs());
            assert!(off[0] < 0.1 && off[1] < 0.05, "{:?} for {truth:?}", trainer.speed());
        }
    }

    #[test]
    fn slow_pulls_of_one_size_are_put_down_to_speed() {
        // One from a faster registry must not teach that bytes cost nothing.
        for stray in [None, Some((19e6, 0.7))] {
            let mut trainer = Trainer::default();
            let slow = [8.4, 8.6, 8.5, 8.3].map(|seconds| (17e6, seconds));
            stray.into_iter().chain(slow).for_each(|(bytes, seconds)| trainer.add(bytes, seconds));
            let speed = trainer.speed();
            assert!(speed.overhead < 1.0 && (speed.seconds(17e6) - 8.45).abs() < 0.2, "{speed:?}");
        }
    }

    #[test]
    fn the_scaled_error_is_one_for_steps_as_large_as_the_errors() {
        assert_eq!(mase([(3.0, 1.0), (1.0, 3.0), (3.0, 5.0)].into_iter()), Some(1.0));
        assert_eq!(mase([(3.0, 1.0), (3.0, 1.0)].into_iter()), None);
    }
}
