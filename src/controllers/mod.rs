//! Reconcilers, which act on Plimsoll's own objects and keep their status true.

pub mod class;
pub(crate) mod conditions;
pub mod job;
pub mod report;
pub mod resizer;
pub mod target;
pub mod tenant;
