//! How the work of a case is shared with a `--peer`.

use crate::run::case::Settings;

/// Who runs the traced command, and who runs the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Roles {
    HelperAlone,
    HelperThenPeer,
    PeerThenHelper,
}

impl Roles {
    pub fn all(settings: &Settings) -> &'static [Roles] {
        if settings.has_peer {
            &[
                Roles::HelperAlone,
                Roles::HelperThenPeer,
                Roles::PeerThenHelper,
            ]
        } else {
            &[Roles::HelperAlone]
        }
    }

    pub fn traces_peer(self) -> bool {
        self == Roles::PeerThenHelper
    }

    pub fn peer_follows(self) -> bool {
        self == Roles::HelperThenPeer
    }

    pub fn case_id(self, group: &str, name: &str) -> String {
        match self {
            Roles::HelperAlone => format!("{group}/{name}"),
            Roles::HelperThenPeer => format!("{group}/peer-second-{name}"),
            Roles::PeerThenHelper => format!("{group}/peer-first-{name}"),
        }
    }
}
