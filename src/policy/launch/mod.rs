//! How soon a pod would start on a node, and what that counts for.
//!
//! A pull takes as long as its missing bytes do at a [`Speed`] that trains itself, after its turn in the node's
//! [`Queue`]. [`scoring`] weighs that against packing and spreading.

mod name;
mod queue;
pub mod scoring;
mod speed;

pub use name::ImageName;
pub use queue::Queue;
pub use speed::{Speed, Trainer, mase};
