//! The disks that a power cut at one moment could leave: any subset of what is unflushed may be lost.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use rangemap::RangeSet;

use super::cache::{Cache, NameChange};
use super::content::pieces;
use super::tree::{Disk, FileId};
use crate::call::FileCall;

/// What a disk writes whole or not at all.
const SECTOR: u64 = 512;
/// Up to this many things at risk, every subset can be listed.
const MOST_LISTED: usize = 12;
/// Up to this many, each is drawn by itself. More are drawn in runs.
const MOST_DRAWN_SINGLY: usize = 256;

/// What a file system promises about changes to directories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directories {
    /// They reach the disk in their order, so losing some is the same as a cut at an earlier moment.
    Ordered,
    /// Each is safe only once its directory is flushed.
    Unordered,
}

/// Something that a cut has taken.
#[derive(Clone, Debug)]
pub enum Lost {
    /// This call's change of names is undone.
    Names(FileCall),
    /// What became of the file's unflushed bytes, reading on from its name.
    Bytes(PathBuf, String),
}

impl Lost {
    pub fn describe(&self, spell: impl Fn(&Path) -> String) -> String {
        match self {
            Lost::Names(call) => format!("`{}` is undone", call.describe(spell)),
            Lost::Bytes(path, what) => format!("{} {what}", spell(path)),
        }
    }
}

/// Something that a cut may take.
enum Risk {
    /// A change of names, by its place in the cache.
    Names(usize),
    /// The unflushed bytes of one sector.
    Sector(FileId, Range<u64>),
    /// The file has this length in place of its latest.
    Length(FileId, u64),
}

/// Which of the risks come about, as runs of their indices.
type Choice = Vec<Range<usize>>;

/// Yields each disk with what it lost, the likeliest to do harm first.
pub(crate) struct Cut {
    cache: Cache,
    risks: Vec<Risk>,
    /// In reverse order.
    telling: Vec<Choice>,
    /// The subsets still to list, as bit masks. If there are too many, it is `None` and they are drawn.
    unlisted: Option<Vec<usize>>,
    tried: HashSet<Choice>,
    random: Rng,
}

impl Cut {
    /// Of the changes to names, only those that involve one which `matters` are undone.
    pub fn new(
        cache: &Cache,
        directories: Directories,
        matters: &dyn Fn(&OsStr) -> bool,
        seed: u64,
    ) -> Cut {
        let mut risks = Vec::new();
        let mut displaced = BTreeSet::new();
        if directories == Directories::Unordered {
            for (index, change) in cache.names.iter().enumerate() {
                if change.earlier.iter().any(|((_, name), _)| matters(name)) {
                    risks.push(Risk::Names(index));
                    displaced.extend(change.earlier.iter().filter_map(|(_, file)| *file));
                }
            }
        }
        let (names, mut files) = (risks.len(), Vec::new());
        for &file in cache.files.keys() {
            if displaced.contains(&file) || cache.now.slots_of(file).next().is_some() {
                let start = risks.len();
                risks.extend(sectors_at_risk(cache, file));
                let sectors = start..risks.len();
                risks.extend(lengths_at_risk(cache, file));
                files.push((sectors.clone(), sectors.end..risks.len()));
            }
        }
        let mut random = Rng::with_seed(seed);
        let unlisted = (risks.len() <= MOST_LISTED).then(|| {
            let mut masks = Vec::from_iter(0..1 << risks.len());
            random.shuffle(&mut masks);
            masks
        });
        Cut {
            telling: telling_choices(names, &files, risks.len())
                .into_iter()
                .rev()
                .collect(),
            cache: cache.clone(),
            risks,
            unlisted,
            tried: HashSet::new(),
            random,
        }
    }

    /// How many subsets have not been yielded.
    pub fn left_out(&self) -> f64 {
        2f64.powf(self.risks.len() as f64) - self.tried.len() as f64
    }

    fn draw(&mut self) -> Option<Choice> {
        let count = self.risks.len();
        let single = |index: usize| index..index + 1;
        if let Some(masks) = &mut self.unlisted {
            let mask = masks.pop()?;
            return Some(
                (0..count)
                    .filter(|bit| mask >> bit & 1 == 1)
                    .map(single)
                    .collect(),
            );
        }
        // Losing little and losing nearly everything are as telling as losing half.
        Some(match self.random.u8(..4) {
            0 => vec![single(self.random.usize(..count))],
            1 => {
                let kept = self.random.usize(..count);
                vec![0..kept, kept + 1..count]
            }
            _ if count <= MOST_DRAWN_SINGLY => {
                let share = self.random.f64();
                (0..count)
                    .filter(|_| self.random.f64() < share)
                    .map(single)
                    .collect()
            }
            _ => {
                let mut edges: Vec<_> = (0..16).map(|_| self.random.usize(..=count)).collect();
                edges.sort_unstable();
                edges.chunks(2).map(|pair| pair[0]..pair[1]).collect()
            }
        })
    }

    fn disk_after(&self, choice: &Choice) -> (Disk, Vec<Lost>) {
        let lost: Vec<&Risk> = choice
            .iter()
            .flat_map(|run| &self.risks[run.clone()])
            .collect();
        let mut disk = self.cache.now.clone();
        let mut words = self.undo_names(&lost, &mut disk);
        for (&file, dirty) in &self.cache.files {
            let (mut sectors, mut length) = (RangeSet::new(), None);
            for risk in &lost {
                match risk {
                    Risk::Sector(of, bytes) if *of == file => sectors.insert(bytes.clone()),
                    Risk::Length(of, to) if *of == file => length = length.or(Some(*to)),
                    _ => {}
                }
            }
            let (Some(now), Some(path)) = (self.cache.now.content(file), disk.paths_of(file).pop())
            else {
                continue;
            };
            let mut content = now.clone();
            content.set_len(length.unwrap_or(now.len()));
            // Where a cut of the length is lost, the old bytes are still there.
            content.copy_from(&dirty.safe, now.len()..u64::MAX);
            for sectors in sectors.iter() {
                for range in dirty
                    .dirty
                    .overlapping(sectors)
                    .chain(dirty.dropped.overlapping(sectors))
                {
                    content.copy_from(
                        &dirty.safe,
                        range.start.max(sectors.start)..range.end.min(sectors.end),
                    );
                }
            }
            if content != *now {
                words.push(Lost::Bytes(path, describe(&sectors, length, now.len())));
                disk.set_content(file, content);
            }
        }
        (disk, words)
    }

