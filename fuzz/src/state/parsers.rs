//! Feeds raw bytes to the reference's parsers: of goals, archives, memory, legacy documents and input.

use std::cell::Cell;
use std::sync::LazyLock;

use goal_spec::state::{Command, Entry, Json, legacy, record};

use super::WORKSPACE;
use super::disk::MemoryDisk;
use super::request::{Place, Request, STARTED, empty_world};
use super::tally::{self, Reach};
use super::values::GOAL;

/// The most memory that a parser may hold at once: a fixed part, and so much for each byte given.
const MEMORY_ALLOWANCE: (u64, u64) = (32 << 10, 64);

static REMEMBER: LazyLock<Request> =
    LazyLock::new(|| Request::new(Command::Remember, Place::DEFAULT, b"").informed(&STARTED));

/// The `parsers` target.
pub fn parsers(data: &[u8]) {
    LazyLock::force(&REMEMBER);
    let (mut rewritten, mut accepted) = (None, false);
    let memory = allocation_counter::measure(|| {
        rewritten = goal_state::reencode(data, WORKSPACE);
        accepted = rewritten.is_some() || offer_to_commands(data);
    });
    let (fixed, per_byte) = MEMORY_ALLOWANCE;
    assert!(
        memory.bytes_max <= fixed + per_byte * data.len() as u64,
        "{} bytes were held",
        memory.bytes_max
    );

    if let Some(rewritten) = rewritten.filter(|rewritten| rewritten.as_bytes() != data) {
        assert_eq!(record::values(rewritten.as_bytes()), record::values(data));
        let sorted = |bytes: &[u8]| {
            let mut bytes = bytes.to_vec();
            bytes.sort_unstable();
            bytes
        };
        assert!(
            sorted(rewritten.as_bytes()) == sorted(data),
            "more than the order of keys changed:\n{rewritten}"
        );
    }
    sample_reach(data, accepted);
}

/// Whether a command takes the bytes as a file or as input. Refusals are put into words, which must not panic.
fn offer_to_commands(data: &[u8]) -> bool {
    let place = Place::DEFAULT;
    let succeeds = |request: Request, files| {
        request
            .execute(&MemoryDisk::new(files))
            .map_err(|error| error.to_string())
            .is_ok()
    };
    let holding = |name| {
        let mut start = empty_world();
        start.put(&place.path(name), Entry::file(data));
        start.entries
    };
    // Each parser turns down what is plainly another's at its first byte, so most inputs skip the others.
    match data.first() {
        Some(b'-') => {
            succeeds(
                Request::new(Command::Read, place, b""),
                holding("current.md"),
            ) | succeeds(
                Request::new(Command::Memory, place, b""),
                holding("memory.md"),
            )
        }
        Some(b'{') => succeeds(
            Request::new(Command::Start, place, data),
            empty_world().entries,
        ),
        Some(b'[') => succeeds(
            Request {
                input: data,
                ..REMEMBER.clone()
            },
            STARTED.clone(),
        ),
        _ => {
            let legacy = holding("current.md");
            succeeds(Request::new(Command::Read, place, b""), legacy.clone())
                | succeeds(
                    Request::new(Command::Migrate, place, GOAL.as_bytes()).informed(&legacy),
                    legacy,
                )
                | succeeds(
                    Request::new(Command::Start, place, data),
                    empty_world().entries,
                )
        }
    }
}

/// Asks the model about one input in sixteen, since that costs more than the parsers under test.
fn sample_reach(data: &[u8], accepted: bool) {
    thread_local!(static CALLS: Cell<u8> = const { Cell::new(0) });
    if CALLS.replace((CALLS.get() + 1) % 16) == 0 {
        let parses = || {
            record::values(data).is_ok() || Json::parse(data).is_ok() || legacy::read(data).is_ok()
        };
        tally::count(match accepted {
            true => Reach::Accepted,
            false if parses() => Reach::Validation,
            false => Reach::Syntax,
        });
    }
}
