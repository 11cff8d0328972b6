//! Reconcilers, which keep the status of Plimsoll's own objects true.

pub mod class;
