//! Whether a job can meet its deadline, whether it should wait for other jobs, and the CPU that it starts with.

use std::ops::Range;

use super::pace::CLOSING_SECONDS;
use super::{LEAST_CPU, Timing};
use crate::units::Millicores;

/// A later start is tried at no more than this many of the moments when other jobs end.
const MOMENTS: usize = 16;

/// The CPU that services leave on one node, or of a tenant.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Room {
    /// What is free now.
    pub free: Millicores,
    /// What jobs hold, each with the seconds until it is expected to end.
    pub held: Vec<(f64, Millicores)>,
}

impl Room {
    /// The same for a job that must wait until every other has ended.
    pub fn after_all(&self) -> Self {
        let last = self.held.iter().map(|(end, _)| *end).fold(0.0, f64::max);
        Self { free: Millicores::ZERO, held: vec![(last, self.after(last))] }
    }

    /// The same once every job has ended.
    pub fn emptied(&self) -> Self {
        Self { free: self.after(f64::MAX), held: Vec::new() }
    }

    fn after(&self, wait: f64) -> Millicores {
        self.free + self.held.iter().filter(|(end, _)| *end <= wait).map(|(_, cpu)| *cpu).sum()
    }
}

/// The most that each of this many pods could have of some free amounts.
fn share_of(free: &[u32], pods: u32) -> u32 {
    let widest = free.iter().copied().max().unwrap_or(0);
    let (mut fits, mut too_much) = (widest / pods, widest.saturating_add(1));
    while too_much - fits > 1 {
        let middle = fits.midpoint(too_much);
        let places: u64 = free.iter().map(|free| u64::from(free / middle)).sum();
        (fits, too_much) = if places >= pods.into() { (middle, too_much) } else { (fits, middle) };
    }
    fits
}

/// Books CPU from one moment to another, on the fullest node that has it by then.
pub fn book<'a>(rooms: impl Iterator<Item = &'a mut Room>, cpu: Millicores, seconds: Range<f64>) {
    let fitting = rooms.filter(|room| room.after(seconds.start) >= cpu);
    let Some(room) = fitting.min_by_key(|room| room.after(seconds.start)) else { return };
    let (freed, mut wanted) = (room.held.iter_mut().filter(|(end, _)| *end <= seconds.start), cpu);
    for source in freed.map(|(_, cpu)| cpu).chain([&mut room.free]) {
        (*source, wanted) = (*source - wanted, wanted - *source);
    }
    room.held.push((seconds.end, cpu));
}

/// A job that has not started.
#[derive(Debug, Clone, Copy)]
pub struct Applicant<'a> {
    /// Its predictions.
    pub timing: &'a Timing,
    /// The seconds until its deadline.
    pub left: f64,
    /// The seconds from making its Job until that runs.
    pub launch: f64,
    /// The most CPU that each of its pods may have.
    pub ceiling: Millicores,
    /// What each requests as written, which some node is meant to have.
    pub written: Millicores,
    /// What each requests beside that, for its sidecars.
    pub aside: Millicores,
    /// Whether they can be grown once they run.
    pub can_grow: bool,
    /// How many of them run together.
    pub pods: u32,
}

/// How a deadline looks. The better come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Prospect {
    /// The bound meets it.
    Safe,
    /// Only the expected time does.
    AtRisk,
    /// Not even that does, with any CPU that can be had.
    Infeasible,
}

/// What to do with a job.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Admission {
    /// How its deadline looks.
    pub prospect: Prospect,
    /// The seconds until other jobs leave it the room for that.
    pub wait: f64,
    /// What each pod should request.
    pub cpu: Millicores,
    /// The seconds until it could have finished; `None` if no node has room for it.
    pub earliest: Option<f64>,
}

impl Admission {
    /// Whether its Job should not be made yet. One that is late anyway is made, and its pods wait for the room.
    pub fn must_queue(&self) -> bool {
        self.wait > 0.0 && self.prospect != Prospect::Infeasible
    }
}

impl Applicant<'_> {
    fn judge(&self, wait: f64, most: Millicores) -> Admission {
        let (timing, earliest) = (self.timing, wait + self.launch + self.timing.shortest(most));
        let seconds = self.left - wait - self.launch - CLOSING_SECONDS;
        let cpu = timing.best_for(seconds, most);
        let prospect = match () {
            () if timing.at(cpu).bound <= seconds => Prospect::Safe,
            () if earliest <= self.left => Prospect::AtRisk,
            () => Prospect::Infeasible,
        };
        // Where only all that there is may do, that is given, however little was tried.
        let is_short = prospect == Prospect::AtRisk && wait + self.launch + timing.at(cpu).expected > self.left;
        let cpu = if is_short { most } else { cpu };
        Admission { prospect, wait, cpu, earliest: Some(earliest) }
    }

    /// Decides, given the nodes that would take it and its tenant. A job waits only where that improves its prospect.
    pub fn admit(&self, rooms: &[Room], tenant: Option<&Room>) -> Admission {
        let mut ends: Vec<f64> =
            rooms.iter().chain(tenant).flat_map(|room| &room.held).map(|(wait, _)| *wait).collect();
        ends.sort_by(|a, b| b.total_cmp(a));
        let waits = std::iter::once(&0.0).chain(ends.iter().step_by(ends.len().div_ceil(MOMENTS).max(1)).rev());
        let pods = self.pods.max(1);
        let opening = |wait: &f64| {
            let of_nodes = share_of(&Vec::from_iter(rooms.iter().map(|room| room.after(*wait).0)), pods);
            let of_tenant = tenant.map_or(u32::MAX, |tenant| tenant.after(*wait).0 / pods);
            (*wait, (Millicores(of_nodes.min(of_tenant)) - self.aside).min(self.ceiling))
        };
        let mut openings: Vec<_> = waits.map(opening).filter(|(_, cpu)| *cpu >= LEAST_CPU.min(self.ceiling)).collect();
        openings.dedup_by_key(|(_, cpu)| *cpu);

        let options: Vec<Admission> = openings.iter().map(|(wait, most)| self.judge(*wait, *most)).collect();
        let earliest = options.iter().filter_map(|option| option.earliest).reduce(f64::min);
        // With no room anywhere, it asks for what it needs, which a node autoscaler can then see.
        let most = self.written.max(LEAST_CPU).min(self.ceiling);
        let without_room = || Admission { prospect: Prospect::Infeasible, ..self.judge(0.0, most) };
        // One that is late anyway starts at once and grows. If it cannot grow, it starts where it ends soonest.
        let is_slower =
            |it: &Admission| it.prospect == Prospect::Infeasible && !self.can_grow && it.earliest > earliest;
        let best = options.into_iter().min_by_key(|it| (it.prospect, is_slower(it))).unwrap_or_else(without_room);
        Admission { earliest, cpu: best.cpu.min(self.ceiling), ..best }
    }
}
