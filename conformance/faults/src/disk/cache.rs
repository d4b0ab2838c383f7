//! What a run has changed and not yet flushed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;

use rangemap::RangeSet;

use super::content::Content;
use super::journal::Step;
use super::mirror::WHOLE;
use super::tree::{Disk, FileId, Slot};
use crate::call::{Errno, FileCall, Op, Outcome};

#[derive(Clone)]
pub struct Cache {
    pub(super) now: Disk,
    pub(super) files: BTreeMap<FileId, DirtyFile>,
    /// Oldest first.
    pub(super) names: Vec<NameChange>,
}

#[derive(Clone)]
pub(super) struct DirtyFile {
    /// What the disk is sure to hold.
    pub safe: Content,
    /// Written since, and not flushed.
    pub dirty: RangeSet<u64>,
    /// Written, and then the flush failed. The kernel marks such pages clean, so another flush does not save
    /// them; only writing them again does.
    pub dropped: RangeSet<u64>,
}

/// What one call did to names, which reaches the disk as a whole or not at all.
#[derive(Clone)]
pub(super) struct NameChange {
    /// Each name, and what it led to before.
    pub earlier: Vec<(Slot, Option<FileId>)>,
    pub call: FileCall,
}

impl NameChange {
    /// Changes of one name reach the disk in their order.
    pub fn shares_a_name_with(&self, other: &NameChange) -> bool {
        let is_shared = |slot| other.earlier.iter().any(|(theirs, _)| theirs == slot);
        self.earlier.iter().any(|(slot, _)| is_shared(slot))
    }
}

impl Cache {
    /// Starts from a disk on which everything is safe.
    pub fn new(disk: &Disk) -> Cache {
        Cache {
            now: disk.clone(),
            files: BTreeMap::new(),
            names: Vec::new(),
        }
    }

    pub fn apply(&mut self, step: &Step) {
        self.apply_change(step);
        self.apply_flush(step);
    }

    /// Whether all of the file's bytes, and its length, are safe.
    pub fn is_flushed(&self, file: FileId) -> bool {
        self.files
            .get(&file)
            .is_none_or(|dirty| Some(&dirty.safe) == self.now.content(file))
    }

    /// The files that have bytes whose flush failed, and that were not written again.
    pub fn files_with_dropped_bytes(&self) -> impl Iterator<Item = FileId> {
        let files = self.files.iter();
        files.filter_map(|(&file, dirty)| (!dirty.dropped.is_empty()).then_some(file))
    }

    /// The disk as it reads once the kernel has let go of the pages that it failed to write.
    pub fn without_dropped_bytes(&self) -> Disk {
        let mut disk = self.now.clone();
        for (&file, dirty) in &self.files {
            let mut content = disk.content(file).cloned().unwrap_or_default();
            dirty
                .dropped
                .iter()
                .for_each(|range| content.copy_from(&dirty.safe, range.clone()));
            disk.set_content(file, content);
        }
        disk
    }

    /// The names whose latest change is not safe.
    pub fn unflushed_names(&self) -> impl Iterator<Item = &OsStr> {
        let slots = self.names.iter().flat_map(|change| &change.earlier);
        slots.map(|((_, name), _)| name.as_os_str())
    }

    /// The first half of [`Self::apply`]. A cut between the two falls within a synchronous write.
    pub(crate) fn apply_change(&mut self, step: &Step) {
        self.now = step.after.clone();
        let mut files: Vec<FileId> = step.before.altered_files(&step.after).collect();
        if step.written().is_some() {
            files.extend(step.file);
        }
        for file in files {
            if let (Some(old), Some(new)) = (step.before.content(file), step.after.content(file)) {
                self.note_write(file, old, new, step.written());
            }
        }
        let slots = step.before.renamed_slots(&step.after).into_iter();
        let earlier: Vec<_> = slots
            .map(|slot| (slot.clone(), step.before.at(&slot)))
            .collect();
        if !earlier.is_empty() {
            let call = step.call.clone();
            self.names.push(NameChange { earlier, call });
        }
    }

