//! A failure is the helper's own, and never that of a busy or limited machine.

use std::fs;

use goal_selftest::binary;

use crate::{NO_DEFECT, Port, assert_exit, ids};

#[test]
fn a_helper_that_is_slow_only_beside_others_passes() {
    // Each call marks that it is running, and the first call of `memory` finds the machine too busy.
    let port = Port::with(
        r#"here=$(dirname "$0"); : > "$here/running.$$"
        case " $* " in *" memory "*)
            mkdir "$here/tried" 2>/dev/null && { rm "$here/running.$$"; exec sleep 100; }
            ls "$here" | grep -c running > "$here/beside";;
        esac
        "$reference" "$@"; code=$?; rm "$here/running.$$"; exit $code"#,
    );
    let run = port.run(&["--timeout", "2s", "--jobs", "8", "--only", "lock/held-*"]);
    assert_exit(&run, 0);
    assert_eq!(fs::read_to_string(port.path("beside")).unwrap().trim(), "1");
    assert!(run.report["counters"]["cases that passed only alone"].as_u64() >= Some(1));
}

#[test]
fn a_helper_that_hangs_on_one_command_is_given_up_on() {
    let port = Port::with(r#"case " $* " in *" checkpoint "*) sleep 100;; esac"#);
    let run = port.run(&[
        "--timeout",
        "2s",
        "--jobs",
        "4",
        "--only",
        "lock/*",
        "--only",
        "guard.*",
    ]);
    assert_exit(&run, 1);
    assert!(
        !run.cases("pass").is_empty() && run.output.contains("stopped waiting"),
        "{}",
        run.output
    );
    assert!(
        run.cases("not_run").len() > run.cases("fail").len(),
        "{}",
        run.output
    );
}

#[test]
fn a_hang_in_one_kind_of_case_cuts_no_other_short() {
    let port = Port::with(
        r#"if [ -p ws/.use-goal/current.md ]; then sleep 100; fi
        case " $* " in *" slow "*) sleep 0.7; echo 'usage' >&2; exit 2;; esac"#,
    );
    let hang = |n| {
        format!(
            "[[case]]\nid = 'mine/fifo-{n}'\nrules = 'files.irregular'\nrun = 'read'\nexit = 'any'\nfiles.'current.md'.is = 'fifo'\n"
        )
    };
    let slow =
        "[[case]]\nid = 'mine/slow'\nrules = 'cli.usage'\nrun = 'read slow'\nexit = 'usage'\n";
    fs::write(
        port.path("mine.toml"),
        format!("format = 1\n{}{slow}", String::from_iter((0..8).map(hang))),
    )
    .unwrap();
    let run = port.run(&["--timeout", "3s", "--jobs", "1", "--cases", "mine.toml"]);
    assert_eq!(
        (ids(&run, "fail"), ids(&run, "pass")),
        (vec!["mine/fifo-0"], vec!["cli/trial", "mine/slow"])
    );
}

#[test]
fn a_failure_under_a_limit_of_the_machine_is_no_verdict() {
    let port = Port::with(NO_DEFECT);
    let (runner, reference) = (binary("goal-conform"), binary("goal-state"));
    let run = format!(
        "'{}' run --only lifecycle/start -- '{}'",
        runner.display(),
        reference.display()
    );
    let limited = port.shell(&format!("ulimit -f 0; {run}"));
    let output = String::from_utf8_lossy(&limited.stdout);
    assert_eq!(limited.status.code(), Some(3), "{output}");
    assert!(output.contains("raise `ulimit -f`"), "{output}");
}

