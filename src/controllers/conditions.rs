//! Conditions, the writing of a status, and the Events that announce its changes.

use std::fmt::Debug;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::Api;
use kube::api::Patch;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::cluster::{Announcer, Cluster, as_plimsoll, promptly};

/// The one condition for which true is the unwelcome state. It has the HPA's name and meaning.
pub const SCALING_LIMITED: &str = "ScalingLimited";

/// A condition without its bookkeeping.
#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub type_: &'static str,
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

/// The condition for a finding. Its time changes only with its status.
pub fn updated(earlier: &[Condition], generation: Option<i64>, finding: Finding) -> Condition {
    let status = if finding.holds { "True" } else { "False" }.to_owned();
    let unchanged = earlier.iter().find(|earlier| earlier.type_ == finding.type_ && earlier.status == status);
    Condition {
        type_: finding.type_.to_owned(),
        last_transition_time: unchanged.map_or(Time(jiff::Timestamp::now()), |c| c.last_transition_time.clone()),
        status,
        reason: finding.reason.to_owned(),
        message: finding.message,
        observed_generation: generation,
    }
}

/// Replaces the status of this very object, as long as this replica leads. Then it announces what is new in `conditions`,
/// which are the earlier ones and the present ones.
pub async fn write<K: Clone + DeserializeOwned + Debug>(
    cluster: &Cluster,
    api: &Api<K>,
    about: &ObjectReference,
    status: &impl Serialize,
    [earlier, now]: [&[Condition]; 2],
) -> anyhow::Result<()> {
    anyhow::ensure!(cluster.leadership.is_leading(), "this replica no longer leads");
    // Merging leaves out the fields that are null.
    let mut present = json!({});
    json_patch::merge(&mut present, &json!(status));
    let is_same = json!({"op": "test", "path": "/metadata/uid", "value": about.uid});
    let patch = Patch::Json::<()>(serde_json::from_value(
        json!([is_same, {"op": "add", "path": "/status", "value": present}]),
    )?);
    promptly(api.patch_status(about.name.as_deref().unwrap_or_default(), &as_plimsoll(), &patch)).await?;
    announce(&cluster.announcer, about, earlier, now);
    Ok(())
}

/// Writes an Event for each condition whose reason has changed. Limits come and go, so they get none.
fn announce(announcer: &Announcer, about: &ObjectReference, earlier: &[Condition], now: &[Condition]) {
    let is_news = |now: &&Condition| !earlier.iter().any(|was| was.type_ == now.type_ && was.reason == now.reason);
    for now in now.iter().filter(is_news).filter(|now| now.type_ != SCALING_LIMITED) {
        match now.status.as_str() {
            "True" => announcer.normal(about.clone(), &now.reason, &now.message),
            _ => announcer.warning(about.clone(), &now.reason, &now.message),
        }
    }
}
