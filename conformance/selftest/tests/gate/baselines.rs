//! Known failures hide nothing new, and do not outstay their cause.

use std::fs;

use crate::{MEMORY_CASE, MEMORY_IS_WRONG, MEMORY_LITTERS, NO_DEFECT, Port, assert_exit, ids};

const GATE: [&str; 2] = ["--baseline", "known.txt"];
const HISTORY_IS_WRONG: &str = r#"case " $* " in *" history "*) echo '{}'; exit;; esac"#;
const WRITE: [&str; 2] = ["--write-baseline", "known.txt"];

fn port_with_a_baseline() -> Port {
    let port = Port::with(MEMORY_IS_WRONG);
    assert_exit(&port.run_readers(&WRITE), 1);
    port
}

#[test]
fn a_known_failure_passes_the_gate() {
    let run = port_with_a_baseline().run_readers(&GATE);
    assert_exit(&run, 0);
    assert_eq!(
        (ids(&run, "known"), run.rules("known")),
        (vec![MEMORY_CASE], vec!["read.memory"])
    );
}

#[test]
fn a_new_failure_in_a_known_case_fails() {
    let port = port_with_a_baseline();
    port.change(&format!("{MEMORY_LITTERS}\n{MEMORY_IS_WRONG}"));
    let run = port.run_readers(&GATE);
    assert_exit(&run, 1);
    assert_eq!(ids(&run, "fail"), [MEMORY_CASE]);
    assert!(
        run.report["causes"][0]["rule"] == "files.read-only",
        "{}",
        run.output
    );
}

#[test]
fn an_entry_that_now_passes_is_stale_unless_its_case_did_not_run() {
    let port = port_with_a_baseline();
    port.change(NO_DEFECT);
    let run = port.run_readers(&GATE);
    assert_exit(&run, 1);
    assert!(
        run.output
            .contains(&format!("stale: known.txt:2: {MEMORY_CASE} read.memory")),
        "{}",
        run.output
    );

    assert_exit(
        &port.run_readers(&[&GATE[..], &["--skip", MEMORY_CASE]].concat()),
        0,
    );
    assert_exit(
        &port.conform(
            &[&["run"], &GATE[..]].concat(),
            &["--".into(), "./missing".into()],
        ),
        3,
    );
}

#[test]
fn an_entry_for_no_case_or_rule_is_stale_under_any_filter() {
    let port = Port::with(NO_DEFECT);
    fs::write(
        port.path("known.txt"),
        "lock/gone lock.kept\nlock/held-stops-new lock.gone\n",
    )
    .unwrap();
    let run = port.run_readers(&GATE);
    assert_exit(&run, 1);
    assert!(
        run.output.contains("no such case") && run.output.contains("no such rule"),
        "{}",
        run.output
    );
}

#[test]
fn a_baselined_trial_gives_no_verdict() {
    let port = Port::with("exit 0");
    assert_exit(&port.run(&WRITE), 1);
    assert_exit(&port.run(&GATE), 3);
    assert_exit(&port.run_readers(&GATE), 3);
}

#[test]
fn rewriting_keeps_comments_and_what_did_not_run() {
    let port = Port::with(MEMORY_IS_WRONG);
    let kept = "# Until May.\n\nlock/held-stops-new lock.kept  # not selected\n";
    fs::write(
        port.path("known.txt"),
        format!("{kept}lock/held-lets-read-through read.goal\n"),
    )
    .unwrap();
    for _ in 0..2 {
        port.run_readers(&WRITE);
        assert_eq!(entries(&port), format!("{kept}{MEMORY_CASE} read.memory\n"));
    }
}

/// The baseline below its header.
fn entries(port: &Port) -> String {
    let text = fs::read_to_string(port.path("known.txt")).unwrap();
    let (header, rest) = text.split_once('\n').unwrap();
    assert!(
        header.contains(concat!("suite ", env!("CARGO_PKG_VERSION"))),
        "{header}"
    );
    rest.to_owned()
}

#[test]
fn rewriting_drops_no_word_of_the_user() {
    let port = Port::with(NO_DEFECT);
    let (own, mended) = (
        "mine/usage cli.usage  # ticket 12\n",
        format!("{MEMORY_CASE} read.memory # ticket 13\n"),
    );
    fs::write(port.path("known.txt"), format!("{own}{mended}")).unwrap();
    assert!(port.run_readers(&WRITE).output.contains("mine/usage"));
    assert_eq!(entries(&port), format!("{own}# no longer fails: {mended}"));
}

#[test]
fn one_baseline_serves_runs_with_and_without_own_cases() {
    let port = Port::with(MEMORY_IS_WRONG);
    let case = "format = 1\n[[case]]\nid = 'mine/one'\nrules = 'read.memory'\nrun = 'memory'\nexit = 'any'";
    fs::write(port.path("mine.toml"), case).unwrap();
    port.run(&[&WRITE[..], &["--cases", "mine.toml"]].concat());
    port.run_readers(&WRITE);
    assert_exit(&port.run_readers(&GATE), 0);
    assert_exit(
        &port.run(&[&GATE[..], &["--cases", "mine.toml"]].concat()),
        0,
    );
}

