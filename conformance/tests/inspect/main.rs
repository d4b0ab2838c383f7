//! `goal-conform inspect` on directories as users and their tools leave them.
#![cfg(test)]

mod generated;
mod repairs;
mod reports;
mod workspace;
