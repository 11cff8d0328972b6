//! The results of `doctor` and `restore`.

use std::collections::BTreeMap;

use super::Grid;
use crate::admin::doctor::{Finding, Health};
use crate::admin::restore::{Entry, Outcome};

/// One line for each finding, and one for its fix.
pub fn findings(findings: &[(&str, Finding)]) -> String {
    let line = |(check, Finding { health, detail, fix }): &(&str, Finding)| {
        let health = match health {
            Health::Ok => "ok",
            Health::Warning => "warning",
            Health::Failed => "FAILED",
        };
        let fix = fix.as_ref().map(|fix| format!("{:20}Fix: {fix}\n", "")).unwrap_or_default();
        format!("{health:9}{check:11}{detail}\n{fix}")
    };
    findings.iter().map(line).collect()
}

fn name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Paused => "paused",
        Outcome::Removed => "removed",
        Outcome::Restored => "restored",
        Outcome::Freed => "freed",
        Outcome::Restarted => "restarted",
        Outcome::NeedsRestart => "needs a restart",
        Outcome::NeedsAttention => "needs attention",
        Outcome::Failed => "failed",
    }
}

/// One row for each object, and their totals.
pub fn restoration(entries: &[Entry], dry_run: bool) -> String {
    if entries.is_empty() {
        return "There is nothing to restore.\n".to_owned();
    }
    let mut counts = BTreeMap::<Outcome, usize>::new();
    entries.iter().for_each(|entry| *counts.entry(entry.outcome).or_default() += 1);
    let totals: Vec<String> = counts.iter().map(|(outcome, count)| format!("{} {count}", name(*outcome))).collect();
    let rows = entries.iter().map(|entry| [name(entry.outcome).to_owned(), entry.object.clone(), entry.detail.clone()]);
    let mut text = format!(
        "{}\nIn all: {}.\n",
        Grid::new(["RESULT", "OBJECT", "DETAIL"], rows).with_names(3).text(false),
        totals.join(", ")
    );
    if counts.contains_key(&Outcome::NeedsRestart) {
        text +=
            "Pods that need a restart keep running. `plimsoll restore --restart` evicts those that it safely can.\n";
    }
    text + if dry_run { "This was a dry run, and nothing was changed.\n" } else { "" }
}
