//! Launch times: the model, the registry's client, and the replays.

mod model;
mod registry;
mod replay;
