//! Where running pods draw newcomers to, and where they keep them from.

use std::collections::BTreeMap;

use internment::ArcIntern;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use rustc_hash::FxHashMap;

use crate::api::{Door, Leaning};
use crate::units::{ArcStr, shared};

/// How many pods on each node have some leaning.
type Holders = FxHashMap<ArcStr, i32>;

#[derive(Debug)]
struct Resident {
    node: ArcStr,
    leanings: Box<[ArcIntern<Leaning>]>,
}

/// The leanings of the pods that have nodes.
#[derive(Debug, Default)]
pub(super) struct Leanings {
    /// Each pod that has any, by UID.
    pods: FxHashMap<ArcStr, Resident>,
    /// Nearly all are confined to one namespace, and are filed under it.
    by_namespace: FxHashMap<Option<ArcStr>, FxHashMap<ArcIntern<Leaning>, Holders>>,
}

impl Leanings {
    /// A pod as it is now; `None` once it has ended.
    pub(super) fn set_pod(&mut self, uid: &str, pod: Option<&Pod>) {
        if let Some(earlier) = self.pods.remove(uid) {
            self.count(&earlier.node, &earlier.leanings, -1);
        }
        if let Some(pod) = pod
            && let Some(node) = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref())
            && let leanings = Leaning::all_of(pod)
            && !leanings.is_empty()
        {
            let node = shared(node);
            self.count(&node, &leanings, 1);
            self.pods.insert(shared(uid), Resident { node, leanings: leanings.into() });
        }
    }

    fn count(&mut self, node: &ArcStr, leanings: &[ArcIntern<Leaning>], change: i32) {
        for leaning in leanings {
            let namespace = leaning.only_namespace().cloned();
            let filed = self.by_namespace.entry(namespace.clone()).or_default();
            let holders = filed.entry(leaning.clone()).or_default();
            let count = holders.entry(node.clone()).or_default();
            *count += change;
            if *count == 0 {
                holders.remove(node);
            }
            if holders.is_empty() {
                filed.remove(leaning);
            }
            if filed.is_empty() {
                self.by_namespace.remove(&namespace);
            }
        }
    }

    pub(super) fn welcome_for<'a>(
        &'a self,
        pod: &Pod,
        namespace_labels: &BTreeMap<String, String>,
        doors: &'a FxHashMap<String, Door>,
    ) -> Welcome<'a> {
        let (namespace, mut welcome) = (pod.metadata.namespace.as_deref().unwrap_or_default(), Welcome::default());
        let filed = [Some(namespace.into()), None]
            .into_iter()
            .filter_map(|namespace| self.by_namespace.get(&namespace))
            .flatten();
        for (leaning, holders) in filed.filter(|(it, _)| it.concerns(namespace, namespace_labels, pod.labels())) {
            let key = leaning.topology_key.as_str();
            let sums = welcome.0.entry(key).or_default();
            for (node, count) in holders {
                if let Some(value) = doors.get(node.as_str()).and_then(|door| door.labels().get(key)) {
                    *sums.entry(value).or_default() += i64::from(leaning.weight) * i64::from(*count);
                }
            }
        }
        welcome
    }
}

/// What the running pods add to one newcomer's scores, by node label and its value.
#[derive(Debug, Default)]
pub struct Welcome<'a>(FxHashMap<&'a str, FxHashMap<&'a str, i64>>);

impl Welcome<'_> {
    /// Whether no running pod cares where it goes.
    pub fn is_even(&self) -> bool {
        self.0.is_empty()
    }

    /// The sum for a node.
    pub fn at(&self, door: &Door) -> i64 {
        self.0.iter().filter_map(|(key, sums)| sums.get(door.labels().get(*key)?.as_str())).sum()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

    fn resident(node: Option<&str>, affinity: Value) -> Pod {
        let spec = json!({"nodeName": node, "affinity": affinity, "containers": []});
        from_value(json!({"metadata": {"namespace": "shop"}, "spec": spec})).unwrap()
    }

    /// It is about the pods of the app `web`.
    fn term(topology_key: &str) -> Value {
        json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": topology_key})
    }

    /// On the nodes `a` and `b`, which share a rack, and on `c`. Each namespace has its name as the label `name`.
    fn sums(leanings: &Leanings, namespace: &str, app: &str) -> [i64; 3] {
        let door = |(name, rack): (&str, &str)| {
            let node = json!({"metadata": {"labels": {"host": name, "rack": rack}}});
            (name.to_owned(), Door::of(&from_value(node).unwrap()))
        };
        let doors = FxHashMap::from_iter([("a", "1"), ("b", "1"), ("c", "2")].map(door));
        let pod = from_value(json!({"metadata": {"namespace": namespace, "labels": {"app": app}}})).unwrap();
        let welcome = leanings.welcome_for(&pod, &[("name".to_owned(), namespace.to_owned())].into(), &doors);
        ["a", "b", "c"].map(|node| welcome.at(&doors[node]))
    }

    #[test]
    fn weights_add_up_over_a_topology_and_leave_with_their_pods() {
        let near = json!({"podAffinity": {PREFERRED: [{"weight": 10, "podAffinityTerm": term("rack")}]}});
        let apart = json!({"podAntiAffinity": {PREFERRED: [{"weight": 3, "podAffinityTerm": term("host")}]}});
        let pods = [
            resident(Some("a"), near.clone()),
            resident(Some("a"), near.clone()),
            resident(None, near),
            resident(Some("b"), apart),
            resident(Some("c"), json!({"podAffinity": {REQUIRED: [term("host")]}})),
            resident(Some("c"), json!({"podAntiAffinity": {REQUIRED: [term("host")]}})),
        ];
        let mut leanings = Leanings::default();
        // A pod is reported again at each change.
        for (uid, pod) in pods.iter().enumerate().cycle().take(2 * pods.len()) {
            leanings.set_pod(&uid.to_string(), Some(pod));
        }
        assert_eq!((sums(&leanings, "shop", "web"), sums(&leanings, "shop", "db")), ([20, 17, 1], [0; 3]));
        leanings.set_pod("0", None);
        assert_eq!(sums(&leanings, "shop", "web"), [10, 7, 1]);
        (1..pods.len()).for_each(|uid| leanings.set_pod(&uid.to_string(), None));
        assert!(leanings.pods.is_empty() && leanings.by_namespace.is_empty());
    }

    #[test]
    fn a_term_reaches_the_namespaces_that_it_names_or_selects_or_else_its_own() {
        for (scope, expected) in [
            (json!({}), [1, 0, 0]),
            (json!({"namespaces": ["bank"]}), [0, 1, 0]),
            (json!({"namespaces": ["bank"], "namespaceSelector": {"matchLabels": {"name": "mail"}}}), [0, 1, 1]),
            (json!({"namespaceSelector": {}}), [1, 1, 1]),
            (json!({"labelSelector": null}), [0, 0, 0]),
        ] {
            let (mut term, mut leanings) = (term("host"), Leanings::default());
            json_patch::merge(&mut term, &scope);
            leanings.set_pod("0", Some(&resident(Some("a"), json!({"podAffinity": {REQUIRED: [term]}}))));
            assert_eq!(["shop", "bank", "mail"].map(|it| sums(&leanings, it, "web")[0]), expected, "{scope}");
        }
    }
}
