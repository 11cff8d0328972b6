//! Results as people read them.

use comfy_table::{CellAlignment, Table, presets};

use crate::replay::packing::Score;

/// A plain table whose first column names the rows and whose other columns hold figures.
pub fn table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.trim_fmt()
}

/// A share of one as a percentage, or a dash where nothing was measured.
pub fn percent(share: Option<f64>, decimals: usize) -> String {
    share.map_or_else(|| "-".to_owned(), |share| format!("{:.decimals$}%", 100.0 * share))
}

/// One row for each policy of a packing replay.
pub fn packing(scores: &[Score]) -> String {
    let figure = |value: Option<f64>| value.map_or_else(|| "-".to_owned(), |value| format!("{value:.2}"));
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
    let row = |score: &Score| {
        [
            score.policy.to_string(),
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
