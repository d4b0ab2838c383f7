//! All that a service has to remember, whether or not `status` shows it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::delay::Delay;
use super::file::{Entry, Goal, Status, Wake};
use super::outcome::Outcome;

/// How many failures in a row block a goal or hold a wake.
pub(super) const ATTEMPTS: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct State {
    pub now: Timestamp,
    pub enabled: bool,
    pub file: Health,
    pub conversations: BTreeMap<String, Conversation>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Health {
    #[default]
    Sound,
    Unreadable,
    /// Unreadable, but a change was accepted since, so the error may go (`store.recovery`).
    Mending,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Conversation {
    pub goal: Option<Goal>,
    /// The continuations in a row that ended `failed` or `idle`: at least and at most, as `goal.corners` allows.
    pub stalls: (u32, u32),
    pub goal_delay: Delay,
    /// A continuation was queued ahead of every waiting message (`admission.passing`).
    pub continuation_first: bool,
    pub alarm: Option<Alarm>,
    /// The last wake ended by running, rather than by being cancelled.
    pub wake_ran: bool,
    pub queue: Vec<Message>,
    pub turn: Option<Turn>,
    pub turns_ended: u64,
}

/// A wake and its progress.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Alarm {
    pub wake: Wake,
    pub attempts: u32,
    pub in_flight: bool,
    pub delay: Delay,
    pub passed_by_continuation: bool,
    /// It may descend from the present goal (`budget.corners`).
    pub descends: bool,
    /// The goal may rest until it has run (`goal.rest`).
    pub awaited: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Message {
    pub text: String,
    /// The turn that it was steered into in vain. Order is fixed only among messages that agree in this.
    pub missed_turn: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Turn {
    pub id: Value,
    pub origin: Origin,
    pub stake: Stake,
    /// Tokens that were reported and should have been charged, but were not yet.
    pub owed: u64,
    /// Steered messages that no step has handed over.
    pub steered: Vec<String>,
    pub was_steered: bool,
    pub scheduled_wake: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    Human,
    Goal,
    Wake,
}

/// How a turn stands to the conversation's present goal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stake {
    /// The goal was never active during the turn.
    Outside,
    /// It has been active all through the turn.
    Whole,
    /// It was active for a part of the turn.
    Part,
    /// It may be charged or not. The goal was spent but still called active at the hand-out, which may or may not
    /// have marked it first; or it is not active, and the turn's wake descends from it.
    Doubtful,
    /// The turn worked for a goal that is gone.
    Outlived,
}

impl Alarm {
    pub fn new(wake: Wake) -> Alarm {
        Alarm {
            wake,
            attempts: 0,
            in_flight: false,
            delay: Delay::default(),
            passed_by_continuation: false,
            descends: false,
            awaited: false,
        }
    }
}

impl State {
    /// Applies the outcomes of a change to one conversation.
    pub fn within(
        &self,
        name: &str,
        change: impl FnOnce(&Conversation) -> Vec<Outcome<Conversation>>,
    ) -> Vec<Outcome<State>> {
        let put = |conversation| {
            let mut next = self.clone();
            next.conversations.insert(name.to_owned(), conversation);
            next
        };
        let outcomes = change(
            self.conversations
                .get(name)
                .unwrap_or(&Conversation::default()),
        );
        outcomes
            .into_iter()
            .map(|outcome| outcome.map(put))
            .collect()
    }

    /// Applies a change to each conversation in turn, in every combination of their outcomes.
    pub fn within_each(
        start: Outcome<State>,
        change: impl Fn(&Conversation) -> Vec<Outcome<Conversation>>,
    ) -> Vec<Outcome<State>> {
        let names: Vec<String> = start.next.conversations.keys().cloned().collect();
        names.iter().fold(vec![start], |outcomes, name| {
            outcomes
                .into_iter()
                .flat_map(|outcome| outcome.then(|state| state.within(name, &change)))
                .collect()
        })
    }

    /// Draws the conclusions that hold after any change.
    pub fn settle(&mut self) {
        for conversation in self.conversations.values_mut() {
            let active = conversation.status() == Some(Status::Active);
            match &mut conversation.turn {
                Some(turn) if turn.stake == if active { Stake::Outside } else { Stake::Whole } => {
                    turn.stake = Stake::Part;
                }
                None if active && self.enabled && conversation.queue.is_empty() => {
                    conversation.continuation_first = true;
                }
                _ => {}
            }
            if let (Some(turn), Some(alarm)) = (&conversation.turn, &mut conversation.alarm) {
                alarm.descends |= turn.scheduled_wake && turn.stake != Stake::Outside;
            }
        }
    }
}

impl Conversation {
    pub fn with(&self, change: impl FnOnce(&mut Conversation)) -> Conversation {
        let mut next = self.clone();
        change(&mut next);
        next
    }

    pub fn status(&self) -> Option<Status> {
        self.goal.as_ref().map(|goal| goal.status)
    }

    pub fn with_status(&self, status: Status) -> Conversation {
        self.with(|next| next.goal.iter_mut().for_each(|goal| goal.status = status))
    }

    pub fn is_exhausted(&self) -> bool {
        self.goal.as_ref().is_some_and(Goal::is_exhausted)
    }

    /// Whether the goal's budget may govern the wake (`budget.wake-chain`).
    pub fn budget_binds_wake(&self) -> bool {
        let has_budget = |goal: &Goal| goal.token_budget.is_some();
        self.goal.as_ref().is_some_and(has_budget)
            && self.alarm.as_ref().is_some_and(|alarm| alarm.descends)
    }

    pub fn may_rest(&self) -> bool {
        (self.alarm.as_ref()).is_some_and(|alarm| alarm.awaited && alarm.attempts < ATTEMPTS)
    }

    pub fn replace_goal(&mut self, goal: Option<Goal>) {
        self.goal = goal;
        self.stalls = (0, 0);
        self.goal_delay.lose_cause("budget.own-goal");
        if let Some(alarm) = &mut self.alarm {
            (alarm.descends, alarm.awaited) = (false, false);
        }
        if let Some(turn) = self
            .turn
            .as_mut()
            .filter(|turn| turn.stake != Stake::Outside)
        {
            turn.stake = Stake::Outlived;
        }
    }

    /// After something that may or may not break a run of failures (`goal.corners`).
    pub fn loosen_goal(&mut self, now: Timestamp) {
        self.stalls.0 = 0;
        self.goal_delay.loosen(now);
    }

    /// Takes the goal and the wake from outside: from a file, or from a service whose file is damaged.
    pub fn load(&mut self, entry: Entry) {
        if self.goal != entry.goal {
            self.replace_goal(entry.goal);
        }
        let same = self
            .alarm
            .take()
            .filter(|alarm| Some(&alarm.wake) == entry.wake.as_ref());
        self.alarm = entry.wake.map(Alarm::new);
        if let (Some(alarm), Some(same)) = (&mut self.alarm, same) {
            (alarm.descends, alarm.awaited) = (same.descends, same.awaited);
        }
    }
}
