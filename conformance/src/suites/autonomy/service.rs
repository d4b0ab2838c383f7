//! A state directory, and a service that runs in it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use goal_spec::autonomy::Socket;

use super::socket_mode;
use super::stop::Stop;
use super::wire::Connection;
use crate::helper::context::Context;
use crate::helper::process::{Call, Output, Running};
use crate::helper::sandbox::Sandbox;
use crate::run::finding::Finding;

/// Where a manual clock starts.
pub(super) const EPOCH: &str = "2026-08-25T10:00:00.000Z";
pub(super) const STATE_FILE: &str = "autonomy.json";
/// A socket's path has at most 103 bytes on macOS and 107 on Linux, and a service may bind under a longer name
/// first.
const LONGEST_DIRECTORY: usize = 72;

pub(super) struct StateDir(pub Sandbox);

impl StateDir {
    pub fn new(context: &Context) -> io::Result<StateDir> {
        let sandbox = context.sandbox()?;
        if sandbox.path().as_os_str().len() <= LONGEST_DIRECTORY {
            return Ok(StateDir(sandbox));
        }
        let short = tempfile::Builder::new().prefix("goal-conform-").tempdir_in("/tmp").map_err(|error| {
            io::Error::other(format!(
                "--tmp-dir is too long for a socket, and /tmp fails: {error}; give a shorter one"
            ))
        })?;
        Ok(StateDir(Sandbox::adopt(short.keep().canonicalize()?)))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn socket(&self, socket: Socket) -> PathBuf {
        self.path().join(match socket {
            Socket::Owner => "owner.sock",
            Socket::Agent => "agent.sock",
        })
    }

    pub fn connect(&self, context: &Context, socket: Socket) -> Result<Connection, Stop> {
        Connection::open(context, &self.socket(socket))
    }

    pub fn state_file(&self) -> Option<Vec<u8>> {
        fs::read(self.path().join(STATE_FILE)).ok()
    }

    /// The command line of the contract. Without `clock` the service is on the real one.
    pub fn call(&self, clock: Option<&str>) -> Call {
        let manual = clock
            .into_iter()
            .flat_map(|now| ["--manual-clock", now])
            .map(OsStr::new);
        let args = [
            OsStr::new("--state-dir"),
            self.path().as_os_str(),
            OsStr::new("serve"),
        ];
        Call {
            service: true,
            ..Call::new(self.path(), args.into_iter().chain(manual))
        }
    }

    /// Starts the service and waits for its line. `rule` is broken if none comes.
    pub fn serve(
        &self,
        context: &Context,
        clock: Option<&str>,
        rule: &str,
    ) -> Result<Running, Stop> {
        let call = self.call(clock);
        let mut running = context.spawn(&call)?;
        if running.wait_for_line()? {
            return Ok(running);
        }
        Err(no_line(rule, &call, &running.wait()?).into())
    }
}

pub(super) fn no_line(rule: &str, call: &Call, output: &Output) -> Finding {
    Finding::new(
        rule,
        format!("the service printed no line on stdout, and {}", output.exit),
    )
    .call(call)
    .output(output)
}

/// A fresh service and a connection to each socket, for checks that need no model.
pub(super) struct Service<'a> {
    pub owner: Connection,
    pub agent: Connection,
    pub running: Running,
    pub dir: StateDir,
    context: &'a Context,
}

impl<'a> Service<'a> {
    pub fn new(context: &'a Context, clock: Option<&str>) -> Result<Service<'a>, Stop> {
        Service::start(context, StateDir::new(context)?, clock, "service.start")
    }

    pub fn start(
        context: &'a Context,
        dir: StateDir,
        clock: Option<&str>,
        rule: &str,
    ) -> Result<Service<'a>, Stop> {
        let running = dir.serve(context, clock, rule)?;
        let (owner, agent) = (
            dir.connect(context, Socket::Owner)?,
            dir.connect(context, Socket::Agent)?,
        );
        if let Some(finding) = socket_mode::finding(context, &dir) {
            return Err(finding.into());
        }
        Ok(Service {
            owner,
            agent,
            running,
            dir,
            context,
        })
    }

    pub fn connect(&self, socket: Socket) -> Result<Connection, Stop> {
        self.dir.connect(self.context, socket)
    }

    /// Kills the service, and leaves its directory as it is.
    pub fn kill(self) -> io::Result<StateDir> {
        drop(self.running);
        self.owner.await_close()?;
        Ok(self.dir)
    }
}
