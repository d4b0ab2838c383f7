//! Puts some calls of a script in a world.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::Scripts;
use crate::helper::world::{self, Needs, World};
use crate::suites::state::generators::script::{Action, Script};

/// Half of all scripts stay plain, since some worlds excuse a refusal and so hide a wrong one.
pub(in crate::suites::state::generators) fn in_worlds(script: Script, can_trace: bool) -> Scripts {
    let is_usable = |condition: &&world::Condition| match condition.needs {
        _ if condition.is_slow => false,
        Needs::Nothing => true,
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
    let place = move |worlds: Vec<World>| {
        let mut script = script.clone();
        for (action, world) in script.iter_mut().zip(worlds) {
            if let Action::Call(request) = action {
                request.world = world;
            }
        }
        script
    };
    choices.prop_map(place).boxed()
}
