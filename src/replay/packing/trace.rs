//! The packing trace: usage series in `cpu.csv`, and the pods that follow them in `pods.csv`.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::policy::tenancy::Shares;
use crate::replay::table::{Table, TableError};
use crate::units::Millicores;

const MOST_SAMPLES: usize = 250_000_000;
const MOST_STEPS: usize = 1_000_000;
const MOST_PODS: usize = 2_000_000;

/// What a live operator would know of a pod when it arrives. Policies see nothing else of the trace.
#[derive(Debug, Clone, PartialEq)]
pub struct Arrival {
    /// The pod's name.
    pub name: String,
    /// Its workload's name.
    pub workload: String,
    /// The request that its author wrote.
    pub request: Option<Millicores>,
    /// Its limit.
    pub limit: Option<Millicores>,
    /// Its weight among its tenant's pods.
    pub shares: Shares,
}

/// A pod's whole life.
#[derive(Debug, Clone, PartialEq)]
pub struct TracedPod {
    /// What is known of it on arrival.
    pub arrival: Arrival,
    /// The column of usage that it follows.
    pub series: usize,
    /// Its usage as a multiple of that column.
    pub scale: f64,
    /// The steps during which it runs.
    pub steps: Range<usize>,
}

/// Usage at regular steps, and pods.
#[derive(Debug, Clone, PartialEq)]
pub struct Trace {
    /// The time of the first step, in seconds.
    pub origin: f64,
    /// The length of a step.
    pub step: Duration,
    /// For each step, each series' usage in millicores; NaN where there is no sample.
    pub usage: Vec<Vec<f32>>,
    /// The pods, in the file's order.
    pub pods: Vec<TracedPod>,
}

impl Trace {
    /// Reads the two files from a folder. A pod that requests more than `node_cpu` is an error.
    pub fn read(folder: &Path, node_cpu: Millicores) -> Result<Self, TableError> {
        let (cpu, pods) = (Table::open_in(folder, "cpu.csv")?, Table::open_in(folder, "pods.csv")?);
        let (mut trace, series) = read_usage(cpu)?;
        trace.pods = trace.read_pods(pods, &series, node_cpu)?;
        Ok(trace)
    }

    /// What a pod wants during a step, in millicores; `None` without a sample.
    pub fn demand(&self, pod: &TracedPod, step: usize) -> Option<f64> {
        let sample = Some(f64::from(self.usage[step][pod.series])).filter(|sample| !sample.is_nan())?;
        Some((pod.scale * sample).min(pod.arrival.limit.map_or(f64::MAX, |limit| limit.0.into())))
    }

    /// When a step begins, in the trace's own seconds.
    pub fn seconds(&self, step: usize) -> f64 {
        self.origin + step as f64 * self.step.as_secs_f64()
    }