    /// A change that is lost takes the later changes of its names with it.
    fn undo_names(&self, lost: &[&Risk], disk: &mut Disk) -> Vec<Lost> {
        let chosen: HashSet<usize> = lost
            .iter()
            .filter_map(|risk| match risk {
                Risk::Names(index) => Some(*index),
                _ => None,
            })
            .collect();
        let (mut undone, mut slots) = (Vec::<&NameChange>::new(), HashSet::new());
        for (index, change) in self.cache.names.iter().enumerate() {
            if chosen.contains(&index)
                || change.earlier.iter().any(|(slot, _)| slots.contains(slot))
            {
                slots.extend(change.earlier.iter().map(|(slot, _)| slot));
                undone.push(change);
            }
        }
        for (slot, file) in undone.iter().rev().flat_map(|change| &change.earlier) {
            disk.bind(slot.clone(), *file);
        }
        undone
            .iter()
            .map(|change| Lost::Names(change.call.clone()))
            .collect()
    }
}

impl Iterator for Cut {
    type Item = (Disk, Vec<Lost>);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let runs = self.telling.pop().or_else(|| self.draw())?;
            let merged: RangeSet<usize> = runs.into_iter().filter(|run| !run.is_empty()).collect();
            let choice = Vec::from_iter(merged);
            if self.tried.insert(choice.clone()) {
                return Some(self.disk_after(&choice));
            }
        }
    }
}

/// The sectors in which the disk may differ from what the file holds.
fn sectors_at_risk(cache: &Cache, file: FileId) -> Vec<Risk> {
    let (Some(now), safe) = (cache.now.content(file), &cache.files[&file].safe) else {
        return Vec::new();
    };
    let spans = safe.differences(now).into_iter();
    let pieces = spans.flat_map(|span| pieces(span.start..span.end.min(now.len()), SECTOR));
    pieces
        .filter(|piece| safe.read(piece.clone()) != now.read(piece.clone()))
        .map(|piece| piece.start - piece.start % SECTOR)
        .map(|start| Risk::Sector(file, start..start + SECTOR))
        .collect()
}

/// The flushed length, and for a file that grew, one on the way.
fn lengths_at_risk(cache: &Cache, file: FileId) -> Vec<Risk> {
    let safe = cache.files[&file].safe.len();
    let now = cache
        .now
        .content(file)
        .map_or(safe, |content| content.len());
    let halfway = safe.midpoint(now).next_multiple_of(SECTOR);
    let mut lengths = Vec::new();
    if safe != now {
        lengths.push(Risk::Length(file, safe));
    }
    if safe < halfway && halfway < now {
        lengths.push(Risk::Length(file, halfway));
    }
    lengths
}

/// The choices that show the usual mistakes. `files` has each file's sectors and lengths among the risks.
fn telling_choices(
    names: usize,
    files: &[(Range<usize>, Range<usize>)],
    count: usize,
) -> Vec<Choice> {
    type Pick = fn(Range<usize>, Range<usize>) -> Range<usize>;
    let picks: [Pick; 7] = [
        |sectors, lengths| sectors.start..lengths.end,
        |sectors, _| sectors.start.midpoint(sectors.end)..sectors.end,
        |sectors, _| sectors,
        |sectors, _| sectors.start..sectors.start.midpoint(sectors.end),
        |_, lengths| (lengths.start + 1).min(lengths.end)..lengths.end,
        |sectors, _| sectors.end.saturating_sub(1).max(sectors.start)..sectors.end,
        |sectors, _| sectors.start..(sectors.start + 1).min(sectors.end),
    ];
    // The latest files and names come first: earlier ones had their turn at earlier moments.
    let of_files = |pick: Pick| {
        files
            .iter()
            .rev()
            .take(8)
            .map(move |file| pick(file.0.clone(), file.1.clone()))
    };
    let mut runs = Vec::from_iter(std::iter::once(0..0));
    runs.extend((0..names).rev().take(8).map(|index| index..index + 1));
    runs.extend(of_files(picks[0]).chain([names..count, 0..names, 0..count]));
    runs.extend(picks[1..].iter().flat_map(|&pick| of_files(pick)));
    runs.into_iter().map(|run| vec![run]).collect()
}

fn describe(sectors: &RangeSet<u64>, length: Option<u64>, full: u64) -> String {
    let reach = length.unwrap_or(full).min(full);
    let lost: Vec<_> = sectors.iter().filter(|range| range.start < reach).collect();
    let mut spans: Vec<_> = lost
        .iter()
        .take(3)
        .map(|it| format!("{}-{}", it.start, it.end.min(reach) - 1))
        .collect();
    if lost.len() > spans.len() {
        spans.push("…".into());
    }
    let bytes = format!("lost the unflushed bytes in {}", spans.join(", "));
    match length {
        None => bytes,
        Some(length) if lost.is_empty() => format!("has {length} bytes in place of {full}"),
        Some(length) => format!("has {length} bytes in place of {full}, and {bytes}"),
    }
}
