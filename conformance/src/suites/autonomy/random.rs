//! Random interleavings of owner, agent, clock and restart, which the model alone judges.

use goal_fixtures::autonomy::{Act, Script, Step};
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::player::Player;
use super::service::{EPOCH, StateDir};
use crate::fuzz::{self, Discovery, Target, Theme, shrink};
use crate::helper::context::Context;
use crate::run::case::{Case, CaseResult, Settings};

const CASES: u64 = 40;
const THOROUGH_CASES: u64 = 1000;
const AIMS: [&str; 6] = [
    "turn.single",
    "goal.continue",
    "budget.hard",
    "wake.due",
    "admission.table",
    "store.durable",
];

/// In milliseconds: the edges of a retry's delay, and sums that meet a wake's time exactly.
const SPANS: [i64; 8] = [1, 999, 1000, 59_000, 60_000, 600_000, 3_600_000, 3_600_000];
/// Small and commensurate, so that budgets are often met exactly.
const TOKENS: [u64; 8] = [0, 0, 1, 9, 10, 10, 40, 50];
const BUDGETS: [u64; 5] = [1, 10, 50, 100, 1000];

pub(super) fn cases(settings: &Settings) -> Vec<Case> {
    let case = |number| {
        Case::new(
            format!("model/interleaving-{number}"),
            AIMS,
            move |context| {
                Interleavings.run(
                    context,
                    &fuzz::generate(&Interleavings, context.seed(), number)?,
                )
            },
        )
    };
    (1..=if settings.thorough {
        THOROUGH_CASES
    } else {
        CASES
    })
        .map(case)
        .collect()
}

pub(crate) struct Interleavings;

impl Target for Interleavings {
    type Input = Vec<Step>;
    const EXTENSION: &str = "jsonl";

    fn themes(&self) -> Vec<Theme> {
        let names = [
            "two-conversations",
            "one-conversation",
            "three-conversations",
            "one-conversation",
        ];
        let theme = |(name, first)| Theme {
            name,
            rules: &AIMS,
            first,
            stride: 4,
        };
        names.into_iter().zip(1..).map(theme).collect()
    }

    fn strategy(&self, number: u64) -> BoxedStrategy<Vec<Step>> {
        // Most cases keep to one conversation, where the moves meet each other.
        let conversations: &[&str] =
            [&["a"][..], &["a", "b"], &["a"], &["a", "b", "c"]][number as usize % 4];
        prop::collection::vec(any_move(conversations), 25..50)
            .prop_map(to_steps)
            .boxed()
    }

    fn run(&self, context: &Context, steps: &Vec<Step>) -> anyhow::Result<CaseResult> {
        if steps.is_empty() {
            return Ok(CaseResult::default());
        }
        let mut result = Player::new(context, &StateDir::new(context)?)
            .perform(|player| player.play(steps, ""))?;
        result.count("random steps", steps.len() as u64);
        Ok(result)
    }

    fn shrink(&self, mut steps: Vec<Step>, fails: shrink::Test<Vec<Step>>) -> Vec<Step> {
        // One step may be needed only for another's sake, so go on while any can be dropped.
        loop {
            let length = steps.len();
            steps = shrink::each_item(shrink::drop_items(steps, fails), fails, without_options);
            if steps.len() == length {
                return steps;
            }
        }
    }

    fn save(&self, _: &Context, id: &str, fault: &Discovery<Vec<Step>>) -> anyhow::Result<String> {
        let rules = fault.rules().into_iter().map(str::to_owned).collect();
        Ok(Script::new(id, rules, fault.minimal.clone()).to_jsonl())
    }
}

fn without_options(mut step: Step, fails: shrink::Test<Step>) -> Step {
    for option in ["via", "tokenBudget", "delivery", "acceptMessages", "tokens"] {
        let mut simpler = step.clone();
        simpler
            .params
            .as_object_mut()
            .and_then(|params| params.remove(option));
        simpler.via.take_if(|_| option == "via");
        if simpler != step && fails(&simpler) {
            step = simpler;
        }
    }
    step
}

