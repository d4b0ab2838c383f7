//! Generated cases for a goal state helper, judged by the model.

mod behaviour;
pub(crate) mod corpus;
mod fault;
mod form;
mod generate;
pub(crate) mod group;
mod play;
mod reduce;
mod save;
mod script;
mod splice;
mod trigger;
mod value;

use fs_faults::Trace;
use proptest::strategy::BoxedStrategy;

use self::fault::Faults;
use self::generate::Theme;
use self::script::Script;
use crate::fuzz::{self, Discovery, Target, shrink};
use crate::helper::context::Context;
use crate::helper::process::Call;
use crate::run::case::CaseResult;

#[derive(Default)]
pub(crate) struct Helper {
    /// If not, the worlds that need the tracer are left out.
    can_trace: bool,
}

impl Helper {
    /// Finds out whether the helper can be traced here.
    pub fn probe(context: &Context) -> Self {
        let traced = || {
            let sandbox = context.sandbox()?;
            let read = Call::new(sandbox.path(), ["--workspace", ".", "read"]);
            context.run(&Call {
                trace: Some(Trace::new(sandbox.path())),
                ..read
            })
        };
        Self {
            can_trace: traced().is_ok(),
        }
    }
}

impl Target for Helper {
    type Input = Script;
    const EXTENSION: &str = "toml";

    fn themes(&self) -> Vec<fuzz::Theme> {
        generate::themes()
    }

    fn harden(&self, script: Script) -> BoxedStrategy<Script> {
        generate::in_worlds(script, self.can_trace)
    }

    fn relatives(&self, minimal: &Script) -> Vec<Script> {
        trigger::relatives(minimal)
    }

    fn strategy(&self, number: u64) -> BoxedStrategy<Script> {
        (Theme::of_case(number).scripts)()
    }

    fn run(&self, context: &Context, script: &Script) -> anyhow::Result<CaseResult> {
        Ok(play::play(context, script, Faults::Traced)?.result)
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
        discovery: &Discovery<Script>,
    ) -> anyhow::Result<String> {
        save::golden_case(
            id,
            &discovery.findings,
            &play::play(context, &discovery.minimal, Faults::Traced)?,
        )
    }
}
