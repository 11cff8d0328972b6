//! Inputs as rows of numbers, with a sound value for whatever is missing, zero or new.

use std::collections::BTreeMap;

use super::run::{Input, Inputs, Run, SIZE, number};

/// Rarer names get no column. One that is different in each run, such as a date, would otherwise get hundreds.
const MOST_NAMES: usize = 24;

/// An input that is an amount.
#[derive(Debug, Clone)]
pub struct Amount<'a> {
    name: &'a str,
    /// The least value above zero, and the greatest.
    least: f64,
    most: f64,
    has_zero: bool,
    /// The geometric mean of the values above zero.
    usual: f64,
}

impl Amount<'_> {
    /// Whether the work is taken to grow with it.
    pub fn is_size(&self) -> bool {
        self.name == SIZE
    }

    /// The value for a run. A job that does not say how large it is may be as large as any was.
    fn value(&self, inputs: &Inputs, is_query: bool) -> f64 {
        number(inputs, self.name).unwrap_or(if is_query && self.is_size() { self.most } else { self.usual })
    }

    /// A zero that was never seen counts as the least that was: a power law would make it no work at all.
    fn logarithm(&self, value: f64) -> f64 {
        let value =
            if self.has_zero { value + self.least } else { Some(value).filter(|it| *it > 0.0).unwrap_or(self.least) };
        libm::log(value)
    }
}

/// The columns for some runs: amounts, and then one for each name.
#[derive(Debug, Clone)]
pub struct Columns<'a> {
    /// The size comes first, if there is one.
    pub amounts: Vec<Amount<'a>>,
    /// Each with its input's name.
    pub names: Vec<(&'a str, &'a str)>,
}

impl<'a> Columns<'a> {
    /// Finds the columns.
    pub fn of(runs: &[&'a Run]) -> Self {
        let (mut values, mut counts) = (BTreeMap::<&str, Vec<f64>>::new(), BTreeMap::<(&str, &str), usize>::new());
        for (name, input) in runs.iter().flat_map(|run| &run.inputs) {
            match input {
                Input::Number(number) => values.entry(name).or_default().push(*number),
                Input::Name(kind) => *counts.entry((name, kind)).or_default() += 1,
            }
        }
        let amount = |(name, values): (&'a str, Vec<f64>)| {
            let positive = || values.iter().copied().filter(|value| *value > 0.0);
            let (least, most) = (positive().reduce(f64::min)?, positive().reduce(f64::max)?);
            let usual = libm::exp(positive().map(libm::log).sum::<f64>() / positive().count() as f64);
            Some((values.len(), Amount { name, least, most, has_zero: values.contains(&0.0), usual }))
        };
        let mut amounts: Vec<_> = values.into_iter().filter_map(amount).collect();
        amounts.sort_by_key(|(count, amount)| std::cmp::Reverse((amount.is_size(), *count)));
        let mut names: Vec<_> = counts.into_iter().collect();
        names.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        Self {
            amounts: amounts.into_iter().take(super::MOST_INPUTS).map(|(_, amount)| amount).collect(),
            names: names.into_iter().take(MOST_NAMES).map(|(name, _)| name).collect(),
        }
    }

    /// Whether the first column is the size.
    pub fn has_size(&self) -> bool {
        self.amounts.first().is_some_and(Amount::is_size)
    }

    fn indicators(&self, inputs: &Inputs) -> impl Iterator<Item = f64> {
        self.names
            .iter()
            .map(|(name, kind)| f64::from(matches!(inputs.get(*name), Some(Input::Name(own)) if own == kind)))
    }

    /// A row with the amounts as they are.
    pub fn plain(&self, inputs: &Inputs, is_query: bool) -> Vec<f64> {
        self.amounts.iter().map(|amount| amount.value(inputs, is_query)).chain(self.indicators(inputs)).collect()
    }

    /// A row with their logarithms.
    pub fn logarithmic(&self, inputs: &Inputs, is_query: bool) -> Vec<f64> {
        let amounts = self.amounts.iter().map(|amount| amount.logarithm(amount.value(inputs, is_query)));
        amounts.chain(self.indicators(inputs)).collect()
    }

    /// Says what had to be assumed of a job's inputs.
    pub fn assumptions(&self, inputs: &Inputs) -> Vec<String> {
        let of_amounts = self.amounts.iter().filter_map(|amount| match number(inputs, amount.name) {
            None if amount.is_size() => Some(format!("{SIZE} is not given, and counts as the largest so far")),
            None => Some(format!("{} is not given as a number, and counts as its usual value", amount.name)),
            Some(0.0) if !amount.has_zero => Some(format!("{} is zero, and counts as the least so far", amount.name)),
            Some(_) => None,
        });
        let is_known = |name: &str, input: &Input| match input {
            Input::Number(number) => *number == 0.0 || self.amounts.iter().any(|amount| amount.name == name),
            Input::Name(kind) => self.names.contains(&(name, kind)),
        };
        let new = inputs.iter().filter(|(name, input)| !is_known(name, input));
        of_amounts.chain(new.map(|(name, _)| format!("this {name} is new, so the bound is wider"))).collect()
    }
}
