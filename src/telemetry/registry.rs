//! A registry that can also list the metrics that have no value yet.

use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;

/// What the manual says of a metric.
#[derive(Debug, Clone)]
pub struct Description {
    /// Its whole name.
    pub name: String,
    /// Such as `counter`.
    pub kind: String,
    /// Its labels' names.
    pub labels: Vec<String>,
    /// What it means.
    pub help: String,
}

#[derive(Default)]
pub(super) struct Registry(prometheus::Registry, Mutex<Vec<Description>>);

impl Registry {
    pub fn gather(&self) -> Vec<MetricFamily> {
        self.0.gather()
    }

    pub fn descriptions(self) -> Vec<Description> {
        self.1.into_inner()
    }
}

pub(super) fn registered<M: Collector + Clone + 'static>(registry: &Registry, metric: M) -> prometheus::Result<M> {
    registry.1.lock().extend(metric.desc().into_iter().zip(metric.collect()).map(|(it, family)| Description {
        name: it.fq_name.clone(),
        kind: format!("{:?}", family.get_field_type()).to_lowercase(),
        labels: it.variable_labels.clone(),
        help: it.help.clone(),
    }));
    registry.0.register(Box::new(metric.clone())).map(|()| metric)
}
