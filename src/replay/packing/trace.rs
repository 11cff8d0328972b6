//! The packing trace: usage series in `cpu.csv`, the pods that follow them in `pods.csv`, and perhaps `nodes.csv`.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Capacity;
use crate::policy::tenancy::Shares;
use crate::replay::recording::Manifest;
use crate::replay::table::{Table, TableError, refusal};
use crate::sources::prometheus::past::LeftOut;
use crate::units::Millicores;

pub(crate) const MOST_SAMPLES: usize = 250_000_000;
const MOST_STEPS: usize = 1_000_000;
pub(crate) const MOST_PODS: usize = 2_000_000;
/// Usage in cores, read as millicores, peaks at a few thousandths of the requests. Real usage never stays that low.
const LEAST_PEAK_SHARE: f64 = 0.005;

/// What a live operator would know of a pod when it arrives. Policies see nothing else of the trace.
#[derive(Debug, Clone, Default, PartialEq)]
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
    /// The memory that it needs, in mebibytes.
    pub memory: u32,
    /// Why it must run as written, if it must.
    pub left_out: Option<LeftOut>,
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

/// How a pod's demand follows from a row of usage. It is small, so that a replay can keep it at hand.
#[derive(Debug, Clone, Copy)]
pub(super) struct Follower {
    series: u32,
    limit: Millicores,
    scale: f64,
}

impl Follower {
    pub fn demand(self, row: &[f32]) -> Option<f64> {
        let sample = Some(f64::from(row[self.series as usize])).filter(|sample| !sample.is_nan())?;
        Some((self.scale * sample).min(self.limit.0.into()))
    }
}

impl TracedPod {
    pub(super) fn follower(&self) -> Follower {
        Follower { series: self.series as u32, limit: self.arrival.limit.unwrap_or(Millicores::MAX), scale: self.scale }
    }
}

/// Usage at regular steps, and pods.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Trace {
    /// The time of the first step, in seconds.
    pub origin: f64,
    /// The length of a step.
    pub step: Duration,
    /// For each step, each series' usage in millicores; NaN where there is no sample.
    pub usage: Vec<Vec<f32>>,
    /// The pods, in the file's order.
    pub pods: Vec<TracedPod>,
    /// Those of DaemonSets, which come and go with nodes.
    pub daemons: Vec<TracedPod>,
    /// Those that have been set aside as too large for a replay's nodes.
    pub oversized: Vec<TracedPod>,
    /// The nodes that the cluster really had, with their steps.
    pub nodes: Vec<(Capacity, Range<usize>)>,
}

impl Trace {
    /// Reads the files of a folder.
    pub fn read(folder: &Path) -> Result<Self, TableError> {
        Manifest::check_for_replay(folder).map_err(|error| refusal(folder, format!("{error:#}")))?;
        let (cpu, pods) = (Table::open_in(folder, "cpu.csv")?, Table::open_in(folder, "pods.csv")?);
        let (mut trace, series) = read_usage(cpu)?;
        trace.pods = trace.read_pods(pods, &series)?;
        trace.daemons = trace.pods.extract_if(.., |pod| pod.arrival.left_out == Some(LeftOut::Daemon)).collect();
        if ["nodes.csv", "nodes.csv.gz"].iter().any(|name| folder.join(name).exists()) {
            trace.nodes = trace.read_nodes(Table::open_in(folder, "nodes.csv")?)?;
        }
        if trace.seems_to_be_in_cores() {
            let cause = "no pod comes near its request, so cpu.csv seems to be in cores: multiply it by 1000";
            return Err(refusal(folder, cause.to_owned()));
        }
        Ok(trace)
    }

    fn seems_to_be_in_cores(&self) -> bool {
        let mut peaks = vec![0.0_f32; self.usage[0].len()];
        for row in &self.usage {
            peaks.iter_mut().zip(row).for_each(|(peak, usage)| *peak = peak.max(*usage));
        }
        let used: f64 = self.pods.iter().map(|pod| pod.scale * f64::from(peaks[pod.series])).sum();
        let requested: f64 = self.pods.iter().filter_map(|pod| pod.arrival.request).map(|it| f64::from(it.0)).sum();
        used > 0.0 && used < LEAST_PEAK_SHARE * requested
    }

    /// The steps that figures cover: the second half, so that history has had time to grow.
    pub fn scored(&self) -> Range<usize> {
        self.usage.len() / 2..self.usage.len()
    }

    /// What a pod wants during a step, in millicores; `None` without a sample.
    pub fn demand(&self, pod: &TracedPod, step: usize) -> Option<f64> {
        pod.follower().demand(&self.usage[step])
    }

    /// When a step begins, in the trace's own seconds.
    pub fn seconds(&self, step: usize) -> f64 {
        self.origin + step as f64 * self.step.as_secs_f64()
    }

    /// The steps from a row's start until its end.
    fn steps(&self, table: &Table, start: usize, end: usize) -> Result<Range<usize>, TableError> {
        let (from, until) = (table.seconds(start)?, table.seconds(end)?);
        if until < from {
            return Err(table.cell_error(end, "is before the start"));
        }
        let (first, last) = (self.seconds(0), self.seconds(self.usage.len()));
        if until < first || from > last {
            return Err(
                table.cell_error(start, &format!("puts it outside cpu.csv, which runs from {first} to {last} s"))
            );
        }
        let step_at = |seconds: f64| (((seconds - first) / self.step.as_secs_f64()) as usize).min(self.usage.len());
        Ok(step_at(from)..step_at(until))
    }

