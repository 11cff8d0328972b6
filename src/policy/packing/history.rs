//! What one workload has used, slot by slot.

use std::collections::VecDeque;

use fixedbitset::FixedBitSet;

use crate::stats::Compact;
use crate::stats::kernels::{level_passed_by, mean_and_deviation};
use crate::units::{Timescale, Timestamp};

/// A workload's usual peak is the level that it passes for this share of the time.
pub(super) const PEAK_SHARE: f32 = 0.01;
/// The highest slot is remembered for this many windows, so that monthly work is not forgotten.
const RECORD_WEEKS: u64 = 5;
/// Over this long, a new workload passes from its class to its own history.
const NEW_HOURS: usize = 2;

/// What a slot's position stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Alignment {
    /// The time of the week, as for a service.
    Clock,
    /// The time since the pod started, as for a job.
    Age,
}

/// A week of one replica's usage in millicores, with the gaps filled from what is known.
#[derive(Debug, Clone)]
pub struct History {
    scale: Timescale,
    alignment: Alignment,
    series: Vec<Compact>,
    measured: FixedBitSet,
    /// The number of the last slot that had a sample.
    latest: u64,
    slots_seen: usize,
    /// Falling record highs with their slots, at most one a day. The first is the highest still remembered.
    records: VecDeque<(u64, f32)>,
    /// That first one, which is read for every pod whenever a node's margin is worked out.
    record_high: f32,
    /// For a job, the greatest age that its last runs reached, newest first.
    run_lengths: [usize; 3],
    /// Whether the last sample was well above the peak.
    outgrown: bool,
    peak: f32,
    mean: f32,
    deviation: f32,
}

/// The measurements behind a history, independent of any [`Timescale`].
#[derive(Debug, Clone, PartialEq)]
pub struct Remembered {
    /// When the last slot with a sample began.
    pub latest: Timestamp,
    /// How many slots ever had a sample.
    pub slots_seen: usize,
    /// By the clock: from the latest slot backwards. By age: from a pod's start onwards.
    pub samples: Vec<Option<f32>>,
    /// Falling record highs, oldest first.
    pub records: Vec<(Timestamp, f32)>,
}

impl History {
    /// A history with no samples.
    pub fn new(scale: Timescale, alignment: Alignment) -> Self {
        Self {
            scale,
            alignment,
            series: vec![Compact::default(); scale.week()],
            measured: FixedBitSet::with_capacity(scale.week()),
            latest: 0,
            slots_seen: 0,
            records: VecDeque::new(),
            record_high: 0.0,
            run_lengths: [0; 3],
            outgrown: false,
            peak: 0.0,
            mean: 0.0,
            deviation: 0.0,
        }
    }

    /// Records the replicas' mean usage in a slot. Slots must come in order.
    ///
    /// A slot that gets no sample keeps the one from an earlier week, so a gap cannot erase a weekly peak.
    pub fn record(&mut self, slot: u64, usage: f32) {
        self.store(slot, self.scale.index_of(slot), usage);
        self.outgrown = usage > 1.2 * self.peak + 50.0 && slot.is_multiple_of(3);
        if !self.is_settled() || self.slots_seen.is_multiple_of(3 * self.scale.hour()) {
            self.fit();
        }
    }

    /// Records what pods of a job used in a slot, each with its age in slots.
    pub fn record_by_age(&mut self, slot: u64, mut pods: Vec<(usize, f32)>) {
        pods.sort_by_key(|(age, _)| *age);
        let Some(&(oldest, _)) = pods.last() else { return };
        if oldest <= self.run_lengths[0] {
            // A new run. What lies beyond the last few is dropped, or one run that hung would dilute all others.
            let longest = self.run_lengths.into_iter().max().unwrap_or_default();
            self.measured.remove_range((longest + 1).min(self.scale.week())..);
            self.run_lengths.rotate_right(1);
        }
        self.run_lengths[0] = oldest;
        for same_age in pods.chunk_by(|a, b| a.0 == b.0) {
            let usage = same_age.iter().map(|(_, usage)| usage).sum::<f32>() / same_age.len() as f32;
            let index = same_age[0].0 % self.scale.week();
            // A heavier run counts at once; a lighter one only halfway, as it may be the exception.
            let earlier = if self.measured[index] { self.at(index) } else { usage };
            self.store(slot, index, usage.max((usage + earlier) / 2.0));
        }
        self.fit();
    }

