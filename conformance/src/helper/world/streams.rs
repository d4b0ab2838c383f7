//! What stdin, stdout and stderr are.

use std::time::Duration;

use fs_faults::{Sink, Source};
use goal_spec::state::Command::{self, *};

use super::condition::{Condition, Needs, Setup, Tolerance};
use crate::text::shell;

const SENDING: &[Command] = &[Checkpoint, Remember];
const PRINTING: &[Command] = &[Checkpoint, Checkpoint, Read, History];
const WRITING: &[Command] = &[Checkpoint, Checkpoint, Remember, New, Clear, Migrate];
const WITHOUT_INPUT: &[Command] = &[Read, Memory, History, Previous, Clear];
/// Longer than an interpreter takes to start.
const SOON: Duration = Duration::from_millis(150);
/// Longer than the second for which a helper might wait.
const LATE: Duration = Duration::from_millis(1300);

const INPUT: &[&str] = &["input.streams"];
const OUTPUT: &[&str] = &["output.streams"];
const NON_BLOCKING: &[&str] = &["cli.non-blocking"];

const fn closed(name: &'static str, apply: fn(&mut Setup<'_>)) -> Condition {
    Condition::new(name, &["cli.closed-streams", "format.goal-body"], apply)
        .allowing(Tolerance::Silence)
        .on(WRITING)
}

pub(super) const TABLE: &[Condition] = &[
    Condition::new("stdin=pieces", &["cli.input-source"], |setup| {
        setup.call.source = Source::Pieces(Duration::ZERO)
    })
    .on(SENDING),
    Condition::new("stdin=late", INPUT, |setup| {
        setup.call.source = Source::Pieces(LATE.min(setup.timeout / 4))
    })
    .slow()
    .on(&[Checkpoint]),
    Condition::new("stdin=file", &["cli.input-source"], |setup| {
        setup.call.source = Source::File
    })
    .on(SENDING),
    Condition::new("stdin=partly-read", INPUT, |setup| {
        setup.call.source = Source::File;
        setup.call.stdin.splice(..0, *b"For the caller.\n");
        setup.shell("read -r _");
    })
    .on(&[Checkpoint]),
    Condition::new("stdin=socket", INPUT, |setup| {
        setup.call.source = Source::Socket
    })
    .on(SENDING),
    Condition::new("stdin=terminal", INPUT, |setup| {
        setup.call.source = Source::Terminal
    })
    .allowing(Tolerance::WriterRefuses)
    .on(&[Checkpoint, Read]),
    Condition::new("stdin=by-path", INPUT, by_path).on(SENDING),
    Condition::new("stdin=named-pipe", INPUT, named_pipe)
        .slow()
        .on(&[Checkpoint]),
    Condition::new("stdin=non-blocking", NON_BLOCKING, |setup| {
        setup.call.source = Source::NonBlocking(SOON.min(setup.timeout / 4));
    })
    .on(&[Checkpoint]),
    Condition::new("stdin=endless", INPUT, |setup| {
        if setup.fits(!setup.reads_stdin()) {
            setup.call.source = Source::Endless;
        }
    })
    .on(WITHOUT_INPUT),
    Condition::new("stdin=closed", &["cli.closed-streams"], |setup| {
        if setup.fits(!setup.reads_stdin()) {
            setup.redirect("<&-");
        }
    })
    .on(&[Read, History, Clear]),
    Condition::new("stdout=terminal", &["output.success"], |setup| {
        setup.call.stdout = Sink::Terminal;
        setup.set_variables(&[("TERM", "xterm-256color")]);
    })
    .on(&[Checkpoint, Checkpoint, Read, History, Memory]),
    Condition::new("stdout=socket", OUTPUT, |setup| {
        setup.call.stdout = Sink::Socket
    })
    .on(PRINTING),
    Condition::new("stdout=non-blocking", NON_BLOCKING, |setup| {
        setup.call.stdout = Sink::NonBlocking
    })
    .on(PRINTING),
    Condition::new("stdout=short-writes", OUTPUT, |setup| {
        setup.whims().short_output = true
    })
    .needing(Needs::Tracer)
    .on(PRINTING),
    closed("stdout=closed", |setup| setup.redirect(">&-")),
    closed("stdout=unread", |setup| setup.call.stdout = Sink::Closed),
    closed("stderr=closed", |setup| setup.redirect("2>&-")),
];

/// Where the `-` of `--input -` is.
fn dash(setup: &mut Setup<'_>) -> Option<usize> {
    let input = setup
        .position("--input")
        .filter(|&input| setup.call.args[input] == "-");
    setup.fits(input.is_some());
    input
}

/// As with `--input <(command)`: the path leads to a pipe, which has no size and cannot be read twice.
fn by_path(setup: &mut Setup<'_>) {
    if let Some(input) = dash(setup) {
        setup.call.args[input] = "/dev/stdin".into();
    }
}

/// The input is a FIFO that nobody has opened for writing when the helper starts.
fn named_pipe(setup: &mut Setup<'_>) {
    if let Some(input) = dash(setup) {
        let pipe = setup.outside.join("input");
        let quoted = shell::quote(&pipe);
        let wait = SOON.min(setup.timeout / 4).as_secs_f32();
        setup.shell(&format!(
            "mkfifo {quoted}; ({{ sleep {wait}; cat <&3 >{quoted}; }} &) 3<&0 >/dev/null 2>&1"
        ));
        setup.redirect("</dev/null");
        setup.call.args[input] = pipe.into();
    }
}
