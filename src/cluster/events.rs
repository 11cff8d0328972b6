//! Kubernetes Events, written in the background so that no decision waits for one.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};
use tokio::sync::mpsc;

/// Events are a courtesy. Beyond this backlog they are dropped.
const BACKLOG: usize = 1024;
/// The API server refuses a longer note.
const MOST_NOTE_BYTES: usize = 1024;

/// A queue of Events, each with whether it may be repeated.
pub struct Announcer(mpsc::Sender<(Event, ObjectReference, bool)>);

impl Announcer {
    pub(super) fn start(client: kube::Client) -> Self {
        let (sender, mut queue) = mpsc::channel::<(Event, ObjectReference, bool)>(BACKLOG);
        let recorder = move || Recorder::new(client.clone(), "plimsoll".into());
        let of_pods = recorder();
        tokio::spawn(async move {
            while let Some((event, about, may_repeat)) = queue.recv().await {
                // A recorder folds Events into a series even if their notes differ. That suits a pod that is tried again
                // and again, but would hide the grounds of all but the first of a target's changes.
                let is_folded = may_repeat && about.kind.as_deref() == Some("Pod");
                let recorder = if is_folded { of_pods.clone() } else { recorder() };
                if let Err(error) = recorder.publish(&event, &about).await {
                    tracing::warn!(reason = event.reason, %error, "cannot write an Event");
                }
            }
        });
        Self(sender)
    }

    /// Reports a decision.
    pub fn normal(&self, about: ObjectReference, reason: &str, note: &str) {
        self.announce(EventType::Normal, about, reason, note, true);
    }

    /// Reports one that each of very many pods gets once. A recorder would keep 2 KiB of each for six minutes.
    pub fn once(&self, about: ObjectReference, reason: &str, note: &str) {
        self.announce(EventType::Normal, about, reason, note, false);
    }

    /// Reports something that a user may have to act on.
    pub fn warning(&self, about: ObjectReference, reason: &str, note: &str) {
        self.announce(EventType::Warning, about, reason, note, true);
    }

    fn announce(&self, type_: EventType, about: ObjectReference, reason: &str, note: &str, may_repeat: bool) {
        let note = Some(note[..note.floor_char_boundary(MOST_NOTE_BYTES)].to_owned());
        let event = Event { type_, reason: reason.to_owned(), note, action: "Report".to_owned(), secondary: None };
        if self.0.try_send((event, about, may_repeat)).is_err() {
            tracing::debug!(reason, "dropped an Event");
        }
    }
}

/// The reference by which an Event names a pod.
pub fn pod_reference(namespace: &str, name: &str, uid: &str) -> ObjectReference {
    let [api_version, kind, namespace, name, uid] = ["v1", "Pod", namespace, name, uid].map(|s| Some(s.to_owned()));
    ObjectReference { api_version, kind, namespace, name, uid, ..ObjectReference::default() }
}
