//! Waits, the real clock and the length of retry delays. No check depends on how fast the machine is.

use std::time::{Duration, Instant};

use anyhow::Context as _;
use goal_spec::autonomy::Socket;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::player::Player;
use super::service::{EPOCH, Service, StateDir};
use super::stop::{Stop, check, require};
use super::wire::Connection;
use crate::helper::context::Context;
use crate::run::case::Case;

const WAIT: &str = "rpc.wait";
/// Longer than the default time limit, so that a wait which nothing cuts short shows as a hang.
const LONG_WAIT: u64 = 20_000;
const SHORT_WAIT: Duration = Duration::from_millis(60);

/// Makes a turn ready. It is given the service and a turn that is in flight in the conversation `a`.
type Trigger = fn(&mut Service, &Value) -> Result<Value, Stop>;

const TRIGGERS: [(&str, Trigger); 5] = [
    ("message", |service, _| {
        service
            .owner
            .result("send", json!({"conversation": "b", "text": "Hi"}))
    }),
    ("goal", |service, _| {
        service.owner.result(
            "set_goal",
            json!({"conversation": "b", "objective": "Ship"}),
        )
    }),
    ("clock", |service, _| {
        service
            .owner
            .result("set_clock", json!({"now": "2026-08-25T11:00:00.000Z"}))
    }),
    ("switch", |service, _| {
        service
            .owner
            .result("set_enabled", json!({"enabled": true}))
    }),
    ("end-of-turn", |service, turn| {
        service
            .agent
            .result("end_turn", json!({"turn": turn, "outcome": "ok"}))
    }),
];

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::from(TRIGGERS.map(|(name, trigger)| {
        long_wait(
            &format!("time/wait-ends-on-{name}"),
            &[WAIT],
            move |context| wait_ends(context, name, trigger),
        )
    }));
    cases.extend([
        long_wait("time/wait-for-events", &[WAIT], wait_for_events),
        check("time/wait-runs-out", &[WAIT], wait_runs_out),
        check("time/waiter-leaves", &["rpc.bad-client"], waiter_leaves),
        check(
            "time/real-clock-cannot-be-set",
            &["service.clock"],
            real_clock_cannot_be_set,
        ),
        check("time/real-clock-wakes", &["wake.due"], real_clock_wakes),
        retry_delays("time/goal-retry-delays", "goal.retry", false),
        retry_delays("time/wake-retry-delays", "wake.retry", true),
    ]);
    cases
}

/// A case that starts a wait and then ends it. If the runner is suspended between the two, the wait may run out.
fn long_wait(
    id: &str,
    rules: &[&str],
    body: impl Fn(&Context) -> Result<(), Stop> + Send + Sync + 'static,
) -> Case {
    check(id, rules, move |context| {
        let began = Instant::now();
        let mut ended = body(context);
        if let Err(Stop::Broken(found)) = &mut ended {
            found.timed = began.elapsed() >= Duration::from_millis(LONG_WAIT);
        }
        ended
    })
}

fn human_turn(service: &mut Service) -> Result<Value, Stop> {
    service
        .owner
        .result("send", json!({"conversation": "a", "text": "Hello"}))?;
    Ok(service.agent.result("next_turn", json!({}))?["turn"].clone())
}

fn schedule(turn: &Value, at: &str) -> Value {
    json!({"turn": turn, "name": "schedule_wake", "arguments": {"at": at, "reason": "Check CI"}})
}

/// A connection whose request waits. A few round trips elsewhere let the service get to it.
fn waiter(
    service: &mut Service,
    socket: Socket,
    method: &str,
    params: Value,
) -> Result<Connection, Stop> {
    let mut waiter = service.connect(socket)?;
    waiter.ask(method, &params)?;
    for _ in 0..5 {
        let status = service.owner.result("status", json!({"conversation": "a"}));
        status.map_err(|stop| stop.under("rpc.bad-client", "while another client waits"))?;
    }
    Ok(waiter)
}

