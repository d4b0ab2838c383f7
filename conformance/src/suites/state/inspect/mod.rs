//! Goes through a real state directory, gives each entry a verdict, and mends records on request.

mod backup;
mod copies;
mod disk;
mod examine;
mod finding;
mod frontmatter;
mod sides;
mod words;

use std::fs::FileType;
use std::path::Path;

use anyhow::Context as _;
use goal_spec::state::record::{self, Kind};
use goal_spec::state::{Json, legacy};

use crate::text::visible;
use disk::{LOCK, Locked, ORIGINALS};
use examine::{Repair, examine};
pub(crate) use finding::{FileReport, Finding, Remedy, Verdict};

const CURRENT: &str = "current.md";
const MEMORY: &str = "memory.md";
const HISTORY: &str = "history";

/// Reports on each entry of `directory`, whose records must name `workspace`, after applying `remedy`.
pub(crate) fn inspect(
    directory: &Path,
    workspace: &str,
    remedy: Option<Remedy>,
) -> anyhow::Result<Vec<FileReport>> {
    let list =
        || disk::entries(directory).with_context(|| format!("cannot list {}", directory.display()));
    let mut entries = list()?;
    let is_state = |name: &Path| {
        [CURRENT, MEMORY, HISTORY, LOCK]
            .iter()
            .any(|known| name == Path::new(known))
    };
    anyhow::ensure!(
        entries.is_empty()
            || directory.ends_with(".use-goal")
            || entries.iter().any(|(name, _)| is_state(name)),
        "{} holds no state file and no .use-goal; name the state directory",
        directory.display()
    );
    let mut inspector = Inspector {
        directory,
        workspace,
        mending: None,
        current: None,
    };
    if let Some(remedy) = remedy
        && !entries.is_empty()
    {
        inspector.mending = Some((remedy, Locked::take(directory)?));
        entries = list()?;
    }
    // The verdict on an archive depends on the current goal.
    entries.sort_by_key(|(name, _)| name != Path::new(CURRENT));
    let mut reports = Vec::new();
    for (name, file_type) in entries {
        if name != Path::new(HISTORY) || !file_type.is_dir() {
            reports.push(inspector.top_entry(&name, file_type));
            continue;
        }
        match disk::entries(&directory.join(HISTORY)) {
            Ok(inside) => reports.extend(
                inside
                    .iter()
                    .map(|(file, file_type)| inspector.history_entry(&name.join(file), *file_type)),
            ),
            Err(error) => reports.push(damaged(&name, Finding::unreadable(&error))),
        }
    }
    reports.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(reports)
}

/// The workspace that the goal or the memory of `directory` names.
pub(crate) fn recorded_workspace(directory: &Path) -> Option<String> {
    [CURRENT, MEMORY].into_iter().find_map(|name| {
        let values = values_at(&directory.join(name))?;
        values["workspace"].as_str().map(str::to_owned)
    })
}

/// The values in a file that looks like a record, however damaged.
fn values_at(path: &Path) -> Option<Json> {
    let values = examine(&disk::read(path).ok()?, Kind::Current, "").values?;
    let is_record = matches!(values["kind"].as_str(), Some("goal" | "memory"));
    (is_record && values.get("schema_version").is_some()).then_some(values)
}

struct Inspector<'a> {
    directory: &'a Path,
    workspace: &'a str,
    mending: Option<(Remedy, Locked<'a>)>,
    current: Option<Json>,
}

