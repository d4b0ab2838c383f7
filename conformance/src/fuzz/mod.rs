//! Searches for defects in any program with generated cases, and shrinks what it finds.
//!
//! The search knows nothing of goals. Each suite supplies a [`Target`].

mod schedule;
mod search;
pub(crate) mod shrink;
mod triage;

use std::fmt::Debug;

use proptest::strategy::{BoxedStrategy, Just, Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

pub(crate) use schedule::Theme;
pub(crate) use search::{Limits, search};
pub(crate) use triage::Discovery;

use crate::helper::context::Context;
use crate::run::case::CaseResult;

/// What the search needs to know about one suite.
pub(crate) trait Target: Sync {
    /// One generated case. It holds nothing that differs between runs, such as a path, or an id that the
    /// program draws.
    type Input: Clone + Debug + Send + 'static;

    /// The file name extension of a saved case.
    const EXTENSION: &str;

    /// In the order in which they first take turns.
    fn themes(&self) -> Vec<Theme>;

    /// What case `number` is drawn from. Cases count from 1.
    fn strategy(&self, number: u64) -> BoxedStrategy<Self::Input>;

    /// The same case under harder conditions. The first case of each theme is left as it is.
    fn harden(&self, input: Self::Input) -> BoxedStrategy<Self::Input> {
        Just(input).boxed()
    }

    /// Findings that share a `cause` are taken for one defect.
    fn run(&self, context: &Context, input: &Self::Input) -> anyhow::Result<CaseResult>;

    /// The smallest input that can be found for which `fails` holds. Once the effort is spent, `fails` is
    /// false for every input.
    fn shrink(&self, input: Self::Input, fails: shrink::Test<Self::Input>) -> Self::Input;

    /// `input` without whatever sets off the defect that was shrunk to `minimal`, if it holds any of that.
    fn avoiding(&self, _input: &Self::Input, _minimal: &Self::Input) -> Option<Self::Input> {
        None
    }

    /// Inputs like `minimal`, each with a neighbouring kind of value. They show how far its defect reaches.
    fn relatives(&self, _minimal: &Self::Input) -> Vec<Self::Input> {
        Vec::new()
    }

    /// The file that replays a discovery, or why none can.
    fn save(
        &self,
        context: &Context,
        id: &str,
        discovery: &Discovery<Self::Input>,
    ) -> anyhow::Result<String>;
}

/// Case `number` of `seed`, which depends on nothing else.
pub(crate) fn generate<T: Target>(target: &T, seed: u64, number: u64) -> anyhow::Result<T::Input> {
    draw(target.strategy(number), [seed, number, 0, 0])
}

fn draw<Input: Debug>(strategy: BoxedStrategy<Input>, key: [u64; 4]) -> anyhow::Result<Input> {
    let random = TestRng::from_seed(
        RngAlgorithm::ChaCha,
        key.map(u64::to_le_bytes).as_flattened(),
    );
    let tree = strategy.new_tree(&mut TestRunner::new_with_rng(Config::default(), random));
    Ok(tree
        .map_err(|reason| anyhow::anyhow!("cannot generate a case: {reason}"))?
        .current())
}
