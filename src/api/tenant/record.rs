//! `TenantRecord`: what one cluster says of one tenant. Other releases read it, so its fields must not change meaning.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CoreHours;
use crate::engine::tenancy::Figures;
use crate::policy::tenancy::Amounts;
use crate::policy::tenancy::divvy::{RUNGS, Totals};
use crate::policy::tenancy::exchange::Record;

/// The cluster's totals. Lists of four are the CPU reservation and limit in millicores, and then those of memory
/// in bytes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "TenantRecord",
    namespaced,
    doc = "What one cluster holds of a tenant's capacity. Plimsoll writes it, in that cluster's namespace of the hub.",
    printcolumn(name = "Reservation (m)", type_ = "integer", json_path = ".spec.held[0]"),
    printcolumn(name = "Limit (m)", type_ = "number", json_path = ".spec.held[1]"),
    printcolumn(name = "Left", type_ = "boolean", json_path = ".spec.hasLeft"),
    printcolumn(name = "Renewed", type_ = "date", json_path = ".spec.renewed")
)]
#[serde(rename_all = "camelCase")]
pub struct TenantRecordSpec {
    /// When it was written. Only people read this: no cluster trusts another's clock.
    pub renewed: String,
    /// Whether the cluster has given the tenant up.
    pub has_left: bool,
    /// Whether it can neither take nor give at present, so that it counts as silent.
    pub is_frozen: bool,
    /// The clusters that its copy of the tenant names, in order.
    pub clusters: Vec<String>,
    /// What the cluster's copy of the tenant has bought. 2^53 stands for no bound.
    pub bought: [i64; 4],
    /// What the cluster may be using.
    pub held: [i64; 4],
    /// The least that its admitted pods can do with.
    pub committed: [i64; 4],
    /// The same with the waiting pods that the tenant has room for.
    pub wanted: [i64; 4],
    /// Its pods' shares, the CPU of those that cannot be resized, what the modest ones leave of their fair shares,
    /// the shares of the others, and what all are entitled to.
    pub totals: [i64; 5],
    /// The CPU that its pods would have at each rung from their reservations up to their limits.
    pub ladder: [i64; RUNGS],
    /// The millicores that they demand, are allocated, have reserved, use and lack.
    pub figures: [i64; 5],
    /// Their totals over time.
    pub core_hours: CoreHours,
}

fn stored<const N: usize>(amounts: [u64; N]) -> [i64; N] {
    amounts.map(|it| it.min(Amounts::UNBOUNDED) as i64)
}

/// A negative amount is taken as a vast one, which can only make a cluster more careful.
fn read<const N: usize>(amounts: [i64; N]) -> [u64; N] {
    amounts.map(|it| (it as u64).min(Amounts::UNBOUNDED))
}

impl TenantRecordSpec {
    /// A record that is written now.
    pub fn new(record: &Record, figures: Figures, core_hours: CoreHours) -> Self {
        let Totals { shares, fixed, spare, wanting_shares, entitled } = record.totals;
        Self {
            renewed: jiff::Timestamp::now().to_string(),
            has_left: false,
            is_frozen: false,
            clusters: Vec::new(),
            bought: stored(record.bought.0),
            held: stored(record.held.0),
            committed: stored(record.committed.0),
            wanted: stored(record.wanted.0),
            totals: stored([shares, fixed, spare, wanting_shares, entitled]),
            ladder: stored(record.ladder),
            figures: stored([figures.demanded, figures.allocated, figures.reserved, figures.used, figures.unmet]),
            core_hours: core_hours.rounded(),
        }
    }

    /// What the exchange needs of it.
    pub fn record(&self) -> Record {
        let [shares, fixed, spare, wanting_shares, entitled] = read(self.totals);
        let [bought, held, committed, wanted] =
            [self.bought, self.held, self.committed, self.wanted].map(read).map(Amounts);
        let mut ladder = read(self.ladder);
        ladder.sort_unstable();
        Record {
            bought,
            held,
            committed,
            wanted,
            totals: Totals { shares, fixed, spare, wanting_shares, entitled },
            ladder,
        }
    }

    /// Its pods' CPU.
    pub fn figures(&self) -> Figures {
        let [demanded, allocated, reserved, used, unmet] = read(self.figures);
        Figures { demanded, allocated, reserved, used, unmet }
    }
}
