//! Finds out, once in a run, whether the peer works at all and whether the tracer alone breaks a command. The
//! failures that would follow say nothing about the helper.

use std::io;
use std::sync::OnceLock;

use fs_faults::{Error, Trace, Untraceable};

use crate::helper::context::Context;
use crate::helper::process::{Call, Exit};
use crate::text::visible;

/// How `read` fails in an empty workspace, by whether the peer runs it and whether it is traced.
#[derive(Default)]
pub(super) struct Probes([[OnceLock<Option<String>>; 2]; 2]);

impl Probes {
    pub fn ensure_fit(&self, context: &Context, call: &Call) -> io::Result<()> {
        let trouble = |traced: bool| {
            let probe = &self.0[usize::from(call.peer)][usize::from(traced)];
            probe.get_or_init(|| read(&context.for_case(""), call.peer, traced))
        };
        if call.peer
            && let Some(trouble) = trouble(false)
        {
            return Err(io::Error::other(format!(
                "the peer does not work ({trouble}); check --peer"
            )));
        }
        if call.trace.is_some()
            && !call.service
            && let Some(traced) = trouble(true)
            && trouble(false).is_none()
        {
            return Err(Error::from(Untraceable::Disturbed(traced.clone())).into());
        }
        Ok(())
    }
}

fn read(context: &Context, peer: bool, traced: bool) -> Option<String> {
    let sandbox = context.sandbox().ok()?;
    let root = sandbox.path();
    let call = Call {
        peer,
        trace: traced.then(|| Trace::new(root)),
        ..Call::new(root, ["--workspace".as_ref(), root, "read".as_ref()])
    };
    let output = context
        .spawn_within(&call, context.timeout)
        .ok()?
        .wait()
        .ok()?;
    if matches!(output.exit, Exit::Code(0) | Exit::TimedOut(_)) {
        return None;
    }
    Some(format!(
        "it {}: {}",
        output.exit,
        visible::tail(output.stderr.trim_ascii(), 200)
    ))
}
