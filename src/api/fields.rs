//! What the fields of all kinds have in common.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::Rule;
use schemars::{Schema, json_schema};

/// A field that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("spec.{field}: {cause}")]
pub struct FieldError {
    field: String,
    cause: String,
}

pub(super) fn in_field<E: ToString>(field: impl ToString) -> impl Fn(E) -> FieldError {
    move |cause| FieldError { field: field.to_string(), cause: cause.to_string() }
}

/// The rule for a risk.
pub(super) fn percentage(example: &str) -> Rule {
    Rule::new(
        "self.matches('^[0-9]*[.]?[0-9]+%$') \
         && double(self.replace('%', '')) > 0.0 && double(self.replace('%', '')) <= 50.0",
    )
    .message(format!("must be a percentage above 0% and at most 50%, such as {example}").as_str())
}

/// The schema of a quantity of something, within bounds.
pub(super) fn quantity_schema(of: &str, [least, most]: [&str; 2], examples: &str) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "maxLength": 32,
        "x-kubernetes-validations": [{
            "rule": format!(
                "isQuantity(string(self)) && !quantity(string(self)).isLessThan(quantity('{least}')) \
                 && !quantity(string(self)).isGreaterThan(quantity('{most}'))"
            ),
            "message": format!("must be an amount of {of} from {least} to {most}, such as {examples}"),
        }],
    })
}

/// Such a quantity as text.
pub(super) fn text_of(quantity: &IntOrString) -> String {
    match quantity {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(text) => text.clone(),
    }
}

/// The rule that one quantity is not above another.
pub(super) fn at_most(lesser: &str, greater: &str) -> Rule {
    let [low, high] = [lesser, greater].map(|field| format!("string(self.{field})"));
    let unreadable =
        format!("!has(self.{lesser}) || !has(self.{greater}) || !isQuantity({low}) || !isQuantity({high})");
    Rule::new(format!("{unreadable} || !quantity({low}).isGreaterThan(quantity({high}))"))
        .message(format!("must not be above {greater}").as_str())
        .field_path(format!(".{lesser}"))
}

/// The rule that an object has one of some fields, and no second.
pub(super) fn one_of(fields: &[&str]) -> Rule {
    let present: Vec<String> = fields.iter().map(|field| format!("(has(self.{field}) ? 1 : 0)")).collect();
    Rule::new(format!("{} == 1", present.join(" + ")))
        .message(format!("needs exactly one of {}", fields.join(", ")).as_str())
}

/// Parses a length of time, to the millisecond.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<jiff::Span>().and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    let millis = span.ok().and_then(|span| span.as_millis().try_into().ok());
    millis.map(Duration::from_millis).ok_or("write it like 500ms, 15s, 5m, 2h or 7d")
}
