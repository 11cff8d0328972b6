//! The page that says what Plimsoll would save on a cluster, and at what risk.

use maud::{Markup, html};

use super::charts::{Series, bars, plot};
use super::{page, table};
use crate::replay::name_of;
use crate::replay::packing::study::{Saving, Study, Workload};
use crate::replay::packing::{Capacity, Limit, Policy, Score, Trace};
use crate::report::{self, Grid, opting_in, percent};
use crate::sources::prometheus::past::LeftOut;
use crate::units::binary_bytes;

const HOURS_PER_MONTH: f64 = 730.0;
const RANKED: usize = 20;

fn described(node: Capacity) -> String {
    let memory = node.memory.map(|memory| format!(", {} of memory", binary_bytes(u64::from(memory) << 20)));
    format!("{} cores{} and {} pods", node.cpu.cores(), memory.unwrap_or_default(), node.pods)
}

/// A whole amount with its thousands set apart.
fn money(amount: f64) -> String {
    let digits = format!("{amount:.0}").into_bytes();
    Vec::from_iter(digits.rchunks(3).rev().map(String::from_utf8_lossy)).join(",")
}

fn bound_by(limit: Limit) -> &'static str {
    ["CPU", "memory", "the number of pods on a node"][limit as usize]
}

fn result(study: &Study, Saving { today, after, .. }: Saving) -> String {
    match study.today.limit {
        Limit::Cpu if today - after >= 0.05 => {
            format!("{today:.1} nodes today, {after:.1} with Plimsoll: {} fewer", percent(Some(1.0 - after / today), 0))
        }
        Limit::Cpu => format!("No saving today: these pods need {today:.1} nodes either way"),
        limit => format!("No saving: {}, not CPU, is the limit", bound_by(limit)),
    }
}

fn lead(trace: &Trace, study: &Study, saving: Saving, price: f64) -> Markup {
    let Study { settings, size, ours, today, .. } = study;
    let cost = |nodes: f64| nodes * size.cpu.cores() * price * HOURS_PER_MONTH;
    let tiles =
        [("today", "Today", Some(saving.today), None), ("after", "With Plimsoll", Some(saving.after), Some(ours))];
    let converted = ("converted", "After converting HPAs", saving.converted, study.converted.as_ref());
    let days = trace.usage.len() as f64 * trace.step.as_secs_f64() / 86_400.0;
    let is_risky = ours.overload > Some(0.5 * f64::from(settings.risk.share())) || ours.nodes_over_budget > Some(0.05);
    html! {
        .tiles { @for (id, name, nodes, score) in tiles.into_iter().chain([converted]) { @if let Some(nodes) = nodes {
            .tile id=(id) {
                span { (name) }
                b { (format!("{nodes:.1} nodes")) }
                (money(cost(nodes))) " a month"
                @if nodes < saving.today { ", saving " (money(cost(saving.today - nodes))) }
                span { "Overloaded " (percent(score.unwrap_or(today).overload, 2)) " of the time" }
            }
        } } }
        @if is_risky { p.alert {
            "At this density " (percent(ours.nodes_over_budget, 0)) " of nodes passed the risk of " (settings.risk) ", and the worst was overloaded "
            (percent(ours.worst_node, 2)) " of the time. Do not count on this saving: try a lower " code { "--risk" } "."
        } }
        @if today.limit == Limit::Cpu && ours.limit != Limit::Cpu { p.alert {
            "With Plimsoll, " (bound_by(ours.limit)) " is the limit, not CPU. Another size of node may save more."
        } }
        @if study.missing > 0.05 { p.alert {
            "Usage is missing for " (percent(Some(study.missing), 0)) " of the scored time. It is taken to have stayed as it was, so overload is understated."
        } }
        @if size.memory.is_none() { p.alert { "The trace says nothing of memory, which may allow less than this." } }
        @if days < 13.5 { p.alert { "Only " (format!("{days:.1}")) " days were replayed. It takes two weeks to learn a week and then test it." } }
        p {
            "The figures are means over the second half of " (format!("{days:.1}")) " days, with a risk of " (settings.risk)
            " and with every workload opted in that can be. A node has " (described(*size)) ", and a core costs " (price) " an hour. "
            @if let Some(recorded) = study.recorded_nodes {
                "The cluster had the equal of " (format!("{recorded:.1}")) " such nodes, and requests alone need "
                (format!("{:.1}", today.nodes)) ". Today's figure is the lower. "
            }
            @if !trace.daemons.is_empty() { "On each node, DaemonSets take " (described(trace.daemons_per_node())) ". " }
            "Affinity, taints, volumes and zones are not replayed."
        }
    }
}

