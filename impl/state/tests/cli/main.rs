//! Runs the `goal-state` binary. The conformance suite checks the contract; these tests check the rest.

#![allow(clippy::unwrap_used)]

mod choices;
mod limits;
mod messages;
mod process;
mod repositories;
mod workspace;
