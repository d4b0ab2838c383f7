//! Verdicts, safety and replays, on scripts that need only a shell and the core utilities.

use std::fs;

use crate::{run, run_from, shell};

const SETUP: [&str; 2] = ["--setup", "echo a > f"];
const CAREFUL: &str = "t=$(mktemp f.XXXXXX) && echo b > $t && sync $t && mv $t f && sync .";

fn with<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&SETUP, more].concat()
}

#[test]
fn a_careful_program_passes_and_the_pass_says_what_was_not_tried() {
    let careful = shell(&with(&["--strict"]), CAREFUL);
    assert_eq!(
        (careful.exit_code, &careful.report["findings"]),
        (0, &serde_json::json!([])),
        "{}",
        careful.printed
    );
    assert!(careful.printed.contains("races (give --rival)"));
    // Faults met the calls on the temporary file, although its name differs in each run.
    assert!(
        !careful.printed.contains("did not recur"),
        "{}",
        careful.printed
    );
}

#[test]
fn a_warning_fails_only_under_strict() {
    let script = "echo b > t && sync t && mv t f";
    let lenient = shell(&SETUP, script);
    lenient.assert_kinds(&["durability"], &["crash", "power"]);
    assert_eq!(
        (
            lenient.exit_code,
            shell(&with(&["--strict"]), script).exit_code
        ),
        (0, 1)
    );
}

#[test]
fn a_loss_that_needs_unordered_directories_is_a_warning() {
    let check = [
        "--setup",
        "mkdir d; echo a > f",
        "--check",
        "grep -qx a f || grep -qx a d/f",
    ];
    let moved = shell(&check, "cp f d/f && sync d/f && rm f && sync . d");
    assert_eq!(
        moved.finding("power").unwrap()["outcome"],
        "warn",
        "{}",
        moved.printed
    );
    // One rename cannot lose both names.
    shell(&check, "mv f d/f").assert_kinds(&["durability"], &["power", "crash"]);
}

#[test]
fn a_write_in_place_damages_no_other_byte() {
    let options = ["--setup", "seq 3000 > f"];
    let script = "printf 123456789012 | dd of=f conv=notrunc,fsync status=none";
    shell(&options, script).assert_kinds(&[], &["crash", "power", "durability"]);
    // Across two sectors it can be torn, even though it is flushed as it is made.
    let straddling =
        "printf abcdefghijkl | dd of=f bs=12 seek=42 conv=notrunc oflag=dsync status=none";
    shell(&options, straddling).assert_kinds(&["power"], &["crash", "durability"]);
}

#[test]
fn links_and_modes_are_kept_in_every_state() {
    let setup =
        "mkdir d; echo a > d/f; ln d/f hard; ln -s d/f soft; chmod 640 d/f; mkfifo p; chmod 500 d";
    let observe = "cat hard soft; stat -c '%a %h %F' hard d p";
    let found = shell(
        &["--setup", setup, "--observe", observe],
        "echo b >> d/f && sync d/f",
    );
    assert_eq!(
        found.report["after"],
        r#""a\nb\na\nb\n640 2 regular file\n500 2 directory\n644 1 fifo\n""#
            .replace("644", &umasked())
    );
    found.assert_kinds(&[], &["crash", "stuck"]);
}

fn umasked() -> String {
    let place = tempfile::tempdir().unwrap();
    let file = fs::File::create(place.path().join("f")).unwrap();
    format!(
        "{:o}",
        std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777
    )
}

#[test]
fn too_many_states_are_sampled_by_the_seed_and_counted() {
    let script = "seq 20000 > t && sync t && mv t f && sync .";
    let (first, again) = (shell(&SETUP, script), shell(&SETUP, script));
    first.assert_kinds(&[], &["crash", "power", "durability"]);
    assert!(
        first.printed.contains("more disk states"),
        "{}",
        first.printed
    );
    assert_eq!(first.report, again.report);
}

