//! Records what each call of one run did to the watched directory.
//!
//! A call's arguments say where to look, and its effect is then read from the disk, so every way of writing is
//! recorded alike. [`Mirror::verify`] finds a change that no call accounts for.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::access;
use super::mirror::{Mirror, WHOLE, reading_error};
use super::tree::{Disk, FileId, Node};
use crate::call::{FileCall, Inode, Op, Outcome};
use crate::error::Result;
use crate::fault::Fault;
use crate::site::Site;
use crate::supervisor::{Performed, Running};

#[derive(Clone, Debug)]
pub struct Step {
    pub call: FileCall,
    /// The file that the call has open.
    pub file: Option<FileId>,
    pub fault: Option<Fault>,
    pub outcome: Outcome,
    pub before: Disk,
    pub after: Disk,
    /// Whether it changed a name, a mode or a byte.
    pub changed: bool,
}

impl Step {
    pub fn succeeded(&self) -> bool {
        matches!(self.outcome, Outcome::Returned(_))
    }

    /// The bytes that a write took, whether or not they were new.
    pub(super) fn written(&self) -> Option<Range<u64>> {
        written(&self.call, self.outcome)
    }
}

fn written(call: &FileCall, outcome: Outcome) -> Option<Range<u64>> {
    match (call.op, &call.range, outcome) {
        (Op::Write, Some(range), Outcome::Returned(count)) => {
            Some(range.start..range.start + count)
        }
        _ => None,
    }
}

/// Every method takes the mirror of the directory that the program's [`Trace`](crate::Trace) watches.
#[derive(Default)]
pub struct Journal {
    steps: Vec<Step>,
    /// Files without a name, held open so that their inode numbers are not used again.
    unnamed: BTreeMap<FileId, File>,
    /// Files that can change without a call, each with the path at which it was mapped.
    mapped: BTreeMap<FileId, (File, PathBuf)>,
}

impl Journal {
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Records calls until the program ends, or stands before the call at `site`, which it gives.
    pub fn follow(
        &mut self,
        mirror: &mut Mirror,
        running: &mut Running,
        site: Option<&Site>,
    ) -> Result<Option<FileCall>> {
        let mut seen = 0;
        while let Some(call) = running.next_call()? {
            if let Some(site) = site
                && site.fits(&call)
            {
                seen += 1;
                if seen == site.nth {
                    return Ok(Some(call));
                }
            }
            self.perform(mirror, running, call)?;
        }
        Ok(None)
    }

    /// Makes the call at which the program is stopped.
    pub fn perform(
        &mut self,
        mirror: &mut Mirror,
        running: &mut Running,
        call: FileCall,
    ) -> Result<&Step> {
        if !call.op.is_lookup() {
            self.note_stores(mirror, call.late)?;
        }
        let target = self.open_target(mirror, &call).map_err(reading_error)?;
        let file = call.inode().and_then(|inode| mirror.id_of(inode));
        let before = mirror.disk.clone();
        let Performed { fault, outcome } = running.perform(None)?;
        if call.op.may_change() || call.op == Op::Map {
            self.take_in(mirror, &call, outcome, target)
                .map_err(reading_error)?;
            let is_held =
                |file| self.mapped.contains_key(&file) || self.unnamed.contains_key(&file);
            mirror.forget_removed(&before, is_held);
        }
        Ok(self.push(call, file, fault, outcome, before, mirror))
    }

    /// Takes in what has been stored through mappings, as a step for each file.
    pub fn note_stores(&mut self, mirror: &mut Mirror, late: bool) -> Result<()> {
        let mapped = std::mem::take(&mut self.mapped);
        for (&id, (file, path)) in &mapped {
            let before = mirror.disk.clone();
            mirror.read_range(id, file, WHOLE).map_err(reading_error)?;
            if before.content(id) != mirror.disk.content(id) {
                let path = mirror
                    .disk
                    .paths_of(id)
                    .pop()
                    .unwrap_or_else(|| path.clone());
                let call = FileCall {
                    late,
                    ..FileCall::new(Op::Store, path)
                };
                self.push(call, Some(id), None, Outcome::Returned(0), before, mirror);
            }
        }
        self.mapped = mapped;
        Ok(())
    }

