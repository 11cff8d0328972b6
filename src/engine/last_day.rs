//! A node's total usage over the last day.

use std::collections::VecDeque;

/// One figure for each slot that was observed.
#[derive(Debug, Default)]
pub(super) struct LastDay {
    latest: u64,
    /// From that slot backwards, with NaN for those that were not observed.
    usage: VecDeque<f32>,
}

impl LastDay {
    /// Moves on to a slot, and forgets all that is `day` slots older.
    pub fn record(&mut self, slot: u64, usage: Option<f32>, day: usize) {
        let passed = slot.saturating_sub(self.latest).min(day as u64) as usize;
        self.usage.truncate(day - passed);
        // Doubling would leave almost half of it unused.
        self.usage.reserve_exact(day - self.usage.len());
        (0..passed.max(self.usage.is_empty().into())).for_each(|_| self.usage.push_front(f32::NAN));
        (self.latest, self.usage[0]) = (self.latest.max(slot), self.usage[0].max(usage.unwrap_or(f32::NAN)));
    }

    /// The observed slots with their usage, oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, f32)> {
        let observed = self.usage.iter().enumerate().rev().filter(|(_, usage)| !usage.is_nan());
        observed.map(|(age, usage)| (self.latest - age as u64, *usage))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_left_out_and_a_slot_is_forgotten_after_a_day() {
        let mut day = LastDay::default();
        let mut after = |slot, usage| {
            day.record(slot, usage, 4);
            Vec::from_iter(day.iter())
        };
        assert_eq!(after(0, Some(1.0)), [(0, 1.0)]);
        assert_eq!(after(2, Some(3.0)), [(0, 1.0), (2, 3.0)]);
        assert_eq!(after(2, Some(2.0)), [(0, 1.0), (2, 3.0)]);
        assert_eq!(after(4, None), [(2, 3.0)]);
        assert_eq!(after(900, Some(5.0)), [(900, 5.0)]);
    }
}
