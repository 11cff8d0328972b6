//! The memory that a job's containers get.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::{RunStatus, Template};
use crate::api::resources::set_amount;
use crate::api::{bytes, memory_in, memory_of, named_containers, named_containers_mut};
use crate::units::{binary_bytes, parse_thousandths};

/// No container is lowered to less, and one that states no memory is taken to have had this much.
const LEAST_MEMORY: u64 = 32 << 20;

/// Quantities of memory, by container.
pub type Memories = BTreeMap<String, String>;

/// The most that a container may use, or else what it requests.
fn memory_stated(resources: &Option<ResourceRequirements>) -> u64 {
    bytes(resources.as_ref().and_then(|it| memory_in(&it.limits).max(memory_in(&it.requests))).unwrap_or(0))
}

fn given(memories: &Memories, container: &str, written: u64) -> u64 {
    memories.get(container).and_then(|it| parse_thousandths(it).ok()).map_or(written, bytes)
}

impl Template {
    fn memories(&self) -> impl Iterator<Item = (&String, u64, bool)> {
        let containers = self.pod.spec.iter().flat_map(named_containers);
        containers.map(|(container, lasting)| (&container.name, memory_stated(&container.resources), lasting))
    }

    /// The most memory that its pods are written to have, in bytes.
    pub fn memory(&self) -> u64 {
        self.memory_with(&Memories::new())
    }

    /// The same with these figures.
    pub fn memory_with(&self, memories: &Memories) -> u64 {
        self.memories().filter(|(.., lasting)| *lasting).map(|(name, written, _)| given(memories, name, written)).sum()
    }

    /// What each pod requests with these figures, in thousandths of a byte.
    pub fn memory_request(&self, memories: &Memories) -> u128 {
        let mut pod = self.pod.clone();
        pod.spec.iter_mut().for_each(|spec| set_memories(spec, memories));
        memory_of(&pod)
    }

    /// The most bytes that a container can be given.
    pub fn most_memory(&self, largest_node: u64) -> u64 {
        (largest_node / 10 * 9).min(self.allowed_memory.unwrap_or(u64::MAX)) >> 20 << 20
    }

    /// Gives a pod this many bytes in all, by changing the container that has most.
    pub fn with_memory(&self, total: u64) -> Memories {
        let largest = self.memories().filter(|(.., lasting)| *lasting).max_by_key(|(_, memory, _)| *memory);
        let changed = |(name, own, _): (&String, u64, bool)| {
            (name.clone(), binary_bytes(total.saturating_sub(self.memory() - own).max(LEAST_MEMORY)))
        };
        largest.map(changed).into_iter().collect()
    }

    /// The figures for the run after one that was killed for memory: twice what that container had or was seen to use,
    /// and no less than it was written with. `None` if it cannot have more.
    pub fn after_kill(&self, killed: &RunStatus, largest_node: u64) -> Option<Memories> {
        let (name, written, _) = self.memories().find(|(name, ..)| Some(*name) == killed.killed_for_memory.as_ref())?;
        let had = given(&killed.memory, name, written);
        let seen = (killed.readings.peak_memory.unwrap_or(0.0) * f64::from(1 << 20)) as u64;
        let more = (2 * had.max(seen).max(LEAST_MEMORY)).max(written).min(self.most_memory(largest_node));
        let mut memories = killed.memory.clone();
        memories.insert(name.clone(), binary_bytes(more));
        (more > had).then_some(memories)
    }
}

/// A limit is set only where there was one.
pub(super) fn set_memories(spec: &mut PodSpec, memories: &Memories) {
    for container in named_containers_mut(spec) {
        let Some(memory) = memories.get(&container.name).map(|it| Quantity(it.clone())) else { continue };
        let resources = container.resources.get_or_insert_default();
        if memory_in(&resources.limits).is_some() {
            set_amount(&mut resources.limits, "memory", Some(memory.clone()));
        }
        set_amount(&mut resources.requests, "memory", Some(memory));
    }
}
