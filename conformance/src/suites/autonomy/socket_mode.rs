//! Looks at the sockets' modes after every start, since a service may set them on one path and not on another.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::OnceLock;

use goal_spec::autonomy::Socket;

use super::service::{EPOCH, Service, StateDir};
use super::stop::{Stop, require};
use crate::helper::context::Context;
use crate::helper::process::Call;
use crate::run::finding::Finding;

pub(super) const RULE: &str = "service.socket-mode";

/// The plainest start, under a umask that protects nothing.
pub(super) fn check_first_start(context: &Context) -> Result<(), Stop> {
    let dir = StateDir::new(context)?;
    let wrapper = ["sh", "-c", r#"umask 0; exec "$@""#, "sh"]
        .map(Into::into)
        .to_vec();
    let mut running = context.spawn(&Call {
        wrapper,
        ..dir.call(Some(EPOCH))
    })?;
    require(running.wait_for_line()?, "service.start", || {
        "the service does not start under umask 0".into()
    })?;
    for socket in [Socket::Owner, Socket::Agent] {
        dir.connect(context, socket)?;
    }
    require_private(&dir, "under umask 0")
}

pub(super) fn check_other_starts(context: &Context) -> Result<(), Stop> {
    let on_real_clock = Service::new(context, None)?;
    require_private(&on_real_clock.dir, "on the real clock")?;
    let dir = Service::new(context, Some(EPOCH))?.kill()?;
    let restarted = Service::start(context, dir, Some(EPOCH), "service.restart")?;
    require_private(&restarted.dir, "after a kill")
}

fn require_private(dir: &StateDir, circumstance: &str) -> Result<(), Stop> {
    wrong_mode(dir).map_or(Ok(()), |problem| {
        Err(Stop::broken(RULE, format!("{circumstance}, {problem}")))
    })
}

/// A wrong mode in `dir`. One that the plainest start has too would fail every case, so it is left to its own.
pub(super) fn finding(context: &Context, dir: &StateDir) -> Option<Finding> {
    // A process judges one service.
    static IS_USUAL: OnceLock<bool> = OnceLock::new();
    let problem = wrong_mode(dir)?;
    let is_usual = IS_USUAL.get_or_init(
        || matches!(check_first_start(context), Err(Stop::Broken(found)) if found.rule == RULE),
    );
    let message = format!("{problem}, unlike after a first start on the manual clock");
    (!is_usual).then(|| Finding::new(RULE, message))
}

fn wrong_mode(dir: &StateDir) -> Option<String> {
    [Socket::Owner, Socket::Agent].iter().find_map(|&socket| {
        let path = dir.socket(socket);
        let mode = fs::metadata(&path).ok()?.permissions().mode() & 0o777;
        let name = path.file_name()?.display();
        (mode != 0o600).then(|| format!("{name} has mode {mode:04o}"))
    })
}
