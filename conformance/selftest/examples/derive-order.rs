//! Derives the order in which cases run from the planted defects, and writes it into the runner's source.
//!
//!     cargo build --release --workspace && cargo run --release -p goal-selftest --example derive-order
//!
//! Each defect meets the cheapest cases on its own rule, and if none fails, the others up to the first that does.
//! The order then takes, again and again, the case that catches the most of what is still uncaught for its calls.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use goal_selftest::{Run, TRACED, binary, catalogue, conform};
use goal_spec::rules::{self, Consequence, Level};
use rayon::prelude::*;
use serde_json::Value;
use sha2::{Digest, Sha256};

const CALLS_FOR_A_DEFECT: u64 = 24;
const SMOKE_CALLS: u64 = 70;
/// A helper in a slow language takes longer over this much data than it takes to start.
const SMOKE_BYTES: usize = 50_000;
/// Cases that search for a helper's own limits, with megabytes of data.
const GROWING: [&str; 2] = ["memory/grows-", "input/edge-of-"];
/// A case that catches one planted defect is likely to catch its relatives, but a second case may catch others.
const WORTH_ONCE_CAUGHT: f64 = 0.05;

struct Witness {
    suite: &'static str,
    program: &'static str,
    flag: &'static str,
    /// (rule, switch)
    defects: Vec<(&'static str, &'static str)>,
}

fn main() -> std::io::Result<()> {
    let state = catalogue::defects()
        .map(|defect| (defect.rule, defect.switch))
        .collect();
    let service = catalogue::service().filter(|(rule, _)| rules::find(rule).is_some());
    let service = service
        .flat_map(|(rule, switches)| switches.into_iter().map(move |switch| (rule, switch)))
        .collect();
    let witnesses = [
        Witness {
            suite: "state",
            program: "witness",
            flag: "--fault",
            defects: state,
        },
        Witness {
            suite: "autonomy",
            program: "service-witness",
            flag: "--with",
            defects: service,
        },
    ];
    let chosen = std::env::args().nth(1);
    for witness in witnesses
        .iter()
        .filter(|witness| chosen.as_ref().is_none_or(|suite| suite == witness.suite))
    {
        let path = format!(
            "{}/../src/run/order/{}.txt",
            env!("CARGO_MANIFEST_DIR"),
            witness.suite
        );
        fs::write(&path, witness.order())?;
        println!("wrote {path}");
    }
    Ok(())
}

/// Not every machine has the tracer, and a large call takes as long as many small ones.
fn fit_for_smoke<'a>(cases: impl Iterator<Item = &'a String>) -> BTreeSet<&'a str> {
    let is_large = |case: &goal_fixtures::Case| {
        let mut steps = case.steps("/sandbox").into_iter().flatten();
        steps.any(|step| step.stdin.len() + step.stdout.len() > SMOKE_BYTES)
    };
    let golden = goal_fixtures::embedded().into_iter().flatten();
    let large: BTreeSet<String> = golden.filter(is_large).map(|case| case.id).collect();
    let is_traced = |case: &str| {
        TRACED
            .iter()
            .any(|group| case.starts_with(&format!("{group}/")))
    };
    cases
        .map(String::as_str)
        .filter(|case| !is_traced(case) && !large.contains(*case))
        .filter(|case| !GROWING.iter().any(|start| case.starts_with(start)))
        .collect()
}

impl Witness {
    fn run(&self, options: &[&str], switch: Option<&str>) -> Run {
        let program = binary(self.program).display().to_string();
        let switch = switch.into_iter().flat_map(|switch| [self.flag, switch]);
        conform(
            &[&["run", "--suite", self.suite, "--strict"], options].concat(),
            [program.as_str()].into_iter().chain(switch),
        )
    }

