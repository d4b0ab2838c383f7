//! What happens to a turn in flight: its steps, its charges and its end.

use jiff::Timestamp;

use super::delay::Delay;
use super::file::Status;
use super::outcome::Outcome;
use super::protocol::{Answer, Ending};
use super::state::{ATTEMPTS, Conversation, Message, Origin, Stake, Turn};

type Outcomes = Vec<Outcome<Conversation>>;

/// Why a turn is over.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Reported(Ending),
    Disconnected,
    ServiceStopped,
}

pub(super) fn step(
    it: &Conversation,
    turn: &Turn,
    tokens: u64,
    accept: bool,
    enabled: bool,
) -> Outcomes {
    let mut outcomes = Vec::new();
    for charged in charge(it, turn, tokens, false) {
        for (proceed, hand_over) in [(true, accept), (false, false), (false, accept)] {
            let mut outcome = charged.clone();
            let waiting = outcome
                .next
                .turn
                .as_mut()
                .filter(|_| hand_over)
                .map(|turn| &mut turn.steered);
            outcome.answer = Answer::Step {
                proceed,
                messages: waiting.map(std::mem::take).unwrap_or_default(),
            };
            outcomes.push(judge_proceed(outcome, turn, proceed, enabled));
        }
    }
    outcomes
}

fn judge_proceed(
    outcome: Outcome<Conversation>,
    turn: &Turn,
    proceed: bool,
    enabled: bool,
) -> Outcome<Conversation> {
    let rule = "budget.step-stops";
    let it = &outcome.next;
    let owed = it.turn.as_ref().map_or(0, |turn| turn.owed);
    let spent = it
        .goal
        .as_ref()
        .and_then(|goal| goal.tokens_left())
        .is_some_and(|left| left <= owed);
    let disturbed = matches!(turn.stake, Stake::Part | Stake::Doubtful | Stake::Outlived);
    if proceed {
        let own = turn.origin == Origin::Goal && turn.stake != Stake::Outlived;
        let must_stop = own && it.is_exhausted() && it.status() != Some(Status::Complete);
        return outcome.breaking_if(must_stop, rule, "the continuation has reached the budget");
    }
    if turn.origin != Origin::Human
        && (spent || disturbed || it.status() == Some(Status::BudgetLimited))
    {
        return outcome;
    }
    outcome
        .breaking_if(spent, rule, "the budget stops a human turn")
        .breaking_if(
            !enabled,
            "admission.switch",
            "the switch stops a turn in flight",
        )
        .breaking_if(
            !turn.steered.is_empty(),
            "admission.steer",
            "a steered message stops the turn",
        )
        .breaking(rule, "nothing calls for stopping this turn")
}

/// The ways to book a report of `tokens`. `settles` is set at the end of a turn that did not fail.
fn charge(it: &Conversation, turn: &Turn, tokens: u64, settles: bool) -> Outcomes {
    let due = tokens.saturating_add(turn.owed);
    let book = |amount: u64| {
        let next = it.with(|next| {
            next.goal
                .iter_mut()
                .for_each(|goal| goal.tokens_used = goal.tokens_used.saturating_add(amount));
            next.turn
                .iter_mut()
                .for_each(|turn| turn.owed = due - amount);
        });
        Outcome::done("budget.charge", next)
    };
    let free = Outcome::done("budget.charge", it.clone());
    match turn.stake {
        _ if due == 0 || it.goal.is_none() => vec![free],
        Stake::Outside => vec![free],
        Stake::Doubtful | Stake::Outlived => {
            let passed_on = |amount| {
                let how = "the tokens of an earlier goal's continuation were charged to this one";
                book(amount).breaking_if(turn.origin == Origin::Goal, "budget.own-goal", how)
            };
            vec![
                free,
                book(0),
                passed_on(due),
                passed_on(tokens),
                passed_on(turn.owed),
            ]
        }
        Stake::Whole if settles => vec![book(due)],
        Stake::Whole | Stake::Part => {
            let short = |amount| {
                book(amount).breaking("budget.whole-turn", "reported tokens were not charged")
            };
            vec![book(due), short(tokens), short(turn.owed), short(0)]
        }
    }
}

