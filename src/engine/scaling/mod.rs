//! One target's scaler. The operator and the replay both drive it.
//!
//! Callers report each step's reading and each trigger's reports (this file), and ask for a count (`deciding`).

mod deciding;
mod learned;
mod record;
mod terms;

use std::time::Duration;

pub use learned::Learned;
pub use record::{Accuracy, Outcomes};
pub use terms::{Decision, Idleness, Method, Reason, Terms, TriggerTerms};

use crate::policy::scaling::{Capacity, Conduct, Crowd, Forecaster, Movement, Reading, Report, Sensor, Standing};
use crate::units::Timestamp;

/// The most steps that a forecast looks ahead.
const LONGEST_HORIZON: u32 = 128;

/// The scaler of one target.
#[derive(Debug, Clone)]
pub struct Scaler {
    terms: Terms,
    learned: Learned,
    conduct: Conduct,
    /// The latest reading under these terms.
    reading: Option<Reading>,
    read_at: Timestamp,
    /// Jingle's latest allocation.
    allocation: Option<u32>,
    /// How long the next replica is expected to wait for its images.
    pulling: Duration,
}

impl Scaler {
    /// A scaler that starts from what was learned before, as far as that fits the terms.
    pub fn new(terms: Terms, mut learned: Learned) -> Self {
        learned.adapt_to(&terms);
        Self {
            terms,
            learned,
            conduct: Conduct::default(),
            reading: None,
            read_at: Timestamp::default(),
            allocation: None,
            pulling: Duration::ZERO,
        }
    }

    /// Changes the terms.
    pub fn set_terms(&mut self, terms: Terms) {
        self.learned.adapt_to(&terms);
        (self.terms, self.reading, self.allocation) = (terms, None, None);
    }

    /// Takes in when each ready replica was created and became ready.
    pub fn observe_launches(&mut self, replicas: impl IntoIterator<Item = (Timestamp, Timestamp)>) {
        self.learned.launches.observe(replicas);
    }

    /// Takes in how long the next replica is expected to wait for its images.
    pub fn expect_pulling(&mut self, wait: Duration) {
        self.pulling = wait;
    }

    /// Takes in a trigger's report. Returns whether anyone arrived, which calls for a decision at once.
    pub fn sense(&mut self, trigger: usize, now: Timestamp, report: Report) -> bool {
        self.learned.triggers.get_mut(trigger).is_some_and(|(_, (sensor, _))| sensor.report(now, report))
    }

    /// Takes in the step that ended at `now`, during which the scaler's own count was `chosen`.
    pub fn observe(&mut self, now: Timestamp, reading: Reading, chosen: u32) {
        let (pace, horizon, capacity) = (self.terms.pace, self.horizon_steps(), self.capacity());
        let (learned, load) = (&mut self.learned, reading.load.sound());
        let was_short = learned.outcomes.observe(&reading, chosen, capacity, (pace, horizon));
        // No margin could have helped a count that was at its most, and none was meant for one at zero.
        if let Some(was_short) = was_short.filter(|_| (1..*self.terms.replicas.end()).contains(&chosen)) {
            learned.margin.calibrate(chosen, was_short, self.terms.miss_budget.share().into(), pace);
        }
        let standings = reading.objectives.iter().zip(reading.pressures());
        for ((_, capacity), (standing, pressure)) in learned.objectives.iter_mut().zip(standings) {
            if let Standing::LoadPerReplica(most) = standing {
                *capacity = Capacity::stated(*most);
            } else {
                capacity.observe(pressure.any(), reading.ready, pressure.sound().and(reading.load_per_replica()), pace);
            }
        }
        let is_idle = load.is_some_and(|load| load <= self.terms.idleness.load);
        learned.idle_since = learned.idle_since.or(Some(now)).filter(|_| is_idle);

        load.into_iter().for_each(|load| learned.forecaster.observe(now, load, pace, horizon));
        let forecast = learned.forecaster.outlook().map_or(0.0, |outlook| outlook.load());
        let mut movement = Movement::default();
        for (_, (sensor, crowd)) in &mut learned.triggers {
            let step = sensor.end_step();
            crowd.observe(step.arrivals, load, forecast, pace);
            movement = movement + step;
        }
        if let Method::Jingle(variant) = self.terms.method {
            let rounds = (pace, (horizon - 1).max(1));
            self.allocation = learned.jingle.observe(variant, &reading, movement, rounds, chosen).or(self.allocation);
        }
        (self.reading, self.read_at) = (Some(reading), now);
        if let Some((load, forecast)) = load.zip(self.forecast()) {
            self.learned.forecaster.expect(forecast);
            self.learned.accuracy.observe(now, load, forecast, pace, horizon);
        }
    }

