//! Results as people read them.

pub mod admin;
mod grid;
pub mod html;
pub mod live;
mod opting_in;
pub mod reference;

pub use grid::Grid;

use crate::replay::{jobs, launch, name_of, packing, scaling, tenant};

/// Documents with `---` between them.
pub fn yaml<T: serde::Serialize>(documents: &[T]) -> anyhow::Result<String> {
    Ok(documents.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?.join("---\n"))
}

/// A plain table whose first column names the rows and whose other columns hold figures.
pub fn table<const N: usize>(header: [&'static str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    Grid::new(header, rows).text(false).trim_end().to_owned()
}

/// A share of one as a percentage, or a dash where nothing was measured.
pub fn percent(share: Option<f64>, decimals: usize) -> String {
    share.map_or_else(|| "-".to_owned(), |share| format!("{:.decimals$}%", 100.0 * share))
}

fn figure(value: Option<f64>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| format!("{value:.2}"))
}

/// One row for each policy of a packing replay.
pub fn packing(scores: &[packing::Score]) -> Vec<Grid> {
    let header = [
        "POLICY",
        "NODES",
        "UTILISATION",
        "OVERLOAD",
        "NODES OVER BUDGET",
        "WORST NODE",
        "REQUESTS/USAGE",
        "RESIZES/POD/H",
        "LIMIT",
    ];
    let row = |score: &packing::Score| {
        [
            name_of(score.policy),
            format!("{:.1}", score.nodes),
            percent(score.utilisation, 1),
            percent(score.overload, 2),
            percent(score.nodes_over_budget, 0),
            percent(score.worst_node, 2),
            figure(score.requests_over_usage),
            figure(score.resizes_per_pod_hour),
            name_of(score.limit),
        ]
    };
    let is_all_cpu = scores.iter().all(|score| score.limit == packing::Limit::Cpu);
    vec![Grid::new(header, scores.iter().map(row)).with_extras(is_all_cpu.into())]
}

/// One row for each policy of a scaling replay, and one for each forecast.
pub fn scaling(scores: &[scaling::Score]) -> Vec<Grid> {
    let header = ["POLICY", "REPLICAS", "MISSED", "HPA MISSES", "TIMES FEWER", "POD STARTS", "STARTS/HPA'S"];
    let row = |score: &scaling::Score| {
        [
            name_of(score.policy),
            format!("{:.1}", score.replicas),
            percent(Some(score.missed), 2),
            percent(score.hpa_missed, 2),
            figure(score.fewer_misses_than_hpa),
            score.pod_starts.to_string(),
            figure(score.pod_starts_over_hpa),
        ]
    };
    let forecast = |score: &scaling::Score| {
        let scaling::ForecastScore { mae, naive_mae, moving_average_mae, csi } = score.forecast?;
        let [mae, naive, average, csi, crowd] =
            [Some(mae), Some(naive_mae), Some(moving_average_mae), csi, score.crowd_factor].map(figure);
        Some([name_of(score.policy), mae, naive, average, csi, crowd])
    };
    let (counts, header) = (
        Grid::new(header, scores.iter().map(row)),
        ["FORECAST", "MAE", "NAIVE MAE", "MOVING AVERAGE MAE", "CSI", "CROWD FACTOR"],
    );
    [counts, Grid::new(header, scores.iter().filter_map(forecast))]
        .into_iter()
        .filter(|grid| !grid.rows.is_empty())
        .collect()
}

/// One row for each policy of a tenant replay.
pub fn tenant(scores: &[tenant::Score]) -> Vec<Grid> {
    let header = ["POLICY", "DEMAND MET", "STATIC SHARES MEET", "OWED MET, P5", "RESIZES/POD/STEP", "WAITED"];
    let row = |score: &tenant::Score| {
        [
            name_of(score.policy),
            percent(score.demand_met, 1),
            percent(score.static_demand_met, 1),
            percent(score.owed_met_p5, 1),
            figure(score.resizes_per_pod_step),
            percent(score.waited, 1),
        ]
    };
    vec![Grid::new(header, scores.iter().map(row))]
}

/// One row for each policy of a launch replay.
pub fn launch(scores: &[launch::Score]) -> Vec<Grid> {
    let row = |score: &launch::Score| {
        let [mean, p99] = [score.mean_wait, score.p99_wait].map(|seconds| format!("{seconds:.2} s"));
        [name_of(score.policy), mean, p99, format!("{:.0} GB", score.gigabytes), figure(score.faster_than_stock)]
    };
    vec![Grid::new(["POLICY", "MEAN WAIT", "P99 WAIT", "PULLED", "TIMES FASTER THAN STOCK"], scores.iter().map(row))]
}

/// One row for each predictor of pull times.
pub fn pulls(scores: &[launch::pulls::Score]) -> Vec<Grid> {
    let row = |score: &launch::pulls::Score| {
        let [error, mase] = [score.mean_error, score.mase].map(|it| it.map_or("-".to_owned(), |it| format!("{it:.3}")));
        [score.predictor.to_owned(), score.pulls.to_string(), error, mase]
    };
    vec![Grid::new(["PREDICTOR", "PULLS", "MEAN ERROR, S", "MASE"], scores.iter().map(row))]
}

/// One row for each predictor and measure of a replay of jobs.
pub fn jobs(scores: &[jobs::Score]) -> Vec<Grid> {
    let rows = |score: &jobs::Score| {
        [("time", score.runtime_seconds), ("memory", score.peak_memory_mib)].map(|(measure, accuracy)| {
            let jobs::Accuracy { error, within_bound, bound_over_actual } = accuracy?;
            let [error, within] = [error, within_bound].map(|share| percent(Some(share), 1));
            Some([score.policy.clone(), measure.to_owned(), error, within, figure(Some(bound_over_actual))])
        })
    };
    vec![Grid::new(
        ["POLICY", "MEASURE", "ERROR", "WITHIN BOUND", "BOUND/ACTUAL"],
        scores.iter().flat_map(rows).flatten(),
    )]
}

/// One row for each result of the queue's simulation.
pub fn queue(scores: &[jobs::queue::Score]) -> Vec<Grid> {
    let header = ["POLICY", "PREDICTIONS", "MET", "DISCARDED", "VIOLATED", "VALUE", "CPU WASTED", "CORE-HOURS WASTED"];
    let row = |score: &jobs::queue::Score| {
        let [met, discarded, violated, value, wasted] =
            [score.met, score.discarded, score.violated, score.value, score.wasted].map(|it| percent(Some(it), 1));
        let predictions = if score.predictions { "yes" } else { "no" }.to_owned();
        [
            score.policy.clone(),
            predictions,
            met,
            discarded,
            violated,
            value,
            wasted,
            format!("{:.0}", score.wasted_core_hours),
        ]
    };
    vec![Grid::new(header, scores.iter().map(row))]
}
