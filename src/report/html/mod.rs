//! Reports as single HTML files, with no script and nothing to fetch.

mod charts;
pub mod packing;
pub mod replays;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Grid;
use crate::api::RELEASE;

/// A page about a replay of some kind, whose heading is its result.
fn page(kind: &str, result: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "Plimsoll: " (kind) " replay" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header { p { "Plimsoll " (RELEASE) " · " (kind) " replay" } h1 { (result) } }
                main { (body) }
            }
        }
    };
    page.into_string()
}

fn table(id: &str, grid: &Grid) -> Markup {
    let class = |column: usize| (column < grid.names).then_some("name");
    html! {
        .scroll tabindex="0" { table id=(id) {
            thead { tr { @for (column, name) in grid.header.iter().enumerate() { th class=[class(column)] { (name) } } } }
            tbody { @for row in &grid.rows {
                tr { @for (column, cell) in row.iter().enumerate() { td class=[class(column)] { (cell) } } }
            } }
        } }
    }
}
