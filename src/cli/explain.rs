//! `plimsoll explain`.

use anyhow::{Context, anyhow};
use clap::ValueEnum;
use kube::Api;

use super::Output;
use super::connection::Scope;
use super::format::Formatting;
use crate::admin::asking::ask;
use crate::admin::statuses;
use crate::api::review::{About, UsageReviewSpec};
use crate::cluster::promptly;
use crate::report::live;

/// The exit code for something that waits, has failed or is beyond its budget.
const TROUBLED: u8 = 3;

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    #[value(aliases = ["pods", "po"])]
    Pod,
    #[value(aliases = ["nodes", "no"])]
    Node,
    #[value(aliases = ["targets", "scalingtarget"])]
    Target,
    #[value(aliases = ["tenants", "tenantcapacity"])]
    Tenant,
    #[value(aliases = ["jobs", "djob", "deadlinejob"])]
    Job,
}

#[derive(clap::Args)]
pub struct Explain {
    /// pod, node, target, tenant or job, or a kind and a name as in pod/web-1
    kind: String,
    /// Its name
    name: Option<String>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    formatting: Formatting,
}

impl Explain {
    pub async fn run(self) -> anyhow::Result<Output> {
        let (kind, name) = match &self.name {
            Some(name) => (self.kind.as_str(), name.as_str()),
            None => self.kind.split_once('/').context("give a kind and a name, as in `plimsoll explain pod web-1`")?,
        };
        let kind =
            Kind::from_str(kind, true).map_err(|_| anyhow!("{kind:?} is not pod, node, target, tenant or job"))?;
        let (client, namespace) = self.scope.connect().await?;
        let question = |about| UsageReviewSpec {
            about,
            namespace: Some(namespace.clone()),
            name: Some(name.to_owned()),
            ..UsageReviewSpec::default()
        };
        let explanation = match kind {
            Kind::Pod => ask(&client, question(About::Pod)).await?,
            Kind::Node => ask(&client, question(About::Node)).await?,
            Kind::Target => statuses::target(&promptly(Api::namespaced(client, &namespace).get(name)).await?),
            Kind::Tenant => statuses::tenant(&promptly(Api::all(client).get(name)).await?),
            Kind::Job => statuses::job(&promptly(Api::namespaced(client, &namespace).get(name)).await?),
        };
        let text = self.formatting.print(&explanation, |_| live::explanation(&explanation))?;
        Ok(Output { text, code: if explanation.troubled { TROUBLED } else { 0 } })
    }
}