    fn read_pods(
        &self,
        mut table: Table,
        series: &FxHashMap<String, usize>,
        node_cpu: Millicores,
    ) -> Result<Vec<TracedPod>, TableError> {
        let [name, workload, follows, start, end, request, limit] =
            ["pod", "workload", "series", "start", "end", "request", "limit"].map(|name| table.column(name));
        let (name, workload, follows, start, end) = (name?, workload?, follows?, start?, end?);
        let (request, limit, scale) = (request?, limit?, table.optional_column("scale")?);
        let shares = table.optional_column("shares")?;
        let (mut pods, mut names) = (Vec::new(), FxHashSet::default());
        while table.next_row()? {
            let refuse = |column, cause: &str| Err(table.cell_error(column, cause));
            if !names.insert(table.filled(name)?.to_owned()) {
                return refuse(name, "names an earlier pod too");
            }
            if pods.len() == MOST_PODS {
                return Err(table.error(format!("a trace may have at most {MOST_PODS} pods")));
            }
            let Some(&series) = series.get(table.text(follows)) else {
                return refuse(follows, "is not a column of cpu.csv");
            };
            let arrival = Arrival {
                name: table.text(name).to_owned(),
                workload: table.filled(workload)?.to_owned(),
                request: millicores(&table, request)?,
                limit: millicores(&table, limit)?,
                shares: match shares.filter(|column| !table.text(*column).is_empty()) {
                    Some(column) => {
                        table.text(column).parse().map_err(|error| table.cell_error(column, &format!("{error}")))?
                    }
                    None => Shares::default(),
                },
            };
            if arrival.limit.is_some_and(|limit| arrival.request > Some(limit)) {
                return refuse(request, "is above the pod's limit");
            }
            if arrival.request > Some(node_cpu) {
                return refuse(request, &format!("does not fit a node of {} millicores: raise --node-cpu", node_cpu.0));
            }
            let (from, until) = (table.number(start)?, table.number(end)?);
            if until < from {
                return refuse(end, "is before the pod's start");
            }
            let (first, last) = (self.seconds(0), self.seconds(self.usage.len()));
            if until < first || from > last {
                return refuse(start, &format!("puts the pod outside cpu.csv, which runs from {first} to {last} s"));
            }
            let step_at = |seconds: f64| (((seconds - first) / self.step.as_secs_f64()) as usize).min(self.usage.len());
            let scale = scale.map(|column| table.optional_number(column)).transpose()?.flatten().unwrap_or(1.0);
            pods.push(TracedPod { arrival, series, scale, steps: step_at(from)..step_at(until) });
        }
        if pods.is_empty() { Err(table.file_error("has no pods".to_owned())) } else { Ok(pods) }
    }
}

/// A request or limit. Zero means none, as in Kubernetes; a fraction is most likely cores, and is refused.
fn millicores(table: &Table, column: usize) -> Result<Option<Millicores>, TableError> {
    match table.optional_number(column)? {
        Some(amount) if amount.fract() != 0.0 => Err(table.cell_error(column, "is not a whole number of millicores")),
        amount => Ok(amount.filter(|amount| *amount > 0.0).map(|amount| Millicores(amount as u32))),
    }
}

fn read_usage(mut table: Table) -> Result<(Trace, FxHashMap<String, usize>), TableError> {
    let seconds = table.column("seconds")?;
    let columns: Vec<usize> = (0..table.header().len()).filter(|column| *column != seconds).collect();
    let mut series = FxHashMap::default();
    for (position, name) in columns.iter().map(|column| &table.header()[*column]).enumerate() {
        if series.insert(name.clone(), position).is_some() && !name.is_empty() {
            return Err(table.error(format!("two columns are named {name:?}")));
        }
    }
    let (mut usage, mut origin, mut step) = (Vec::<Vec<f32>>::new(), 0.0, 0.0);
    while table.next_row()? {
        let time = table.number(seconds)?;
        match usage.len() {
            0 => origin = time,
            1 if (1.0..=86_400.0).contains(&(time - origin)) => step = time - origin,
            1 => return Err(table.cell_error(seconds, "must be 1 to 86400 seconds after the row above")),
            rows if (time - origin - rows as f64 * step).abs() > 0.01 * step => {
                let due = origin + rows as f64 * step;
                let cause = format!("should be {due}: rows must rise in steps of {step} s, with empty cells for gaps");
                return Err(table.cell_error(seconds, &cause));
            }
            _ => {}
        }
        if usage.len() == MOST_STEPS || (usage.len() + 1) * columns.len() > MOST_SAMPLES {
            return Err(table.error(format!("a trace may have at most {MOST_STEPS} rows and {MOST_SAMPLES} samples")));
        }
        let mut row = Vec::with_capacity(columns.len());
        for column in &columns {
            row.push(table.optional_number(*column)?.map_or(f32::NAN, |usage| usage as f32));
        }
        usage.push(row);
    }
    if usage.len() < 2 {
        return Err(table.file_error("needs at least two rows of usage".to_owned()));
    }
    Ok((Trace { origin, step: Duration::from_secs_f64(step), usage, pods: Vec::new() }, series))
}
