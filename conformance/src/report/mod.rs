//! The result of a run as plain data. The JSON report is exactly this, and every other format is drawn from it.

mod case;
mod causes;
mod html;
mod junit;
mod markdown;
mod merge;
mod outputs;
mod rule_status;
mod run;
mod severity;
mod shard;
mod suite;
mod summary;
mod text;
pub(crate) mod timeline;
pub(crate) mod version;

pub(crate) use case::{CaseReport, FindingReport, Outcome};
pub(crate) use merge::merge;
pub(crate) use outputs::OutputArgs;
pub(crate) use run::{NOTHING_SELECTED, Report, Stale, Verdict};
pub(crate) use severity::Severity;
pub(crate) use shard::Shard;
pub(crate) use suite::Suite;
pub(crate) use summary::{MISSED_WORLDS, one_line};
