//! The `DeadlineJob` controller.
//!
//! Each object has a `session` and a `brief` of what is predicted for it. `admitting` decides when and at what size its
//! Job starts, `jobs` makes that, `following` and `pacing` keep it on time, and `profiles` keeps what it taught. Every decision is in
//! the status before it is acted on, so a new leader carries on from there.

mod admitting;
mod brief;
mod following;
mod jobs;
mod pacing;
mod profiles;
mod recurring;
mod session;
mod wording;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use session::Session;

use crate::cluster::Cluster;
use crate::policy::deadlines::Queue;
use crate::telemetry::Task;

const AT_ONCE: usize = 8;

/// Runs for ever. `interval` is how often kubelets are read.
pub async fn run(cluster: Arc<Cluster>, queue: Queue, interval: Duration) {
    let (cluster, mut sessions) = (cluster.as_ref(), BTreeMap::<String, Session>::new());
    cluster.state().jobs.courses.clear();
    let mut knows_courses = false;
    loop {
        let timer = cluster.metrics.time(Task::Jobs);
        let objects = Vec::from_iter(cluster.state().jobs.objects.values().filter(|it| !session::is_over(it)).cloned());
        let mut earlier = std::mem::take(&mut sessions);
        for object in objects {
            let uid = object.uid().unwrap_or_default();
            let session = sessions
                .entry(uid.clone())
                .or_insert_with(|| earlier.remove(&uid).unwrap_or_else(|| Session::new(object.clone(), interval)));
            session.set_object(object);
        }
        for (job, _) in earlier.values().flat_map(Session::open_runs) {
            cluster.state().set_course(&job, None);
        }
        futures::stream::iter(sessions.values_mut()).for_each_concurrent(AT_ONCE, |it| it.prepare(cluster)).await;
        // The room for new jobs depends on when the running ones end, which the first round works out.
        if std::mem::replace(&mut knows_courses, true) {
            admitting::admit(cluster, queue, sessions.values_mut().collect());
        }
        futures::stream::iter(sessions.values_mut()).for_each_concurrent(AT_ONCE, |it| it.act(cluster)).await;
        drop(timer);
        tokio::time::sleep(interval.min(Duration::from_millis(500))).await;
    }
}

fn seconds_between(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64()
}

/// Whole seconds. A prediction can be absurdly long, and is then shown as a century.
fn rounded(seconds: f64) -> SignedDuration {
    SignedDuration::from_secs(seconds.clamp(0.0, 3.2e9).round() as i64)
}

/// A length of time as people read it.
fn length(seconds: f64) -> String {
    format!("{:#}", rounded(seconds))
}

/// A later moment, to the second, as the API server keeps it.
fn after(moment: Timestamp, seconds: f64) -> Timestamp {
    Timestamp::from_second(moment.as_second() + rounded(seconds).as_secs()).unwrap_or(Timestamp::MAX)
}
