//! The time of day, the time zone, and what else a helper might take for unique.

use std::time::{Duration, UNIX_EPOCH};

use fs_faults::Clock;
use goal_spec::state::Command::{self, *};

use super::condition::{Condition, Needs, Setup};

/// Between them they set every kind of time.
const DATING: &[Command] = &[Checkpoint, Remember, New];
const MILLISECOND: i64 = 1_000_000;
/// Above the highest id that Linux hands out, so a signal to it reaches nobody.
const NO_PROCESS: i32 = 1 << 23;

const fn at(name: &'static str, apply: fn(&mut Setup<'_>)) -> Condition {
    Condition::new(name, &["value.now"], apply)
        .needing(Needs::Tracer)
        .on(DATING)
}

const fn unsteady(name: &'static str, apply: fn(&mut Setup<'_>)) -> Condition {
    Condition::new(
        name,
        &["value.any-clock", "value.now", "history.order"],
        apply,
    )
    .needing(Needs::Tracer)
}

const fn zone(name: &'static str, apply: fn(&mut Setup<'_>)) -> Condition {
    Condition::new(name, &["cli.environment"], apply).on(&[New, History])
}

pub(super) const TABLE: &[Condition] = &[
    // Every field has one digit, the hour is 0 and not 12 or 24, and the fraction is all zeros.
    at("clock=midnight", |setup| {
        set(setup, "2031-01-01T00:00:00Z", 0)
    }),
    at("clock=noon", |setup| {
        set(setup, "2030-08-09T12:08:09.000042Z", 0)
    }),
    at("clock=evening", |setup| {
        set(setup, "2030-10-31T21:47:30.120000Z", 0)
    }),
    // Rounding carries into the next year.
    at("clock=last-instant", |setup| {
        set(setup, "2030-12-31T23:59:59.9999997Z", 0)
    }),
    // The week belongs to the next year, and to the last one.
    at("clock=week-one", |setup| {
        set(setup, "2030-12-30T10:20:30.405060Z", 0)
    }),
    at("clock=week-53", |setup| {
        set(setup, "2033-01-01T10:20:30.099999Z", 0)
    }),
    at("clock=leap-day", |setup| {
        set(setup, "2032-02-29T13:00:00.999499Z", 0)
    }),
    at("clock=leap-years-end", |setup| {
        set(setup, "2032-12-31T06:00:00.5Z", 0)
    }),
    // Past 32 bits of seconds, in a year that is divisible by 4 and has no leap day.
    at("clock=2100", |setup| {
        set(setup, "2100-03-01T01:02:03.456789Z", 0)
    }),
    // Each reading is in another second than the first.
    at("clock=turning", |setup| {
        set(setup, "2030-06-30T23:59:59.9999Z", 400 * MILLISECOND)
    }),
    unsteady("clock=still", |setup| {
        set(setup, "2030-05-06T07:08:09.101112Z", 0)
    })
    .on(&[
        Checkpoint, Remember, Remember, New, New, Clear, Start, History,
    ]),
    // Before every stored time, and earlier at each reading.
    unsteady("clock=backwards", |setup| {
        set(setup, "2001-09-08T01:46:39.5Z", -MILLISECOND)
    }),
    zone("zone=far-east", |setup| {
        setup.set_variables(&[("TZ", "XXX-14")])
    }),
    zone("zone=summer-time", |setup| {
        setup.set_variables(&[("TZ", "XXX3:30YYY,M3.2.0,M11.1.0")])
    }),
    Condition::new("pid=same", &["value.fresh-id"], same_process_id)
        .needing(Needs::Tracer)
        .on(&[New, New]),
];

fn set(setup: &mut Setup<'_>, time: &str, step: i64) {
    let start: jiff::Timestamp = time.parse().unwrap_or_default();
    setup.now = Some(UNIX_EPOCH + Duration::from_nanos(start.as_nanosecond() as u64));
    setup.whims().clock = Some(Clock {
        start: start.as_nanosecond() as i64,
        step,
    });
}

/// Each sandbox has its own, since a runtime may name a file in `/tmp` after it.
fn same_process_id(setup: &mut Setup<'_>) {
    let sandbox = setup.files.root.bytes().fold(0_u16, |hash, byte| {
        hash.wrapping_mul(31).wrapping_add(byte.into())
    });
    setup.whims().process_id = Some(NO_PROCESS + i32::from(sandbox));
}
