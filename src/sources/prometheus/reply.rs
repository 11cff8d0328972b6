//! The replies of the query API.

use std::collections::BTreeMap;

use anyhow::bail;
use http::StatusCode;
use serde::Deserialize;

use super::Answer;
use crate::policy::scaling::Sample;
use crate::sources::{Signal, excerpt};

/// Before 2.54, Prometheus put its harmless notes among the warnings, with this in front.
const NOTE: &str = "PromQL info:";

/// Seconds and a figure, which is text so that it can be NaN.
type Point = (f64, String);

#[derive(Debug, Deserialize)]
pub struct Series {
    #[serde(default)]
    metric: BTreeMap<String, String>,
    value: Option<Point>,
    #[serde(default)]
    values: Vec<Point>,
}

fn parsed((at, figure): &Point) -> (f64, f64) {
    (*at, figure.parse().unwrap_or(f64::NAN))
}

impl Series {
    /// A label's value, which is empty if it has none.
    pub fn label(&self, name: &str) -> &str {
        self.metric.get(name).map_or("", String::as_str)
    }

    /// Its times and figures.
    pub fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        self.value.iter().chain(&self.values).map(parsed)
    }

    /// Frees them.
    pub fn forget_points(&mut self) {
        self.values = Vec::new();
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Scalar(Point),
    Vector(Option<Vec<Series>>),
    Matrix(Option<Vec<Series>>),
    String(serde::de::IgnoredAny),
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    status: String,
    data: Option<Data>,
    error: Option<String>,
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics says it this way.
    #[serde(default)]
    is_partial: bool,
}

impl Reply {
    pub fn parse(status: StatusCode, body: &[u8]) -> anyhow::Result<Self> {
        match serde_json::from_slice::<Self>(body) {
            Ok(reply) if status.is_success() && reply.status == "success" && reply.data.is_some() => Ok(reply),
            Ok(Self { error: Some(error), .. }) => bail!("was refused: {}", excerpt(&error)),
            _ if status.is_success() => bail!("got an answer that is not Prometheus's: check the source's url"),
            _ => bail!("was refused with {status}"),
        }
    }

    fn series(&self) -> &[Series] {
        match &self.data {
            Some(Data::Vector(Some(series)) | Data::Matrix(Some(series))) => series,
            _ => &[],
        }
    }

    /// Every time and figure in it.
    pub fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        let scalar = if let Some(Data::Scalar(point)) = &self.data { Some(point) } else { None };
        self.series().iter().flat_map(Series::points).chain(scalar.map(parsed))
    }

    /// Its series.
    pub fn into_series(self) -> Vec<Series> {
        match self.data {
            Some(Data::Vector(Some(series)) | Data::Matrix(Some(series))) => series,
            _ => Vec::new(),
        }
    }

    /// Why some of the data may be missing from it.
    pub fn doubt(&self) -> Option<String> {
        let warning = self.warnings.iter().flatten().find(|warning| !warning.starts_with(NOTE));
        let warned = warning.map(|warning| format!("is partial: {}", excerpt(warning)));
        warned.or(self.is_partial.then(|| "is partial".to_owned()))
    }

    /// The one figure of an instant query.
    pub fn answer(&self) -> Answer {
        let (series, figure) = (self.series().len(), self.points().next().map(|(_, figure)| figure));
        let is_number =
            matches!(self.data, Some(Data::Scalar(_) | Data::Vector(_))) && (series == 0 || figure.is_some());
        let signal = match (figure, self.doubt()) {
            _ if series > 1 => Signal::missing(format!("gives {series} series: make them one with sum() or max()")),
            _ if !is_number => Signal::missing("gives a range, a histogram or a string, not a number"),
            (None, doubt) => Signal::missing(doubt.unwrap_or("is empty".to_owned())),
            (Some(figure), _) if figure.is_nan() => Signal::missing("is NaN"),
            (Some(figure), _) if Sample::Sound(figure).sound().is_none() => Signal::missing("is negative or infinite"),
            (Some(figure), Some(doubt)) => Signal::doubtful(figure, doubt),
            (Some(figure), None) => Signal::of(Sample::Sound(figure)),
        };
        Answer {
            signal,
            is_blank: is_number && series <= 1 && self.doubt().is_none() && figure.is_none_or(f64::is_nan),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn vector(figures: &[&str]) -> Value {
        let series: Vec<_> = figures.iter().map(|figure| json!({"metric": {}, "value": [1.5, figure]})).collect();
        json!({"status": "success", "data": {"resultType": "vector", "result": series}})
    }

    fn with(mut reply: Value, key: &str, value: Value) -> Value {
        reply[key] = value;
        reply
    }

    #[test]
    fn only_one_whole_usable_figure_is_sound() {
        let data = |kind: &str, result| with(vector(&[]), "data", json!({"resultType": kind, "result": result}));
        let [sound, doubtful, missing] = [Sample::Sound(2.5), Sample::Doubtful(2.5), Sample::Missing];
        for (reply, sample, is_blank) in [
            (vector(&["2.5"]), sound, false),
            (data("scalar", json!([1, "25e-1"])), sound, false),
            (with(vector(&["2.5"]), "infos", json!(["PromQL info: not a counter"])), sound, false),
            (with(vector(&["2.5"]), "warnings", json!(["PromQL info: not a counter"])), sound, false),
            (with(vector(&["2.5"]), "warnings", json!(["no store answered"])), doubtful, false),
            (with(vector(&["2.5"]), "isPartial", json!(true)), doubtful, false),
            (with(vector(&[]), "warnings", json!(["no store answered"])), missing, false),
            (vector(&[]), missing, true),
            (data("vector", Value::Null), missing, true),
            (vector(&["-Inf"]), missing, false),
            (vector(&["NaN"]), missing, true),
            (vector(&["+Inf"]), missing, false),
            (vector(&["-1"]), missing, false),
            (vector(&["1", "2"]), missing, false),
            (data("matrix", json!([{"values": [[1, "2"]]}])), missing, false),
            (data("vector", json!([{"histogram": [1, {}]}])), missing, false),
            (data("string", json!([1, "2"])), missing, false),
        ] {
            let answer = Reply::parse(StatusCode::OK, reply.to_string().as_bytes()).unwrap().answer();
            assert_eq!((answer.signal.sample, answer.is_blank), (sample, is_blank), "{reply}");
            assert_eq!(answer.signal.trouble.is_none(), sample == sound, "{reply}");
        }
    }

    #[test]
    fn a_refusal_says_why() {
        for (status, body, message) in [
            (400, r#"{"status":"error","errorType":"bad_data","error":"parse error"}"#, "was refused: parse error"),
            (401, "no org id", "was refused with 401 Unauthorized"),
            (200, "<html>Sign in</html>", "got an answer that is not Prometheus's: check the source's url"),
        ] {
            let refusal = Reply::parse(StatusCode::from_u16(status).unwrap(), body.as_bytes()).unwrap_err();
            assert_eq!(refusal.to_string(), message);
        }
    }
}
