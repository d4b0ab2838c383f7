//! Valid inputs and stored records, filled with whatever values a theme supplies.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::number;
use super::text::{self, Strings};
use crate::suites::state::generators::form::Form;
use crate::suites::state::generators::value::{Escapes, Members, Spacing, Style, Value};

pub(super) type Values = BoxedStrategy<Value>;

pub(super) const STATUSES: &[&str] = &["active", "paused", "blocked", "completed"];

/// What the free parts of a record are drawn from.
#[derive(Clone)]
pub(super) struct Filling {
    texts: Values,
    extensions: Values,
    /// The longest list of texts.
    items: usize,
}

impl Filling {
    pub fn new(texts: Strings, extensions: Values, items: usize) -> Self {
        Self {
            texts: text::valid(texts).prop_map(Value::Text).boxed(),
            extensions,
            items,
        }
    }

    /// Small and harmless, for a case that is about something else.
    pub fn plain() -> Self {
        let leaf = prop_oneof![
            text::plain().prop_map(Value::Text),
            select(&["0", "-12", "1.5", "100000.0", "2.5e+30"][..])
                .prop_map(|token| Value::Number(token.into())),
            keyword(),
        ];
        let held = prop_oneof![leaf.clone(), vec(leaf, 0..3).prop_map(Value::List)];
        let keys = select(&["a", "b", "c"][..]).prop_map(str::to_owned);
        Self::new(text::plain(), map(keys, held, 0..3), 2)
    }

    fn list(&self, least: usize) -> Values {
        vec(self.texts.clone(), least..=self.items.max(least))
            .prop_map(Value::List)
            .boxed()
    }

    fn optional(&self) -> Values {
        prop_oneof![3 => self.texts.clone(), 1 => Just(Value::token("null"))].boxed()
    }

    fn criteria(&self, done: impl Strategy<Value = bool> + 'static) -> Values {
        let criterion = (self.texts.clone(), done, self.list(0), self.list(1)).prop_map(
            |(text, done, any, some)| {
                let evidence = if done { some } else { any };
                Value::record(
                    Form::Criterion,
                    [
                        ("text", text),
                        ("done", Value::token(done)),
                        ("evidence", evidence),
                    ],
                )
            },
        );
        vec(criterion, 1..=self.items.clamp(1, 3))
            .prop_map(Value::List)
            .boxed()
    }

    /// Every editable key, with values that suit the status.
    pub fn goal(&self, form: Form, status: &'static str) -> Values {
        let null = || Just(Value::token("null")).boxed();
        let texts = || self.texts.clone();
        let blocker = object(
            Form::Blocker,
            vec![
                ("reason", texts()),
                ("attempts", self.list(1)),
                ("unblock_action", texts()),
            ],
        );
        let (criteria, blocker, stop_reason) = match status {
            "completed" => (self.criteria(Just(true)), null(), null()),
            "blocked" => (self.criteria(any::<bool>()), blocker, self.optional()),
            _ => (
                self.criteria(any::<bool>()),
                prop_oneof![blocker, null()].boxed(),
                self.optional(),
            ),
        };
        let members = vec![
            ("title", texts()),
            ("status", Just(Value::word(status)).boxed()),
            ("agent", self.optional()),
            ("run_id", self.optional()),
            ("stop_reason", stop_reason),
            ("objective", texts()),
            ("criteria", criteria),
            ("constraints", self.list(0)),
            ("progress", self.list(0)),
            ("next_action", texts()),
            ("blocker", blocker),
            ("extensions", self.extensions.clone()),
        ];
        object(form, members)
    }

    pub fn goal_in_any_status(&self, form: Form) -> Values {
        let filling = self.clone();
        select(STATUSES)
            .prop_flat_map(move |status| filling.goal(form, status))
            .boxed()
    }

    /// Entries with distinct ids, from so few that a later call meets some of them again.
    pub fn entries(&self, form: Form) -> Values {
        let kind = select(&["fact", "decision", "preference", "pitfall"][..]).prop_map(Value::word);
        let verified = prop_oneof![Just(Value::token("null")), time()];
        let members = vec![
            ("kind", kind.boxed()),
            ("text", self.texts.clone()),
            ("evidence", self.list(1)),
            ("valid_when", self.texts.clone()),
            ("verified", verified.boxed()),
        ];
        let ids = ["a", "b", "10", "2", "a-", "0--0", "constructor", "null"].map(str::to_owned);
        let ids = Just([&ids[..], &["z".repeat(80)]].concat()).prop_shuffle();
        (vec(object(form, members), 1..=3), ids)
            .prop_map(|(entries, ids)| {
                Value::List(
                    entries
                        .into_iter()
                        .zip(ids)
                        .map(|(entry, id)| entry.with("id", Value::word(&id)))
                        .collect(),
                )
            })
            .boxed()
    }

