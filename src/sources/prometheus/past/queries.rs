//! The PromQL for a cluster's past, over the series of cAdvisor and kube-state-metrics.
//!
//! Each takes the greatest of a container's or an object's series before any sum. Paired servers, and the old and new
//! series of a restarted container, would otherwise count twice.

use std::time::Duration;

use anyhow::{Context, ensure};
use promql_parser::parser::Expr;

/// A slope needs two samples, and servers scrape as seldom as once a minute.
const SHORTEST_RANGE: Duration = Duration::from_secs(240);
const POD: &str = "namespace, pod";
const CONTAINER: &str = "namespace, pod, container";
/// cAdvisor also has a series for each whole pod, and one for its sandbox.
const REAL_CONTAINERS: &str = r#"container!="", container!="POD""#;

/// The label matchers that pick one cluster's series.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Match(String);

impl std::str::FromStr for Match {
    type Err = anyhow::Error;
    fn from_str(text: &str) -> anyhow::Result<Self> {
        let inner = text.trim().strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text.trim());
        let advice = r#"write label matchers, like cluster="prod""#;
        let parsed = promql_parser::parser::parse(&format!(r#"up{{job!="", {inner}}}"#)).ok().context(advice)?;
        ensure!(matches!(&parsed, Expr::VectorSelector(it) if it.matchers.or_matchers.is_empty()), advice);
        Ok(Self(inner.to_owned()))
    }
}

impl TryFrom<String> for Match {
    type Error = anyhow::Error;
    fn try_from(text: String) -> anyhow::Result<Self> {
        text.parse()
    }
}

/// The queries for one page.
pub(super) struct Queries<'a> {
    pub cluster: &'a Match,
    pub step: Duration,
    /// The page's length. Facts are those seen at any time in it.
    pub span: Duration,
}

impl Queries<'_> {
    fn series(&self, name: &str, matchers: &str) -> String {
        let all = [matchers, &self.cluster.0].into_iter().filter(|it| !it.is_empty());
        format!("{name}{{{}}}", all.collect::<Vec<_>>().join(", "))
    }

    fn seen(&self, name: &str, matchers: &str, by: &str) -> String {
        let range = (self.span + SHORTEST_RANGE).as_millis();
        format!("max by ({by}) (max_over_time({}[{range}ms]))", self.series(name, matchers))
    }

    /// Cores. `rate` spreads what it saw over its whole range, and so falls short beside a gap or a restart. A slope does
    /// not, but only `rate` allows for a counter's reset.
    pub fn usage(&self) -> String {
        let counters = self.series("container_cpu_usage_seconds_total", REAL_CONTAINERS);
        let range = format!("{counters}[{}ms]", self.step.max(SHORTEST_RANGE).as_millis());
        format!("sum by ({POD}) (max by ({CONTAINER}) (deriv({range}) unless resets({range}) > 0 or rate({range})))")
    }

    pub fn running(&self) -> String {
        format!("max by ({POD}) ({}) == 1", self.series("kube_pod_status_phase", r#"phase="Running""#))
    }

    pub fn nodes(&self) -> String {
        let allocatable = self.series("kube_node_status_allocatable", r#"resource=~"cpu|memory|pods""#);
        format!("max by (cluster, node, resource) ({allocatable})")
    }

    fn sidecars(&self) -> String {
        self.seen("kube_pod_init_container_info", r#"restart_policy="Always""#, CONTAINER)
    }

    /// The `requests` or `limits` of each init container, and of each container that lasts.
    fn amounts(&self, kind: &str, resource: &str) -> (String, String) {
        let [init, own] = ["init_container", "container"].map(|of| {
            self.seen(&format!("kube_pod_{of}_resource_{kind}"), &format!(r#"resource="{resource}""#), CONTAINER)
        });
        let lasting = format!("{own} or {init} and {}", self.sidecars());
        (init, lasting)
    }

    pub fn requests(&self, resource: &str) -> String {
        let (init, lasting) = self.amounts("requests", resource);
        format!("max by ({POD}) (sum by ({POD}) ({lasting}) or {init})")
    }

    /// A pod has a limit only if each of its lasting containers has.
    pub fn limits(&self) -> String {
        let (_, limits) = self.amounts("limits", "cpu");
        let containers = format!("{} or {}", self.seen("kube_pod_container_info", "", CONTAINER), self.sidecars());
        format!("sum by ({POD}) ({limits}) and count by ({POD}) ({limits}) == count by ({POD}) ({containers})")
    }

    pub fn memory_used(&self) -> String {
        format!("sum by ({POD}) ({})", self.seen("container_memory_working_set_bytes", REAL_CONTAINERS, CONTAINER))
    }

    /// The controllers of each `pod`, `replicaset` or `job`, whose name is in the label `named_by`.
    pub fn owners(&self, kind: &str, named_by: &str) -> String {
        let by = format!("namespace, {named_by}, owner_kind, owner_name");
        self.seen(&format!("kube_{kind}_owner"), r#"owner_is_controller="true""#, &by)
    }

    /// What is scaled by CPU utilisation.
    pub fn hpas(&self) -> String {
        let (hpa, by_cpu) =
            ("namespace, horizontalpodautoscaler", r#"metric_name="cpu", metric_target_type="utilization""#);
        let targets = self.seen(
            "kube_horizontalpodautoscaler_info",
            "",
            &format!("{hpa}, scaletargetref_kind, scaletargetref_name"),
        );
        format!(
            "{targets} and on ({hpa}) {}",
            self.seen("kube_horizontalpodautoscaler_spec_target_metric", by_cpu, hpa)
        )
    }

    /// What a VPA resizes. Since kube-state-metrics 2.9 this is a custom resource's metric, which has a prefix.
    pub fn vpas(&self) -> String {
        let active = |prefix: &str| {
            let name = format!("kube_{prefix}verticalpodautoscaler_spec_updatepolicy_updatemode");
            self.seen(&name, r#"update_mode!="Off""#, "namespace, target_kind, target_name") + " == 1"
        };
        format!("{} or {}", active(""), active("customresource_"))
    }
}