/// Times in moves are relative, and become absolute in steps: then dropping a step changes no other.
#[derive(Clone, Debug)]
enum Move {
    Steps(Vec<Step>),
    Advance(i64),
    Restart(i64),
    Schedule(&'static str, i64),
}

fn any_move(conversations: &'static [&'static str]) -> impl Strategy<Value = Move> {
    let (name, turn) = (
        || select(conversations),
        || select(&["$first", "$last"][..]),
    );
    let (tokens, budget, span) = (
        || select(&TOKENS[..]),
        || select(&BUDGETS[..]),
        || select(&SPANS[..]),
    );
    let words = |words: &'static [&'static str]| select(words);
    let one = |step| Move::Steps(vec![step]);
    let maybe_budget = || prop::option::weighted(0.7, budget());
    let endings = || words(&["ok", "ok", "ok", "idle", "failed", "failed"]);
    let end = |(turn, outcome, tokens)| {
        agent(
            "end_turn",
            json!({"turn": turn, "outcome": outcome, "tokens": tokens}),
        )
    };
    let next = || agent("next_turn", json!({}));
    let by_owner = prop_oneof![
        5 => (name(), maybe_budget()).prop_map(|(name, budget)| {
            owner("set_goal", json!({"conversation": name, "objective": "Goal", "tokenBudget": budget}))
        }),
        4 => (name(), words(&["active", "active", "paused"])).prop_map(|(name, status)| {
            owner("set_goal_status", json!({"conversation": name, "status": status}))
        }),
        2 => (name(), budget()).prop_map(|(name, budget)| owner("set_budget", json!({"conversation": name, "tokenBudget": budget}))),
        3 => (name(), words(&["clear_goal", "clear_goal", "clear_wake"])).prop_map(|(name, method)| owner(method, json!({"conversation": name}))),
        2 => prop::bool::weighted(0.65).prop_map(|enabled| owner("set_enabled", json!({"enabled": enabled}))),
        8 => (name(), words(&["automatic", "steer", "queue"])).prop_map(|(name, delivery)| {
            owner("send", json!({"conversation": name, "text": "Message", "delivery": delivery}))
        }),
    ];
    let by_tool = prop_oneof![
        (turn(), maybe_budget()).prop_map(|(turn, budget)| {
            tool(
                turn,
                "create_goal",
                without_nulls(json!({"objective": "Goal", "token_budget": budget})),
            )
        }),
        (turn(), words(&["complete", "blocked"])).prop_map(|(turn, status)| tool(
            turn,
            "update_goal",
            json!({"status": status})
        )),
        (turn(), words(&["get_goal", "cancel_wake"])).prop_map(|(turn, name)| tool(
            turn,
            name,
            json!({})
        )),
    ];
    let take_elsewhere = {
        let mut step = next();
        step.via = Some("other".into());
        step
    };
    prop_oneof![
        28 => by_owner.prop_map(one),
        7 => by_tool.prop_map(one),
        10 => Just(one(next())),
        2 => Just(one(take_elsewhere)),
        9 => (turn(), tokens(), prop::bool::weighted(0.7)).prop_map(move |(turn, tokens, accept)| {
            one(agent("step", json!({"turn": turn, "tokens": tokens, "acceptMessages": accept})))
        }),
        5 => (turn(), endings(), tokens()).prop_map(move |ending| one(end(ending))),
        14 => (turn(), endings(), tokens()).prop_map(move |ending| Move::Steps(vec![end(ending), next()])),
        7 => (turn(), span()).prop_map(|(turn, span)| Move::Schedule(turn, span)),
        11 => span().prop_map(Move::Advance),
        3 => select(&[0, 0, 60_000, 3_600_000][..]).prop_map(Move::Restart),
        2 => words(&["main", "other"]).prop_map(move |name| one(Step::new(Act::Disconnect(name.into()), Value::Null))),
    ]
}

fn to_steps(moves: Vec<Move>) -> Vec<Step> {
    let epoch = EPOCH.parse().unwrap_or(Timestamp::UNIX_EPOCH);
    let time = |millis| format!("{:.3}", epoch + SignedDuration::from_millis(millis));
    let next = agent("next_turn", json!({}));
    let (mut steps, mut now) = (Vec::new(), 0);
    for chosen in moves {
        match chosen {
            Move::Steps(more) => steps.extend(more),
            Move::Advance(span) => {
                now += span;
                steps.extend([owner("set_clock", json!({"now": time(now)})), next.clone()]);
            }
            Move::Restart(span) => {
                now += span;
                steps.push(Step::start((span > 0).then(|| time(now)), None));
            }
            Move::Schedule(turn, span) => {
                steps.push(tool(
                    turn,
                    "schedule_wake",
                    json!({"at": time(now + span), "reason": "Wake"}),
                ));
            }
        }
    }
    // Every text is different, so that the model can tell which one a turn carries.
    for (number, step) in steps.iter_mut().enumerate() {
        for pointer in [
            "/text",
            "/objective",
            "/arguments/objective",
            "/arguments/reason",
        ] {
            if let Some(Value::String(text)) = step.params.pointer_mut(pointer) {
                *text = format!("{text} {number}");
            }
        }
    }
    steps
}

fn owner(method: &str, params: Value) -> Step {
    Step::new(Act::Owner(method.into()), without_nulls(params))
}

fn agent(method: &str, params: Value) -> Step {
    Step::new(Act::Agent(method.into()), params)
}

fn tool(turn: &str, name: &str, arguments: Value) -> Step {
    agent(
        "tool",
        json!({"turn": turn, "name": name, "arguments": arguments}),
    )
}

fn without_nulls(mut object: Value) -> Value {
    object
        .as_object_mut()
        .into_iter()
        .for_each(|keys| keys.retain(|_, value| !value.is_null()));
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_depends_on_its_seed_and_number_alone() {
        let case = |seed, number| fuzz::generate(&Interleavings, seed, number).unwrap();
        assert_eq!(case(7, 3), case(7, 3));
        assert_ne!(case(7, 3), case(8, 3));
        assert_ne!(case(7, 3), case(7, 7));
    }
}
