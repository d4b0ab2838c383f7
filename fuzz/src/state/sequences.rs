//! Runs many commands on one disk, with errors, kills, power losses and racing readers between them.

use goal_spec::state::{Entry, legacy};

use super::differential::compare;
use super::disk::{Entries, Fault, MemoryDisk};
use super::request::{Place, Request, empty_world};
use super::script::{self, Action, ERROR, Frame, KILL, LOCKED, RACE};

const MOST_FRAMES: usize = 32;
const PACES: usize = 8;

/// The `sequences` target.
pub fn sequences(data: &[u8]) {
    let (place, frames) = script::decode(data);
    let mut run = Run::on(place, empty_world().entries);
    for (frame, number) in frames.iter().take(MOST_FRAMES).zip(0..) {
        match frame.action {
            Action::Run(command) => run.command(
                &frame.request(command, place, number, &run.disk.files()),
                frame,
            ),
            Action::Put(slot) => {
                let mut start = empty_world();
                start.entries = run.disk.files();
                frame.put(slot, place, &mut start);
                run = Run::on(place, start.entries);
            }
            Action::PowerLoss => run = Run::on(place, run.lose_power(frame.fault[1])),
        }
    }
}

struct Run {
    place: Place,
    disk: MemoryDisk,
    /// What a power loss may leave: the last state reported as done, and those that failed commands left since.
    survivable: Vec<Entries>,
}

impl Run {
    fn on(place: Place, files: Entries) -> Self {
        Self {
            place,
            survivable: vec![visible(place, &files)],
            disk: MemoryDisk::new(files),
        }
    }

    fn command(&mut self, request: &Request, frame: &Frame) {
        let [kind, number] = frame.fault;
        let fault = match kind % 8 {
            ERROR => Fault::Error(number.into()),
            KILL => Fault::Kill(number.into()),
            LOCKED => Fault::Locked,
            RACE if !request.command.is_writer() => return self.race(request, frame),
            _ => Fault::None,
        };
        let before = self.disk.files();
        let clean = compare(request, &before, matches!(fault, Fault::Locked));
        self.disk.arm(fault);
        let answer = request.execute(&self.disk).ok();
        if !request.command.is_writer() {
            assert_eq!(self.disk.files(), before, "a reader changed something");
        }

        let (now, after) = (
            visible(self.place, &self.disk.files()),
            visible(self.place, &clean.files),
        );
        if answer.is_some() {
            assert_eq!(answer, clean.answer, "a fault changed the answer");
            assert_eq!(now, after, "the change was reported as done");
            if request.command.is_writer() {
                self.survivable.clear();
            }
        } else {
            assert!(
                now == after || now == visible(self.place, &before),
                "neither before nor after: {now:?}"
            );
        }
        self.survivable.push(now);
        // Trying a power loss costs little, so it does not wait for the script to ask.
        for seed in [0, number | 1] {
            self.lose_power(seed);
        }
    }

    /// Seed 0 loses all that is unflushed.
    fn lose_power(&self, seed: u8) -> Entries {
        let mut random = fastrand::Rng::with_seed(seed.into());
        let files = self.disk.after_power_loss(|| seed != 0 && random.bool());
        assert!(
            self.survivable.contains(&visible(self.place, &files)),
            "a power loss left {:?}",
            files.keys()
        );
        files
    }

    /// Plays the latest writes again under a reader, at several paces.
    fn race(&self, request: &Request, frame: &Frame) {
        let timeline = self.disk.timeline();
        let window = &timeline[timeline
            .len()
            .saturating_sub(usize::from(frame.fault[1]) + 1)..];
        let quiet = |files: &Entries| request.execute(&MemoryDisk::new(files.clone())).ok();
        let truths: Vec<_> = window.iter().map(quiet).collect();
        compare(request, &window[0], false);

        let mut paces = fastrand::Rng::with_seed(frame.twist.into());
        for _ in 0..PACES {
            let disk = MemoryDisk::new(window[0].clone());
            disk.arm(Fault::Race {
                future: window[1..].iter().cloned().collect(),
                strides: paces.fork(),
            });
            let answer = request.execute(&disk).ok();
            let during_the_call = &truths[..truths.len() - disk.states_to_come()];
            assert!(
                during_the_call.contains(&answer),
                "{answer:?} was true at no moment of the call"
            );
        }
    }
}

/// The files that count. Temporary ones do not, nor a copy in `history/` of what is still current.
fn visible(place: Place, files: &Entries) -> Entries {
    let current = place.bytes(files, "current.md");
    let copy = match place.values(files, "current.md")["id"].as_str() {
        Some(id) => place.path(&format!("history/{id}.md")),
        None => place.path(&format!("history/legacy-{}.md", legacy::sha256(current))),
    };
    let counts = |path: &str, entry: &Entry| {
        *entry != Entry::Directory && !path.contains("/.tmp-") && path != copy
    };
    files
        .iter()
        .filter(|(path, entry)| counts(path, entry))
        .map(|(path, entry)| (path.clone(), entry.clone()))
        .collect()
}
