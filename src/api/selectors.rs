//! Label selectors, which no schema can check.

use k8s_openapi::api::core::v1::NodeSelectorRequirement;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;

/// A selector that the API server would accept. A bad one would get a pod or a webhook refused.
pub(super) fn selector(written: &LabelSelector) -> Result<Selector, String> {
    for NodeSelectorRequirement { key, operator, values } in requirements(written.clone()) {
        let values = values.unwrap_or_default();
        let (prefix, name) = key.split_once('/').unwrap_or(("a", &key));
        let is_dns_label = |label: &str| {
            is_label_value(label) && !label.is_empty() && !label.contains(|c: char| c == '_' || c.is_uppercase())
        };
        if name.is_empty() || !is_label_value(name) || prefix.len() > 253 || !prefix.split('.').all(is_dns_label) {
            return Err(format!("{key:?} is not a label key"));
        }
        if let Some(value) = values.iter().find(|value| !is_label_value(value)) {
            return Err(format!("{value:?} is not a label value"));
        }
        match (operator.as_str(), values.is_empty()) {
            ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => {}
            _ => {
                return Err(format!(
                    "{key:?} needs In or NotIn with values, or Exists or DoesNotExist without, not {operator:?}"
                ));
            }
        }
    }
    Selector::try_from(written.clone()).map_err(|error| error.0)
}

fn is_label_value(text: &str) -> bool {
    const PUNCTUATION: [char; 3] = ['-', '_', '.'];
    let allowed = text.chars().all(|c| c.is_ascii_alphanumeric() || PUNCTUATION.contains(&c));
    allowed && text.len() <= 63 && text.trim_matches(PUNCTUATION) == text
}

pub(super) fn requirements(selector: LabelSelector) -> Vec<NodeSelectorRequirement> {
    let labels = selector.match_labels.into_iter().flatten().map(|(key, value)| (key, "In".into(), Some(vec![value])));
    let expressions = selector.match_expressions.into_iter().flatten().map(|e| (e.key, e.operator, e.values));
    // The API server drops an empty list, and a requirement has to be recognised when it comes back.
    let requirement = |(key, operator, values): (_, _, Option<Vec<_>>)| NodeSelectorRequirement {
        key,
        operator,
        values: values.filter(|values| !values.is_empty()),
    };
    labels.chain(expressions).map(requirement).collect()
}
