//! Tells what most likely happened to a damaged record, and how to mend it.

use goal_spec::state::record::Kind;
use goal_spec::state::{Refusal, legacy};

use super::Verdict;

const RESTORE: &str = "Restore it from version control or a backup. Failing that, move it out of the state directory.";

pub(super) fn explain(bytes: &[u8], refusal: &Refusal, kind: Kind) -> Verdict {
    let first_line_that = |test: fn(&[u8]) -> bool| {
        bytes
            .split(|&byte| byte == b'\n')
            .position(test)
            .map(|at| at + 1)
    };
    let conflict = first_line_that(|line| line.starts_with(b"<<<<<<< "));
    let (line, cause, advice): (_, String, _) = match refusal.rule {
        _ if bytes.is_empty() => (
            None,
            "it is empty, as after a write that was cut off".into(),
            RESTORE,
        ),
        _ if bytes.iter().all(|&byte| byte == 0) => (
            None,
            "it holds only NULs, as after a power cut before its data was flushed".into(),
            RESTORE,
        ),
        "damage.frontmatter" | "damage.body" if conflict.is_some() => (
            conflict,
            "it holds merge conflict markers".into(),
            "Take one side whole (git checkout --ours or --theirs). A mix of the two is not valid.",
        ),
        "damage.legacy" if kind == Kind::Current => (
            None,
            format!(
                "it starts as a legacy document, but {}; SHA-256 {}",
                legacy::read(bytes)
                    .err()
                    .map(|why| why.reason)
                    .unwrap_or_default(),
                legacy::sha256(bytes)
            ),
            "Mend it so that `migrate` takes it (goal-conform explain migrate.document), then inspect it again.",
        ),
        "damage.encoding" => (
            refusal.line,
            refusal.reason.clone(),
            "Save it as UTF-8 with no BOM and LF line ends. To stop git converting it, add `.use-goal/** -text` \
             to .gitattributes.",
        ),
        "damage.workspace" => (
            refusal.line,
            format!("the workspace has moved: {}", refusal.reason),
            "Move the workspace back, or put the new path on this line of every record. If the state directory \
             is not directly inside its workspace, give --workspace.",
        ),
        "damage.body" => (
            refusal.line,
            "the body was edited or cut short: it is not what the frontmatter generates".into(),
            "Undo the change from this line on, then make it through the helper.",
        ),
        "damage.version" => (
            refusal.line,
            refusal.reason.clone(),
            "Use the helper that wrote it, or move it to where it belongs.",
        ),
        _ if refusal.line.is_some() => (
            refusal.line,
            refusal.reason.clone(),
            "Undo the edit on this line, then make it through the helper.",
        ),
        _ => (None, refusal.reason.clone(), RESTORE),
    };
    Verdict {
        line,
        ..Verdict::damaged(format!("{cause} [{}]", refusal.rule), advice)
    }
}
