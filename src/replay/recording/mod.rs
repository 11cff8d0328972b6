//! A recording's folder. Pages are kept there as they come, and become a packing trace once all are in.

mod lives;
mod trace;

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
pub use trace::Contents;

use super::write_as_named;
use crate::sources::prometheus::past::{Match, Page, Period};

const MANIFEST: &str = "recording.json";
const PAGES: &str = "pages";
const LOCK: &str = "lock";

/// What was asked for, and what came of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    /// [`Manifest::VERSION`].
    pub version: u32,
    /// The server.
    pub server: String,
    /// Its cluster.
    #[serde(rename = "match")]
    pub cluster: Match,
    /// The time.
    pub period: Period,
    /// Present once the trace has been written.
    pub contents: Option<Contents>,
}

impl Manifest {
    /// The version of the manifest, the pages and the trace.
    pub const VERSION: u32 = 1;

    fn read(folder: &Path) -> anyhow::Result<Option<Self>> {
        let Ok(file) = File::open(folder.join(MANIFEST)) else { return Ok(None) };
        let read = || {
            let written: serde_json::Value = serde_json::from_reader(std::io::BufReader::new(file.take(1 << 20)))?;
            let version = &written["version"];
            ensure!(*version == Self::VERSION, "it is of version {version}, and this plimsoll reads {}", Self::VERSION);
            Ok(Some(serde_json::from_value(written)?))
        };
        read().context(MANIFEST)
    }

    /// Refuses a recording that is unfinished, or of a later version. Other traces have no manifest.
    pub(super) fn check_for_replay(folder: &Path) -> anyhow::Result<()> {
        let is_whole = Self::read(folder)?.is_none_or(|manifest| manifest.contents.is_some());
        ensure!(is_whole, "the recording is unfinished: run the same `plimsoll record` again");
        Ok(())
    }
}

/// Writes a file whole or not at all, gzipped if its name says so.
fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let attempt = || -> anyhow::Result<()> {
        let folder = path.parent().context("it is in no folder")?;
        let mut file = tempfile::Builder::new().suffix(".draft").make_in(folder, |draft| File::create_new(draft))?;
        write_as_named(path, &mut file, write)?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// An unfinished recording.
pub struct Recording {
    folder: PathBuf,
    manifest: Manifest,
    _lock: File,
}

impl Recording {
    /// Starts one in a new or empty folder, or takes up the same one where it stopped. Its period is then the first one,
    /// unless `is_end_given`.
    pub fn open(folder: &Path, wanted: Manifest, is_end_given: bool) -> anyhow::Result<Self> {
        std::fs::create_dir_all(folder)?;
        let manifest = match Manifest::read(folder)? {
            Some(found) => {
                ensure!(found.contents.is_none(), "it holds a finished recording: name another folder");
                let start = if is_end_given { wanted.period.start } else { found.period.start };
                let is_same = found == Manifest { period: Period { start, ..wanted.period }, ..wanted.clone() };
                let is_blank = std::fs::read_dir(folder.join(PAGES)).into_iter().flatten().count() <= 1;
                ensure!(is_same || is_blank, "it holds an unfinished recording with other flags: see its {MANIFEST}");
                if is_same { found } else { wanted }
            }
            None => {
                ensure!(std::fs::read_dir(folder)?.next().is_none(), "it has other files in it: name a new folder");
                wanted
            }
        };
        std::fs::create_dir_all(folder.join(PAGES))?;
        let lock = File::create(folder.join(PAGES).join(LOCK))?;
        lock.try_lock().ok().context("another `plimsoll record` is writing it")?;
        let recording = Self { folder: folder.to_owned(), manifest, _lock: lock };
        recording.save_manifest().map(|()| recording)
    }

    fn save_manifest(&self) -> anyhow::Result<()> {
        save(&self.folder.join(MANIFEST), |out| Ok(serde_json::to_writer_pretty(out, &self.manifest)?))
    }

    /// The time that it covers.
    pub fn period(&self) -> Period {
        self.manifest.period
    }

    fn page_path(&self, first_step: u32) -> PathBuf {
        self.folder.join(PAGES).join(format!("{first_step}.gz"))
    }

    /// The pages from the first step on, until one is missing or damaged.
    fn pages(&self) -> impl Iterator<Item = Page> {
        let read = |first_step: u32| {
            let mut bytes = Vec::new();
            GzDecoder::new(File::open(self.page_path(first_step)).ok()?).read_to_end(&mut bytes).ok()?;
            postcard::from_bytes::<Page>(&bytes).ok().filter(|page| page.steps.start == first_step)
        };
        let mut next = 0;
        std::iter::from_fn(move || read(next).inspect(|page| next = page.steps.end))
    }

    /// The step to go on from. Pages at the start in which nothing ran are asked for again, in case a flag was wrong.
    pub fn next_step(&self) -> u32 {
        self.pages().filter(|page| !page.pods.is_empty()).last().map_or(0, |page| page.steps.end)
    }

    /// Keeps a page.
    pub fn add(&self, page: &Page) -> anyhow::Result<()> {
        save(&self.page_path(page.steps.start), |out| Ok(out.write_all(&postcard::to_vec(page)?)?))
    }

    /// Writes the trace, and removes the pages. They go too if they cannot make one, so that other flags can be tried.
    pub fn finish(mut self) -> anyhow::Result<Contents> {
        let lives = lives::Lives::of(self.pages());
        ensure!(lives.end == self.period().steps, "a page has been damaged: run the same command again");
        if let Err(error) = lives.check() {
            std::fs::remove_dir_all(self.folder.join(PAGES))?;
            return Err(error);
        }
        let contents = trace::write(&self.folder, self.period(), &lives, self.pages())?;
        self.manifest.contents = Some(contents);
        self.save_manifest()?;
        std::fs::remove_dir_all(self.folder.join(PAGES))?;
        Ok(contents)
    }
}
