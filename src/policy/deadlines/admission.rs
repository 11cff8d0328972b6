//! Whether a job can meet its deadline, whether it should wait for other jobs, and the CPU that it starts with.

use super::pace::CLOSING_SECONDS;
use super::{LEAST_CPU, Timing};
use crate::units::Millicores;

/// The CPU that services leave on one node, or of a tenant.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Room {
    /// What is free now.
    pub free: Millicores,
    /// What jobs hold, each with the seconds until it is expected to end.
    pub held: Vec<(f64, Millicores)>,
}

impl Room {
    /// The same once every job has ended.
    pub fn emptied(&self) -> Self {
        Self { free: self.after(f64::MAX), held: Vec::new() }
    }

    fn after(&self, wait: f64) -> Millicores {
        self.free + self.held.iter().filter(|(end, _)| *end <= wait).map(|(_, cpu)| *cpu).sum()
    }

    /// What is free now and after each job has ended, with the seconds until then.
    fn openings(&self) -> impl Iterator<Item = (f64, Millicores)> {
        self.held.iter().map(|(wait, _)| *wait).chain([0.0]).map(|wait| (wait, self.after(wait)))
    }
}

/// Counts a pod that has no node yet on the fullest node that it fits.
pub fn occupy<'a>(rooms: impl Iterator<Item = &'a mut Room>, cpu: Millicores, seconds: f64) {
    if let Some(room) = rooms.filter(|room| room.free >= cpu).min_by_key(|room| room.free) {
        room.free = room.free - cpu;
        room.held.push((seconds, cpu));
    }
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
    /// Whether that is so only once other jobs have ended.
    pub must_wait: bool,
    /// What each pod should request.
    pub cpu: Millicores,
    /// The seconds until it could have finished; `None` if no node has room for it.
    pub earliest: Option<f64>,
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
        Admission { prospect, must_wait: wait > 0.0 && prospect != Prospect::Infeasible, cpu, earliest: Some(earliest) }
    }

    /// Decides, given the nodes that would take it and its tenant. A job waits only where that improves its prospect.
    pub fn admit(&self, mut rooms: Vec<Room>, tenant: Option<Room>) -> Admission {
        // Several pods need several nodes, or must share some. The worst of those decides.
        rooms.sort_by_key(|room| std::cmp::Reverse(room.after(f64::MAX)));
        let per_node = self.pods.div_ceil(rooms.len().max(1) as u32).max(1);
        let deciding = rooms.iter().skip(self.pods.max(1).div_ceil(per_node) as usize - 1);
        let mut openings: Vec<_> = deciding.clone().flat_map(|room| room.openings()).collect();
        let of_nodes = |wait| deciding.clone().map(|room| room.after(wait)).max().unwrap_or_default();
        openings.extend(tenant.iter().flat_map(|tenant| &tenant.held).map(|(wait, _)| (*wait, of_nodes(*wait))));
        for (wait, cpu) in &mut openings {
            let of_tenant = tenant.as_ref().map_or(u32::MAX, |tenant| tenant.after(*wait).0 / self.pods.max(1));
            *cpu = Millicores((cpu.0 / per_node).min(of_tenant)).min(self.ceiling);
        }
        openings.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1)));
        // An opening matters only if it is wider than every earlier one.
        let mut widest = LEAST_CPU.min(self.ceiling) - Millicores(1);
        openings.retain(|(_, cpu)| {
            let earlier = widest;
            widest = widest.max(*cpu);
            *cpu > earlier
        });

        let options: Vec<Admission> = openings.iter().map(|(wait, most)| self.judge(*wait, *most)).collect();
        let earliest = options.iter().filter_map(|option| option.earliest).reduce(f64::min);
        // With no room anywhere, it asks for what it needs, which a node autoscaler can then see.
        let without_room = || Admission { prospect: Prospect::Infeasible, ..self.judge(0.0, self.ceiling) };
        let best = options.into_iter().min_by_key(|option| option.prospect).unwrap_or_else(without_room);
        Admission { earliest, cpu: best.cpu.min(self.ceiling), ..best }
    }
}
