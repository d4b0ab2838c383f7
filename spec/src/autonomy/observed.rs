//! Compares a state with what a service shows of itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::file::{Entry, File, Goal, Status};
use super::judge::Snapshot;
use super::outcome::Outcome;
use super::protocol::View;
use super::state::{Conversation, Health, State};
use super::violation::Violation;

pub(super) struct Observed {
    views: BTreeMap<String, View>,
}

pub(super) struct Difference {
    /// The rule that governs the part which differs.
    pub rule: &'static str,
    pub message: String,
}

impl Observed {
    pub fn read(snapshot: &Snapshot) -> Result<Observed, Violation> {
        let views =
            snapshot
                .statuses
                .iter()
                .map(|(name, status)| match View::deserialize(status) {
                    Ok(view) => Ok((name.clone(), view)),
                    Err(cause) => Err(Violation::new(
                        "rpc.envelope",
                        format!("status gave {status}: {cause}"),
                    )),
                });
        Ok(Observed {
            views: views.collect::<Result<_, _>>()?,
        })
    }

    pub fn of_file(mut file: File, state: &State) -> Observed {
        // The switch is compared even when there is no conversation.
        for name in state.conversations.keys().map(String::as_str).chain([""]) {
            file.conversations.entry(name.to_owned()).or_default();
        }
        let view = |(name, entry)| {
            (
                name,
                View {
                    enabled: file.enabled,
                    error: None,
                    entry,
                },
            )
        };
        Observed {
            views: file.conversations.into_iter().map(view).collect(),
        }
    }

    /// Lets the outcome follow the service in what may happen at any time, and then compares the two.
    pub fn reconcile(&self, outcome: &mut Outcome<State>) -> Result<(), Difference> {
        let state = &mut outcome.next;
        let mut relabelled = false;
        for (name, view) in &self.views {
            let it = state.conversations.entry(name.clone()).or_default();
            let limited = view
                .entry
                .goal
                .as_ref()
                .is_some_and(|goal| goal.status == Status::BudgetLimited);
            if state.file != Health::Sound {
                it.load(view.entry.clone());
            } else if limited && it.is_exhausted() {
                // `budget.hard` sets only the latest moment for this.
                relabelled |= it.status() == Some(Status::Complete);
                *it = it.with_status(Status::BudgetLimited);
            }
        }
        if state.file == Health::Mending && self.views.values().all(|view| view.error.is_none()) {
            state.file = Health::Sound;
        }
        if relabelled && outcome.wrong.is_none() {
            (outcome.rule, outcome.wrong) = (
                "budget.complete-stays",
                Some("a complete goal became budget_limited"),
            );
        }
        self.compare(&outcome.next)
    }

    pub fn compare(&self, state: &State) -> Result<(), Difference> {
        let error = (state.file != Health::Sound).then_some("state_unreadable");
        for (name, view) in &self.views {
            let switch = if error.is_some() {
                "store.fail-closed"
            } else {
                "admission.switch"
            };
            same("store.fail-closed", "error", &view.error.as_deref(), &error)?;
            same(switch, "enabled", &view.enabled, &state.enabled)?;
            compare_entry(
                &view.entry,
                state
                    .conversations
                    .get(name)
                    .unwrap_or(&Conversation::default()),
            )
            .map_err(|found| Difference {
                message: format!("in {name:?}, {}", found.message),
                ..found
            })?;
        }
        Ok(())
    }
}

fn compare_entry(shown: &Entry, it: &Conversation) -> Result<(), Difference> {
    if let (Some(shown), Some(goal)) = (&shown.goal, &it.goal) {
        same(
            "budget.charge",
            "tokensUsed",
            &shown.tokens_used,
            &goal.tokens_used,
        )?;
        let about_budget = |goal: &Goal| goal.status == Status::BudgetLimited;
        let rule = if about_budget(shown) || about_budget(goal) {
            "budget.hard"
        } else {
            "goal.continue"
        };
        same(rule, "the goal's status", &shown.status, &goal.status)?;
    }
    same("goal.model-limits", "the goal", &shown.goal, &it.goal)?;
    match &it.alarm {
        // A wake that has fired may be shown or not (`wake.corners`).
        Some(alarm) if alarm.attempts > 0 && shown.wake.is_none() => Ok(()),
        Some(alarm) => same(
            "wake.successor",
            "the wake",
            &shown.wake.as_ref(),
            &Some(&alarm.wake),
        ),
        None => same(
            if it.wake_ran {
                "wake.once"
            } else {
                "wake.cancel"
            },
            "the wake",
            &shown.wake,
            &None,
        ),
    }
}

fn same<T: PartialEq + Serialize>(
    rule: &'static str,
    what: &str,
    shown: &T,
    due: &T,
) -> Result<(), Difference> {
    if shown == due {
        return Ok(());
    }
    Err(Difference {
        rule,
        message: format!("{what} is {} but should be {}", json!(shown), json!(due)),
    })
}
