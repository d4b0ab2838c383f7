//! One broken rule, with the evidence for it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Instant;

use regex_lite::Regex;

use crate::helper::process::{Call, Exit, Output};
use crate::helper::sandbox::{Content, Entry, Tree};
use crate::report::timeline::Timeline;
use crate::run::replay::Replay;
use crate::text::diff;
use crate::text::visible;

const STDERR_SHOWN: usize = 2000;

/// Evidence is cut to size as it is added, and made printable later: pass it raw.
#[derive(Clone, Debug, Default)]
pub(crate) struct Finding {
    pub rule: String,
    pub message: String,
    /// Findings with the same key are reported as one. By default it is the rule's id.
    pub cause: String,
    pub call: Option<Call>,
    pub exit: Option<Exit>,
    pub stderr: String,
    pub diff: Option<String>,
    /// The last requests to a service, and its replies.
    pub transcript: Option<String>,
    pub timeline: Option<Timeline>,
    /// A sandbox's path, and what it held before `call`.
    pub files: Option<(PathBuf, Tree)>,
    /// How to bring it about again, where `call` on `files` is not the whole story.
    pub replay: Option<Replay>,
    /// Whether it rests on how long something took, which a busy machine distorts.
    pub timed: bool,
    /// When it was made. One from before a hang cannot be an echo of that hang.
    pub made: Option<Instant>,
}

impl Finding {
    pub fn new(rule: impl AsRef<str>, message: impl Into<String>) -> Self {
        let rule = rule.as_ref().to_owned();
        Self {
            cause: rule.clone(),
            rule,
            message: message.into(),
            made: Some(Instant::now()),
            ..Self::default()
        }
    }

    /// The size of the command's input and of the files that it met.
    pub fn bytes(&self) -> u64 {
        let size = |entry: &Entry| match &entry.content {
            Content::File(bytes) => bytes.len(),
            _ => 1,
        };
        let files = self
            .files
            .iter()
            .flat_map(|(_, tree)| tree.values().map(size));
        files
            .chain(self.call.iter().map(|call| call.stdin.len()))
            .sum::<usize>() as u64
    }

    pub fn cause(mut self, key: impl Into<String>) -> Self {
        self.cause = key.into();
        self
    }

    /// For a wrong refusal or a crash: the same complaint is the same cause, whichever rule it breaks.
    pub fn cause_from(self, output: &Output) -> Self {
        let complaint = without_particulars(&visible::tail(&output.stderr, STDERR_SHOWN));
        self.cause(format!("{}: {complaint}", output.exit))
    }

    pub fn call(mut self, call: &Call) -> Self {
        self.call = Some(call.clone());
        self
    }

    pub fn output(mut self, output: &Output) -> Self {
        self.exit = Some(output.exit);
        self.stderr = visible::tail(&output.stderr, STDERR_SHOWN);
        self
    }

    pub fn diff(mut self, expected: impl AsRef<[u8]>, actual: impl AsRef<[u8]>) -> Self {
        self.diff = Some(diff::short(expected.as_ref(), actual.as_ref()));
        self
    }

    pub fn timeline(mut self, timeline: Timeline) -> Self {
        self.timeline = Some(timeline);
        self
    }

    pub fn files(mut self, sandbox: &Path, before: Tree) -> Self {
        self.files = Some((sandbox.to_owned(), before));
        self
    }
}

/// Adds those of `more` whose rule has no finding yet.
pub(crate) fn add_new(findings: &mut Vec<Finding>, more: impl IntoIterator<Item = Finding>) {
    for finding in more {
        if findings.iter().all(|earlier| earlier.rule != finding.rule) {
            findings.push(finding);
        }
    }
}

/// Blanks out what differs between two reports of one fault: paths, ids, hashes and numbers.
fn without_particulars(complaint: &str) -> String {
    static PARTICULARS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"/[^\s"':]+|\.tmp-[\w.-]+|\b[0-9a-f][0-9a-f-]{7,}\b|\d+"#).ok()
    });
    PARTICULARS
        .iter()
        .map(|pattern| pattern.replace_all(complaint.trim(), "_"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn complaints_that_differ_only_in_particulars_are_one_cause() {
        let first =
            without_particulars("/tmp/a/1/x.md: goal 3f2a77aa-1111-4abc-8def-0123456789ab, line 3");
        let second = without_particulars(
            "/tmp/a/22/y.md: goal abcdefab-2222-4abc-8def-aaaaaaaaaaaa, line 14\n",
        );
        assert_eq!(first, second);
        assert_ne!(
            without_particulars("bad title"),
            without_particulars("bad status")
        );
    }
}
