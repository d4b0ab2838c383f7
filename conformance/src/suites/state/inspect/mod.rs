//! Goes through a real state directory, reading only, and gives each entry a verdict.

mod damage;

use std::fs::{self, FileType};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use goal_spec::state::record::{self, Kind};
use goal_spec::state::{Json, legacy};

/// The most that the reference helper reads.
const LARGEST_FILE: u64 = 128 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grade {
    Sound,
    /// Does no harm as it is, but is worth knowing about.
    Note,
    /// Stops every command that needs it.
    Damaged,
}

#[derive(Debug)]
pub(crate) struct Verdict {
    pub grade: Grade,
    pub line: Option<usize>,
    pub finding: String,
    pub advice: Option<String>,
}

impl Verdict {
    fn sound(finding: impl Into<String>) -> Verdict {
        Verdict {
            grade: Grade::Sound,
            line: None,
            finding: finding.into(),
            advice: None,
        }
    }

    fn note(finding: impl Into<String>, advice: impl Into<String>) -> Verdict {
        Verdict {
            grade: Grade::Note,
            advice: Some(advice.into()),
            ..Verdict::sound(finding)
        }
    }

    fn damaged(finding: impl Into<String>, advice: impl Into<String>) -> Verdict {
        Verdict {
            grade: Grade::Damaged,
            ..Verdict::note(finding, advice)
        }
    }
}

/// Verdicts by path from the state directory. `workspace` is the real path that its records must name.
pub(crate) fn inspect(directory: &Path, workspace: &str) -> io::Result<Vec<(PathBuf, Verdict)>> {
    let mut inspector = Inspector {
        directory,
        workspace,
        current_id: None,
    };
    let mut verdicts = Vec::new();
    // In name order `current.md` comes before `history/`, whose verdicts depend on it.
    for (name, kind) in entries(directory)? {
        if name != Path::new("history") || !kind.is_dir() {
            verdicts.push((name.clone(), inspector.top_entry(&name, kind)));
            continue;
        }
        match entries(&directory.join(&name)) {
            Ok(inside) => verdicts.extend(inside.into_iter().map(|(file, kind)| {
                let path = name.join(file);
                let verdict = inspector.history_entry(&path, kind);
                (path, verdict)
            })),
            Err(error) => verdicts.push((name, unreadable(&error))),
        }
    }
    Ok(verdicts)
}

fn entries(directory: &Path) -> io::Result<Vec<(PathBuf, FileType)>> {
    let listed = fs::read_dir(directory)?
        .map(|entry| entry.and_then(|e| Ok((e.file_name().into(), e.file_type()?))));
    let mut entries: Vec<(PathBuf, FileType)> = listed.collect::<io::Result<_>>()?;
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

struct Inspector<'a> {
    directory: &'a Path,
    workspace: &'a str,
    current_id: Option<String>,
}

