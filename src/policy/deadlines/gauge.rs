//! What kubelets have shown of a run so far.

use super::{Inputs, Run};

/// Start times are in whole seconds, so a rate over less than this is mostly rounding.
const SHORTEST_SPAN: f64 = 3.0;
/// A run that never used this share of what it was offered had spare CPU.
const FULL_USE: f64 = 0.7;

/// The readings of one pod, or the mean of those that run side by side.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Gauge {
    /// The seconds from its start that they cover.
    pub seconds: f64,
    /// The core-seconds that it used in that time.
    pub used: f64,
    /// Those that it could have used.
    pub offered: f64,
    /// The cores that it used lately.
    pub rate: f64,
    /// The most that it used between two readings.
    pub peak_rate: f64,
    /// In MiB.
    pub peak_memory: Option<f64>,
}

impl Gauge {
    /// Takes in a running total of core-seconds at some age. `offered` gives the cores that it could have had, from
    /// those that it used.
    pub fn read(&mut self, seconds: f64, used: f64, offered: impl FnOnce(f64) -> f64) {
        let span = seconds - self.seconds;
        if span >= SHORTEST_SPAN && used >= self.used {
            self.rate = (used - self.used) / span;
            self.offered += span * offered(self.rate).max(self.rate);
            (self.seconds, self.used, self.peak_rate) = (seconds, used, self.peak_rate.max(self.rate));
        }
    }

    /// Takes in its memory.
    pub fn read_memory(&mut self, mebibytes: Option<f64>) {
        self.peak_memory = self.peak_memory.into_iter().chain(mebibytes).reduce(f64::max);
    }

    /// Several pods as one, where this many run at a time.
    pub fn of_lanes(pods: &[Self], lanes: u32) -> Self {
        let read = || pods.iter().filter(|pod| pod.seconds > 0.0);
        let sum = |part: fn(&Self) -> f64| read().map(part).sum::<f64>();
        let (count, lanes) = (read().count().max(1) as f64, read().count().clamp(1, lanes.max(1) as usize) as f64);
        Self {
            seconds: sum(|pod| pod.seconds) / lanes,
            used: sum(|pod| pod.used) / lanes,
            offered: sum(|pod| pod.offered) / lanes,
            rate: sum(|pod| pod.rate) / count,
            peak_rate: read().map(|pod| pod.peak_rate).fold(0.0, f64::max),
            peak_memory: pods.iter().filter_map(|pod| pod.peak_memory).reduce(f64::max),
        }
    }

    /// The longer of two records of the same run, with the peaks of both.
    pub fn merged(self, other: Self) -> Self {
        let (mut longer, shorter) = if other.seconds >= self.seconds { (other, self) } else { (self, other) };
        longer.peak_rate = longer.peak_rate.max(shorter.peak_rate);
        longer.read_memory(shorter.peak_memory);
        longer
    }

    /// The core-seconds used by some age; `None` before the first reading.
    pub fn work(&self, seconds: f64) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.used + self.rate * (seconds - self.seconds).max(0.0))
    }

    /// The run that ended after these seconds. Without a reading, it is taken to have had `assumed` cores.
    pub fn run(&self, seconds: f64, inputs: Inputs, assumed: f64) -> Run {
        let (work, offered) = (self.work(seconds), self.offered / self.seconds);
        // Even a job that only waits needs a little, and the law divides by this.
        let cpu = work.map_or(assumed, |work| offered.min(self.peak_rate).max(work / seconds)).max(0.001);
        Run {
            cpu,
            had_spare_cpu: work.is_some() && cpu < FULL_USE * offered,
            inputs,
            seconds,
            core_seconds: work,
            peak_memory: self.peak_memory,
            misses: Default::default(),
        }
    }
}
