//! The `lock` group: the runner holds the lock, leaves one behind, or starts many writers at once.

mod crowd;
mod held;

use crate::run::case::{Case, Settings};

pub(crate) fn cases(_: &Settings) -> Vec<Case> {
    held::cases().chain(crowd::cases()).collect()
}
