//! Tells a new defect from the echoes of known ones, and shrinks it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use goal_spec::rules::{self, Level};
use goal_spec::state::legacy::sha256;

use super::Target;
use crate::helper::context::Context;
use crate::run::finding::Finding;

/// The attempts that shrinking one defect may take.
const EFFORT: u32 = 400;
/// What an attempt counts as when it waits out the time limit.
const EFFORT_OF_A_HANG: u32 = 80;
/// A program whose messages quote its input makes each echo look new, until it has been shrunk. After this
/// many such echoes, their rule is left alone.
const ECHOES_SHRUNK: u32 = 5;
/// Any more under one rule are most likely faces of the same defect.
const FINDINGS_PER_RULE: usize = 4;

pub(crate) struct Discovery<Input> {
    /// The case that showed it first.
    pub number: u64,
    pub minimal: Input,
    /// Inputs with other kinds of value that show the same defect.
    relatives: Vec<Input>,
    /// What the minimal case breaks. The first is what it was shrunk for.
    pub findings: Vec<Finding>,
}

impl<Input: std::fmt::Debug> Discovery<Input> {
    /// The same in every run that ends at the same minimal case.
    pub fn name(&self) -> String {
        let rule = self.findings.first().map_or("", |finding| &finding.rule);
        format!("{rule}-{:.8}", fingerprint(&self.minimal))
    }

    pub fn rules(&self) -> Vec<&str> {
        let rules: BTreeSet<_> = self
            .findings
            .iter()
            .map(|finding| finding.rule.as_str())
            .collect();
        rules.into_iter().collect()
    }
}

/// Hears of each defect as soon as it is shrunk.
pub(super) type Announce<'a, T> = &'a mut (dyn FnMut(&Discovery<<T as Target>::Input>) + Send);

pub(super) struct Triage<'a, T: Target> {
    target: &'a T,
    pub found: Vec<Discovery<T::Input>>,
    announce: Announce<'a, T>,
    echoes: BTreeMap<String, u32>,
    /// The causes that turned out, once shrunk, to be known.
    echo_causes: BTreeSet<String>,
}

impl<'a, T: Target> Triage<'a, T> {
    pub fn new(target: &'a T, announce: Announce<'a, T>) -> Self {
        Self {
            target,
            found: Vec::new(),
            announce,
            echoes: BTreeMap::new(),
            echo_causes: BTreeSet::new(),
        }
    }

    /// Takes in what case `number` showed.
    ///
    /// A known defect may hide another in the same case, or show under a new name: a writer that misspells a
    /// value also refuses the right spelling. So the case runs again without what sets the known defects off,
    /// and only what is left counts.
    pub fn examine(
        &mut self,
        context: &Context,
        number: u64,
        mut input: T::Input,
        mut findings: Vec<Finding>,
    ) -> anyhow::Result<()> {
        let mut avoided = 0;
        while !findings.is_empty() && !context.cancelled() {
            // Only for a MUST, lest a warning should hide a failure.
            let failures = self.found[avoided..]
                .iter()
                .filter(|discovery| discovery.findings.iter().any(is_must));
            let mut changed = false;
            for example in
                failures.flat_map(|known| [&known.minimal].into_iter().chain(&known.relatives))
            {
                if let Some(without) = self.target.avoiding(&input, example) {
                    (input, changed) = (without, true);
                }
            }
            avoided = self.found.len();
            if changed {
                findings = self.target.run(&context.for_case(""), &input)?.findings;
            }
            let fresh = self.fresh(findings.clone());
            let Some(aim) = fresh
                .iter()
                .min_by_key(|finding| !is_must(finding))
                .cloned()
            else {
                break;
            };
            let (minimal, shown) = self.shrink(context, input.clone(), &aim, fresh);
            findings.retain(|finding| finding.cause != aim.cause);
            match self.fresh(shown) {
                shown if shown.iter().any(|finding| finding.rule == aim.rule) => {
                    // The case still fails, so it is worth another run once this defect is avoided.
                    findings.extend(shown.first().cloned());
                    self.echo_causes.insert(aim.cause);
                    let mut relatives = self.target.relatives(&minimal);
                    relatives.retain(|relative| {
                        let found = self
                            .target
                            .run(&context.for_case(""), relative)
                            .unwrap_or_default()
                            .findings;
                        found
                            .iter()
                            .any(|finding| shown.iter().any(|known| known.cause == finding.cause))
                    });
                    let discovery = Discovery {
                        number,
                        minimal,
                        relatives,
                        findings: shown,
                    };
                    (self.announce)(&discovery);
                    self.found.push(discovery);
                }
                _ => {
                    *self.echoes.entry(aim.rule).or_default() += 1;
                    self.echo_causes.insert(aim.cause);
                }
            }
        }
        Ok(())
    }

    /// The findings that no known defect accounts for, each cause once.
    fn fresh(&self, mut findings: Vec<Finding>) -> Vec<Finding> {
        let known = self.found.iter().flat_map(|discovery| &discovery.findings);
        let mut causes: BTreeSet<_> = known.map(|finding| finding.cause.clone()).collect();
        causes.extend(self.echo_causes.iter().cloned());
        let worn_out = |rule: &str| {
            let reported = self
                .found
                .iter()
                .filter(|known| known.findings.first().is_some_and(|aim| aim.rule == rule));
            reported.count() >= FINDINGS_PER_RULE
                || self
                    .echoes
                    .get(rule)
                    .is_some_and(|&echoes| echoes >= ECHOES_SHRUNK)
        };
        findings.retain(|finding| !worn_out(&finding.rule) && causes.insert(finding.cause.clone()));
        findings
    }

    /// The minimal input that breaks `aim`'s rule, and its findings with that one first.
    fn shrink(
        &self,
        context: &Context,
        input: T::Input,
        aim: &Finding,
        mut shown: Vec<Finding>,
    ) -> (T::Input, Vec<Finding>) {
        // Not by cause, which may be the program's message, and so change with the input.
        let is_aim = |finding: &Finding| finding.rule == aim.rule && finding.exit == aim.exit;
        let mut effort = EFFORT;
        let mut tried: HashMap<String, bool> = HashMap::new();
        let minimal = self.target.shrink(input, &mut |candidate| {
            effort > 0
                && !context.cancelled()
                && *tried.entry(fingerprint(candidate)).or_insert_with(|| {
                    let attempt = context.for_case("");
                    let findings = self
                        .target
                        .run(&attempt, candidate)
                        .unwrap_or_default()
                        .findings;
                    effort = effort.saturating_sub(if attempt.waits.hung() {
                        EFFORT_OF_A_HANG
                    } else {
                        1
                    });
                    let fails = findings.iter().any(is_aim);
                    if fails {
                        shown = findings;
                    }
                    fails
                })
        });
        shown.sort_by_key(|finding| !is_aim(finding));
        (minimal, shown)
    }
}

fn is_must(finding: &Finding) -> bool {
    rules::find(&finding.rule).is_none_or(|rule| rule.level != Level::Should)
}

fn fingerprint(input: &impl std::fmt::Debug) -> String {
    sha256(format!("{input:?}").as_bytes())
}
