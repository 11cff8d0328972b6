//! Traces played through the engine, and through its peers' rules, in virtual time.

pub mod jobs;
pub mod launch;
mod packed;
pub mod packing;
pub mod recording;
pub mod scaling;
mod table;
pub mod tenant;

pub use packed::write_as_named;
pub use table::TableError;

/// The name by which `--policy` selects a policy.
pub fn name_of(policy: impl clap::ValueEnum) -> String {
    policy.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// The value that a share of some values lie below, interpolated between its neighbours.
fn quantile(mut values: Vec<f64>, share: f64) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let rank = share * values.len().checked_sub(1)? as f64;
    let (low, high) = (values[rank as usize], values[rank.ceil() as usize]);
    Some(low + (high - low) * rank.fract())
}
