//! Pruned regression trees: M5P (Wang and Witten, 1996) and WEKA's REPTree, with WEKA's default settings.

use super::regression::{Design, Line};

/// How many samples a parent's model counts for, when M5P smooths a child's prediction with it.
const SMOOTHING: f64 = 15.0;
/// What each parameter of a model costs in M5P's estimate of its error.
const PRUNING_FACTOR: f64 = 2.0;
/// REPTree prunes with one sample in this many.
const FOLDS: usize = 3;

/// A row and its outcome.
pub type Sample<'a> = (&'a [f64], f64);

struct Split {
    column: usize,
    threshold: f64,
    sides: [Tree; 2],
}

/// A tree, or a part of one.
pub struct Tree {
    model: Line,
    samples: f64,
    is_smoothed: bool,
    split: Option<Box<Split>>,
}

/// When and where a tree splits.
struct Growth {
    least_leaf: usize,
    /// A node whose variance is this share of the root's is a leaf.
    settled: f64,
    /// What a split should lessen, from a variance.
    impurity: fn(f64) -> f64,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Sums {
    fn of(samples: &[Sample<'_>]) -> Self {
        samples.iter().fold(Self::default(), |sums, (_, outcome)| sums.with(*outcome, 1.0))
    }

    fn with(self, outcome: f64, times: f64) -> Self {
        Self {
            count: self.count + times,
            sum: self.sum + times * outcome,
            squares: self.squares + times * outcome * outcome,
        }
    }

    fn variance(self) -> f64 {
        (self.squares / self.count - (self.sum / self.count).powi(2)).max(0.0)
    }
}

impl Growth {
    fn best_split(&self, samples: &mut [Sample<'_>], all: Sums) -> Option<(usize, f64)> {
        let cost = |sums: Sums| sums.count * (self.impurity)(sums.variance());
        let (mut least, mut best) = (cost(all), None);
        for column in 0..samples[0].0.len() {
            samples.sort_by(|a, b| a.0[column].total_cmp(&b.0[column]));
            let (mut low, mut high) = (Sums::default(), all);
            for pair in samples.windows(2) {
                (low, high) = (low.with(pair[0].1, 1.0), high.with(pair[0].1, -1.0));
                let is_allowed = low.count.min(high.count) >= self.least_leaf as f64;
                if is_allowed && pair[0].0[column] < pair[1].0[column] && cost(low) + cost(high) < least {
                    (least, best) =
                        (cost(low) + cost(high), Some((column, pair[0].0[column].midpoint(pair[1].0[column]))));
                }
            }
        }
        best
    }

    fn grow(&self, mut samples: Vec<Sample<'_>>, root_variance: Option<f64>) -> Tree {
        let all = Sums::of(&samples);
        let root_variance = root_variance.unwrap_or(all.variance());
        let is_open = all.variance() > self.settled * root_variance;
        let split = is_open.then(|| self.best_split(&mut samples, all)).flatten().map(|(column, threshold)| {
            let sides = divide(&samples, column, threshold).map(|side| self.grow(side, Some(root_variance)));
            Box::new(Split { column, threshold, sides })
        });
        let model = Line { intercept: all.sum / all.count, slopes: Vec::new() };
        Tree { model, samples: all.count, is_smoothed: false, split }
    }
}

fn divide<'a>(samples: &[Sample<'a>], column: usize, threshold: f64) -> [Vec<Sample<'a>>; 2] {
    samples.iter().partition(|(row, _)| row[column] < threshold).into()
}

/// A mean absolute error, raised for the parameters that were fitted to get it.
fn expected_error(samples: &[Sample<'_>], parameters: usize, predict: impl Fn(&[f64]) -> f64) -> f64 {
    let (count, parameters) = (samples.len() as f64, parameters as f64);
    let factor = if count > parameters { (count + PRUNING_FACTOR * parameters) / (count - parameters) } else { 10.0 };
    factor * samples.iter().map(|(row, outcome)| (predict(row) - outcome).abs()).sum::<f64>() / count
}

fn line_through(samples: &[Sample<'_>], columns: &[usize]) -> Option<Line> {
    let rows: Vec<Vec<f64>> = samples.iter().map(|(row, _)| columns.iter().map(|at| row[*at]).collect()).collect();
    // Just enough to tell apart columns that move together.
    let penalty = |at: usize| 1e-8 * rows.iter().map(|row| row[at] * row[at]).sum::<f64>() + f64::MIN_POSITIVE;
    let design = Design::new(&rows, vec![1.0; rows.len()], &(0..columns.len()).map(penalty).collect::<Vec<_>>())?;
    let (line, _) = design.fit(&samples.iter().map(|(_, outcome)| *outcome).collect::<Vec<_>>());
    let mut slopes = vec![0.0; samples[0].0.len()];
    columns.iter().zip(line.slopes).for_each(|(at, slope)| slopes[*at] = slope);
    Some(Line { intercept: line.intercept, slopes })
}

impl Tree {
    /// A model tree. There must be a sample.
    pub fn m5p(samples: Vec<Sample<'_>>) -> Self {
        let mut tree = Growth { least_leaf: 2, settled: 0.05 * 0.05, impurity: f64::sqrt }.grow(samples.clone(), None);
        tree.fit_lines(&samples);
        tree
    }

    /// Gives each node a line in the columns that are tested beneath it, and prunes where that does no worse than its
    /// branches. Returns those columns and the parameters that are left.
    fn fit_lines(&mut self, samples: &[Sample<'_>]) -> (Vec<usize>, usize) {
        let Some(split) = &mut self.split else { return (Vec::new(), 1) };
        let (mut tested, mut of_branches) = (vec![split.column], 1);
        for (side, samples) in split.sides.iter_mut().zip(divide(samples, split.column, split.threshold)) {
            let (columns, parameters) = side.fit_lines(&samples);
            tested.extend(columns);
            of_branches += parameters;
        }
        tested.sort_unstable();
        tested.dedup();
        let error_of = |columns: &[usize]| {
            let line = line_through(samples, columns)?;
            Some((expected_error(samples, columns.len() + 1, |row| line.at(row)), line))
        };
        let (mut kept, mut best) = (tested.clone(), error_of(&tested).unwrap_or((f64::MAX, self.model.clone())));
        for column in &tested {
            let fewer: Vec<usize> = kept.iter().copied().filter(|it| it != column).collect();
            if let Some(simpler) = error_of(&fewer).filter(|(error, _)| *error <= best.0) {
                (kept, best) = (fewer, simpler);
            }
        }
        let is_pruned = best.0 <= expected_error(samples, of_branches, |row| self.leaf(row).model.at(row));
        (self.model, self.is_smoothed) = (best.1, true);
        self.split.take_if(|_| is_pruned);
        (tested, if is_pruned { kept.len() + 1 } else { of_branches })
    }

    /// A regression tree that is grown on two thirds of the samples and pruned with the rest. There must be a sample.
    pub fn reduced_error(samples: Vec<Sample<'_>>) -> Self {
        let fold = |is_held: bool| {
            let own = samples.iter().enumerate().filter(|(at, _)| (at % FOLDS == FOLDS - 1) == is_held);
            own.map(|(_, sample)| *sample).collect::<Vec<_>>()
        };
        let mut tree = Growth { least_leaf: 2, settled: 0.001, impurity: |variance| variance }.grow(fold(false), None);
        tree.prune(&fold(true));
        tree
    }

    /// Returns the squared error that is left on the held samples, which then count towards the means too.
    fn prune(&mut self, held: &[Sample<'_>]) -> f64 {
        let as_leaf: f64 = held.iter().map(|(_, outcome)| (outcome - self.model.intercept).powi(2)).sum();
        let of_branches = self.split.as_mut().map_or(f64::MAX, |split| {
            let sides = split.sides.iter_mut().zip(divide(held, split.column, split.threshold));
            sides.map(|(side, held)| side.prune(&held)).sum()
        });
        self.split.take_if(|_| as_leaf <= of_branches);
        let sums = Sums::of(held).with(self.model.intercept, self.samples);
        (self.model.intercept, self.samples) = (sums.sum / sums.count, sums.count);
        as_leaf.min(of_branches)
    }

    fn side(&self, row: &[f64]) -> Option<&Self> {
        self.split.as_ref().map(|split| &split.sides[usize::from(row[split.column] >= split.threshold)])
    }

    fn leaf(&self, row: &[f64]) -> &Self {
        self.side(row).map_or(self, |side| side.leaf(row))
    }

    /// The prediction for a row.
    pub fn at(&self, row: &[f64]) -> f64 {
        match self.side(row) {
            None => self.model.at(row),
            Some(side) if self.is_smoothed => {
                (side.samples * side.at(row) + SMOOTHING * self.model.at(row)) / (side.samples + SMOOTHING)
            }
            Some(side) => side.at(row),
        }
    }
}
