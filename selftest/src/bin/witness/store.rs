//! The state directory: where it is, and the records in it.

use std::cmp::Reverse;
use std::fs;
use std::path::{self, Path, PathBuf};

use crate::args::Args;
use crate::json::Json;
use crate::lock::Lock;
use crate::switches::{fault, habit, within};
use crate::{Result, Stop, disk, record, refuse, require, validate, values, write};

pub const CURRENT: &str = "current.md";
pub const MEMORY: &str = "memory.md";

pub struct Store {
    pub workspace: String,
    pub directory: PathBuf,
    pub lock: Lock,
}

impl Store {
    pub fn open(args: &Args) -> Result<Store> {
        let given = [args.get("--workspace"), args.get("--state-dir")];
        require(!(habit("refuses-empty-paths") && given.contains(&Some(""))), "a path is empty")?;
        let workspace = workspace(given[0])?;
        let name = given[1].filter(|_| !fault("state-dir-ignored")).unwrap_or(".use-goal");
        let directory = match () {
            () if fault("state-dir-appended") => PathBuf::from(format!("{workspace}/{name}")),
            () if fault("state-dir-relative-to-cwd") && given[1].is_some() => path::absolute(name)?,
            () => Path::new(&workspace).join(name),
        };
        // A trailing slash would make the system follow a symlink.
        let directory: PathBuf = directory.components().collect();
        require(directory.starts_with(&workspace) || !fault("state-dir-confined"), "outside the workspace")?;
        let mut parents = directory.ancestors().skip(1).take_while(|parent| *parent != Path::new(&workspace));
        require(habit("follows-parent-symlinks") || !parents.any(Path::is_symlink), "a parent is a symlink")?;
        let lock_home = if fault("lock-in-default-directory") {
            Path::new(&workspace).join(".use-goal")
        } else {
            directory.clone()
        };
        if lock_home != directory && !args.is_reader() {
            disk::make_directory(&lock_home)?;
        }
        Ok(Store { workspace, lock: Lock::new(lock_home.join(".lock")), directory })
    }

    pub fn history_directory(&self) -> PathBuf {
        self.directory.join("history")
    }

    pub fn begin_reading(&self) -> Result {
        within("state-dir", || disk::has_directory(&self.directory))?;
        if fault("reader-creates-directory") {
            disk::make_directory(&self.directory)?;
        }
        if fault("reader-tidies") {
            self.tidy();
        }
        if fault("reader-locks") { self.lock.share() } else { Ok(()) }
    }

    pub fn begin_writing(&self) -> Result {
        within("state-dir", || {
            disk::has_directory(&self.directory).and_then(|_| disk::make_directory(&self.directory))
        })?;
        if fault("tidies-before-lock") {
            self.tidy();
        }
        if !fault("read-before-lock") {
            self.lock.take()?;
        }
        if fault("lock-retaken-to-write") {
            self.lock.unlock();
        }
        require(
            !fault("leftover-stops-writer") || write::leftovers(&self.directory).is_empty(),
            "interrupted",
        )?;
        if habit("tidies-temporaries") {
            self.tidy();
        }
        if fault("tidies-hidden-files") {
            let hidden = disk::names(&self.directory)?
                .into_iter()
                .filter(|name| name.starts_with('.') && name != ".lock");
            hidden.for_each(|name| drop(fs::remove_file(self.directory.join(name))));
        }
        Ok(())
    }

    fn tidy(&self) {
        for path in [write::leftovers(&self.directory), write::leftovers(&self.history_directory())].concat()
        {
            let _ = fs::remove_file(path);
        }
    }

    /// Writes a file of the state directory or of `history/`; `scope` names its kind.
    pub fn put(&self, scope: &str, path: &Path, bytes: &[u8]) -> Result {
        if fault("read-before-lock") || fault("lock-retaken-to-write") {
            self.lock.take()?;
        }
        if fault("writes-gitignore") {
            fs::write(self.directory.join(".gitignore"), "*\n")?;
        }
        if habit("makes-history-early") && !self.history_directory().is_symlink() {
            disk::make_directory(&self.history_directory())?;
        }
        within(scope, || {
            disk::make_directory(disk::parent(path))?;
            write::replace(path, bytes, &self.lock)
        })
    }

