//! The state directory: where it is, and the records in it.

use std::cell::RefCell;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use crate::args::Args;
use crate::json::Json;
use crate::lock::Lock;
use crate::switches::{defect, habit, within};
use crate::{Result, Stop, disk, record, refuse, require, validate, write};

pub const CURRENT: &str = "current.md";
pub const MEMORY: &str = "memory.md";

pub struct Store {
    pub workspace: String,
    pub directory: PathBuf,
    pub lock: Lock,
    /// A record that was read too early, with its file's name.
    stale: RefCell<Option<(&'static str, Option<Json>)>>,
}

impl Store {
    pub fn open(args: &Args) -> Result<Store> {
        let given = [args.get("--workspace"), args.get("--state-dir")];
        require(
            !(habit("refuses-empty-paths") && given.contains(&Some(""))),
            "a path is empty",
        )?;
        let workspace = workspace(given[0])?;
        let name = given[1]
            .filter(|_| !defect("state-dir-ignored"))
            .unwrap_or(".use-goal");
        let directory = match () {
            () if defect("state-dir-appended") => PathBuf::from(format!("{workspace}/{name}")),
            () if defect("state-dir-relative-to-cwd") && given[1].is_some() => {
                path::absolute(name)?
            }
            () => {
                Path::new(&workspace).join(within("state-dir", || crate::surroundings::named(name)))
            }
        };
        // A trailing slash would make the system follow a symlink.
        let directory: PathBuf = directory.components().collect();
        require(
            directory.starts_with(&workspace) || !defect("state-dir-confined"),
            "outside the workspace",
        )?;
        let mut parents = directory
            .ancestors()
            .skip(1)
            .take_while(|parent| *parent != Path::new(&workspace));
        require(
            habit("follows-parent-symlinks") || !parents.any(Path::is_symlink),
            "a parent is a symlink",
        )?;
        let lock_home = if defect("lock-in-default-directory") {
            Path::new(&workspace).join(".use-goal")
        } else {
            directory.clone()
        };
        if lock_home != directory && !args.is_reader() {
            disk::make_directory(&lock_home)?;
        }
        Ok(Store {
            workspace,
            lock: Lock::new(lock_home.join(".lock")),
            directory,
            stale: RefCell::new(None),
        })
    }

    pub fn history_directory(&self) -> PathBuf {
        self.directory.join("history")
    }

    pub fn begin_reading(&self) -> Result {
        within("state-dir", || disk::has_directory(&self.directory))?;
        if defect("reader-creates-directory") {
            disk::make_directory(&self.directory)?;
        }
        let current = self.directory.join(CURRENT);
        if defect("reader-creates-lock") && self.directory.exists() {
            fs::File::options()
                .append(true)
                .create(true)
                .open(self.directory.join(".lock"))?;
        }
        if defect("reader-saves-again")
            && let Some(goal) = self.current()?
        {
            self.save(CURRENT, &goal)?;
        }
        if defect("reader-sets-mode") && current.is_file() {
            fs::set_permissions(current, fs::Permissions::from_mode(0o600))?;
        }
        if defect("reader-probes") && fs::write(self.directory.join(".tmp-probe"), "").is_ok() {
            fs::remove_file(self.directory.join(".tmp-probe"))?;
        }
        self.drop_provisional()?;
        if defect("reader-tidies") {
            self.tidy();
        }
        if defect("reader-locks") {
            self.lock.share()
        } else {
            Ok(())
        }
    }

    pub fn begin_writing(&self) -> Result {
        within("state-dir", || {
            disk::has_directory(&self.directory).and_then(|_| disk::make_directory(&self.directory))
        })?;
        if defect("tidies-before-lock") {
            self.tidy();
        }
        self.stale.replace(match () {
            () if defect("goal-read-early") => Some((CURRENT, self.current()?)),
            () if defect("memory-read-early") => Some((MEMORY, self.memory()?)),
            () if defect("predecessor-read-early") => Some(("previous", self.previous()?)),
            () => None,
        });
        if !defect("read-before-lock") {
            self.lock.take()?;
        }
        if defect("lock-retaken-to-write") {
            self.lock.unlock();
        }
        require(
            !defect("leftover-stops-writer") || write::leftovers(&self.directory).is_empty(),
            "interrupted",
        )?;
        if habit("probes-directory") {
            let probe = self
                .directory
                .join(format!(".tmp-probe-{}", std::process::id()));
            fs::write(&probe, "")?;
            fs::remove_file(&probe)?;
        }
        if habit("tidies-temporaries") {
            self.tidy();
        }
        if defect("tidies-hidden-files") {
            let hidden = disk::names(&self.directory)?
                .into_iter()
                .filter(|name| name.starts_with('.') && name != ".lock");
            hidden.for_each(|name| drop(fs::remove_file(self.directory.join(name))));
        }
        Ok(())
    }

    pub fn stale(&self, name: &str) -> Option<Option<Json>> {
        self.stale
            .borrow()
            .clone()
            .filter(|(stale, _)| *stale == name)
            .map(|(_, record)| record)
    }

