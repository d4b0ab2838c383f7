//! The editable part of a goal, and the rules that tie it to the goal's status.

use super::time::Time;
use super::values::{Extensions, NonEmpty, Text, words};
use crate::error::{Flaw, Problem};
use crate::json::{Decode, Encode, Field, Members, Node};

words!(Status { Active = "active", Paused = "paused", Blocked = "blocked", Completed = "completed" });

/// A criterion that has evidence if it is done.
pub(super) struct Criterion {
    pub(super) text: Text,
    pub(super) done: bool,
    pub(super) evidence: Vec<Text>,
}

impl Decode for Criterion {
    fn decode(node: Node) -> Result<Self, Flaw> {
        let [text, done, evidence] = node.fields(&["text", "done", "evidence"])?;
        let criterion = Self {
            text: text.required()?,
            done: done.required()?,
            evidence: evidence.required()?,
        };
        if criterion.done && criterion.evidence.is_empty() {
            return Err(evidence.flaw(Problem::DoneWithoutEvidence));
        }
        Ok(criterion)
    }
}

impl Encode for Criterion {
    fn encode(&self, out: &mut String) {
        Members::object(out, |members| {
            members.put("text", &self.text);
            members.put("done", &self.done);
            members.put("evidence", &self.evidence);
        });
    }
}

pub(super) struct Blocker {
    pub(super) reason: Text,
    pub(super) attempts: NonEmpty<Text>,
    pub(super) unblock_action: Text,
}

impl Decode for Blocker {
    fn decode(node: Node) -> Result<Self, Flaw> {
        let [reason, attempts, action] = node.fields(&["reason", "attempts", "unblock_action"])?;
        Ok(Self {
            reason: reason.required()?,
            attempts: attempts.required()?,
            unblock_action: action.required()?,
        })
    }
}

impl Encode for Blocker {
    fn encode(&self, out: &mut String) {
        Members::object(out, |members| {
            members.put("reason", &self.reason);
            members.put("attempts", &self.attempts);
            members.put("unblock_action", &self.unblock_action);
        });
    }
}

/// A status, with just the fields that it allows.
pub(super) enum Standing {
    Active {
        blocker: Option<Blocker>,
        stop_reason: Option<Text>,
    },
    Paused {
        blocker: Option<Blocker>,
        stop_reason: Option<Text>,
    },
    Blocked {
        blocker: Blocker,
        stop_reason: Option<Text>,
    },
    Completed {
        finished: Time,
    },
}

impl Standing {
    pub(super) fn blocker(&self) -> Option<&Blocker> {
        match self {
            Self::Active { blocker, .. } | Self::Paused { blocker, .. } => blocker.as_ref(),
            Self::Blocked { blocker, .. } => Some(blocker),
            Self::Completed { .. } => None,
        }
    }

    pub(super) fn stop_reason(&self) -> Option<&Text> {
        match self {
            Self::Active { stop_reason, .. }
            | Self::Paused { stop_reason, .. }
            | Self::Blocked { stop_reason, .. } => stop_reason.as_ref(),
            Self::Completed { .. } => None,
        }
    }

    pub(super) fn finished(&self) -> Option<&Time> {
        match self {
            Self::Completed { finished } => Some(finished),
            _ => None,
        }
    }
}

/// Values for some of the editable keys, each valid by itself.
pub(crate) struct Edits {
    title: Option<Text>,
    status: Option<Status>,
    agent: Option<Option<Text>>,
    run_id: Option<Option<Text>>,
    stop_reason: Option<Option<Text>>,
    objective: Option<Text>,
    criteria: Option<NonEmpty<Criterion>>,
    constraints: Option<Vec<Text>>,
    progress: Option<Vec<Text>>,
    next_action: Option<Text>,
    blocker: Option<Option<Blocker>>,
    extensions: Option<Extensions>,
}

#[rustfmt::skip]
const EDITABLE: [&str; 12] = [
    "title", "status", "agent", "run_id", "stop_reason", "objective", "criteria", "constraints", "progress",
    "next_action", "blocker", "extensions",
];

impl Edits {
    /// Takes the fields in the order of [`EDITABLE`].
    pub(super) fn from_fields(fields: [Field; 12]) -> Result<Self, Flaw> {
        let [
            title,
            status,
            agent,
            run_id,
            stop_reason,
            objective,
            rest @ ..,
        ] = fields;
        let [
            criteria,
            constraints,
            progress,
            next_action,
            blocker,
            extensions,
        ] = rest;
        Ok(Self {
            title: title.optional()?,
            status: status.optional()?,
            agent: agent.optional()?,
            run_id: run_id.optional()?,
            stop_reason: stop_reason.optional()?,
            objective: objective.optional()?,
            criteria: criteria.optional()?,
            constraints: constraints.optional()?,
            progress: progress.optional()?,
            next_action: next_action.optional()?,
            blocker: blocker.optional()?,
            extensions: extensions.optional()?,
        })
    }

