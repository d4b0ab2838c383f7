//! Chooses the cases of a run.

use std::cell::LazyCell;

use wildmatch::WildMatch;

use crate::helper::world;
use crate::report::{Shard, Suite};
use crate::run::case::{Case, Settings};
use crate::run::order;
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

    /// Take only the sharpest cases, about 70 calls
    #[arg(long, conflicts_with = "thorough")]
    pub smoke: bool,

    /// Add the slow extras
    #[arg(long)]
    pub thorough: bool,

    /// Take the Ith of N equal parts; `report` merges them
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,

    /// The seed of every random choice [default: 1]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

pub(crate) struct Selection<'a> {
    pub cases: Vec<&'a Case>,
    /// Of the ids before sharding.
    pub digest: String,
    /// A sentence for each pattern that matches nothing. Only an empty selection has any.
    pub typos: Vec<String>,
}

impl SelectArgs {
    pub fn settings(&self, has_peer: bool) -> Settings {
        Settings {
            thorough: self.thorough,
            has_peer,
            is_root: world::can_give_files_away(),
        }
    }

    pub fn takes_all(&self) -> bool {
        self.only.is_empty() && !self.smoke
    }

    /// Takes those of `all` that the options and `also` allow. `everything` gives the cases that any options
    /// could bring in.
    ///
    /// A mistyped pattern would leave cases out in silence, so it is an error.
    pub fn select<'a>(
        &self,
        all: &'a [Case],
        everything: impl Fn() -> Vec<Case>,
        also: impl Fn(&Case) -> bool,
    ) -> anyhow::Result<Selection<'a>> {
        let compile =
            |globs: &[String]| Vec::from_iter(globs.iter().map(|glob| WildMatch::new(glob)));
        let (only, skip) = (compile(&self.only), compile(&self.skip));
        let mut cases = if self.smoke {
            order::smoke(self.suite, all)
        } else {
            all.iter().collect()
        };

        let everything = LazyCell::new(everything);
        let exists = |glob: &WildMatch| {
            all.iter()
                .chain(LazyCell::force(&everything))
                .any(|case| matches(glob, case))
        };
        let mut typos = Vec::new();
        for glob in only
            .iter()
            .filter(|glob| !cases.iter().any(|case| matches(glob, case)))
        {
            typos.push(typo("--only", glob, exists(glob)));
        }
        for glob in skip
            .iter()
            .filter(|glob| !all.iter().any(|case| matches(glob, case)))
        {
            // To skip what is not there anyway loses nothing, and lets one list serve every run.
            if !exists(glob) {
                typos.push(typo("--skip", glob, false));
            }
        }

        cases.retain(|case| only.is_empty() || only.iter().any(|glob| matches(glob, case)));
        cases.retain(|case| !skip.iter().any(|glob| matches(glob, case)));
        anyhow::ensure!(typos.is_empty() || cases.is_empty(), "{}", typos.join("\n"));
        let digest = digest(cases.iter().map(|case| &case.id));
        if let Some(Shard { index, count }) = self.shard {
            // Dealt out in turn, so that each shard gets its part of the slow groups.
            cases = cases.into_iter().skip(index - 1).step_by(count).collect();
        }
        // After the dealing, since one shard's run changes what `also` allows in the next.
        cases.retain(|case| also(case));
        Ok(Selection {
            cases,
            digest,
            typos,
        })
    }
}

fn typo(option: &str, glob: &WildMatch, exists_elsewhere: bool) -> String {
    let glob = shell::quote(glob.to_string());
    if exists_elsewhere {
        format!(
            "{option} {glob} matches no case of this run; see --suite, --smoke, --thorough, --peer and --cases; a few cases are only for root"
        )
    } else {
        format!("{option} {glob} matches no case, group or rule; `goal-conform list` shows them")
    }
}

fn matches(glob: &WildMatch, case: &Case) -> bool {
    glob.matches(&case.id)
        || glob.matches(case.group())
        || case.rules.iter().any(|rule| glob.matches(rule))
}
