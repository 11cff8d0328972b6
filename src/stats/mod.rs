//! Numerics that know nothing of pods: loops over series, distributions, and regressions.

mod arima;
mod average;
mod compact;
pub mod kernels;
mod kriging;
mod learners;
mod pmf;
mod pruned;
mod regression;
mod ridge;
mod svr;

pub use arima::{Arima, Projection};
pub use average::Average;
pub use compact::Compact;
pub use kriging::krige;
pub use learners::{Bagging, Learner};
pub use pmf::{Pmf, Shape, Survival};
pub use regression::{Design, Line, dot};
pub use ridge::Ridge;
pub use svr::svr_predictions;