    /// Notes that the scaler's own count has changed.
    pub fn changed(&mut self, now: Timestamp, from: u32, to: u32) {
        self.conduct.changed(now, from, to);
    }

    /// Whether [`Scaler::study`] has been through this load's history.
    pub fn has_history(&self) -> bool {
        self.learned.has_history
    }

    /// Learns from past loads, in order of time. It is slow, so it works on a copy and [`Scaler::recall`] takes the
    /// result.
    pub fn study(&self, history: impl IntoIterator<Item = (Timestamp, f64)>) -> Studied {
        let (mut studied, pace, horizon) = (Studied::default(), self.terms.pace, self.horizon_steps());
        // A query that ends in `or vector(0)` gives zeros for the time before there was any data.
        for (at, load) in history.into_iter().skip_while(|(_, load)| *load == 0.0) {
            studied.forecaster.observe(at, load, pace, horizon);
            let forecast = studied.forecaster.outlook().map_or(load, |outlook| outlook.load());
            studied.accuracy.observe(at, load, forecast, pace, horizon);
        }
        studied
    }

    /// Replaces the forecast with one that has studied history, unless that had less to learn from.
    pub fn recall(&mut self, studied: Studied) {
        if studied.forecaster.samples() > self.samples() {
            (self.learned.forecaster, self.learned.accuracy) = (studied.forecaster, studied.accuracy);
        }
        self.learned.has_history = true;
    }

    /// A replica that is asked for now serves from the step after it is ready.
    fn horizon_steps(&self) -> u32 {
        self.terms.pace.covering(self.learned.launches.lead(self.pulling)).min(LONGEST_HORIZON - 1) + 1
    }

    /// How far ahead the forecast looks.
    pub fn horizon(&self) -> Duration {
        self.terms.pace.0 * self.horizon_steps()
    }

    /// The load that one replica can take within every objective whose capacity is known.
    pub fn capacity(&self) -> Option<f64> {
        self.learned.objectives.iter().filter_map(|(_, capacity)| capacity.get()).reduce(f64::min)
    }

    /// The load that is expected one horizon from now.
    pub fn forecast(&self) -> Option<f64> {
        match self.terms.method {
            Method::Calibrated => {
                let own = self.learned.forecaster.outlook()?.load();
                Some(self.announced().map_or(own, |(load, _)| load.max(own)))
            }
            Method::Jingle(_) => self.learned.jingle.forecast(),
        }
    }

    /// How many steps of load the forecast has learned from.
    pub fn samples(&self) -> u64 {
        self.learned.forecaster.samples()
    }

    /// How far forecasts have been off.
    pub fn accuracy(&self) -> &Accuracy {
        &self.learned.accuracy
    }

    /// How the counts have turned out.
    pub fn outcomes(&self) -> &Outcomes {
        &self.learned.outcomes
    }

    /// Each trigger's state, and what has been learned of it.
    pub fn triggers(&self) -> impl Iterator<Item = (&Sensor, &Crowd)> {
        self.learned.triggers.iter().map(|(_, (sensor, crowd))| (sensor, crowd))
    }

    /// What to keep across a restart.
    pub fn learned(&self) -> &Learned {
        &self.learned
    }
}

/// A forecast that has been through history.
#[derive(Debug, Default)]
pub struct Studied {
    forecaster: Forecaster,
    accuracy: Accuracy,
}