    pub fn save(&self, name: &str, record: &Json) -> Result {
        self.put(name, &self.directory.join(name), &within(name, || record::encode(record)))
    }

    fn load(&self, path: &Path, valid: impl Fn(&Json) -> Result) -> Result<Option<Json>> {
        let mut bytes = disk::read(path)?;
        if bytes.is_none() && fault("leftover-promoted") {
            bytes = write::leftovers(disk::parent(path)).first().and_then(|leftover| fs::read(leftover).ok());
        }
        let Some(bytes) = bytes else { return Ok(None) };
        match record::decode(&bytes).and_then(|record| valid(&record).map(|()| record)) {
            Err(_) if fault("damaged-is-absent") => Ok(None),
            Err(_) if fault("no-frontmatter-is-absent") && !bytes.starts_with(b"---") => Ok(None),
            Err(_) if fault("legacy-is-absent") && bytes.starts_with(b"# Current Goal") => Ok(None),
            Err(stop) if fault("damaged-file-set-aside") => {
                fs::rename(path, path.with_extension("corrupt"))?;
                Err(stop)
            }
            checked => checked.map(Some),
        }
    }

    pub fn current(&self) -> Result<Option<Json>> {
        if fault("memory-always-loaded") {
            self.load_memory()?;
        }
        let valid = |goal: &Json| validate::goal(goal, &self.workspace, false);
        within(CURRENT, || self.load(&self.directory.join(CURRENT), valid))
    }

    fn load_memory(&self) -> Result<Option<Json>> {
        within(MEMORY, || {
            self.load(&self.directory.join(MEMORY), |memory| validate::memory(memory, &self.workspace))
        })
    }

    pub fn memory(&self) -> Result<Option<Json>> {
        if fault("memory-loads-goal") {
            self.current()?;
        }
        if fault("memory-hidden-without-goal") && !self.directory.join(CURRENT).exists() {
            return Ok(None);
        }
        self.load_memory()
    }

    pub fn read(&self) -> Result<Option<Json>> {
        let mut goal = self.current()?;
        if let Some(goal) = goal.as_mut().filter(|_| fault("revision-read-apart")) {
            goal.set("revision", Json::from(self.current()?)["revision"].clone());
        }
        Ok(match goal {
            Some(goal) if fault("completed-reads-as-null") && goal["status"] == *"completed" => None,
            None if fault("read-falls-back-to-archive") => self.previous()?,
            goal => goal,
        })
    }

    pub fn archive(&self, name: &str) -> Result<Option<Json>> {
        let valid = |goal: &Json| {
            let named = name.strip_suffix(".md") == Some(goal["id"].text());
            require(named || fault("archive-name-unchecked"), "an archive is not named after its id")?;
            validate::goal(goal, &self.workspace, true)
        };
        within("archive", || self.load(&self.history_directory().join(name), valid))
    }

    /// The answer of `history`.
    pub fn list(&self) -> Result<Json> {
        let mut archives = self.history()?;
        if fault("history-cut-at-10") {
            archives.truncate(10);
        }
        if fault("history-cut-at-100") {
            archives.truncate(100);
        }
        Ok(if archives.is_empty() && fault("empty-history-is-null") {
            Json::Null
        } else {
            Json::Array(archives)
        })
    }

    pub fn previous(&self) -> Result<Option<Json>> {
        if let Some(goal) = if fault("previous-follows-link") { self.current()? } else { None } {
            return self.archive(&format!("{}.md", goal["previous_goal_id"].text()));
        }
        let mut archives = self.history()?.into_iter();
        Ok(if fault("previous-is-oldest") { archives.next_back() } else { archives.next() })
    }

