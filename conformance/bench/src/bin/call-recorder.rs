//! Stands between the runner and a helper, and saves each call with the files that it starts from.
//!
//! `call-recorder SANDBOXES LOG HELPER ARGS...` leaves `LOG/<time>-<process id>/{call.json,stdin,files/}`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{self, Command, ExitCode, Stdio};
use std::time::UNIX_EPOCH;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

fn main() -> Result<ExitCode> {
    let mut words = env::args_os().skip(1);
    let mut path = || {
        words
            .next()
            .map(PathBuf::from)
            .context("usage: call-recorder SANDBOXES LOG HELPER ARGS...")
    };
    let (sandboxes, log, helper) = (path()?, path()?, path()?);
    let args: Vec<_> = words.collect();

    let entry = log.join(format!(
        "{}-{}",
        UNIX_EPOCH.elapsed()?.as_nanos(),
        process::id()
    ));
    fs::create_dir(&entry)?;
    // A sandbox is two levels down: the run's directory, then the case's.
    let cwd = env::current_dir()?;
    let sandbox: PathBuf = cwd
        .components()
        .take(sandboxes.components().count() + 2)
        .collect();
    ensure!(
        sandbox.ancestors().nth(2) == Some(&sandboxes),
        "{cwd:?} is in no sandbox"
    );
    // Under racing writers a temporary file can vanish mid-copy, which does no harm.
    Command::new("cp")
        .arg("-RPp")
        .arg(&sandbox)
        .arg(entry.join("files"))
        .stderr(Stdio::null())
        .status()?;
    let mut stdin = Vec::new();
    if args.iter().any(|word| word == "-" || word == "--input=-") {
        io::copy(&mut io::stdin(), &mut stdin)?;
    }
    fs::write(entry.join("stdin"), &stdin)?;

    let mut child = Command::new(helper)
        .args(&args)
        .stdin(Stdio::piped())
        .spawn()?;
    // A helper need not read its input.
    let _ = child
        .stdin
        .take()
        .context("stdin is piped")?
        .write_all(&stdin);
    let code = child.wait()?.code().unwrap_or(1);
    let args: Vec<_> = args.iter().map(|word| word.as_encoded_bytes()).collect();
    // A world's limit on file size may cut it short.
    let draft = entry.join("draft");
    fs::write(&draft, serde_json::to_vec(&(sandbox, cwd, args, code))?)?;
    fs::rename(draft, entry.join("call.json"))?;
    Ok(ExitCode::from(u8::try_from(code)?))
}
