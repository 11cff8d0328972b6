//! Tests on a real control plane. Each starts its own, and they take turns, because two cores cannot time several.

mod admission;
mod asking;
mod autoscaled;
mod burst;
mod certificates;
mod chart;
mod checkpoints;
mod classes;
mod doctor;
mod fleet;
mod holds;
mod jobs;
mod lab;
mod launch;
mod leadership;
mod placement;
mod recording;
mod resizing;
mod restore;
mod safety;
mod scaling;
mod tenants;
mod tools;
mod waiting;
