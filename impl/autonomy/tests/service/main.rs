//! The binary, tested through its sockets and its command line. The conformance suite covers the contract's rules.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(feature = "agents")]
mod agents;
mod clients;
mod commands;
mod harness;
mod kills;
mod permissions;
mod storage;
