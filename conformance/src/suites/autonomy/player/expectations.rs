//! Holds a service to what a golden step has written out.

use goal_fixtures::autonomy::{Act, Step};
use goal_spec::autonomy::{Reply, Violation};
use goal_spec::rules;
use serde_json::Value;

use super::Player;
use crate::run::finding::Finding;
use crate::suites::autonomy::pattern;
use crate::suites::autonomy::stop::Stop;

impl Player<'_> {
    pub(super) fn check_expectations(
        &mut self,
        step: &Step,
        seen: &Reply,
        case_rule: &str,
    ) -> Result<(), Stop> {
        let rule = step.rule.as_deref().unwrap_or(case_rule);
        let expected = step.expect.as_ref().map(pattern::expand);
        let (rule, complaint) = match (seen, &expected, &step.refused) {
            (Ok(result), _, Some(_)) => (rule, format!("expected a refusal, but got {result}")),
            (Err(error), _, Some(code @ Value::String(_))) if error["data"]["code"] != *code => (
                "rpc.error-codes",
                format!("expected the code {code}, but got {error}"),
            ),
            (Err(error), Some(expected), _) => (
                rule,
                format!("expected {expected}, but got the refusal {error}"),
            ),
            (Ok(result), Some(expected), _) if !meets(&step.act, expected, result) => match &step
                .act
            {
                Act::Events(_) if expected.is_string() => (rule, "no event says why".to_owned()),
                Act::Events(_) => (
                    rule,
                    format!("expected the events {expected}, but got {}", result["new"]),
                ),
                _ => (rule, format!("expected {expected}, but got {result}")),
            },
            _ => return Ok(()),
        };
        let rule = rules::find(rule).ok_or_else(|| anyhow::anyhow!("there is no rule {rule}"))?;
        // At an Open point the service has taken none of the ways that are allowed.
        self.report(Violation::new(
            rule.id,
            format!("line {}: {complaint}", step.line),
        ))
    }

    /// Names the rule that a step is there to test beside the more general one that the model found broken.
    pub(super) fn echo_under(&mut self, aim: Option<&str>, found: Option<Finding>) {
        let (Some(aim), Some(found)) = (aim.and_then(rules::find), found) else {
            return;
        };
        if aim.id != found.rule
            && rules::find(&found.rule).is_some_and(|rule| rule.level == aim.level)
        {
            self.warnings.push(self.with_transcript(Finding {
                rule: aim.id.to_owned(),
                ..found
            }));
        }
    }
}

fn meets(act: &Act, expected: &Value, seen: &Value) -> bool {
    let events = |key: &str| seen[key].as_array().map_or(&[][..], Vec::as_slice);
    match (act, expected) {
        (Act::Events(_), Value::Array(patterns)) => {
            pattern::occur_in_order(patterns, events("new"))
        }
        (Act::Events(_), _) if expected == "$news" => {
            pattern::is_news(events("old"), events("new"))
        }
        (Act::Events(_), _) => pattern::fits(expected, &seen["new"]),
        _ => pattern::fits(expected, seen),
    }
}
