//! Follows a service through its outcomes, and names the rule that it breaks.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::file::{Entry, File};
use super::observed::{Difference, Observed};
use super::outcome::Outcome;
use super::protocol::{AgentCall, Answer, Call, Reply, Request, View};
use super::state::{Conversation, Health, State, Turn};
use super::turns::End;
use super::violation::{Violation, is_must};
use super::{owner, queue, tools, turns};

/// Something done to a service.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Action {
    /// It is started with its clock at `now`, after being killed if it ran. `file` replaces `autonomy.json` first.
    Start {
        now: Timestamp,
        file: Option<Vec<u8>>,
    },
    Request(Request),
    /// The connection that took these turns closes.
    Disconnect {
        turns: Vec<Value>,
    },
}

/// What a service shows between two actions.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The result of `status` for each conversation that has been named, and for at least one.
    pub statuses: BTreeMap<String, Value>,
    /// `autonomy.json`, if it exists.
    pub file: Option<Vec<u8>>,
}

/// The oracle for one state directory, which starts out empty.
#[derive(Clone, Debug)]
pub struct Judge {
    /// Every state that the service may be in: several only after a kill has swallowed a reply.
    states: Vec<State>,
}

impl Default for Judge {
    fn default() -> Judge {
        Judge {
            states: vec![State {
                enabled: true,
                ..State::default()
            }],
        }
    }
}

impl Judge {
    /// Judges one action by its reply (`None` unless it is a request) and by what the service shows afterwards.
    pub fn observe(
        &mut self,
        action: &Action,
        reply: Option<&Reply>,
        after: &Snapshot,
    ) -> Result<(), Violation> {
        let observed = Observed::read(after)?;
        let (answer, id) = match (action, reply) {
            (Action::Request(request), Some(reply)) => (
                read_reply(request, reply, after)?,
                reply.as_ref().ok().and_then(|result| result.get("turn")),
            ),
            _ => (Answer::Done, None),
        };
        let listed: Vec<_> = self
            .states
            .iter()
            .flat_map(|state| outcomes(state, action, id.unwrap_or(&Value::Null)))
            .collect();
        let (answered, others): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|it| it.answer == answer);

