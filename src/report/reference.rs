//! The manual's generated pages.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::telemetry::Description;

const NOTICE: &str = "`make generate` writes this page.";

/// Every field of every kind, in Markdown.
pub fn api(definitions: &[CustomResourceDefinition]) -> String {
    let mut page = format!("# API reference\n\n{NOTICE} `kubectl explain` shows the same text.\n");
    for spec in definitions.iter().map(|definition| &definition.spec) {
        for version in &spec.versions {
            let schema = &json!(version.schema)["openAPIV3Schema"];
            let (kind, about) = (&spec.names.kind, cell(&schema["description"]));
            page += &format!("\n## {kind}\n\n`{}/{}`, scope {}. {about}\n\n", spec.group, version.name, spec.scope);
            page += "| Field | Type | Default | Meaning |\n|---|---|---|---|\n";
            add_fields(&mut page, "", schema);
        }
    }
    page
}

fn cell(text: &Value) -> String {
    Vec::from_iter(text.as_str().unwrap_or_default().split_whitespace()).join(" ").replace('|', "\\|")
}

fn type_of(schema: &Value) -> String {
    match (schema["enum"].as_array(), schema["type"].as_str()) {
        (Some(values), _) => {
            Vec::from_iter(values.iter().filter_map(|it| Some(format!("`{}`", it.as_str()?)))).join(", ")
        }
        (_, Some("array")) => format!("list of {}", type_of(&schema["items"])),
        (_, plain) => plain.unwrap_or("number or string").to_owned(),
    }
}

fn add_fields(page: &mut String, parent: &str, schema: &Value) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let default = match &field["default"] {
            Value::Null => if is_required { "required" } else { "" }.to_owned(),
            Value::Object(_) | Value::Array(_) => String::new(),
            value => format!("`{}`", value.to_string().trim_matches('"')),
        };
        let meaning = cell(&field["description"]);
        // Kubernetes documents its own types.
        let is_borrowed = name == "conditions" || name.ends_with("Selector");
        let meaning = if is_borrowed { meaning.split_inclusive(". ").next().unwrap_or_default() } else { &meaning };
        *page += &format!("| `{parent}{name}` | {} | {default} | {} |\n", type_of(field), meaning.trim_end());
        if !is_borrowed {
            add_fields(page, &format!("{parent}{name}."), field);
            add_fields(page, &format!("{parent}{name}[]."), &field["items"]);
        }
    }
}

/// Every metric, in Markdown.
pub fn metrics(all: &[Description]) -> String {
    let row = |it: &Description| format!("| `{}` | {} | {} | {} |\n", it.name, it.kind, it.labels.join(", "), it.help);
    format!(
        "# Metrics reference\n\n{NOTICE}\n\nNo metric names a pod or a workload, though tenants' name their namespaces. \
         Only the leader gives those about nodes, tenants and the model.\nThe chart has [alerts](operations.md) and a \
         dashboard for them.\n\n| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n{}",
        String::from_iter(all.iter().map(row))
    )
}
