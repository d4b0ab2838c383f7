//! The goal record, current or archived.

use std::cmp::Ordering;

use super::body;
use super::content::{Content, Edits};
use super::file::{Frontmatter, Record};
use super::time::Time;
use super::values::{GoalId, Revision, words};
use crate::error::{Flaw, Problem};
use crate::json::{self, Field, Members, to_json};

pub(crate) struct Goal {
    pub(crate) id: GoalId,
    pub(crate) previous_goal_id: Option<GoalId>,
    pub(crate) started: Option<Time>,
    pub(crate) updated: Time,
    pub(crate) revision: Revision,
    pub(crate) workspace: String,
    pub(crate) content: Content,
}

words!(Reason { Replaced = "replaced", Cleared = "cleared" });

pub(crate) struct Archive {
    pub(crate) goal: Goal,
    pub(crate) archived: Time,
    pub(crate) reason: Reason,
}

#[rustfmt::skip]
const KEYS: [&str; 25] = [
    "schema_version", "kind", "id", "previous_goal_id", "title", "status", "started", "updated", "finished",
    "revision", "workspace", "agent", "run_id", "stop_reason", "criteria_done", "criteria_total", "objective",
    "criteria", "constraints", "progress", "next_action", "blocker", "extensions", "archived", "archive_reason",
];

impl Goal {
    /// Reads all but `archived` and `archive_reason`, which it hands back.
    fn read<'a>(frontmatter: &mut Frontmatter<'a>) -> Result<(Self, [Field<'a>; 2]), Flaw> {
        #[rustfmt::skip]
        let [
            _, _, id, previous, title, status, started, updated, finished, revision, _, agent, run_id,
            stop_reason, done, total, objective, criteria, constraints, progress, next_action, blocker,
            extensions, archived, reason,
        ] = frontmatter.fields(Self::KIND, &KEYS)?;
        #[rustfmt::skip]
        let edits = Edits::from_fields([
            title, status, agent, run_id, stop_reason, objective, criteria, constraints, progress,
            next_action, blocker, extensions,
        ])?;
        let updated = updated.required()?;
        let finished_at: Option<Time> = finished.required()?;
        let content = Content::new(edits, finished_at.as_ref().unwrap_or(&updated))?;
        if finished_at.is_some() != content.standing.finished().is_some() {
            return Err(finished.flaw(Problem::FinishedDisagrees));
        }
        for (field, count) in [
            (done, content.criteria_done()),
            (total, content.criteria.len()),
        ] {
            if field.required::<usize>()? != count {
                return Err(field.flaw(Problem::WrongCount(count)));
            }
        }
        let goal = Self {
            id: id.required()?,
            previous_goal_id: previous.required()?,
            started: started.required()?,
            updated,
            revision: revision.required()?,
            workspace: frontmatter.workspace().to_owned(),
            content,
        };
        if goal.previous_goal_id.as_ref() == Some(&goal.id) {
            return Err(previous.flaw(Problem::OwnPredecessor));
        }
        Ok((goal, [archived, reason]))
    }

    fn write(&self, archived: Option<&Time>, reason: Option<Reason>, members: &mut Members) {
        let content = &self.content;
        members.put("id", &self.id);
        members.put("previous_goal_id", &self.previous_goal_id);
        members.put("title", &content.title);
        members.put("status", &content.status());
        members.put("started", &self.started);
        members.put("updated", &self.updated);
        members.put("finished", &content.standing.finished());
        members.put("revision", &self.revision);
        members.put("workspace", self.workspace.as_str());
        members.put("agent", &content.agent);
        members.put("run_id", &content.run_id);
        members.put("stop_reason", &content.standing.stop_reason());
        members.put("criteria_done", &content.criteria_done());
        members.put("criteria_total", &content.criteria.len());
        members.put("objective", &content.objective);
        members.put("criteria", &content.criteria);
        members.put("constraints", &content.constraints);
        members.put("progress", &content.progress);
        members.put("next_action", &content.next_action);
        members.put("blocker", &content.standing.blocker());
        members.put("extensions", &content.extensions);
        members.put("archived", &archived);
        members.put("archive_reason", &reason);
    }
}

impl Archive {
    /// Whether it holds work that `goal` lacks. An interrupted retirement leaves only the goal as it is, or
    /// as it was at an earlier revision.
    pub(crate) fn is_ahead_of(&self, goal: &Goal) -> bool {
        match self.goal.revision.cmp(&goal.revision) {
            Ordering::Less => false,
            Ordering::Equal => !json::same_values(&to_json(&self.goal), &to_json(goal)),
            Ordering::Greater => true,
        }
    }
}

impl Record for Goal {
    const KIND: &str = "goal";

    fn from_frontmatter(frontmatter: &mut Frontmatter) -> Result<Self, Flaw> {
        let (goal, archive_fields) = Self::read(frontmatter)?;
        for field in archive_fields {
            if field.node()?.spelled() != "null" {
                return Err(field.flaw(Problem::SetWhenCurrent));
            }
        }
        Ok(goal)
    }

    fn members(&self, members: &mut Members) {
        self.write(None, None, members);
    }

    fn body(&self, out: &mut String) {
        body::goal(&self.content, out);
    }
}

impl Record for Archive {
    const KIND: &str = Goal::KIND;

    fn from_frontmatter(frontmatter: &mut Frontmatter) -> Result<Self, Flaw> {
        let (goal, [archived, reason]) = Goal::read(frontmatter)?;
        Ok(Self {
            goal,
            archived: archived.required()?,
            reason: reason.required()?,
        })
    }

    fn members(&self, members: &mut Members) {
        self.goal
            .write(Some(&self.archived), Some(self.reason), members);
    }

    fn body(&self, out: &mut String) {
        self.goal.body(out);
    }
}