        let mut closest = None;
        let mut fitting = Vec::new();
        for mut outcome in answered {
            match observed.reconcile(&mut outcome) {
                Ok(()) => fitting.push(outcome),
                Err(_) if outcome.wrong.is_some() && is_must(outcome.rule) => fitting.push(outcome),
                Err(difference) => closest = closest.or(Some(blame(action, &outcome, difference))),
            }
        }
        let gravity = |outcome: &Outcome<State>| outcome.wrong.map(|_| is_must(outcome.rule));
        let Some(mildest) = fitting
            .iter()
            .min_by_key(|outcome| gravity(outcome))
            .cloned()
        else {
            return Err(closest.unwrap_or_else(|| self.unexpected(&answer, &others)));
        };
        self.keep(
            fitting
                .into_iter()
                .filter(|it| gravity(it) == gravity(&mildest))
                .map(|it| it.next),
        );
        let violation = mildest.wrong.map(|how| match answer {
            Answer::Done | Answer::Refused => Violation::new(mildest.rule, how),
            answer => Violation::new(mildest.rule, format!("the answer was {answer}, but {how}")),
        });
        if violation
            .as_ref()
            .is_none_or(|violation| !violation.is_fatal)
        {
            self.check_file(after)?;
        }
        violation.map_or(Ok(()), Err)
    }

    /// Notes an action that a kill cut short, so that it has had either all of its effect or none.
    pub fn interrupt(&mut self, action: &Action) {
        let unseen_id = Value::from("the id of a turn whose reply was lost");
        let after = self
            .states
            .iter()
            .flat_map(|state| outcomes(state, action, &unseen_id));
        let after: Vec<_> = after
            .filter(|it| it.wrong.is_none() || !is_must(it.rule))
            .map(|it| it.next)
            .collect();
        let before = std::mem::take(&mut self.states);
        self.keep(before.into_iter().chain(after));
    }

    fn keep(&mut self, states: impl Iterator<Item = State>) {
        self.states.clear();
        for mut state in states {
            state.settle();
            if !self.states.contains(&state) {
                self.states.push(state);
            }
        }
    }

    /// The violation when no outcome has the service's answer.
    fn unexpected(&self, answer: &Answer, others: &[Outcome<State>]) -> Violation {
        let right = others
            .iter()
            .find(|outcome| outcome.wrong.is_none())
            .or(others.first());
        let rule = match (answer, self.states.first(), right) {
            (Answer::Turn { conversation, work }, Some(state), _) => {
                queue::rule_against(state, conversation, work)
            }
            (Answer::Step { .. }, _, Some(right)) if right.answer != Answer::Refused => {
                "admission.steer"
            }
            (Answer::Refused, _, Some(right)) if right.rule.starts_with("budget.") => {
                "turn.identity"
            }
            (_, _, right) => right.map_or("rpc.envelope", |right| right.rule),
        };
        let allowed = others.iter().filter(|outcome| outcome.wrong.is_none());
        let allowed: BTreeSet<_> = allowed.map(|outcome| outcome.answer.to_string()).collect();
        let allowed = Vec::from_iter(allowed).join(" or ");
        Violation::fatal(
            rule,
            format!("the answer was {answer}, but the contract asks for {allowed}"),
        )
    }

    fn check_file(&self, after: &Snapshot) -> Result<(), Violation> {
        let Some(state) = self
            .states
            .first()
            .filter(|state| state.file == Health::Sound)
        else {
            return Ok(());
        };
        let file = File::read(after.file.as_deref()).map_err(|cause| {
            Violation::new(
                "store.format",
                format!("autonomy.json is not valid: {}", cause.message),
            )
        })?;
        Observed::of_file(file, state)
            .compare(state)
            .map_err(|difference| {
                Violation::new(
                    "store.format",
                    format!("autonomy.json differs from status: {}", difference.message),
                )
            })
    }
}

fn outcomes(state: &State, action: &Action, id: &Value) -> Vec<Outcome<State>> {
    match action {
        Action::Start { now, file } => start(state, *now, file.as_deref()),
        Action::Disconnect { turns: ids } => State::within_each(
            Outcome::done("turn.abandoned", state.clone()),
            |it| match &it.turn {
                Some(turn) if ids.contains(&turn.id) => {
                    turns::end(it, turn, End::Disconnected, 0, state.now)
                }
                _ => vec![Outcome::done("turn.abandoned", it.clone())],
            },
        ),
        Action::Request(request) => {
            let mut outcomes = match request.call() {
                Call::Invalid(rule) => vec![Outcome::refused(rule, state)],
                Call::Owner(call) => owner::outcomes(state, &call),
                Call::Agent(call) => agent(state, &call, id),
            };
            outcomes.extend(
                request
                    .is_optional()
                    .then(|| Outcome::refused("rpc.params", state)),
            );
            outcomes
        }
    }
}

fn agent(state: &State, call: &AgentCall, new_id: &Value) -> Vec<Outcome<State>> {
    let id = match call {
        AgentCall::NextTurn {} => return queue::outcomes(state, new_id),
        AgentCall::Step { turn, .. }
        | AgentCall::Tool { turn, .. }
        | AgentCall::EndTurn { turn, .. } => turn,
    };
    let mut in_flight = state
        .conversations
        .iter()
        .filter_map(|(name, it)| Some((name, it.turn.as_ref()?)));
    let Some((name, turn)): Option<(_, &Turn)> = in_flight.find(|(_, turn)| turn.id == *id) else {
        return vec![Outcome::refused("turn.identity", state)];
    };
    match call {
        AgentCall::Step {
            tokens,
            accept_messages,
            ..
        } => state.within(name, |it| {
            turns::step(
                it,
                turn,
                *tokens,
                accept_messages.unwrap_or(true),
                state.enabled,
            )
        }),
        AgentCall::Tool {
            name: tool,
            arguments,
            ..
        } => owner::edit(state, name, |it| {
            tools::outcomes(it, turn, tool, arguments, state.now)
        }),
        AgentCall::EndTurn {
            outcome, tokens, ..
        } => state.within(name, |it| {
            turns::end(
                it,
                turn,
                End::Reported(*outcome),
                tokens.unwrap_or(0),
                state.now,
            )
        }),
        AgentCall::NextTurn {} => Vec::new(),
    }
}

