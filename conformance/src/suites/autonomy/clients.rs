//! Clients that use the wire in unusual or wrong ways.

use std::time::{Duration, Instant};

use goal_spec::autonomy::Socket;
use serde_json::{Value, json};

use super::service::{EPOCH, Service};
use super::stop::{Stop, check, require};
use super::wire::{Connection, request_line};
use crate::helper::context::Context;
use crate::run::case::Case;

const BAD_CLIENT: &str = "rpc.bad-client";
const SLOW_CLIENT: &str = "rpc.slow-client";
const LINE_LIMIT: usize = 1 << 20;
const QUIET: Duration = Duration::from_millis(300);

/// A name, a line that is no request, and the code that `rpc.error-codes` asks for.
type BadLine = (&'static str, fn() -> Vec<u8>, &'static str);

const BAD_LINES: [BadLine; 9] = [
    ("text", || b"hello".into(), "parse_error"),
    (
        "cut-short",
        || br#"{"jsonrpc": "2.0", "id": 1, "meth"#.into(),
        "parse_error",
    ),
    ("binary", || b"\xff\xfe\0\x01\x80".into(), "parse_error"),
    ("null", || b"null".into(), "invalid_request"),
    ("number", || b"7".into(), "invalid_request"),
    ("empty-batch", || b"[]".into(), "invalid_request"),
    (
        "no-method",
        || br#"{"jsonrpc": "2.0", "id": 1}"#.into(),
        "invalid_request",
    ),
    ("deep", || b"[".repeat(200_000), "parse_error"),
    (
        "oversized",
        || b"x".repeat(LINE_LIMIT + 1),
        "request_too_large",
    ),
];

pub(super) fn cases() -> Vec<Case> {
    let mut cases = vec![
        check("client/split-writes", &["rpc.envelope"], split_writes),
        check(
            "client/many-in-one-write",
            &["rpc.envelope"],
            many_in_one_write,
        ),
        check("client/stops-mid-line", &[BAD_CLIENT], stops_mid_line),
        check("client/odd-params", &[BAD_CLIENT], odd_params),
        check("client/stops-reading", &[SLOW_CLIENT], stops_reading),
        check(
            "client/leaves-before-the-reply",
            &[BAD_CLIENT],
            leaves_before_the_reply,
        ),
        check("client/many-connections", &[BAD_CLIENT], many_connections),
        check("client/two-agents", &["turn.single"], two_agents),
        check(
            "client/codes-for-bad-lines",
            &["rpc.error-codes"],
            codes_for_bad_lines,
        ),
    ];
    cases.extend(BAD_LINES.map(|(name, line, _)| {
        check(
            &format!("client/sends-{name}"),
            &[BAD_CLIENT],
            move |context| bad_line(context, &line()),
        )
    }));
    cases
}

fn status_line(id: impl Into<Value>) -> String {
    request_line(id, "status", &json!({"conversation": "a"}))
}

/// Does `mischief` while a turn is in flight, and checks that old and new clients are served afterwards.
fn harms_nobody<T>(
    context: &Context,
    rule: &str,
    mischief: impl FnOnce(&mut Service) -> Result<T, Stop>,
) -> Result<(), Stop> {
    let mut service = Service::new(context, Some(EPOCH))?;
    service
        .owner
        .result("send", json!({"conversation": "a", "text": "Hello"}))?;
    let turn = service.agent.result("next_turn", json!({}))?;
    let step = json!({"turn": turn["turn"], "tokens": 0});
    service.agent.result("step", step.clone())?;
    let carry_on = || {
        let _still_connected = mischief(&mut service)?;
        // Enough round trips for the service to have reached the bad client too.
        for _ in 0..20 {
            service
                .owner
                .result("status", json!({"conversation": "a"}))?;
            service.agent.result("step", step.clone())?;
        }
        service
            .connect(Socket::Owner)?
            .result("send", json!({"conversation": "a", "text": "More"}))?;
        service
            .connect(Socket::Agent)?
            .result("step", step.clone())
            .map(drop)
    };
    carry_on().map_err(|stop: Stop| stop.under(rule, "for another client"))
}

fn on_each_socket(service: &Service, bytes: &[u8]) -> Result<Vec<Connection>, Stop> {
    let send = |socket| {
        let mut client = service.connect(socket)?;
        // The service may hang up on such a client.
        let _ = client.write(bytes);
        Ok(client)
    };
    [Socket::Owner, Socket::Agent]
        .into_iter()
        .map(send)
        .collect()
}

fn bad_line(context: &Context, line: &[u8]) -> Result<(), Stop> {
    harms_nobody(context, BAD_CLIENT, |service| {
        on_each_socket(service, &[line, b"\n"].concat())
    })
}

fn odd_params(context: &Context) -> Result<(), Stop> {
    let methods = [
        "status", "events", "set_goal", "send", "step", "tool", "end_turn",
    ];
    let odd = [
        Value::Null,
        json!([]),
        json!("a"),
        json!({"conversation": {}, "turn": [], "arguments": null}),
    ];
    let lines = methods.iter().flat_map(|method| {
        odd.iter()
            .map(move |params| request_line(1, method, params))
    });
    let lines: String = lines.collect();
    harms_nobody(context, BAD_CLIENT, |service| {
        on_each_socket(service, lines.as_bytes())
    })
}

