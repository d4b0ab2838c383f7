//! The scripts of the GitHub Action, run as a runner would run them.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::{fs, thread};

use goal_selftest::binary;

use crate::{MEMORY_CASE, MEMORY_IS_WRONG, NO_DEFECT, Port};

fn script(name: &str, port: &Port) -> Command {
    let mut command = Command::new(format!(
        "{}/../../.ci/action/{name}",
        env!("CARGO_MANIFEST_DIR")
    ));
    command
        .current_dir(port.path(""))
        .env("XDG_CACHE_HOME", port.path(""));
    command
}

/// The exit code, the workflow commands, and the step's outputs.
fn judge(port: &Port, system: &str, options: &str) -> (Option<i32>, Vec<String>, String) {
    fs::write(port.path("outputs"), "").unwrap();
    let finished = script("judge", port)
        .arg(binary("goal-conform"))
        .env(
            "HELPER",
            format!("sh port.sh '{}'", binary("goal-state").display()),
        )
        .envs([
            ("OPTIONS", options),
            ("REPORTS", "my reports"),
            ("RUNNER_OS", system),
        ])
        .envs([
            ("GITHUB_OUTPUT", "outputs"),
            ("GITHUB_STEP_SUMMARY", "summary"),
        ])
        .output()
        .unwrap();
    let stdout = String::from_utf8(finished.stdout).unwrap();
    let commands = stdout
        .lines()
        .filter(|line| line.trim_start().starts_with("::"));
    let outputs = fs::read_to_string(port.path("outputs")).unwrap();
    (
        finished.status.code(),
        commands.map(str::to_owned).collect(),
        outputs,
    )
}

#[test]
#[ignore = "needs jq, which .ci/run installs"]
fn findings_and_stale_entries_become_annotations() {
    let port = Port::with(MEMORY_IS_WRONG);
    fs::write(
        port.path("known.txt"),
        "# Old\nlock/held-lets-read-through lock.readers\n",
    )
    .unwrap();
    let (code, commands, outputs) = judge(
        &port,
        "Linux",
        "--only 'lock/held-lets-*'\n--baseline known.txt",
    );
    assert_eq!(
        (code, outputs.as_str()),
        (Some(1), "verdict=fail\ncomplete=false\n")
    );
    let [finding, stale, partial] = &commands[..] else {
        panic!("{commands:#?}")
    };
    assert!(
        finding.starts_with("::error title=") && finding.contains("(MUST%2C "),
        "{finding}"
    );
    assert!(
        finding.contains(&format!("%0AIn {MEMORY_CASE};")),
        "{finding}"
    );
    assert!(
        stale.starts_with("::error file=known.txt,line=2,"),
        "{stale}"
    );
    assert!(
        partial.starts_with("::notice title=Partial verdict::4 of "),
        "{partial}"
    );
}

#[test]
#[ignore = "needs jq, which .ci/run installs"]
fn on_macos_the_traced_groups_are_skipped_and_the_verdict_says_so() {
    let port = Port::with(NO_DEFECT);
    let (code, commands, outputs) = judge(
        &port,
        "macOS",
        "--only crash/checkpoint --only lock/held-lets-*",
    );
    assert_eq!(
        (code, outputs.as_str()),
        (Some(0), "verdict=pass\ncomplete=false\n")
    );
    assert!(commands[0].contains("need Linux"), "{commands:#?}");
    let report = fs::read_to_string(port.path("my reports/report.json")).unwrap();
    assert!(!report.contains("\"crash/checkpoint\""));
}

/// Serves the files of a directory on the loopback interface, and gives its address.
fn serve(directory: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let path = request[0].split(' ').nth(1).unwrap();
            let (status, body) =
                fs::read(directory.join(&path[1..])).map_or((404, Vec::new()), |body| (200, body));
            let head = format!(
                "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            client
                .write_all(&[head.as_bytes(), &body].concat())
                .unwrap();
        }
    });
    url
}

#[test]
#[ignore = "needs curl, which .ci/run installs"]
fn a_release_is_used_only_if_it_matches_its_checksum() {
    let port = Port::with(NO_DEFECT);
    let shell = |line: &str| {
        let status = Command::new("bash")
            .current_dir(port.path(""))
            .args(["-ec", line])
            .status();
        assert!(status.unwrap().success());
    };
    let pack = "for name in {linux,darwin}-{x64,arm64}; do tar -czf v1/goal-conform-$name.tar.gz goal-conform; done";
    shell(&format!(
        "mkdir v1; echo genuine > goal-conform; {pack}; cd v1; sha256sum *.gz > SHA256SUMS"
    ));
    let url = serve(port.path(""));
    let download = |release: &str| {
        let finished = script("download", &port)
            .env("no_proxy", "*")
            .arg(release)
            .arg(port.path("tool"))
            .output()
            .unwrap();
        (
            finished.status.code(),
            String::from_utf8(finished.stdout).unwrap(),
        )
    };

    for absent in ["", &format!("{url}/main")] {
        assert_eq!(download(absent), (Some(0), "found=false\n".into()));
    }
    assert_eq!(
        download(&format!("{url}/v1")),
        (Some(0), "found=true\n".into())
    );
    shell(&format!("echo altered > goal-conform; {pack}"));
    assert_eq!(download(&format!("{url}/v1")), (Some(1), String::new()));
    assert_eq!(
        fs::read_to_string(port.path("tool/bin/goal-conform")).unwrap(),
        "genuine\n"
    );
}