fn start(state: &State, now: Timestamp, file: Option<&[u8]>) -> Vec<Outcome<State>> {
    let mut next = State {
        now,
        ..state.clone()
    };
    let mut rule = "store.durable";
    match file.map(|bytes| File::read(Some(bytes))) {
        Some(Ok(file)) => {
            (rule, next.enabled, next.file) = ("store.load", file.enabled, Health::Sound);
            for (name, entry) in file.conversations {
                next.conversations.entry(name).or_default().load(entry);
            }
        }
        Some(Err(_)) => {
            (next.enabled, next.file) = (false, Health::Unreadable);
            next.conversations
                .values_mut()
                .for_each(|it| it.load(Entry::default()));
        }
        None => {}
    }
    State::within_each(Outcome::done(rule, next), |it| {
        let it = it.with(|it: &mut Conversation| {
            it.loosen_goal(now);
            it.alarm
                .iter_mut()
                .for_each(|alarm| alarm.delay.loosen(now));
        });
        match &it.turn {
            Some(turn) => turns::end(&it, turn, End::ServiceStopped, 0, now),
            None => vec![Outcome::done(rule, it)],
        }
    })
}

/// The errors that JSON-RPC itself defines for requests that it cannot serve. Their number is code enough.
const PROTOCOL_ERRORS: [i64; 4] = [-32700, -32600, -32601, -32602];

fn read_reply(request: &Request, reply: &Reply, after: &Snapshot) -> Result<Answer, Violation> {
    let result = match reply {
        Ok(result) => result,
        Err(error)
            if error["data"]["code"]
                .as_str()
                .is_some_and(|code| !code.is_empty()) =>
        {
            return Ok(Answer::Refused);
        }
        Err(error) if PROTOCOL_ERRORS.iter().any(|code| error["code"] == *code) => {
            return Ok(Answer::Refused);
        }
        Err(_) => {
            return Err(Violation::new(
                "rpc.refusal",
                "the refusal has no string in error.data.code",
            ));
        }
    };
    let like_status = [
        "status",
        "set_goal",
        "set_goal_status",
        "set_budget",
        "clear_goal",
        "clear_wake",
    ];
    let status = request.params["conversation"]
        .as_str()
        .and_then(|name| after.statuses.get(name));
    if let Some(status) = status.filter(|_| like_status.contains(&request.method.as_str()))
        && View::deserialize(result).ok() != View::deserialize(status).ok()
    {
        return Err(Violation::new(
            "rpc.envelope",
            format!("the result differs from status, which is {status}"),
        ));
    }
    Answer::read(&request.method, result).map_err(|cause| {
        Violation::new(
            "rpc.envelope",
            format!("the result has the wrong shape: {cause}"),
        )
    })
}

/// The rule broken by a service that gave the outcome's answer and then shows something else.
fn blame(action: &Action, outcome: &Outcome<State>, difference: Difference) -> Violation {
    let rule = match action {
        _ if difference.rule == "store.fail-closed" && outcome.next.file != Health::Sound => {
            difference.rule
        }
        _ if outcome.answer == Answer::Refused => "rpc.refusal",
        Action::Request(request) if ["step", "end_turn"].contains(&request.method.as_str()) => {
            difference.rule
        }
        _ if outcome.answer == Answer::NoTurn || matches!(outcome.answer, Answer::Turn { .. }) => {
            difference.rule
        }
        Action::Disconnect { .. } => difference.rule,
        _ if outcome.wrong.is_some() => difference.rule,
        _ => outcome.rule,
    };
    Violation::fatal(rule, difference.message)
}
