//! The supervisor and the tracer, on shell scripts.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod supervisor;
#[cfg(target_os = "linux")]
mod tracer;

use std::path::{Path, PathBuf};

use fs_faults::{Launch, Output, Supervisor, Trace};

struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }

    fn root(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap()
    }

    fn read(&self, name: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.root().join(name)).unwrap()
    }

    fn script(&self, script: &str) -> Launch {
        let mut launch = Launch::new(["sh", "-c", script], self.root());
        launch.timeout *= 6;
        launch
    }

    fn traced(&self, script: &str) -> Launch {
        Launch {
            trace: Some(Trace::new(self.root())),
            ..self.script(script)
        }
    }

    /// The script in each way that this system can run it.
    fn each_way(&self, script: &str) -> Vec<Launch> {
        let mut launches = vec![self.script(script)];
        if cfg!(target_os = "linux") {
            launches.push(self.traced(script));
        }
        launches
    }
}

fn run(launch: &Launch) -> Output {
    Supervisor::default().start(launch).unwrap().wait().unwrap()
}
