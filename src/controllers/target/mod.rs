//! The `ScalingTarget` controller.
//!
//! Each target has a task of its own, so that a slow source harms no other. Under one spec it is a `session`, which
//! reads `signals` and `triggers`, asks its scaler, and hands the count to the `actuator`, if `authority` allows.

mod actuator;
mod assist;
mod authority;
mod cpu;
pub mod push;
mod session;
mod signals;
mod status;
mod triggers;
mod wording;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use parking_lot::Mutex;
use session::Session;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use crate::api::target::ScalingTarget;
use crate::cluster::checkpoint::Models;
use crate::cluster::{Cluster, Name};
use crate::policy::scaling::Pace;
use crate::sources::Catalogue;
use crate::sources::probe::Prober;

/// Changes that come faster than this are handled together.
const BATCHING: Duration = Duration::from_millis(100);

/// How targets are scaled.
#[derive(Debug)]
pub struct Settings {
    /// How often each is read.
    pub pace: Pace,
    /// What they may read.
    pub sources: Arc<Catalogue>,
    /// How often each kubelet is read.
    pub scrape_interval: Duration,
    /// How long a pod's usage counts as fresh.
    pub stale_after: Duration,
}

impl Settings {
    /// How long a source has to answer.
    fn timeout(&self) -> Duration {
        (self.pace.0 * 2 / 3).clamp(Duration::from_secs(1), Duration::from_secs(10))
    }
}

/// What all targets share.
pub struct Targets {
    cluster: Arc<Cluster>,
    settings: Settings,
    prober: Prober,
    /// The models of targets that have no session yet.
    recalled: Mutex<Models>,
    sessions: Mutex<BTreeMap<Name, Arc<Session>>>,
    figure_writes: Mutex<status::FigureWrites>,
}

struct Task {
    uid: Option<String>,
    object: watch::Sender<Arc<ScalingTarget>>,
    handle: AbortHandle,
}

impl Targets {
    /// A controller that has learned nothing.
    pub fn new(cluster: Arc<Cluster>, settings: Settings) -> anyhow::Result<Arc<Self>> {
        let prober = Prober::new(settings.timeout())?;
        let (recalled, sessions, figure_writes) = Default::default();
        Ok(Arc::new(Self { cluster, settings, prober, recalled, sessions, figure_writes }))
    }

    /// Prepares a run from these models. Nothing else is kept, because another leader may have acted since the last.
    pub fn start_from(&self, models: Models) {
        self.sessions.lock().clear();
        *self.recalled.lock() = models;
    }

    /// The sources that the administrator has named.
    pub fn sources(&self) -> &Arc<Catalogue> {
        &self.settings.sources
    }

    /// What has been learned of every target.
    pub fn models(&self) -> Models {
        let sessions = self.sessions.lock();
        let running = sessions.iter().map(|(name, session)| (name.clone(), session.scaler.lock().learned().clone()));
        self.recalled.lock().clone().into_iter().chain(running).collect()
    }

    /// Keeps one task for each target, for ever.
    pub async fn run(self: Arc<Self>) {
        self.cluster.synced().await;
        let (mut tasks, mut running) = (JoinSet::new(), BTreeMap::<Name, Task>::new());
        tasks.spawn(assist::restore_abandoned(self.cluster.clone(), self.settings.pace));
        let mut is_starting = true;
        loop {
            let objects = self.cluster.state().scaled.targets.clone();
            let is_gone = |name: &Name, task: &mut Task| {
                task.handle.is_finished() || objects.get(name).is_none_or(|object| object.metadata.uid != task.uid)
            };
            for (name, task) in running.extract_if(.., is_gone) {
                task.handle.abort();
                self.sessions.lock().remove(&name);
            }
            self.recalled.lock().retain(|name, _| objects.contains_key(name));
            for (name, object) in &objects {
                let task = running.entry(name.clone()).or_insert_with(|| {
                    let (sender, changes) = watch::channel(object.clone());
                    let follow = self.clone().follow(name.clone(), changes, !is_starting);
                    Task { uid: object.uid(), object: sender, handle: tasks.spawn(follow) }
                });
                if task.object.borrow().metadata.generation != object.metadata.generation {
                    task.object.send_replace(object.clone());
                }
            }
            status::count_troubles(&self.cluster.metrics, objects.values());
            while tasks.try_join_next().is_some() {}
            is_starting = false;
            tokio::time::sleep(BATCHING).await;
            tokio::time::timeout(self.settings.pace.0, self.cluster.scaling_changed.notified()).await.ok();
        }
    }

    /// Runs one session for each spec that a target has. The first is no news if it was there at start-up.
    async fn follow(self: Arc<Self>, name: Name, mut changes: watch::Receiver<Arc<ScalingTarget>>, mut is_news: bool) {
        loop {
            let object = changes.borrow_and_update().clone();
            let session = {
                let mut sessions = self.sessions.lock();
                let recalled = || self.recalled.lock().remove(&name).unwrap_or_default();
                let session = Session::new(&object, self.settings.pace, sessions.get(&name).map(Arc::as_ref), recalled);
                session.map(Arc::new).inspect(|session| drop(sessions.insert(name.clone(), session.clone())))
            };
            let work = async {
                match session {
                    Ok(session) => session.run(&self, std::mem::replace(&mut is_news, true)).await,
                    Err(error) => status::report_invalid(&self, &object, &error).await,
                }
            };
            tokio::select! {
                () = work => {}
                changed = changes.changed() => if changed.is_err() { return },
            }
        }
    }
}
