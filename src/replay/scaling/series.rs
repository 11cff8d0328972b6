//! A file with a column of times and a column of figures.

use super::Input;
use crate::replay::table::{TIME_COLUMNS, Table, TableError, moment};
use crate::units::Timestamp;

/// A year of ten-second steps is a little over three million.
const MOST_ROWS: usize = 4_000_000;

/// The rows of a file, in order of time.
pub struct Series {
    /// Each row's time, and its figure unless the cell is empty.
    pub rows: Vec<(Timestamp, Option<f64>)>,
    /// Whether times were written as dates.
    pub is_dated: bool,
    /// For errors about the whole file.
    pub table: Table,
}

impl Series {
    /// Reads the column that was asked for, or the first of `usual` names, or the only one beside the time.
    pub fn read(input: &Input, usual: &[&str], flag: &str) -> Result<Self, TableError> {
        let mut table = Table::open(&input.path)?;
        let has_header = !matches!(table.header(), [time, _] if moment(time).is_some());
        if !has_header {
            table.assume_header([TIME_COLUMNS[0], input.column.as_deref().unwrap_or(usual[0])]);
        }
        let (time, usual_column) =
            (table.time_column()?, usual.iter().find_map(|name| table.optional_column(name).transpose()));
        let figure = match (&input.column, usual_column, table.header().len()) {
            (Some(name), ..) => table.column(name)?,
            (None, Some(column), _) => column?,
            (None, None, 2) => 1 - time,
            (None, None, _) => {
                return Err(table.error(format!("no column is named {:?}: name another with {flag}", usual[0])));
            }
        };

        let (mut rows, mut is_dated) = (Vec::<(Timestamp, _)>::new(), false);
        while (!has_header && rows.is_empty()) || table.next_row()? {
            let (at, is_date) = table.moment(time)?;
            if rows.last().is_some_and(|(earlier, _)| *earlier > at) {
                return Err(table.cell_error(time, "is earlier than the row above: sort the rows by time"));
            }
            if rows.len() == MOST_ROWS {
                return Err(table.file_error(format!("has more than the limit of {MOST_ROWS} rows")));
            }
            rows.push((at, table.optional_number(figure)?));
            is_dated = is_date;
        }
        Ok(Self { rows, is_dated, table })
    }
}