    fn store(&mut self, slot: u64, index: usize, usage: f32) {
        self.slots_seen += usize::from(self.slots_seen == 0 || slot > self.latest);
        (self.series[index], self.latest) = (Compact::new(usage), slot);
        self.measured.insert(index);

        let memory = RECORD_WEEKS * self.scale.week() as u64;
        while self.records.front().is_some_and(|(set, _)| set + memory < slot) {
            self.records.pop_front();
        }
        while self.records.back().is_some_and(|(_, record)| *record <= usage) {
            self.records.pop_back();
        }
        if self.records.back().is_none_or(|(set, _)| set + self.scale.day() as u64 <= slot) {
            self.records.push_back((slot, usage));
        }
        self.note_record();
    }

    /// Fills the gaps and works out the summary figures again.
    fn fit(&mut self) {
        if !self.measured.is_full() {
            self.fill_gaps();
        }
        let week = self.week();
        self.peak = level_passed_by(&week, PEAK_SHARE);
        (self.mean, self.deviation) = mean_and_deviation(&week);
    }

    /// Gives a gap a sample from the same time of another day, or else repeats the samples in turn.
    fn fill_gaps(&mut self) {
        let samples: Vec<Compact> = self.measured.ones().map(|index| self.series[index]).collect();
        for ((index, value), sample) in self.series.iter_mut().enumerate().zip(samples.iter().cycle()) {
            *value = if self.measured[index] { *value } else { *sample };
        }
        if self.alignment == Alignment::Age || samples.len() < self.scale.hour() {
            return;
        }
        let (week, day) = (self.scale.week(), self.scale.day());
        let mut same_time = Vec::new();
        for time in 0..day {
            let days = (time..week).step_by(day);
            same_time.clear();
            same_time.extend(days.clone().filter(|index| self.measured[*index]).map(|index| self.series[index]));
            for (gap, sample) in days.filter(|index| !self.measured[*index]).zip(same_time.iter().cycle()) {
                self.series[gap] = *sample;
            }
        }
    }

    /// Expected usage in each slot of the week.
    pub fn series(&self) -> &[Compact] {
        &self.series
    }

    /// The same as plain numbers.
    pub fn week(&self) -> Vec<f32> {
        self.series.iter().map(|usage| (*usage).into()).collect()
    }

    /// Expected usage in one of them.
    pub fn at(&self, index: usize) -> f32 {
        self.series[index].into()
    }

    /// The values that were measured, not filled in.
    pub fn samples(&self) -> impl Iterator<Item = f32> {
        self.measured.ones().map(|index| self.at(index))
    }

    /// Measurements by position: backwards from the latest slot, or onwards from a pod's start.
    pub fn positions(&self) -> impl Iterator<Item = Option<f32>> {
        self.indexes().map(|index| self.measured[index].then(|| self.at(index)))
    }

    /// Where in the series each of those lies.
    fn indexes(&self) -> impl Iterator<Item = usize> + use<> {
        let (week, latest, alignment) = (self.scale.week(), self.scale.index_of(self.latest), self.alignment);
        (0..week).map(move |position| match alignment {
            Alignment::Clock if position > latest => latest + week - position,
            Alignment::Clock => latest - position,
            Alignment::Age => position,
        })
    }

    /// What a position in the series stands for.
    pub fn alignment(&self) -> Alignment {
        self.alignment
    }

    /// The last slot with a sample.
    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// The usual peak: the level passed for 1% of the week.
    pub fn peak(&self) -> f32 {
        self.peak
    }

    /// The highest slot of the last five weeks.
    pub fn record_high(&self) -> f32 {
        self.record_high
    }

    fn note_record(&mut self) {
        self.record_high = self.records.front().map_or(0.0, |(_, record)| *record);
    }

    /// Mean usage.
    pub fn mean(&self) -> f32 {
        self.mean
    }

    /// The standard deviation of usage.
    pub fn deviation(&self) -> f32 {
        self.deviation
    }

    /// Whether there is an hour of samples, the least that a request is sized from.
    pub fn is_established(&self) -> bool {
        self.slots_seen >= self.scale.hour()
    }

    /// How much of the workload is still judged by its class: 1 with no samples, 0 after two hours.
    pub fn newness(&self) -> f32 {
        (1.0 - self.slots_seen as f32 / (NEW_HOURS * self.scale.hour()) as f32).max(0.0)
    }

    /// Whether the last sample changed only its own slot, so that sums over this series can be kept.
    pub fn is_settled(&self) -> bool {
        self.alignment == Alignment::Clock && self.slots_seen > NEW_HOURS * self.scale.hour() && !self.outgrown
    }

    /// 1 with no samples, a half after a day, and an eighth after a week.
    pub fn youth(&self) -> f32 {
        self.scale.day() as f32 / (self.scale.day() + self.slots_seen) as f32
    }

