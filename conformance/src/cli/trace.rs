//! `goal-conform trace`: the file calls of one command, in order.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context as _;
use fs_faults::{CallLog, Trace};

use crate::helper::HelperArgs;
use crate::helper::context::Context;
use crate::helper::process::{Call, Output};
use crate::report::Verdict;
use crate::text::visible;

#[derive(Debug, clap::Args)]
#[command(mut_arg("peer", |peer| peer.hide(true).conflicts_with("helper")))]
#[command(mut_arg("helper", |helper| helper.help("The helper's command, with its arguments")))]
pub(crate) struct Args {
    /// The directory whose files to watch [default: the command's --workspace, or the working directory]
    #[arg(long, value_name = "DIR")]
    under: Option<PathBuf>,

    #[command(flatten)]
    helper: HelperArgs,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    // The command runs where the user is, so its words must reach it as they were typed.
    let (program, words) = args
        .helper
        .helper
        .split_first()
        .context("there is no command")?;
    let context = Context::new(
        &HelperArgs {
            helper: vec![program.clone()],
            ..args.helper.clone()
        },
        0,
    )?;
    let named = args
        .under
        .clone()
        .or_else(|| option(words, "--workspace"))
        .unwrap_or_else(|| ".".into());
    let root = named
        .canonicalize()
        .with_context(|| format!("cannot watch {}", named.display()))?;
    let mut call = Call::new(".", words);
    call.trace = Some(Trace::everything(root));
    if option(words, "--input").is_some_and(|input| input == Path::new("-")) {
        io::stdin()
            .read_to_end(&mut call.stdin)
            .context("cannot read stdin")?;
    }

    let mut lines = CallLog::default();
    let ended = follow(&context, &call, &mut lines);
    let mut out = io::stdout().lock();
    for (call, _) in lines.into_lines() {
        writeln!(out, "{}", visible::line(call))?;
    }
    let output = match ended {
        Ok(output) => output,
        Err(cause) => {
            writeln!(
                io::stderr(),
                "error: the command cannot be traced: {}",
                visible::line(cause.to_string())
            )?;
            return Ok(Verdict::Incomplete.into());
        }
    };
    writeln!(out, "\nThe command {}.", output.exit)?;
    for (name, bytes) in [("stdout", output.stdout), ("stderr", output.stderr)] {
        if !bytes.is_empty() {
            writeln!(out, "{name}: {}", visible::lines(bytes.trim_ascii_end()))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn follow(context: &Context, call: &Call, lines: &mut CallLog<()>) -> io::Result<Output> {
    let spell = |path: &Path| {
        if path == Path::new("") {
            ".".into()
        } else {
            path.display().to_string()
        }
    };
    let mut running = context.spawn(call)?;
    while let Some(call) = running.next_call()? {
        lines.push(&call, running.perform(None)?.outcome, spell, Vec::new());
    }
    running.wait()
}

/// The value of `--name value` or `--name=value`.
fn option(words: &[OsString], name: &str) -> Option<PathBuf> {
    let apart = words
        .windows(2)
        .find(|pair| pair[0] == name)
        .map(|pair| PathBuf::from(&pair[1]));
    apart.or_else(|| {
        words
            .iter()
            .find_map(|word| Some(word.to_str()?.strip_prefix(name)?.strip_prefix('=')?.into()))
    })
}
