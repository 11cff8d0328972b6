//! Exact amounts of CPU.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Sub};
use std::str::FromStr;

use super::{QuantityError, parse_thousandths};

/// An amount of CPU that someone asked for, in thousandths of a core. Arithmetic saturates.
///
/// Measured and predicted usage is inexact, and is a plain `f32` in the same unit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Millicores(pub u32);

impl Millicores {
    /// Whether the change from `now` to this is worth a resize, which costs a node and the API server.
    pub fn differs_from(self, now: Self) -> bool {
        self.0.abs_diff(now.0) > now.0 / 8 + 10
    }

    /// No CPU.
    pub const ZERO: Self = Self(0);
    /// More than any node has.
    pub const MAX: Self = Self(u32::MAX);

    /// The least amount that covers this usage.
    pub fn covering(usage: f32) -> Self {
        Self(usage.ceil() as u32)
    }

    /// A sum that may be more than this type holds.
    pub fn saturating(amount: u64) -> Self {
        Self(amount.try_into().unwrap_or(u32::MAX))
    }

    /// The amount as usage.
    pub fn usage(self) -> f32 {
        self.0 as f32
    }

    /// The amount in whole cores.
    pub fn cores(self) -> f64 {
        f64::from(self.0) / 1000.0
    }
}

impl Add for Millicores {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Millicores {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Millicores {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl FromStr for Millicores {
    type Err = QuantityError;
    fn from_str(text: &str) -> Result<Self, QuantityError> {
        parse_thousandths(text).map(|amount| Self(amount.try_into().unwrap_or(u32::MAX)))
    }
}

impl fmt::Display for Millicores {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_multiple_of(1000) { write!(out, "{}", self.0 / 1000) } else { write!(out, "{}m", self.0) }
    }
}

impl serde::Serialize for Millicores {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Millicores {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
