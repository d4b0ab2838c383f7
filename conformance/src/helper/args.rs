//! The options that say what to judge and how to start it, which several commands share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct HelperArgs {
    /// The time limit for one helper process
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_timeout)]
    pub timeout: Duration,

    /// Where to make sandboxes [default: the system's temporary directory]
    #[arg(long, value_name = "DIR")]
    pub tmp_dir: Option<PathBuf>,

    /// A second implementation that shares state directories with the helper, as shell words
    #[arg(long, value_name = "COMMAND", value_parser = parse_words)]
    pub peer: Option<Words>,

    /// The helper's command
    #[arg(last = true, required = true, value_name = "HELPER")]
    pub helper: Vec<OsString>,
}

impl HelperArgs {
    /// The words of both commands as paths, since any of them may be a file that is needed.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let peer = self.peer.iter().flat_map(|peer| &peer.0);
        self.helper
            .iter()
            .chain(peer)
            .map(Path::new)
            .filter(|path| path.is_file())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Words(pub Vec<OsString>);

fn parse_words(text: &str) -> Result<Words, &'static str> {
    match shlex::split(text) {
        Some(words) if words.is_empty() => Err("the command is empty"),
        Some(words) => Ok(Words(words.into_iter().map(OsString::from).collect())),
        None => Err("a quote is not closed"),
    }
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(limit) if limit.is_zero() || limit > LONGEST_TIMEOUT => {
            Err("it must be above 0 and at most 24h".into())
        }
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

/// Makes the words that name files absolute, since the helper runs in a sandbox.
///
/// A directory counts only if it is spelled as a path: `run` in `cargo run` is not one, whatever lies nearby.
pub(crate) fn anchored(words: &[OsString]) -> Vec<OsString> {
    let anchor = |word: &OsString| {
        let path = Path::new(word);
        let spelled_as_path =
            word.as_encoded_bytes().contains(&b'/') || word == "." || word == "..";
        let names_file = path.is_relative() && (path.is_file() || spelled_as_path && path.exists());
        // Symlinks stay: a virtual environment's python finds its packages by the name that it is called by.
        names_file
            .then(|| std::path::absolute(path).ok())
            .flatten()
            .map_or_else(|| word.clone(), Into::into)
    };
    words.iter().map(anchor).collect()
}
