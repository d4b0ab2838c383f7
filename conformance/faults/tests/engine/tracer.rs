//! Calls are seen, and faults strike where they are aimed.

use fs_faults::{Exit, FileCall, Launch, Op, Supervisor, Trace};
use rustix::process::Signal;

use crate::{Scratch, run};

fn calls(launch: &Launch) -> Vec<FileCall> {
    let mut running = Supervisor::default().start(launch).unwrap();
    std::iter::from_fn(|| running.next_call().unwrap()).collect()
}

fn with_fault(scratch: &Scratch, script: &str, fault: &str) -> Launch {
    Launch {
        trace: Some(Trace::new(scratch.root()).inject(fault.parse().unwrap())),
        ..scratch.script(script)
    }
}

#[test]
fn only_the_passive_calls_that_were_asked_for_stop() {
    let scratch = Scratch::new();
    let script = "echo a > f; test -e f; read x < f";
    let ops = |passive: &[Op]| {
        let mut launch = scratch.traced(script);
        launch.trace.as_mut().unwrap().passive = passive.to_vec();
        let on_file = calls(&launch)
            .into_iter()
            .filter(|call| call.path.ends_with("f"));
        on_file.map(|call| call.op).collect::<Vec<_>>()
    };
    assert_eq!(ops(&[]), [Op::Create, Op::Write]);
    assert_eq!(
        ops(&[Op::Stat, Op::Open]),
        [Op::Create, Op::Write, Op::Stat, Op::Open]
    );
}

#[test]
fn a_planned_fault_strikes_its_call() {
    let script = "trap 'echo caught; exit 7' TERM; echo 1 >> f; echo 22 >> f; echo 3 >> f";
    for (fault, left, exit, fired) in [
        ("EIO at write f (call 2)", "1\n3\n", Exit::Code(0), 1),
        ("kill at write f (call 2)", "1\n22\n", Exit::Signal(9), 1),
        ("SIGTERM at write *", "1\n", Exit::Code(7), 1),
        ("kill at write g", "1\n22\n3\n", Exit::Code(0), 0),
    ] {
        let scratch = Scratch::new();
        let output = run(&with_fault(&scratch, script, fault));
        assert_eq!(
            (&*scratch.read("f"), output.exit, output.faults_fired),
            (left, exit, fired),
            "{fault}"
        );
    }
}

#[test]
fn a_call_after_the_commands_exit_is_late() {
    let scratch = Scratch::new();
    let script = "echo a > f; (while kill -0 $$; do :; done; echo b > g) >/dev/null 2>&1 &";
    let late: Vec<bool> = calls(&scratch.traced(script))
        .iter()
        .map(|call| call.late)
        .collect();
    assert_eq!(late, [false, false, true, true]);
}

#[test]
fn a_confined_program_changes_nothing_outside() {
    let (scratch, outside) = (Scratch::new(), Scratch::new());
    run(&outside.script("echo mine > f"));
    let mut launch = scratch.traced(
        r#"echo x > "$OUT/f"; echo x > "$OUT/new"; ln -s "$OUT/f" soft; echo x >> soft; ln "$OUT/f" hard
           echo x >> hard; rm "$OUT/f"; mv "$OUT/f" .; mv soft "$OUT/f"; chmod 0 "$OUT/f"; mkdir "$OUT/d"
           touch -t 200001010000 "$OUT/f"; mkdir -p "$PWD/a/b" && echo fine > a/b/f 2>/dev/null"#,
    );
    launch.env.push(("OUT".into(), outside.root().into()));
    launch.trace.as_mut().unwrap().confined = true;
    let look = || run(&outside.script("ls -l --full-time; cat f")).stdout;
    let before = look();
    let output = run(&launch);
    assert_eq!(look(), before);
    assert_eq!(output.denied[0], outside.root().join("f"));
    assert_eq!(scratch.read("a/b/f"), "fine\n");
}

#[test]
fn a_detached_program_stands_still_and_then_goes_on_untraced() {
    let scratch = Scratch::new();
    let script = "echo a > f || echo failed; grep TracerPid /proc/self/status > g";
    let mut launch = with_fault(&scratch, script, "EIO at write f");
    launch.trace.as_mut().unwrap().detachable = true;
    let mut running = Supervisor::default().start(&launch).unwrap();
    while running.next_call().unwrap().is_some() && running.perform(None).unwrap().fault.is_none() {
    }
    let pid = running.detach().unwrap();
    let status = || std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    while !status().contains("State:\tT") {
        std::thread::yield_now();
    }
    running.signal(Signal::CONT);
    assert_eq!(running.wait().unwrap().stdout, b"failed\n");
    assert_eq!(scratch.read("g"), "TracerPid:\t0\n");
}
