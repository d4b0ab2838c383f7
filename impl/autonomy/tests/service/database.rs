//! `autonomy.db`: its size, its migration, its loss, and flushes that fail.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use assert_cmd::prelude::*;
use predicates::str::contains;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Running, Site};

/// Queues 50 messages, and ends the service with the signal.
fn filled(bytes: usize, signal: Signal) -> Site {
    let site = Site::new();
    let mut service = site.serve();
    let mut owner = site.owner();
    (0..50).for_each(|_| drop(owner.main("send", json!({"text": "x".repeat(bytes)}))));
    service.signal(signal);
    site
}

fn waiting(site: &Site) -> Value {
    let _service = site.serve();
    site.owner().main("activity", json!({}))["waitingMessages"].take()
}

#[test]
fn a_stop_leaves_one_whole_file_in_proportion_to_its_messages() {
    for (bytes, signal) in [
        (1100, Signal::TERM),
        (2000, Signal::INT),
        (4100, Signal::TERM),
    ] {
        let (site, copy) = (filled(bytes, signal), Site::new());
        assert!(!site.dir().join("autonomy.db-wal").exists());
        let size = fs::copy(
            site.dir().join("autonomy.db"),
            copy.dir().join("autonomy.db"),
        )
        .unwrap();
        assert!(size < 50 * bytes as u64 * 5 / 2, "{size} for {bytes}");
        assert_eq!(waiting(&copy), 50);
    }
}

#[test]
fn a_store_that_is_missing_or_has_lost_its_tail_is_reported_and_can_be_restored() {
    for (signal, name, keep, cause) in [
        (Signal::KILL, "autonomy.db-wal", Some(2), "lost its tail"),
        (Signal::KILL, "autonomy.db-wal", None, "missing or empty"),
        (Signal::KILL, "autonomy.db", None, "missing"),
        (Signal::TERM, "autonomy.db", None, "missing"),
        (Signal::TERM, "autonomy.db", Some(2), "malformed"),
    ] {
        let site = filled(1000, signal);
        let path = site.dir().join(name);
        let whole = fs::read(&path).unwrap();
        match keep {
            Some(share) => fs::write(&path, &whole[..whole.len() / share]).unwrap(),
            None => fs::remove_file(&path).unwrap(),
        }
        site.command(&["serve"])
            .assert()
            .code(3)
            .stderr(contains(cause));
        fs::write(&path, whole).unwrap();
        assert_eq!(waiting(&site), 50, "{name} {keep:?}");
    }
}

#[test]
fn a_mark_that_is_moved_away_or_torn_lets_the_service_go_on() {
    for mark in [
        None,
        Some(""),
        Some("\0\0\0\0"),
        Some("9000000000000000051 00000000\n"),
    ] {
        let site = filled(1, Signal::TERM);
        fs::remove_file(site.dir().join("autonomy.db")).unwrap();
        let path = site.dir().join("autonomy.mark");
        mark.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text))
            .unwrap();
        assert_eq!(waiting(&site), 0);
    }
}

/// `version-1/` is what release 0.1.0 left when it was stopped, and `events.json` what it had answered to `events`.
fn version_1(name: &str) -> Vec<u8> {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/service/version-1");
    fs::read(dir.join(name)).unwrap()
}

fn first_release() -> Site {
    let site = Site::new();
    for name in ["autonomy.json", "autonomy.db", "autonomy.db-wal"] {
        fs::write(site.dir().join(name), version_1(name)).unwrap();
    }
    site
}

/// What a service says as it starts.
fn warnings(site: &Site) -> String {
    let mut service = Running::until_ready(site.command(&["serve"]).stderr(Stdio::piped()));
    service.signal(Signal::TERM);
    std::io::read_to_string(service.0.stderr.take().unwrap()).unwrap()
}

#[test]
fn a_loss_in_a_directory_of_the_first_release_is_reported() {
    assert_eq!(warnings(&first_release()), "");
    let log = version_1("autonomy.db-wal");
    for left in [0, 5000] {
        let site = first_release();
        let path = site.dir().join("autonomy.db-wal");
        fs::write(&path, &log[..left]).unwrap();
        for _ in 0..2 {
            site.command(&["serve"])
                .assert()
                .code(3)
                .stderr(contains("missing or empty"));
        }
        fs::write(&path, &log[..log.len() - 1000]).unwrap();
        assert!(warnings(&site).contains("cut short"));
    }
}