impl Inspector<'_> {
    fn top_entry(&mut self, path: &Path, file_type: FileType) -> FileReport {
        let report = match &*path.to_string_lossy() {
            CURRENT => self
                .read(path, file_type)
                .map(|bytes| self.current(path, &bytes)),
            MEMORY => self
                .read(path, file_type)
                .map(|bytes| self.record(path, &bytes, Kind::Memory).0),
            LOCK => regular(file_type)
                .map(|()| FileReport::sound(path, "the writers' lock; it stays after use")),
            HISTORY => Err(Finding::new(
                "it is not a real directory",
                "a symlink or a file was put there",
            )
            .rule("files.irregular")
            .advice("Put a directory in its place.")
            .into()),
            ORIGINALS if file_type.is_dir() => Ok(FileReport::sound(
                path,
                "files as they were before --fix; delete them when you are sure",
            )),
            _ => Ok(self.stray(path, file_type)),
        };
        report.unwrap_or_else(|finding| damaged(path, *finding))
    }

    fn history_entry(&self, path: &Path, file_type: FileType) -> FileReport {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = match name.strip_suffix(".md") {
            Some(stem) if !name.starts_with('.') => stem,
            _ => return self.stray(path, file_type),
        };
        let bytes = match self.read(path, file_type) {
            Ok(bytes) => bytes,
            Err(finding) => return damaged(path, *finding),
        };
        match stem.strip_prefix("legacy-") {
            Some(sha256) => self.backup(path, &bytes, sha256),
            None => self.archive(path, &bytes),
        }
    }

    fn current(&mut self, path: &Path, bytes: &[u8]) -> FileReport {
        if let Some((summary, finding)) = backup::migration(bytes) {
            return FileReport::new(path, summary, [finding], Verdict::Note);
        }
        if let Some(finding) = backup::near_miss(bytes) {
            return damaged(path, finding);
        }
        let report;
        (report, self.current) = self.record(path, bytes, Kind::Current);
        report
    }

    fn archive(&self, path: &Path, bytes: &[u8]) -> FileReport {
        let (mut report, archive) = self.record(path, bytes, Kind::Archive);
        let (verdict, finding) = match (&archive, &self.current) {
            (Some(copy), _) if is_misnamed(path, copy) => (
                Verdict::Damaged,
                self.misplaced(copy).1.rule("history.named"),
            ),
            (Some(archive), Some(goal)) if archive["id"] == goal["id"] => {
                // Only one of the two may have been adopted so far.
                let mut archive = archive.clone();
                archive.set("workspace", goal["workspace"].clone());
                copies::of_current_goal(&archive, goal)
            }
            _ => return report,
        };
        if verdict == Verdict::Damaged || report.verdict == Verdict::Ok {
            report.verdict = verdict;
        }
        report.findings.push(finding);
        report
    }

    /// Examines a record, mends it if that is asked for and possible, and gives its values too.
    fn record(&self, path: &Path, bytes: &[u8], kind: Kind) -> (FileReport, Option<Json>) {
        let examination = examine(bytes, kind, self.workspace);
        let values = examination.values.as_ref();
        let summary = values.map_or_else(|| "no readable record".into(), describe);
        let mut report = FileReport::new(
            path,
            summary,
            examination.findings.clone(),
            Verdict::Damaged,
        );
        if kind == Kind::Archive && values.is_some_and(|archive| is_misnamed(path, archive)) {
            // A copy stays as it is until somebody has chosen.
            return (report, examination.values);
        }
        // Plain `inspect` shows the most that could be done, and so does `--fix` where it can do nothing.
        let asked = self
            .mending
            .as_ref()
            .and_then(|(remedy, _)| examination.repair(*remedy, self.workspace));
        match asked {
            Some(repair) => self.mend(&mut report, bytes, repair),
            None => {
                let possible = examination.repair(Remedy::Adopt, self.workspace);
                report.change = possible.map(|repair| repair.diff);
            }
        }
        (report, examination.values)
    }

    fn backup(&self, path: &Path, bytes: &[u8], sha256: &str) -> FileReport {
        const SUMMARY: &str = "the backup of a legacy document";
        if legacy::sha256(bytes) == sha256 {
            return FileReport::sound(path, SUMMARY);
        }
        let finding = Finding::new(
            "its bytes do not have the SHA-256 in its name",
            "a formatter such as Prettier, Git's autocrlf or an editor",
        );
        let Some(repair) = backup::restore(bytes, sha256) else {
            let advice =
                "Restore it from version control. Only a `migrate` of that same document minds it.";
            return FileReport::new(path, SUMMARY, [finding.advice(advice)], Verdict::Note);
        };
        let mut report =
            FileReport::new(path, SUMMARY, [finding.remedy(Remedy::Fix)], Verdict::Note);
        self.mend(&mut report, bytes, repair);
        report
    }

    fn mend(&self, report: &mut FileReport, old: &[u8], repair: Repair) {
        report.change = Some(repair.diff);
        let Some((remedy, locked)) = &self.mending else {
            return;
        };
        match locked.replace(&report.path, old, repair.text.as_bytes()) {
            Ok(original) => {
                report.original = Some(original);
                if report
                    .findings
                    .iter()
                    .all(|finding| finding.remedy <= Some(*remedy))
                {
                    report.verdict = Verdict::Mended;
                }
            }
            Err(error) => {
                report.verdict = Verdict::Damaged;
                let finding = Finding::new(
                    format!("mending it failed: {error}"),
                    "the disk, or a lack of rights",
                );
                report
                    .findings
                    .push(finding.advice("Nothing is lost. Remove the cause, and run this again."));
            }
        }
    }

    /// An entry that no helper reads. It matters if it is a record, or a sync client's stand-in for one.
    fn stray(&self, path: &Path, file_type: FileType) -> FileReport {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let note = |summary, finding| FileReport::new(path, summary, [finding], Verdict::Note);
        if name.starts_with(".tmp-") {
            let finding = Finding::new("no helper reads it", "an interrupted write");
            return note(
                "a leftover",
                finding.advice("Delete it while no writer runs. Never rename it into place."),
            );
        }
        if name.ends_with(".md.icloud") {
            let finding = Finding::new(
                "helpers take the record for absent",
                "iCloud has moved it off this machine",
            );
            let finding = finding.advice("Download it, and have the folder kept downloaded.");
            return FileReport::new(path, "a placeholder", [finding], Verdict::Damaged);
        }
        if file_type.is_file()
            && let Some(copy) = values_at(&self.directory.join(path))
        {
            let (verdict, finding) = self.misplaced(&copy);
            return FileReport::new(path, describe(&copy), [finding], verdict);
        }
        let is_named_alike = match file_type.is_dir() {
            true => name.starts_with(HISTORY),
            false => {
                name.contains(".md") && (name.starts_with("current") || name.starts_with("memory"))
            }
        };
        if is_named_alike {
            let finding = Finding::new(
                "it is named like a state file, but no helper reads it",
                copies::SYNC_CLIENT,
            );
            let advice = "Compare the two, and move this one out of the state directory.";
            return note("a possible copy", finding.advice(advice));
        }
        FileReport::sound(path, "not a state file; helpers leave it alone")
    }

    fn misplaced(&self, copy: &Json) -> (Verdict, Finding) {
        let home = match (copy["kind"].as_str(), archive_path(copy)) {
            (Some("memory"), _) => MEMORY.to_owned(),
            (_, Some(path)) if !copy["archived"].is_null() => path,
            _ => CURRENT.to_owned(),
        };
        let at = |path: &str| values_at(&self.directory.join(path));
        if home == CURRENT
            && let Some(path) = archive_path(copy)
            && at(&path).is_some_and(|archive| !record::is_ahead(copy, &archive))
        {
            let finding = Finding::new(
                format!("its goal has been archived since, in {path}"),
                copies::SYNC_CLIENT,
            );
            return (
                Verdict::Note,
                finding.advice("Move it out of the state directory."),
            );
        }
        copies::misplaced(copy, &home, at(&home).as_ref())
    }

    fn read(&self, path: &Path, file_type: FileType) -> Result<Vec<u8>, Box<Finding>> {
        regular(file_type)?;
        disk::read(&self.directory.join(path)).map_err(|error| Finding::unreadable(&error).into())
    }
}

