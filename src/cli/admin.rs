//! `plimsoll doctor`, `pause`, `resume` and `restore`.

use std::time::Duration;

use serde_json::json;

use super::format::Formatting;
use super::{Connection, Output};
use crate::admin::doctor::{self, Health};
use crate::admin::pause;
use crate::admin::restore::{self, Options, Outcome};
use crate::report;

#[derive(clap::Subcommand)]
pub enum Admin {
    /// Check an installation, and print the fix for each failure
    Doctor {
        #[command(flatten)]
        connection: Connection,
        #[command(flatten)]
        formatting: Formatting,
    },
    /// Stop every change to pods, replicas and HPAs, until `resume`
    Pause {
        #[command(flatten)]
        connection: Connection,
        /// A note for whoever runs `doctor`
        #[arg(long, value_name = "TEXT", default_value = "")]
        reason: String,
    },
    /// End a pause
    Resume(Connection),
    /// Give pods and HPAs back what their authors wrote. It pauses Plimsoll, and also works once that has gone
    Restore {
        #[command(flatten)]
        connection: Connection,
        /// Print what would be done, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Also evict the pods that cannot be restored in place, one at a time and within their disruption budgets
        #[arg(long)]
        restart: bool,
        /// How long to wait for a disruption budget, and then for each replacement
        #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = super::duration, requires = "restart")]
        timeout: Duration,
        #[command(flatten)]
        formatting: Formatting,
    },
}

fn switched(state: &str, is_confirmed: bool) -> Output {
    let doubt =
        if is_confirmed { "" } else { " No leader has confirmed that, but each replica obeys it when it runs." };
    format!("Plimsoll {state}.{doubt}\n").into()
}

impl Admin {
    pub async fn run(self) -> anyhow::Result<Output> {
        Ok(match self {
            Self::Doctor { connection, formatting } => {
                let findings = doctor::examine(&connection.installation().await?).await?;
                let has_failed = findings.iter().any(|(_, finding)| finding.health == Health::Failed);
                let data = findings.iter().map(
                    |(check, it)| json!({"check": check, "health": it.health, "detail": it.detail, "fix": it.fix}),
                );
                let text = formatting.print(&Vec::from_iter(data), |_| report::admin::findings(&findings))?;
                Output { text, code: has_failed.into() }
            }
            Self::Pause { connection, reason } => {
                switched("is paused", pause::pause(&connection.installation().await?, &reason).await?)
            }
            Self::Resume(connection) => match pause::resume(&connection.installation().await?).await? {
                Some(is_confirmed) => switched("has resumed", is_confirmed),
                None => switched("was not paused", true),
            },
            Self::Restore { connection, dry_run, restart, timeout, formatting } => {
                let options = Options { dry_run, restart: restart.then_some(timeout) };
                let entries = restore::restore(&connection.installation().await?, options).await?;
                let has_failed = entries.iter().any(|entry| entry.outcome == Outcome::Failed);
                let text = formatting.print(&entries, |_| report::admin::restoration(&entries, dry_run))?;
                Output { text, code: has_failed.into() }
            }
        })
    }
}
