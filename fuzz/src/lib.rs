//! What the fuzz targets check. It is a library, so that ordinary tests can replay the corpus.

// A panic is how a fuzz target reports a finding.
#![allow(clippy::expect_used, clippy::panic)]

pub mod autonomy;
pub mod state;

pub struct Target {
    /// That of its binary, and of its directory under `corpus/`.
    pub name: &'static str,
    /// Panics if the input shows a fault.
    pub check: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: &[Target] = &[
    Target {
        name: "parsers",
        check: state::parsers,
        seeds: state::seeds::documents,
    },
    Target {
        name: "records",
        check: state::records,
        seeds: state::seeds::inputs,
    },
    Target {
        name: "differential",
        check: state::differential,
        seeds: state::seeds::single_commands,
    },
    Target {
        name: "sequences",
        check: state::sequences,
        seeds: state::seeds::scripts,
    },
    Target {
        name: "autonomy",
        check: autonomy::check,
        seeds: autonomy::seeds,
    },
];
