//! CSV files with a header, possibly gzipped, and errors that say where in them the trouble is.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use csv::{Reader, ReaderBuilder, StringRecord};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::units::Timestamp;

/// The most text that one file may hold, once unpacked.
const MOST_BYTES: u64 = 2 << 30;
const MOST_TITLE_ROWS: usize = 20;
/// The last wins a tie.
const SEPARATORS: [u8; 4] = *b"|\t;,";
/// The names that a column of times may have.
pub const TIME_COLUMNS: [&str; 3] = ["seconds", "timestamp", "time"];
/// As seconds, a later time would lie past the year 5000.
const MILLISECONDS_FROM: f64 = 1e11;

/// A file that cannot be used, with the place and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {cause}", path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct TableError {
    path: PathBuf,
    line: Option<u64>,
    cause: String,
}

/// A file being read row by row.
pub struct Table {
    path: PathBuf,
    reader: Reader<std::io::Take<Box<dyn Read>>>,
    header: Vec<String>,
    row: StringRecord,
    separator: u8,
}

impl Table {
    /// Opens `NAME` or `NAME.gz` in a folder, and reads its header.
    pub fn open_in(folder: &Path, name: &str) -> Result<Self, TableError> {
        let (plain, packed) = (folder.join(name), folder.join(format!("{name}.gz")));
        match (plain.exists(), packed.exists()) {
            (true, true) => Err(refusal(folder, format!("has both {name} and {name}.gz: remove one"))),
            (false, false) => Err(refusal(folder, format!("is not a folder with {name} or {name}.gz in it"))),
            (true, false) => Self::open(&plain),
            (false, true) => Self::open(&packed),
        }
    }

    /// Opens a file, and reads its header.
    pub fn open(path: &Path) -> Result<Self, TableError> {
        let is_packed = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
        let file = File::open(path).map_err(|error| refusal(path, error.to_string()))?;
        if file.metadata().is_ok_and(|file| file.len() >= MOST_BYTES) {
            return Err(refusal(path, too_large()));
        }
        let bytes: Box<dyn Read> = if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut text = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(bytes));
        let (head, separator) =
            read_head(&mut text).map_err(|error| refusal(path, format!("cannot be read: {error}")))?;
        let text: Box<dyn Read> = Box::new(Cursor::new(head).chain(text));
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(separator)
            .from_reader(text.take(MOST_BYTES));
        let mut table = Self { path: path.to_owned(), reader, header: Vec::new(), row: StringRecord::new(), separator };
        if !table.next_row()? {
            return Err(table.file_error("is empty".to_owned()));
        }
        table.header = table.row.iter().map(|name| name.trim().to_owned()).collect();
        // Spreadsheets leave empty columns at the end.
        while table.header.last().is_some_and(String::is_empty) {
            table.header.pop();
        }
        Ok(table)
    }

    /// The names of the columns.
    pub fn header(&self) -> &[String] {
        &self.header
    }

    /// Names the columns of a file that has no header. The first row is then the current one.
    pub fn assume_header(&mut self, names: [&str; 2]) {
        self.header = names.map(str::to_owned).into();
    }

    /// Where a column is, whatever its letter case and whatever stands between its words. Call this before the first row.
    pub fn optional_column(&self, name: &str) -> Result<Option<usize>, TableError> {
        let plain = |name: &str| name.replace([' ', '_', '-', '(', ')'], "").to_lowercase();
        let mut found = (0..self.header.len()).filter(|column| plain(&self.header[*column]) == plain(name));
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(self.error(format!("two columns are named {name:?}"))),
            (column, None) => Ok(column),
        }
    }

    /// Where a column that must exist is.
    pub fn column(&self, name: &str) -> Result<usize, TableError> {
        self.optional_column(name)?.ok_or_else(|| {
            let found = shortened(&self.header.join(","));
            let rule = "The first row with several cells must name the columns";
            self.error(format!("no column is named {name:?}. {rule}, but is {found:?}"))
        })
    }

    /// Where the times are.
    pub fn time_column(&self) -> Result<usize, TableError> {
        let found = TIME_COLUMNS.iter().find_map(|name| self.optional_column(name).transpose());
        found.unwrap_or_else(|| self.column(TIME_COLUMNS[0]))
    }

    /// Moves to the next row that is not blank. Returns false at the end.
    pub fn next_row(&mut self) -> Result<bool, TableError> {
        loop {
            let more = self.reader.read_record(&mut self.row).map_err(|error| self.unreadable(&error))?;
            if self.reader.get_ref().limit() == 0 {
                return Err(self.file_error(too_large()));
            }
            if !more {
                return Ok(false);
            }
            let blank = |cell: &str| cell.trim().is_empty();
            if self.row.iter().all(blank) {
                continue;
            }
            let (cells, columns) = (self.row.len(), self.header.len());
            if columns > 0 && (cells < columns || (cells > columns && !self.row.iter().skip(columns).all(blank))) {
                return Err(self.error(format!("the row has {cells} cells, but the header has {columns}")));
            }
            if columns > 0 && ["Total", "TOTAL", "Grand Total"].contains(&self.text(0)) {
                return Err(self.error("the row is a spreadsheet's total: remove it".to_owned()));
            }
            return Ok(true);
        }
    }

    fn unreadable(&self, error: &csv::Error) -> TableError {
        let cause = match error.kind() {
            csv::ErrorKind::Utf8 { .. } => "is not UTF-8 text: save it as CSV UTF-8".to_owned(),
            _ => format!("cannot be read: {error}"),
        };
        TableError { path: self.path.clone(), line: error.position().map(csv::Position::line), cause }
    }

    /// A cell of this row.
    pub fn text(&self, column: usize) -> &str {
        self.row[column].trim()
    }

    /// The same, if it is not empty.
    pub fn filled(&self, column: usize) -> Result<&str, TableError> {
        Some(self.text(column)).filter(|text| !text.is_empty()).ok_or_else(|| self.cell_error(column, "is empty"))
    }

    /// A cell as a number that is not negative; `None` if it is empty.
    pub fn optional_number(&self, column: usize) -> Result<Option<f64>, TableError> {
        match self.text(column) {
            // Grafana has written a gap in each of these ways.
            "" | "null" | "undefined" | "NaN" => Ok(None),
            // Where cells have semicolons between them, a dot often stands between thousands.
            text if self.separator == b';'
                && matches!(text.split_once('.'), Some((whole, rest)) if rest.len() == 3 && whole.len() <= 3 && whole != "0") =>
            {
                Err(self.cell_error(
                    column,
                    "may have a thousands separator: save it with commas between cells, and none in numbers",
                ))
            }
            text => match text.parse::<f64>() {
                Ok(number) if (0.0..1e15).contains(&number) => Ok(Some(number)),
                _ => Err(self.cell_error(column, "is not a plain number of zero or more, like 1250 or 0.5")),
            },
        }
    }

    /// A cell that must hold a number.
    pub fn number(&self, column: usize) -> Result<f64, TableError> {
        self.optional_number(column)?.ok_or_else(|| self.cell_error(column, "is empty"))
    }

    /// A cell that must hold a [`moment`].
    pub fn moment(&self, column: usize) -> Result<(Timestamp, bool), TableError> {
        let cause = "is not a time: write seconds, or a date like 2023-10-16 12:55:00";
        moment(self.filled(column)?).ok_or_else(|| self.cell_error(column, cause))
    }

    /// The same, in seconds.
    pub fn seconds(&self, column: usize) -> Result<f64, TableError> {
        Ok(self.moment(column)?.0.0 as f64 / 1000.0)
    }

    /// An error about a cell of this row.
    pub fn cell_error(&self, column: usize, cause: &str) -> TableError {
        self.error(format!(
            "{:?} in column {:?} {cause}",
            shortened(self.text(column)),
            shortened(&self.header[column])
        ))
    }

    /// An error about this row.
    pub fn error(&self, cause: String) -> TableError {
        TableError { path: self.path.clone(), line: self.row.position().map(csv::Position::line), cause }
    }

    /// An error about the whole file.
    pub fn file_error(&self, cause: String) -> TableError {
        refusal(&self.path, cause)
    }
}

