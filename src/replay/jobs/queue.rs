//! The simulation of Reig, Alonso and Guitart: single-threaded jobs in the CPU that a daily web load leaves.
//!
//! As there, predictions are exact, and CPU is divided anew at each step. The jobs are generated.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use crate::policy::deadlines::{Queue, Ticket};
use crate::replay::name_of;

const CORES: f64 = 10.0;
/// The least share of a core that a job is given.
const LEAST_SHARE: f64 = 0.2;
const STEP: f64 = 10.0;
const DAY: f64 = 86_400.0;
/// Lengths in steps, and deadlines as multiples of those, are spread evenly over the logarithms of these.
const LENGTHS: [f64; 2] = [6.0, 720.0];
const SLACKS: [f64; 2] = [1.2, 8.0];

/// One job. Times are in seconds.
#[derive(Debug, Clone, Copy)]
pub struct Job {
    arrival: f64,
    length: f64,
    deadline: f64,
    value: f64,
}

/// Jobs that arrive at random, and want `load` times the CPU that the web load leaves over a day.
pub fn generate(count: usize, load: f64, seed: u64) -> Vec<Job> {
    let (mut random, mut arrival) = (ChaCha8Rng::seed_from_u64(seed), 0.0);
    let mean_length = STEP * (LENGTHS[1] - LENGTHS[0]) / libm::log(LENGTHS[1] / LENGTHS[0]);
    let job = |_| {
        let [gap, length, slack, value] = [(); 4].map(|()| random.random::<f64>());
        let between = |[least, most]: [f64; 2], draw| least * libm::pow(most / least, draw);
        arrival -= libm::log(1.0 - gap) * mean_length / (load * CORES / 2.0);
        let (arrival, length) = (STEP * (arrival / STEP).ceil(), between(LENGTHS, length).round());
        Job {
            arrival,
            length: STEP * length,
            deadline: arrival + STEP * (length * between(SLACKS, slack)).ceil(),
            value,
        }
    };
    (0..count).map(job).collect()
}

/// How a policy did.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Score {
    /// Its name.
    pub policy: String,
    /// Whether it had predictions.
    pub predictions: bool,
    /// The share of jobs that met their deadlines.
    pub met: f64,
    /// The share that were given up ahead of theirs.
    pub discarded: f64,
    /// The share that were still there when theirs passed.
    pub violated: f64,
    /// The share of all jobs' value that was earned.
    pub value: f64,
    /// The core-hours that went to jobs which did not finish.
    pub wasted_core_hours: f64,
    /// Those as a share of all that jobs used.
    pub wasted: f64,
}

/// Each job's share of a core, in the queue's order.
///
/// With predictions, each gets the least that meets its deadline, or nothing. What is left then goes to those that run.
/// Without them, each takes a whole core.
fn divide(tickets: &[Ticket], mut free: f64, predictions: bool) -> Vec<f64> {
    let mut take = |least: f64, most: f64| {
        let share = if free >= least { most.min(free) } else { 0.0 };
        free -= share;
        share
    };
    if !predictions {
        return tickets.iter().map(|_| take(LEAST_SHARE, 1.0)).collect();
    }
    let needs = tickets.iter().map(|ticket| (ticket.length / ticket.left).max(LEAST_SHARE));
    let shares: Vec<f64> = needs.map(|need| take(need, need)).collect();
    shares.into_iter().map(|share| if share > 0.0 { share + take(0.0, 1.0 - share) } else { 0.0 }).collect()
}

/// Runs the jobs under one policy.
pub fn simulate(jobs: &[Job], queue: Queue, predictions: bool) -> Score {
    let mut score = Score { policy: name_of(queue), predictions, ..Score::default() };
    // Each job that is present, with the core-seconds that it has had.
    let (mut present, mut coming, mut now, mut used) = (Vec::<(Job, f64)>::new(), jobs.iter().peekable(), 0.0, 0.0);
    while !present.is_empty() || coming.peek().is_some() {
        present.extend(std::iter::from_fn(|| coming.next_if(|job| job.arrival <= now)).map(|job| (*job, 0.0)));
        let ticket = |(job, done): &(Job, f64)| Ticket {
            age: now - job.arrival,
            left: job.deadline - now,
            length: job.length - done,
            value: job.value,
        };
        present.retain(|entry @ (job, done)| {
            let Ticket { left, length, .. } = ticket(entry);
            let outcome = match () {
                () if length <= 1e-6 => &mut score.met,
                () if predictions && length > left + 1e-6 => &mut score.discarded,
                () if left <= 0.0 => &mut score.violated,
                () => return true,
            };
            *outcome += 1.0 / jobs.len() as f64;
            used += done / 3600.0;
            if length <= 1e-6 {
                score.value += job.value
            } else {
                score.wasted_core_hours += done / 3600.0
            }
            false
        });
        present.sort_by(|a, b| queue.rank(ticket(a)).total_cmp(&queue.rank(ticket(b))));
        let free = CORES * (1.0 - libm::sin(std::f64::consts::TAU * now / DAY)) / 2.0;
        let shares = divide(&present.iter().map(ticket).collect::<Vec<_>>(), free, predictions);
        present.iter_mut().zip(shares).for_each(|((job, done), share)| *done = job.length.min(*done + STEP * share));
        now += STEP;
    }
    let value = score.value / jobs.iter().map(|job| job.value).sum::<f64>();
    Score { value, wasted: score.wasted_core_hours / used.max(f64::MIN_POSITIVE), ..score }
}