    pub fn memory(&self) -> Values {
        object(
            Form::Memory,
            vec![("entries", self.entries(Form::StoredEntry))],
        )
    }
}

fn object(form: Form, members: Vec<(&'static str, Values)>) -> Values {
    let (keys, values): (Vec<_>, Vec<_>) = members.into_iter().unzip();
    values
        .prop_map(move |values| Value::record(form, keys.iter().copied().zip(values)))
        .boxed()
}

/// The same records, with about half of their members left to the form.
pub(super) fn thinned(records: Values) -> Values {
    let thin = |(mut record, mut kept): (Value, u32)| {
        if let Value::Record(_, members) = &mut record {
            members.retain(|_| {
                kept = kept.rotate_right(1);
                kept % 2 == 1
            });
        }
        record
    };
    (records, any::<u32>()).prop_map(thin).boxed()
}

pub(super) fn map(
    keys: impl Strategy<Value = String> + 'static,
    values: impl Strategy<Value = Value> + 'static,
    size: std::ops::Range<usize>,
) -> Values {
    let distinct = |mut members: Members| {
        let mut keys = BTreeSet::new();
        members.retain(|(key, _)| keys.insert(key.clone()));
        Value::Map(members)
    };
    vec((keys, values), size).prop_map(distinct).boxed()
}

pub(super) fn holding(value: Value) -> Value {
    Value::Map(vec![("a".into(), value)])
}

pub(super) fn keyword() -> Values {
    select(&["null", "true", "false"][..])
        .prop_map(Value::token)
        .boxed()
}

/// `leaf` inside this many arrays and objects.
pub(super) fn nested(leaf: Values, levels: std::ops::RangeInclusive<usize>) -> Values {
    let wrap = |inner, in_list| {
        if in_list {
            Value::List(vec![inner])
        } else {
            holding(inner)
        }
    };
    (leaf, vec(any::<bool>(), levels))
        .prop_map(move |(leaf, kinds)| kinds.into_iter().fold(leaf, wrap))
        .boxed()
}

/// Any JSON value, with odd keys.
pub(super) fn structure() -> Values {
    let leaf = prop_oneof![
        keyword(),
        text::key().prop_map(Value::Text),
        prop_oneof![number::integer(), number::float()].prop_map(Value::Number),
        select(vec![Value::List(Vec::new()), Value::Map(Vec::new())]),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::List),
            map(text::key(), inner, 0..5)
        ]
    })
    .boxed()
}

pub(super) fn time() -> Values {
    let day = select(
        &[
            "0001-01-01",
            "0999-12-31",
            "1969-12-31",
            "2000-02-29",
            "2024-02-29",
            "2038-01-19",
            "9999-12-31",
        ][..],
    );
    let fraction = select(
        &[
            "", ".0", ".5", ".50", ".123", ".4999", ".000001", ".000000", ".999999",
        ][..],
    );
    (day, select(&["00:00:00", "23:59:59"][..]), fraction)
        .prop_map(|(day, clock, fraction)| Value::word(&format!("{day}T{clock}{fraction}Z")))
        .boxed()
}

/// Of any version.
pub(super) fn id() -> Values {
    let spell = |hex: String| {
        [
            &hex[..8],
            &hex[8..12],
            &hex[12..16],
            &hex[16..20],
            &hex[20..],
        ]
        .join("-")
    };
    any::<u128>()
        .prop_map(move |bits| Value::word(&spell(format!("{bits:032x}"))))
        .boxed()
}

pub(super) fn order() -> impl Strategy<Value = u8> {
    prop_oneof![Just(0), any::<u8>()]
}

pub(super) fn style() -> impl Strategy<Value = Style> {
    let spacing = select(
        &[
            Spacing::Canonical,
            Spacing::Tight,
            Spacing::Lines,
            Spacing::Loose,
        ][..],
    );
    let escapes = select(
        &[
            Escapes::Canonical,
            Escapes::Fewest,
            Escapes::Ascii,
            Escapes::All,
        ][..],
    );
    (spacing, escapes, order()).prop_map(|(spacing, escapes, order)| Style {
        spacing,
        escapes,
        order,
    })
}
