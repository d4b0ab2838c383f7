//! The driver's options, and what it works out from them before it starts.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use goal_autonomy::Role;
use reqwest::Url;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::preset::{self, Preset, Route};
use crate::state_dir::{self, StateDir};
use crate::terminal::warn;

/// The bounds of the time that an agent gets to start. The longer is enough for `npx` to fetch one.
const SHORTEST_START: Duration = Duration::from_secs(5);
const LONGEST_START: Duration = Duration::from_secs(5 * 60);

#[derive(Args)]
pub struct Options {
    /// A known agent, which is started and metered with no further setting
    #[arg(long, value_name = "NAME", value_parser = ["claude", "codex", "opencode"])]
    agent: Option<String>,
    /// The address of the model's API, in place of the one that the agent would use
    #[arg(long, value_name = "URL", value_parser = preset::address)]
    upstream: Option<Url>,
    /// The project of every conversation that has had no turn yet [default: where each was begun]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// Deny a request for permission that the owner has not answered in this time
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration)]
    pub permission_timeout: Duration,
    /// Take an agent that is silent for this long, and runs no tool, to have hung
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = duration)]
    pub hang_timeout: Duration,
    /// Fail a turn that takes longer than this
    #[arg(long, value_name = "TIME", default_value = "2h", value_parser = duration)]
    pub turn_timeout: Duration,
    /// Keep at most this many agents running; each conversation has its own
    #[arg(long, value_name = "COUNT", default_value = "16")]
    pub max_agents: NonZeroUsize,
    /// The agent's command line
    #[arg(last = true, required_unless_present = "agent", value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// What every turn needs. The paths are absolute, since the agent runs elsewhere.
pub struct Setup {
    pub dir: StateDir,
    pub program: PathBuf,
    pub conversation: String,
    pub project: PathBuf,
    pub command: Vec<OsString>,
    pub metered: bool,
    pub options: Options,
    preset: Preset,
    /// Cancelled when the driver is to end.
    pub ending: CancellationToken,
    /// Each agent, until all its processes are gone.
    pub tasks: TaskTracker,
}

impl Setup {
    pub fn new(
        dir: &StateDir,
        conversation: Option<String>,
        options: Options,
    ) -> Result<Arc<Self>> {
        let dir = StateDir::choose(Some(std::path::absolute(dir.path())?))?;
        dir.socket(Role::Agent)?;
        ensure!(
            dir.path().to_str().is_some(),
            "the state directory's path must be UTF-8 to be passed to an agent"
        );
        let mut preset = Preset::choose(options.agent.as_deref(), &options.command)?;
        let command = if options.command.is_empty() {
            preset.command.iter().map(OsString::from).collect()
        } else {
            preset.command_env.clear();
            let here = options.cwd.as_deref().unwrap_or(Path::new("."));
            anchored(&options.command, here)?
        };
        let mut setup = Self {
            dir,
            program: std::env::current_exe().context("cannot find this program")?,
            conversation: conversation.unwrap_or_else(|| "main".into()),
            project: state_dir::project(options.cwd.as_deref().unwrap_or(Path::new(".")))?.into(),
            command,
            metered: false,
            options,
            preset,
            ending: CancellationToken::new(),
            tasks: TaskTracker::new(),
        };
        setup.metered = setup.route(&setup.project)?.upstream.is_some();
        if !setup.metered {
            warn(
                "this agent's API is not known, so its calls are not metered and a budget is checked only between \
                 turns; see --agent and --upstream",
            );
        }
        Ok(Arc::new(setup))
    }

    /// It is worked out for each agent, since a project may have settings of its own.
    pub fn route(&self, project: &Path) -> Result<Route> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?.into()))
        });
        self.preset
            .route(variables.collect(), project, self.options.upstream.as_ref())
    }

    pub fn start_timeout(&self) -> Duration {
        self.options
            .hang_timeout
            .clamp(SHORTEST_START, LONGEST_START)
    }

    pub fn cannot_start(&self) -> String {
        let program = self
            .command
            .first()
            .map(|program| program.display().to_string());
        format!("cannot start the agent {}", program.unwrap_or_default())
    }

    pub fn how_to_sign_in(&self) -> &str {
        let usual = "sign the agent in, or give it a key that works and start the driver again";
        self.preset.sign_in.as_deref().unwrap_or(usual)
    }
}

/// The command with the paths of its program and its scripts made absolute, since agents start in other projects.
fn anchored(command: &[OsString], project: &Path) -> Result<Vec<OsString>> {
    let anchor = |(index, word): (usize, &OsString)| {
        let has_slash = word.as_encoded_bytes().contains(&b'/');
        let file = project.join(word);
        // A bare word, such as `acp`, is more likely a subcommand than the file of that name.
        let is_script = file.is_file() && (has_slash || file.extension().is_some());
        Ok(match index {
            0 if has_slash => std::path::absolute(word)?.into(),
            1.. if is_script => std::path::absolute(file)?.into(),
            _ => word.clone(),
        })
    };
    command.iter().enumerate().map(anchor).collect()
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
    let parsed = text.parse::<jiff::SignedDuration>().ok();
    match parsed.map(Duration::try_from) {
        Some(Ok(time)) if !time.is_zero() && time <= YEAR => Ok(time),
        _ => Err("write a time such as 30s, 5m or 2h, up to a year"),
    }
}