fn wait_ends(context: &Context, name: &str, trigger: Trigger) -> Result<(), Stop> {
    let mut service = Service::new(context, Some(EPOCH))?;
    let turn = human_turn(&mut service)?;
    service
        .agent
        .result("tool", schedule(&turn, "2026-08-25T11:00:00.000Z"))?;
    if name == "end-of-turn" {
        service
            .owner
            .result("send", json!({"conversation": "a", "text": "More"}))?;
    } else {
        service
            .agent
            .result("end_turn", json!({"turn": turn, "outcome": "ok"}))?;
    }
    if name == "switch" {
        service
            .owner
            .result("set_enabled", json!({"enabled": false}))?;
        service.owner.result(
            "set_goal",
            json!({"conversation": "b", "objective": "Ship"}),
        )?;
    }
    let mut waiter = waiter(
        &mut service,
        Socket::Agent,
        "next_turn",
        json!({"waitMs": LONG_WAIT}),
    )?;
    trigger(&mut service, &turn)?;
    let reply = waiter
        .reply("next_turn")
        .map_err(|stop| stop.under(WAIT, "though a turn was ready"))?;
    require(reply.as_ref().is_ok_and(Value::is_object), WAIT, || {
        format!("a turn was ready, but the wait gave {reply:?}")
    })
}

fn wait_for_events(context: &Context) -> Result<(), Stop> {
    let mut service = Service::new(context, Some(EPOCH))?;
    let params = json!({"conversation": "a", "after": 0, "waitMs": LONG_WAIT});
    let mut waiter = waiter(&mut service, Socket::Owner, "events", params)?;
    service
        .owner
        .result("send", json!({"conversation": "b", "text": "Elsewhere"}))?;
    let elsewhere = service.agent.result("next_turn", json!({}))?;
    service.agent.result(
        "end_turn",
        json!({"turn": elsewhere["turn"], "outcome": "ok"}),
    )?;
    let turn = human_turn(&mut service)?;
    service
        .agent
        .result("end_turn", json!({"turn": turn, "outcome": "ok"}))?;
    let reply = waiter
        .reply("events")
        .map_err(|stop| stop.under(WAIT, "though a turn had run"))?;
    let has_events = reply
        .as_ref()
        .is_ok_and(|result| result["events"][0].is_object());
    require(has_events, WAIT, || {
        format!("a turn ran, but the wait for events gave {reply:?}")
    })
}

fn wait_runs_out(context: &Context) -> Result<(), Stop> {
    let mut service = Service::new(context, Some(EPOCH))?;
    let wait = SHORT_WAIT.as_millis() as u64;
    let so_far = service
        .owner
        .result("events", json!({"conversation": "a", "after": 0}))?;
    let last = so_far["events"]
        .as_array()
        .and_then(|events| events.last()?["seq"].as_u64());
    let events = json!({"conversation": "a", "after": last.unwrap_or(0), "waitMs": wait});
    for (client, method, params) in [
        (&mut service.agent, "next_turn", json!({"waitMs": wait})),
        (&mut service.owner, "events", events),
    ] {
        let asked = Instant::now();
        let result = client
            .result_after(SHORT_WAIT, method, params)
            .map_err(|stop| stop.under(WAIT, "with nothing to return"))?;
        // Half, since timers are coarse. Load can only make the wait look longer.
        require(asked.elapsed() >= SHORT_WAIT / 2, WAIT, || {
            format!("{method} did not wait for {wait} ms")
        })?;
        require(
            result.is_null() || result["events"] == json!([]),
            WAIT,
            || format!("{method} gave {result}"),
        )?;
    }
    Ok(())
}

/// The service may hand one turn to the waiter before it notices, and that turn fails. The next must run.
fn waiter_leaves(context: &Context) -> Result<(), Stop> {
    let rule = "rpc.bad-client";
    let mut service = Service::new(context, Some(EPOCH))?;
    drop(waiter(
        &mut service,
        Socket::Agent,
        "next_turn",
        json!({"waitMs": LONG_WAIT}),
    )?);
    let mut carry_on = || {
        service
            .owner
            .result("send", json!({"conversation": "a", "text": "One"}))?;
        service.owner.result(
            "send",
            json!({"conversation": "a", "text": "Two", "delivery": "queue"}),
        )?;
        service
            .agent
            .result("next_turn", json!({"waitMs": LONG_WAIT}))
    };
    let turn = carry_on().map_err(|stop| stop.under(rule, "after an agent left in mid-wait"))?;
    require(!turn.is_null(), rule, || {
        "an agent that left in mid-wait holds up the queue".into()
    })
}

