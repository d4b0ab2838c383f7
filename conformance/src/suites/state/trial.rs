//! The one call before the state suite, so that a helper that does not work at all is explained once.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use goal_spec::state::reports_error;
use serde_json::Value;

use crate::helper::context::Context;
use crate::helper::process::{Call, Exit};
use crate::helper::sandbox::Tree;
use crate::run::case::{Case, CaseResult};
use crate::run::finding::Finding;
use crate::text::visible;

/// A workspace that every user and container has, and in which nobody can make a state directory.
const PUBLIC: &str = if cfg!(target_os = "linux") {
    "/proc"
} else {
    "/dev"
};

pub(crate) fn case() -> Case {
    Case::new(
        "cli/trial",
        ["output.success", "output.finishes"],
        read_empty_workspace,
    )
}

fn read_empty_workspace(context: &Context) -> anyhow::Result<CaseResult> {
    let sandbox = context.sandbox()?;
    // As private as the records of later cases.
    fs::set_permissions(sandbox.path(), Permissions::from_mode(0o700))?;
    let call = Call::read(sandbox.path());
    let output = context.run(&call)?;
    if matches!(output.exit, Exit::Code(1..))
        && context.run(&Call::read(PUBLIC.as_ref()))?.exit == Exit::Code(0)
    {
        return Ok(CaseResult::not_run(format!(
            "the command can read {PUBLIC} but not the suite's sandbox ({}); run the suite as the same user and in \
             the same container as the helper, or give a --tmp-dir that both can see",
            visible::clip(&visible::line(output.stderr.trim_ascii()), 200)
        )));
    }
    let finding = match output.exit {
        // Any answer in the contract's form shows a working helper. The other cases judge what it says.
        Exit::Code(0) if serde_json::from_slice::<Value>(&output.stdout).is_ok() => None,
        Exit::Code(1..) if output.stdout.is_empty() && reports_error(&output.stderr) => None,
        Exit::Code(0) if output.stdout.is_empty() => {
            Some(failure("output.success", "printed nothing"))
        }
        Exit::Code(0) => {
            Some(failure("output.success", "printed no JSON value").diff("null\n", &output.stdout))
        }
        Exit::Code(_) => Some(failure("output.success", output.exit)),
        _ => Some(failure("output.finishes", output.exit)),
    };
    let with_evidence = |found: Finding| {
        found
            .call(&call)
            .output(&output)
            .files(sandbox.path(), Tree::new())
    };
    Ok(Vec::from_iter(finding.map(with_evidence)).into())
}

fn failure(rule: &str, conduct: impl std::fmt::Display) -> Finding {
    Finding::new(
        rule,
        format!("`read` in an empty workspace should print null, but the helper {conduct}"),
    )
}