    /// The status that a new goal would get.
    pub(crate) fn status(&self) -> Status {
        self.status.unwrap_or(Status::Active)
    }

    /// Takes from `old` each value that was not given.
    pub(crate) fn over(self, old: Content) -> Self {
        let status = old.status();
        let (blocker, stop_reason) = match old.standing {
            Standing::Active {
                blocker,
                stop_reason,
            }
            | Standing::Paused {
                blocker,
                stop_reason,
            } => (blocker, stop_reason),
            Standing::Blocked {
                blocker,
                stop_reason,
            } => (Some(blocker), stop_reason),
            Standing::Completed { .. } => (None, None),
        };
        Self {
            title: self.title.or(Some(old.title)),
            status: self.status.or(Some(status)),
            agent: self.agent.or(Some(old.agent)),
            run_id: self.run_id.or(Some(old.run_id)),
            stop_reason: self.stop_reason.or(Some(stop_reason)),
            objective: self.objective.or(Some(old.objective)),
            criteria: self.criteria.or(Some(old.criteria)),
            constraints: self.constraints.or(Some(old.constraints)),
            progress: self.progress.or(Some(old.progress)),
            next_action: self.next_action.or(Some(old.next_action)),
            blocker: self.blocker.or(Some(blocker)),
            extensions: self.extensions.or(Some(old.extensions)),
        }
    }

    pub(crate) fn with_extension(
        mut self,
        key: &str,
        value: &(impl Encode + ?Sized),
    ) -> Result<Self, Flaw> {
        self.extensions = Some(
            self.extensions
                .unwrap_or_else(Extensions::empty)
                .with(key, value)?,
        );
        Ok(self)
    }
}

impl Decode for Edits {
    fn decode(node: Node) -> Result<Self, Flaw> {
        Self::from_fields(node.fields(&EDITABLE)?)
    }
}

/// Every editable value of a goal, valid as a whole.
pub(crate) struct Content {
    pub(super) title: Text,
    pub(super) standing: Standing,
    pub(super) agent: Option<Text>,
    pub(super) run_id: Option<Text>,
    pub(super) objective: Text,
    pub(super) criteria: NonEmpty<Criterion>,
    pub(super) constraints: Vec<Text>,
    pub(super) progress: Vec<Text>,
    pub(super) next_action: Text,
    pub(super) extensions: Extensions,
}

impl Content {
    /// Fills in the defaults. `finished` is kept only if the status is `completed`.
    pub(crate) fn new(edits: Edits, finished: &Time) -> Result<Self, Flaw> {
        let flaw = |key, problem| Flaw::from(problem).under(key);
        let status = edits.status();
        let criteria = edits
            .criteria
            .ok_or_else(|| flaw("criteria", Problem::Missing))?;
        let standing = match (status, edits.blocker.flatten(), edits.stop_reason.flatten()) {
            (Status::Active, blocker, stop_reason) => Standing::Active {
                blocker,
                stop_reason,
            },
            (Status::Paused, blocker, stop_reason) => Standing::Paused {
                blocker,
                stop_reason,
            },
            (Status::Blocked, Some(blocker), stop_reason) => Standing::Blocked {
                blocker,
                stop_reason,
            },
            (Status::Blocked, None, _) => {
                return Err(flaw("blocker", Problem::BlockedWithoutBlocker));
            }
            (Status::Completed, Some(_), _) => {
                return Err(flaw("blocker", Problem::SetWhenCompleted));
            }
            (Status::Completed, None, Some(_)) => {
                return Err(flaw("stop_reason", Problem::SetWhenCompleted));
            }
            (Status::Completed, None, None) => {
                match criteria.iter().position(|criterion| !criterion.done) {
                    Some(open) => {
                        return Err(Flaw::from(Problem::OpenWhenCompleted)
                            .at(open)
                            .under("criteria"));
                    }
                    None => Standing::Completed {
                        finished: finished.clone(),
                    },
                }
            }
        };
        Ok(Self {
            title: edits.title.ok_or_else(|| flaw("title", Problem::Missing))?,
            standing,
            agent: edits.agent.flatten(),
            run_id: edits.run_id.flatten(),
            objective: edits
                .objective
                .ok_or_else(|| flaw("objective", Problem::Missing))?,
            criteria,
            constraints: edits.constraints.unwrap_or_default(),
            progress: edits.progress.unwrap_or_default(),
            next_action: edits
                .next_action
                .ok_or_else(|| flaw("next_action", Problem::Missing))?,
            extensions: edits.extensions.unwrap_or_else(Extensions::empty),
        })
    }

    pub(crate) fn status(&self) -> Status {
        match self.standing {
            Standing::Active { .. } => Status::Active,
            Standing::Paused { .. } => Status::Paused,
            Standing::Blocked { .. } => Status::Blocked,
            Standing::Completed { .. } => Status::Completed,
        }
    }

    pub(super) fn criteria_done(&self) -> usize {
        self.criteria
            .iter()
            .filter(|criterion| criterion.done)
            .count()
    }
}
