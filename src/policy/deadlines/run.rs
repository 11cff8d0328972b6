//! A job's inputs, and what became of a run with them.

use std::collections::BTreeMap;

/// The input that the work is taken to grow with.
pub const SIZE: &str = "size";
/// The most inputs that a job can have.
pub const MOST_INPUTS: usize = 16;

/// One thing that is known of a run before it starts.
#[derive(Debug, Clone, PartialEq)]
pub enum Input {
    /// An amount of zero or more.
    Number(f64),
    /// One of several kinds.
    Name(String),
}

/// By name.
pub type Inputs = BTreeMap<String, Input>;

/// The amount of one input, if it is given as one.
pub fn number(inputs: &Inputs, name: &str) -> Option<f64> {
    if let Input::Number(number) = inputs.get(name)? { Some(*number) } else { None }
}

/// What is predicted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    /// The time that a run takes, in seconds.
    Time,
    /// Its peak memory, in MiB.
    Memory,
}

/// One way of predicting. A predictor combines several.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "`Predictor` describes them")]
pub enum Model {
    LawWithTrees,
    LawWithNeighbours,
    Trees,
    Analytical,
    LinearRegression,
    M5p,
    RepTree,
    BaggedM5p,
    BaggedRepTree,
}

impl Model {
    /// Every one.
    pub const ALL: [Self; 9] = [
        Self::LawWithTrees,
        Self::LawWithNeighbours,
        Self::Trees,
        Self::Analytical,
        Self::LinearRegression,
        Self::M5p,
        Self::RepTree,
        Self::BaggedM5p,
        Self::BaggedRepTree,
    ];

    /// The name under which its errors are stored.
    pub fn name(self) -> &'static str {
        [
            "LawWithTrees",
            "LawWithNeighbours",
            "Trees",
            "Analytical",
            "LinearRegression",
            "M5P",
            "REPTree",
            "BaggedM5P",
            "BaggedREPTree",
        ][self as usize]
    }
}

/// How a run compared with what the earlier ones predicted for it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Miss {
    /// For each model, the logarithm of the actual value over the predicted one.
    pub errors: BTreeMap<Model, f64>,
    /// The size of error that was to be expected.
    pub doubt: f64,
}

/// A run that finished.
#[derive(Debug, Clone, PartialEq)]
pub struct Run {
    /// The cores that it had, up to the most that it used.
    pub cpu: f64,
    /// Whether it could have had clearly more.
    pub had_spare_cpu: bool,
    /// Its inputs.
    pub inputs: Inputs,
    /// How long it took.
    pub seconds: f64,
    /// The CPU time that it used, if that was measured.
    pub core_seconds: Option<f64>,
    /// Its peak memory in MiB, if that was measured.
    pub peak_memory: Option<f64>,
    /// How well it was predicted.
    pub misses: BTreeMap<Measure, Miss>,
}

impl Run {
    /// What was measured. Models take its logarithm, so it is never quite zero.
    pub fn outcome(&self, measure: Measure) -> Option<f64> {
        let outcome = if measure == Measure::Time { Some(self.seconds) } else { self.peak_memory };
        outcome.map(|it| it.max(1e-3))
    }
}
