//! The one score that the scheduler gets, from 1 to 10: launch time beside packing, or beside spreading.

use crate::policy::packing::{Preference, contenders, scores};

/// For a packed pod, one step of the packing score is worth this many seconds.
const SECONDS_PER_STEP: f32 = 5.0;
/// Packing gives this or more to the nodes that stay in use.
const IN_USE: u8 = 8;
/// Launch time takes such a node no lower, so that it stays well ahead of those that should drain.
const LEAST_IN_USE: f32 = 5.0;
/// What each pod of the same workload on a node costs, in seconds.
const PER_SIBLING: f32 = 0.5;
/// What having most of a release does. It is more than a new release takes to pull where an old one is.
const OF_MOST_REPLICAS: f32 = 5.0;
/// What each other pod does. A new image is worth most where there is room for the replicas that will follow it.
const PER_POD: f32 = 0.01;
const PER_POD_IF_PULLING: f32 = 0.35;

/// A node that has passed the filter.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Offer {
    /// The seconds until the pod's images are there.
    pub pulling: f32,
    /// The seconds that starting it then takes.
    pub starting: f32,
    /// The replicas of the same release that it has.
    pub replicas: u32,
    /// The same, with those of the workload's other releases.
    pub siblings: u32,
    /// All of its pods.
    pub pods: u32,
}

/// How many pods a release has on all nodes, and its workload.
#[derive(Debug, Clone, Copy, Default)]
pub struct Placed {
    /// Of the release.
    pub replicas: u32,
    /// Of the workload.
    pub siblings: u32,
}

/// Each node's cost. One that has over half of the release costs more, and if it has over half of the workload too, as
/// much as the worst. In a rollout the old pods are still spread, so there a cold pull is not worth it.
fn costs(nodes: &[Offer], placed: Placed, cost: impl Fn(&Offer) -> f32) -> impl Iterator<Item = f32> {
    let worst = nodes.iter().map(&cost).fold(0.0, f32::max);
    nodes.iter().map(move |node| match (2 * node.replicas > placed.replicas, 2 * node.siblings > placed.siblings) {
        (true, true) => worst,
        (true, false) => worst.min(cost(node) + OF_MOST_REPLICAS),
        (false, _) => cost(node),
    })
}

fn least(costs: impl Iterator<Item = f32>) -> f32 {
    costs.fold(f32::INFINITY, f32::min)
}

/// Reorders the nodes that packing keeps in use. Launch time keeps no other from draining.
///
/// Replicas burst together, and the nodes that have their image are those that have them. So only packing's
/// contenders gain by what they hold, and only while they have no pod of the workload.
pub fn beside_packing(preferences: &[Preference], nodes: &[Offer], placed: Placed) -> Vec<u8> {
    let (packing, coldest) = (scores(preferences), nodes.iter().map(|node| node.pulling).fold(0.0, f32::max));
    let counted = |(node, contends): (&Offer, bool)| Offer {
        pulling: if contends && node.siblings == 0 { node.pulling } else { coldest },
        ..*node
    };
    let nodes: Vec<_> = nodes.iter().zip(contenders(preferences)).map(counted).collect();
    let cost = |(score, time): (&u8, f32)| (*score >= IN_USE).then(|| f32::from(10 - score) + time / SECONDS_PER_STEP);
    let costs: Vec<_> =
        packing.iter().zip(costs(&nodes, placed, |node| node.pulling + node.starting)).map(cost).collect();
    let best = least(costs.iter().flatten().copied());
    // Only the best get 10, so that no tie is left to chance.
    let score =
        |cost: f32| if cost == best { 10 } else { (10.0 - (cost - best).round()).clamp(LEAST_IN_USE, 9.0) as u8 };
    costs.iter().zip(packing).map(|(cost, packing)| cost.map_or(packing, score)).collect()
}