fn stops_mid_line(context: &Context) -> Result<(), Stop> {
    harms_nobody(context, BAD_CLIENT, |service| {
        on_each_socket(service, br#"{"jsonrpc": "2.0", "id": 1, "#)?;
        on_each_socket(service, br#"{"jsonrpc": "2.0", "id": 1, "#)
    })
}

fn stops_reading(context: &Context) -> Result<(), Stop> {
    harms_nobody(context, SLOW_CLIENT, |service| {
        service.owner.result(
            "set_goal",
            json!({"conversation": "large", "objective": "x".repeat(16_000)}),
        )?;
        // The replies come to 3 MB, which no socket buffers.
        let requests = request_line(1, "status", &json!({"conversation": "large"})).repeat(200);
        let mut deaf = service.connect(Socket::Owner)?;
        deaf.offer(requests.as_bytes())?;
        // A service blocks only once the socket is full, so the other clients go on until the replies stop coming.
        let (mut unread, mut quiet_since, mut quiet_trips) = (0, Instant::now(), 0);
        let deadline = deaf.deadline();
        while (quiet_trips < 100 || quiet_since.elapsed() < QUIET) && Instant::now() < deadline {
            service
                .owner
                .result("status", json!({"conversation": "a"}))?;
            quiet_trips += 1;
            if std::mem::replace(&mut unread, deaf.unread()?) != unread {
                (quiet_since, quiet_trips) = (Instant::now(), 0);
            }
        }
        Ok(deaf)
    })
}

fn leaves_before_the_reply(context: &Context) -> Result<(), Stop> {
    harms_nobody(context, BAD_CLIENT, |service| {
        (0..5).try_for_each(|_| {
            on_each_socket(service, status_line(1).repeat(20).as_bytes()).map(drop)
        })
    })
}

fn many_connections(context: &Context) -> Result<(), Stop> {
    harms_nobody(context, BAD_CLIENT, |service| {
        let served = |_| {
            let mut client = service.connect(Socket::Owner)?;
            client
                .result("status", json!({"conversation": "a"}))
                .map(|_| client)
        };
        (0..24).map(served).collect::<Result<Vec<_>, _>>()
    })
}

fn split_writes(context: &Context) -> Result<(), Stop> {
    let objective = "Caf\u{e9} \u{1f600}";
    let mut service = Service::new(context, Some(EPOCH))?;
    let mut slow = service.connect(Socket::Owner)?;
    for byte in request_line(
        1,
        "set_goal",
        &json!({"conversation": "a", "objective": objective}),
    )
    .bytes()
    {
        require(slow.write(&[byte]).is_ok(), "rpc.envelope", || {
            "the service hung up in mid-request".into()
        })?;
        // A round trip elsewhere, so that the service reads this byte by itself.
        service
            .owner
            .result("status", json!({"conversation": "b"}))?;
    }
    let (id, reply) = slow.any_reply("set_goal")?;
    let whole = id == 1
        && reply
            .as_ref()
            .is_ok_and(|status| status["goal"]["objective"] == objective);
    require(whole, "rpc.envelope", || {
        format!("a request sent byte by byte got {reply:?} with the id {id}")
    })
}

fn many_in_one_write(context: &Context) -> Result<(), Stop> {
    let mut service = Service::new(context, Some(EPOCH))?;
    let mut awaited = vec![
        json!(0),
        json!(-7),
        json!("7"),
        json!("caf\u{e9}"),
        json!(9_007_199_254_740_991_u64),
    ];
    service.owner.write(
        awaited
            .iter()
            .cloned()
            .map(status_line)
            .collect::<String>()
            .as_bytes(),
    )?;
    while !awaited.is_empty() {
        let (id, reply) = service
            .owner
            .any_reply("one of five requests in one write")?;
        let fits = reply.is_ok() && awaited.contains(&id);
        require(fits, "rpc.envelope", || {
            format!("of five requests in one write, one got {reply:?} with the id {id}")
        })?;
        awaited.retain(|other| *other != id);
    }
    Ok(())
}

fn two_agents(context: &Context) -> Result<(), Stop> {
    let mut service = Service::new(context, Some(EPOCH))?;
    let mut rival = service.connect(Socket::Agent)?;
    service.owner.result(
        "set_goal",
        json!({"conversation": "a", "objective": "Ship"}),
    )?;
    for _ in 0..10 {
        service.agent.ask("next_turn", &json!({}))?;
        rival.ask("next_turn", &json!({}))?;
        let replies = [service.agent.reply("next_turn")?, rival.reply("next_turn")?];
        let turns = Vec::from_iter(replies.into_iter().flatten().filter(|turn| !turn.is_null()));
        require(turns.len() < 2, "turn.single", || {
            "two agents that asked at once each got a turn".into()
        })?;
        for turn in turns {
            rival.result("end_turn", json!({"turn": turn["turn"], "outcome": "ok"}))?;
        }
    }
    Ok(())
}

fn codes_for_bad_lines(context: &Context) -> Result<(), Stop> {
    let rule = "rpc.error-codes";
    let service = Service::new(context, Some(EPOCH))?;
    for (name, line, code) in BAD_LINES {
        let circumstance = format!("for the bad line {name:?}");
        let mut client = service
            .connect(Socket::Owner)
            .map_err(|stop| stop.under(rule, &circumstance))?;
        let _ = client.write(&[&line()[..], b"\n"].concat());
        let (_, reply) = client
            .any_reply("it")
            .map_err(|stop| stop.under(rule, &circumstance))?;
        let named = reply
            .as_ref()
            .is_err_and(|error| error["data"]["code"] == code);
        require(named, rule, || {
            format!("{circumstance}, expected the code {code:?} but got {reply:?}")
        })?;
    }
    Ok(())
}
