//! A job's inputs as people write them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::fields::{FieldError, in_field};
use crate::policy::deadlines::{Input, Inputs, MOST_INPUTS, SIZE};
use crate::units::parse_number;

const LONGEST: usize = 63;
const LARGEST: f64 = 1e30;
const UNITS: &str = "Write a number of zero or more, with no unit or one of k, M, G, T, P, Ki, Mi, Gi, Ti, Pi and m";

/// Whole numbers and text, by name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WrittenInputs(BTreeMap<String, Value>);

impl JsonSchema for WrittenInputs {
    fn schema_name() -> Cow<'static, str> {
        "Inputs".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let value = serde_json::json!({"x-kubernetes-int-or-string": true, "maxLength": LONGEST});
        json_schema!({"type": "object", "maxProperties": MOST_INPUTS, "additionalProperties": value})
    }
}

/// Whether text is a number and then at most one word, as an amount with a mistaken unit would be.
pub fn looks_like_an_amount(text: &str) -> bool {
    let number = text.trim_end_matches(|c: char| c.is_alphabetic() || c == '%').trim().replace([',', '_'], "");
    number.parse::<f64>().is_ok()
}

impl WrittenInputs {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Quantities become numbers, and other text names. Empty text is no input.
    pub fn read(&self) -> Result<Inputs, FieldError> {
        let mut inputs = Inputs::new();
        for (name, value) in &self.0 {
            let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
            let refusal = in_field(format!("inputs.{}", name.chars().take(LONGEST).collect::<String>()));
            let input = match parse_number(&text) {
                _ if name.len() > LONGEST => return Err(refusal(format!("a name has at most {LONGEST} characters"))),
                _ if text.is_empty() => continue,
                Ok(number) if number <= LARGEST => Input::Number(number),
                Ok(_) => return Err(refusal(format!("must not be above {LARGEST:e}"))),
                Err(_) if name == SIZE || looks_like_an_amount(&text) => {
                    return Err(refusal(format!("{text:?} is not a quantity. {UNITS}")));
                }
                Err(_) => Input::Name(text),
            };
            inputs.insert(name.clone(), input);
        }
        Ok(inputs)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(name: &str, value: Value) -> Result<Option<Input>, String> {
        let inputs = WrittenInputs([(name.to_owned(), value)].into()).read();
        inputs.map(|mut inputs| inputs.remove(name)).map_err(|error| error.to_string())
    }

    #[test]
    fn a_mistaken_unit_is_refused_and_not_learned_as_a_name() {
        assert_eq!(read("size", json!("2Ki")), Ok(Some(Input::Number(2048.0))));
        assert_eq!(read("rows", json!(5_000_000_000_u64)), Ok(Some(Input::Number(5e9))));
        assert_eq!(read("size", json!("")), Ok(None));
        for name in ["full", "v1.2.3", "2030-01-31", "m4.2xlarge"] {
            assert_eq!(read("kind", json!(name)), Ok(Some(Input::Name(name.to_owned()))));
        }
        for (name, value) in
            [("size", "40GB"), ("size", "big"), ("rows", "10K"), ("rows", "1,000"), ("rows", "-3"), ("rows", "5 Gi")]
        {
            let error = read(name, json!(value)).unwrap_err();
            assert!(error.starts_with(&format!("spec.inputs.{name}: {value:?} is not a quantity")), "{error}");
        }
        assert!(read("size", json!("1e400")).is_err());
    }
}
