//! The chart and its image on real kubelets. `make e2e` runs these, one cluster at a time.

mod availability;
mod cgroups;
mod default_scheduler;
mod installing;
mod jobs;
mod launching;
mod leaving;
mod racing;
mod resizing;
mod site;
mod tenants;
