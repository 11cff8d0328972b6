//! `plimsoll record`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::format::Formatting;
use super::{duration, progress_bar};
use crate::cluster::Clock;
use crate::replay::recording::{Manifest, Recording};
use crate::report::percent;
use crate::sources::Catalogue;
use crate::sources::prometheus::Prometheus;
use crate::sources::prometheus::past::{Match, Pager, Period};
use crate::units::Timestamp;

const LONGEST: Duration = Duration::from_secs(366 * 86_400);

#[derive(clap::Args)]
pub struct Record {
    /// A new folder for the trace, or the one of a recording that was cut short
    folder: PathBuf,
    /// The server's URL, or with --sources its name there
    #[arg(long, value_name = "SERVER")]
    prometheus: String,
    /// A file like the operator's, for a server that needs a token, a password, certificates or a tenant
    #[arg(long, value_name = "FILE")]
    sources: Option<PathBuf>,
    /// Label matchers that pick the cluster, like cluster="prod", for a server that holds several
    #[arg(long = "match", value_name = "MATCHERS")]
    cluster: Option<Match>,
    /// How much to record
    #[arg(long, value_name = "DURATION", default_value = "14d", value_parser = duration)]
    last: Duration,
    /// When the recording ends, like 2030-01-31T06:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    end: Option<jiff::Timestamp>,
    /// The resolution
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    step: Duration,
    #[command(flatten)]
    formatting: Formatting,
}

impl Record {
    pub async fn run(self) -> anyhow::Result<String> {
        let is_step = self.step.subsec_nanos() == 0 && (60..=3600).contains(&self.step.as_secs());
        ensure!(is_step, "--step must be whole seconds, between 1m and 1h");
        ensure!((2 * self.step..=LONGEST).contains(&self.last), "--last must lie between two steps and 366d");
        let (sources, unnamed);
        let server = match &self.sources {
            Some(path) => {
                sources = Catalogue::read(path).with_context(|| format!("--sources {}", path.display()))?;
                sources.server(&self.prometheus).context("--prometheus")?
            }
            None => {
                unnamed = Prometheus::at(&self.prometheus).context("--prometheus")?;
                &unnamed
            }
        };
        let now = Clock::start().now();
        let end = self.end.map_or(now, |end| Timestamp(end.as_millisecond().try_into().unwrap_or(0)).min(now));
        let (cluster, period) = (self.cluster.unwrap_or_default(), Period::before(end, self.last, self.step)?);
        let wanted = Manifest {
            version: Manifest::VERSION,
            server: self.prometheus,
            cluster: cluster.clone(),
            period,
            contents: None,
        };
        let folder = self.folder.display();
        let recording =
            Recording::open(&self.folder, wanted, self.end.is_some()).with_context(|| folder.to_string())?;

        let (period, first, bar) = (recording.period(), recording.next_step(), progress_bar()?);
        bar.set_length(period.steps.into());
        bar.set_position(first.into());
        let mut pager = Pager::start(server, &cluster, period, first).await?;
        while let Some(page) = pager.next().await.context("the recording stopped, and the same command takes it up")? {
            recording.add(&page)?;
            bar.set_position(page.steps.end.into());
        }
        bar.set_message("writing");
        let contents = recording.finish()?;
        bar.finish_and_clear();
        self.formatting.print(&contents, |_| {
            format!(
                "Recorded {:.1} days of {} pods on {} nodes. Usage is missing for {} of the pods' time.\n\
                 Next: plimsoll replay packing {folder} --report saving.html\n",
                contents.steps as f64 * period.step().as_secs_f64() / 86_400.0,
                contents.pods,
                contents.nodes,
                percent(Some(contents.missing), 1),
            )
        })
    }
}
