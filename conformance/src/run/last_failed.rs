//! Remembers which cases failed for each helper command, in the user's cache directory.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::report::Suite;
use crate::report::{CaseReport, Outcome};
use crate::text;

pub(crate) struct LastFailed {
    path: Option<PathBuf>,
    pub ids: BTreeSet<String>,
}

impl LastFailed {
    pub fn load(suite: Suite, helper: &[OsString]) -> Self {
        let cache = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute());
        let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let helper = text::digest(helper.iter().map(|word| word.as_encoded_bytes()));
        let path = cache
            .map(|cache| cache.join(format!("goal-conform/failed-1/{}-{helper}", suite.name())));
        let text = path
            .as_deref()
            .and_then(|path| text::file::read(path).ok())
            .unwrap_or_default();
        Self {
            path,
            ids: text.lines().map(str::to_owned).collect(),
        }
    }

    /// A case stays on the list until it runs without failing. A cache that cannot be written is no error.
    pub fn update(mut self, cases: &[CaseReport]) {
        for case in cases {
            match case.outcome {
                Outcome::Fail => _ = self.ids.insert(case.id.clone()),
                Outcome::NotRun => {}
                _ => _ = self.ids.remove(&case.id),
            }
        }
        let _ = match self.path {
            Some(path) if self.ids.is_empty() => std::fs::remove_file(path),
            Some(path) => text::file::write(
                &path,
                &String::from_iter(self.ids.into_iter().map(|id| id + "\n")),
            ),
            None => Ok(()),
        };
    }
}
