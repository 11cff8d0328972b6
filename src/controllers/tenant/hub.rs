//! Setting each shared tenant's budget from the hub's records, and writing this cluster's. `policy::tenancy::exchange` has the rules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures::StreamExt;
use kube::Api;
use kube::api::PostParams;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::Board;
use super::records::Records;
use crate::api::tenant::{TenantRecord, TenantRecordSpec};
use crate::cluster::{Cluster, State, promptly};
use crate::policy::tenancy::Amounts;
use crate::policy::tenancy::divvy::{Totals, total_of};
use crate::policy::tenancy::exchange::{Others, Record};
use crate::units::Timestamp;

/// A handover takes three or four rounds, and should fit into one reading of the kubelets.
const ROUNDS_PER_INTERVAL: u32 = 5;
const CONCURRENT_WRITES: usize = 8;

/// Where the records are.
#[derive(Debug, Clone)]
pub struct Hub {
    /// The file that says how to reach it. It is read again after every failure, so credentials can be replaced.
    pub kubeconfig: PathBuf,
    /// This cluster's namespace there.
    pub name: String,
}

/// This cluster's latest word on a tenant.
#[derive(Default)]
struct Own {
    /// Its `held` is no more than the hub has, whichever of this leader's writes have arrived.
    record: Record,
    written: Option<Instant>,
    has_failed: bool,
}

struct Exchange<'a> {
    cluster: &'a Cluster,
    board: &'a Board,
    hub: Hub,
    interval: Duration,
    records: Records,
    own: BTreeMap<String, Own>,
}

pub async fn run(cluster: &Cluster, hub: Option<Hub>, board: &Board, interval: Duration) {
    let mut exchange = hub.map(|hub| Exchange {
        cluster,
        board,
        records: Records::new(hub.name.clone(), interval),
        hub,
        interval,
        own: BTreeMap::new(),
    });
    let mut client = None;
    loop {
        let fault = match &mut exchange {
            Some(exchange) => exchange.round(&mut client).await.err().map(|error| {
                ("HubUnreachable", format!("This cluster keeps what it has, because the hub cannot be read: {error:#}"))
            }),
            None => {
                Some(("NoHub", "This cluster takes nothing more, because Plimsoll was installed without a hub.".into()))
            }
        };
        if let Some(fault) = fault {
            client = None;
            board.lock().values_mut().for_each(|notes| notes.contact = Some(Err(fault.clone())));
        }
        tokio::time::sleep((interval / ROUNDS_PER_INTERVAL).max(Duration::from_millis(100))).await;
    }
}

