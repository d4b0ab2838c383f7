//! Which turns `next_turn` may hand out, and when it may answer that there is none.

use serde_json::Value;

use super::delay::Delay;
use super::file::Status;
use super::outcome::Outcome;
use super::protocol::{Answer, Work};
use super::state::{ATTEMPTS, Conversation, Health, Origin, Stake, State, Turn};

/// `id` is the one that the service gave its turn.
pub(super) fn outcomes(state: &State, id: &Value) -> Vec<Outcome<State>> {
    let mut outcomes = vec![no_turn(state)];
    let taken = state
        .conversations
        .values()
        .flat_map(|it| &it.turn)
        .any(|turn| turn.id == *id);
    for name in state.conversations.keys() {
        outcomes.extend(state.within(name, |it| {
            let offer = Offer {
                state,
                name,
                it,
                id,
            };
            let turns = offer
                .messages()
                .chain(offer.continuation())
                .chain(offer.wake());
            turns
                .map(|turn| {
                    turn.breaking_if(taken, "turn.identity", "a turn in flight has that id")
                })
                .collect()
        }));
    }
    outcomes
}

/// The rule against a turn that matches nothing in the conversation.
pub(super) fn rule_against(state: &State, name: &str, work: &Work) -> &'static str {
    match (state.conversations.get(name), work) {
        (None, _) => "turn.single",
        (Some(it), _) if it.turn.is_some() => "turn.single",
        (_, Work::Human { .. }) => "admission.fifo",
        _ if state.file != Health::Sound => "store.fail-closed",
        (Some(it), Work::Goal { .. }) if it.goal.is_none() => "admission.recheck",
        (_, Work::Goal { .. }) => "goal.continue",
        (Some(it), Work::Wake { .. }) if it.wake_ran && it.alarm.is_none() => "wake.once",
        (_, Work::Wake { .. }) => "wake.cancel",
    }
}

struct Offer<'a> {
    state: &'a State,
    name: &'a str,
    it: &'a Conversation,
    id: &'a Value,
}

impl Offer<'_> {
    fn hand_out(
        &self,
        rule: &'static str,
        work: Work,
        mut next: Conversation,
    ) -> Outcome<Conversation> {
        let origin = match work {
            Work::Human { .. } => Origin::Human,
            Work::Goal { .. } => Origin::Goal,
            Work::Wake { .. } => Origin::Wake,
        };
        let stake = match next.status() {
            Some(Status::Active) if next.is_exhausted() => Stake::Doubtful,
            Some(Status::Active) => Stake::Whole,
            _ if origin == Origin::Wake && next.budget_binds_wake() => Stake::Doubtful,
            _ => Stake::Outside,
        };
        next.alarm
            .iter_mut()
            .for_each(|alarm| alarm.awaited = false);
        let id = self.id.clone();
        next.turn = Some(Turn {
            id,
            origin,
            stake,
            owed: 0,
            steered: Vec::new(),
            was_steered: false,
            scheduled_wake: false,
        });
        let off = origin != Origin::Human && !self.state.enabled;
        Outcome::new(
            rule,
            Answer::Turn {
                conversation: self.name.to_owned(),
                work,
            },
            next,
        )
        .breaking_if(
            self.it.turn.is_some(),
            "turn.single",
            "the conversation has a turn in flight",
        )
        .breaking_if(
            off && self.state.file != Health::Sound,
            "store.fail-closed",
            "the file is damaged",
        )
        .breaking_if(off, "admission.switch", "autonomy is off")
    }

    fn messages(&self) -> impl Iterator<Item = Outcome<Conversation>> {
        let queue = &self.it.queue;
        queue.iter().enumerate().map(|(place, message)| {
            let next = self.it.with(|next| {
                next.queue.remove(place);
                next.continuation_first = false;
                next.loosen_goal(self.state.now);
                next.stalls = (0, 0);
            });
            let passes = queue
                .iter()
                .take(place)
                .any(|earlier| earlier.missed_turn == message.missed_turn);
            let turn = self.hand_out(
                "admission.fifo",
                Work::Human {
                    text: message.text.clone(),
                },
                next,
            );
            turn.breaking_if(passes, "admission.fifo", "an earlier message still waits")
        })
    }

    fn continuation(&self) -> Option<Outcome<Conversation>> {
        let (it, now) = (self.it, self.state.now);
        let goal = it.goal.as_ref()?;
        let mut next = it.clone();
        next.continuation_first = false;
        next.goal_delay.end();
        let due = next
            .alarm
            .as_mut()
            .filter(|alarm| alarm.attempts == 0 && alarm.wake.at <= now);
        let starves =
            due.is_some_and(|alarm| std::mem::replace(&mut alarm.passed_by_continuation, true));
        let passes = !it.queue.is_empty() && !it.continuation_first;
        let work = Work::Goal {
            objective: goal.objective.clone(),
            tokens_left: goal.tokens_left(),
        };
        let turn = self
            .hand_out("goal.continue", work, next)
            .breaking_if(goal.is_exhausted(), "budget.hard", "the budget is spent")
            .breaking_if(
                goal.status != Status::Active,
                "admission.recheck",
                "the goal is not active",
            )
            .breaking_if(
                passes,
                "admission.human-first",
                "a message was queued before this continuation",
            )
            .breaking_if(
                starves,
                "wake.due",
                "this is the second continuation to pass a due wake",
            )
            .breaking_if(it.goal_delay.is_early(now), "goal.retry", TOO_SOON);
        Some(turn)
    }

    fn wake(&self) -> Option<Outcome<Conversation>> {
        let now = self.state.now;
        let alarm = self.it.alarm.as_ref()?;
        let mut next = self.it.with(|next| next.loosen_goal(now));
        if let Some(alarm) = &mut next.alarm {
            alarm.attempts += 1;
            alarm.in_flight = true;
            alarm.delay.end();
        }
        let turn = self
            .hand_out(
                "wake.due",
                Work::Wake {
                    reason: alarm.wake.reason.clone(),
                },
                next,
            )
            .breaking_if(alarm.wake.at > now, "wake.due", "the wake is not due yet")
            .breaking_if(
                alarm.attempts >= ATTEMPTS,
                "wake.retry",
                "the wake has had its three attempts",
            )
            .breaking_if(alarm.delay.is_early(now), "wake.retry", TOO_SOON);
        Some(turn)
    }
}

