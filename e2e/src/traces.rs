//! Writing a packing trace as the files that `plimsoll replay` reads.

use std::path::Path;

use plimsoll::replay::packing::Trace;

/// Writes `cpu.csv` and `pods.csv` in a folder.
pub fn write_trace(trace: &Trace, folder: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut cpu = csv::Writer::from_path(folder.join("cpu.csv"))?;
    cpu.write_record(["seconds".to_owned()].into_iter().chain((0..trace.usage[0].len()).map(|it| it.to_string())))?;
    for (step, row) in trace.usage.iter().enumerate() {
        cpu.serialize((trace.seconds(step), row))?;
    }
    let mut pods = csv::Writer::from_path(folder.join("pods.csv"))?;
    pods.write_record([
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
    for pod in trace.pods.iter().chain(&trace.daemons) {
        let (it, [start, end]) = (&pod.arrival, [pod.steps.start, pod.steps.end].map(|step| trace.seconds(step)));
        let ([request, limit], left_out) =
            ([it.request, it.limit].map(|cpu| Some(cpu?.0)), it.left_out.map(|why| why.name()));
        pods.serialize((
            &it.name,
            &it.workload,
            pod.series,
            pod.scale,
            start,
            end,
            request,
            limit,
            it.memory,
            left_out,
        ))?;
    }
    Ok(cpu.flush().and(pods.flush())?)
}