/// Reads up to the first line that has several cells, and gives its separator. Titles above it become blank lines.
fn read_head(text: &mut impl BufRead) -> std::io::Result<(Vec<u8>, u8)> {
    let mut head = Vec::new();
    for titles in 0..=MOST_TITLE_ROWS {
        let mut line = Vec::new();
        text.take(1 << 16).read_until(b'\n', &mut line)?;
        let cells = |separator: &u8| {
            let mut reader = ReaderBuilder::new().delimiter(*separator).from_reader(&line[..]);
            reader.byte_headers().map_or(0, |row| row.iter().filter(|cell| !cell.trim_ascii().is_empty()).count())
        };
        match SEPARATORS.into_iter().max_by_key(cells).filter(|separator| cells(separator) > 1) {
            Some(separator) => return Ok(([vec![b'\n'; titles], line].concat(), separator)),
            None => head.extend(line),
        }
    }
    Ok((head, b','))
}

/// Seconds, milliseconds or a date, and whether it is a date. One without an offset is taken as UTC.
pub fn moment(text: &str) -> Option<(Timestamp, bool)> {
    if let Ok(number) = text.parse::<f64>() {
        let millis = if number < MILLISECONDS_FROM { 1000.0 * number } else { number };
        return (0.0..1000.0 * MILLISECONDS_FROM).contains(&millis).then(|| (Timestamp(millis.round() as u64), false));
    }
    let text = text.replace(" +", "+").replace(" -", "-");
    let as_utc = || text.parse::<jiff::civil::DateTime>().and_then(|date| jiff::tz::Offset::UTC.to_timestamp(date));
    let moment = text.parse::<jiff::Timestamp>().or_else(|_| as_utc()).ok()?;
    Some((Timestamp(moment.as_millisecond().try_into().ok()?), true))
}

pub(super) fn refusal(path: &Path, cause: String) -> TableError {
    TableError { path: path.to_owned(), line: None, cause }
}

fn too_large() -> String {
    format!("holds more than the limit of {} GiB of text", MOST_BYTES >> 30)
}

fn shortened(text: &str) -> String {
    text.chars().take(80).collect()
}

/// Keeps a spreadsheet from running a name as a formula. No Kubernetes name needs it.
pub fn as_text(name: &str) -> String {
    if name.starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name.to_owned() }
}
