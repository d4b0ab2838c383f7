//! What an inspection says about one file.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Ok,
    /// Does no harm as it is, but is worth knowing about.
    Note,
    /// Stops the commands that need it, or holds work that they would overlook.
    Damaged,
    /// Was damaged, and is not any more.
    Mended,
}

/// The option that mends a finding. `--adopt` does all that `--fix` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Remedy {
    Fix,
    Adopt,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Finding {
    pub rule: Option<&'static str>,
    pub line: Option<usize>,
    pub message: String,
    /// What most likely happened.
    pub cause: &'static str,
    pub remedy: Option<Remedy>,
    /// What a person has to do.
    pub advice: Option<String>,
    /// Both answers, where there are two.
    pub diff: Option<String>,
}

impl Finding {
    pub(super) fn new(message: impl Into<String>, cause: &'static str) -> Finding {
        Finding {
            rule: None,
            line: None,
            message: message.into(),
            cause,
            remedy: None,
            advice: None,
            diff: None,
        }
    }

    pub(super) fn unreadable(error: &io::Error) -> Finding {
        let cause = match error.kind() {
            io::ErrorKind::PermissionDenied => {
                "another user, such as root in a container, wrote it"
            }
            io::ErrorKind::FileTooLarge => "something other than a helper wrote it",
            _ => "the disk or the mount has failed",
        };
        Finding::new(format!("it cannot be read: {error}"), cause)
            .advice("Check its owner, its mode and its size. `chown -R` gives a directory back to its user.")
    }

    pub(super) fn rule(mut self, rule: &'static str) -> Finding {
        self.rule = Some(rule);
        self
    }

    pub(super) fn line(mut self, line: impl Into<Option<usize>>) -> Finding {
        self.line = line.into();
        self
    }

    pub(super) fn remedy(mut self, remedy: Remedy) -> Finding {
        self.remedy = Some(remedy);
        self
    }

    pub(super) fn advice(mut self, advice: impl Into<String>) -> Finding {
        self.advice = Some(advice.into());
        self
    }

    pub(super) fn diff(mut self, diff: String) -> Finding {
        self.diff = (!diff.is_empty()).then_some(diff);
        self
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct FileReport {
    /// From the state directory.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub verdict: Verdict,
    /// What the file is.
    pub summary: String,
    pub findings: Vec<Finding>,
    /// What mending changes, line ends and a byte order mark aside.
    pub change: Option<String>,
    /// Where the bytes from before the mending are, from the state directory.
    pub original: Option<String>,
}

impl FileReport {
    /// The verdict is `if_found` if there are findings.
    pub(super) fn new(
        path: &Path,
        summary: impl Into<String>,
        findings: impl IntoIterator<Item = Finding>,
        if_found: Verdict,
    ) -> FileReport {
        let findings: Vec<Finding> = findings.into_iter().collect();
        FileReport {
            path: path.to_owned(),
            verdict: if findings.is_empty() {
                Verdict::Ok
            } else {
                if_found
            },
            summary: summary.into(),
            findings,
            change: None,
            original: None,
        }
    }

    pub(super) fn sound(path: &Path, summary: impl Into<String>) -> FileReport {
        FileReport::new(path, summary, None, Verdict::Ok)
    }
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}
