//! Every command of ours that the manual shows in a `sh` block works as shown.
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
    "goal-conform run "*) case "$*" in *--only*|*--smoke*|*--cases*) ;; *) shift; set -- run --smoke "$@";; esac;;
    "goal-conform fuzz "*) shift; set -- fuzz --max-cases 1 "$@";;
    "goal-autonomy "*) exec "$real" $(echo "$*" | sed 's/ -- .*//') --help;;
esac
exec "$real" "$@"
"#;

/// The lines of a page's `sh` blocks that use one of our programs, and nothing that has to be installed.
fn commands(page: &str) -> Vec<String> {
    let blocks = page
        .split("```sh\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next());
    let text = blocks.collect::<String>().replace("\\\n", "");
    let is_ours = |line: &&str| {
        let mut words = line.split_whitespace();
        words.clone().any(|word| PROGRAMS.contains(&word))
            && !words.any(|word| ["cargo", "pip", "npm", "npx", "docker", "tar"].contains(&word))
    };
    text.lines().filter(is_ours).map(str::to_owned).collect()
}

/// Runs them in order, in a directory whose `./helper` is the reference. `# exits N` gives another exit code.
fn failures(page: &Path) -> Vec<String> {
    let desk = tempfile::tempdir().unwrap();
    let (shims, real, work) = (
        desk.path().join("shims"),
        desk.path().join("real"),
        desk.path().join("work"),
    );
    [&shims, &real, &work]
        .into_iter()
        .for_each(|directory| fs::create_dir(directory).unwrap());
    let shim = desk.path().join("shim");
    fs::write(&shim, SHIM).unwrap();
    fs::set_permissions(&shim, fs::Permissions::from_mode(0o755)).unwrap();
    for program in PROGRAMS {
        symlink(&shim, shims.join(program)).unwrap();
        symlink(binary(program), real.join(program)).unwrap();
    }
    symlink(binary("goal-state"), work.join("helper")).unwrap();
    symlink(binary("goal-autonomy"), work.join("service")).unwrap();
    let path = format!("{}:{}", shims.display(), std::env::var("PATH").unwrap());

    let run = |line: String| {
        let expected = line
            .split_once("# exits ")
            .map_or(0, |(_, code)| code[..1].parse().unwrap());
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &line])
            .current_dir(&work)
            .stdin(Stdio::null());
        let output = shell
            .env("PATH", &path)
            .env("REAL", &real)
            .env("XDG_CACHE_HOME", desk.path())
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        (output.status.code() != Some(expected))
            .then(|| format!("{}: {line}\n{said}", page.display()))
    };
    commands(&fs::read_to_string(page).unwrap())
        .into_iter()
        .filter_map(run)
        .collect()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "some need the tracer")]
fn they_run() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut pages: Vec<_> = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    pages.push(root.join("README.md"));
    let count: usize = pages
        .iter()
        .map(|page| commands(&fs::read_to_string(page).unwrap()).len())
        .sum();
    assert!(count >= 20, "only {count} commands were found");
    let failures: Vec<String> = pages.par_iter().flat_map(|page| failures(page)).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
