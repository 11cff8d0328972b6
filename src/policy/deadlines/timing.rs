//! How long one job would take at each amount of CPU.

use super::{Estimate, Inputs, Measure, Predictor, Profile};
use crate::units::Millicores;

/// No job is given less.
pub const LEAST_CPU: Millicores = Millicores(50);
const MOST_CORES: f64 = 1024.0;
const STEP: f64 = 1.04;
/// More CPU that gains less than this is not worth having.
const WORTHWHILE: f64 = 1.03;
/// When no amount is enough, a job gets at most this many times the most that was tried. It may be unable to use it.
const EXPLORED: u32 = 4;

/// One job's predictions.
#[derive(Debug, Clone, PartialEq)]
pub struct Timing {
    /// In seconds, with the CPU ascending.
    points: Vec<(Millicores, Estimate)>,
    /// The most CPU that a run is known to have used.
    tried: Millicores,
    /// The core-seconds that it will use, if any run's were measured.
    pub work: Option<Estimate>,
}

impl Timing {
    /// `None` for a profile without a run.
    pub fn of(profile: &Profile, predictor: Predictor, inputs: &Inputs) -> Option<Self> {
        let steps = std::iter::successors(Some(LEAST_CPU.cores()), |cores| Some(cores * STEP));
        let cpus: Vec<_> =
            steps.take_while(|cores| *cores < MOST_CORES).map(|it| Millicores((1000.0 * it) as u32)).collect();
        let measured =
            profile.runs.iter().rev().find_map(|run| Some((run.cpu, run.core_seconds? / run.outcome(Measure::Time)?)));
        let cores: Vec<f64> = cpus.iter().map(|cpu| cpu.cores()).chain(measured.map(|(cpu, _)| cpu)).collect();
        let estimates = profile.predict(predictor, Measure::Time, inputs, &cores)?;
        let work = |((_, usage), time): ((f64, f64), &Estimate)| Estimate {
            expected: usage * time.expected,
            bound: usage * time.bound,
        };
        Some(Self {
            work: measured.zip(estimates.last()).map(work).filter(|work| work.expected > 0.0),
            points: cpus.into_iter().zip(estimates).collect(),
            tried: Millicores((1000.0 * profile.runs.iter().map(|run| run.cpu).fold(0.0, f64::max)) as u32)
                .max(LEAST_CPU),
        })
    }

    fn up_to(&self, most: Millicores) -> &[(Millicores, Estimate)] {
        &self.points[..self.points.partition_point(|(cpu, _)| *cpu <= most).max(1)]
    }

    /// The time with this CPU. The bound counts on no gain from more than was ever tried.
    pub fn at(&self, cpu: Millicores) -> Estimate {
        let [own, proven] = [cpu, cpu.min(self.tried)].map(|cpu| self.points[self.up_to(cpu).len() - 1].1);
        Estimate { bound: own.bound.max(proven.bound), ..own }
    }

    /// The least CPU, up to `most`, whose bound would be within these seconds if the law held beyond what was tried.
    pub fn least_for(&self, seconds: f64, most: Millicores) -> Option<Millicores> {
        self.up_to(most).iter().find(|(_, time)| time.bound <= seconds).map(|(cpu, _)| *cpu)
    }

    /// The shortest expected time with up to this CPU.
    pub fn shortest(&self, most: Millicores) -> f64 {
        self.up_to(most).iter().map(|(_, time)| time.expected).fold(f64::MAX, f64::min)
    }

    /// The least CPU that is enough for these seconds or, failing that, the most that is likely to help.
    pub fn best_for(&self, seconds: f64, most: Millicores) -> Millicores {
        self.least_for(seconds, most).unwrap_or_else(|| {
            let most = most.min(Millicores(self.tried.0.saturating_mul(EXPLORED)));
            let good_enough = WORTHWHILE * self.shortest(most);
            self.points.iter().find(|(_, time)| time.expected <= good_enough).map_or(most, |(cpu, _)| *cpu)
        })
    }
}
