//! Whose fault it is when a command dies in a world before it reads its arguments.

use std::fs;

use crate::{NO_DEFECT, Port, assert_exit};

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn a_refusal_in_a_world_counts_even_before_the_arguments_are_read() {
    let case = ["--strict", "--only", "cli/world-variables-few"];
    let refuses = r#"[ -n "$HOME" ] || { echo '{"error": "no home"}' >&2; exit 1; }"#;
    assert_eq!(
        Port::with(refuses).run(&case).rules("fail"),
        ["cli.surroundings"]
    );

    let dies = Port::with(r#"[ -n "$HOME" ] || exit 70"#).run(&case);
    assert_exit(&dies, 3);
    assert!(
        dies.output.contains("cannot start (variables=few)"),
        "{}",
        dies.output
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn a_world_that_the_wrapper_cannot_start_in_leaves_the_verdict_to_the_others() {
    let port = Port::with(r#"[ -n "$HOME" ] || exit 70"#);
    assert_exit(
        &port.run(&["--strict", "--only", "cli/world-variables-*"]),
        0,
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn a_wrapper_does_not_hide_the_helpers_early_death() {
    let witness = std::path::Path::new(env!("CARGO_BIN_EXE_witness"));
    let directory = witness.parent().unwrap().display();
    for start in [
        format!("exec '{}'", witness.display()),
        format!("cd '{directory}'; ./witness"),
        format!("PATH='{directory}':$PATH witness"),
    ] {
        let port = Port::with(&format!(r#"{start} --fault home-unwrapped "$@"; exit"#));
        let run = port.run(&["--strict", "--only", "cli/world-variables-few"]);
        assert_eq!(run.rules("fail"), ["cli.surroundings"], "{start}");
    }
}

#[test]
fn an_early_death_in_a_world_is_the_scripts_unless_an_empty_script_dies_too() {
    const DIES: &str = r#"[ -n "$HOME" ] && [ "$LC_ALL" != tr_TR.UTF-8 ] || exit 70"#;
    for (runtime, script, cases, exit_code) in [
        (DIES, NO_DEFECT, "cli/world-variables-few", 3),
        (NO_DEFECT, DIES, "cli/world-variables-few", 1),
        (DIES, NO_DEFECT, "cli/locale-turkish", 3),
        (DIES, NO_DEFECT, "cli/locale-*", 0),
        (NO_DEFECT, DIES, "cli/locale-*", 1),
    ] {
        let port = Port::with(script);
        let reference = goal_selftest::binary("goal-state");
        let text = format!(
            "{runtime}\nfile=$1; shift; set -- '{}' \"$@\"; . \"$file\"",
            reference.display()
        );
        port.install("runtime", &text);
        let run = port.conform(
            &["run", "--strict", "--only", cases],
            &["--".into(), "./runtime".into(), "port.sh".into()],
        );
        assert_exit(&run, exit_code);
    }
}

#[test]
fn a_shell_script_that_dies_of_a_cases_variables_is_neither_passed_nor_blamed() {
    let port = Port::with(r#"[ "$LC_ALL" != tr_TR.UTF-8 ] || exit 70"#);
    let run = port.run(&["--only", "cli/locale-*"]);
    assert_exit(&run, 3);
    assert_eq!(crate::ids(&run, "not_run"), ["cli/locale-turkish"]);
}

#[test]
fn an_early_death_is_excused_only_if_the_runtime_alone_dies_too() {
    // The runtime is given a directory, for which no empty script can stand in.
    for (dies, worlds, exit_code) in [
        (r#"[ -z "$HOME" ]"#, "cli/world-variables-*", 0),
        (
            r#"[ -z "$HOME" ] && [ $# != 0 ]"#,
            "cli/world-variables-*",
            3,
        ),
        ("! env pwd -P >/dev/null 2>&1", "cli/world-cwd-*", 0),
    ] {
        let port = Port::with(NO_DEFECT);
        let reference = goal_selftest::binary("goal-state");
        // It respells `read`, so that the tracer finds no helper behind it.
        port.install(
            "runtime",
            &format!(
                "{dies} && echo cannot start >&2 && exit 70\n\
                 shift; [ \"$3\" = read ] && set -- \"$1=$2\" read; exec '{}' \"$@\"",
                reference.display()
            ),
        );
        let run = port.conform(
            &["run", "--strict", "--only", worlds],
            &["--".into(), "./runtime".into(), port.path("")],
        );
        assert_exit(&run, exit_code);
        assert_eq!(run.output.contains("cannot tell"), exit_code == 3);
    }
}

#[test]
fn a_file_of_settings_is_not_taken_for_the_helpers_code() {
    // It respells its arguments, so that the tracer finds no helper behind it.
    const HELPER: &str = r#"
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        int main(int count, char **words) {
            if (!getenv("HOME")) return 70;
            int given = count > 1 && strstr(words[1], "my.conf");
            if (count < 4 + given || (REQUIRED && !given)) return 2;
            words += given;
            return execl(REFERENCE, "helper", "--workspace", words[2], "--state-dir", ".use-goal", words[3], NULL);
        }"#;
    let port = Port::with(NO_DEFECT);
    let case = "format = 1\n[[case]]\nid = 'mine/few'\nrules = 'cli.surroundings'\nrun = 'read'\nexit = 'any'\n\
                world.variables = 'few'";
    for (name, text) in [
        ("helper.c", HELPER),
        ("my.conf", "colour = no"),
        ("mine.toml", case),
    ] {
        fs::write(port.path(name), text).unwrap();
    }
    for (required, exit_code) in [(0, 1), (1, 3)] {
        let built = std::process::Command::new("cc")
            .current_dir(port.path(""))
            .args([
                "-o",
                "helper",
                "helper.c",
                &format!("-DREQUIRED={required}"),
            ])
            .arg(format!(
                "-DREFERENCE={:?}",
                goal_selftest::binary("goal-state")
            ))
            .status();
        assert!(built.unwrap().success());
        let run = port.conform(
            &["run", "--cases", "mine.toml"],
            &["--".into(), "./helper".into(), "my.conf".into()],
        );
        assert_exit(&run, exit_code);
        assert_eq!(run.output.contains("cannot tell"), exit_code == 3);
    }
}

#[test]
fn a_preloaded_scripts_early_death_is_not_put_down_to_the_runtime() {
    let port = Port::with(NO_DEFECT);
    let reference = goal_selftest::binary("goal-state");
    // Like Ruby, it takes options from a variable and from the script's first line. It respells `read`, so that the
    // tracer finds no helper behind it.
    port.install(
        "runtime",
        &format!(
            r#"[ -z "$PRELOAD" ] || . "$PRELOAD"
            while :; do case $1 in
                *first.sh) . "/${{1#*/}}"; shift;;
                -I*) . "${{1#-I}}/first.sh"; shift;;
                *) break;;
            esac; done
            [ $# != 0 ] || exit 0; file=$1; shift
            read -r line <"$file"; case $line in *' -r'*) . "${{line#* -r}}";; esac
            [ "$3" = read ] && set -- "$1=$2" read; set -- '{}' "$@"; . "$file""#,
            reference.display()
        ),
    );
    let dies = r#"[ -n "$HOME" ] && [ "$LC_ALL" != tr_TR.UTF-8 ] || exit 70"#;
    fs::write(port.path("first.sh"), dies).unwrap();
    let (first, directory) = (port.path("first.sh"), port.path(""));
    let (first, directory) = (first.display(), directory.display());
    let script = fs::read_to_string(port.path("port.sh")).unwrap();
    let script = format!("#!runtime -r{first}\n{script}");
    fs::write(port.path("loads.sh"), script).unwrap();
    let commands: [&[&str]; _] = [
        &["./runtime", &format!("{first}"), "port.sh"],
        &["./runtime", &format!("--require={first}"), "port.sh"],
        &["./runtime", &format!("-r{first}"), "port.sh"],
        &["./runtime", &format!("-I{directory}"), "port.sh"],
        &["env", &format!("PRELOAD={first}"), "./runtime", "port.sh"],
        &["./runtime", "loads.sh"],
    ];
    for command in commands {
        for cases in ["cli/world-variables-*", "cli/locale-*"] {
            let helper = Vec::from_iter(["--"].iter().chain(command).map(Into::into));
            let run = port.conform(&["run", "--only", cases], &helper);
            assert_eq!(run.exit_code, 3, "{command:?}: {}", run.output);
            assert!(run.output.contains("cannot tell"), "{}", run.output);
        }
    }
}

#[test]
fn a_command_that_has_done_its_work_did_start() {
    for (conduct, run) in [
        (r#""$reference" "$@" | no-such-program"#, "start --input -"),
        (r#""$reference" "$@"; exit 9"#, "read"),
    ] {
        let port = Port::with(&format!(r#"[ -n "$HOME" ] || {{ {conduct}; exit; }}"#));
        let case = format!(
            r#"format = 1
            [[case]]
            id = 'mine/few'
            rules = 'cli.surroundings'
            run = '{run}'
            stdin = '{{"title": "T", "objective": "O", "criteria": [{{"text": "C", "done": false, "evidence": []}}], "next_action": "N"}}'
            world.variables = 'few'
            exit = 'any'"#
        );
        fs::write(port.path("mine.toml"), case).unwrap();
        assert_exit(&port.run(&["--cases", "mine.toml"]), 1);
    }
}