impl Inspector<'_> {
    fn top_entry(&mut self, path: &Path, kind: FileType) -> Verdict {
        let verdict = match &*path.to_string_lossy() {
            "current.md" => self.current(path, kind),
            "memory.md" => self.record(path, kind, Kind::Memory).map(|memory| {
                let entries = memory["entries"].items().len();
                Verdict::sound(format!(
                    "memory, revision {}, entries: {entries}",
                    memory["revision"]
                ))
            }),
            ".lock" => {
                regular(kind).map(|()| Verdict::sound("the writers' lock; it stays after use"))
            }
            "history" => Err(Verdict::damaged(
                "it is not a real directory",
                "Put a directory in its place.",
            )),
            name => Ok(stray(name)),
        };
        verdict.unwrap_or_else(|damaged| damaged)
    }

    fn current(&mut self, path: &Path, kind: FileType) -> Result<Verdict, Verdict> {
        let bytes = self.read(path, kind)?;
        if let Ok(document) = legacy::read(&bytes) {
            let sha256 = legacy::sha256(&bytes);
            let odd = if document.open {
                ", spelled in a way that some helpers refuse"
            } else {
                ""
            };
            return Ok(Verdict::note(
                format!(
                    "a legacy document, {}{odd}; SHA-256 {sha256}",
                    document.status
                ),
                format!(
                    "Map it to a goal's input, then run: migrate --expected-sha256 {sha256} --input FILE"
                ),
            ));
        }
        // Even a damaged goal's archive is provisional.
        self.current_id = record::values(&bytes)
            .ok()
            .and_then(|goal| goal["id"].as_str().map(str::to_owned));
        let goal = self.decode(&bytes, Kind::Current)?;
        Ok(Verdict::sound(format!(
            "goal {}, revision {}",
            describe(&goal),
            goal["revision"]
        )))
    }

    fn history_entry(&self, path: &Path, kind: FileType) -> Verdict {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let verdict = match name
            .strip_suffix(".md")
            .filter(|stem| !stem.starts_with('.'))
        {
            None => Ok(stray(&name)),
            Some(stem) => match stem.strip_prefix("legacy-") {
                Some(sha256) => self.backup(path, kind, sha256),
                None => self.archive(path, kind, stem),
            },
        };
        verdict.unwrap_or_else(|damaged| damaged)
    }

    fn archive(&self, path: &Path, kind: FileType, stem: &str) -> Result<Verdict, Verdict> {
        let goal = self.record(path, kind, Kind::Archive)?;
        let id = text(&goal["id"]);
        if id != stem {
            let advice =
                format!("Rename it to {id}.md, or move it out of history/ if it is a copy.");
            return Err(Verdict::damaged(
                "it is not named after its id [history.named]",
                advice,
            ));
        }
        Ok(if self.current_id.as_deref() == Some(id) {
            Verdict::note(
                "a provisional archive: `new` or `clear` was interrupted, and the goal is still current",
                "Leave it. It is not listed, and the next `new` or `clear` overwrites it.",
            )
        } else {
            let (reason, time) = (text(&goal["archive_reason"]), text(&goal["archived"]));
            Verdict::sound(format!("archive of {}, {reason} {time}", describe(&goal)))
        })
    }

    fn backup(&self, path: &Path, kind: FileType, sha256: &str) -> Result<Verdict, Verdict> {
        Ok(if legacy::sha256(&self.read(path, kind)?) == sha256 {
            Verdict::sound("the backup of a legacy document")
        } else {
            Verdict::note(
                "a legacy backup whose bytes do not have the SHA-256 in its name",
                "Restore it from version control. Only a `migrate` of that same document minds it.",
            )
        })
    }

    fn record(&self, path: &Path, file_type: FileType, kind: Kind) -> Result<Json, Verdict> {
        self.decode(&self.read(path, file_type)?, kind)
    }

    fn decode(&self, bytes: &[u8], kind: Kind) -> Result<Json, Verdict> {
        record::decode(bytes, kind, self.workspace)
            .map_err(|refusal| damage::explain(bytes, &refusal, kind))
    }

    fn read(&self, path: &Path, kind: FileType) -> Result<Vec<u8>, Verdict> {
        regular(kind)?;
        let read = || {
            let file = fs::File::open(self.directory.join(path))?;
            if file.metadata()?.len() > LARGEST_FILE {
                return Err(io::Error::other(format!(
                    "it is over the limit of {} MiB",
                    LARGEST_FILE >> 20
                )));
            }
            let mut bytes = Vec::new();
            file.take(LARGEST_FILE)
                .read_to_end(&mut bytes)
                .map(|_| bytes)
        };
        read().map_err(|error| unreadable(&error))
    }
}

fn regular(kind: FileType) -> Result<(), Verdict> {
    match kind {
        _ if kind.is_file() => Ok(()),
        _ if kind.is_symlink() => Err(Verdict::damaged(
            "it is a symlink [files.symlink]",
            "Replace it with a copy of its target.",
        )),
        _ => Err(Verdict::damaged(
            "it is not a regular file [files.irregular]",
            "Move it out of the way.",
        )),
    }
}

fn unreadable(error: &io::Error) -> Verdict {
    Verdict::damaged(
        format!("it cannot be read: {error}"),
        "Check its owner, its mode and its size.",
    )
}

fn stray(name: &str) -> Verdict {
    if name.starts_with(".tmp-") {
        Verdict::note(
            "a leftover of an interrupted write, which no helper reads",
            "Delete it while no writer runs. Never rename it into place.",
        )
    } else {
        Verdict::sound("not a state file; helpers leave it alone")
    }
}

fn describe(goal: &Json) -> String {
    format!(
        "\"{}\", {}",
        crate::text::visible::clip(text(&goal["title"]), 60),
        text(&goal["status"])
    )
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}
