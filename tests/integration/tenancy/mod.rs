//! Sharing a tenant's capacity: the methods, the pool, the exchange between clusters, and the replay.

mod exchange;
mod paper;
mod pool;
mod properties;
mod replay;

use plimsoll::policy::tenancy::divvy::{Bought, Claim, Ladder, Method, Terms, Totals, apportion, ladders, total_of};
use plimsoll::units::Millicores;

/// A claim with no reservation, and a limit that no test reaches.
fn claim(shares: u32, demand: u32) -> Claim {
    Claim { limit: Millicores(1_000_000), shares, demand: Millicores(demand), ..Claim::default() }
}

fn all_of(capacity: u64) -> Bought {
    Bought { reservation: capacity, limit: capacity }
}

fn divided(method: Method, bought: Bought, claims: &[Claim]) -> Vec<u64> {
    apportion(bought.limit, &ladders(method, bought, claims))
}

/// The same when only sums cross between the clusters. Returns the terms too.
fn divided_among(method: Method, bought: Bought, clusters: &[Vec<Claim>]) -> (Terms, Vec<Vec<u64>>) {
    let terms = Terms::agreed(method, bought, |terms| clusters.iter().map(|own| Totals::of(own, terms)).sum());
    let ladders: Vec<Vec<Ladder>> =
        clusters.iter().map(|own| own.iter().map(|it| terms.ladder(it)).collect()).collect();
    let budgets = apportion(bought.limit, &ladders.iter().map(|own| total_of(own)).collect::<Vec<_>>());
    (terms, budgets.into_iter().zip(&ladders).map(|(budget, own)| apportion(budget, own)).collect())
}
