//! The runs that learn from each other, and what they predict.

use super::calibration::{Calibration, Estimate};
use super::columns::Columns;
use super::run::{Inputs, Measure, Miss, Model, Run};
use super::{Opinions, ours, paper};

/// Older runs are forgotten.
pub const MOST_RUNS: usize = 256;

/// Who predicts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Predictor {
    /// A scaling law and trees
    #[default]
    Plimsoll,
    /// The paper's analytical predictor
    Analytical,
    /// Its self-adjusting predictor, by least squares. Each of these takes over once it is the better
    LinearRegression,
    /// The same with a model tree
    M5p,
    /// The same with a pruned regression tree
    RepTree,
    /// The same with ten model trees
    BaggedM5p,
    /// The same with ten pruned regression trees
    BaggedRepTree,
}

impl Predictor {
    fn models(self) -> Vec<Model> {
        let second = match self {
            Self::Plimsoll => return ours::MODELS.into(),
            Self::Analytical => Model::Analytical,
            Self::LinearRegression => Model::LinearRegression,
            Self::M5p => Model::M5p,
            Self::RepTree => Model::RepTree,
            Self::BaggedM5p => Model::BaggedM5p,
            Self::BaggedRepTree => Model::BaggedRepTree,
        };
        vec![Model::Analytical, second]
    }
}

/// What was predicted for a run, for each measure that could be.
pub type Estimates = std::collections::BTreeMap<Measure, Estimate>;

/// Finished runs, oldest first.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Profile {
    /// The runs.
    pub runs: Vec<Run>,
}

impl Profile {
    fn consult(
        &self,
        predictor: Predictor,
        measure: Measure,
        inputs: &Inputs,
        cpus: &[f64],
    ) -> Option<(Calibration, Vec<Opinions>)> {
        let runs: Vec<&Run> = self.runs.iter().filter(|run| run.outcome(measure).is_some()).collect();
        let models = (!runs.is_empty()).then(|| predictor.models())?;
        let opinions = match predictor {
            Predictor::Plimsoll => ours::opinions(&runs, measure, inputs, cpus),
            _ => paper::opinions(models[1], &runs, measure, inputs, cpus),
        };
        Some((Calibration::of(&runs, measure, &models), opinions?))
    }

    /// The estimate at each of some amounts of CPU, in cores; `None` until a run has been measured.
    pub fn predict(
        &self,
        predictor: Predictor,
        measure: Measure,
        inputs: &Inputs,
        cpus: &[f64],
    ) -> Option<Vec<Estimate>> {
        let (calibration, opinions) = self.consult(predictor, measure, inputs, cpus)?;
        Some(opinions.iter().map(|it| calibration.estimate(it)).collect())
    }

    /// Adds a run, with the errors of predicting it from the earlier ones. Returns that prediction.
    pub fn learn(&mut self, predictor: Predictor, mut run: Run) -> Estimates {
        let mut estimates = Estimates::new();
        for measure in [Measure::Time, Measure::Memory] {
            let consulted = self.consult(predictor, measure, &run.inputs, &[run.cpu]);
            let Some((calibration, opinions)) = consulted.as_ref().map(|(it, opinions)| (it, &opinions[0])) else {
                continue;
            };
            estimates.insert(measure, calibration.estimate(opinions));
            if let Some(actual) = run.outcome(measure).map(libm::log) {
                let errors =
                    predictor.models().into_iter().zip(opinions.logarithms.iter().map(|it| actual - it)).collect();
                run.misses.insert(measure, Miss { errors, doubt: opinions.doubt });
            }
        }
        self.runs.push(run);
        self.runs.drain(..self.runs.len().saturating_sub(MOST_RUNS));
        estimates
    }

    /// What had to be assumed of some inputs.
    pub fn assumptions(&self, inputs: &Inputs) -> Vec<String> {
        Columns::of(&self.runs.iter().collect::<Vec<_>>()).assumptions(inputs)
    }
}