    fn note_write(
        &mut self,
        file: FileId,
        old: &Content,
        new: &Content,
        written: Option<Range<u64>>,
    ) {
        let entry = self.files.entry(file).or_insert_with(|| DirtyFile {
            safe: old.clone(),
            dirty: RangeSet::new(),
            dropped: RangeSet::new(),
        });
        let mut ranges = written.map_or_else(|| old.differences(new), |range| vec![range]);
        // A file that was cut short and grows again has zeros where the disk may still have its old bytes.
        ranges.push(old.len()..new.len().min(entry.safe.len()));
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            entry.dropped.remove(range.clone());
            entry.dirty.insert(range);
        }
        entry.dirty.remove(new.len()..u64::MAX);
        entry.dropped.remove(new.len()..u64::MAX);
    }

    pub(crate) fn apply_flush(&mut self, step: &Step) {
        let (files, range) = match step.call.op {
            Op::FlushAll => (self.files.keys().copied().collect(), WHOLE),
            Op::Flush => (
                Vec::from_iter(step.file),
                step.call.range.clone().unwrap_or(WHOLE),
            ),
            Op::Write if step.call.synchronous && step.succeeded() => {
                (Vec::from_iter(step.file), step.written().unwrap_or(WHOLE))
            }
            _ => return,
        };
        match step.outcome {
            _ if range.is_empty() => {}
            Outcome::Returned(_) => {
                files
                    .into_iter()
                    .for_each(|file| self.flush_file(file, &range));
                match (step.call.op, step.file) {
                    (Op::FlushAll, _) => self.names.clear(),
                    (_, Some(directory)) => self.flush_directory(directory),
                    _ => {}
                }
            }
            Outcome::Failed(Errno::EIO | Errno::ENOSPC | Errno::EDQUOT | Errno::EROFS) => {
                for file in files {
                    if let Some(entry) = self.files.get_mut(&file) {
                        entry.dropped.extend(take_within(&mut entry.dirty, &range));
                    }
                }
            }
            _ => {}
        }
    }

    fn flush_file(&mut self, file: FileId, range: &Range<u64>) {
        let (Some(entry), Some(now)) = (self.files.get_mut(&file), self.now.content(file)) else {
            return;
        };
        let reaches_the_end = range.end >= now.len();
        entry.safe.set_len(if reaches_the_end {
            now.len()
        } else {
            entry.safe.len().max(range.end)
        });
        for saved in take_within(&mut entry.dirty, range) {
            entry.safe.copy_from(now, saved);
        }
        if reaches_the_end && entry.dirty.is_empty() && entry.dropped.is_empty() {
            self.files.remove(&file);
        }
    }

    fn flush_directory(&mut self, directory: FileId) {
        let (mut saved, mut unsaved) = (Vec::<NameChange>::new(), Vec::new());
        for change in std::mem::take(&mut self.names).into_iter().rev() {
            let is_inside = change
                .earlier
                .iter()
                .any(|((parent, _), _)| *parent == directory);
            if is_inside || saved.iter().any(|later| later.shares_a_name_with(&change)) {
                // Only a move between directories can save a change elsewhere.
                if change
                    .earlier
                    .iter()
                    .any(|((parent, _), _)| *parent != directory)
                {
                    saved.push(change);
                }
            } else {
                unsaved.push(change);
            }
        }
        self.names = unsaved.into_iter().rev().collect();
    }
}

/// Removes and gives the parts of `set` that lie in `range`.
fn take_within(set: &mut RangeSet<u64>, range: &Range<u64>) -> Vec<Range<u64>> {
    let clipped = |part: &Range<u64>| part.start.max(range.start)..part.end.min(range.end);
    let taken = set.overlapping(range).map(clipped).collect();
    set.remove(range.clone());
    taken
}
