//! What the owner's requests do.

use jiff::Timestamp;

use super::file::{Goal, MAX_OBJECTIVE, Status, trimmed};
use super::outcome::Outcome;
use super::protocol::{Admitted, Answer, Delivery, OwnerCall};
use super::state::{Conversation, Health, Message, Origin, State};

type Outcomes = Vec<Outcome<Conversation>>;

pub(super) fn outcomes(state: &State, call: &OwnerCall) -> Vec<Outcome<State>> {
    let now = state.now;
    match call {
        OwnerCall::SetEnabled { enabled } => set_enabled(state, *enabled),
        OwnerCall::SetClock { now } => set_clock(state, *now),
        OwnerCall::Status { conversation } | OwnerCall::Events { conversation, .. } => state
            .within(conversation, |it| {
                vec![Outcome::done("rpc.envelope", it.clone())]
            }),
        OwnerCall::Send {
            conversation,
            text,
            delivery,
        } => state.within(conversation, |it| vec![send(it, text, *delivery)]),
        OwnerCall::SetGoal {
            conversation,
            objective,
            token_budget,
        } => edit(state, conversation, |it| {
            vec![create_goal(it, objective, *token_budget)]
        }),
        OwnerCall::SetGoalStatus {
            conversation,
            status,
        } => edit(state, conversation, |it| set_goal_status(it, *status, now)),
        OwnerCall::SetBudget {
            conversation,
            token_budget,
        } => edit(state, conversation, |it| set_budget(it, *token_budget, now)),
        OwnerCall::ClearGoal { conversation } => edit(state, conversation, clear_goal),
        OwnerCall::ClearWake { conversation } => edit(state, conversation, cancel_wake),
    }
}

/// A change to a goal or a wake. While the file is damaged, a service may take or refuse any (`store.recovery`).
pub(super) fn edit(
    state: &State,
    name: &str,
    change: impl FnOnce(&Conversation) -> Outcomes,
) -> Vec<Outcome<State>> {
    if state.file == Health::Sound {
        return state.within(name, change);
    }
    let mending = State {
        file: Health::Mending,
        ..state.clone()
    };
    let mut outcomes = mending.within(name, |it| {
        vec![Outcome::done("store.fail-closed", it.clone())]
    });
    outcomes.push(Outcome::refused("store.fail-closed", state));
    outcomes
}

fn set_enabled(state: &State, enabled: bool) -> Vec<Outcome<State>> {
    let mut next = State {
        enabled,
        ..state.clone()
    };
    next.conversations
        .values_mut()
        .for_each(|it| it.loosen_goal(state.now));
    if state.file == Health::Sound {
        return vec![Outcome::new(
            "admission.switch",
            Answer::Enabled(enabled),
            next,
        )];
    }
    next.file = Health::Mending;
    let rule = "store.fail-closed";
    vec![
        Outcome::new(rule, Answer::Enabled(enabled), next),
        Outcome::refused(rule, state),
    ]
}

fn set_clock(state: &State, now: Timestamp) -> Vec<Outcome<State>> {
    let mut outcomes = vec![Outcome::new(
        "service.clock",
        Answer::Clock(now),
        State {
            now,
            ..state.clone()
        },
    )];
    outcomes.extend((now <= state.now).then(|| Outcome::refused("service.clock", state)));
    outcomes
}

fn send(it: &Conversation, text: &str, delivery: Delivery) -> Outcome<Conversation> {
    let mut next = it.clone();
    let admitted = match (&mut next.turn, delivery) {
        (Some(turn), Delivery::Steer | Delivery::Automatic)
            if delivery == Delivery::Steer || turn.origin != Origin::Human =>
        {
            turn.steered.push(text.to_owned());
            turn.was_steered = true;
            Admitted::Steered
        }
        _ => {
            next.queue.push(Message {
                text: text.to_owned(),
                missed_turn: None,
            });
            Admitted::Queued
        }
    };
    Outcome::new("admission.table", Answer::Admitted(admitted), next)
}

