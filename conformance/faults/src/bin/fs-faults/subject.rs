//! The program under test: its starting state, its clean run, and whether those allow a verdict.

use std::ffi::OsString;
use std::path::{self, Path};
use std::time::{Duration, Instant};

use fs_faults::{Content, Disk, Exit, Kind, Op, Output, Site};

use crate::args::Args;
use crate::names;
use crate::observe::{Observation, Observer};
use crate::scratch::{Run, Scratch, Stop, WORK, ending};

pub struct Subject {
    pub scratch: Scratch,
    pub observer: Observer,
    pub argv: Vec<OsString>,
    pub start: Disk,
    pub clean: Run,
    /// One for each of the clean run's steps.
    pub sites: Vec<Site>,
    pub clean_time: Duration,
    pub before: Observation,
    pub after: Observation,
}

/// What a state amounts to.
pub struct Judged {
    pub seen: Observation,
    /// What is wrong with it, reading on from "leaves".
    pub problem: Option<String>,
}

impl Subject {
    pub fn prepare(args: &Args) -> Result<Subject, Stop> {
        let mut scratch = Scratch::new(args.timeout)?;
        let start = set_up(args, &mut scratch)?;
        let began = Instant::now();
        let (argv, clean) = first_run(args, &mut scratch, &start)?;
        let clean_time = began.elapsed();
        scratch.mirror.verify()?;
        let again = scratch.record(&start, &argv, scratch.trace(&Op::PASSIVE, None))?;
        scratch.mirror.verify()?;
        require_success("the program", &clean.output)?;
        require_success(
            "in a second run from the same state, the program",
            &again.output,
        )?;

        let mut observer = Observer::new(args, &start);
        observer.include_files_of(&clean);
        observer.include_files_of(&again);
        let after = observer.observe(&mut scratch, &clean.end)?;
        observer.forget();
        let after_again = observer.observe(&mut scratch, &again.end)?;
        let before = observer.observe(&mut scratch, &start)?;
        if after != after_again {
            return Err(Stop::Unfit(format!(
                "two clean runs give different observations: {after}, and then {after_again}; give an --observe \
                 that leaves out times, random names and ids"
            )));
        }
        if before == after {
            let way_out = match denial(&clean.output) {
                Some(denial) => denial,
                None if args.observe.is_some() => {
                    "give an --observe that prints what the program changes".into()
                }
                None => {
                    "have the program change a file that --setup makes, or give an --observe".into()
                }
            };
            return Err(Stop::Unfit(format!(
                "before equals after: both are {after}; {way_out}"
            )));
        }
        let mut subject = Subject {
            sites: names::sites(&clean.steps, &again.steps),
            scratch,
            observer,
            argv,
            start,
            clean,
            clean_time,
            before,
            after,
        };
        subject.test_the_check()?;
        Ok(subject)
    }

    pub fn observe(&mut self, state: &Disk) -> Result<Observation, Stop> {
        self.observer.observe(&mut self.scratch, state)
    }

    pub fn judge(&mut self, state: &Disk) -> Result<Judged, Stop> {
        let seen = self.observe(state)?;
        let problem = match self.observer.check(&mut self.scratch, state)? {
            Some(said) => said
                .err()
                .map(|ending| format!("a state on which --check {ending}")),
            None if seen == self.before || seen == self.after => None,
            None => Some("neither before nor after".into()),
        };
        Ok(Judged { seen, problem })
    }

    /// A check that cannot fail, or cannot pass, decides nothing.
    fn test_the_check(&mut self) -> Result<(), Stop> {
        for (state, name) in [
            (self.start.clone(), "the starting state"),
            (self.clean.end.clone(), "a clean run"),
        ] {
            if let Some(Err(ending)) = self.observer.check(&mut self.scratch, &state)? {
                return Err(Stop::Unfit(format!(
                    "--check {ending} on {name}; it must accept before and after"
                )));
            }
        }
        let (wreck, how) = self.wreck();
        if self.observer.check(&mut self.scratch, &wreck)? == Some(Ok(())) {
            return Err(Stop::Unfit(format!(
                "--check also accepts a wrecked directory, in which {how}; make it exit with another code there"
            )));
        }
        Ok(())
    }