#[test]
fn what_cannot_be_judged_is_incomplete() {
    shell(&SETUP, "echo $$ > f").assert_incomplete("two clean runs give different observations");
    shell(&SETUP, "cat f").assert_incomplete("before equals after");
    shell(&with(&["--check", "test -e f"]), CAREFUL)
        .assert_incomplete("also accepts a wrecked directory");
    shell(&with(&["--check", "false"]), CAREFUL).assert_incomplete("must accept before and after");
    shell(&SETUP, "echo why >&2; exit 4").assert_incomplete("exited 4 (why)");
    shell(&["--setup", "false"], CAREFUL).assert_incomplete("--setup exited 1");
    run(&SETUP, &["no-such-program"]).assert_incomplete("cannot start no-such-program");
    shell(&with(&["--replay", "EIO at write g"]), CAREFUL)
        .assert_incomplete("no place for the fault");
}

#[test]
fn a_change_by_a_server_is_not_passed() {
    // The server outlives --setup in a session of its own, and is not traced.
    let setup = "echo a > f; mkfifo ask reply; setsid sh -c 'echo > reply; read x < ask; echo b > f; echo > reply' \
        < /dev/null > /dev/null 2>&1 & read x < reply";
    shell(&["--setup", setup], "echo > ask; read x < reply")
        .assert_incomplete("changed without a call");
}

#[test]
fn the_users_own_files_are_never_touched() {
    let home = tempfile::tempdir().unwrap();
    let mine = home.path().join("f");
    fs::write(&mine, "a\n").unwrap();
    fs::write(home.path().join("edit.sh"), "echo b > \"$1\"").unwrap();
    let edit =
        |options: &[&str], file: &str| run_from(home.path(), options, &["sh", "edit.sh", file]);

    edit(&[], mine.to_str().unwrap()).assert_incomplete("outside the scratch directory");
    edit(&["--setup", "ln -s \"$FS_FAULTS_ORIGIN/f\" f"], "f")
        .assert_incomplete("outside the scratch directory");
    edit(
        &[
            "--setup",
            "ln \"$FS_FAULTS_ORIGIN/f\" f || cp \"$FS_FAULTS_ORIGIN/f\" f",
        ],
        "f",
    )
    .assert_kinds(&["crash"], &[]);
    // With no --setup, `f` is the name of the output.
    edit(&[], "f").assert_kinds(&["crash"], &[]);
    assert_eq!(fs::read_to_string(mine).unwrap(), "a\n");
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 2);
}

#[test]
fn every_finding_shows_its_call_and_can_be_replayed() {
    let script = "read n < f; mkdir lock && echo $n$n > f && rmdir lock; exit 0";
    let options = with(&["--rival", script]);
    let whole = shell(&options, script);
    for kind in ["crash", "io", "power", "race", "stuck", "durability"] {
        let finding = whole
            .finding(kind)
            .unwrap_or_else(|| panic!("no {kind}:\n{}", whole.printed));
        assert!(finding["calls"].to_string().contains("<-"), "{finding}");
        let kept = tempfile::tempdir().unwrap();
        let replay = [
            "--replay",
            finding["fault"].as_str().unwrap(),
            "--keep",
            kept.path().to_str().unwrap(),
        ];
        let again = shell(&[&options[..], &replay].concat(), script);
        let found = again
            .finding(kind)
            .unwrap_or_else(|| panic!("no {kind}:\n{}", again.printed));
        assert_eq!(found["observed"], finding["observed"]);
        assert!(
            std::path::Path::new(found["kept"].as_str().unwrap())
                .join("f")
                .is_file()
        );
    }
}

#[test]
fn names_and_output_stay_text() {
    let found = shell(&[], r#"printf '\033[2J' > "$(printf 'x\033y')""#);
    assert!(
        found.printed.contains(r"x\u{1b}y") && !found.printed.contains('\x1b'),
        "{}",
        found.printed
    );
}
