//! Generated cases for a goal state helper, judged by the model.

pub(crate) mod corpus;
mod form;
mod generate;
pub(crate) mod group;
mod kill;
mod play;
mod reduce;
mod save;
mod script;
mod splice;
mod trigger;
mod value;

use std::collections::BTreeSet;

use proptest::strategy::BoxedStrategy;

use self::generate::Theme;
use self::kill::Kills;
use self::script::Script;
use crate::fuzz::{Discovery, Target, shrink};
use crate::helper::context::Context;
use crate::run::case::CaseResult;

pub(crate) struct Helper;

impl Target for Helper {
    type Input = Script;
    const EXTENSION: &str = "toml";

    fn rules(&self) -> Vec<&'static str> {
        let rules: BTreeSet<_> = generate::ROUND
            .iter()
            .flat_map(|theme| theme.rules)
            .copied()
            .collect();
        rules.into_iter().collect()
    }

    fn strategy(&self, number: u64) -> BoxedStrategy<Script> {
        (Theme::of_case(number).scripts)()
    }

    fn run(&self, context: &Context, script: &Script) -> anyhow::Result<CaseResult> {
        Ok(play::play(context, script, Kills::Traced)?.result)
    }

    fn shrink(&self, script: Script, fails: shrink::Test<Script>) -> Script {
        reduce::script(script, fails)
    }

    fn avoiding(&self, script: &Script, minimal: &Script) -> Option<Script> {
        trigger::avoiding(script, minimal)
    }

    fn save(
        &self,
        context: &Context,
        id: &str,
        fault: &Discovery<Script>,
    ) -> anyhow::Result<String> {
        save::golden_case(
            id,
            &fault.findings,
            &play::play(context, &fault.minimal, Kills::Traced)?.calls,
        )
    }
}