#[test]
fn writers_that_run_together_get_the_time_of_all() {
    let port = Port::with(r#"case " $* " in *" new "*) exec sleep 100;; esac"#);
    let run = port.run(&["--timeout", "1s", "--only", "lock/one-winner-new"]);
    assert_eq!(run.rules("fail"), ["output.finishes"], "{}", run.output);
    assert!(run.output.contains(" 4s"), "{}", run.output);
}

#[test]
fn a_passing_hang_does_not_excuse_what_was_found_before_it() {
    let port = Port::with(
        r#"here=$(dirname "$0")
        case " $* " in
            *" memory "*) mkdir "$here/wrong" 2>/dev/null && { echo '{}'; exit; };;
            *" history "*) mkdir "$here/slow" 2>/dev/null && exec sleep 100;;
        esac"#,
    );
    let case = "format = 1\n[[case]]\nid = 'mine/two'\nrules = 'history.lists'\nrun = 'memory'\nexit = 'any'\n\
                then = [{ run = 'history', exit = 'any' }]";
    fs::write(port.path("mine.toml"), case).unwrap();
    let run = port.run(&["--timeout", "2s", "--cases", "mine.toml"]);
    assert_exit(&run, 1);
    assert!(
        !run.rules("fail").contains(&"output.finishes"),
        "{}",
        run.output
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn a_passing_hang_in_the_control_run_does_not_excuse_a_wrong_answer_after_a_crash() {
    let port = Port::with(
        r#"here=$(dirname "$0")
        case " $* " in *" memory "*)
            if ls -A "$2/.use-goal" | grep -q '^.tmp-'; then mkdir "$here/wrong" 2>/dev/null && { echo '{}'; exit; }
            elif [ -d "$here/wrong" ]; then mkdir "$here/slow" 2>/dev/null && exec sleep 100
            fi;;
        esac"#,
    );
    let run = port.run(&["--timeout", "2s", "--only", "crash/checkpoint"]);
    assert!(port.path("slow").exists());
    assert_eq!(run.rules("fail"), ["crash.recovers"], "{}", run.output);
}

#[test]
fn the_callers_umask_keeps_nobody_out_of_their_own_sandbox() {
    let (runner, reference) = (binary("goal-conform"), binary("goal-state"));
    let run = Port::with(NO_DEFECT).shell(&format!(
        "umask 177; '{}' run --strict --only 'cli/world-rights-read-only*' -- '{}'",
        runner.display(),
        reference.display()
    ));
    assert!(run.status.success(), "{run:?}");
}

#[test]
fn a_failure_under_a_low_limit_on_processes_is_no_verdict() {
    // The limit counts all that the user runs, so the cause is whichever shortage the runner meets first.
    let port = Port::with(crate::MEMORY_IS_WRONG);
    let run = port.shell(&format!(
        r#"bash -c 'ulimit -u 100; exec "$@"' bash '{}' run --only {} -- sh "{}" '{}'"#,
        binary("goal-conform").display(),
        crate::MEMORY_CASE,
        port.path("port.sh").display(),
        binary("goal-state").display()
    ));
    assert_eq!(run.status.code(), Some(3), "{run:?}");
}

#[test]
fn a_service_is_not_failed_for_too_few_descriptors() {
    let (runner, reference) = (binary("goal-conform"), binary("goal-autonomy"));
    let run = Port::with(NO_DEFECT).shell(&format!(
        "ulimit -n 64; '{}' run --suite autonomy --timeout 1s --only client/many-connections -- '{}'",
        runner.display(),
        reference.display()
    ));
    assert!(matches!(run.status.code(), Some(0 | 3)), "{run:?}");
}

#[test]
fn a_limit_on_file_size_damages_no_cache_of_the_helper() {
    let port = Port::with(
        r#"case " $* " in *" checkpoint "*)
            cache=$(dirname "$0")/cache
            [ -e "$cache" ] || seq 1000 > "$cache"
            grep -qx 1000 "$cache" || exit 9;;
        esac"#,
    );
    assert_exit(&port.run(&["--only", "cli/world-limit-file-size"]), 0);
    assert_exit(&port.run(&["--only", "lock/one-winner-checkpoint"]), 0);
}

