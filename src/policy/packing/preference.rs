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
    /// A node with nothing on it but the system's own pods.
    Empty {
        /// The pod's risk there, which is above zero only if it barely fits.
        risk: f32,
    },
}

/// Turns preferences into the scheduler's scores, from 1 to 10.
///
/// At the extender's weight of 2, the widest gap is worth less than a pod's own preferred affinity. The gap
/// down to an empty node is worth more than the scheduler's habit of spreading replicas, and the gaps between
/// working nodes are worth less.
pub fn scores(preferences: &[Preference]) -> Vec<u8> {
    let mut order: Vec<usize> = (0..preferences.len()).collect();
    order.sort_by(|a, b| preferences[*a].partial_cmp(&preferences[*b]).unwrap_or(std::cmp::Ordering::Equal));
    let mut scores = vec![0; preferences.len()];
    for (rank, node) in order.into_iter().enumerate() {
        scores[node] = match preferences[node] {
            _ if rank == 0 => 10,
            Preference::Working { .. } => 9 - (rank / 2).min(1) as u8,
            Preference::Light { emptiness } => 2 + (6.0 * (1.0 - emptiness)) as u8,
            Preference::Empty { .. } => 1,
        };
    }
    scores
}

#[cfg(test)]
mod tests {
    use super::Preference::*;
    use super::*;

    #[test]
    fn the_best_node_alone_scores_ten_and_an_empty_one_scores_least() {
        let nodes = [
            Empty { risk: 0.0 },
            Working { cost: 3.0 },
            Light { emptiness: 0.9 },
            Working { cost: 1.0 },
            Light { emptiness: 0.4 },
            Working { cost: 2.0 },
        ];
        assert_eq!(scores(&nodes), [1, 8, 2, 10, 5, 9]);
        assert_eq!(scores(&[Empty { risk: 0.0 }, Light { emptiness: 0.9 }]), [1, 10]);
    }
}
