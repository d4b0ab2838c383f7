//! Groups findings by cause, so that one defect is reported once however many cases it fails.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{CaseReport, FindingReport, Outcome, Report};

pub(super) struct Cause<'a> {
    /// The smallest case that breaks the rule that names the cause, or else its most frequent one.
    pub case: &'a CaseReport,
    pub finding: &'a FindingReport,
    /// The cases that it accounts for, that one included. Each case belongs to one cause.
    pub cases: Vec<&'a CaseReport>,
    /// The other rules that those cases break, with the number of cases, most frequent first.
    pub echoes: Vec<(&'a str, usize)>,
    /// How many rules the cause's own findings name.
    pub spread: usize,
}

impl Cause<'_> {
    /// Size, less for breadth. One complaint under many rules is a symptom, such as a helper that refuses every
    /// stored goal, and the cause that names the fault precisely should come before it.
    fn weight(&self) -> usize {
        self.cases.len() * 10_000 / self.spread.pow(2)
    }
}

/// The causes of the cases with that outcome, the most telling first.
///
/// The cause that shows in most cases takes them all, then the next takes what is left. So a cause that only
/// ever appears beside a larger one becomes a line under it.
pub(super) fn of(report: &Report, outcome: Outcome) -> Vec<Cause<'_>> {
    let cases: Vec<&CaseReport> = report
        .cases
        .iter()
        .filter(|case| case.outcome == outcome)
        .collect();
    let mut unexplained: BTreeMap<&str, BTreeSet<usize>> = BTreeMap::new();
    let mut times_first: BTreeMap<&str, usize> = BTreeMap::new();
    for (index, case) in cases.iter().enumerate() {
        for (position, finding) in deciding(case).enumerate() {
            unexplained.entry(&finding.cause).or_default().insert(index);
            *times_first.entry(&finding.cause).or_default() += usize::from(position == 0);
        }
    }

    let mut causes = Vec::new();
    while let Some((&key, members)) = unexplained
        .iter()
        .filter(|(_, members)| !members.is_empty())
        .max_by_key(|(key, members)| (members.len(), times_first[*key], Reverse(members.first())))
    {
        let members = members.clone();
        for &index in &members {
            for finding in deciding(cases[index]) {
                unexplained
                    .entry(&finding.cause)
                    .or_default()
                    .remove(&index);
            }
        }
        causes.extend(describe(
            key,
            members.iter().map(|&index| cases[index]).collect(),
        ));
    }
    // The most telling cause leads. The rest stay in order of size, so the largest is second at worst.
    if let Some(lead) = (0..causes.len()).min_by_key(|&index| Reverse(causes[index].weight())) {
        causes[..=lead].rotate_right(1);
    }
    causes
}

/// The findings that gave the case its outcome.
fn deciding(case: &CaseReport) -> impl Iterator<Item = &FindingReport> {
    case.findings
        .iter()
        .filter(|finding| finding.outcome == case.outcome)
}

fn describe<'a>(key: &str, cases: Vec<&'a CaseReport>) -> Option<Cause<'a>> {
    let own = || {
        let findings = cases
            .iter()
            .flat_map(|&case| deciding(case).map(move |finding| (case, finding)));
        findings.filter(|(_, finding)| finding.cause == key)
    };
    let mut rules = by_frequency(own().map(|(_, finding)| finding.rule.as_str()));
    // A cause that is named after a rule is precise, whatever follows from it.
    if let Some(&named) = rules.iter().find(|(rule, _)| *rule == key) {
        rules = vec![named];
    }
    let (rule, _) = *rules.first()?;
    let (case, finding) = own()
        .filter(|(_, found)| found.rule == rule)
        .min_by_key(|(_, found)| found.size)?;
    let rules_of = |case: &&'a CaseReport| {
        BTreeSet::from_iter(deciding(case).map(|found| found.rule.as_str()))
    };
    let echoes = by_frequency(
        cases
            .iter()
            .flat_map(rules_of)
            .filter(|&other| other != rule),
    );
    Some(Cause {
        case,
        finding,
        cases,
        echoes,
        spread: rules.len(),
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
