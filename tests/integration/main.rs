//! Tests that need no cluster. They share one binary, because linking is slow.

mod arima;
mod commands;
mod formats;
mod fuzzing;
mod import;
mod jobs;
mod kubelet;
mod launch;
mod layers;
mod properties;
mod replay;
mod saving;
mod scaler;
mod scaling_replay;
mod sources;
mod tenancy;
