//! The state directory, the sockets in it, and the directories of projects.

use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use goal_autonomy::Role;

#[derive(Clone)]
pub struct StateDir(PathBuf);

impl StateDir {
    /// The given directory, or else `goal-autonomy` where the XDG specification keeps state.
    pub fn choose(given: Option<PathBuf>) -> Result<Self> {
        let default = || {
            let xdg = std::env::var_os("XDG_STATE_HOME")
                .map(PathBuf::from)
                .filter(|path| path.is_absolute());
            Some(
                xdg.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?
                    .join("goal-autonomy"),
            )
        };
        given
            .or_else(default)
            .map(Self)
            .context("there is no home directory; give --state-dir")
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self, role: Role) -> Result<PathBuf> {
        let path = self.0.join(match role {
            Role::Owner => "owner.sock",
            Role::Agent => "agent.sock",
        });
        SocketAddr::from_pathname(&path).ok().with_context(|| {
            format!(
                "{} is too long for a socket ({} bytes; the limit is 107 on Linux and 103 on macOS); \
                 give a shorter --state-dir, or a symbolic link to this one",
                path.display(),
                path.as_os_str().len(),
            )
        })?;
        Ok(path)
    }
}

/// A directory as the service stores a project: absolute, and with no link in it.
pub fn project(path: &Path) -> Result<String> {
    let unusable = || format!("{} cannot be a project", path.display());
    let real = path.canonicalize().with_context(unusable)?;
    ensure!(real.is_dir(), "{}: it is not a directory", unusable());
    let text = real.into_os_string().into_string().ok();
    text.with_context(|| format!("{}: its path is not UTF-8", unusable()))
}
