//! The order of jobs that compete for CPU: the seven policies that Reig, Alonso and Guitart compare.

/// Who goes first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Queue {
    /// First come, first served
    Fcfs,
    /// Shortest job first
    Sjf,
    /// Earliest deadline first
    #[default]
    Edf,
    /// Least slack time first
    Lstf,
    /// Highest value
    Hv,
    /// Highest density, which is value over length
    Hd,
    /// Highest reward and urgency, which is value over the time to the deadline
    Hru,
}

/// A job in the queue. Times are in seconds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ticket {
    /// How long ago it came.
    pub age: f64,
    /// The time until its deadline.
    pub left: f64,
    /// How long the rest of it would take at best.
    pub length: f64,
    /// What finishing on time is worth.
    pub value: f64,
}

impl Queue {
    /// The lowest goes first.
    pub fn rank(self, Ticket { age, left, length, value }: Ticket) -> f64 {
        match self {
            Self::Fcfs => -age,
            Self::Sjf => length,
            Self::Edf => left,
            Self::Lstf => left - length,
            Self::Hv => -value,
            Self::Hd => -value / length.max(1.0),
            Self::Hru => -value / left.max(1.0),
        }
    }
}