    /// The state after the program, with what it wrote ruined or, if it wrote nothing, with what it moved lost.
    fn wreck(&self) -> (Disk, &'static str) {
        let end = &self.clean.end;
        let touched = self.start.touched_paths(end);
        let was_written = |path: &&path::PathBuf| {
            let file = end
                .find(path)
                .filter(|&file| end.content(file).is_some_and(|it| !it.is_empty()));
            file.is_some_and(|file| self.start.content(file) != end.content(file))
        };
        let written: Vec<_> = touched.iter().filter(was_written).collect();
        if written.is_empty() {
            let everything = end
                .entries()
                .filter(|(path, node)| path.starts_with(WORK) && node.kind != Kind::Directory);
            let wreck = everything.fold(end.clone(), |disk, (path, _)| disk.with(&path, None));
            return (wreck, "every file is gone");
        }
        let garbage = Content::from(&b"\xff\0wrecked\x01\n\xfe".repeat(7)[..]);
        let wreck = written.iter().fold(end.clone(), |disk, path| {
            disk.with(path, Some(garbage.clone()))
        });
        (wreck, "the files that the program wrote hold garbage")
    }
}

fn set_up(args: &Args, scratch: &mut Scratch) -> Result<Disk, Stop> {
    let empty = scratch.mirror.disk().clone();
    if let Some(setup) = &args.setup {
        let output = scratch.shell(setup)?;
        if output.exit != Exit::Code(0) {
            return Err(Stop::Unfit(format!(
                "--setup {}; it runs in an empty directory, and finds your files under $FS_FAULTS_ORIGIN",
                ending(&output)
            )));
        }
    }
    let start = scratch.mirror.disk().clone();
    // A file that was linked in is still the user's own, so everything is laid down afresh.
    if scratch.mirror.has_hard_links() {
        scratch.mirror.restore(&empty)?;
        scratch.mirror.restore(&start)?;
    }
    Ok(start)
}

/// The program's command, and its first run.
///
/// A word that names a file of the user's, and nothing in the scratch directory, is made absolute, as a script's
/// name must be. If the program then tries to change that file, the word was the name of its output.
fn first_run(
    args: &Args,
    scratch: &mut Scratch,
    start: &Disk,
) -> Result<(Vec<OsString>, Run), Stop> {
    let anchor = |(index, word): (usize, &OsString)| {
        let path = Path::new(word);
        let is_searched_for = index == 0 && !word.as_encoded_bytes().contains(&b'/');
        let is_users = !is_searched_for && path.is_file() && !scratch.work().join(path).exists();
        match path::absolute(path) {
            Ok(absolute) if is_users => absolute.into(),
            _ => word.clone(),
        }
    };
    let mut argv: Vec<OsString> = args.program.iter().enumerate().map(anchor).collect();
    loop {
        let run = scratch.record(start, &argv, scratch.trace(&Op::PASSIVE, None))?;
        // A temporary file beside it, or in its place, counts as a change.
        let is_output = |word: &OsString| {
            let Ok(real) = Path::new(word).canonicalize() else {
                return false;
            };
            let is_beside =
                |denied: &path::PathBuf| !run.succeeded() && denied.parent() == real.parent();
            run.output
                .denied
                .iter()
                .any(|denied| *denied == real || is_beside(denied))
        };
        let mut anchored = (1..argv.len())
            .rev()
            .filter(|&index| argv[index] != args.program[index]);
        match anchored.find(|&index| is_output(&argv[index])) {
            Some(index)
                if index > 1
                    || run
                        .output
                        .denied
                        .iter()
                        .any(|it| it.as_os_str() == argv[index]) =>
            {
                argv[index].clone_from(&args.program[index]);
            }
            _ => return Ok((argv, run)),
        }
    }
}

pub fn require_success(who: &str, output: &Output) -> Result<(), Stop> {
    let way_out = match output.exit {
        Exit::Code(0) => return Ok(()),
        Exit::TimedOut(_) => "raise --timeout".into(),
        _ => denial(output)
            .unwrap_or("it must exit 0 in the scratch directory as --setup leaves it".into()),
    };
    Err(Stop::Unfit(format!(
        "{who} {} with no fault; {way_out}",
        ending(output)
    )))
}

/// The way out, if the program was kept from changing something outside the scratch directory.
fn denial(output: &Output) -> Option<String> {
    let path = output.denied.last()?.display();
    Some(format!(
        "it was not allowed to change {path}, which is outside the scratch directory; have --setup make or copy \
         its files, and name them by relative paths"
    ))
}
