//! What a replay prints, and the files that it writes.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::cli::format::Formatting;
use crate::replay::write_as_named;
use crate::report::Grid;

// The flags that every replay has.
#[derive(clap::Args)]
pub struct Results {
    /// Print a line of JSON for each result, not a table
    #[arg(long, conflicts_with = "output")]
    json: bool,
    #[command(flatten)]
    formatting: Formatting,
    /// Write a report to this HTML file, which works offline
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
}

impl Results {
    /// Refuses, before any work, outputs that would overwrite an input or each other.
    pub fn check(
        &self,
        inputs: &[PathBuf],
        decisions: &[(&str, &Option<PathBuf>)],
        policies: usize,
    ) -> anyhow::Result<()> {
        if let Some((flag, _)) = decisions.iter().find(|(_, path)| path.is_some()) {
            ensure!(policies == 1, "{flag} holds one policy's decisions: give --policy one name");
        }
        let mut taken: Vec<PathBuf> = inputs.iter().filter_map(|input| resolved(input).ok()).collect();
        for (flag, path) in decisions.iter().chain([&("--report", &self.report)]) {
            let Some(path) = path else { continue };
            let output = resolved(path).with_context(|| format!("{flag} {}", path.display()))?;
            ensure!(!taken.contains(&output), "{flag} {} would overwrite a file of this replay", path.display());
            ensure!(!output.is_dir(), "{flag} {} is a folder", path.display());
            taken.push(output);
        }
        Ok(())
    }

    /// Writes the report if one is wanted, and gives what to print.
    pub fn give<S: serde::Serialize>(
        &self,
        scores: &[S],
        grids: fn(&[S]) -> Vec<Grid>,
        page: impl FnOnce() -> String,
    ) -> anyhow::Result<String> {
        write_to(self.report.as_deref(), |out| Ok(out.write_all(page().as_bytes())?))?;
        if self.json {
            return scores.iter().map(|score| Ok(serde_json::to_string(score)? + "\n")).collect();
        }
        self.formatting
            .print(&scores, |is_wide| Vec::from_iter(grids(scores).iter().map(|it| it.text(is_wide))).join("\n"))
    }
}

/// The real path of a file that need not exist yet.
fn resolved(path: &Path) -> std::io::Result<PathBuf> {
    path.canonicalize().or_else(|missing| {
        let absolute = std::path::absolute(path)?;
        let (folder, name) = absolute.parent().zip(absolute.file_name()).ok_or(missing)?;
        Ok(folder.canonicalize()?.join(name))
    })
}

pub fn write_to(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> csv::Result<()>) -> anyhow::Result<()> {
    let Some(path) = path else { return Ok(()) };
    let attempt = || -> anyhow::Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        write_as_named(path, &mut file, |file| Ok(write(file)?))?;
        Ok(file.flush()?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