impl Exchange<'_> {
    async fn connect(&self) -> anyhow::Result<kube::Client> {
        // The library's errors can quote the file or a plugin's output, which hold credentials.
        let connect = async {
            let file = Kubeconfig::read_from(&self.hub.kubeconfig).ok()?;
            let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.ok()?;
            let has_plugin = config.auth_info.exec.is_some() || config.auth_info.auth_provider.is_some();
            (!has_plugin).then_some(config)?.try_into().ok()
        };
        let path = self.hub.kubeconfig.display();
        connect
            .await
            .with_context(|| format!("{path} must be a kubeconfig with a token or a certificate, and no proxy"))
    }

    async fn round(&mut self, client: &mut Option<kube::Client>) -> anyhow::Result<()> {
        let client = match client {
            Some(client) => client.clone(),
            None => client.insert(self.connect().await?).clone(),
        };
        self.records.read(&client).await?;
        let (shared, absent) = self.roles(&self.cluster.state());
        self.own.retain(|name, _| shared.binary_search(name).is_ok());
        let mut writes: Vec<_> = shared.iter().filter_map(|name| Some((name.clone(), self.review(name)?))).collect();
        let nothing = TenantRecordSpec::new(&Record::default(), Default::default(), Default::default());
        writes.extend(absent.into_iter().map(|name| (name, TenantRecordSpec { has_left: true, ..nothing.clone() })));

        let api = Api::namespaced(client, &self.hub.name);
        let writing = futures::stream::iter(writes).map(|(name, spec)| self.write(&api, name, spec));
        for (name, outcome) in writing.buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>().await {
            match (outcome, self.own.get_mut(&name)) {
                (Ok(held), Some(own)) => {
                    (own.record.held, own.written, own.has_failed) = (held, Some(Instant::now()), false)
                }
                (Ok(_), None) => {}
                (Err(error), own) => {
                    own.into_iter().for_each(|own| own.has_failed = true);
                    let fault = ("CannotPublish", format!("This cluster's record cannot be written: {error:#}"));
                    self.board.lock().entry(name).and_modify(|notes| notes.contact = Some(Err(fault)));
                }
            }
        }
        Ok(())
    }

    /// The tenants that this cluster shares, and those for which its record must come to say that it holds nothing.
    fn roles(&self, state: &State) -> (Vec<String>, Vec<String>) {
        let tenants = &state.tenants.all;
        let listing =
            tenants.iter().filter(|(_, it)| it.rules.as_ref().is_some_and(|rules| !rules.clusters.is_empty()));
        let (shared, observed): (Vec<_>, Vec<_>) =
            listing.map(|(name, _)| name).partition(|it| tenants[*it].shared().is_some());
        // A tenant without valid rules may be holding anything.
        let is_given_up =
            |name: &&String| tenants.get(*name).is_none_or(|it| it.rules.is_some() && it.shared().is_none());
        let recorded = self.records.own_tenants().filter(is_given_up);
        let has_left =
            |name: &&String| self.records.own_entry(name).and_then(|it| it.spec.as_ref()).is_some_and(|it| it.has_left);
        let absent: BTreeSet<_> = recorded.chain(observed).filter(|name| !has_left(name)).cloned().collect();
        (shared.into_iter().cloned().collect(), absent.into_iter().collect())
    }

    /// Sets a tenant's budget. Returns the record to write, if one is due.
    fn review(&mut self, name: &String) -> Option<TenantRecordSpec> {
        let (mut state, now) = (self.cluster.state(), self.cluster.clock.now());
        let rules = state.tenants.all.get(name)?.shared()?;
        let ((mut others, contact), clusters) = (self.records.others(name, rules), rules.clusters.clone());
        let stored = self.records.own_entry(name).and_then(|it| it.spec.as_ref());
        let (is_frozen, was_frozen) = (others.has_gap, stored.is_some_and(|it| it.is_frozen));
        let stored = stored.map(|it| it.record().held).unwrap_or_default();
        let own = self.own.entry(name.clone()).or_default();
        // What it gave up now, no other cluster would hear of.
        others.has_gap |= own.has_failed;
        let earlier = Record { held: own.record.held.min(stored), ..own.record };
        // The budget falls in the same step in which what is in use is read, so no pod can grow in between.
        let record = settle(&mut state, name, &earlier, &others, now)?;
        drop(state);
        let is_news = (record.held, record.wanted, record.bought) != (stored, earlier.wanted, earlier.bought);
        let has_moved = record.ladder.iter().zip(earlier.ladder).any(|(now, was)| now.abs_diff(was) > was / 4 + 100);
        let has_failed = own.has_failed;
        let is_due =
            has_failed || is_frozen != was_frozen || own.written.is_none_or(|at| at.elapsed() >= self.interval);
        own.record = Record { held: earlier.held.min(record.held), ..record };

        let figures = self.records.figures(name, record.bought);
        let mut board = self.board.lock();
        let notes = board.entry(name.clone()).or_default();
        notes.contact = if has_failed { notes.contact.take() } else { Some(contact) };
        notes.clusters = figures;
        (is_news || has_moved || is_due).then(|| TenantRecordSpec {
            is_frozen,
            clusters,
            ..TenantRecordSpec::new(&record, notes.figures, notes.core_hours)
        })
    }

    /// The write is conditional, so a late one from this leader or an earlier one cannot undo a later one.
    async fn write(
        &self,
        api: &Api<TenantRecord>,
        name: String,
        spec: TenantRecordSpec,
    ) -> (String, anyhow::Result<Amounts>) {
        let (held, mut record, params) = (spec.record().held, TenantRecord::new(&name, spec), PostParams::default());
        record.metadata.resource_version = self.records.own_entry(&name).and_then(|entry| entry.version.clone());
        let outcome = match record.metadata.resource_version {
            _ if !self.cluster.leadership.is_leading() => Err(anyhow::anyhow!("this replica has stopped leading")),
            Some(_) => promptly(api.replace(&name, &params, &record)).await,
            None => promptly(api.create(&params, &record)).await,
        };
        (name, outcome.map(|_| held))
    }
}

/// Gives a tenant its budget, and returns what its record should say.
fn settle(state: &mut State, name: &str, earlier: &Record, others: &Others, now: Timestamp) -> Option<Record> {
    let reaches = state.reaches(&state.tenants.all.get(name)?.pool);
    let tenant = state.tenants.all.get_mut(name)?;
    let (bought, pool) = (tenant.rules.as_ref()?.bought, &mut tenant.pool);
    let mut own = Record { bought, committed: pool.committed(), wanted: pool.wanted(others.room(bought)), ..*earlier };
    // The fair share depends on this cluster's totals too, which depend on that.
    for _ in 0..2 {
        let terms = others.terms(pool.settings.method, &own);
        pool.terms = Some(terms);
        let claims = pool.claims(&reaches, now);
        own.totals = Totals::of(&claims, &terms);
        own.ladder = total_of(&claims.iter().map(|claim| terms.ladder(claim)).collect::<Vec<_>>());
    }
    pool.budget = others.budget(&own, pool.budget);
    tenant.has_budget |= !others.has_gap && own.held != Amounts::default();
    Some(Record { held: others.to_hold(&own, pool.budget, pool.in_use()), ..own })
}
