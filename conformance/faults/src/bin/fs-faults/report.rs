//! The report, from which the verdict is derived.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;
use std::{fmt, fs};

use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    report_version: u32,
    pub verdict: Verdict,
    /// Why the search could not be finished, and the way out.
    pub message: Option<String>,
    pub seed: u64,
    pub before: Option<String>,
    pub after: Option<String>,
    /// Failures first.
    pub findings: Vec<Finding>,
    pub counters: BTreeMap<&'static str, u64>,
    pub not_tried: Vec<String>,
    #[serde(skip)]
    left_out: BTreeMap<String, f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    Incomplete,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Crash,
    Race,
    Power,
    Io,
    Stuck,
    Durability,
}

#[derive(Serialize)]
pub struct Finding {
    pub kind: Kind,
    /// `fail` or `warn`.
    pub outcome: &'static str,
    pub message: String,
    /// How many faults gave a finding of this kind.
    pub count: u64,
    /// What `--replay` takes.
    pub fault: String,
    pub calls: Vec<String>,
    pub observed: String,
    pub remedy: &'static str,
    /// Where `--keep` left the files.
    pub kept: Option<String>,
}

impl Finding {
    pub fn fails(&self) -> bool {
        self.outcome == "fail"
    }
}

impl Report {
    pub fn new(seed: u64) -> Report {
        Report {
            report_version: 1,
            verdict: Verdict::Incomplete,
            message: None,
            seed,
            before: None,
            after: None,
            findings: Vec::new(),
            counters: BTreeMap::new(),
            not_tried: Vec::new(),
            left_out: BTreeMap::new(),
        }
    }

    pub fn leave_out(&mut self, count: f64, noun: &str) {
        if count >= 1.0 {
            *self.left_out.entry(noun.to_owned()).or_default() += count;
        }
    }

    pub fn conclude(&mut self) {
        let counted = self.left_out.iter().map(|(noun, &count)| match count {
            ..1e6 => format!("{count} more {noun}"),
            ..f64::INFINITY => format!("about 10^{:.0} more {noun}", count.log10()),
            _ => format!("over 10^300 more {noun}"),
        });
        self.not_tried.splice(..0, counted);
        self.findings
            .sort_by_key(|finding| (!finding.fails(), finding.kind));
        self.verdict = match &self.message {
            _ if self.findings.iter().any(Finding::fails) => Verdict::Fail,
            Some(_) => Verdict::Incomplete,
            None => Verdict::Pass,
        };
    }

    /// An existing file is replaced atomically, through any symlink to it.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        let existing = match fs::metadata(path) {
            Ok(existing) if existing.is_file() && !path.starts_with("/dev/stdout") => existing,
            _ => {
                return fs::File::options()
                    .append(true)
                    .create(true)
                    .open(path)?
                    .write_all(text.as_bytes());
            }
        };
        let real = path.canonicalize()?;
        let mut file = tempfile::NamedTempFile::new_in(real.parent().unwrap_or(&real))?;
        file.write_all(text.as_bytes())?;
        file.as_file()
            .set_permissions(fs::Permissions::from_mode(existing.permissions().mode()))?;
        file.as_file().sync_all()?;
        file.persist(real).map(drop).map_err(|failed| failed.error)
    }
}

impl From<Verdict> for ExitCode {
    fn from(verdict: Verdict) -> ExitCode {
        ExitCode::from(match verdict {
            Verdict::Pass => 0,
            Verdict::Fail => 1,
            Verdict::Incomplete => 3,
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
