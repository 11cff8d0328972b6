//! A file with one run in each row.

use std::path::Path;

use crate::api::job::looks_like_an_amount;
use crate::policy::deadlines::{Input, Inputs, MOST_INPUTS, Run, SIZE};
use crate::replay::table::{Table, TableError};

pub(super) const TIME: &str = "runtime_seconds";
pub(super) const MEMORY: &str = "peak_memory_mib";
const MOST_ROWS: usize = 200_000;

/// One run.
#[derive(Debug, Clone)]
pub struct Row {
    /// Its profile.
    pub job: String,
    /// What is known of it.
    pub run: Run,
    /// One without a time is predicted, but neither learned from nor scored.
    pub has_finished: bool,
}

/// Runs, in the order in which they were made.
#[derive(Debug, Clone)]
pub struct Trace {
    /// The runs.
    pub rows: Vec<Row>,
    /// Whether there is a column for memory.
    pub has_memory: bool,
}

/// A feature's cell. As in a `DeadlineJob`, a mistaken amount is refused and not learned as a name.
fn input_in(table: &Table, column: usize) -> Result<Option<Input>, TableError> {
    match table.optional_number(column) {
        Err(_) if !looks_like_an_amount(table.text(column)) => Ok(Some(Input::Name(table.text(column).to_owned()))),
        number => Ok(number?.map(Input::Number)),
    }
}

impl Trace {
    /// Reads a CSV file.
    pub fn read(path: &Path) -> Result<Self, TableError> {
        let mut table = Table::open(path)?;
        let [job, cpu, size, time] =
            [table.column("job")?, table.column("cpu")?, table.column("input_mb")?, table.column(TIME)?];
        let memory = table.optional_column(MEMORY)?;
        // A column without a name is a spreadsheet's or a data frame's row number.
        let is_feature =
            |at: &usize| ![job, cpu, size, time].contains(at) && memory != Some(*at) && !table.header()[*at].is_empty();
        let features: Vec<usize> = (0..table.header().len()).filter(is_feature).collect();
        if features.len() >= MOST_INPUTS {
            return Err(table.file_error(format!(
                "has {} feature columns, and the limit is {}",
                features.len(),
                MOST_INPUTS - 1
            )));
        }
        features.iter().try_for_each(|at| table.optional_column(&table.header()[*at]).map(drop))?;
        let (mut rows, mut has_numbers) = (Vec::new(), vec![None; table.header().len()]);
        while table.next_row()? {
            if rows.len() == MOST_ROWS {
                return Err(table.file_error(format!("has more than the limit of {MOST_ROWS} runs")));
            }
            let mut inputs =
                Inputs::from_iter(table.optional_number(size)?.map(|it| (SIZE.to_owned(), Input::Number(it))));
            for at in &features {
                let Some(input) = input_in(&table, *at)? else { continue };
                let is_number = matches!(input, Input::Number(_));
                if *has_numbers[*at].get_or_insert(is_number) != is_number {
                    let cause = match is_number {
                        true => "is a number, but a cell above it is not: use numbers or names, and leave gaps empty",
                        false => "is not a plain number, but those above it are: correct it, or leave it empty",
                    };
                    return Err(table.cell_error(*at, cause));
                }
                // The prefix keeps a column that is called `size` apart from the input's.
                inputs.insert(format!("column {}", table.header()[*at].to_lowercase()), input);
            }
            let cores = Some(table.number(cpu)?).filter(|cores| *cores >= 0.001);
            let seconds = table.optional_number(time)?;
            let run = Run {
                cpu: cores.ok_or_else(|| table.cell_error(cpu, "is not a number of cores from 0.001 up"))?,
                had_spare_cpu: false,
                inputs,
                seconds: seconds.unwrap_or_default(),
                core_seconds: None,
                peak_memory: memory.map(|at| table.optional_number(at)).transpose()?.flatten(),
                misses: Default::default(),
            };
            rows.push(Row { job: table.filled(job)?.to_lowercase(), run, has_finished: seconds.is_some() });
        }
        if rows.is_empty() {
            return Err(table.file_error("has no runs".to_owned()));
        }
        Ok(Self { rows, has_memory: memory.is_some() })
    }
}