#[test]
fn a_first_start_that_was_cut_short_is_no_loss() {
    let site = filled(1, Signal::KILL);
    fs::remove_file(site.dir().join("autonomy.db-wal")).unwrap();
    fs::write(site.dir().join("autonomy.mark"), "").unwrap();
    assert_eq!(warnings(&site), "");
}

#[test]
fn a_state_file_that_is_missing_is_reported() {
    let site = first_release();
    fs::remove_file(site.state_file()).unwrap();
    assert!(warnings(&site).contains("autonomy.json is missing"));
}

#[test]
fn a_directory_of_the_first_release_opens_whole() {
    let site = first_release();
    site.serve().signal(Signal::KILL);
    let _service = site.serve();
    let (mut owner, mut agent) = (site.owner(), site.agent());
    let events: Value = serde_json::from_slice(&version_1("events.json")).unwrap();
    for name in ["main", "side"] {
        assert!(
            owner
                .events(name, 0)
                .starts_with(events[name].as_array().unwrap())
        );
    }
    assert_eq!(
        owner.await_event_in("side", "turn_ended", 1)["cause"],
        "service_stopped"
    );
    for text in ["steered \"é🎯\0\"", &"long ".repeat(300)] {
        let offer = agent.call("next_turn", json!({}));
        assert_eq!(offer["text"], text);
        agent.call("end_turn", json!({"turn": offer["turn"], "outcome": "ok"}));
    }
    assert_eq!(
        owner.main("status", json!({}))["wake"]["reason"],
        "Check CI"
    );
    assert_eq!(agent.call("next_turn", json!({})), json!(null));
    owner.call("set_clock", json!({"now": "2026-08-25T10:00:10Z"}));
    let offer = agent.call("next_turn", json!({}));
    assert_eq!(offer["tokensLeft"], 960);
    assert_eq!(
        agent.call("get_session", json!({"turn": offer["turn"]}))["session"],
        "session-7"
    );
}

#[test]
fn a_queued_text_comes_back_exactly() {
    let (site, text) = (Site::new(), "\0\"\\ \u{1b}\u{2028}é🎯 {\"a\": 1} \\u0000");
    let service = site.serve();
    site.owner().main("send", json!({"text": text}));
    drop(service);
    let _service = site.serve();
    assert_eq!(site.agent().call("next_turn", json!({}))["text"], text);
}

/// Each byte of the file `failures` makes one flush of the log fail.
#[cfg(all(target_os = "linux", not(target_feature = "crt-static")))]
#[test]
fn a_request_that_is_refused_after_a_failed_flush_does_not_return() {
    use std::process::Command;

    const SHIM: &str = r#"
        #include <errno.h>
        #include <sys/stat.h>
        #include <unistd.h>
        static int flush(int fd) {
            struct stat left, log, flushed;
            if (stat("failures", &left) || !left.st_size || stat("autonomy.db-wal", &log)) return 0;
            if (fstat(fd, &flushed) || flushed.st_ino != log.st_ino || truncate("failures", left.st_size - 1)) return 0;
            errno = EIO;
            return -1;
        }
        int fsync(int fd) { return flush(fd); }
        int fdatasync(int fd) { return flush(fd); }"#;
    let build = Site::new();
    fs::write(build.dir().join("shim.c"), SHIM).unwrap();
    let mut compile = Command::new("cc");
    compile
        .args(["-shared", "-fPIC", "-o", "shim.so", "shim.c"])
        .current_dir(build.dir())
        .assert()
        .success();

    for (failures, exit_code) in [(1, 1), (3, 1), (99, 3)] {
        for words in [["send", "delete", "it"], ["goal", "set", "it"]] {
            let site = Site::new();
            let service = Running::until_ready(
                site.command(&["serve"])
                    .env("LD_PRELOAD", build.dir().join("shim.so")),
            );
            site.command(&["send", "first"]).assert().success();
            fs::write(site.dir().join("failures"), "x".repeat(failures)).unwrap();
            site.command(&words).assert().code(exit_code);
            assert_eq!(site.owner().events("main", 0).len(), 1);
            drop(service);
            let _service = site.serve();
            assert_eq!(site.owner().events("main", 0).len(), 1);
            assert_eq!(
                site.owner().main("status", json!({})),
                json!({"enabled": true})
            );
        }
    }
}
