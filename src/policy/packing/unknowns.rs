//! Usage that no history describes yet, and that is therefore convolved in.

use std::sync::Arc;

use super::Family;
use crate::stats::{Pmf, Shape, Survival};

/// The part of a pod's usage that is drawn from its class's distribution.
#[derive(Debug, Clone)]
pub struct Unknown {
    /// Pods of one family draw together; families draw independently.
    pub family: Family,
    /// The distribution, as shares of `size`.
    pub shape: Arc<Shape>,
    /// The most that the draw can be, in millicores.
    pub size: f32,
}

impl Unknown {
    fn draws_with(&self, other: &Self) -> bool {
        self.family == other.family && Arc::ptr_eq(&self.shape, &other.shape)
    }
}

/// The sum of a node's unknowns.
#[derive(Debug, Clone)]
pub struct Unknowns {
    draws: Vec<Unknown>,
    capacity: f32,
    sum: Pmf,
    survival: Survival,
}

impl Unknowns {
    /// Convolves the unknowns on a node of this capacity.
    pub fn new(unknowns: impl IntoIterator<Item = Unknown>, capacity: f32) -> Self {
        let mut draws: Vec<Unknown> = Vec::new();
        for unknown in unknowns {
            match draws.iter_mut().find(|draw| draw.draws_with(&unknown)) {
                Some(draw) => draw.size += unknown.size,
                None => draws.push(unknown),
            }
        }
        let sum = draws.iter().fold(Pmf::default(), |sum, draw| sum.convolved(&draw.shape, draw.size, capacity));
        Self { draws, capacity, survival: sum.survival(), sum }
    }

    /// The tail of the sum as it is.
    pub fn survival(&self) -> &Survival {
        &self.survival
    }

    /// The tail of the sum with one more unknown in it.
    pub fn survival_with(&self, extra: &Unknown) -> Survival {
        if self.draws.iter().any(|draw| draw.draws_with(extra)) {
            Self::new(self.draws.iter().chain([extra]).cloned(), self.capacity).survival
        } else {
            self.sum.convolved(&extra.shape, extra.size, self.capacity).survival()
        }
    }

    /// The most that the sum can be.
    pub fn size(&self) -> f32 {
        self.draws.iter().map(|draw| draw.size).sum()
    }
}