/// For a pod that is not packed: the soonest start, and otherwise the fewest replicas and pods.
pub fn beside_spreading(nodes: &[Offer], placed: Placed) -> Vec<u8> {
    let cost = |node: &Offer| {
        let per_pod = if node.pulling > 0.0 { PER_POD_IF_PULLING } else { PER_POD };
        node.pulling + node.starting + per_pod * node.pods as f32
    };
    let with_siblings =
        nodes.iter().zip(costs(nodes, placed, cost)).map(|(node, cost)| cost + PER_SIBLING * node.siblings as f32);
    by_delay(&with_siblings.collect::<Vec<_>>())
}

/// As OABF has it: the soonest start alone. The fewest pods settle a tie.
pub fn by_time_alone(nodes: &[Offer]) -> Vec<u8> {
    by_delay(&nodes.iter().map(|node| node.pulling + node.starting + 1e-3 * node.pods as f32).collect::<Vec<_>>())
}

/// 10 for the least cost in seconds, and about one and a half less for each doubling of the delay beyond it.
fn by_delay(costs: &[f32]) -> Vec<u8> {
    let best = least(costs.iter().copied());
    let score =
        |cost: &f32| if *cost == best { 10 } else { (9.5 - 1.5 * libm::log2f(1.0 + cost - best)).max(1.0) as u8 };
    costs.iter().map(score).collect()
}

#[cfg(test)]
mod tests {
    use super::Preference::{Empty, Light};
    use super::*;

    fn working(cost: f32) -> Preference {
        Preference::Working { cost }
    }

    fn nodes<const N: usize>(figures: [(f32, u32); N]) -> [Offer; N] {
        figures.map(|(pulling, siblings)| Offer { pulling, starting: 1.0, replicas: siblings, siblings, pods: 30 })
    }

    fn placed(replicas: u32) -> Placed {
        Placed { replicas, siblings: replicas }
    }

    #[test]
    fn launch_time_reorders_only_the_nodes_in_use() {
        let packing = [working(1.0), working(2.0), working(3.0), Light { emptiness: 0.5 }, Empty { risk: 0.0 }];
        let scores = |pulling: [f32; 5]| beside_packing(&packing, &nodes(pulling.map(|it| (it, 0))), placed(0));
        assert_eq!(scores([30.0; 5]), [10, 9, 8, 2, 1]);
        assert_eq!(scores([4.0, 0.0, 4.0, 0.0, 0.0]), [10, 9, 8, 2, 1]);
        assert_eq!(scores([90.0, 20.0, 0.0, 90.0, 0.0]), [5, 7, 10, 2, 1]);
    }

    #[test]
    fn an_image_draws_a_packed_pod_to_no_poor_fit_and_to_none_of_its_siblings() {
        let packing = [1.0, 2.0, 3.0, 4.0].map(working);
        let scores = |offers| beside_packing(&packing, &nodes(offers), placed(9));
        assert_eq!(scores([(60.0, 0), (60.0, 0), (60.0, 0), (0.0, 0)]), [10, 9, 8, 8]);
        assert_eq!(scores([(60.0, 0), (0.0, 1), (60.0, 0), (60.0, 0)]), [10, 9, 8, 8]);
    }

    #[test]
    fn an_image_draws_no_replica_to_a_node_that_has_most_of_them() {
        assert_eq!(beside_spreading(&nodes([(0.0, 0), (60.0, 0)]), placed(0)), [10, 1]);
        assert_eq!(beside_spreading(&nodes([(0.0, 1), (60.0, 0)]), placed(1)), [8, 10]);
        assert_eq!(beside_spreading(&nodes([(0.0, 1), (0.0, 2), (60.0, 0)]), placed(3)), [10, 1, 1]);
        assert_eq!(beside_packing(&[2.0, 1.0].map(working), &nodes([(0.0, 1), (60.0, 0)]), placed(1)), [9, 10]);
    }

    #[test]
    fn in_a_rollout_the_next_replica_goes_to_another_node_only_if_that_is_warm() {
        let scores = |pulling| {
            beside_spreading(
                &nodes([(0.0, 1), (pulling, 0)]).map(|it| Offer { pods: 1, ..it }),
                Placed { replicas: 1, siblings: 4 },
            )
        };
        assert_eq!([scores(2.0), scores(60.0)], [[8, 10], [10, 1]]);
    }
}