    /// The measurements, for a checkpoint.
    pub fn remember(&self) -> Remembered {
        let mut samples: Vec<_> = self.positions().collect();
        samples.truncate(samples.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        let records = self.records.iter().map(|(slot, record)| (self.scale.start_of(*slot), *record)).collect();
        Remembered { latest: self.scale.start_of(self.latest), slots_seen: self.slots_seen, samples, records }
    }

    /// Rebuilds a history from measurements taken in slots of `slot_millis`, which need not be this scale's.
    pub fn recall(scale: Timescale, alignment: Alignment, saved: &Remembered, slot_millis: u64) -> Self {
        let mut history = Self::new(scale, alignment);
        let own_millis = scale.start_of(1).0;
        history.latest = scale.slot_at(saved.latest);
        history.slots_seen = ((saved.slots_seen as u64).saturating_mul(slot_millis) / own_millis) as usize;
        history.records = saved.records.iter().map(|(set, record)| (scale.slot_at(*set), *record)).collect();
        for (position, index) in history.indexes().enumerate() {
            let span = position as u64 * own_millis..(position as u64 + 1) * own_millis;
            let covered = (span.start / slot_millis) as usize..span.end.div_ceil(slot_millis) as usize;
            if let Some(usage) = covered.map_while(|old| saved.samples.get(old)).flatten().copied().reduce(f32::max) {
                history.series[index] = Compact::new(usage);
                history.measured.insert(index);
            }
        }
        history.run_lengths = [saved.samples.len() * slot_millis as usize / own_millis as usize; 3];
        history.note_record();
        history.fit();
        history
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const SCALE: Timescale = Timescale::STANDARD;

    fn recorded(slots: impl Iterator<Item = u64>, usage: impl Fn(u64) -> f32) -> History {
        let mut history = History::new(SCALE, Alignment::Clock);
        slots.for_each(|slot| history.record(slot, usage(slot)));
        history
    }

    #[test]
    fn unseen_days_repeat_the_same_time_of_day() {
        let busy_at_noon = |slot| if slot % 288 == 144 { 900.0 } else { 100.0 };
        let history = recorded(1000..1288, busy_at_noon);
        assert_eq!(history.week(), (0..2016).map(busy_at_noon).collect::<Vec<_>>());
    }

    #[test]
    fn a_gap_is_never_zero() {
        let history = recorded((0..6).chain(500..506), |_| 300.0);
        assert!(history.week().iter().all(|usage| *usage == 300.0));
        assert_eq!(history.samples().count(), 12);
    }

    #[test]
    fn a_burst_leaves_the_series_after_a_week_and_the_record_after_five() {
        let burst_first = |slot| if slot < 100 { 4000.0 } else { 100.0 };
        let month = recorded(0..4 * 2016, burst_first);
        assert_eq!((month.peak(), month.record_high()), (100.0, 4000.0));
        assert_eq!(recorded(0..6 * 2016, burst_first).record_high(), 100.0);
    }

    #[test]
    fn runs_of_a_job_line_up_by_age_and_repeat() {
        let mut history = History::new(SCALE, Alignment::Age);
        for (slot, age, usage) in [(10, 0, 800.0), (11, 1, 200.0), (707, 0, 400.0), (708, 1, 300.0)] {
            history.record_by_age(slot, vec![(age, usage)]);
        }
        assert_eq!(history.week()[..4], [600.0, 300.0, 600.0, 300.0]);
    }

    #[test]
    fn a_gap_does_not_erase_a_weekly_peak() {
        let is_batch = |slot: u64| (1000..1048).contains(&(slot % 2016));
        let seen = (0..2 * 2016).filter(|slot| *slot < 2016 || !is_batch(*slot));
        assert_eq!(recorded(seen, |slot| if is_batch(slot) { 4000.0 } else { 100.0 }).peak(), 4000.0);
    }

    #[test]
    fn parallel_pods_are_averaged_and_a_run_that_hung_is_forgotten() {
        let mut history = History::new(SCALE, Alignment::Age);
        (0..800).for_each(|age| history.record_by_age(age as u64, vec![(age, 0.0)]));
        (1..=4).for_each(|run| history.record_by_age(run * 1000, vec![(0, 8000.0), (0, 0.0)]));
        assert_eq!((history.mean(), history.samples().count()), (4000.0, 1));
    }

    #[test]
    fn recall_restores_the_series_and_adapts_to_another_slot_length() {
        let history = recorded(5000..5720, |slot| (slot % 97) as f32);
        let same = History::recall(SCALE, Alignment::Clock, &history.remember(), 300_000);
        assert_eq!((same.series(), same.remember()), (history.series(), history.remember()));

        let minutes = Timescale::new(Duration::from_secs(60), Duration::from_secs(7 * 86_400)).unwrap();
        let finer = History::recall(minutes, Alignment::Clock, &history.remember(), 300_000);
        assert_eq!((finer.samples().count(), finer.record_high()), (3600, 96.0));
    }
}
