//! Options, selection, and the commands that start no helper.

use std::collections::BTreeSet;

use predicates::prelude::*;
use predicates::str::{contains, is_empty};

use crate::{Desk, stdout};

const ANSWERS_NULL: [&str; 4] = ["--", "sh", "-c", "echo null"];

fn run(desk: &Desk, options: &[&str]) -> assert_cmd::assert::Assert {
    desk.conform(&[&["run"], options, &ANSWERS_NULL].concat())
}

fn listed(options: &[&str]) -> BTreeSet<String> {
    let list = stdout(
        &Desk::new()
            .conform(&[&["list"], options].concat())
            .success(),
    );
    list.lines()
        .map(|line| line.split('\t').next().unwrap().to_owned())
        .collect()
}

#[test]
fn bad_arguments_exit_2_and_name_the_cause() {
    let desk = Desk::new();
    desk.write("file", "# fine\nlock/held-stops-new\n");
    let mistakes: [(&[&str], &str); 10] = [
        (&["--jobs", "0"], "--jobs"),
        (&["--timeout", "10"], "unit"),
        (&["--timeout", "0s"], "above 0"),
        (&["--shard", "0/2"], "from 1 to N"),
        (&["--shard", "3/2"], "from 1 to N"),
        (&["--peer", "'open"], "quote"),
        (
            &["--baseline", "missing"],
            "cannot read the baseline missing",
        ),
        (
            &["--baseline", "file"],
            "file:2: expected a case and a rule",
        ),
        (
            &["--json", "file/report.json"],
            "cannot write file/report.json",
        ),
        (&["--json", "-", "--html", "-"], "two reports go to -"),
    ];
    for (options, cause) in mistakes {
        run(&desk, options)
            .code(2)
            .stdout(is_empty())
            .stderr(contains(cause));
    }
    desk.conform(&["run"]).code(2);
}

#[test]
fn a_file_that_is_no_baseline_is_not_overwritten() {
    let desk = Desk::new();
    desk.write("notes", "three whole words\n");
    run(&desk, &["--write-baseline", "notes"]).code(2);
    assert_eq!(desk.read("notes"), "three whole words\n");
}

#[test]
fn an_empty_selection_is_not_green() {
    let desk = Desk::new();
    run(&desk, &["--only", "lokc"])
        .code(3)
        .stdout(contains("--only lokc matches no case"));
    run(&desk, &["--skip", "*", "--json", "report.json"])
        .code(3)
        .stdout(contains("no case is selected"));
    assert_eq!(desk.json("report.json")["verdict"], "incomplete");
    desk.conform(&["list", "--only", "lokc"]).code(3);
}

#[test]
fn a_pattern_that_matches_nothing_is_an_error_beside_one_that_does() {
    let desk = Desk::new();
    let mistakes: [(&[&str], &str); 3] = [
        (
            &["--only", "crahs"],
            "--only crahs matches no case, group or rule",
        ),
        (
            &["--skip", "crahs"],
            "--skip crahs matches no case, group or rule",
        ),
        (
            &["--only", "admission"],
            "--only admission matches no case of this run",
        ),
    ];
    for (options, cause) in mistakes {
        run(&desk, &[&["--only", "cli/trial"], options].concat())
            .code(2)
            .stderr(contains(cause));
        desk.conform(&[&["list", "--only", "cli/trial"], options].concat())
            .code(2);
    }
    run(&desk, &["--only", "cli/trial", "--skip", "admission"]).success();
}

#[test]
fn an_output_that_names_an_input_is_refused_before_anything_is_written() {
    let desk = Desk::new();
    let case =
        "format = 1\n[[case]]\nid = 'mine/one'\nrules = 'read.goal'\nrun = 'read'\nexit = 'any'\n";
    std::fs::create_dir(desk.0.path().join("mine")).unwrap();
    let inputs = [
        ("known", "# mine\n"),
        ("port.sh", "echo null\n"),
        ("mine/one.toml", case),
        ("old.json", crate::SAMPLE),
    ];
    inputs
        .iter()
        .for_each(|(name, text)| desk.write(name, text));
    std::os::unix::fs::symlink("known", desk.0.path().join("link")).unwrap();
    for line in [
        "run --baseline known --json known",
        "run --baseline known --html ./link",
        "run --write-baseline known --junit mine/../known",
        "run --json port.sh",
        "run --cases mine --json mine/one.toml",
        "fuzz --json port.sh",
    ] {
        let line = format!("{line} --markdown new.md -- sh port.sh");
        desk.conform(&Vec::from_iter(line.split(' '))).code(2);
    }
    desk.conform(&["report", "old.json", "--html", "old.json"])
        .code(2)
        .stderr(contains("is an input"));
    inputs
        .iter()
        .for_each(|(name, text)| assert_eq!(desk.read(name), *text));
    assert!(!desk.0.path().join("new.md").exists());
}

