//! What the state knows of `DeadlineJob`s: their Jobs and pods, what those have used, and the room for more.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use rustc_hash::FxHashMap;

use super::{Name, State};
use crate::api::job::{DeadlineJob, JobSummary, Membership, PodRun};
use crate::api::{Mode, PodSummary};
use crate::policy::deadlines::Gauge;
use crate::policy::deadlines::admission::Room;
use crate::policy::tenancy::Resource;
use crate::sources::kubelet::{Counters, memory_of};
use crate::units::Millicores;

/// When a job that has outlasted every expectation is taken to end.
const ANY_MOMENT: f64 = 30.0;

/// A Job can be deleted the moment that it ends, and must still be learned from.
const AFTERLIFE: Duration = Duration::from_secs(120);

/// What the controller says of a running Job.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Course {
    /// What each of its pods should request; `None` if nothing is known of that.
    pub need: Option<Millicores>,
    /// When it is expected to end.
    pub ends: jiff::Timestamp,
}

/// The objects, and the pods that name one. Unlike other pods, these are kept when they finish.
#[derive(Default)]
pub struct Jobs {
    /// By namespace and name.
    pub objects: BTreeMap<Name, Arc<DeadlineJob>>,
    /// The Jobs that they or CronJobs control.
    pub batch: BTreeMap<Name, JobSummary>,
    /// By namespace and the Job's UID.
    pub courses: FxHashMap<Name, Course>,
    /// The same, and then by the pod's UID.
    pods: FxHashMap<Name, BTreeMap<String, (PodRun, Gauge)>>,
    job_of: FxHashMap<String, Name>,
    /// The Jobs that are still listed though they were deleted, by name and UID, oldest first.
    deleted: VecDeque<(Instant, Name, String)>,
}

impl Jobs {
    pub(super) fn set_job(&mut self, name: Name, job: Option<JobSummary>) {
        while let Some((_, name, uid)) = self.deleted.pop_front_if(|(at, ..)| at.elapsed() > AFTERLIFE) {
            self.batch.extract_if(&name..=&name, |_, job| job.uid == uid).for_each(drop);
        }
        match (job, self.batch.get(&name)) {
            (Some(job), _) => drop(self.batch.insert(name, job)),
            (None, Some(last)) if last.ending.is_some() => {
                self.deleted.push_back((Instant::now(), name, last.uid.clone()))
            }
            (None, _) => drop(self.batch.remove(&name)),
        }
    }

    pub(super) fn set_pod(&mut self, namespace: &str, uid: &str, pod: Option<&Pod>) {
        let member = pod.and_then(|pod| Some((pod, (namespace.to_owned(), Membership::of(pod)?.job_uid))));
        let earlier = self.job_of.remove(uid).and_then(|job| {
            let (_, gauge) = self.pods.get_mut(&job)?.remove(uid)?;
            self.pods.get(&job).is_some_and(BTreeMap::is_empty).then(|| self.pods.remove(&job));
            Some(gauge)
        });
        if let Some((pod, job)) = member {
            self.pods
                .entry(job.clone())
                .or_default()
                .insert(uid.to_owned(), (PodRun::of(pod), earlier.unwrap_or_default()));
            self.job_of.insert(uid.to_owned(), job);
        }
    }

    /// A namespace's Jobs, each with its name.
    pub fn batch_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = (&'a String, &'a JobSummary)> {
        let onwards = self.batch.range((namespace.to_owned(), String::new())..);
        onwards.take_while(move |((own, _), _)| own == namespace).map(|((_, name), job)| (name, job))
    }

    /// A Job's pods, each with its UID.
    pub fn pods_of(&self, job: &Name) -> impl Iterator<Item = (&String, &(PodRun, Gauge))> + Clone {
        self.pods.get(job).into_iter().flatten()
    }

    /// The object that a pod names, if it exists.
    pub fn object_of(&self, pod: &PodSummary) -> Option<&DeadlineJob> {
        self.objects.get(&(pod.namespace.to_string(), pod.job.as_ref()?.name.clone())).map(Arc::as_ref)
    }

    /// Whether a pod's size follows a deadline.
    pub fn paces(&self, pod: &PodSummary) -> bool {
        let is_enforced = |object: &DeadlineJob| object.spec.mode == Mode::Enforce;
        pod.is_paced() && self.object_of(pod).is_some_and(is_enforced)
    }

