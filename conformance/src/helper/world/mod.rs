//! A world is all that surrounds one call and is not its input: the clock, the streams, the rights and so on.
//!
//! It is a set of conditions, at most one of each dimension, and is written `clock=still stdin=socket`. To add
//! a condition, add a row to one of the tables in this folder. The suite's own cases, case files, the fuzzer, its
//! shrinker and replay all take their conditions from [`conditions`].

mod clock;
mod condition;
mod kernel;
mod rights;
mod streams;
mod surroundings;

use std::fmt;
use std::io;
use std::time::Duration;

use goal_spec::state::Files;

pub(crate) use condition::{Aftermath, Condition, Needs, Setup, Tolerance};

use crate::helper::process::Call;

pub(crate) fn conditions() -> impl Iterator<Item = &'static Condition> + Clone {
    let tables = [
        clock::TABLE,
        streams::TABLE,
        surroundings::TABLE,
        rights::TABLE,
        kernel::TABLE,
    ];
    tables.into_iter().flatten()
}

/// The default is the plain world, in which the helper has pipes and the caller's surroundings.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct World(Vec<&'static Condition>);

impl World {
    /// From (dimension, value) pairs.
    pub fn named<'a>(names: impl IntoIterator<Item = (&'a str, &'a str)>) -> anyhow::Result<World> {
        let mut world = World::default();
        for (dimension, value) in names {
            let in_dimension = conditions().filter(|condition| condition.dimension() == dimension);
            let Some(condition) = in_dimension
                .clone()
                .find(|condition| condition.value() == value)
            else {
                let mut known: Vec<_> = in_dimension.map(Condition::value).collect();
                if known.is_empty() {
                    known = conditions().map(Condition::dimension).collect();
                    known.dedup();
                    anyhow::bail!(
                        "a world has no dimension {dimension:?}; it has {}",
                        known.join(", ")
                    );
                }
                anyhow::bail!(
                    "`world.{dimension}` is one of {}, and not {value:?}",
                    known.join(", ")
                );
            };
            world = world.with(condition);
        }
        Ok(world)
    }

    /// From the written form.
    pub fn parse(text: &str) -> anyhow::Result<World> {
        World::named(
            text.split_whitespace()
                .map(|name| name.split_once('=').unwrap_or((name, ""))),
        )
    }

    /// The condition takes the place of any other in its dimension.
    pub fn with(&self, added: &'static Condition) -> World {
        let kept = |condition: &Condition| {
            self.0.contains(&condition) && condition.dimension() != added.dimension()
        };
        World(
            conditions()
                .filter(|&condition| condition == added || kept(condition))
                .collect(),
        )
    }

    pub fn without(&self, removed: &Condition) -> World {
        World(
            self.conditions()
                .filter(|&condition| condition != removed)
                .collect(),
        )
    }

    pub fn conditions(&self) -> impl Iterator<Item = &'static Condition> + '_ {
        self.0.iter().copied()
    }

    pub fn is_plain(&self) -> bool {
        self.0.is_empty()
    }

    pub fn needs(&self, what: Needs) -> bool {
        self.conditions().any(|condition| condition.needs == what)
    }

    /// The most that any of its conditions allows.
    pub fn tolerance(&self) -> Tolerance {
        self.conditions()
            .map(|condition| condition.tolerance)
            .max()
            .unwrap_or_default()
    }

    /// Changes the call, and adds to the files, so that the call meets this world. `outside` is an empty
    /// directory beside the sandbox.
    pub fn apply<'a>(
        &self,
        files: &'a mut Files,
        call: &'a mut Call,
        outside: &'a std::path::Path,
        timeout: Duration,
    ) -> io::Result<Setup<'a>> {
        let mut setup = Setup::new(files, call, outside, timeout);
        for condition in self.conditions() {
            if condition.needs == Needs::Root && !can_give_files_away() {
                return Err(io::Error::other(format!(
                    "the world {} needs root",
                    condition.name
                )));
            }
            (condition.apply)(&mut setup);
        }
        setup.finish();
        Ok(setup)
    }
}

pub(crate) use rights::{can_give_files_away, restore};

impl From<&'static Condition> for World {
    fn from(condition: &'static Condition) -> World {
        World(vec![condition])
    }
}

impl fmt::Display for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.conditions().map(|condition| condition.name)).join(" "))
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "World({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_world_has_one_spelling_and_one_value_in_each_dimension() {
        let world = World::parse("stdin=file clock=noon stdin=socket").unwrap();
        assert_eq!(world.to_string(), "clock=noon stdin=socket");
        for condition in conditions() {
            assert_eq!(
                World::parse(condition.name).unwrap(),
                World::from(condition)
            );
        }
    }

    #[test]
    fn a_mistake_lists_the_choices() {
        assert!(
            World::parse("stdin=soket")
                .unwrap_err()
                .to_string()
                .contains("socket")
        );
        assert!(
            World::parse("klock=noon")
                .unwrap_err()
                .to_string()
                .contains("clock, ")
        );
    }
}