fn real_clock_cannot_be_set(context: &Context) -> Result<(), Stop> {
    let reply = Service::new(context, None)?
        .owner
        .call("set_clock", &json!({"now": "2999-01-01T00:00:00.000Z"}))?;
    require(reply.is_err(), "service.clock", || {
        "set_clock succeeds without --manual-clock".into()
    })
}

fn real_clock_wakes(context: &Context) -> Result<(), Stop> {
    let rule = "wake.due";
    let mut service = Service::new(context, None)?;
    let turn = human_turn(&mut service)?;
    let mut lead = SignedDuration::from_millis(120);
    // On a busy machine the time may have passed when the request is read.
    let due = loop {
        let at = format!("{:.3}", Timestamp::now() + lead);
        let due: Timestamp = at.parse().context("the system's clock is out of range")?;
        match service.agent.call("tool", &schedule(&turn, &at))? {
            Ok(_) => break due,
            Err(_) if Timestamp::now() >= due && lead.unsigned_abs() < context.timeout => lead *= 2,
            Err(error) => {
                return Err(Stop::broken(
                    "wake.schedule",
                    format!("a wake at {at} was refused: {error}"),
                ));
            }
        }
    };
    service
        .agent
        .result("end_turn", json!({"turn": turn, "outcome": "ok"}))?;
    let woken = service.agent.result_after(
        lead.unsigned_abs(),
        "next_turn",
        json!({"waitMs": LONG_WAIT}),
    );
    let woken = woken.map_err(|stop| stop.under(rule, "when a wake fell due on the real clock"))?;
    require(woken["origin"] == "wake", rule, || {
        format!("a wake fell due on the real clock, but the wait gave {woken}")
    })?;
    let early = due.duration_since(Timestamp::now());
    require(early <= SignedDuration::ZERO, rule, || {
        format!("on the real clock a wake came {early:#} early")
    })
}

/// Fails a turn twice, and each time moves the clock on by ever longer strides until the retry comes. From the
/// strides that bring nothing the model learns how long the first delay was at least.
fn retry_delays(id: &str, rule: &'static str, of_wake: bool) -> Case {
    Case::new(id, [rule], move |context| {
        Player::new(context, &StateDir::new(context)?).perform(|player| {
            player.start(None, None)?;
            if of_wake {
                player
                    .request(
                        Socket::Owner,
                        "send",
                        json!({"conversation": "a", "text": "Hello"}),
                    )?
                    .ok();
                player.request(Socket::Agent, "next_turn", json!({}))?.ok();
                player
                    .request(
                        Socket::Agent,
                        "tool",
                        schedule(&json!("$a"), "2026-08-25T10:00:00.001Z"),
                    )?
                    .ok();
                player
                    .request(
                        Socket::Agent,
                        "end_turn",
                        json!({"turn": "$a", "outcome": "ok"}),
                    )?
                    .ok();
            } else {
                player
                    .request(
                        Socket::Owner,
                        "set_goal",
                        json!({"conversation": "a", "objective": "Ship"}),
                    )?
                    .ok();
            }
            for _ in 0..3 {
                await_turn(player)?;
                player
                    .request(
                        Socket::Agent,
                        "end_turn",
                        json!({"turn": "$a", "outcome": "failed"}),
                    )?
                    .ok();
            }
            Ok(())
        })
    })
}

fn await_turn(player: &mut Player) -> Result<(), Stop> {
    let from: Timestamp = player.memory.now.parse().context("the clock is no time")?;
    let strides = std::iter::successors(Some(999), |millis| Some(millis + millis / 4));
    for millis in strides.take_while(|millis| *millis < 2 * 3_600_000) {
        let now = format!("{:.3}", from + SignedDuration::from_millis(millis));
        player
            .request(Socket::Owner, "set_clock", json!({"now": now}))?
            .ok();
        if player.request(Socket::Agent, "next_turn", json!({}))? != Ok(Value::Null) {
            break;
        }
    }
    Ok(())
}
