//! Finds out, once in a run, whether the peer works at all, and whether the tracer or the loss of root's powers alone
//! breaks a command. The failures that would follow say nothing about the helper.

use std::io;
use std::sync::OnceLock;

use fs_faults::{Error, Trace, Untraceable};

use crate::helper::context::Context;
use crate::helper::process::{CANNOT_START, Call, Exit, Output};
use crate::text::visible;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Plain,
    Traced,
    Unprivileged,
}

/// How `read` fails in an empty workspace, by whether the peer runs it and in which way.
#[derive(Default)]
pub(super) struct Probes([[OnceLock<Option<String>>; 3]; 2]);

impl Probes {
    pub fn ensure_fit(&self, context: &Context, call: &Call) -> io::Result<()> {
        let trouble = |way: Way| {
            let probe = &self.0[usize::from(call.peer)][way as usize];
            probe.get_or_init(|| failure(&context.for_case(""), call.peer, way))
        };
        let trouble_only = |way| {
            trouble(way)
                .as_ref()
                .filter(|_| trouble(Way::Plain).is_none())
        };
        if call.peer
            && let Some(trouble) = trouble(Way::Plain)
        {
            return Err(io::Error::other(format!(
                "the peer does not work ({trouble}); check --peer"
            )));
        }
        if call.trace.is_some()
            && !call.service
            && let Some(trouble) = trouble_only(Way::Traced)
        {
            return Err(Error::from(Untraceable::Disturbed(trouble.clone())).into());
        }
        if call.unprivileged
            && rustix::process::geteuid().is_root()
            && let Some(trouble) = trouble_only(Way::Unprivileged)
        {
            return Err(io::Error::other(format!(
                "root gives up its powers to meet limited rights, and then the command does not work ({trouble}); \
                 run as the owner of the helper's files and of --tmp-dir"
            )));
        }
        Ok(())
    }
}

/// Why a wrapper cannot start the helper now, as when a rebuild has removed it.
pub(crate) fn gone(context: &Context) -> Option<String> {
    let output = read(&context.for_case(""), false, Way::Plain).ok()?;
    let why = || {
        format!(
            "the command can no longer start the helper ({})",
            describe(&output)
        )
    };
    CANNOT_START.contains(&output.exit).then(why)
}

fn failure(context: &Context, peer: bool, way: Way) -> Option<String> {
    match read(context, peer, way) {
        Ok(output)
            if peer && output.exit == Exit::Code(0) && output.stdout.trim_ascii() != b"null" =>
        {
            Some("`read` does not print `null` in an empty workspace".into())
        }
        Ok(output) if matches!(output.exit, Exit::Code(0) | Exit::TimedOut(_)) => None,
        Ok(output) => Some(describe(&output)),
        // In the other ways, the call itself meets this error and explains it.
        Err(error) => (way == Way::Unprivileged).then(|| error.to_string()),
    }
}

fn read(context: &Context, peer: bool, way: Way) -> io::Result<Output> {
    let sandbox = context.sandbox()?;
    let root = sandbox.path();
    let call = Call {
        peer,
        trace: (way == Way::Traced).then(|| Trace::new(root)),
        unprivileged: way == Way::Unprivileged,
        ..Call::read(root)
    };
    context.spawn_within(&call, context.timeout)?.wait()
}

fn describe(output: &Output) -> String {
    let complaint = visible::tail(output.stderr.trim_ascii(), 200);
    format!("it {}: {complaint}", output.exit)
}