    pub fn drop_provisional(&self) -> Result {
        if defect("provisional-removed")
            && let Some(goal) = self.current()?
        {
            let _ = fs::remove_file(
                self.history_directory()
                    .join(format!("{}.md", goal["id"].text())),
            );
        }
        Ok(())
    }

    fn tidy(&self) {
        for path in [
            write::leftovers(&self.directory),
            write::leftovers(&self.history_directory()),
        ]
        .concat()
        {
            let _ = fs::remove_file(path);
        }
    }

    /// Writes a file of the state directory or of `history/`; `scope` names its kind.
    pub fn put(&self, scope: &str, path: &Path, bytes: &[u8]) -> Result {
        if defect("read-before-lock") || defect("lock-retaken-to-write") {
            self.lock.take()?;
        }
        if defect("writes-gitignore") {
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
        self.put(
            name,
            &self.directory.join(name),
            &within(name, || record::encode(record)),
        )
    }

    pub fn load(&self, path: &Path, valid: impl Fn(&Json) -> Result) -> Result<Option<Json>> {
        let mut bytes = disk::read(path)?;
        if bytes.is_none() && defect("leftover-promoted") {
            bytes = write::leftovers(disk::parent(path))
                .first()
                .and_then(|leftover| fs::read(leftover).ok());
        }
        let Some(bytes) = bytes else { return Ok(None) };
        match record::decode(&bytes).and_then(|record| valid(&record).map(|()| record)) {
            Err(_) if defect("damaged-is-absent") => Ok(None),
            Err(_) if defect("no-frontmatter-is-absent") && !bytes.starts_with(b"---") => Ok(None),
            Err(_) if defect("legacy-is-absent") && bytes.starts_with(b"# Current Goal") => {
                Ok(None)
            }
            Err(stop) if defect("damaged-file-set-aside") => {
                fs::rename(path, path.with_extension("corrupt"))?;
                Err(stop)
            }
            Err(Stop::Refused(reason)) if !defect("damaged-file-unnamed") => {
                refuse(&format!("{}: {reason}", path.display()))
            }
            checked => checked.map(Some),
        }
    }

    pub fn current(&self) -> Result<Option<Json>> {
        if let Some(goal) = self.stale(CURRENT) {
            return Ok(goal);
        }
        if defect("memory-always-loaded") {
            self.load_memory()?;
        }
        let valid = |goal: &Json| validate::goal(goal, &self.workspace, false);
        within(CURRENT, || self.load(&self.directory.join(CURRENT), valid))
    }

    fn load_memory(&self) -> Result<Option<Json>> {
        within(MEMORY, || {
            self.load(&self.directory.join(MEMORY), |memory| {
                validate::memory(memory, &self.workspace)
            })
        })
    }

    pub fn memory(&self) -> Result<Option<Json>> {
        if let Some(memory) = self.stale(MEMORY) {
            return Ok(memory);
        }
        if defect("memory-loads-goal") {
            self.current()?;
        }
        if defect("memory-hidden-without-goal") && !self.directory.join(CURRENT).exists() {
            return Ok(None);
        }
        self.load_memory()
    }

    pub fn read(&self) -> Result<Option<Json>> {
        let mut goal = self.current()?;
        if let Some(goal) = goal.as_mut().filter(|_| defect("revision-read-apart")) {
            goal.set("revision", Json::from(self.current()?)["revision"].clone());
        }
        Ok(match goal {
            Some(goal) if defect("completed-reads-as-null") && goal["status"] == *"completed" => {
                None
            }
            None if defect("read-falls-back-to-archive") => self.previous()?,
            goal => goal,
        })
    }
}

fn workspace(given: Option<&str>) -> Result<String> {
    let path = Path::new(match given {
        None if defect("workspace-required") => {
            return Err(Stop::Usage("no --workspace".to_owned()));
        }
        None if defect("workspace-defaults-to-parent") => "..",
        None | Some("") => ".",
        Some(path) => path,
    });
    if defect("workspace-created") {
        fs::create_dir_all(path)?;
    }
    let real = match () {
        () if defect("missing-workspace-accepted") && !path.exists() => {
            return Ok(path.display().to_string());
        }
        () if defect("workspace-not-resolved") => path::absolute(path)?.components().collect(),
        () if defect("only-last-link-resolved") && !path.is_symlink() && path.is_absolute() => {
            path.components().collect()
        }

        () if defect("workspace-trimmed") => fs::canonicalize(path.to_string_lossy().trim())?,
        () => fs::canonicalize(path)?,
    };
    require(real.is_dir(), "the workspace is no directory")?;
    let Some(real) = real.to_str() else {
        return refuse("the workspace's path is not UTF-8");
    };
    let slash = defect("workspace-keeps-slash") && given.is_some_and(|given| given.ends_with('/'));
    Ok(format!("{real}{}", if slash { "/" } else { "" }))
}