    /// The seconds until a pod is expected to end, if it is a job's. One without a course is about to get one, or to go.
    fn seconds_left(&self, pod: &PodSummary, now: jiff::Timestamp) -> Option<f64> {
        let left = self.course_of(pod).map(|course| course.ends.duration_since(now).as_secs_f64());
        let is_job = left.is_some() || pod.is_paced() || self.object_of(pod).is_some();
        is_job.then(|| left.filter(|left| *left > 0.0).unwrap_or(ANY_MOMENT))
    }

    /// The course of a pod's Job.
    pub fn course_of(&self, pod: &PodSummary) -> Option<Course> {
        self.courses.get(&(pod.namespace.to_string(), pod.job.as_ref()?.job_uid.clone())).copied()
    }
}

/// What one node has for jobs.
pub struct Berth {
    /// The node.
    pub node: String,
    /// Its CPU.
    pub room: Room,
    /// The memory that services leave, in thousandths of a byte.
    pub memory: u128,
    /// The part of that which jobs hold.
    pub memory_held: u128,
}

impl State {
    /// Takes the readings of the jobs' pods on a node from its kubelet's page.
    pub(super) fn gauge_jobs(&mut self, node: &str, counters: &Counters, page: &str) {
        let Some(id) = self.engine.node_id(node).filter(|_| !self.jobs.pods.is_empty()) else { return };
        let (idle, most) = (f64::from(self.engine.idle(id).unwrap_or(0.0)) / 1000.0, self.engine.allocatable(id));
        for uid in self.residents.get(node).into_iter().flatten() {
            let kept =
                self.jobs.job_of.get(uid.as_str()).and_then(|job| self.jobs.pods.get_mut(job)?.get_mut(uid.as_str()));
            let Some((pod, (PodRun { started: Some(started), .. }, gauge))) = self.pods.get(uid).zip(kept) else {
                continue;
            };
            let name = (pod.namespace.clone(), pod.name.clone());
            if let Some(meter) = counters.meter(&name) {
                let seconds = (meter.at.0 as f64 - started.as_millisecond() as f64) / 1000.0;
                let offered =
                    |rate: f64| (rate + idle).max(pod.request.cores()).min(pod.limit.unwrap_or(most).min(most).cores());
                gauge.read(seconds, meter.used, offered);
            }
            gauge.read_memory(memory_of(page, &name).map(|bytes| bytes / f64::from(1 << 20)));
        }
    }

    /// Every node's room for jobs.
    pub fn berths(&mut self, now: jiff::Timestamp) -> Vec<Berth> {
        let mut berths = Vec::new();
        for (node, door) in &self.doors {
            let Some(id) = self.engine.node_id(node) else { continue };
            let room = Room { free: self.engine.room_for_jobs(id), held: Vec::new() };
            let mut berth = Berth { node: node.clone(), room, memory: door.memory, memory_held: 0 };
            for pod in self.pods_on(node) {
                match self.jobs.seconds_left(pod, now) {
                    Some(left) => {
                        berth.room.held.push((left, pod.held));
                        berth.memory_held += pod.memory;
                    }
                    None => berth.memory = berth.memory.saturating_sub(pod.memory),
                }
            }
            berths.push(berth);
        }
        berths
    }

    /// The CPU that a namespace's tenant has for one more job, now and as its other jobs end; `None` without a tenant.
    pub fn tenant_room(&self, namespace: &str, now: jiff::Timestamp) -> Option<Room> {
        let pool = &self.tenants.enforcing(namespace)?.pool;
        let left = |resource| Some(pool.budget.bound(resource)?.saturating_sub(pool.committed()[resource]));
        let free = [Resource::CpuReservation, Resource::CpuLimit].into_iter().filter_map(left).min()?;
        let placed = pool.uids().filter_map(|uid| self.pods.get(uid.as_str())).filter(|pod| pod.node.is_some());
        let held = placed.filter_map(|pod| Some((self.jobs.seconds_left(pod, now)?, pod.baseline)));
        // Its limit lies just above its request.
        Some(Room { free: Millicores::saturating(free.saturating_sub(1)), held: held.collect() })
    }

    /// Sets or ends a Job's course, and has its pods resized if that calls for it.
    pub fn set_course(&mut self, job: &Name, course: Option<Course>) {
        let earlier = match course {
            Some(course) => self.jobs.courses.insert(job.clone(), course),
            None => self.jobs.courses.remove(job),
        };
        if earlier.map(|it| it.need) != course.map(|it| it.need) {
            let uids: Vec<String> = self.jobs.pods_of(job).map(|(uid, _)| uid.clone()).collect();
            uids.iter().for_each(|uid| self.update_conduct(uid));
        }
    }
}
