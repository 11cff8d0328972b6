//! `plimsoll top`.

use std::fmt::Debug;
use std::io::IsTerminal;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::core::PartialObjectMeta;
use kube::{Api, Client, ResourceExt};
use rustc_hash::FxHashSet;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::connection::Scope;
use super::format::Formatting;
use super::{Output, duration, print};
use crate::admin::asking::ask;
use crate::api::review::{About, NodeRow, UsageReviewSpec};
use crate::cluster::list_with;
use crate::report::{Grid, live};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    #[value(aliases = ["node", "no"])]
    Nodes,
    #[value(alias = "workload")]
    Workloads,
    #[value(alias = "tenant")]
    Tenants,
    #[value(alias = "target")]
    Targets,
}

#[derive(clap::Args)]
pub struct Top {
    /// What to list
    kind: Kind,
    #[command(flatten)]
    scope: Scope,
    /// List the workloads or targets of every namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Only objects with these labels, like app=web. For workloads they are those of the pods
    #[arg(long, short = 'l', value_name = "LABELS")]
    selector: Option<String>,
    /// Print it again and again, until interrupted
    #[arg(long, short)]
    watch: bool,
    /// How long to wait between printings
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration, requires = "watch")]
    interval: Duration,
    #[command(flatten)]
    formatting: Formatting,
}

impl Top {
    pub async fn run(self) -> anyhow::Result<Output> {
        let (client, namespace) = self.scope.connect().await?;
        let namespace = (!self.all_namespaces).then_some(namespace);
        let mut text = self.once(&client, namespace.as_deref()).await?;
        if self.watch {
            let redraws = self.formatting.is_text() && std::io::stdout().is_terminal();
            while print(&if redraws { format!("{CLEAR_SCREEN}{text}") } else { text + self.formatting.separator() })? {
                tokio::time::sleep(self.interval).await;
                // A failover must not end the watch.
                text = self.once(&client, namespace.as_deref()).await.unwrap_or_else(|error| {
                    eprintln!("warning: {error:#}");
                    String::new()
                });
            }
            return Ok(Output::default());
        }
        Ok(text.into())
    }

    async fn list<K: Clone + DeserializeOwned + Debug, T>(
        &self,
        api: Api<K>,
        keep: fn(K) -> T,
    ) -> anyhow::Result<Vec<T>> {
        let params = ListParams { label_selector: self.selector.clone(), ..ListParams::default() };
        list_with(&api, params, |object| Some(keep(object))).await
    }

    fn shown<T: Serialize>(&self, rows: Vec<T>, grid: fn(&[T]) -> Grid) -> anyhow::Result<String> {
        if rows.is_empty() && self.formatting.is_text() {
            eprintln!("None found.");
            return Ok(String::new());
        }
        self.formatting.print(&rows, |is_wide| grid(&rows).text(is_wide))
    }

    async fn once(&self, client: &Client, namespace: Option<&str>) -> anyhow::Result<String> {
        fn within<K>(client: &Client, namespace: Option<&str>) -> Api<K>
        where
            K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
        {
            namespace.map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
        }
        match self.kind {
            Kind::Nodes => {
                let mut nodes: Vec<NodeRow> = ask(client, UsageReviewSpec::default()).await?;
                if self.selector.is_some() {
                    let names = self.list(Api::<PartialObjectMeta<Node>>::all(client.clone()), |node| node.name_any());
                    let names = FxHashSet::from_iter(names.await?);
                    nodes.retain(|node| names.contains(&node.name));
                }
                nodes.sort_by(|a, b| a.name.cmp(&b.name));
                self.shown(nodes, live::nodes)
            }
            Kind::Workloads => {
                let uids =
                    self.list(within::<PartialObjectMeta<Pod>>(client, namespace), |pod| pod.uid().unwrap_or_default());
                let pods = if self.selector.is_some() { Some(uids.await?) } else { None };
                let (about, namespace) = (About::Workloads, namespace.map(str::to_owned));
                self.shown(
                    ask(client, UsageReviewSpec { about, namespace, pods, ..Default::default() }).await?,
                    live::workloads,
                )
            }
            Kind::Tenants => self.shown(self.list(Api::all(client.clone()), |it| it).await?, live::tenants),
            Kind::Targets => self.shown(self.list(within(client, namespace), |it| it).await?, live::targets),
        }
    }
}
