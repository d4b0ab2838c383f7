//! One value in one dimension of a world, and the means that it has to bring itself about.

use std::path::Path;
use std::time::{Duration, SystemTime};

use fs_faults::{Trace, Whims};
use goal_spec::state::Command::{self, *};
use goal_spec::state::Files;

use crate::helper::process::{Call, Output};

/// Says how the condition's rule is broken, in a way that the model cannot see.
type Check = fn(&Aftermath<'_>) -> Option<String>;

pub(crate) struct Condition {
    /// `dimension=value`.
    pub name: &'static str,
    /// The first is broken by a helper that fails for this condition's sake. Wrong results may break the others.
    pub rules: &'static [&'static str],
    pub tolerance: Tolerance,
    pub needs: Needs,
    /// It makes a call wait, so the fuzzer leaves it out.
    pub is_slow: bool,
    /// The commands that a default run tries in it.
    pub commands: &'static [Command],
    pub apply: fn(&mut Setup<'_>),
    pub check: Option<Check>,
}

/// A second `checkpoint` is refused, and a second `start` is the first in its workspace. A third has to make the
/// state directory's parents too. A second `remember` is refused for want of a state directory.
pub(super) const EVERY_COMMAND: &[Command] = &[
    Read, Memory, History, Previous, Checkpoint, Checkpoint, Remember, New, Clear, Start, Start,
    Migrate,
];

/// What a helper may do in place of the usual answer, the least first. The state is still as before or as after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tolerance {
    #[default]
    Nothing,
    /// A writer may refuse properly.
    WriterRefuses,
    /// Any command may refuse properly.
    Refusal,
    /// It may fail in any way, and need not be heard.
    Silence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Needs {
    Nothing,
    Tracer,
    Root,
    /// It strikes outside the sandbox too, so the same call is first made plainly, to fill its runtime's caches.
    Rehearsal,
}

impl Condition {
    pub const fn new(
        name: &'static str,
        rules: &'static [&'static str],
        apply: fn(&mut Setup<'_>),
    ) -> Self {
        Self {
            name,
            rules,
            tolerance: Tolerance::Nothing,
            needs: Needs::Nothing,
            is_slow: false,
            commands: EVERY_COMMAND,
            apply,
            check: None,
        }
    }

    pub const fn allowing(self, tolerance: Tolerance) -> Self {
        Self { tolerance, ..self }
    }

    pub const fn needing(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }

    pub const fn slow(self) -> Self {
        Self {
            is_slow: true,
            ..self
        }
    }

    pub const fn on(self, commands: &'static [Command]) -> Self {
        Self { commands, ..self }
    }

    pub const fn checking(self, check: Check) -> Self {
        Self {
            check: Some(check),
            ..self
        }
    }

    pub fn dimension(&self) -> &'static str {
        self.name.split('=').next().unwrap_or_default()
    }

    pub fn value(&self) -> &'static str {
        self.name.rsplit('=').next().unwrap_or_default()
    }
}

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Condition {}

/// A call on its way into a world.
pub(crate) struct Setup<'a> {
    /// What is added here is there for this call only.
    pub files: &'a mut Files,
    pub call: &'a mut Call,
    pub outside: &'a Path,
    pub timeout: Duration,
    /// What the helper's clock says, if it is set.
    pub now: Option<SystemTime>,
    /// Whether the files' rights or ages have to be put back afterwards.
    pub disturbs_files: bool,
    /// Whether a condition has no bearing on such a call, and so was left out.
    pub misfits: bool,
    script: String,
    redirections: String,
}

/// A call that has ended, before its world is taken down.
pub(crate) struct Aftermath<'a> {
    pub before: &'a Files,
    pub call: &'a Call,
    pub output: &'a Output,
}

impl<'a> Setup<'a> {
    pub(super) fn new(
        files: &'a mut Files,
        call: &'a mut Call,
        outside: &'a Path,
        timeout: Duration,
    ) -> Self {
        Self {
            files,
            call,
            outside,
            timeout,
            now: None,
            disturbs_files: false,
            misfits: false,
            script: String::new(),
            redirections: String::new(),
        }
    }

    /// Adds a command to a shell that then becomes the helper, so that a replay repeats it. `$0` is the sandbox.
    pub(super) fn shell(&mut self, command: &str) {
        self.script += &format!("{command}; ");
    }

    /// As [`Self::shell`], for a command that changes rights, owners or ages.
    pub(super) fn disturb(&mut self, command: &str) {
        self.disturbs_files = true;
        self.shell(command);
    }

    pub(super) fn redirect(&mut self, redirection: &str) {
        self.redirections += &format!(" {redirection}");
    }

    pub(super) fn set_variables(&mut self, variables: &[(&str, &str)]) {
        self.call.env.extend(
            variables
                .iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
    }

    pub(super) fn trace(&mut self) -> &mut Trace {
        self.call
            .trace
            .get_or_insert_with(|| Trace::new(&self.files.root))
    }

    pub(super) fn whims(&mut self) -> &mut Whims {
        &mut self.trace().whims
    }

    /// Passes on whether a condition can be brought about for this call.
    pub(super) fn fits(&mut self, fits: bool) -> bool {
        self.misfits |= !fits;
        fits
    }

    /// Where in the arguments the value of an option is.
    pub(super) fn position(&self, option: &str) -> Option<usize> {
        let position = self.call.args.iter().position(|word| word == option)? + 1;
        (position < self.call.args.len()).then_some(position)
    }

    pub(super) fn reads_stdin(&self) -> bool {
        self.call
            .args
            .iter()
            .any(|word| word == "-" || word == "--input=-" || word == "/dev/stdin")
    }

    pub(super) fn finish(&mut self) {
        if !self.script.is_empty() || !self.redirections.is_empty() {
            let script = format!(r#"{}exec "$@"{}"#, self.script, self.redirections);
            self.call.wrapper = ["/bin/sh", "-c", &script, &self.files.root]
                .map(Into::into)
                .into();
        }
    }
}
