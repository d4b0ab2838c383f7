//! Shrinks a script: first its steps, then each step's keys, items, characters and digits.

use goal_spec::state::{Command, Json};

use super::form::Form;
use super::script::{Action, Input, Manner, Request, Script, Stored};
use super::splice::Splice;
use super::value::{Members, Style, Value};
use crate::fuzz::shrink::{Test, drop_items, each_item, least, part, simplest};
use crate::helper::world::World;

const LONG_TEXT: usize = 40;

pub(super) fn script(mut script: Script, fails: Test<Script>) -> Script {
    loop {
        let mut smaller = drop_items(script.clone(), fails);
        // The last step is the one that fails, so it is the first to get the effort.
        for index in (0..smaller.len()).rev() {
            smaller = part(smaller, fails, |script| &mut script[index], action);
        }
        let shortcuts: Vec<_> = (1..smaller.len())
            .rev()
            .filter_map(|index| starting_at(&smaller[index..]))
            .collect();
        smaller = simplest(smaller, shortcuts, fails);
        if smaller == script {
            return script;
        }
        script = smaller;
    }
}

/// The same steps with the first one made a `start`, which needs none before it.
fn starting_at(steps: &[Action]) -> Option<Script> {
    let (Action::Call(request), rest) = steps.split_first()? else {
        return None;
    };
    let Input::Json(Value::Record(_, members), style) = &request.input else {
        return None;
    };
    let input = Input::Json(Value::Record(Form::FirstEdits, members.clone()), *style);
    Some(
        [
            &[Action::Call(Request {
                command: Command::Start,
                input,
                ..request.clone()
            })],
            rest,
        ]
        .concat(),
    )
}

/// Shrinks what one variant of an enum holds.
fn inside<P, W>(
    held: P,
    fails: Test<W>,
    wrap: impl Fn(P) -> W,
    shrink: impl FnOnce(P, Test<P>) -> P,
) -> W
where
    P: Clone,
{
    wrap(shrink(held, &mut |candidate| {
        fails(&wrap(candidate.clone()))
    }))
}

fn action(action: Action, fails: Test<Action>) -> Action {
    match action {
        Action::Call(call) => inside(call, fails, Action::Call, request),
        Action::Store(record) => inside(record, fails, Action::Store, stored),
        Action::Put(name, held) => inside(held, fails, |held| Action::Put(name, held), bytes),
        Action::Archives(count) => inside(count, fails, Action::Archives, least),
        Action::Wipe => Action::Wipe,
    }
}

fn request(mut request: Request, fails: Test<Request>) -> Request {
    request = part(request, fails, |request| &mut request.world, world);
    request = part(request, fails, |request| &mut request.manner, manner);
    part(request, fails, |request| &mut request.input, input)
}

fn world(world: World, fails: Test<World>) -> World {
    let without = |kept: World, condition| {
        let smaller = kept.without(condition);
        simplest(kept, [smaller], fails)
    };
    world.conditions().fold(world.clone(), without)
}

fn manner(manner: Manner, fails: Test<Manner>) -> Manner {
    let plain = Manner::default();
    let manner = simplest(manner, [plain], fails);
    let manner = simplest(
        manner,
        [Manner {
            id: plain.id,
            ..manner
        }],
        fails,
    );
    let manner = simplest(
        manner,
        [Manner {
            revision: plain.revision,
            ..manner
        }],
        fails,
    );
    let manner = simplest(
        manner,
        [Manner {
            from_file: false,
            ..manner
        }],
        fails,
    );
    let manner = simplest(
        manner,
        [Manner {
            by_peer: false,
            ..manner
        }],
        fails,
    );
    simplest(
        manner,
        [Manner {
            fault: None,
            ..manner
        }],
        fails,
    )
}

fn input(input: Input, fails: Test<Input>) -> Input {
    match input {
        Input::Bytes(held) => inside(held, fails, Input::Bytes, bytes),
        Input::Json(held, spelling) => inside(
            (held, spelling),
            fails,
            |(held, spelling)| Input::Json(held, spelling),
            |both, fails| {
                let both = part(both, fails, |(_, spelling)| spelling, style);
                part(both, fails, |(held, _)| held, value)
            },
        ),
    }
}

fn style(style: Style, fails: Test<Style>) -> Style {
    let plain = Style::default();
    let style = simplest(style, [plain], fails);
    let style = simplest(
        style,
        [Style {
            spacing: plain.spacing,
            ..style
        }],
        fails,
    );
    let style = simplest(
        style,
        [Style {
            escapes: plain.escapes,
            ..style
        }],
        fails,
    );
    simplest(style, [Style { order: 0, ..style }], fails)
}

