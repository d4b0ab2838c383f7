//! Known failures hide nothing new, and do not outstay their cause.

use std::fs;

use crate::{MEMORY_CASE, MEMORY_IS_WRONG, MEMORY_LITTERS, NO_DEFECT, Port, assert_exit, ids};

const GATE: [&str; 2] = ["--baseline", "known.txt"];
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
        run.output.starts_with("FAIL files.read-only"),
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
        assert_eq!(
            fs::read_to_string(port.path("known.txt")).unwrap(),
            format!("{kept}{MEMORY_CASE} read.memory\n")
        );
    }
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
