//! Decisions as pure functions of settings, a snapshot and learned state.

pub mod allowance;
pub mod backoff;
pub mod credits;
pub mod deadlines;
pub mod launch;
pub mod packing;
pub mod scaling;
pub mod tenancy;
