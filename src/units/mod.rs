//! Quantities and time, with their units in their types, and names.

mod cpu;
mod names;
mod quantity;
mod risk;
mod time;

pub use cpu::Millicores;
pub use names::{ArcStr, PodName, shared};
pub use quantity::{QuantityError, binary_bytes, parse_number, parse_thousandths};
pub use risk::{Risk, RiskError};
pub use time::{Timescale, TimescaleError, Timestamp};
