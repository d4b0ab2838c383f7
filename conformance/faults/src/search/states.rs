//! The one search for the disks that a kill or a power cut can leave.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::Path;

use fastrand::Rng;

use crate::call::Op;
use crate::disk::{Cache, Cut, Directories, Disk, Lost, Step};

/// How many subsets a moment at which much is at stake gets, for each that another gets.
const PEAK_SHARE: usize = 8;
/// Many subsets leave the same disk, so this many are looked at for each state that is wanted.
const DRAWS_PER_STATE: usize = 8;
const LOSSES_SHOWN: usize = 4;

#[derive(Clone, Copy)]
pub struct Search {
    /// The most states to give. Where there are more, the seed picks among them.
    pub limit: usize,
    pub seed: u64,
    /// A power cut undoes a change of names only if one of them passes this test.
    pub matters: fn(&OsStr) -> bool,
}

pub struct State {
    /// The index of the last step that was made.
    pub step: usize,
    pub disk: Disk,
    pub losses: Vec<Lost>,
}

impl State {
    /// Whether only a file system with unordered directories can leave it.
    pub fn undoes_names(&self) -> bool {
        self.losses
            .iter()
            .any(|lost| matches!(lost, Lost::Names(_)))
    }

    /// The first few losses in words.
    pub fn describe_losses(&self, spell: impl Fn(&Path) -> String) -> String {
        let mut words: Vec<_> = self
            .losses
            .iter()
            .take(LOSSES_SHOWN)
            .map(|lost| lost.describe(&spell))
            .collect();
        if self.losses.len() > LOSSES_SHOWN {
            words.push("…".into());
        }
        words.join("; ")
    }
}

#[derive(Default)]
pub struct States {
    /// In the order of the steps.
    pub states: Vec<State>,
    /// How many more there may be. It can pass any integer.
    pub left_out: f64,
}

impl Search {
    pub fn new(limit: usize, seed: u64) -> Search {
        Search {
            limit,
            seed,
            matters: |_| true,
        }
    }

    /// At most `limit` of `all`, in their order.
    pub fn sample<T>(&self, all: Vec<T>) -> Vec<T> {
        let chosen: HashSet<usize> = Rng::with_seed(self.seed)
            .choose_multiple(0..all.len(), self.limit)
            .into_iter()
            .collect();
        let numbered = all.into_iter().enumerate();
        numbered
            .filter_map(|(index, item)| chosen.contains(&index).then_some(item))
            .collect()
    }

    /// A kill loses nothing that has reached the kernel, so it leaves the disk as it was after some change.
    pub fn crashes(&self, steps: &[Step]) -> States {
        let (moments, left_out) = self.moments(steps);
        let state = |(step, _): (usize, bool)| State {
            step,
            disk: steps[step].after.clone(),
            losses: Vec::new(),
        };
        States {
            states: moments.into_iter().map(state).collect(),
            left_out: left_out as f64,
        }
    }

    /// The distinct disks that a cut during `steps` can leave. `cache` holds what was unflushed before them, and
    /// then what is unflushed after them.
    pub fn power_cuts(
        &self,
        cache: &mut Cache,
        steps: &[Step],
        directories: Directories,
    ) -> States {
        // Each moment needs room for several states.
        let fewer = Search {
            limit: self.limit.div_ceil(4),
            ..*self
        };
        let (moments, skipped) = fewer.moments(steps);
        let mut moments = moments.into_iter().peekable();
        let mut cuts = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            cache.apply_change(step);
            // A flush only takes states away, so only a change makes a new moment.
            if let Some((_, is_peak)) = moments.next_if(|&(moment, _)| moment == index) {
                let cut = Cut::new(cache, directories, &self.matters, self.seed ^ index as u64);
                cuts.push((index, if is_peak { PEAK_SHARE } else { 1 }, cut));
            }
            cache.apply_flush(step);
        }
        let mut found = self.share_out(cuts);
        found.left_out += skipped as f64;
        found
    }

    /// The distinct disks that a cut can leave now, after the step with this index.
    pub fn power_cut_now(&self, cache: &Cache, step: usize, directories: Directories) -> States {
        self.share_out(vec![(
            step,
            PEAK_SHARE,
            Cut::new(cache, directories, &self.matters, self.seed),
        )])
    }

    /// Takes states from each cut in turn, as many as its share.
    fn share_out(&self, mut cuts: Vec<(usize, usize, Cut)>) -> States {
        let (mut states, mut seen, mut base) = (Vec::new(), HashSet::new(), None);
        let mut draws = self.limit.saturating_mul(DRAWS_PER_STATE);
        'rounds: for round in 0.. {
            if cuts.iter().all(|(.., cut)| cut.left_out() < 1.0) {
                break;
            }
            for (step, share, cut) in &mut cuts {
                if (round + 1) % (PEAK_SHARE / *share) != 0 {
                    continue;
                }
                if states.len() >= self.limit || draws == 0 {
                    break 'rounds;
                }
                let Some((disk, losses)) = cut.next() else {
                    continue;
                };
                draws -= 1;
                let base = base.get_or_insert_with(|| disk.clone());
                if seen.insert(disk.changes_since(base)) {
                    states.push(State {
                        step: *step,
                        disk,
                        losses,
                    });
                }
            }
        }
        states.sort_by_key(|state| (state.step, state.losses.len()));
        States {
            states,
            left_out: cuts.iter().map(|(.., cut)| cut.left_out()).sum(),
        }
    }

    /// The steps that changed something, and how many more there are. Each comes with whether it is a peak: a
    /// change of names, or the last write before one, a flush or the end. Peaks are the last to be left out.
    fn moments(&self, steps: &[Step]) -> (Vec<(usize, bool)>, usize) {
        let is_write =
            |step: &Step| matches!(step.call.op, Op::Write | Op::Store) && !step.call.synchronous;
        let (mut moments, mut write_follows) = (Vec::new(), false);
        for (index, step) in steps.iter().enumerate().rev() {
            if step.changed {
                moments.push((index, !is_write(step) || !write_follows));
                write_follows = is_write(step);
            } else if step.call.op.is_flush() {
                write_follows = false;
            }
        }
        let count = moments.len();
        Rng::with_seed(self.seed).shuffle(&mut moments);
        moments.sort_by_key(|&(_, is_peak)| !is_peak);
        moments.truncate(self.limit);
        moments.sort_unstable();
        let left_out = count - moments.len();
        (moments, left_out)
    }
}
