//! Numerics that know nothing of pods: loops over series, and distributions.

pub mod kernels;
mod pmf;

pub use pmf::{Pmf, Shape, Survival};
