//! Results as people read them.

pub mod admin;

use comfy_table::{CellAlignment, Table, presets};

use crate::replay::{jobs, launch, name_of, packing, scaling, tenant};

fn text_table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table
}

/// A plain table whose first column names the rows and whose other columns hold figures.
pub fn table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let mut table = text_table(header, rows);
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.trim_fmt()
}

/// A share of one as a percentage, or a dash where nothing was measured.
pub fn percent(share: Option<f64>, decimals: usize) -> String {
    share.map_or_else(|| "-".to_owned(), |share| format!("{:.decimals$}%", 100.0 * share))
}

fn figure(value: Option<f64>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| format!("{value:.2}"))
}

/// One row for each policy of a packing replay.
pub fn packing(scores: &[packing::Score]) -> String {
    let header = [
        "POLICY",
        "NODES",
        "UTILISATION",
        "OVERLOAD",
        "NODES OVER BUDGET",
        "WORST NODE",
        "REQUESTS/USAGE",
        "RESIZES/POD/H",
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
        ]
    };
    table(header, scores.iter().map(row))
}

/// One row for each policy of a scaling replay, and one for each forecast.
pub fn scaling(scores: &[scaling::Score]) -> String {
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
    let (counts, forecasts) = (table(header, scores.iter().map(row)), scores.iter().filter_map(forecast));
    if forecasts.clone().next().is_none() {
        return counts;
    }
    counts + "\n\n" + &table(["FORECAST", "MAE", "NAIVE MAE", "MOVING AVERAGE MAE", "CSI", "CROWD FACTOR"], forecasts)
}

/// One row for each policy of a tenant replay.
pub fn tenant(scores: &[tenant::Score]) -> String {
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
    table(header, scores.iter().map(row))
}

/// One row for each policy of a launch replay.
pub fn launch(scores: &[launch::Score]) -> String {
    let row = |score: &launch::Score| {
        let [mean, p99] = [score.mean_wait, score.p99_wait].map(|seconds| format!("{seconds:.2} s"));
        [name_of(score.policy), mean, p99, format!("{:.0} GB", score.gigabytes), figure(score.faster_than_stock)]
    };
    table(["POLICY", "MEAN WAIT", "P99 WAIT", "PULLED", "TIMES FASTER THAN STOCK"], scores.iter().map(row))
}

/// One row for each predictor of pull times.
pub fn pulls(scores: &[launch::pulls::Score]) -> String {
    let row = |score: &launch::pulls::Score| {
        let [error, mase] = [score.mean_error, score.mase].map(|it| it.map_or("-".to_owned(), |it| format!("{it:.3}")));
        [score.predictor.to_owned(), score.pulls.to_string(), error, mase]
    };
    table(["PREDICTOR", "PULLS", "MEAN ERROR, S", "MASE"], scores.iter().map(row))
}

/// One row for each predictor and measure of a replay of jobs.
pub fn jobs(scores: &[jobs::Score]) -> String {
    let rows = |score: &jobs::Score| {
        [("time", score.runtime_seconds), ("memory", score.peak_memory_mib)].map(|(measure, accuracy)| {
            let jobs::Accuracy { error, within_bound, bound_over_actual } = accuracy?;
            let [error, within] = [error, within_bound].map(|share| percent(Some(share), 1));
            Some([score.policy.clone(), measure.to_owned(), error, within, figure(Some(bound_over_actual))])
        })
    };
    table(["POLICY", "MEASURE", "ERROR", "WITHIN BOUND", "BOUND/ACTUAL"], scores.iter().flat_map(rows).flatten())
}

/// One row for each result of the queue's simulation.
pub fn queue(scores: &[jobs::queue::Score]) -> String {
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
    table(header, scores.iter().map(row))
}
