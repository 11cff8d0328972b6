//! In a large cluster, the few nodes that are worth the scheduler's scoring.

use rustc_hash::FxHashMap;

/// A scheduler names every node that fits up to this many, and all of those are judged.
pub const FEW_NODES: usize = 100;
/// Scoring costs the scheduler more than all else, so it gets only this many of the best,
const BEST: usize = 32;
/// and this many of each kind of node that its own scores can tell apart.
const OF_EACH_KIND: u32 = 2;
/// Other pods move the scheduler's place among the nodes, so samples overlap. This many rounds miss one node in twenty.
const ROUNDS: usize = 3;

/// Picks among nodes that come best first, each with its kind. A node is judged only if it is needed.
pub fn pick<N: Copy>(ranked: impl Iterator<Item = (N, u64)>, mut accepts: impl FnMut(N) -> bool) -> Vec<N> {
    let (mut picked, mut of_kind) = (Vec::with_capacity(2 * BEST), FxHashMap::<u64, u32>::default());
    for (node, kind) in ranked {
        let alike = of_kind.entry(kind).or_default();
        if (picked.len() < BEST || *alike < OF_EACH_KIND) && accepts(node) {
            picked.push(node);
            *alike += 1;
        }
    }
    picked
}

/// How many samples it takes to see a cluster; `None` if so few nodes were named that they are all that fit.
pub fn samples_needed(named: usize, nodes: usize) -> Option<usize> {
    // The kube-scheduler's default share. It may know of a few nodes fewer.
    let sample = (nodes * 50_usize.saturating_sub(nodes / 125).max(5) / 100 * 9 / 10).max(FEW_NODES);
    (sample..nodes).contains(&named).then(|| ROUNDS * nodes.div_ceil(named))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_keeps_its_best_two_that_accept_and_no_other_node_is_judged() {
        let (ranked, mut judged) = ((0..500).map(|node| (node, u64::from(node >= 400))), 0);
        let picked = pick(ranked, |node| {
            judged += 1;
            node % 400 != 0
        });
        assert_eq!((picked, judged), (Vec::from_iter((1..=32).chain([401, 402])), 36));
    }

    #[test]
    fn only_a_list_as_long_as_the_scheduler_s_sample_may_have_more_behind_it() {
        let calls = [(100, 100), (99, 130), (100, 130), (420, 1000), (200, 5000), (500, 5000), (5000, 5000)];
        let expected = [None, None, Some(6), Some(9), None, Some(30), None];
        assert_eq!(calls.map(|(named, nodes)| samples_needed(named, nodes)), expected);
    }
}
