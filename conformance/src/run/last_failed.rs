//! Remembers which cases failed for each helper command, and under which options, in the user's cache.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::report::{CaseReport, Outcome, Suite};
use crate::run::case::Case;
use crate::text::{self, shell};

/// The options that decide what a case does, and whether its findings fail it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Conditions {
    /// In a record, none means that the case does not depend on it.
    pub seed: Option<u64>,
    pub strict: bool,
    pub thorough: bool,
    pub peer: Option<Vec<OsString>>,
    pub cases: Option<PathBuf>,
}

impl Conditions {
    /// Whether a pass under these conditions shows that a failure under `earlier` is mended.
    fn repeat(&self, earlier: &Self) -> bool {
        (earlier.seed.is_none() || self.seed == earlier.seed)
            && (earlier.peer.is_none() || self.peer == earlier.peer)
            && (self.strict || !earlier.strict)
            && (self.thorough || !earlier.thorough)
            && self.cases == earlier.cases
    }

    /// As options of `run`.
    pub fn words(&self) -> Vec<OsString> {
        let mut words: Vec<OsString> = Vec::new();
        if self.strict {
            words.push("--strict".into());
        }
        if self.thorough {
            words.push("--thorough".into());
        }
        if let Some(seed) = self.seed {
            words.extend(["--seed".into(), seed.to_string().into()]);
        }
        if let Some(peer) = &self.peer {
            words.extend(["--peer".into(), shell::join(peer).into()]);
        }
        if let Some(cases) = &self.cases {
            words.extend(["--cases".into(), cases.into()]);
        }
        words
    }
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Failure {
    case: String,
    conditions: Conditions,
}

pub(crate) struct LastFailed {
    path: Option<PathBuf>,
    /// The latest last.
    failures: Vec<Failure>,
}

impl LastFailed {
    pub fn load(suite: Suite, helper: &[OsString]) -> Self {
        let cache = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute());
        let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let helper = text::digest(helper.iter().map(|word| word.as_encoded_bytes()));
        let path = cache
            .map(|cache| cache.join(format!("goal-conform/failed-2/{}-{helper}", suite.name())));
        let failures = path.as_deref().map(read).unwrap_or_default();
        Self { path, failures }
    }

    pub fn is_empty(&self) -> bool {
        self.failures.is_empty()
    }

    /// Fills in the options that were not given from those of the failures, the latest first.
    pub fn complete(&self, mut given: Conditions) -> Conditions {
        if let (None, Some(latest)) = (&given.cases, self.failures.last()) {
            given.cases.clone_from(&latest.conditions.cases);
        }
        for Failure { conditions, .. } in self.failures.iter().rev() {
            given.seed = given.seed.or(conditions.seed);
            given.peer = given.peer.or_else(|| conditions.peer.clone());
            given.strict |= conditions.strict;
            given.thorough |= conditions.thorough;
        }
        given
    }

    /// Whether a run under these conditions would repeat a failure of the case.
    pub fn has(&self, case: &str, now: &Conditions) -> bool {
        self.failures
            .iter()
            .any(|failure| failure.case == case && now.repeat(&failure.conditions))
    }

    /// Names a failure that a run under these conditions cannot repeat, if there is one.
    pub fn beyond(&self, now: &Conditions) -> Option<String> {
        let Failure { case, conditions } = self
            .failures
            .iter()
            .rfind(|failure| !now.repeat(&failure.conditions))?;
        let options = shell::join([vec!["--last-failed".into()], conditions.words()].concat());
        Some(format!(
            "{case} failed under other options, and was not repeated; run `{options}` too"
        ))
    }

    /// The failures that a run under these conditions would repeat, had their cases not been renamed or removed.
    pub fn gone(&self, all: &[Case], now: &Conditions) -> Vec<String> {
        let ids: HashSet<&str> = all.iter().map(|case| &*case.id).collect();
        self.failures
            .iter()
            .filter(|failure| now.repeat(&failure.conditions) && !ids.contains(&*failure.case))
            .map(|failure| failure.case.clone())
            .collect()
    }

    /// A failure stays on record until its case is repeated without failing, or is among those to `forget`. A cache
    /// that cannot be written is no error.
    pub fn update(self, cases: &[CaseReport], forget: &[String], now: &Conditions) -> Option<()> {
        let path = self.path?;
        // Another run, such as a second shard, may have written since this one began.
        fs::create_dir_all(path.parent()?).ok()?;
        let directory = File::open(path.parent()?).ok()?;
        let _ = directory.lock();
        let mut failures = read(&path);
        failures
            .retain(|failure| !forget.contains(&failure.case) || !now.repeat(&failure.conditions));

        let tells = |case: &&CaseReport| !matches!(case.outcome, Outcome::NotRun | Outcome::Known);
        for case in cases.iter().filter(tells) {
            failures.retain(|failure| failure.case != case.id || !now.repeat(&failure.conditions));
            if case.outcome == Outcome::Fail {
                let seed = if case.seeded { now.seed } else { None };
                failures.push(Failure {
                    case: case.id.clone(),
                    conditions: Conditions {
                        seed,
                        ..now.clone()
                    },
                });
            }
        }
        if failures.is_empty() {
            fs::remove_file(path).ok()
        } else {
            text::file::write(&path, serde_json::to_vec(&failures).ok()?).ok()
        }
    }
}

fn read(path: &Path) -> Vec<Failure> {
    let text = text::file::read(path).unwrap_or_default();
    let mut failures: Vec<Failure> = serde_json::from_str(&text).unwrap_or_default();
    // Whoever deletes their own cases is done with them.
    failures.retain(|failure| {
        failure
            .conditions
            .cases
            .as_ref()
            .is_none_or(|path| path.exists())
    });
    failures
}
