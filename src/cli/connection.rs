//! Which cluster a command talks to.

use std::path::PathBuf;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::admin::Installation;
use crate::cluster::with_timeouts;

#[derive(clap::Args, Default)]
pub struct Access {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long)]
    pub context: Option<String>,
}

impl Access {
    /// The cluster in a kubeconfig file, or else the usual one.
    pub async fn config(&self) -> anyhow::Result<kube::Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        match &self.kubeconfig {
            Some(path) => async { kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await }
                .await
                .with_context(|| format!("--kubeconfig {}", path.display())),
            None if options.context.is_some() => kube::Config::from_kubeconfig(&options).await.context("--context"),
            None => kube::Config::infer().await.context("no cluster to talk to: give --kubeconfig"),
        }
    }
}

// The flags of a command that acts on an installation.
#[derive(clap::Args)]
pub struct Connection {
    /// The namespace of Plimsoll's own objects [default: where it is installed]
    #[arg(long, short, value_parser = super::namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    access: Access,
}

impl Connection {
    pub async fn installation(self) -> anyhow::Result<Installation> {
        Installation::find(self.access.config().await?, self.namespace).await
    }
}

// The flags of a command that reads a user's own objects.
#[derive(clap::Args)]
pub struct Scope {
    /// The namespace [default: the context's]
    #[arg(long, short, value_parser = super::namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    access: Access,
}

impl Scope {
    /// A client, and the namespace.
    pub async fn connect(&self) -> anyhow::Result<(kube::Client, String)> {
        let config = with_timeouts(self.access.config().await?);
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        Ok((config.try_into()?, namespace))
    }
}
