//! What each writing command makes of the records. Nothing here touches a disk or a clock.

use crate::command::ExpectedRevision;
use crate::error::{Cause, Subject};
use crate::record::{
    Content, Edits, Entries, Goal, GoalId, Legacy, Memory, Notes, Revision, Status, Time,
};

/// What a new goal gets from outside.
pub(crate) struct Birth {
    pub(crate) id: GoalId,
    pub(crate) now: Time,
    pub(crate) workspace: String,
}

pub(crate) fn check_id(goal: &Goal, goal_id: &str) -> Result<(), Cause> {
    if goal.id.as_str() != goal_id {
        return Err(Cause::OtherGoal {
            given: goal_id.into(),
            current: goal.id.clone(),
        });
    }
    Ok(())
}

/// Refuses a caller that has not seen the goal as it is now.
pub(crate) fn check_seen(
    goal: &Goal,
    goal_id: &str,
    revision: &ExpectedRevision,
) -> Result<(), Cause> {
    check_id(goal, goal_id)?;
    check_revision(Subject::Goal, goal.revision.as_str(), revision)
}

fn check_revision(subject: Subject, current: &str, given: &ExpectedRevision) -> Result<(), Cause> {
    if current != given.as_str() {
        return Err(Cause::OtherRevision {
            subject,
            given: given.as_str().into(),
            current: current.to_owned(),
        });
    }
    Ok(())
}

pub(crate) fn start(
    edits: Edits,
    previous_goal_id: Option<GoalId>,
    birth: Birth,
) -> Result<Goal, Cause> {
    if edits.status() != Status::Active {
        return Err(Cause::StartNotActive(edits.status()));
    }
    Ok(Goal {
        previous_goal_id,
        started: Some(birth.now.clone()),
        ..first_revision(edits, birth)?
    })
}

pub(crate) fn migrate(
    legacy: &Legacy,
    sha256: &str,
    edits: Edits,
    birth: Birth,
) -> Result<Goal, Cause> {
    if edits.status() != legacy.status {
        return Err(Cause::LegacyStatusDiffers {
            given: edits.status(),
            document: legacy.status,
        });
    }
    let edits = edits
        .with_extension("legacy_sha256", sha256)
        .and_then(|edits| {
            edits.with_extension("timestamps_inferred", &(legacy.status == Status::Completed))
        })
        .map_err(Cause::Input)?;
    first_revision(edits, birth)
}

fn first_revision(edits: Edits, birth: Birth) -> Result<Goal, Cause> {
    Ok(Goal {
        content: Content::new(edits, &birth.now).map_err(Cause::Input)?,
        id: birth.id,
        previous_goal_id: None,
        started: None,
        updated: birth.now,
        revision: Revision::first(),
        workspace: birth.workspace,
    })
}

pub(crate) fn checkpoint(goal: Goal, edits: Edits, now: Time) -> Result<Goal, Cause> {
    let before = goal.content.status();
    let edits = edits.over(goal.content);
    match (before, edits.status()) {
        (Status::Completed, _) => Err(Cause::AlreadyCompleted),
        (Status::Paused, after @ (Status::Blocked | Status::Completed)) => {
            Err(Cause::StillPaused(after))
        }
        _ => Ok(Goal {
            content: Content::new(edits, &now).map_err(Cause::Input)?,
            revision: goal.revision.next().ok_or(Cause::LastRevision)?,
            updated: now,
            ..goal
        }),
    }
}

pub(crate) fn remember(
    memory: Option<Memory>,
    expected: &ExpectedRevision,
    notes: Notes,
    goal: Goal,
    now: Time,
) -> Result<Memory, Cause> {
    check_revision(
        Subject::Memory,
        memory
            .as_ref()
            .map_or("0", |memory| memory.revision.as_str()),
        expected,
    )?;
    let (revision, entries) = match memory {
        Some(memory) => (
            memory.revision.next().ok_or(Cause::LastRevision)?,
            memory.entries,
        ),
        None => (Revision::first(), Entries::default()),
    };
    Ok(Memory {
        revision,
        entries: entries.merge(notes, &goal.id, &now),
        workspace: goal.workspace,
        updated: now,
    })
}
