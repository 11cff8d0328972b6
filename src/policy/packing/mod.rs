//! Packing by overload risk.
//!
//! A workload's [`History`] and the cluster's [`Surprises`] give each pod a [`Demand`]. A node's demands add up
//! to its [`Outlook`], which states the risk of taking one more pod, and the [`Preference`] for doing so.
//! [`requests`] turns the same outlook into CPU requests, and [`containers`] spreads one over a pod.
//! [`resizing`] combines that with [`relief`] on a hot node, and [`traffic`] says when there is room for it.
//! [`restoring`] takes it all back, and the [`watchdog`] says when no more pods should be sized.

pub mod audible;
pub mod containers;
mod demand;
mod history;
mod outlook;
mod preference;
pub mod relief;
pub mod requests;
pub mod resizing;
pub mod restoring;
pub mod shortlist;
mod surprises;
pub mod traffic;
mod unknowns;
pub mod watchdog;

pub use demand::{Demand, Family, Newcomer, PodSize};
pub use history::{Alignment, History, Remembered};
pub use outlook::{Outlook, Period, SATURATED, uncapped_usage_factor};
pub use preference::{Preference, contenders, scores};
pub use surprises::{Evidence, Expectation, Surprises, Weights};
pub use unknowns::{Unknown, Unknowns};

/// Which model decides whether a node can take a pod.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Model {
    /// A week of history added up slot by slot, plus a learned margin.
    #[default]
    Aligned,
    /// Audible as published: the node's last day convolved with the usage of the pod's class.
    Audible,
}
