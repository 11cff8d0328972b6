//! Where measurements come from: kubelets, the servers that the administrator has named, and a target's own pods.

mod catalogue;
pub mod kubelet;
pub mod message;
pub mod mqtt;
pub mod probe;
pub mod prometheus;
pub mod registry;
mod security;

pub use catalogue::{Catalogue, PushEndpoint, Sender};
pub use security::{http_client, plain_http_client, provider};

use crate::policy::scaling::Sample;

/// A sample, and what is wrong with it if a user can do something about that.
#[derive(Debug, Clone, PartialEq)]
pub struct Signal {
    /// The sample.
    pub sample: Sample,
    /// The trouble, worded to follow the signal's name.
    pub trouble: Option<String>,
}

impl Signal {
    /// A signal with nothing wrong.
    pub fn of(sample: Sample) -> Self {
        Self { sample, trouble: None }
    }

    /// A signal without a figure.
    pub fn missing(trouble: impl ToString) -> Self {
        Self { sample: Sample::Missing, trouble: Some(trouble.to_string()) }
    }

    /// A figure that is partial or late.
    pub fn doubtful(figure: f64, trouble: String) -> Self {
        Self { sample: Sample::Doubtful(figure), trouble: Some(trouble) }
    }
}

/// The start of some text from outside, short enough for a status.
fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}

/// The innermost cause, which unlike the outer ones names no address.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}
