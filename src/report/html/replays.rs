//! The pages of the replays other than packing.

use maud::{Markup, html};

use super::charts::{Series, bars, plot};
use super::{page, table};
use crate::replay::{jobs, launch, name_of, scaling, tenant};
use crate::report::{self, Grid, percent};

fn summary(kind: &str, result: Option<String>, meaning: &str, charts: &[Markup], grids: &[Grid]) -> String {
    let body = html! {
        p { (meaning) }
        .charts { @for chart in charts { (chart) } }
        h2 { "Figures" }
        @for (at, grid) in grids.iter().enumerate() { (table(if at == 0 { "scores" } else { "forecasts" }, grid)) }
    };
    page(kind, &result.unwrap_or("There was nothing to measure".to_owned()), body)
}

fn share(share: f64) -> String {
    percent(Some(share), 1)
}

/// `replicas` has each policy's counts.
pub fn scaling(trace: &scaling::Trace, scores: &[scaling::Score], replicas: &[Vec<u32>]) -> String {
    let result = scores.first().map(|it| {
        let hpa = it.hpa_missed.map(|_| format!(", where the HPA misses it {}", percent(it.hpa_missed, 2)));
        let (name, missed) = (name_of(it.policy), percent(Some(it.missed), 2));
        format!(
            "On {:.1} replicas, {name} misses the objective {missed} of the time{}",
            it.replicas,
            hpa.unwrap_or_default()
        )
    });
    let hours = |row: &scaling::Row| row.start.since(trace.rows[0].start).as_secs_f64() / 3600.0;
    let counts = |(score, counts): (&scaling::Score, &Vec<u32>)| {
        Series::line(
            name_of(score.policy),
            trace.rows.iter().zip(counts).map(|(row, count)| (hours(row), f64::from(*count))),
        )
    };
    let rates = trace.rows.iter().filter_map(|row| Some((hours(row), row.requests? / trace.step.as_secs_f64())));
    let hpa = scores.first().and_then(|it| Some(("HPA, at that cost".to_owned(), it.hpa_missed?)));
    let charts = [
        plot("Replicas over time", ["hours", "replicas"], &Vec::from_iter(scores.iter().zip(replicas).map(counts))),
        plot("Load", ["hours", "requests a second"], &[Series::line("load", rates)]),
        bars("Time missed", scores.iter().map(|it| (name_of(it.policy), it.missed)).chain(hpa), |it| {
            percent(Some(it), 2)
        }),
        bars("Mean replicas", scores.iter().map(|it| (name_of(it.policy), it.replicas)), |it| format!("{it:.1}")),
    ];
    let meaning = "The HPA's target is set so that it pays for the same mean replicas. The first tenth is not scored.";
    summary("scaling", result, meaning, &charts, &report::scaling(scores))
}

/// A tenant's.
pub fn tenant(scores: &[tenant::Score]) -> String {
    let result = scores.first().map(|it| {
        let (met, fixed) = (percent(it.demand_met, 1), percent(it.static_demand_met, 1));
        format!("{} meets {met} of demand, where static shares meet {fixed}", name_of(it.policy))
    });
    let each = |figure: fn(&tenant::Score) -> Option<f64>| {
        scores.iter().filter_map(move |it| Some((name_of(it.policy), figure(it)?)))
    };
    let fixed = scores.first().and_then(|it| Some(("static shares".to_owned(), it.static_demand_met?)));
    let charts = [
        bars("Demand met", each(|it| it.demand_met).chain(fixed), share),
        bars("Owed met, at the fifth percentile", each(|it| it.owed_met_p5), share),
    ];
    summary(
        "tenant",
        result,
        "A pod is owed the part of its demand that lies within its fair share. One whose request the capacity cannot cover waits, and gets nothing.",
        &charts,
        &report::tenant(scores),
    )
}

/// That of launches, beside the stock scheduler's.
pub fn launch(scores: &[launch::Score], stock: &launch::Score) -> String {
    let result = scores.first().map(|it| {
        let (name, ours, theirs) = (name_of(it.policy), it.mean_wait, stock.mean_wait);
        format!("With {name}, pods wait {ours:.2} s for their images, against {theirs:.2} s with the stock scheduler")
    });
    let all = scores.iter().filter(|it| it.policy != stock.policy).chain([stock]);
    let charts = [
        bars("Mean wait", all.clone().map(|it| (name_of(it.policy), it.mean_wait)), |it| format!("{it:.2} s")),
        bars("Pulled", all.map(|it| (name_of(it.policy), it.gigabytes)), |it| format!("{it:.0} GB")),
    ];
    summary(
        "launch",
        result,
        "A node pulls one image at a time, and skips the layers that it has.",
        &charts,
        &report::launch(scores),
    )
}

/// That of predicted pulls.
pub fn pulls(scores: &[launch::pulls::Score]) -> String {
    let errors = scores.iter().filter_map(|it| Some((it.predictor.to_owned(), f64::from(it.mean_error?))));
    let result =
        errors.clone().next().map(|(name, error)| format!("{name} predicts a pull with a mean error of {error:.3} s"));
    let chart = bars("Mean error", errors, |it| format!("{it:.3} s"));
    summary("pulls", result, "Each pull is predicted from the earlier ones.", &[chart], &report::pulls(scores))
}

/// That of predicted jobs.
pub fn jobs(scores: &[jobs::Score]) -> String {
    let times = scores.iter().filter_map(|it| Some((it.policy.clone(), it.runtime_seconds?)));
    let result = times.clone().next().map(|(name, it)| {
        format!(
            "{name} predicts run times with an error of {}, and {} stay within its bound",
            share(it.error),
            share(it.within_bound)
        )
    });
    let charts = [
        bars("Error in time", times.clone().map(|(name, it)| (name, it.error)), share),
        bars("Times within the bound", times.map(|(name, it)| (name, it.within_bound)), share),
    ];
    let meaning = "Each run is predicted from the earlier ones, and the later half of each job's are scored.";
    summary("jobs", result, meaning, &charts, &report::jobs(scores))
}

/// That of the queue's simulation.
pub fn queue(scores: &[jobs::queue::Score]) -> String {
    let name = |it: &jobs::queue::Score| format!("{} {}", it.policy, if it.predictions { "with" } else { "without" });
    let best = scores.iter().max_by(|a, b| a.met.total_cmp(&b.met));
    let result = best.map(|it| format!("{} predictions meets the most deadlines: {}", name(it), share(it.met)));
    let charts = [
        bars("Deadlines met", scores.iter().map(|it| (name(it), it.met)), share),
        bars("CPU wasted on jobs that missed", scores.iter().map(|it| (name(it), it.wasted)), share),
    ];
    let meaning = "Generated jobs run beside a daily web load, with and without predictions of their length.";
    summary("queue", result, meaning, &charts, &report::queue(scores))
}