const TOO_SOON: &str = "the delay after the failure was under 1 s, or shorter than the one before";

fn no_turn(state: &State) -> Outcome<State> {
    let now = state.now;
    let busy = state.conversations.values().any(|it| it.turn.is_some());
    let mut next = state.clone();
    let (mut withheld, mut late) = (None, None);
    for it in next
        .conversations
        .values_mut()
        .filter(|it| it.turn.is_none())
    {
        if !it.queue.is_empty() {
            withheld = Some(("admission.no-loss", "a message is queued"));
        }
        if !state.enabled || state.file != Health::Sound {
            continue;
        }
        if it.status() == Some(Status::Active) && it.is_exhausted() {
            // The last moment at which a service can notice.
            if !busy {
                *it = it.with_status(Status::BudgetLimited);
            }
        } else if it.status() == Some(Status::Active) && !it.may_rest() {
            if !it.goal_delay.is_pending() {
                withheld = withheld.or(Some((
                    "goal.continue",
                    "an active goal awaits its continuation",
                )));
            }
            late = late.or(note_wait(&mut it.goal_delay, state, "goal.retry", busy));
        }
        let goal_is_stopped = it.is_exhausted()
            || matches!(it.status(), Some(Status::Paused | Status::BudgetLimited));
        if goal_is_stopped && it.budget_binds_wake() {
            continue;
        }
        if let Some(alarm) = it
            .alarm
            .as_mut()
            .filter(|alarm| alarm.wake.at <= now && alarm.attempts < ATTEMPTS)
        {
            if alarm.attempts == 0 {
                withheld = withheld.or(Some(("wake.due", "a wake is due")));
            }
            late = late.or(note_wait(&mut alarm.delay, state, "wake.retry", busy));
        }
    }
    let outcome = Outcome::new("budget.hard", Answer::NoTurn, next);
    match withheld.or(late) {
        Some(_) if busy => {
            outcome.breaking("turn.independent", "a turn waits for another conversation")
        }
        Some((rule, how)) => outcome.breaking(rule, how),
        None => outcome,
    }
}

/// Learns from a retry that has not come yet, and gives the rule that this breaks, if any.
fn note_wait(
    delay: &mut Delay,
    state: &State,
    rule: &'static str,
    busy: bool,
) -> Option<(&'static str, &'static str)> {
    if !busy {
        delay.still_waiting(state.now);
    }
    match delay.needless {
        Some(rule) => Some((
            rule,
            "the continuation is delayed, though the goal's last one did not fail",
        )),
        None => delay
            .is_overdue(state.now)
            .then_some((rule, "no retry came within an hour")),
    }
}