    /// Gives the steps, once the program has ended.
    pub fn finish(mut self, mirror: &mut Mirror) -> Result<Vec<Step>> {
        self.note_stores(mirror, false)?;
        for &file in self.unnamed.keys().chain(self.mapped.keys()) {
            if mirror.disk.paths_of(file).is_empty() {
                mirror.forget(file);
            }
        }
        Ok(self.steps)
    }

    fn push(
        &mut self,
        call: FileCall,
        file: Option<FileId>,
        fault: Option<Fault>,
        outcome: Outcome,
        before: Disk,
        mirror: &Mirror,
    ) -> &Step {
        let after = mirror.disk.clone();
        let changed = call.op.may_change()
            && (!before.renamed_slots(&after).is_empty()
                || before.altered_files(&after).next().is_some());
        self.steps.push_mut(Step {
            call,
            file,
            fault,
            outcome,
            before,
            after,
            changed,
        })
    }

    /// The file whose bytes the call may change. It is opened first, since the program may die in the call.
    fn open_target(
        &mut self,
        mirror: &mut Mirror,
        call: &FileCall,
    ) -> io::Result<Option<(FileId, File)>> {
        let path = match (&call.file, call.op) {
            (Some(open), Op::Write | Op::Resize | Op::Map) if !open.is_directory => {
                open.handle.clone()
            }
            (None, Op::Create | Op::Resize) => {
                let file = mirror.disk.find(&call.path);
                if file.and_then(|file| mirror.disk.content(file)).is_none() {
                    return Ok(None);
                }
                mirror.root.join(&call.path)
            }
            _ => return Ok(None),
        };
        let file = match access::open(&path) {
            Ok(file) => file,
            // The program has been killed, or somebody else has removed the file.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => {
                return Ok(None);
            }
            Err(_) if fs::symlink_metadata(&path).is_err() => return Ok(None),
            Err(error) => return Err(error),
        };
        let inode = Inode::of(&file.metadata()?);
        if let Some(id) = mirror.id_of(inode) {
            return Ok(Some((id, file)));
        }
        let id = mirror.new_id(inode);
        mirror.read_range(id, &file, WHOLE)?;
        self.unnamed.insert(id, file.try_clone()?);
        Ok(Some((id, file)))
    }

    fn take_in(
        &mut self,
        mirror: &mut Mirror,
        call: &FileCall,
        outcome: Outcome,
        target: Option<(FileId, File)>,
    ) -> io::Result<()> {
        match (call.op, target) {
            _ if matches!(outcome, Outcome::Failed(_)) && call.op != Op::Resize => {}
            (Op::Map, Some((id, file))) => {
                mirror.volatile.insert(id);
                self.mapped.insert(id, (file, call.path.clone()));
            }
            (Op::Write, Some((id, file))) => {
                let range = written(call, outcome).or(call.range.clone());
                mirror.read_range(id, &file, range.unwrap_or(WHOLE))?;
            }
            (_, Some((id, file))) => {
                mirror.read_range(id, &file, call.range.clone().unwrap_or(0..0))?
            }
            (Op::Chmod, None) => take_in_mode(mirror, call),
            (Op::Write | Op::Resize | Op::Map, None) => {}
            (_, None) => {
                let inside = call
                    .source
                    .iter()
                    .chain([&call.path])
                    .filter(|path| path.is_relative());
                let mut bindings = Vec::new();
                for path in inside {
                    let creates = matches!(call.op, Op::Create | Op::Mkdir | Op::Symlink);
                    bindings
                        .extend(mirror.look_up(path, creates && mirror.disk.find(path).is_none())?);
                }
                bindings
                    .into_iter()
                    .for_each(|(slot, file)| mirror.disk.bind(slot, file));
            }
        }
        Ok(())
    }
}

fn take_in_mode(mirror: &mut Mirror, call: &FileCall) {
    let named = mirror.root.join(&call.path);
    let path: &Path = call.file.as_ref().map_or(&named, |open| &open.handle);
    if let Ok(metadata) = fs::metadata(path)
        && let Some(file) = mirror.id_of(Inode::of(&metadata))
        && let Some(node) = mirror.disk.node(file).cloned()
    {
        let mode = metadata.mode() & 0o7777;
        mirror.disk.set_node(file, Node { mode, ..node });
    }
}
