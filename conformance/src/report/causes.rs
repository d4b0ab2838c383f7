//! Groups findings by cause, so that one defect is reported once however many cases it fails.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use goal_spec::rules::Consequence;

use super::case::{CaseReport, FindingReport, Outcome};
use super::severity::Severity;

type Found<'a> = (&'a CaseReport, &'a FindingReport);

pub(super) struct Cause<'a> {
    /// The smallest case that breaks the rule that names the cause.
    pub case: &'a CaseReport,
    pub finding: &'a FindingReport,
    /// The cases that it accounts for, that one included.
    pub cases: Vec<&'a CaseReport>,
    /// An example of each other way in which the same rule is broken.
    pub others: Vec<Found<'a>>,
    /// The other rules that those cases break, with the number of cases, most frequent first.
    pub echoes: Vec<(&'a str, usize)>,
    /// How many rules the cause's own findings name.
    pub spread: usize,
}

impl Cause<'_> {
    /// Size, less for breadth. One complaint under many rules is a symptom, such as a helper that refuses every
    /// stored goal, and the cause that names the defect precisely should come before it.
    fn weight(&self) -> usize {
        self.cases.len() * 10_000 / self.spread.pow(2)
    }
}

/// The findings that share a key.
struct Candidate<'a> {
    found: Vec<Found<'a>>,
    /// The rule that names it.
    rule: &'a str,
}

/// The causes of the cases with that outcome: the worst first, and each rule once.
///
/// The worst cause takes its cases, then the next takes what is left. So a cause that only ever appears beside
/// a worse or larger one becomes a line under it, unless it loses data.
pub(super) fn of(cases: &[CaseReport], outcome: Outcome) -> Vec<Cause<'_>> {
    let mut by_key: BTreeMap<&str, Vec<Found<'_>>> = BTreeMap::new();
    for case in cases.iter().filter(|case| case.outcome == outcome) {
        for finding in deciding(case) {
            by_key
                .entry(&finding.cause)
                .or_default()
                .push((case, finding));
        }
    }
    let mut candidates: Vec<_> = by_key.into_iter().filter_map(Candidate::new).collect();
    candidates.sort_by_cached_key(|candidate| {
        let leads = |(case, finding): &&Found<'_>| {
            case.findings
                .first()
                .is_some_and(|first| first.cause == finding.cause)
        };
        let times_first = candidate.found.iter().filter(leads).count();
        (
            Severity::of(candidate.rule),
            Reverse(candidate.found.len()),
            Reverse(times_first),
        )
    });

    let mut explained = BTreeSet::new();
    let mut causes: Vec<Cause<'_>> = Vec::new();
    for Candidate { mut found, rule } in candidates {
        let severity = Severity::of(rule);
        if severity.consequence != Consequence::LosesData {
            found.retain(|(case, _)| !explained.contains(case.id.as_str()));
        }
        let Some(cause) = describe(rule, &found) else {
            continue;
        };
        explained.extend(cause.cases.iter().map(|case| case.id.as_str()));
        match causes
            .iter_mut()
            .find(|earlier| earlier.finding.rule == cause.finding.rule)
        {
            Some(earlier) => {
                earlier.others.push((cause.case, cause.finding));
                earlier.cases.extend(cause.cases);
            }
            None => causes.push(cause),
        }
    }

    let named: BTreeSet<&str> = causes
        .iter()
        .map(|cause| cause.finding.rule.as_str())
        .collect();
    for cause in &mut causes {
        let mut seen = BTreeSet::new();
        cause.cases.retain(|case| seen.insert(case.id.as_str()));
        let rules = cause
            .cases
            .iter()
            .flat_map(|case| BTreeSet::from_iter(deciding(case).map(|found| &*found.rule)));
        cause.echoes = by_frequency(rules.filter(|rule| !named.contains(rule)));
    }
    causes.sort_by_key(|cause| (Severity::of(&cause.finding.rule), Reverse(cause.weight())));
    causes
}

/// The findings that gave the case its outcome.
fn deciding(case: &CaseReport) -> impl Iterator<Item = &FindingReport> {
    case.findings
        .iter()
        .filter(|finding| finding.outcome == case.outcome)
}

impl<'a> Candidate<'a> {
    fn new((key, found): (&str, Vec<Found<'a>>)) -> Option<Self> {
        let rule = leading_rule(key, &found)?;
        Some(Self { found, rule })
    }
}

/// Of the rules at the strongest level, the one that the key names, or else the most frequent.
fn leading_rule<'a>(key: &str, found: &[Found<'a>]) -> Option<&'a str> {
    let rules = by_frequency(found.iter().map(|(_, finding)| finding.rule.as_str()));
    rules
        .into_iter()
        .map(|(rule, _)| rule)
        .min_by_key(|&rule| (Severity::of(rule).advisory, rule != key))
}

fn describe<'a>(preferred: &str, found: &[Found<'a>]) -> Option<Cause<'a>> {
    let rule = leading_rule(preferred, found)?;
    let own = found.iter().filter(|(_, finding)| finding.rule == rule);
    let &(case, finding) = own.min_by_key(|(_, finding)| finding.size)?;
    // A cause that is named after a rule is precise, whatever follows from it.
    let rules = BTreeSet::from_iter(found.iter().map(|(_, finding)| &finding.rule));
    let spread = if finding.cause == rule {
        1
    } else {
        rules.len()
    };
    let cases = found.iter().map(|&(case, _)| case).collect();
    Some(Cause {
        case,
        finding,
        cases,
        others: Vec::new(),
        echoes: Vec::new(),
        spread,
    })
}

/// Ties keep the order of first appearance.
pub(super) fn by_frequency<'a>(items: impl Iterator<Item = &'a str>) -> Vec<(&'a str, usize)> {
    let mut tally = BTreeMap::new();
    for (position, item) in items.enumerate() {
        tally.entry(item).or_insert((0, position)).0 += 1;
    }
    let mut tally = Vec::from_iter(tally);
    tally.sort_by_key(|&(_, (count, position))| (Reverse(count), position));
    tally
        .into_iter()
        .map(|(item, (count, _))| (item, count))
        .collect()
}
