//! Traces played through the engine, and through its peers' rules, in virtual time.

pub mod packing;
pub mod scaling;
mod table;
pub mod tenant;

pub use table::TableError;

/// The name by which `--policy` selects a policy.
pub fn name_of(policy: impl clap::ValueEnum) -> String {
    policy.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