#[test]
fn a_stored_report_gives_the_same_baseline_as_its_run() {
    let port = port_with_a_baseline();
    let written = entries(&port);
    fs::remove_file(port.path("known.txt")).unwrap();
    fs::rename(port.path("report.json"), port.path("stored.json")).unwrap();
    port.conform(&[&["report", "stored.json"], &WRITE[..]].concat(), &[]);
    assert_eq!(entries(&port), written);
}

#[test]
fn a_case_that_could_not_be_recorded_is_named_and_is_no_regression() {
    let port = Port::with(&format!("{MEMORY_IS_WRONG}\n{HISTORY_IS_WRONG}"));
    port.run_readers(&[&WRITE[..], &["--fail-fast", "--jobs", "1"]].concat());
    let run = port.run_readers(&GATE);
    assert_exit(&run, 1);
    let [unrecorded] = ids(&run, "fail")[..] else {
        panic!("{}", run.output)
    };
    assert!(entries(&port).contains(&format!("# not recorded: {unrecorded}\n")));
    assert!(
        run.output
            .contains("1 of 1 failed cases are new to the baseline"),
        "{}",
        run.output
    );

    port.run_readers(&WRITE);
    assert!(!entries(&port).contains("not recorded"));
}

#[test]
fn another_seed_makes_no_entry_stale() {
    let port = Port::with(HISTORY_IS_WRONG);
    let seeded = |seed, options: &[&str]| {
        port.run(&[&["--only", "model/1-floats", "--seed", seed], options].concat())
    };
    assert_exit(&seeded("7", &WRITE), 1);
    port.change(NO_DEFECT);
    assert_exit(&seeded("1", &GATE), 0);
    assert_exit(&seeded("8", &GATE), 0);
    assert_exit(&seeded("7", &GATE), 1);
}

#[test]
fn a_rule_that_a_known_failure_keeps_from_being_checked_prevents_a_pass() {
    let port = Port::with(r#"case " $* " in *" start "*) echo null; exit;; esac"#);
    let only = ["--only", "lifecycle/same-start-draws-another-id"];
    port.run(&[&only[..], &WRITE].concat());
    let run = port.run(&[&only[..], &GATE].concat());
    assert_exit(&run, 3);
    assert!(
        run.output.contains("unchecked: value.fresh-id"),
        "{}",
        run.output
    );
    assert!(
        run.report["unchecked_musts"]
            .as_array()
            .unwrap()
            .contains(&"value.fresh-id".into())
    );
}

#[test]
fn a_baseline_is_read_as_editors_save_it() {
    let port = Port::with(MEMORY_IS_WRONG);
    let text = format!("\u{feff}# Déjà vu\r\n\r\n  {MEMORY_CASE}\t read.memory # why");
    for bytes in [
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.into_bytes(),
    ] {
        fs::write(port.path("known.txt"), bytes).unwrap();
        assert_exit(&port.run_readers(&GATE), 0);
    }
}

#[test]
fn only_a_case_that_is_newer_than_the_baseline_is_no_regression() {
    let port = Port::with(HISTORY_IS_WRONG);
    let cases = [
        "--only",
        "history/order-by-day",
        "--only",
        "history/order-past-nanoseconds",
    ];
    let excused = |header: &str| {
        fs::write(port.path("known.txt"), header).unwrap();
        let run = port.run(&[&cases[..], &GATE].concat());
        assert_exit(&run, 1);
        let failed = run.cases("fail").into_iter();
        let excused = failed.filter(|case| case["no_regression"].is_string());
        Vec::from_iter(excused.map(|case| case["id"].as_str().unwrap().to_owned()))
    };
    let header = |suite: &str| {
        format!(
            "# goal-conform baseline, version 1{suite}: a case and a rule that it is known to break on each line.\n"
        )
    };
    assert_eq!(excused(&header("")), [cases[3]]);
    assert_eq!(excused(&header(", suite 0.2.0")), [""; 0]);
}

#[test]
fn a_known_failure_hides_no_written_result() {
    let port = Port::with(MEMORY_LITTERS);
    let write = |first: &str, second: &str| {
        let case = format!(
            "format = 1\n[[case]]\nid = 'mine/two'\nrules = 'history.lists'\nrun = 'memory'\nstdout = '{first}'\n\
             then = [{{ run = 'history', stdout = '{second}' }}]"
        );
        fs::write(port.path("mine.toml"), case).unwrap();
    };
    write("null", "[]");
    port.run(&["--cases", "mine.toml", "--write-baseline", "known"]);
    for (first, second, exit_code) in [("null", "[]", 0), ("1", "[]", 1), ("null", "[1]", 1)] {
        write(first, second);
        assert_exit(
            &port.run(&["--cases", "mine.toml", "--baseline", "known"]),
            exit_code,
        );
    }
}
