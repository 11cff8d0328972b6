//! A pod's weight among its tenant's pods.

use std::str::FromStr;

/// The weight. The named ones are the paper's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shares(pub u32);

/// Text that is not a weight.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("is not high, normal, low or a whole number from 1 to 1000000")]
pub struct SharesError;

impl Default for Shares {
    fn default() -> Self {
        Self(1000)
    }
}

impl FromStr for Shares {
    type Err = SharesError;

    fn from_str(text: &str) -> Result<Self, SharesError> {
        match text.to_ascii_lowercase().as_str() {
            "high" => Ok(Self(2000)),
            "normal" => Ok(Self::default()),
            "low" => Ok(Self(500)),
            // A spreadsheet may write a whole number with a point.
            number => number
                .strip_suffix(".0")
                .unwrap_or(number)
                .parse()
                .ok()
                .filter(|it| (1..=1_000_000).contains(it))
                .map(Self)
                .ok_or(SharesError),
        }
    }
}
