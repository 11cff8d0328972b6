//! A tenant's core-hours. They are kept in its status, from which the next leader carries on.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::api::tenant::{CoreHours, TenantCapacity};
use crate::engine::tenancy::Figures;

/// A status with this many is about a quarter of what an object may hold.
const MOST_NAMESPACES: usize = 1000;

pub struct Meters {
    /// Whose they are. A tenant that is made again starts from nothing.
    pub uid: Option<String>,
    pub total: CoreHours,
    /// Each namespace's latest figures, and its totals.
    pub namespaces: BTreeMap<String, (Figures, CoreHours)>,
    /// What each had been charged before this leader's time.
    inherited: BTreeMap<String, CoreHours>,
    figures: Figures,
    read: Instant,
}

impl Meters {
    pub fn resume(tenant: &TenantCapacity) -> Self {
        let status = tenant.status.clone().unwrap_or_default();
        Self {
            uid: tenant.metadata.uid.clone(),
            total: status.core_hours,
            inherited: status.namespaces.iter().map(|it| (it.name.clone(), it.core_hours)).collect(),
            namespaces: status
                .namespaces
                .into_iter()
                .map(|it| (it.name, (Figures::default(), it.core_hours)))
                .collect(),
            figures: Figures::default(),
            read: Instant::now(),
        }
    }

    /// The sum of the latest figures.
    pub fn figures(&self) -> Figures {
        self.figures
    }

    /// The namespaces with only what this leader has charged, so that a counter never steps back to an older total.
    pub fn of_this_term(&self) -> BTreeMap<String, (Figures, CoreHours)> {
        let own = |(name, (figures, hours)): (&String, &(Figures, CoreHours))| {
            (name.clone(), (*figures, hours.since(self.inherited.get(name).copied().unwrap_or_default())))
        };
        self.namespaces.iter().map(own).collect()
    }

    /// Charges for the time since the last figures, and takes new ones. What is only observed is charged for its usage.
    pub fn advance(&mut self, latest: &BTreeMap<String, Figures>, is_enforced: bool) {
        let charged = |it: Figures| if is_enforced { it } else { Figures { used: it.used, ..Figures::default() } };
        let time: Duration = std::mem::replace(&mut self.read, Instant::now()).elapsed();
        self.total.add(charged(std::mem::replace(&mut self.figures, latest.values().copied().sum())), time);
        self.namespaces.values_mut().for_each(|(figures, hours)| hours.add(charged(std::mem::take(figures)), time));
        for (name, figures) in latest {
            self.namespaces.entry(name.clone()).or_default().0 = *figures;
        }
        if self.namespaces.len() > MOST_NAMESPACES {
            let mut names: Vec<_> =
                self.namespaces.iter().map(|(name, (_, hours))| (name.clone(), hours.allocated)).collect();
            names.sort_by(|a, b| latest.contains_key(&b.0).cmp(&latest.contains_key(&a.0)).then(b.1.total_cmp(&a.1)));
            names[MOST_NAMESPACES..].iter().for_each(|(name, _)| _ = self.namespaces.remove(name));
        }
    }
}