pub(super) fn create_goal(
    it: &Conversation,
    objective: &str,
    token_budget: Option<u64>,
) -> Outcome<Conversation> {
    let Some(objective) = trimmed(objective, MAX_OBJECTIVE).filter(|_| token_budget != Some(0))
    else {
        return Outcome::refused("rpc.params", it);
    };
    if it.status().is_some_and(|status| status != Status::Complete) {
        return Outcome::refused("goal.single", it);
    }
    let goal = Goal {
        objective,
        status: Status::Active,
        token_budget,
        tokens_used: 0,
    };
    Outcome::done("goal.create", it.with(|next| next.replace_goal(Some(goal))))
}

fn set_goal_status(it: &Conversation, wanted: Status, now: Timestamp) -> Outcomes {
    use Status::{Active, Blocked, BudgetLimited, Complete, Paused};
    let rule = "goal.pause-resume";
    let refused = Outcome::refused(rule, it);
    let loosened = it.with(|next| next.loosen_goal(now));
    let (changed, ignored) = (
        Outcome::done(rule, loosened.with_status(wanted)),
        Outcome::done(rule, loosened),
    );
    match (it.status(), wanted) {
        (_, Blocked | BudgetLimited | Complete) => vec![Outcome::refused("rpc.params", it)],
        (None, _) | (Some(Complete), Active) => vec![refused],
        (Some(Complete), Paused) | (Some(Active), Active) | (Some(Paused), Paused) => {
            vec![refused, ignored]
        }
        (_, Active) if it.is_exhausted() => vec![refused],
        (Some(BudgetLimited), Active) => {
            let stuck = refused.breaking(
                "budget.raise",
                "a goal that has budget again cannot be resumed",
            );
            vec![changed, stuck]
        }
        (Some(Blocked | BudgetLimited), Paused) => vec![changed, refused, ignored],
        (_, Paused) if it.is_exhausted() => vec![changed, refused],
        _ => vec![changed],
    }
}

fn set_budget(it: &Conversation, budget: u64, now: Timestamp) -> Outcomes {
    let rule = "budget.raise";
    let refused = Outcome::refused(rule, it);
    let Some(goal) = it.goal.as_ref().filter(|_| budget > 0) else {
        return vec![refused];
    };
    let next = it.with(|next| {
        next.goal = Some(Goal {
            token_budget: Some(budget),
            ..goal.clone()
        });
        next.loosen_goal(now);
    });
    let may_refuse = goal.status == Status::Complete || next.is_exhausted();
    let statuses = match goal.status {
        Status::BudgetLimited if next.is_exhausted() => vec![Status::BudgetLimited, Status::Paused],
        Status::BudgetLimited => vec![Status::Paused, Status::BudgetLimited, Status::Active],
        status => vec![status],
    };
    let mut outcomes: Outcomes = statuses
        .into_iter()
        .map(|it| Outcome::done(rule, next.with_status(it)))
        .collect();
    outcomes.push(refused.breaking_if(!may_refuse, rule, "the budget cannot be changed"));
    outcomes
}

fn clear_goal(it: &Conversation) -> Outcomes {
    match it.goal {
        Some(_) => vec![Outcome::done(
            "goal.clear",
            it.with(|next| next.replace_goal(None)),
        )],
        None => Outcome::no_change("goal.clear", it),
    }
}

pub(super) fn cancel_wake(it: &Conversation) -> Outcomes {
    let rule = "wake.cancel";
    let mut outcomes = vec![Outcome::done(
        rule,
        it.with(|next| (next.alarm, next.wake_ran) = (None, false)),
    )];
    // A wake that has fired may be out of sight already (`wake.corners`).
    let pending = it.alarm.as_ref().is_some_and(|alarm| alarm.attempts == 0);
    outcomes.extend((!pending).then(|| Outcome::refused(rule, it)));
    outcomes
}
