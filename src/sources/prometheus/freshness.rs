//! How to tell that a query rests on late samples, or on too few.
//!
//! A reply carries the time of its evaluation, not of its data, and a rate over data that has stopped coming falls
//! towards zero. Only `timestamp()` of a plain selector shows the age, and only `up` a failed scrape, so those are
//! asked beside the query.

use std::collections::BTreeSet;
use std::time::Duration;

use promql_parser::parser::{self, Expr, MatrixSelector};
use promql_parser::util::{ExprVisitor, walk_expr};

/// The parser and its tree are recursive.
const DEEPEST_NESTING: usize = 200;
/// For how long a failing scrape's series are missed. Prometheus reads this much of them at every step.
const FAILURE_MEMORY: Duration = Duration::from_secs(600);
/// In place of a time: all of a selector's series have ended within its range, or some belong to a failing scrape.
pub const LOST: f64 = 1.0;
pub const FAILING: f64 = 0.0;

/// Each selector, with its range.
struct Selectors(BTreeSet<(String, Option<Duration>)>);

impl ExprVisitor for Selectors {
    type Error = std::convert::Infallible;

    fn pre_visit(&mut self, expression: &Expr) -> Result<bool, Self::Error> {
        let (selector, range) = match expression {
            Expr::VectorSelector(selector) => (selector, None),
            Expr::MatrixSelector(MatrixSelector { vs, range }) => (vs, Some(*range)),
            _ => return Ok(true),
        };
        // `timestamp()` fails on several names, and for `up` a failing scrape is the very thing being measured.
        if selector.name.as_ref().is_some_and(|name| name != "up") && selector.offset.is_none() && selector.at.is_none()
        {
            self.0.insert((selector.to_string(), range));
        }
        Ok(true)
    }
}

fn newest_of(selector: &str, range: Option<Duration>) -> String {
    let within = |range: Duration| format!("last_over_time({selector}[{}ms])", range.as_millis());
    let failing = format!("{FAILING} * group({} and on (job, instance) up == 0)", within(FAILURE_MEMORY));
    let lost = range.map(|range| format!(" or {LOST} * group({})", within(range))).unwrap_or_default();
    format!("{failing} or max(timestamp({selector})){lost}")
}

/// A query for when the least current of a query's selectors last had a sample.
///
/// It is `None` without selectors, and for a dialect that is not PromQL. Parsing a broken query can take a while.
pub fn newest_sample_query(query: &str) -> Option<String> {
    if query.matches(['(', '+', '-', '*', '/', '^', '%', '<', '>']).count() > DEEPEST_NESTING {
        return None;
    }
    let mut selectors = Selectors(BTreeSet::new());
    // The parser panics on a duration such as 1e30.
    let Ok(_) = walk_expr(&mut selectors, &std::panic::catch_unwind(|| parser::parse(query)).ok()?.ok()?);
    // The label keeps `or` from dropping all but the first.
    let newest = |(number, (selector, range)): (usize, (String, _))| {
        format!(r#"label_replace({}, "n", "{number}", "", "")"#, newest_of(&selector, range))
    };
    let parts: Vec<String> = selectors.0.into_iter().enumerate().map(newest).collect();
    (!parts.is_empty()).then(|| format!("min({})", parts.join(" or ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_current_selector_is_asked_for_once() {
        let asked =
            newest_sample_query(r#"sum(rate(a{b=~"\\d\"x"}[1m])) / sum(c) + sum(c) + sum(d offset 1w)"#).unwrap();
        assert_eq!(asked.matches("timestamp(").count(), 2);
        assert!(asked.contains(r#"timestamp(a{b=~"\\d\"x"})"#) && asked.contains("timestamp(c)"), "{asked}");
        assert!(parser::parse(&asked).is_ok(), "{asked}");
    }

    #[test]
    fn a_query_without_selectors_or_beyond_the_parser_has_no_check() {
        let deep = format!("{}a{}", "(".repeat(1000), ")".repeat(1000));
        for query in ["vector(1)", "range_median(a)", "sum(", &deep] {
            assert_eq!(newest_sample_query(query), None);
        }
        assert!(newest_sample_query(&["a"; 400].join(" or ")).is_some());
    }
}
