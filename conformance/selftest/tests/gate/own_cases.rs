//! A user's own case passes only if what it demands was checked.

use std::fs;

use crate::verdicts::on_start;
use crate::{NO_DEFECT, Port, assert_exit, ids};

#[test]
fn a_case_of_the_user_fails_on_the_should_that_it_names() {
    let port = on_start(r#"echo '{"error": "no"}' >&2; exit 7"#);
    for (rule, exit_code) in [("output.exit-one", 1), ("input.syntax", 0)] {
        let case = format!(
            "format = 1\n[[case]]\nid = 'mine/one'\nrules = '{rule}'\nrun = 'start --input -'\nexit = 'any'"
        );
        fs::write(port.path("mine.toml"), case).unwrap();
        assert_exit(&port.run(&["--cases", "mine.toml"]), exit_code);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn a_fault_that_never_comes_is_no_pass_unless_the_exit_is_open() {
    let port = Port::with(NO_DEFECT);
    for (result, exit_code) in [("stdout = 'null'", 3), ("exit = 'any'", 0)] {
        let case = format!(
            "format = 1\n[[case]]\nid = 'mine/one'\nrules = 'io.atomic'\nrun = 'read'\n\
             fault = 'EIO at rename .use-goal/curent.md'\n{result}"
        );
        fs::write(port.path("mine.toml"), case).unwrap();
        let run = port.run(&["--cases", "mine.toml"]);
        assert_exit(&run, exit_code);
        assert!(run.output.contains("never met"), "{}", run.output);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn an_own_case_does_not_pass_in_a_world_that_the_wrapper_cannot_start_in() {
    let port = Port::with(r#"[ -n "$HOME" ] || exit 70"#);
    let case = |id: &str| {
        format!("[[case]]\nid = 'mine/{id}'\nrules = 'read.goal'\nrun = 'read'\nstdout = 'null'\n")
    };
    let cases = format!(
        "format = 1\n{}{}world.variables = 'few'",
        case("plain"),
        case("few")
    );
    fs::write(port.path("mine.toml"), cases).unwrap();
    let run = port.run(&["--cases", "mine.toml"]);
    assert_exit(&run, 3);
    assert_eq!(ids(&run, "not_run"), ["mine/few"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn an_own_case_passes_only_if_all_that_it_expects_was_compared() {
    const START: &str = r#"run = 'start --input -'
        stdin = '{"title": "T", "objective": "O", "criteria": [{"text": "C", "done": false, "evidence": []}], "next_action": "N"}'"#;
    let port = Port::with(NO_DEFECT);
    let exit_code = |first: &str, memory: &str| {
        let case = format!(
            "format = 1\n[[case]]\nid = 'mine/one'\nrules = 'read.memory'\n{first}\n\
             then = [{{ run = 'memory', stdout = '{memory}' }}]"
        );
        fs::write(port.path("mine.toml"), case).unwrap();
        port.run(&["--cases", "mine.toml"]).exit_code
    };
    for first in [
        format!("{START}\nworld.rights = 'read-only'\nexit = 'refusal'"),
        format!("{START}\nfault = 'EIO at rename .use-goal/current.md'\nexit = 'any'"),
        "run = 'read'\nworld.stdout = 'closed'\nstdout = 'null'".into(),
    ] {
        assert_eq!(
            [exit_code(&first, "null"), exit_code(&first, "42")],
            [0, 1],
            "{first}"
        );
    }
    let refused = format!("{START}\nworld.rights = 'read-only'\nstdout = 'null'");
    assert_eq!(exit_code(&refused, "null"), 1);
    let misfit = format!("{START}\nworld.stdin = 'closed'\nexit = 'refusal'");
    assert_eq!(exit_code(&misfit, "null"), 3);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn what_a_step_writes_out_is_compared_however_it_ends() {
    const REFUSED: &str = "run = 'start --input -'\nexit = 'refusal'";
    const EIO: &str = "use = 'start'\nfault = 'EIO at rename .use-goal/current.md'";
    const KILL: &str = "use = 'start'\nfault = 'kill at rename .use-goal/current.md'";
    const SHARED: &str = r#"[step.start]
        run = 'start --input -'
        stdin = '{"title": "T", "objective": "O", "criteria": [{"text": "C", "done": false, "evidence": []}], "next_action": "N"}'
        stdout = '"only for a success"'"#;
    let port = Port::with(NO_DEFECT);
    let exit_code = |step: String| {
        let case =
            format!("format = 1\n{SHARED}\n[[case]]\nid = 'mine/one'\nrules = 'io.atomic'\n{step}");
        fs::write(port.path("mine.toml"), case).unwrap();
        port.run(&["--cases", "mine.toml"]).exit_code
    };
    let (absent, present) = (
        "after.'current.md' = { is = 'absent' }",
        "after.'current.md' = 'text'",
    );
    for (step, right, wrong) in [
        (
            "run = 'read'\nexit = 'any'",
            "stdout = 'null'",
            "stdout = '42'",
        ),
        ("run = 'read'\nexit = 'any'", absent, present),
        (REFUSED, absent, present),
        (REFUSED, "stdout = ''", "stdout = 'null'"),
        (EIO, "exit = 'refusal'", "exit = 'ok'"),
        (KILL, "", "exit = 'refusal'"),
        (
            &format!("{KILL}\nexit = 'any'"),
            "after.'memory.md' = { is = 'absent' }",
            present,
        ),
    ] {
        let codes = [right, wrong].map(|result| exit_code(format!("{step}\n{result}")));
        assert_eq!(codes, [0, 1], "{step}\n{wrong}");
    }
}

#[test]
fn the_trials_id_is_refused() {
    let port = Port::with(NO_DEFECT);
    let case =
        "format = 1\n[[case]]\nid = 'cli/trial'\nrules = 'cli.usage'\nrun = 'read'\nexit = 'usage'";
    fs::write(port.path("mine.toml"), case).unwrap();
    let run = port.shell(&format!(
        r#"'{}' run --cases "{}" -- '{}'"#,
        goal_selftest::binary("goal-conform").display(),
        port.path("mine.toml").display(),
        goal_selftest::binary("goal-state").display()
    ));
    assert_eq!(run.status.code(), Some(2), "{run:?}");
}
