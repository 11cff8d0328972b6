//! Keeping changes few. A pod keeps what it has until it is really short, or another pod needs it.

use std::collections::BinaryHeap;

/// Where a pod stands, in millicores.
#[derive(Debug, Clone, Copy)]
pub struct Standing {
    /// What it has.
    pub now: u64,
    /// What a fresh division would give it.
    pub target: u64,
    /// What it needs.
    pub need: u64,
}

impl Standing {
    /// By 4% of what it needs and could have, or by 30% of its target.
    fn is_short(self) -> bool {
        100 * self.now < 96 * self.need.min(self.target) || 10 * (self.now + 10) < 7 * self.target
    }
}

/// What each pod should have. If the targets fit the capacity, so does this.
pub fn damp(capacity: u64, pods: &[Standing]) -> Vec<u64> {
    let mut amounts: Vec<u64> = pods.iter().map(|pod| if pod.is_short() { pod.target } else { pod.now }).collect();
    let mut excess = amounts.iter().sum::<u64>().saturating_sub(capacity);
    if excess > 0 {
        // The largest surpluses go first, so that the fewest pods are cut.
        let surplus =
            |(at, (pod, amount)): (usize, (&Standing, &u64))| (*amount > pod.target).then(|| (amount - pod.target, at));
        let mut surpluses: BinaryHeap<_> = pods.iter().zip(&amounts).enumerate().filter_map(surplus).collect();
        while let Some((surplus, at)) = surpluses.pop().filter(|_| excess > 0) {
            (amounts[at], excess) = (pods[at].target, excess.saturating_sub(surplus));
        }
    }
    amounts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_shortfall_moves_anything_and_the_largest_surplus_pays_for_it() {
        let damped =
            |pods: [(u64, u64, u64); 3]| damp(3000, &pods.map(|(now, target, need)| Standing { now, target, need }));
        assert_eq!(damped([(1000, 1200, 900), (1000, 900, 100), (1000, 900, 100)]), [1000, 1000, 1000]);
        assert_eq!(damped([(1000, 1010, 5000), (1000, 995, 5000), (1000, 995, 5000)]), [1000, 1000, 1000]);
        assert_eq!(damped([(500, 1200, 1200), (500, 800, 100), (2000, 1000, 100)]), [1200, 800, 1000]);
        assert_eq!(damped([(900, 1200, 1200), (700, 650, 100), (1200, 1050, 100)]), [1200, 700, 1050]);
    }
}
