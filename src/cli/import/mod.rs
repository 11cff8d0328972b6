//! `plimsoll import hpa`. It prints YAML, and changes nothing.

mod conversion;
mod origin;

use std::path::PathBuf;

use anyhow::Context;

use crate::api::target::ScalingMode;

#[derive(clap::Subcommand)]
pub enum Import {
    /// Print a ScalingTarget for an HPA, or with --keep the same HPA in a form that is safe to pack
    Hpa(Hpa),
}

#[derive(clap::Args)]
pub struct Hpa {
    /// The HPA's name [default: every HPA of the namespace or the files]
    name: Option<String>,
    /// Read these YAML or JSON files, or - for standard input, and not a cluster
    #[arg(long, short, value_name = "FILE", conflicts_with_all = ["kubeconfig", "context"])]
    filename: Vec<PathBuf>,
    /// The HPA's namespace [default: the context's, or any in the files]
    #[arg(long, short, value_parser = super::namespace)]
    namespace: Option<String>,
    /// Convert the HPAs of every namespace
    #[arg(long, short = 'A', conflicts_with_all = ["name", "namespace"])]
    all_namespaces: bool,
    /// Only the cluster's HPAs with these labels, like app=web
    #[arg(long, short = 'l', value_name = "LABELS", conflicts_with_all = ["name", "filename"])]
    selector: Option<String>,
    /// The mode of the ScalingTarget
    #[arg(long, default_value = "observe", ignore_case = true)]
    mode: ScalingMode,
    /// Print the HPA itself, with each CPU utilisation target as the equal AverageValue
    #[arg(long, conflicts_with = "mode")]
    keep: bool,
    #[command(flatten)]
    access: super::Access,
    #[command(flatten)]
    formatting: super::format::Formatting,
}

impl Import {
    pub fn run(self) -> anyhow::Result<String> {
        let Self::Hpa(options) = self;
        let found = if options.filename.is_empty() {
            super::block_on(origin::cluster(&options))?
        } else {
            origin::files(&options)?
        };
        let (mut documents, is_one) = (Vec::new(), found.len() == 1);
        let convert = |origin::Found { hpa, pods }| {
            if options.keep { conversion::kept(&hpa, &pods) } else { conversion::target(&hpa, options.mode) }
        };
        for (name, found) in found {
            match found.and_then(convert).with_context(|| format!("the HPA {name}")) {
                Ok((document, warning)) => {
                    warning.into_iter().for_each(|warning| eprintln!("warning: the HPA {name} {warning}"));
                    documents.push(document);
                }
                Err(error) if !is_one => eprintln!("warning: skipped {error:#}"),
                Err(error) => return Err(error),
            }
        }
        anyhow::ensure!(!documents.is_empty(), "no HPA could be converted");
        if options.formatting.is_json() {
            let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": documents});
            return options.formatting.print(&list, |_| String::new());
        }
        super::yaml(&documents)
    }
}
