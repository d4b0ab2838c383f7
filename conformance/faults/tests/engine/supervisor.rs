//! No process outlives its call or its supervisor, and the machine's troubles are not the program's.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fs_faults::{Error, Exit, Launch, Supervisor, interrupt};
use rustix::fs::{FlockOperation, flock};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};

use crate::{Scratch, run};

/// Runs this test program again as a supervisor, for what concerns a whole process.
fn host(role: &str, scratch: &Scratch, wrapper: &[&str]) -> Child {
    let mut command = Command::new("env");
    command.args(wrapper).arg(std::env::current_exe().unwrap());
    command.args([
        "--exact",
        "supervisor::as_a_host",
        "--ignored",
        "--nocapture",
    ]);
    command
        .env("ROLE", role)
        .current_dir(scratch.root())
        .process_group(0);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

#[test]
#[ignore = "the other tests run it, in a process of its own"]
fn as_a_host() {
    let Ok(role) = std::env::var("ROLE") else {
        return;
    };
    let supervisor = Supervisor::default();
    let script = |script| Launch::new(["sh", "-c", script], ".");
    match role.as_str() {
        "holder" => {
            interrupt::watch(|| {}).unwrap();
            let launch = script("(exec 3>held; echo ready >&3; exec sleep 600); exit $?");
            let ended = supervisor.start(&launch).unwrap().wait();
            assert!(matches!(ended, Err(Error::Interrupted)));
            interrupt::die_if_received();
        }
        "waiter" => {
            let mut launch = script("echo ready >held; read word <gate");
            launch.timeout = Duration::from_secs(2);
            assert_eq!(
                supervisor.start(&launch).unwrap().wait().unwrap().exit,
                Exit::Code(0)
            );
        }
        _ => {
            let mut outcomes = Vec::new();
            for limit in (3..40).map(Some) {
                let limits = Rlimit {
                    current: limit,
                    maximum: Some(64),
                };
                setrlimit(Resource::Nofile, limits).unwrap();
                outcomes.push(
                    match supervisor.start(&script("")).and_then(|it| it.wait()) {
                        Ok(output) => Some(output.exit),
                        Err(Error::Machine { .. }) => None,
                        Err(other) => panic!("{other}"),
                    },
                );
            }
            outcomes.dedup();
            assert_eq!(outcomes, [None, Some(Exit::Code(0))]);
        }
    }
}

fn make_fifos(scratch: &Scratch) {
    assert_eq!(run(&scratch.script("mkfifo held gate")).exit, Exit::Code(0));
}

/// Opens the FIFO that the host's program holds, once that is running.
fn held(scratch: &Scratch) -> BufReader<File> {
    let mut held = BufReader::new(File::open(scratch.root().join("held")).unwrap());
    held.read_line(&mut String::new()).unwrap();
    held
}

fn send(host: &Child, signal: Signal) {
    kill_process(Pid::from_child(host), signal).unwrap();
}

fn assert_succeeds(host: Child) {
    let output = host.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
fn a_wrappers_child_dies_with_the_supervisor() {
    for signal in [Signal::KILL, Signal::INT, Signal::TERM, Signal::HUP] {
        let scratch = Scratch::new();
        make_fifos(&scratch);
        let mut host = host("holder", &scratch, &[]);
        let mut held = held(&scratch);
        // The tests themselves may run under nohup.
        let ignores_hangups = Command::new("sh")
            .args(["-c", "kill -HUP $$"])
            .status()
            .unwrap()
            .success();
        let signal = if signal == Signal::HUP && ignores_hangups {
            Signal::TERM
        } else {
            signal
        };
        send(&host, signal);
        assert_eq!(host.wait().unwrap().signal(), Some(signal.as_raw()));
        // This ends only when the last holder is gone.
        held.read_to_end(&mut Vec::new()).unwrap();
    }
}

#[test]
fn a_hangup_stays_ignored_under_nohup() {
    let scratch = Scratch::new();
    make_fifos(&scratch);
    let mut host = host("holder", &scratch, &["nohup"]);
    let _held = held(&scratch);
    send(&host, Signal::HUP);
    send(&host, Signal::TERM);
    assert_eq!(host.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn time_spent_suspended_does_not_count() {
    let scratch = Scratch::new();
    make_fifos(&scratch);
    let host = host("waiter", &scratch, &[]);
    held(&scratch);
    send(&host, Signal::STOP);
    // The passing of time is what is tested. The program is still waiting when the host wakes.
    std::thread::sleep(Duration::from_millis(2200));
    send(&host, Signal::CONT);
    std::thread::sleep(Duration::from_millis(100));
    let gate = File::options()
        .read(true)
        .write(true)
        .open(scratch.root().join("gate"));
    let mut gate = gate.unwrap();
    std::io::Write::write_all(&mut gate, b"go\n").unwrap();
    assert_succeeds(host);
}

#[test]
fn a_lack_of_descriptors_is_the_machines_failure() {
    assert_succeeds(host("short of descriptors", &Scratch::new(), &[]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_services_lock_is_free_at_once() {
    let scratch = Scratch::new();
    // A process with much memory is slow to die, and `timeout` founds a group of its own.
    let holder =
        "timeout 600 flock lock sh -c 'x=$(yes | head -c 4000000); echo up; sleep 600'; exit $?";
    for launch in scratch.each_way(holder) {
        for _ in 0..5 {
            let launch = Launch {
                service: true,
                ..launch.clone()
            };
            let mut service = Supervisor::default().start(&launch).unwrap();
            assert!(service.wait_for_line().unwrap());
            let lock = File::open(scratch.root().join("lock")).unwrap();
            flock(&lock, FlockOperation::NonBlockingLockExclusive).unwrap_err();
            drop(service);
            flock(&lock, FlockOperation::NonBlockingLockExclusive).unwrap();
            flock(&lock, FlockOperation::Unlock).unwrap();
        }
    }
}

#[test]
fn a_service_that_is_killed_as_its_line_comes_has_not_started() {
    let scratch = Scratch::new();
    run(&scratch.script("mkfifo printed"));
    let launch = Launch {
        service: true,
        timeout: Duration::ZERO,
        ..scratch.script("echo up; : > printed; sleep 600")
    };
    let mut service = Supervisor::default().start(&launch).unwrap();
    scratch.read("printed");
    assert!(!service.wait_for_line().unwrap());
    assert_eq!(service.wait().unwrap().exit, Exit::TimedOut(Duration::ZERO));
}

#[test]
#[cfg(target_os = "linux")]
fn waiting_for_a_core_is_no_hang_but_spinning_is() {
    let scratch = Scratch::new();
    let on_one_core = |script: &str| {
        let core = rustix::thread::sched_getcpu();
        let launch = Launch {
            timeout: Duration::from_millis(1500),
            ..scratch.script(&format!("exec taskset -c {core} sh -c '{script}'"))
        };
        run(&launch).exit
    };
    // Each of the two ends after a second of work.
    let crowded = "ulimit -t 1; while :; do :; done & (while :; do :; done); exit 0";
    assert_eq!(on_one_core(crowded), Exit::Code(0));
    assert!(matches!(
        on_one_core("while :; do :; done"),
        Exit::TimedOut(_)
    ));
}

#[test]
fn an_answer_that_is_relayed_late_is_heard() {
    let scratch = Scratch::new();
    for launch in scratch.each_way("echo warning >&2; (sleep 0.1; echo answer) &") {
        assert_eq!(run(&launch).stdout, b"answer\n");
    }
    for launch in scratch.each_way("echo warning >&2; (sleep 0.1; echo why >&2) & exit 1") {
        assert_eq!(run(&launch).stderr, b"warning\nwhy\n");
    }
}

#[test]
fn a_daemon_does_not_make_a_hang_and_a_hang_is_cut_short() {
    let scratch = Scratch::new();
    for launch in scratch.each_way("sleep 600 & echo answer") {
        assert_eq!(run(&launch).exit, Exit::Code(0));
    }
    for launch in scratch.each_way("sleep 600") {
        let timeout = Duration::from_millis(50);
        assert_eq!(
            run(&Launch { timeout, ..launch }).exit,
            Exit::TimedOut(timeout)
        );
    }
}

#[test]
fn a_missing_program_is_an_error_and_no_exit() {
    let scratch = Scratch::new();
    for mut launch in scratch.each_way("") {
        launch.argv = vec!["no-such-program".into()];
        assert!(matches!(
            Supervisor::default().start(&launch),
            Err(Error::CannotStart { .. })
        ));
    }
}
