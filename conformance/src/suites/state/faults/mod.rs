//! The `crash`, `io`, `power` and `race` groups: faults that the engine places or works out, judged by the model.

mod aside;
mod atomicity;
mod crash;
mod io;
mod layout;
mod normalize;
mod power;
mod race;
mod recording;
mod recovery;
mod roles;
mod scenario;
mod signals;
pub(crate) mod single;
mod tally;
mod testbed;
mod timeline;
pub(crate) mod turns;
mod write_rules;

use std::sync::Arc;

use crate::run::case::{Case, Settings};

pub(crate) fn cases(settings: &Settings) -> Vec<Case> {
    // Different faults often leave the same state, and asking the helper about one is the main cost.
    let verdicts = Arc::new(recovery::Verdicts::default());
    let groups = [
        crash::cases(settings, &verdicts),
        signals::cases(settings, &verdicts),
        io::cases(settings, &verdicts),
        power::cases(settings, &verdicts),
        race::cases(settings),
    ];
    groups.into_iter().flatten().collect()
}
