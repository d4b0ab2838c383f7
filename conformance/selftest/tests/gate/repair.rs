//! `goal-conform inspect --fix`, judged by the project's own fault engine.

use std::process::Command;

use goal_selftest::binary;

/// A goal and an archive with CRLF line ends, and a copy of each as it was.
const SETUP: &str = r#"
    goal='{"title": "T", "objective": "O", "next_action": "N", "criteria": [{"text": "C", "done": false, "evidence": []}]}'
    id=$(echo "$goal" | "$HELPER" start --input - | cut -d '"' -f 10)
    echo "$goal" | "$HELPER" new --goal-id "$id" --expected-revision 1 --input -
    cp -r .use-goal sound
    sed -i 's/$/\r/' .use-goal/*.md .use-goal/history/*.md
    cp -r .use-goal damaged"#;

/// Each record is as it was, or is mended with its original kept; and a second run finishes the work.
const CHECK: &str = r#"
    set -e
    for name in $(cd sound && echo *.md history/*.md); do
        cmp -s "damaged/$name" ".use-goal/$name" && continue
        cmp "sound/$name" ".use-goal/$name"
        cmp "damaged/$name" .use-goal/originals/"${name#history/}".*.original
    done
    "$CONFORM" inspect --fix
    "$HELPER" previous | grep -q replaced"#;

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the tracer")]
fn no_kill_error_or_power_cut_during_a_repair_loses_a_byte() {
    let finished = Command::new(binary("fs-faults"))
        .env("HELPER", binary("goal-state"))
        .env("CONFORM", binary("goal-conform"))
        .args(["--strict", "--setup", SETUP, "--check", CHECK, "--"])
        .arg(binary("goal-conform"))
        .args(["inspect", "--fix"])
        .output()
        .unwrap();
    let printed =
        String::from_utf8_lossy(&[finished.stdout, finished.stderr].concat()).into_owned();
    assert_eq!(finished.status.code(), Some(0), "{printed}");
    println!("{printed}");
}
