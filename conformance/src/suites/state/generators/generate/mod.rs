//! The themes that cases are drawn from, in the order in which they take turns.
//!
//! A case keeps to one theme, so that a defect with one kind of value leaves the other kinds in view.

mod aging;
mod damage;
mod flaw;
mod legacy;
mod number;
mod record;
mod sequence;
mod text;
mod values;
mod worlds;

use goal_spec::state::Command;
use goal_spec::state::record::Kind;
use proptest::prelude::*;

pub(super) use self::worlds::in_worlds;

use self::record::Values;
use super::script::{Action, Input, Manner, Request, Script, Stored};
use crate::fuzz;
use crate::helper::world::World;

type Scripts = BoxedStrategy<Script>;
type Actions = BoxedStrategy<Action>;

pub(super) struct Theme {
    pub name: &'static str,
    /// The rules that it is aimed at. The model holds each call to all the others too.
    pub rules: &'static [&'static str],
    pub scripts: fn() -> Scripts,
}

/// About 200 calls. A theme that can try only one thing in a call has two turns. The ids of the group `model`
/// follow this order, so it must not change.
pub(super) const ROUND: [Theme; 18] = [
    Theme {
        name: "floats",
        rules: &["format.float", "format.yaml"],
        scripts: values::floats,
    },
    Theme {
        name: "integers",
        rules: &["format.integer", "checkpoint.revision"],
        scripts: values::integers,
    },
    Theme {
        name: "unicode",
        rules: &["format.string", "value.text", "value.verbatim"],
        scripts: values::unicode,
    },
    Theme {
        name: "markup",
        rules: &["format.layout", "format.goal-body", "format.memory-body"],
        scripts: values::markup,
    },
    Theme {
        name: "structure",
        rules: &["format.spacing", "format.any-order", "input.capacity"],
        scripts: values::structure,
    },
    SEQUENCE,
    JSON,
    PAYLOADS,
    STORED_VALUES,
    STORED_BYTES,
    Theme {
        name: "legacy",
        rules: &["migrate.document", "migrate.goal", "migrate.backup"],
        scripts: legacy::migrations,
    },
    Theme {
        name: "history",
        rules: &["history.lists", "history.order", "start.predecessor"],
        scripts: damage::history,
    },
    Theme {
        name: "open-points",
        rules: &["write.reads-back"],
        scripts: values::open_points,
    },
    SEQUENCE,
    JSON,
    PAYLOADS,
    STORED_VALUES,
    STORED_BYTES,
];

const SEQUENCE: Theme = Theme {
    name: "sequence",
    rules: &[
        "guard.id",
        "guard.revision",
        "checkpoint.replaces",
        "new.successor",
        "retire.archive",
        "memory.merges",
    ],
    scripts: sequence::sequences,
};
const JSON: Theme = Theme {
    name: "json",
    rules: &["input.syntax", "input.unicode"],
    scripts: damage::json,
};
const PAYLOADS: Theme = Theme {
    name: "payloads",
    rules: &["input.editable", "record.types", "memory.entry"],
    scripts: damage::payloads,
};
const STORED_VALUES: Theme = Theme {
    name: "stored-values",
    rules: &["damage.keys", "damage.spelling"],
    scripts: damage::stored_values,
};
const STORED_BYTES: Theme = Theme {
    name: "stored-bytes",
    rules: &["damage.frontmatter", "damage.body"],
    scripts: damage::stored_bytes,
};

/// Only `fuzz` draws from these. Their cases are numbered apart, so that those of [`ROUND`] stay as they are.
const FURTHER: [Theme; 4] = [
    Theme {
        name: "long-lived",
        rules: &["checkpoint.keeps", "history.lists", "memory.merges"],
        scripts: aging::long_lived,
    },
    Theme {
        name: "long-values",
        rules: &["input.capacity", "value.verbatim"],
        scripts: aging::long_values,
    },
    Theme {
        name: "repeats",
        rules: &["checkpoint.revision", "memory.provenance"],
        scripts: aging::repeats,
    },
    Theme {
        name: "frontmatter",
        rules: &["damage.frontmatter", "format.any-order"],
        scripts: damage::frontmatter,
    },
];
const APART: u64 = 1 << 40;

pub(super) fn themes() -> Vec<fuzz::Theme> {
    let numbered = |themes: &'static [Theme], start: u64| {
        let stride = themes.len() as u64;
        themes
            .iter()
            .zip(start..)
            .map(move |(&Theme { name, rules, .. }, first)| fuzz::Theme {
                name,
                rules,
                first,
                stride,
            })
    };
    numbered(&ROUND, 1)
        .chain(numbered(&FURTHER, APART))
        .collect()
}

impl Theme {
    /// Cases count from 1.
    pub fn of_case(number: u64) -> &'static Theme {
        match number.checked_sub(APART) {
            Some(further) => &FURTHER[(further % FURTHER.len() as u64) as usize],
            None => &ROUND[(number.saturating_sub(1) % ROUND.len() as u64) as usize],
        }
    }
}

/// A call that should work as well from a file as from stdin, by the peer, and in any spelling.
fn call(command: Command, inputs: Values) -> Actions {
    (
        inputs,
        record::style(),
        prop::bool::weighted(0.2),
        prop::bool::weighted(0.3),
    )
        .prop_map(move |(input, style, from_file, by_peer)| {
            let manner = Manner {
                from_file,
                by_peer,
                ..Manner::default()
            };
            Action::Call(Request {
                command,
                input: Input::Json(input, style),
                manner,
                world: World::default(),
            })
        })
        .boxed()
}

fn bare(command: Command) -> Actions {
    Just(Action::bare(command)).boxed()
}

fn store(place: Kind, records: Values) -> Actions {
    (records, record::order())
        .prop_map(move |(record, order)| {
            Action::Store(Stored {
                place,
                record,
                order,
                splices: Vec::new(),
            })
        })
        .boxed()
}

fn concat(parts: Vec<Scripts>) -> Scripts {
    parts.prop_map(|parts| parts.concat()).boxed()
}

#[cfg(test)]
mod tests;
