//! Where measurements come from.

pub mod kubelet;
