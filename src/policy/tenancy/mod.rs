//! Sharing what a tenant has bought among its pods, by demand.
//!
//! [`Appetite`] estimates what each pod wants, [`divvy`] shares the capacity, and [`damping`] keeps the changes few.
//! [`exchange`] does the same between clusters.

mod amounts;
mod appetite;
pub mod damping;
pub mod divvy;
pub mod exchange;
mod shares;

pub use amounts::{Amounts, Resource};
pub use appetite::{Appetite, Reading};
pub use shares::{Shares, SharesError};
