//! Real pulls, each predicted from the ones above it.

use std::path::Path;

use rustc_hash::FxHashMap;
use slotmap::SlotMap;

use super::trace::{image_in, next_row};
use crate::engine::launch::{Fetch, Launches, Need, Needs, Pulled};
use crate::policy::launch::mase;
use crate::replay::table::{Table, TableError};
use crate::units::Timestamp;

/// How well a predictor did. The first pull has nothing before it, and is not scored.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
pub struct Score {
    /// `plimsoll`, or `last-pull`: the image's last time, or for a new one its size over the mean bandwidth.
    pub predictor: &'static str,
    /// The pulls that were scored.
    pub pulls: usize,
    /// The mean absolute error, in seconds.
    pub mean_error: Option<f32>,
    /// That, over the mean step from one pull's time to the next.
    pub mase: Option<f32>,
}

/// Reads each pull and its node's name.
pub fn read(path: &Path) -> Result<Vec<(String, Pulled)>, TableError> {
    let (mut table, mut pulls) = (Table::open(path)?, Vec::new());
    let [node, image, bytes, seconds] = ["node", "image", "image_bytes", "pull_seconds"].map(|it| table.column(it));
    let (node, image, bytes, seconds) = (node?, image?, bytes?, seconds?);
    while next_row(&mut table, pulls.len())? {
        let (seconds, bytes) = (table.number(seconds)? as f32, table.number(bytes)? as u64);
        pulls.push((
            table.filled(node)?.to_owned(),
            Pulled { name: image_in(&table, image)?, seconds, with_waiting: seconds, bytes },
        ));
    }
    Ok(pulls)
}

/// Scores both predictors. Each is told an image's size before its pull, as a registry would tell it.
pub fn replay(pulls: &[(String, Pulled)]) -> [Score; 2] {
    let (mut launches, mut nodes, mut node_keys, mut pods) =
        (Launches::default(), FxHashMap::default(), SlotMap::with_key(), SlotMap::with_key());
    let (mut last, mut bytes, mut seconds) = (FxHashMap::default(), 0.0, 0.0);
    let mut predictions = Vec::new();
    for (turn, (node, pull)) in pulls.iter().enumerate() {
        // They are a day apart, so that none waits for another.
        let (now, pod) = (Timestamp(86_400_000 * turn as u64), pods.insert(()));
        let node = *nodes.entry(node).or_insert_with(|| node_keys.insert(()));
        let need = Need { name: pull.name.clone(), is_always_pulled: false, fetch: Fetch::Pending };
        let needs = Needs { images: vec![need], has_init_containers: false };
        launches.note_lacking(node, &pull.name, pull.bytes, now);
        let naive = last
            .insert(&pull.name, pull.seconds)
            .unwrap_or(pull.bytes as f32 * (seconds / f64::max(bytes, 1.0)) as f32);
        predictions.push([launches.waits(&needs, &[node], now)[0], naive]);
        (bytes, seconds) = (bytes + pull.bytes as f64, seconds + f64::from(pull.seconds));
        launches.set_pod(pod, "", &needs, Some(node), now);
        launches.observe_pull(pod, pull, now);
        launches.remove_pod(pod, now);
        pods.remove(pod);
    }
    [(0, "plimsoll"), (1, "last-pull")].map(|(at, predictor)| {
        let pairs = predictions.iter().zip(pulls).skip(1).map(|(predicted, (_, pull))| (predicted[at], pull.seconds));
        let (count, errors) = (pairs.len(), pairs.clone().map(|(predicted, actual)| (predicted - actual).abs()));
        Score {
            predictor,
            pulls: count,
            mean_error: (count > 0).then(|| errors.sum::<f32>() / count as f32),
            mase: mase(pairs),
        }
    })
}
