//! Puts some calls of a script in a world, and gives some a fault.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::Scripts;
use crate::helper::world::{self, Needs, World};
use crate::suites::state::generators::fault::FAULTS;
use crate::suites::state::generators::script::{Action, Script};

/// Half of all scripts stay plain, since some worlds excuse a refusal and so hide a wrong one.
pub(in crate::suites::state::generators) fn in_worlds(script: Script, can_trace: bool) -> Scripts {
    let is_usable = |condition: &&world::Condition| match condition.needs {
        _ if condition.is_slow => false,
        Needs::Nothing | Needs::Rehearsal => true,
        Needs::Tracer => can_trace,
        Needs::Root => world::can_give_files_away(),
    };
    let names: Vec<&str> = world::conditions()
        .filter(is_usable)
        .map(|condition| condition.name)
        .collect();
    let worlds = vec(select(names), 1..=2)
        .prop_map(|names| World::parse(&names.join(" ")).unwrap_or_default());
    let length = script.len();
    let choices = prop_oneof![
        2 => Just(Vec::new()),
        // One world throughout shows what builds up in it, and one for each call reaches more.
        1 => worlds.clone().prop_map(move |world| vec![world; length]),
        1 => vec(worlds, length),
    ];
    let faults = prop_oneof![
        2 => Just(Vec::new()),
        1 => vec(option::weighted(0.3, 0..FAULTS.len()), length),
    ];
    let place = move |(worlds, faults): (Vec<World>, Vec<Option<usize>>)| {
        let mut script = script.clone();
        for (action, world) in script.iter_mut().zip(worlds) {
            if let Action::Call(request) = action {
                request.world = world;
            }
        }
        for (action, fault) in script.iter_mut().zip(faults) {
            if can_trace && let Action::Call(request) = action {
                request.manner.fault = request.manner.fault.or(fault);
            }
        }
        script
    };
    (choices, faults).prop_map(place).boxed()
}