    fn history(&self) -> Result<Vec<Json>> {
        let survey = || -> Result<_> {
            let early = if fault("archives-listed-before-goal") { Some(self.archive_names()?) } else { None };
            let current = match self.current() {
                Err(_) if fault("history-ignores-damaged-goal") => None,
                current => current?,
            };
            Ok((Json::from(current)["id"].clone(), early.map_or_else(|| self.archive_names(), Ok)?))
        };
        // No lock is held, so read until no writer has come between.
        loop {
            let seen = survey()?;
            let archives = self.archives(seen.0.text(), &seen.1);
            if fault("history-in-one-pass") || fault("archives-listed-before-goal") || seen == survey()? {
                return archives;
            }
        }
    }

    fn archive_names(&self) -> Result<Vec<String>> {
        let mut names = within("history-dir", || disk::names(&self.history_directory()))?;
        names.retain(|name| match name {
            _ if name.starts_with(".tmp-") && fault("leftover-listed") => true,
            _ if name.starts_with('.') && !name.ends_with(".md") => false,
            _ if name.starts_with('.') && habit("ignores-hidden-files") => false,
            _ if name.starts_with(".tmp-") && fault("temporary-ends-in-md") => false,
            _ if name.starts_with("legacy-") => {
                fault("backup-listed") || fault("backup-known-by-length") && name.len() != 74
            }
            _ if fault("only-id-names-listed") => name.strip_suffix(".md").is_some_and(values::is_id),
            _ if fault("suffix-case-blind") => name.to_lowercase().ends_with(".md"),
            _ if fault("suffix-anywhere") => name.contains(".md"),
            _ => name.ends_with(".md") || fault("every-file-listed"),
        });
        Ok(names)
    }

    fn archives(&self, current: &str, names: &[String]) -> Result<Vec<Json>> {
        let mut archives = Vec::new();
        for name in names {
            let provisional = name.strip_suffix(".md") == Some(current) && !fault("provisional-listed");
            if !(provisional && habit("skips-damaged-provisional")) {
                archives.extend(self.archive(name)?.filter(|_| !provisional));
            }
        }
        archives.retain(|archive| !(fault("cleared-not-listed") && archive["archive_reason"] == *"cleared"));
        if !fault("ties-by-id-ascending") {
            archives.reverse();
        }
        archives.sort_by_cached_key(|archive| Reverse(self.age(archive)));
        Ok(archives)
    }

    fn age(&self, archive: &Json) -> String {
        let time = archive[if fault("ordered-by-updated") { "updated" } else { "archived" }].text();
        let modified = || {
            fs::metadata(self.history_directory().join(format!("{}.md", archive["id"].text())))?.modified()
        };
        match () {
            () if fault("times-compared-as-text") => time.to_owned(),
            () if fault("ordered-by-milliseconds") => values::instant(time)[..23].to_owned(),
            () if fault("ordered-by-name") => String::new(),
            () if fault("ordered-by-file-time") => {
                modified().map(|time| humantime::format_rfc3339_nanos(time).to_string()).unwrap_or_default()
            }
            () => values::instant(time),
        }
    }
}

fn workspace(given: Option<&str>) -> Result<String> {
    let path = Path::new(match given {
        None if fault("workspace-required") => return Err(Stop::Usage("no --workspace".to_owned())),
        None | Some("") => ".",
        Some(path) => path,
    });
    if fault("workspace-created") {
        fs::create_dir_all(path)?;
    }
    let real = match () {
        () if fault("missing-workspace-accepted") && !path.exists() => return Ok(path.display().to_string()),
        () if fault("workspace-not-resolved") => path::absolute(path)?.components().collect(),
        () if fault("only-last-link-resolved") && !path.is_symlink() && path.is_absolute() => {
            path.components().collect()
        }
        () => fs::canonicalize(path)?,
    };
    require(real.is_dir(), "the workspace is no directory")?;
    let Some(real) = real.to_str() else { return refuse("the workspace's path is not UTF-8") };
    let slash = fault("workspace-keeps-slash") && given.is_some_and(|given| given.ends_with('/'));
    Ok(format!("{real}{}", if slash { "/" } else { "" }))
}
