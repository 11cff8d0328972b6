//! Decisions as pure functions of settings, a snapshot and learned state.

pub mod credits;
pub mod packing;
pub mod scaling;
pub mod tenancy;