fn charts(trace: &Trace, study: &Study) -> Markup {
    let days = |step: usize| step as f64 * trace.step.as_secs_f64() / 86_400.0;
    let runs = [
        ("with Plimsoll", Some(&study.ours)),
        ("requests alone", Some(&study.today)),
        ("HPAs converted", study.converted.as_ref()),
    ];
    let nodes = |(name, score): (&str, Option<&Score>)| {
        Some(Series::line(
            name,
            score?.nodes_by_step.iter().enumerate().map(|(step, nodes)| (days(step), f64::from(*nodes))),
        ))
    };
    let density = |score: &Score| Some((100.0 * score.overload?, 100.0 * score.utilisation?));
    let risks = Vec::from_iter(study.by_risk.iter().map(|(risk, _)| risk.to_string())).join(", ");
    let mut densities =
        vec![Series::dots(format!("plimsoll at {risks}"), study.by_risk.iter().filter_map(|(_, it)| density(it)))];
    let peers = study.policies.iter().filter(|score| score.policy != Policy::Plimsoll);
    densities.extend(peers.map(|score| Series::dots(name_of(score.policy), density(score))));
    let each_node = Vec::from_iter(study.ours.predicted_and_actual.iter().map(|(x, y)| (100.0 * x, 100.0 * y)));
    let most = each_node.iter().map(|(x, y)| x.max(*y)).fold(100.0 * f64::from(study.settings.risk.share()), f64::max);
    let calibration =
        [Series::dots("a node that lasted a day", each_node), Series::line("as predicted", [(0.0, 0.0), (most, most)])];
    let taken = [("today", &study.today), ("plimsoll", &study.ours)].into_iter().flat_map(|(name, score)| {
        let shares = [("CPU", score.cpu_taken), ("memory", score.memory_taken), ("pods", score.pods_taken)];
        shares.into_iter().filter_map(move |(resource, share)| Some((format!("{name}: {resource}"), share?)))
    });
    html! {
        .charts {
            (plot("Nodes over time", ["days", "nodes"], &Vec::from_iter(runs.into_iter().filter_map(nodes))))
            (plot("Density against risk", ["% of time overloaded", "% of CPU used"], &densities))
            (plot("Predicted against actual overload", ["% predicted", "% of time overloaded"], &calibration))
            (bars("What fills the nodes", taken, |share| percent(Some(share), 0)))
        }
    }
}

fn left_out(trace: &Trace, workloads: &[Workload]) -> Markup {
    let reasons = [
        ("An HPA scales by CPU utilisation", "Convert it: plimsoll import hpa --keep"),
        ("A VPA sets the requests", "Set its updateMode to Off"),
        ("In kube-system", "None"),
        ("DaemonSets and static pods", "None, but they go with their nodes"),
    ];
    let row = |(why, (reason, remedy)): (LeftOut, (&str, &str))| {
        let these = workloads.iter().filter(|it| it.left_out == Some(why));
        let (count, cores) = (these.clone().count(), these.map(|it| it.requested).sum::<f64>());
        (count > 0).then(|| [reason.to_owned(), remedy.to_owned(), count.to_string(), format!("{cores:.1}")])
    };
    let grid = Grid::new(
        ["WHY", "REMEDY", "WORKLOADS", "CORES REQUESTED"],
        LeftOut::ALL.into_iter().zip(reasons).filter_map(row),
    );
    html! {
        h2 { "Cores left out" }
        @if grid.rows.is_empty() { p { "None." } } @else { (table("left-out", &grid.with_names(2))) }
        @if let Some(note) = trace.note_on_oversized() { p { (note) } }
        @if !trace.nodes.is_empty() && workloads.iter().all(|it| it.left_out != Some(LeftOut::Vpa)) { p.alert {
            "No VPA was seen, but kube-state-metrics reports them only if it is configured to. Pods that a VPA resizes would save nothing."
        } }
    }
}

fn ranking(workloads: &[Workload]) -> Grid {
    let row = |it: &Workload| {
        let [requested, used, unused] =
            [it.requested, it.used, it.requested - it.used].map(|cores| format!("{cores:.2}"));
        [it.name.clone(), unused, requested, used, it.left_out.map_or("-", LeftOut::name).to_owned()]
    };
    let rankable = workloads.iter().filter(|it| it.left_out != Some(LeftOut::Daemon));
    Grid::new(["WORKLOAD", "CORES UNUSED", "REQUESTED", "USED", "LEFT OUT"], rankable.take(RANKED).map(row))
}

/// `price` is that of a core for an hour.
pub fn report(trace: &Trace, study: &Study, price: f64) -> String {
    let (saving, commands) = (study.saving(), opting_in::commands(&study.workloads));
    let body = html! {
        (lead(trace, study, saving, price))
        (charts(trace, study))
        (left_out(trace, &study.workloads))
        h2 { "Workloads that leave the most unused" }
        (table("workloads", &ranking(&study.workloads)))
        h2 { "Beside the peers" }
        p { "Each policy placed the same pods. The peers are models of published rules." }
        @for grid in report::packing(&study.policies) { (table("scores", &grid)) }
        @if saving.converted.unwrap_or(saving.after) < saving.today {
            h2 { "To apply" }
            p { "Install Plimsoll, and apply this class." }
            pre #class tabindex="0" { (opting_in::class(study.settings.risk)) }
            @if !commands.is_empty() {
                p {
                    "Then opt in. A namespace's pods are packed as they are next replaced. "
                    "A workload that may be Guaranteed needs a label of its own, which rolls it out."
                }
                pre #commands tabindex="0" { (commands) }
            }
        }
    };
    page("packing", &result(study, saving), body)
}
