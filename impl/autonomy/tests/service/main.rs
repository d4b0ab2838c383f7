//! The binary, tested through its sockets and its command line. The conformance suite covers the contract's rules.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(feature = "agents")]
mod agents;
#[cfg(feature = "agents")]
mod api;
#[cfg(feature = "agents")]
mod charges;
mod clients;
mod commands;
mod database;
#[cfg(feature = "agents")]
mod failures;
mod harness;
mod kills;
#[cfg(feature = "agents")]
mod meter;
#[cfg(feature = "agents")]
mod outages;
mod pacing;
mod permissions;
#[cfg(feature = "agents")]
mod projects;
#[cfg(all(feature = "agents", target_os = "linux"))]
mod soak;
#[cfg(feature = "agents")]
mod stage;
#[cfg(all(feature = "agents", target_os = "linux"))]
mod stopping;
mod storage;
