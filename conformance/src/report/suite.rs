//! The contracts that a report can be about.

use goal_spec::rules::{self, Contract, Rule};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Suite {
    /// The goal state helper's contract
    #[default]
    State,
    /// The autonomy service's contract
    Autonomy,
}

impl Suite {
    pub fn rules(self) -> impl Iterator<Item = &'static Rule> {
        let contract = match self {
            Self::State => Contract::State,
            Self::Autonomy => Contract::Autonomy,
        };
        rules::all()
            .iter()
            .filter(move |rule| rule.contract == contract)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::State => "state",
            Self::Autonomy => "autonomy",
        }
    }
}