    fn order(&self) -> String {
        let sound = self.run(&[], None);
        let cost = |case: &Value| {
            (
                case["id"].as_str().unwrap_or_default().to_owned(),
                case["invocations"].as_u64().unwrap_or(1).max(1),
            )
        };
        let costs: BTreeMap<String, u64> = sound.cases("pass").into_iter().map(cost).collect();
        let cheapest = |rule: &str| {
            let is_aimed = |case: &&Value| {
                case["rules"]
                    .as_array()
                    .is_some_and(|rules| rules.contains(&rule.into()))
            };
            let mut cases: Vec<_> = sound
                .cases("pass")
                .into_iter()
                .filter(is_aimed)
                .map(cost)
                .collect();
            // Cases of one cost are taken from all over the suite, in an order that never changes.
            cases.sort_by_key(|(id, calls)| (*calls, Sha256::digest(id)));
            let mut spent = 0;
            cases.retain(|(_, calls)| {
                spent += calls;
                spent <= CALLS_FOR_A_DEFECT
            });
            cases
        };
        let catchers = |&(rule, switch): &(&str, &str)| {
            let failed = |selection: &[&str]| {
                let options = [selection, &["--jobs", "1", "--timeout", "3s"]].concat();
                let run = self.run(&options, Some(switch));
                BTreeSet::from_iter(run.cases("fail").into_iter().map(|case| cost(case).0))
            };
            let cases = cheapest(rule);
            let selection: Vec<_> = cases.iter().flat_map(|(id, _)| ["--only", id]).collect();
            let caught = if cases.is_empty() {
                BTreeSet::new()
            } else {
                failed(&selection)
            };
            if caught.is_empty() {
                failed(&["--only", rule, "--fail-fast"])
            } else {
                caught
            }
        };
        let caught: Vec<BTreeSet<String>> = self
            .defects
            .par_iter()
            .with_max_len(1)
            .map(catchers)
            .collect();
        let mut catches: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (defect, cases) in caught.iter().enumerate() {
            for case in cases.iter().filter(|case| costs.contains_key(*case)) {
                catches.entry(case).or_default().push(defect);
            }
        }

        let mut worths: Vec<f64> = self
            .defects
            .iter()
            .map(|(rule, _)| self.worth(rule))
            .collect();
        let mut uncaught: BTreeSet<usize> = catches.values().flatten().copied().collect();
        let mut text =
            "# Each case and its calls, the sharpest first. derive-order writes this file.\n"
                .to_owned();
        let fit_for_smoke = fit_for_smoke(costs.keys());
        let mut spent = 0;
        while !uncaught.is_empty() {
            let is_due = |case: &str| spent > SMOKE_CALLS || fit_for_smoke.contains(case);
            let gain = |case: &str| {
                catches[case]
                    .iter()
                    .map(|&defect| worths[defect])
                    .sum::<f64>()
                    / costs[case] as f64
            };
            let best = catches
                .keys()
                .copied()
                .rev()
                .max_by(|a, b| is_due(a).cmp(&is_due(b)).then(gain(a).total_cmp(&gain(b))));
            let Some((case, defects)) = best.and_then(|case| catches.remove_entry(case)) else {
                break;
            };
            for defect in defects {
                worths[defect] *= WORTH_ONCE_CAUGHT;
                uncaught.remove(&defect);
            }
            spent += costs[case];
            text += &format!("{case} {}\n", costs[case]);
        }
        text
    }

    /// How many defects a rule has says more about how easy they were to think of than about how often ports
    /// have them, so each of many counts for less. One that loses data counts for more.
    fn worth(&self, rule: &str) -> f64 {
        let siblings = self
            .defects
            .iter()
            .filter(|(other, _)| *other == rule)
            .count() as f64;
        let gravity = match rules::find(rule) {
            Some(rule) if rule.consequence == Consequence::LosesData => 4.0,
            Some(rule) if rule.level == Level::Should => 0.7,
            _ => 1.0,
        };
        gravity / siblings.sqrt()
    }
}
