//! Tables, before they become text or HTML.

use comfy_table::{CellAlignment, Table, presets};

/// Rows of cells under a header.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Grid {
    pub(super) header: Vec<&'static str>,
    pub(super) rows: Vec<Vec<String>>,
    /// How many of the first columns hold names. The others hold figures.
    pub(super) names: usize,
    /// How many of the last columns only a wide table has.
    extras: usize,
}

impl Grid {
    /// One whose first column names the rows and whose other columns hold figures.
    pub fn new<const N: usize>(header: [&'static str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        Self { header: header.into(), rows: rows.into_iter().map(Vec::from).collect(), names: 1, extras: 0 }
    }

    /// The same, with this many columns of names.
    pub fn with_names(self, names: usize) -> Self {
        Self { names, ..self }
    }

    /// The same, with this many columns at the end that only a wide table has.
    pub fn with_extras(self, extras: usize) -> Self {
        Self { extras, ..self }
    }

    /// Aligned text. A cell's control characters are dropped, so that it cannot command a terminal.
    pub fn text(&self, is_wide: bool) -> String {
        let (columns, mut table) = (self.header.len() - if is_wide { 0 } else { self.extras }, Table::new());
        let cells = |row: &Vec<String>| Vec::from_iter(row[..columns].iter().map(|cell| printable(cell)));
        table.load_style(presets::NOTHING).set_header(&self.header[..columns]).add_rows(self.rows.iter().map(cells));
        table.column_iter_mut().skip(self.names).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        table.trim_fmt() + "\n"
    }
}

pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