fn stored(stored: Stored, fails: Test<Stored>) -> Stored {
    let splices = |splices: Vec<Splice>, fails: Test<Vec<Splice>>| drop_items(splices, fails);
    let stored = part(stored, fails, |stored| &mut stored.splices, splices);
    let stored = part(
        stored,
        fails,
        |stored| &mut stored.order,
        |order, fails| simplest(order, [0], fails),
    );
    part(stored, fails, |stored| &mut stored.record, value)
}

/// Whole lines first, then bytes.
fn bytes(bytes: Vec<u8>, fails: Test<Vec<u8>>) -> Vec<u8> {
    let lines = bytes.split_inclusive(|&byte| byte == b'\n').collect();
    let kept = drop_items(lines, &mut |lines: &Vec<&[u8]>| fails(&lines.concat()));
    drop_items(kept.concat(), fails)
}

fn value(whole: Value, fails: Test<Value>) -> Value {
    let mut whole = match whole {
        Value::Text(held) => return inside(held, fails, Value::Text, text),
        Value::Number(token) => return inside(token, fails, Value::Number, number),
        Value::Token(_) | Value::Absent => return whole,
        Value::List(items) => inside(items, fails, Value::List, drop_items),
        Value::Map(members) => inside(members, fails, Value::Map, drop_items),
        Value::Record(form, members) => inside(
            members,
            fails,
            |members| Value::Record(form, members),
            drop_items,
        ),
    };
    if !matches!(whole, Value::Record(..))
        && let [only] = &whole.children_mut()[..]
        && fails(only)
    {
        return value((*only).clone(), fails);
    }
    let values = |members: Members, fails: Test<Members>| {
        each_item(members, fails, |member, fails| {
            part(member, fails, |(_, held)| held, value)
        })
    };
    match whole {
        Value::List(items) => inside(items, fails, Value::List, |items, fails| {
            each_item(items, fails, value)
        }),
        Value::Map(members) => inside(members, fails, Value::Map, |members, fails| {
            let members = each_item(members, fails, |member, fails| {
                part(member, fails, |(key, _)| key, text)
            });
            values(members, fails)
        }),
        Value::Record(form, members) => inside(
            members,
            fails,
            |members| Value::Record(form, members),
            values,
        ),
        leaf => leaf,
    }
}

fn text(text: String, fails: Test<String>) -> String {
    if text == "a" || fails(&"a".to_owned()) {
        return "a".to_owned();
    }
    // Where only its length matters, that is found in a few attempts.
    if text.len() > LONG_TEXT && fails(&"a".repeat(text.len())) {
        return "a".repeat(least(text.len(), &mut |&length| fails(&"a".repeat(length))));
    }
    let mut fails = |characters: &Vec<char>| fails(&characters.iter().collect());
    let kept = drop_items(text.chars().collect(), &mut fails);
    each_item(kept, &mut fails, |character, fails| {
        simplest(character, ['a'], fails)
    })
    .into_iter()
    .collect()
}

fn number(token: String, fails: Test<String>) -> String {
    let simpler = match Json::parse(token.as_bytes()) {
        Ok(Json::Float(float)) => {
            let rounded = |float: f64| {
                let digits =
                    (0..17).filter_map(move |digits| format!("{float:.digits$e}").parse().ok());
                digits
                    .filter(|rounded: &f64| rounded.is_finite())
                    .map(|rounded| Json::Float(rounded).to_string())
            };
            ["1.0".to_owned()]
                .into_iter()
                .chain(rounded(float.abs()))
                .chain(rounded(float))
                .collect()
        }
        Ok(Json::Integer(digits)) => {
            // Just past the limits of the usual integer types, and of a double.
            let limits = [31, 32, 53, 63, 64].map(|bits| ((1_u128 << bits) + 1).to_string());
            let size = digits.trim_start_matches('-');
            let starts = (1..=size.len())
                .step_by(size.len().div_ceil(40))
                .map(|length| size[..length].to_owned());
            limits
                .into_iter()
                .filter(|limit| (limit.len(), &**limit) <= (size.len(), size))
                .chain(starts)
                .collect()
        }
        _ => Vec::new(),
    };
    simplest(token, ["1".to_owned()].into_iter().chain(simpler), fails)
}
