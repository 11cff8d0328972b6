//! Names that are stored once, however many pods and indexes have them.

use std::sync::LazyLock;

pub use arcstr::ArcStr;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

/// A pod's namespace and name.
pub type PodName = (ArcStr, ArcStr);

static NAMES: LazyLock<Mutex<Names>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Names {
    all: FxHashSet<ArcStr>,
    /// How many more are added before those that nothing else holds are dropped.
    until_sweep: usize,
}

/// The one copy of a name.
pub fn shared(name: &str) -> ArcStr {
    let Names { all, until_sweep } = &mut *NAMES.lock();
    if let Some(known) = all.get(name) {
        return known.clone();
    }
    *until_sweep = until_sweep.checked_sub(1).unwrap_or_else(|| {
        all.retain(|name| ArcStr::strong_count(name) > Some(1));
        all.len() / 8 + 1024
    });
    let name = ArcStr::from(name);
    all.insert(name.clone());
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_shared_while_it_is_held_and_dropped_afterwards() {
        let held = shared("held");
        (0..50_000).for_each(|number| drop(shared(&number.to_string())));
        assert!(ArcStr::ptr_eq(&held, &shared("held")) && !NAMES.lock().all.contains("7"));
    }
}
