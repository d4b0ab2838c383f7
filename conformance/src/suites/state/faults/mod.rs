//! The `crash`, `io`, `power` and `race` groups: one fault at a time, placed by the tracer and judged by
//! the model.

mod atomicity;
mod crash;
mod io;
mod normalize;
mod power;
mod race;
mod recovery;
mod scenario;
mod stage;
mod tally;
pub(crate) mod timeline;
pub(crate) mod turns;
mod write_rules;

use std::sync::Arc;

use crate::run::case::{Case, Settings};

pub(crate) fn cases(settings: &Settings) -> Vec<Case> {
    // Different faults often leave the same state, and asking the helper about one is the main cost.
    let verdicts = Arc::new(recovery::Verdicts::default());
    let groups = [
        crash::cases(settings, &verdicts),
        io::cases(settings, &verdicts),
        power::cases(&verdicts),
        race::cases(settings),
    ];
    groups.into_iter().flatten().collect()
}

/// Who runs the traced command, and who runs the others.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cast {
    HelperAlone,
    HelperThenPeer,
    PeerThenHelper,
}

impl Cast {
    fn all(settings: &Settings) -> &'static [Cast] {
        if settings.has_peer {
            &[
                Cast::HelperAlone,
                Cast::HelperThenPeer,
                Cast::PeerThenHelper,
            ]
        } else {
            &[Cast::HelperAlone]
        }
    }

    fn traces_peer(self) -> bool {
        self == Cast::PeerThenHelper
    }

    fn peer_follows(self) -> bool {
        self == Cast::HelperThenPeer
    }

    fn case_id(self, group: &str, name: &str) -> String {
        match self {
            Cast::HelperAlone => format!("{group}/{name}"),
            Cast::HelperThenPeer => format!("{group}/peer-second-{name}"),
            Cast::PeerThenHelper => format!("{group}/peer-first-{name}"),
        }
    }
}