pub(super) fn end(
    it: &Conversation,
    turn: &Turn,
    end: End,
    tokens: u64,
    now: Timestamp,
) -> Outcomes {
    let failed = !matches!(end, End::Reported(Ending::Ok | Ending::Idle));
    let close = |mut next: Conversation| {
        let missed_turn = Some(next.turns_ended);
        next.queue.extend(turn.steered.iter().map(|text| Message {
            text: text.clone(),
            missed_turn,
        }));
        next.turn = None;
        next.turns_ended += 1;
        end_attempt(&mut next, end, failed, now);
        pace_goal(next, turn, end, now)
    };
    charge(it, turn, tokens, !failed)
        .into_iter()
        .flat_map(|charged| charged.then(close))
        .collect()
}

/// Settles the wake that this turn ran for, unless it was replaced or cancelled meanwhile.
fn end_attempt(it: &mut Conversation, end: End, failed: bool, now: Timestamp) {
    let Some(alarm) = it.alarm.as_mut().filter(|alarm| alarm.in_flight) else {
        return;
    };
    alarm.in_flight = false;
    if !failed {
        (it.alarm, it.wake_ran) = (None, true);
    } else if end == End::ServiceStopped {
        alarm.delay = Delay::optional(now);
    } else {
        alarm.delay.start(now);
    }
}

/// Decides whether the goal goes on at once, after a delay or not at all.
fn pace_goal(mut it: Conversation, turn: &Turn, end: End, now: Timestamp) -> Outcomes {
    let rule = "goal.continue";
    let own = turn.origin == Origin::Goal && turn.stake != Stake::Outlived;
    let undisturbed = turn.stake == Stake::Whole && !turn.was_steered;
    let needless = |rule| {
        let mut delay = Delay::optional(now);
        delay.lose_cause(rule);
        delay
    };
    match end {
        End::Reported(Ending::Ok) if own => (it.stalls, it.goal_delay) = ((0, 0), Delay::default()),
        End::Reported(Ending::Failed) if own && undisturbed => it.goal_delay.start(now),
        End::Reported(Ending::Idle) if own => it.goal_delay = needless("goal.retry"),
        _ if own => it.goal_delay = Delay::optional(now),
        _ if it.goal_delay.is_pending() => it.goal_delay.loosen(now),
        End::Reported(Ending::Ok) => {}
        _ if turn.origin == Origin::Goal => it.goal_delay = needless("budget.own-goal"),
        _ => it.goal_delay = needless("goal.retry"),
    }
    if let Some(alarm) = &mut it.alarm {
        let autonomous = turn.origin != Origin::Human;
        alarm.awaited = autonomous && alarm.descends && end == End::Reported(Ending::Idle);
    }
    if it.may_rest() && it.goal_delay.needless.is_some() {
        // To wait on once the rest is over breaks its rule.
        it.goal_delay.needless = Some("goal.rest");
    }
    if turn.origin != Origin::Goal {
        return vec![Outcome::done(rule, it)];
    }
    if own && end != End::Reported(Ending::Ok) {
        let counts = undisturbed && matches!(end, End::Reported(_)) && !it.may_rest();
        it.stalls = (if counts { it.stalls.0 + 1 } else { 0 }, it.stalls.1 + 1);
    }
    if it.status() != Some(Status::Active) {
        return vec![Outcome::done(rule, it)];
    }
    let (least, most) = it.stalls;
    let too_soon = if own { "goal.stall" } else { "budget.own-goal" };
    let blocked = Outcome::done("goal.stall", it.with_status(Status::Blocked));
    let stalled = least >= ATTEMPTS && !it.is_exhausted();
    vec![
        Outcome::done(rule, it).breaking_if(
            stalled,
            "goal.stall",
            "the goal is active after three fruitless continuations",
        ),
        blocked.breaking_if(
            most < ATTEMPTS,
            too_soon,
            "the goal is blocked before its third fruitless continuation",
        ),
    ]
}
