//! What an administrator does to an installation from outside it: checking, pausing and leaving.
//!
//! All of it goes through the API server with the caller's own permissions, and works while the operator is down.

pub mod asking;
pub mod doctor;
mod installation;
pub mod pause;
pub mod restore;
pub mod statuses;

pub use installation::Installation;
