//! What a policy decided, and the files that hold it.

use std::io::Write;

use super::Trace;
use crate::replay::table::as_text;
use crate::units::Millicores;

/// Every placement and every request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decisions {
    /// The node of each pod of the trace. Nodes are numbered in order of creation.
    pub nodes: Vec<usize>,
    /// The step, the pod's position in the trace and the amount, for each first request and each change.
    pub requests: Vec<(usize, usize, Millicores)>,
}

impl Decisions {
    /// Writes `pod,node` rows.
    pub fn write_nodes(&self, trace: &Trace, out: impl Write) -> csv::Result<()> {
        let mut out = csv::Writer::from_writer(out);
        out.write_record(["pod", "node"])?;
        for (pod, node) in trace.pods.iter().zip(&self.nodes) {
            out.write_record([&as_text(&pod.arrival.name), &format!("node-{node}")])?;
        }
        Ok(out.flush()?)
    }

    /// Writes `seconds,pod,request` rows, with requests in millicores.
    pub fn write_requests(&self, trace: &Trace, out: impl Write) -> csv::Result<()> {
        let mut out = csv::Writer::from_writer(out);
        out.write_record(["seconds", "pod", "request"])?;
        for &(step, pod, request) in &self.requests {
            let name = as_text(&trace.pods[pod].arrival.name);
            out.write_record([trace.seconds(step).to_string(), name, request.0.to_string()])?;
        }
        Ok(out.flush()?)
    }
}
