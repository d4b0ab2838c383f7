//! Chooses the cases of a run.

use wildmatch::WildMatch;

use crate::report::{Shard, Suite};
use crate::run::case::{Case, Settings};
use crate::run::smoke;
use crate::text::digest;
use crate::text::shell;

pub(crate) const DEFAULT_SEED: u64 = 1;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Selection")]
pub(crate) struct SelectArgs {
    /// The contract to judge against
    #[arg(long, value_enum, default_value_t)]
    pub suite: Suite,

    /// Take only the cases whose id, group or rule matches; repeatable
    #[arg(long, value_name = "GLOB")]
    pub only: Vec<String>,

    /// Leave out the cases whose id, group or rule matches; repeatable
    #[arg(long, value_name = "GLOB")]
    pub skip: Vec<String>,

    /// Take one case for each MUST that is cheap to check
    #[arg(long, conflicts_with = "thorough")]
    pub smoke: bool,

    /// Add the slow extras
    #[arg(long)]
    pub thorough: bool,

    /// Take the Ith of N equal parts; `report` merges them
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,

    /// The seed of every random choice
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SEED)]
    pub seed: u64,
}

pub(crate) struct Selection<'a> {
    pub cases: Vec<&'a Case>,
    /// Of the ids before sharding.
    pub digest: String,
    /// A sentence for each pattern that matches no case.
    pub notes: Vec<String>,
}

impl SelectArgs {
    pub fn settings(&self, has_peer: bool) -> Settings {
        Settings {
            thorough: self.thorough,
            has_peer,
        }
    }

    pub fn select<'a>(&self, all: &'a [Case], also: impl Fn(&Case) -> bool) -> Selection<'a> {
        let compile =
            |globs: &[String]| Vec::from_iter(globs.iter().map(|glob| WildMatch::new(glob)));
        let (only, skip) = (compile(&self.only), compile(&self.skip));
        let mut notes = Vec::new();
        for (option, globs) in [("--only", &only), ("--skip", &skip)] {
            for glob in globs
                .iter()
                .filter(|glob| !all.iter().any(|case| matches(glob, case)))
            {
                let glob = shell::quote(glob.to_string());
                notes.push(format!(
                    "{option} {glob} matches no case, group or rule; `goal-conform list` shows them"
                ));
            }
        }

        let mut cases = if self.smoke {
            smoke::sample(all)
        } else {
            all.iter().collect()
        };
        cases.retain(|case| only.is_empty() || only.iter().any(|glob| matches(glob, case)));
        cases.retain(|case| !skip.iter().any(|glob| matches(glob, case)) && also(case));
        let digest = digest(cases.iter().map(|case| &case.id));
        if let Some(Shard { index, count }) = self.shard {
            // Dealt out in turn, so that each shard gets its part of the slow groups.
            cases = cases.into_iter().skip(index - 1).step_by(count).collect();
        }
        Selection {
            cases,
            digest,
            notes,
        }
    }
}

fn matches(glob: &WildMatch, case: &Case) -> bool {
    glob.matches(&case.id)
        || glob.matches(case.group())
        || case.rules.iter().any(|rule| glob.matches(rule))
}
