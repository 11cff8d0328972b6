//! The order in which nodes that could take a pod should get it.

/// How well a node suits a pod. Less is better.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Preference {
    /// A node that is needed anyway. Among these, the pod goes where it adds least to the fullest moments.
    Working {
        /// The strain that the pod adds.
        cost: f32,
    },
    /// A node that the cluster might do without. The fullest is filled first, so that the others drain.
    Light {
        /// The share of the node that is spare.
        emptiness: f32,
    },
    /// A node in use that lacks room for the pod's allocation to grow.
    Cramped {
        /// By how many millicores.
        shortfall: f32,
    },
    /// A node with nothing on it but the system's own pods, or one that takes the pod beyond its budget.
    Empty {
        /// The pod's risk there.
        risk: f32,
    },
}

impl Preference {
    /// A number that sorts in the same order, as long as the figure is not negative.
    pub fn rank(self) -> u64 {
        let (kind, figure) = match self {
            Self::Working { cost } => (0, cost),
            Self::Light { emptiness } => (1, emptiness),
            Self::Cramped { shortfall } => (2, shortfall),
            Self::Empty { risk } => (3, risk),
        };
        kind << 32 | u64::from(figure.to_bits())
    }

    /// The preference for the same node if it lacks this much room. Growth that may never come opens no empty node.
    pub fn short_of(self, shortfall: f32) -> Self {
        match self {
            Self::Working { .. } | Self::Light { .. } if shortfall > 0.0 => Self::Cramped { shortfall },
            _ => self,
        }
    }
}

/// Turns preferences into the scheduler's scores, from 1 to 10. Of equal nodes, the first is preferred.
///
/// The scheduler adds its own scores, and the gaps here are set against those. A pod's preferred affinity
/// outweighs any gap. The habit of spreading replicas outweighs the gaps among working nodes and among the best
/// three, so a workload does not end up on one node. It reaches the others last, so that they can drain.
pub fn scores(preferences: &[Preference]) -> Vec<u8> {
    let mut order: Vec<usize> = (0..preferences.len()).collect();
    order.sort_by(|a, b| preferences[*a].partial_cmp(&preferences[*b]).unwrap_or(std::cmp::Ordering::Equal));
    let working = preferences.iter().filter(|node| matches!(node, Preference::Working { .. })).count();
    let roomy = preferences.iter().filter(|node| matches!(node, Preference::Working { .. } | Preference::Light { .. }));
    let is_any_cramped = preferences.iter().any(|node| matches!(node, Preference::Cramped { .. }));
    // Spreading must not outweigh the room that a tenant's pod needs, while any node has that.
    let in_use = working.max(Some(roomy.count().min(3)).filter(|roomy| is_any_cramped && *roomy > 0).unwrap_or(3));
    let mut scores = vec![1; preferences.len()];
    for (rank, node) in order.into_iter().enumerate().take(in_use + 1) {
        scores[node] = if rank < in_use { 10 - rank.min(2) as u8 } else { 2 };
    }
    scores
}

/// Which nodes suit the pod so nearly as well as the best that something else may choose among them: the best three
/// working nodes, or any node if none is working. A wider choice would gather pods that burst together.
pub fn contenders(preferences: &[Preference]) -> Vec<bool> {
    let cost = |node: &Preference| if let Preference::Working { cost } = node { Some(*cost) } else { None };
    let mut costs: Vec<f32> = preferences.iter().filter_map(cost).collect();
    costs.sort_by(f32::total_cmp);
    let most = costs.get(2).or(costs.last());
    preferences.iter().map(|node| most.is_none_or(|most| cost(node).is_some_and(|cost| cost <= *most))).collect()
}

#[cfg(test)]
mod tests {
    use super::Preference::*;
    use super::*;

    #[test]
    fn working_nodes_lead_and_one_spare_node_comes_before_the_rest() {
        let working = [3.0, 1.0, 4.0, 2.0].map(|cost| Working { cost });
        let spare = [Empty { risk: 0.0 }, Light { emptiness: 0.9 }, Light { emptiness: 0.4 }];
        assert_eq!(scores(&[&working[..], &spare].concat()), [8, 10, 8, 9, 1, 1, 2]);
    }

    #[test]
    fn a_cramped_node_comes_after_those_with_room_and_before_an_empty_one() {
        let nodes = [Working { cost: 1.0 }, Working { cost: 2.0 }, Empty { risk: 0.0 }];
        let short_of = |shortfalls: [f32; 3]| scores(&[0, 1, 2].map(|at| nodes[at].short_of(shortfalls[at])));
        assert_eq!(short_of([500.0, -1.0, 500.0]), [2, 10, 1]);
        assert_eq!(short_of([500.0, 100.0, -1.0]), [9, 10, 8]);
    }

    #[test]
    fn an_empty_cluster_starts_on_the_same_three_nodes() {
        assert_eq!(scores(&[Empty { risk: 0.0 }; 6]), [10, 9, 8, 2, 1, 1]);
    }
}
