//! How figures are printed.

use std::time::Instant;

use anyhow::Result;
use plimsoll_e2e::{Operator, Samples};

pub fn print(measure: &str, figure: f64, unit: &str) {
    println!("{measure:<44} {figure:>9.2} {unit}");
}

pub async fn timed<T>(measure: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let started = Instant::now();
    work.await.inspect(|_| print(measure, started.elapsed().as_secs_f64(), "s"))
}

pub fn print_memory(when: &str, operator: &Operator) -> Result<()> {
    let [now, peak] = operator.running()?.memory()?;
    print(&format!("Memory {when}"), now, &format!("MiB, {peak:.0} at most"));
    Ok(())
}

/// The mean time of each verb and task that has run, as the operator measured it.
pub fn print_means(samples: &Samples) {
    let verbs = ["admit", "filter", "prioritize", "preempt", "bind"].map(|verb| ("call", "verb", verb));
    let tasks =
        ["Checkpoint", "Classes", "Jobs", "KubeletPage", "Resizer", "Target", "Tenant"].map(|it| ("task", "task", it));
    for (metric, label, name) in verbs.into_iter().chain(tasks) {
        let [sum, count] =
            ["sum", "count"].map(|it| samples.get(&format!(r#"{metric}_duration_seconds_{it}{{{label}="{name}"}}"#)));
        if count > 0.0 {
            print(&format!("The {label} {name}"), 1e3 * sum / count, &format!("ms, mean of {count}"));
        }
    }
}
