//! Every `sh` block of the manual works as shown, in a directory whose `./helper` is the reference.
#![cfg(test)]

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use goal_selftest::binary;
use rayon::prelude::*;

const PROGRAMS: [&str; 4] = ["goal-conform", "goal-state", "goal-autonomy", "fs-faults"];

/// Stands in for a program. It cuts a long run short, and only parses what would start an agent or need a service.
const SHIM: &str = r#"#!/bin/sh
program=$(basename "$0"); real="$REAL/$program"
case "$program $*" in
    "goal-conform run "*--smoke*) ;;
    "goal-conform run "*) shift; set -- run --smoke "$@";;
    "goal-conform fuzz "*) shift; set -- fuzz --max-cases 1 "$@";;
    "goal-autonomy serve"*|"goal-autonomy run"*|"goal-autonomy tail"*) exec "$real" "$@" --help;;
    "goal-autonomy "*) "$real" --state-dir "$REAL/no-service" "$@"; [ $? != 2 ]; exit;;
esac
exec "$real" "$@"
"#;

/// Leaves out the blocks that build something, and those that need `jq` where there is none.
fn blocks(page: &Path) -> Vec<String> {
    let has_jq = Command::new("jq").arg("--version").output().is_ok();
    let text = fs::read_to_string(page).unwrap();
    let blocks = text
        .split("```sh\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next());
    blocks
        .filter(|block| !block.contains("cargo ") && (has_jq || !block.contains("jq ")))
        .map(str::to_owned)
        .collect()
}

fn failures(page: &Path) -> Vec<String> {
    let desk = tempfile::tempdir().unwrap();
    let [shims, real, work] = ["shims", "real", "work"].map(|name| desk.path().join(name));
    for directory in [&shims, &real, &work] {
        fs::create_dir(directory).unwrap();
    }
    // Another thread's child may still hold a file that this process wrote, so `cp` makes the one that runs.
    let (source, shim) = (desk.path().join("source"), desk.path().join("shim"));
    fs::write(&source, SHIM).unwrap();
    assert!(
        Command::new("cp")
            .args([&source, &shim])
            .status()
            .unwrap()
            .success()
    );
    fs::set_permissions(&shim, fs::Permissions::from_mode(0o755)).unwrap();
    for program in PROGRAMS {
        symlink(&shim, shims.join(program)).unwrap();
        symlink(binary(program), real.join(program)).unwrap();
    }
    symlink(binary("goal-state"), work.join("helper")).unwrap();
    symlink(binary("goal-autonomy"), work.join("service")).unwrap();
    let path = format!("{}:{}", shims.display(), std::env::var("PATH").unwrap());

    let run = |block: String| {
        let output = Command::new("sh")
            .args(["-ec", &block])
            .current_dir(&work)
            .stdin(Stdio::null())
            .env("PATH", &path)
            .env("REAL", &real)
            .env("XDG_CACHE_HOME", desk.path())
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        (!output.status.success()).then(|| format!("{}:\n{block}{said}", page.display()))
    };
    blocks(page).into_iter().filter_map(run).collect()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "some need the tracer")]
fn they_run() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages: Vec<_> = pages.chain([root.join("README.md")]).collect();
    assert!(pages.iter().flat_map(|page| blocks(page)).count() >= 12);
    let failures: Vec<String> = pages.par_iter().flat_map(|page| failures(page)).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