    fn read_nodes(&self, mut table: Table) -> Result<Vec<(Capacity, Range<usize>)>, TableError> {
        let [start, end, cpu, memory, pods] = ["start", "end", "cpu", "memory_mib", "pods"].map(|it| table.column(it));
        let (start, end, cpu, memory, pods, mut nodes) = (start?, end?, cpu?, memory?, pods?, Vec::new());
        while table.next_row()? {
            if nodes.len() == MOST_PODS {
                return Err(table.error(format!("a trace may have at most {MOST_PODS} nodes")));
            }
            let cpu = millicores(&table, cpu)?
                .filter(|cpu| Capacity::CPU.contains(cpu))
                .ok_or_else(|| table.cell_error(cpu, "is not 100 to 4096000 millicores"))?;
            let size = Capacity { cpu, memory: Some(table.number(memory)? as u32), pods: table.number(pods)? as u32 };
            nodes.push((size, self.steps(&table, start, end)?));
        }
        Ok(nodes)
    }

    fn read_pods(&self, mut table: Table, series: &FxHashMap<String, usize>) -> Result<Vec<TracedPod>, TableError> {
        let [name, workload, follows, start, end, request, limit] =
            ["pod", "workload", "series", "start", "end", "request", "limit"].map(|name| table.column(name));
        let (name, workload, follows, start, end) = (name?, workload?, follows?, start?, end?);
        let (request, limit, scale) = (request?, limit?, table.optional_column("scale")?);
        let (shares, memory) = (table.optional_column("shares")?, table.optional_column("memory_mib")?);
        let left_out = table.optional_column("left_out")?;
        let (mut pods, mut names) = (Vec::new(), FxHashSet::default());
        while table.next_row()? {
            let refuse = |column, cause: &str| Err(table.cell_error(column, cause));
            if !names.insert(table.filled(name)?.to_owned()) {
                return refuse(name, "names an earlier pod too");
            }
            if pods.len() == MOST_PODS {
                return Err(table.error(format!("a trace may have at most {MOST_PODS} pods")));
            }
            let Some(&series) = series.get(&table.text(follows).to_lowercase()) else {
                return refuse(follows, "is not a column of cpu.csv");
            };
            let optional_number = |column: Option<usize>| column.map_or(Ok(None), |it| table.optional_number(it));
            let arrival = Arrival {
                name: table.text(name).to_owned(),
                workload: table.filled(workload)?.to_owned(),
                request: millicores(&table, request)?,
                limit: millicores(&table, limit)?,
                shares: parsed(&table, shares)?.unwrap_or_default(),
                memory: optional_number(memory)?.map_or(0, |memory| memory.ceil() as u32),
                left_out: parsed(&table, left_out)?,
            };
            if arrival.limit.is_some_and(|limit| arrival.request > Some(limit)) {
                return refuse(request, "is above the pod's limit");
            }
            let scale = optional_number(scale)?.unwrap_or(1.0);
            pods.push(TracedPod { arrival, series, scale, steps: self.steps(&table, start, end)? });
        }
        if pods.is_empty() { Err(table.file_error("has no pods".to_owned())) } else { Ok(pods) }
    }
}

/// A cell that may be empty, of a column that may be missing.
fn parsed<T: FromStr<Err: Display>>(table: &Table, column: Option<usize>) -> Result<Option<T>, TableError> {
    let parse = |column| table.text(column).parse().map_err(|error| table.cell_error(column, &format!("{error}")));
    column.filter(|column| !table.text(*column).is_empty()).map(parse).transpose()
}

/// A request or limit. Zero means none, as in Kubernetes; a fraction is most likely cores, and is refused.
fn millicores(table: &Table, column: usize) -> Result<Option<Millicores>, TableError> {
    match table.optional_number(column)? {
        Some(amount) if amount.fract() != 0.0 => Err(table.cell_error(column, "is not a whole number of millicores")),
        amount => Ok(amount.filter(|amount| *amount > 0.0).map(|amount| Millicores(amount as u32))),
    }
}

fn read_usage(mut table: Table) -> Result<(Trace, FxHashMap<String, usize>), TableError> {
    let seconds = table.time_column()?;
    let columns: Vec<usize> = (0..table.header().len()).filter(|column| *column != seconds).collect();
    let mut series = FxHashMap::default();
    for (position, name) in columns.iter().map(|column| &table.header()[*column]).enumerate() {
        if series.insert(name.to_lowercase(), position).is_some() && !name.is_empty() {
            return Err(table.error(format!("two columns are named {name:?}")));
        }
    }
    let (mut usage, mut origin, mut step) = (Vec::<Vec<f32>>::new(), 0.0, 0.0);
    while table.next_row()? {
        let time = table.seconds(seconds)?;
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
    Ok((Trace { origin, step: Duration::from_secs_f64(step), usage, ..Trace::default() }, series))
}