#[test]
fn a_report_replaces_its_file_whole_or_not_at_all() {
    use std::os::unix::fs::PermissionsExt;
    let desk = Desk::new();
    let real = desk.0.path().join("real.html");
    desk.write("sample.json", crate::SAMPLE);
    desk.write("real.html", "older");
    std::fs::set_permissions(&real, std::fs::Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink("real.html", desk.0.path().join("page.html")).unwrap();
    let report = ["report", "sample.json", "--html", "page.html"];

    let limited = r#"trap '' XFSZ; ulimit -f 1; exec "$@""#;
    let failed = desk
        .command("sh")
        .args(["-c", limited, "sh", crate::RUNNER])
        .args(report)
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&failed.stderr).contains("cannot write page.html"));
    assert_eq!(desk.read("real.html"), "older");

    desk.conform(&report).code(1);
    assert!(desk.read("real.html").contains("<html"));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(desk.0.path().read_dir().unwrap().count(), 3);
}

#[test]
fn a_filtered_pass_says_that_it_is_partial() {
    let desk = Desk::new();
    let said = contains("pass (partial)").and(contains("MUSTs unchecked"));
    run(&desk, &["--only", "cli/trial", "--json", "report.json"])
        .success()
        .stdout(said);
    let report = desk.json("report.json");
    assert_eq!(report["complete"], false);
    let unchecked = report["unchecked_musts"].as_array().unwrap();
    assert!(
        unchecked.contains(&"lock.kept".into()) && !unchecked.contains(&"output.success".into())
    );
}

#[test]
fn json_on_stdout_keeps_the_exit_code() {
    let run = Desk::new()
        .conform(&["run", "--json", "-", "--", "false"])
        .code(1)
        .stderr(contains("FAIL"));
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&stdout(&run)).unwrap()["verdict"],
        "fail"
    );
}

#[test]
fn a_sandbox_that_cannot_be_made_is_incomplete() {
    let desk = Desk::new();
    desk.write("file", "");
    run(&desk, &["--tmp-dir", "file"])
        .code(3)
        .stdout(contains("give another --tmp-dir"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_report_that_cannot_be_written_is_not_green() {
    run(
        &Desk::new(),
        &["--only", "cli/trial", "--junit", "/dev/full"],
    )
    .code(3)
    .stderr(contains("cannot write"));
}

#[test]
fn relative_files_in_the_command_are_found_from_the_sandbox() {
    let desk = Desk::new();
    desk.write(
        "my port.sh",
        r#"[ "$1" = run ] && [ "$3" = "$(pwd -P)" ] && echo null"#,
    );
    std::fs::create_dir(desk.0.path().join("run")).unwrap();
    std::os::unix::fs::symlink("run", desk.0.path().join("link")).unwrap();
    desk.conform(&[
        "run",
        "--only",
        "cli/trial",
        "--tmp-dir",
        "link",
        "--",
        "sh",
        "my port.sh",
        "run",
    ])
    .success();
}

#[test]
fn patterns_match_cases_groups_and_rules() {
    let group = listed(&["--only", "lock"]);
    assert_eq!(group, listed(&["--only", "lock/*"]));
    assert!(listed(&["--only", "lock.readers"]).contains("lock/held-lets-read-through"));
    let rest = listed(&[
        "--only",
        "lock",
        "--only",
        "cli/trial",
        "--skip",
        "lock.readers",
    ]);
    assert!(rest.contains("cli/trial") && !rest.is_disjoint(&group));
    assert!(!rest.contains("lock/held-lets-read-through"));
}

#[test]
fn shards_share_out_the_selection() {
    let shards = ["1/3", "2/3", "3/3"].map(|shard| listed(&["--shard", shard]));
    let all = listed(&[]);
    assert_eq!(shards.iter().map(BTreeSet::len).sum::<usize>(), all.len());
    assert_eq!(BTreeSet::from_iter(shards.into_iter().flatten()), all);
}

#[test]
fn case_ids_do_not_depend_on_the_seed() {
    assert_eq!(listed(&["--seed", "1"]), listed(&["--seed", "77"]));
}

#[test]
fn explain_shows_a_rule_or_suggests_one() {
    let desk = Desk::new();
    let rule =
        contains("lock.readers (MUST, published)").and(contains("lock/held-lets-read-through"));
    desk.conform(&["explain", "lock.readers"])
        .success()
        .stdout(rule);
    desk.conform(&["explain", "lock.reader"])
        .code(2)
        .stderr(contains("did you mean lock.readers"));
    desk.conform(&["list", "--rules", "--only", "cli/trial"])
        .success()
        .stdout(contains("output.success\tMUST\t"));
}

#[test]
fn version_and_completions() {
    let desk = Desk::new();
    desk.conform(&["--version"])
        .success()
        .stdout(contains("state contract 1").and(contains("suite ")));
    for shell in ["bash", "zsh", "fish"] {
        desk.conform(&["completions", shell])
            .success()
            .stdout(contains("write-baseline"));
    }
}
