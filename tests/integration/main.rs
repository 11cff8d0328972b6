//! Tests that need no cluster. They share one binary, because linking is slow.

mod commands;
mod formats;
mod layers;
mod properties;
mod replay;
