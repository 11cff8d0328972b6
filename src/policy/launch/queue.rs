//! The pulls that a node has under way. A kubelet takes them in turn, unless it is set to share its bandwidth.

use crate::units::Timestamp;

/// In seconds.
const MOST_OVERDUE: f32 = 60.0;
const GIVEN_UP_AFTER: f32 = 600.0;

/// The pulls, oldest first, each with the seconds that it would still take alone.
#[derive(Debug, Clone)]
pub struct Queue<Image> {
    pulls: Vec<(Image, f32)>,
    since: Timestamp,
    /// Whether they run side by side.
    pub is_parallel: bool,
}

impl<Image> Default for Queue<Image> {
    fn default() -> Self {
        Self { pulls: Vec::new(), since: Timestamp::default(), is_parallel: false }
    }
}

impl<Image: Copy + PartialEq> Queue<Image> {
    /// Less than nothing for one that is overdue.
    fn owed(&self, now: Timestamp) -> impl Iterator<Item = (Image, f32)> + Clone {
        let elapsed = now.since(self.since).as_secs_f32();
        self.pulls.iter().enumerate().map(move |(turn, (image, seconds))| match turn {
            _ if self.is_parallel => (*image, seconds - elapsed / self.pulls.len() as f32),
            0 => (*image, seconds - elapsed),
            _ => (*image, *seconds),
        })
    }

    /// A pull that is overdue is taken to need half as long again as it has overrun, within a bound. Its pod may
    /// be waiting for something else, so in the end it counts for nothing.
    fn remaining(&self, now: Timestamp) -> impl Iterator<Item = (Image, f32)> + Clone {
        let late = |overrun: f32| if overrun < GIVEN_UP_AFTER { (overrun / 2.0).min(MOST_OVERDUE) } else { 0.0 };
        self.owed(now).map(move |(image, owed)| (image, owed.max(late(-owed))))
    }

    /// Adds a pull.
    pub fn push(&mut self, image: Image, seconds: f32, now: Timestamp) {
        (self.pulls, self.since) = (self.owed(now).chain([(image, seconds)]).collect(), now);
    }

    /// Ends one, if it is there.
    pub fn finish(&mut self, image: Image, now: Timestamp) {
        (self.pulls, self.since) = (self.owed(now).filter(|(other, _)| *other != image).collect(), now);
    }

    /// The seconds until all have ended.
    pub fn backlog(&self, now: Timestamp) -> f32 {
        self.remaining(now).map(|(_, seconds)| seconds).sum()
    }

    /// The seconds until this one has; none if it is not there.
    pub fn wait_for(&self, image: Image, now: Timestamp) -> f32 {
        let Some((turn, (_, own))) = self.remaining(now).enumerate().find(|(_, pull)| pull.0 == image) else {
            return 0.0;
        };
        match self.is_parallel {
            true => self.remaining(now).map(|(_, other)| other.min(own)).sum(),
            false => self.remaining(now).take(turn + 1).map(|(_, seconds)| seconds).sum(),
        }
    }

    /// The seconds until a new one would have, which takes this long alone.
    pub fn wait_with(&self, seconds: f32, now: Timestamp) -> f32 {
        let shared = |(_, other): (Image, f32)| if self.is_parallel { other.min(seconds) } else { other };
        seconds + self.remaining(now).map(shared).sum::<f32>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pulls_take_turns_or_share_and_an_overdue_one_looks_longer_for_a_time() {
        for (is_parallel, expected) in [(false, [8.0, 12.0, 14.0]), (true, [12.0, 6.0, 6.0])] {
            let mut queue = Queue { is_parallel, ..Queue::default() };
            queue.push('a', 10.0, Timestamp(0));
            queue.push('b', 4.0, Timestamp(0));
            let now = Timestamp(2000);
            assert_eq!([queue.wait_for('a', now), queue.wait_for('b', now), queue.wait_with(2.0, now)], expected);
        }
        let mut queue = Queue::default();
        [('a', 10.0), ('b', 4.0)].into_iter().for_each(|(image, seconds)| queue.push(image, seconds, Timestamp(0)));
        assert_eq!([70, 500, 700].map(|second| queue.backlog(Timestamp(1000 * second))), [34.0, 64.0, 4.0]);
        queue.finish('a', Timestamp(70_000));
        assert_eq!([queue.wait_for('b', Timestamp(71_000)), queue.wait_for('a', Timestamp(71_000))], [3.0, 0.0]);
    }
}
