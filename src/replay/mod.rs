//! Traces played through the engine, and through its peers' rules, in virtual time.

pub mod packing;
mod table;

pub use table::TableError;
