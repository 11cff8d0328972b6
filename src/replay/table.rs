//! CSV files with a header, possibly gzipped, and errors that say where in them the trouble is.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use csv::{Reader, ReaderBuilder, StringRecord};
use flate2::read::MultiGzDecoder;

/// The most text that one file may hold, once unpacked.
const MOST_BYTES: u64 = 2 << 30;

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
        let reader = ReaderBuilder::new().has_headers(false).flexible(true).from_reader(bytes.take(MOST_BYTES));
        let mut table = Self { path: path.to_owned(), reader, header: Vec::new(), row: StringRecord::new() };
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

    /// Where a column is, whatever its letter case. Call this before the first row.
    pub fn optional_column(&self, name: &str) -> Result<Option<usize>, TableError> {
        let mut found = (0..self.header.len()).filter(|column| self.header[*column].eq_ignore_ascii_case(name));
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(self.error(format!("two columns are named {name:?}"))),
            (column, None) => Ok(column),
        }
    }

    /// Where a column that must exist is.
    pub fn column(&self, name: &str) -> Result<usize, TableError> {
        self.optional_column(name)?.ok_or_else(|| {
            let found = shortened(&self.header.join(","));
            let rule = "The first row must name the columns, with commas between them";
            self.error(format!("no column is named {name:?}. {rule}, but is {found:?}"))
        })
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
            "" => Ok(None),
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

fn refusal(path: &Path, cause: String) -> TableError {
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