/// Where a goal's archive belongs, if its id can be a file's name.
fn archive_path(goal: &Json) -> Option<String> {
    let id = goal["id"].as_str()?;
    let is_id = id.len() == 36
        && id
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    is_id.then(|| format!("{HISTORY}/{id}.md"))
}

fn is_misnamed(path: &Path, archive: &Json) -> bool {
    archive_path(archive).is_some_and(|home| path != Path::new(&home))
}

fn regular(file_type: FileType) -> Result<(), Box<Finding>> {
    if file_type.is_file() {
        return Ok(());
    }
    let finding = |message| Finding::new(message, "something other than a helper made it");
    Err(Box::new(if file_type.is_symlink() {
        finding("it is a symlink")
            .rule("files.symlink")
            .advice("Replace it with a copy of its target.")
    } else {
        finding("it is not a regular file")
            .rule("files.irregular")
            .advice("Move it out of the way.")
    }))
}

fn damaged(path: &Path, finding: Finding) -> FileReport {
    FileReport::new(path, "no readable record", [finding], Verdict::Damaged)
}

fn describe(record: &Json) -> String {
    let text = |key| visible::clip(record[key].as_str().unwrap_or("?"), 60);
    let revision = visible::clip(&record["revision"].to_string(), 60);
    if record["kind"] == *"memory" {
        return format!(
            "memory, revision {revision}, entries: {}",
            record["entries"].items().len()
        );
    }
    let goal = format!(
        "\"{}\", {}, revision {revision}",
        text("title"),
        text("status")
    );
    if record["archived"].is_null() {
        format!("goal {goal}")
    } else {
        format!(
            "archive of {goal}, {} {}",
            text("archive_reason"),
            text("archived")
        )
    }
}
