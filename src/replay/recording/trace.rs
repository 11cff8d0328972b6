//! Writing a recording's pages as a packing trace.

use std::path::Path;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::lives::Lives;
use super::save;
use crate::replay::packing::MOST_SAMPLES;
use crate::replay::table::as_text;
use crate::sources::prometheus::past::{LeftOut, Page, Period};
use crate::units::Millicores;

/// Each pod has a series to itself until the trace would have more samples than this.
const USUAL_SAMPLES: usize = 100_000_000;

/// What a finished recording holds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    /// The steps from the first that the server had to the last.
    pub steps: usize,
    /// The pods.
    pub pods: usize,
    /// The nodes.
    pub nodes: usize,
    /// The series of usage.
    pub series: usize,
    /// The share of the pods' time whose usage is not known.
    pub missing: f64,
}

/// A pod's usage, and that of its series at the same steps.
#[derive(Clone, Copy, Default)]
struct Sums {
    own: f64,
    series: f64,
    samples: usize,
}

pub(super) fn write(
    folder: &Path,
    period: Period,
    lives: &Lives,
    pages: impl Iterator<Item = Page>,
) -> anyhow::Result<Contents> {
    let steps = lives.known.len();
    let mut choices = [usize::MAX, 16, 8, 4, 2].into_iter().map(|most_each| lives.series(most_each));
    let (series, count) = choices.find(|(_, count)| count * steps <= USUAL_SAMPLES).unwrap_or_else(|| lives.series(1));
    ensure!(
        count * steps <= MOST_SAMPLES,
        "a trace may have at most {MOST_SAMPLES} samples: record less in a new folder"
    );
    let seconds = |step: u32| (period.start_of(step).0 / 1000).to_string();

    let mut sums = vec![Sums::default(); lives.pods.len()];
    save(&folder.join("cpu.csv.gz"), |out| {
        let mut table = csv::Writer::from_writer(out);
        table.write_record(["seconds".to_owned()].into_iter().chain((0..count).map(|series| format!("s{series}"))))?;
        for page in pages {
            let named: Vec<_> = page.pods.iter().filter_map(|pod| Some((pod, lives.by_name.get(&pod.name)?))).collect();
            for (at, step) in page.steps.clone().enumerate().filter(|(_, step)| lives.known.contains(step)) {
                let samples = named.iter().filter(|(pod, _)| !pod.usage[at].is_nan()).filter_map(|(pod, own)| {
                    Some((*own.iter().find(|life| lives.pods[**life].steps.contains(&step))?, f64::from(pod.usage[at])))
                });
                let mut row = vec![(0.0, 0.0); count];
                for (life, usage) in samples.clone() {
                    row[series[life]] = (row[series[life]].0 + usage, row[series[life]].1 + 1.0);
                }
                for (life, usage) in samples {
                    let ((total, pods), sums) = (row[series[life]], &mut sums[life]);
                    *sums =
                        Sums { own: sums.own + usage, series: sums.series + total / pods, samples: sums.samples + 1 };
                }
                table.serialize((seconds(step), Vec::from_iter(row.into_iter().map(mean))))?;
            }
        }
        Ok(table.flush()?)
    })?;

    save(&folder.join("pods.csv.gz"), |out| {
        let mut table = csv::Writer::from_writer(out);
        table.write_record([
            "pod",
            "workload",
            "series",
            "scale",
            "start",
            "end",
            "request",
            "limit",
            "memory_mib",
            "left_out",
        ])?;
        for (position, (life, sums)) in lives.pods.iter().zip(&sums).enumerate() {
            let (pod, millicores) = (&life.pod, |cpu: Option<Millicores>| cpu.map(|cpu| cpu.0));
            let is_first = lives.by_name[&pod.name][0] == position;
            table.serialize((
                as_text(&if is_first {
                    pod.name.clone()
                } else {
                    format!("{}/{}", seconds(life.steps.start), pod.name)
                }),
                as_text(&pod.workload),
                format!("s{}", series[position]),
                if sums.series > 0.0 { (1e4 * sums.own / sums.series).round() / 1e4 } else { 1.0 },
                seconds(life.steps.start),
                seconds(life.steps.end),
                millicores(pod.request),
                // An init container may request more than the others are limited to.
                millicores(pod.limit.and(pod.limit.max(pod.request))),
                pod.memory,
                pod.left_out.map(LeftOut::name),
            ))?;
        }
        Ok(table.flush()?)
    })?;

    let nodes = lives
        .nodes
        .values()
        .flatten()
        .filter(|node| node.steps.start < lives.known.end && node.steps.end > lives.known.start);
    save(&folder.join("nodes.csv.gz"), |out| {
        let mut table = csv::Writer::from_writer(out);
        table.write_record(["node", "start", "end", "cpu", "memory_mib", "pods"])?;
        for node in nodes.clone() {
            let (start, end) = (seconds(node.steps.start), seconds(node.steps.end));
            table.serialize((as_text(&node.name), start, end, node.cpu.0, node.memory, node.pods))?;
        }
        Ok(table.flush()?)
    })?;

    let pod_steps: usize = lives.pods.iter().map(|life| life.steps.len()).sum();
    let missing = 1.0 - sums.iter().map(|sums| sums.samples).sum::<usize>() as f64 / pod_steps as f64;
    Ok(Contents { steps, pods: lives.pods.len(), nodes: nodes.count(), series: count, missing })
}

/// To a tenth of a millicore.
fn mean((total, pods): (f64, f64)) -> Option<f64> {
    (pods > 0.0).then(|| (10.0 * total / pods).round() / 10.0)
}