#[test]
fn a_helper_that_cannot_see_the_sandbox_gets_no_verdict() {
    // As in a container with a temporary directory of its own.
    let port = Port::with(
        r#"case $2 in */goal-conform-*) shift 2; set -- --workspace /nowhere "$@";; esac"#,
    );
    let run = port.run_readers(&[]);
    assert_exit(&run, 3);
    assert!(run.output.contains("same container"), "{}", run.output);

    port.change(r#"echo '{"error": "no"}' >&2; exit 1"#);
    assert_exit(&port.run_readers(&[]), 1);
}

#[test]
fn a_service_that_may_not_use_its_directory_gets_no_verdict() {
    let port = Port::with("echo 'cannot lock: Permission denied' >&2; exit 1");
    let run = port.run(&["--suite", "autonomy", "--only", "service/socket-mode"]);
    assert_exit(&run, 3);
    assert!(run.output.contains("same user"), "{}", run.output);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs setsid")]
fn a_service_that_outlives_its_kill_gets_no_verdict_and_no_further_case() {
    let port = Port::with(&format!(
        r#"setsid '{}' "$@" & echo $! >> "${{0%/*}}/started"; exit"#,
        binary("goal-autonomy").display()
    ));
    let run = port.run(&[
        "--suite",
        "autonomy",
        "--timeout",
        "3s",
        "--only",
        "service",
    ]);
    let started = fs::read_to_string(port.path("started")).unwrap();
    port.shell(&format!("kill {}", started.replace('\n', " ")));
    assert_exit(&run, 3);
    assert!(run.output.contains("foreground"), "{}", run.output);
    assert_eq!(started.lines().count(), 2, "the trial, and its repeat");
}

#[test]
#[cfg(target_os = "linux")]
fn a_default_acl_does_not_hide_loose_modes() {
    let port = Port::with(NO_DEFECT);
    // Version 2, then `u::rwx,g::-,o::-`.
    let mut acl = 2_u32.to_le_bytes().to_vec();
    for (tag, rights) in [(1, 7), (4, 0), (32, 0)] {
        acl.extend([tag, 0, rights, 0, 255, 255, 255, 255]);
    }
    let flags = rustix::fs::XattrFlags::empty();
    let set = rustix::fs::setxattr(port.path(""), "system.posix_acl_default", &acl, flags);
    assert!(matches!(set, Ok(()) | Err(rustix::io::Errno::NOTSUP)));
    // The file is made anew with the mode that the umask leaves.
    port.change(
        r#""$reference" "$@" || exit; cd "$2/.use-goal" 2>/dev/null && [ -f current.md ] || exit 0
        case " $* " in *" start "*) cat current.md > copy; mv copy current.md;; esac; exit"#,
    );
    let run = port.run(&["--only", "files.mode", "--tmp-dir", "."]);
    assert!(run.rules("warn").contains(&"files.mode"), "{}", run.output);
}

#[test]
fn a_locale_that_is_not_installed_is_named() {
    let port = Port::with(NO_DEFECT);
    for (locale, is_named) in [("qq_QQ.UTF-8", true), ("C", false)] {
        let case = format!(
            "format = 1\n[[case]]\nid = 'mine/locale'\nrules = 'cli.environment'\nrun = 'read'\nexit = 'any'\n\
             env.LC_ALL = '{locale}'"
        );
        fs::write(port.path("mine.toml"), case).unwrap();
        let run = port.run(&["--cases", "mine.toml"]);
        assert_exit(&run, 0);
        assert_eq!(
            run.output.contains("lacks the locales"),
            is_named,
            "{}",
            run.output
        );
    }
}

#[test]
fn a_caller_that_ignores_its_children_gets_a_verdict() {
    let (runner, reference) = (binary("goal-conform"), binary("goal-state"));
    let run = Port::with(NO_DEFECT).shell(&format!(
        r#"bash -c 'trap "" CHLD; exec "$@"' bash '{}' run --only lifecycle/start -- '{}'"#,
        runner.display(),
        reference.display()
    ));
    assert!(run.status.success(), "{run:?}");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn a_signal_reaches_a_helper_in_a_group_of_its_own() {
    let port = Port::with(r#"timeout 30 "${0%/*}/helper" "$reference" "$@"; exit"#);
    let options = ["--strict", "--only", "crash/checkpoint-signalled"];
    port.install("helper", r#"trap 'exit 1' TERM INT HUP; "$@""#);
    assert_exit(&port.run(&options), 0);
    port.install(
        "helper",
        r#"trap 'rm "$3/.use-goal/current.md"; exit 1' TERM INT HUP; "$@""#,
    );
    assert!(port.run(&options).rules("fail").contains(&"crash.atomic"));
}

#[test]
fn a_python_helper_finds_its_users_packages_in_another_home() {
    let port = Port::with(
        r#"base=${PYTHONUSERBASE:-$HOME/.local}; [ "$base" = "$INSTALLED" ] || { echo '{"error": "no module"}' >&2; exit 1; }"#,
    );
    let run = port.shell(&format!(
        r#"unset PYTHONUSERBASE; HOME=/mine INSTALLED=/mine/.local '{}' run --strict --only cli/world-home-empty -- sh "{}" '{}'"#,
        binary("goal-conform").display(),
        port.path("port.sh").display(),
        binary("goal-state").display()
    ));
    assert!(run.status.success(), "{run:?}");
}

#[test]
fn descriptors_that_the_caller_left_open_are_not_charged_to_the_helper() {
    let (runner, reference) = (binary("goal-conform"), binary("goal-state"));
    let run = Port::with(NO_DEFECT).shell(&format!(
        r#"bash -c 'for n in $(seq 3 62); do eval "exec $n</dev/null"; done; exec "$@"' bash '{}' run --strict --only history.scale -- '{}'"#,
        runner.display(),
        reference.display()
    ));
    assert!(run.status.success(), "{run:?}");
}

#[test]
fn a_temporary_directory_that_leaves_no_room_for_names_gives_no_verdict() {
    let port = Port::with(NO_DEFECT);
    let long = vec!["x".repeat(99); if cfg!(target_os = "linux") { 12 } else { 4 }].join("/");
    let run = port.run_readers(&["--tmp-dir", &long]);
    assert_exit(&run, 3);
    assert!(run.output.contains("shorter --tmp-dir"), "{}", run.output);
}

#[test]
fn a_helper_that_vanishes_behind_its_wrapper_gets_no_verdict() {
    let port = Port::with(r#"mkdir "${0%/*}/tried" 2>/dev/null || reference=/nowhere"#);
    assert_exit(&port.run_readers(&[]), 3);

    port.change(r#"case " $* " in *" memory "*) reference=/nowhere;; esac"#);
    assert_exit(&port.run_readers(&[]), 1);
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "only Linux limits the address space"
)]
fn a_failure_under_a_limit_that_a_runtime_fills_is_no_verdict() {
    let port = Port::with(crate::MEMORY_IS_WRONG);
    for (flag, limit) in [("-v", 2_000_000), ("-s", 2_000)] {
        let run = port.shell(&format!(
            r#"ulimit {flag} {limit}; '{}' run --only {} -- sh "{}" '{}'"#,
            binary("goal-conform").display(),
            crate::MEMORY_CASE,
            port.path("port.sh").display(),
            binary("goal-state").display()
        ));
        assert_eq!(run.status.code(), Some(3), "{run:?}");
        assert!(String::from_utf8_lossy(&run.stdout).contains(&format!("ulimit {flag}")));
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
fn a_log_ends_with_the_report_that_could_not_be_written() {
    let run = Port::with(crate::NO_DEFECT).shell(&format!(
        "'{}' run --only cli/trial --json /dev/full -- '{}' 2>&1 | tail -n 1",
        binary("goal-conform").display(),
        binary("goal-state").display()
    ));
    assert!(run.stdout.starts_with(b"error: cannot write"), "{run:?}");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a mount namespace")]
fn a_file_system_that_follows_no_symlinks_gives_no_verdict() {
    let port = Port::with(NO_DEFECT);
    let mounted = |command: &str| {
        let mount = r#"mount -t tmpfs -o nosymfollow none "$0" && exec "$@""#;
        let directory = port.0.path().display();
        port.shell(&format!(
            r#"export TMPDIR="{directory}"; unshare -Urm sh -c '{mount}' "$TMPDIR" {command}"#
        ))
    };
    if !mounted("true").status.success() {
        return eprintln!("skipped: this machine allows no such mount");
    }
    let (runner, reference) = (binary("goal-conform"), binary("goal-state"));
    // The first would fail a conforming helper, and the second pass any.
    for cases in ["cli/input-file-symlink", "files.symlink"] {
        let (runner, reference) = (runner.display(), reference.display());
        let run = mounted(&format!("'{runner}' run --only {cases} -- '{reference}'"));
        let output = String::from_utf8_lossy(&run.stdout);
        assert_eq!(run.status.code(), Some(3), "{output}");
        assert!(output.contains("does not follow symlinks"), "{output}");
    }
}

#[test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "only Linux limits the address space"
)]
fn the_runner_stays_within_a_limit_on_memory_or_says_that_it_cannot() {
    for (kibibytes, exit_code) in [(400_000, 3), (1_000_000, 0)] {
        let run = Port::with(NO_DEFECT).shell(&format!(
            "ulimit -v {kibibytes}; '{}' run --jobs 32 --only input.capacity --only 'memory/*' -- '{}'",
            binary("goal-conform").display(),
            binary("goal-state").display()
        ));
        assert_eq!(run.status.code(), Some(exit_code), "{run:?}");
        let names_it = String::from_utf8_lossy(&run.stdout).contains("raise `ulimit -v`");
        assert_eq!(names_it, exit_code == 3, "{run:?}");
    }
}
