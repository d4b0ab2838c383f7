//! `goal-conform corpus`: the golden cases' files and inputs as seeds for a port's own fuzzer.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, ensure};
use serde_json::json;

use crate::suites::state::generators::corpus;
use crate::suites::state::scenes::WORKSPACE;
use crate::text::{file, visible};

const CORPUS_VERSION: u32 = 1;
const VERDICTS: &str = "verdicts.json";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Where to write a directory for each kind of seed, and verdicts.json
    #[arg(value_name = "DIR")]
    directory: PathBuf,

    /// The absolute path above the workspace, `ws`, that the records belong to
    #[arg(long, value_name = "DIR", default_value = "/sandbox")]
    sandbox: String,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let sandbox = args.sandbox.trim_end_matches('/');
    let is_real = |rest: &str| rest.split('/').all(|name| !matches!(name, "" | "." | ".."));
    ensure!(
        sandbox.strip_prefix('/').is_some_and(is_real),
        "--sandbox must be a plain absolute path below the root"
    );
    let write = |name: &str, bytes: &[u8]| {
        let path = args.directory.join(name);
        file::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))
    };

    let seeds = corpus::seeds(sandbox)?;
    seeds
        .iter()
        .try_for_each(|seed| write(&seed.file, &seed.bytes))?;
    let workspace = format!("{sandbox}/{WORKSPACE}");
    let verdicts =
        json!({"corpus_version": CORPUS_VERSION, "workspace": workspace, "seeds": seeds});
    write(VERDICTS, format!("{verdicts:#}\n").as_bytes())?;
    let directory = visible::line(args.directory.as_os_str().as_encoded_bytes());
    anstream::eprintln!(
        "wrote {} and {VERDICTS} to {directory}",
        visible::counted(seeds.len(), "seed")
    );
    Ok(ExitCode::SUCCESS)
}
