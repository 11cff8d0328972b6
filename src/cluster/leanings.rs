//! Where running pods draw newcomers to, and where they keep them from.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use rustc_hash::FxHashMap;

use crate::api::{Door, Leaning, PodSummary};
use crate::units::ArcStr;

/// How many pods on each node have some leaning.
type Holders = FxHashMap<ArcStr, i32>;

/// The leanings of the pods that have nodes. Nearly all are confined to one namespace, and are filed under it.
#[derive(Debug, Default)]
pub(super) struct Leanings(FxHashMap<Option<ArcStr>, FxHashMap<Leaning, Holders>>);

impl Leanings {
    pub(super) fn add(&mut self, pod: &PodSummary) {
        self.count(pod, 1);
    }

    pub(super) fn remove(&mut self, pod: &PodSummary) {
        self.count(pod, -1);
    }

    fn count(&mut self, pod: &PodSummary, change: i32) {
        let (Some(node), Some(leanings)) = (&pod.node, &pod.leanings) else { return };
        for leaning in leanings.iter() {
            let namespace = leaning.only_namespace().cloned();
            let filed = self.0.entry(namespace.clone()).or_default();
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
                self.0.remove(&namespace);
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
        let filed = [Some(namespace.into()), None].into_iter().filter_map(|namespace| self.0.get(&namespace)).flatten();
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

    fn resident(node: Option<&str>, affinity: Value) -> PodSummary {
        let spec = json!({"nodeName": node, "affinity": affinity, "containers": []});
        PodSummary::of(&from_value(json!({"metadata": {"namespace": "shop"}, "spec": spec})).unwrap())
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
        pods.iter().for_each(|pod| leanings.add(pod));
        assert_eq!((sums(&leanings, "shop", "web"), sums(&leanings, "shop", "db")), ([20, 17, 1], [0; 3]));
        leanings.remove(&pods[0]);
        assert_eq!(sums(&leanings, "shop", "web"), [10, 7, 1]);
        pods[1..].iter().for_each(|pod| leanings.remove(pod));
        assert!(leanings.0.is_empty());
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
            leanings.add(&resident(Some("a"), json!({"podAffinity": {REQUIRED: [term]}})));
            assert_eq!(["shop", "bank", "mail"].map(|it| sums(&leanings, it, "web")[0]), expected, "{scope}");
        }
    }
}
