//! Judges any goal state helper or autonomy service against its contract.
#![allow(dead_code, unused_imports)]

mod case;
mod context;
mod diff;
mod finding;
mod helper;
mod interrupt;
mod patience;
mod process;
mod sandbox;
mod shell;
mod state;
mod suite;
mod timeline;
mod tracer;
mod trial;
mod visible;

fn main() {}
