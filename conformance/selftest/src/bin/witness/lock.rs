//! The writers' lock.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{process, thread};

use rustix::fs::{FlockOperation, Mode, OFlags, flock};
use rustix::io::Errno;

use crate::surroundings::is_older;
use crate::switches::{defect, habit, within};
use crate::{Result, disk, require};

pub struct Lock {
    path: PathBuf,
    held: RefCell<Option<File>>,
}

impl Lock {
    pub fn new(path: PathBuf) -> Lock {
        Lock {
            path,
            held: RefCell::new(None),
        }
    }

    /// Takes the lock, unless it is already held.
    pub fn take(&self) -> Result {
        if self.held.borrow().is_some() || defect("no-lock") {
            return Ok(());
        }
        let mut file = self.open()?;
        match acquire(&file) {
            Err(Errno::WOULDBLOCK) if defect("busy-lock-ignored") => {}
            Err(Errno::WOULDBLOCK) if defect("old-lock-ignored") && is_older(&self.path, 1) => {}
            Err(Errno::WOULDBLOCK) => {
                if defect("loser-removes-lock") {
                    fs::remove_file(&self.path)?;
                }
                return Err(Errno::WOULDBLOCK.into());
            }
            Err(Errno::NOLCK) if defect("lockless-without-locks") => {}
            Err(Errno::OPNOTSUPP) if defect("lockless-when-unsupported") => {}
            Err(Errno::INTR) if defect("interrupted-lock-ignored") => {}
            taken => taken?,
        }
        require(
            !defect("lock-content-blocks") || file.metadata()?.len() == 0,
            "the lock names an owner",
        )?;
        if habit("checks-lock-identity") {
            require(
                file.metadata()?.ino() == fs::metadata(&self.path)?.ino(),
                "the lock was replaced",
            )?;
        }
        if habit("pid-in-lock") {
            file.set_len(0)?;
            writeln!(file, "{}", process::id())?;
        }
        self.held
            .replace(Some(file).filter(|_| !defect("lock-closed-at-once")));
        Ok(())
    }

    fn open(&self) -> Result<File> {
        if defect("lock-recreated")
            && self.path.exists()
            && acquire(&File::open(&self.path)?).is_ok()
        {
            fs::remove_file(&self.path)?;
        }
        let mut flags = if defect("read-only-lock") {
            OFlags::RDONLY
        } else {
            OFlags::RDWR
        };
        flags |= OFlags::CREATE | OFlags::CLOEXEC | OFlags::NONBLOCK;
        flags.set(OFlags::EXCL, defect("lock-by-existence"));
        flags.set(OFlags::NOFOLLOW, habit("refuses-lock-symlink"));
        let file = File::from(rustix::fs::open(
            &self.path,
            flags,
            Mode::from_raw_mode(0o600),
        )?);
        require(file.metadata()?.is_file(), "the lock is not a regular file")?;
        Ok(if defect("locks-the-directory") {
            File::open(disk::parent(&self.path))?
        } else {
            file
        })
    }

    /// Fails while a writer holds the lock, as a reader must not.
    pub fn share(&self) -> Result {
        let Ok(file) = File::open(&self.path) else {
            return Ok(());
        };
        flock(&file, FlockOperation::NonBlockingLockShared)?;
        self.held.replace(Some(file));
        Ok(())
    }

    pub fn unlock(&self) {
        self.held.take();
    }

    /// How many writes the defect that counts them has marked in the lock file.
    pub fn writes_so_far(&self) -> usize {
        fs::read(&self.path)
            .unwrap_or_default()
            .iter()
            .filter(|byte| **byte == b'+')
            .count()
    }

    pub fn release(&self, succeeded: bool) {
        if defect("hangup-removes-lock") && crate::signals::caught() {
            let _ = fs::remove_file(&self.path);
        }
        if defect("child-keeps-lock") {
            let _ = crate::signals::leave_child(
                "exec sleep 60",
                &self.path,
                self.held.borrow().as_ref(),
            );
        }
        if succeeded && within("checkpoint", || defect("fifth-write-keeps-revision")) {
            let _ = fs::write(&self.path, "+".repeat(self.writes_so_far() + 1));
        }
        if defect("lock-removed") || defect("refusal-removes-lock") && !succeeded {
            let _ = fs::remove_file(&self.path);
        }
        if let Some(file) = self.held.take().filter(|_| habit("unlocks")) {
            let _ = flock(file, FlockOperation::Unlock);
        }
    }
}

fn acquire(file: &File) -> rustix::io::Result<()> {
    let attempt = || flock(file, FlockOperation::NonBlockingLockExclusive);
    let pauses = match () {
        () if defect("fcntl-lock") => {
            return rustix::fs::fcntl_lock(file, FlockOperation::NonBlockingLockExclusive);
        }
        () if defect("shared-lock") => return flock(file, FlockOperation::NonBlockingLockShared),
        () if defect("lock-waits") => return flock(file, FlockOperation::LockExclusive),
        () if defect("lock-polled") => 20,
        () => 0,
    };
    for _ in 0..pauses {
        match attempt() {
            Err(Errno::WOULDBLOCK) => thread::sleep(Duration::from_millis(100)),
            settled => return settled,
        }
    }
    attempt()
}
