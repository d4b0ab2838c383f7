//! The autonomy suite: it plays owner, agent and clock to any service, and the model judges.

mod clients;
mod faults;
mod golden;
mod lifetime;
mod memory;
mod pattern;
mod player;
mod random;
mod recorder;
mod restart;
mod second_service;
mod service;
mod socket_mode;
mod stop;
mod timing;
mod wire;

pub(crate) use golden::saved_cases;
pub(crate) use random::Interleavings;

use goal_spec::rules::{self, Level};

use crate::run::case::{Case, CaseResult, Settings};
use crate::run::finding::Finding;

/// The trial comes first, and the quick groups before the slow ones.
pub(crate) fn cases(settings: &Settings) -> Vec<Case> {
    let mut cases = lifetime::cases();
    cases.extend(second_service::cases());
    cases.extend(clients::cases());
    cases.extend(timing::cases());
    match goal_fixtures::autonomy::embedded() {
        Ok(scripts) => {
            cases.extend(scripts.iter().cloned().map(golden::case));
            cases.extend(restart::cases(&scripts, settings));
            cases.extend(faults::cases(&scripts, settings));
        }
        Err(error) => cases.push(Case::new("golden/load", ["rpc.envelope"], move |_| {
            Err(error.clone().into())
        })),
    }
    cases.extend(random::cases(settings));
    cases
}

/// Adds the findings on rules that `result` does not name yet, and says whether a MUST is broken.
fn keep_new(result: &mut CaseResult, found: CaseResult) -> bool {
    for finding in found.findings {
        if result
            .findings
            .iter()
            .all(|known| known.rule != finding.rule)
        {
            result.findings.push(finding);
        }
    }
    result.findings.iter().any(is_must)
}

fn is_must(finding: &Finding) -> bool {
    rules::find(&finding.rule).is_none_or(|rule| rule.level != Level::Should)
}
