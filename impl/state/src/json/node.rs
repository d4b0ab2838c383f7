//! Reads typed values out of checked JSON text.

use jiter::{Jiter, Peek};

use crate::error::{Expected, Flaw, Problem};

/// One whole value, checked and in the contract's spelling.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a>(pub(super) &'a str);

pub(crate) trait Decode: Sized {
    fn decode(node: Node) -> Result<Self, Flaw>;
}

impl<'a> Node<'a> {
    pub(crate) fn spelled(self) -> &'a str {
        self.0
    }

    pub(crate) fn is_not(self, expected: Expected) -> Flaw {
        Problem::Unexpected {
            expected,
            found: self.0.into(),
        }
        .into()
    }

    /// Reads a string that `parse` accepts.
    pub(crate) fn string<T>(
        self,
        expected: Expected,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, Flaw> {
        self.parser()
            .next_str()
            .ok()
            .and_then(parse)
            .ok_or_else(|| self.is_not(expected))
    }

    pub(crate) fn each_member(
        self,
        mut visit: impl FnMut(&str, Node<'a>) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        let mut parser = self.parser();
        let mut key = String::new();
        let mut next = parser
            .next_object()
            .map_err(|_| self.is_not(Expected::Object))?;
        while let Some(found) = next {
            found.clone_into(&mut key);
            let peek = parser.peek()?;
            visit(&key, self.child(&mut parser, peek)?)?;
            next = parser.next_key()?;
        }
        Ok(())
    }

    /// Splits an object that has no other keys than `keys`.
    pub(crate) fn fields<const N: usize>(
        self,
        keys: &'static [&str; N],
    ) -> Result<[Field<'a>; N], Flaw> {
        let mut fields = Fields::new(keys);
        self.each_member(|key, value| Ok(fields.set(key, value)?))?;
        Ok(fields.finish())
    }

    fn parser(self) -> Jiter<'a> {
        Jiter::new(self.0.as_bytes())
    }

    fn child(self, parser: &mut Jiter, peek: Peek) -> Result<Node<'a>, Flaw> {
        let start = parser.current_index();
        parser.known_skip(peek)?;
        Ok(Node(&self.0[start..parser.current_index()]))
    }
}

/// Whether two values in the contract's spelling differ at most in the order of their keys.
pub(crate) fn same_values(first: &str, second: &str) -> bool {
    first == second
        || matches!((sorted(Node(first)), sorted(Node(second))), (Ok(a), Ok(b)) if a == b)
}

/// A text that is the same for every order of a value's keys.
fn sorted(node: Node) -> Result<String, Flaw> {
    struct Sorted(String);
    impl Decode for Sorted {
        fn decode(node: Node) -> Result<Self, Flaw> {
            sorted(node).map(Self)
        }
    }

    if node.0.starts_with('[') {
        let items: Vec<_> = Vec::decode(node)?
            .into_iter()
            .map(|Sorted(item)| item)
            .collect();
        return Ok(format!("[{}]", items.join(",")));
    }
    if !node.0.starts_with('{') {
        return Ok(node.0.to_owned());
    }
    let mut members = Vec::new();
    node.each_member(|key, value| {
        members.push(format!("{key:?}:{}", sorted(value)?));
        Ok(())
    })?;
    members.sort_unstable();
    Ok(format!("{{{}}}", members.join(",")))
}

/// A known key, and its value if it was given.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    key: &'static str,
    value: Option<Node<'a>>,
}

impl<'a> Field<'a> {
    pub(crate) fn node(self) -> Result<Node<'a>, Flaw> {
        self.value.ok_or_else(|| self.flaw(Problem::Missing))
    }

    pub(crate) fn required<T: Decode>(self) -> Result<T, Flaw> {
        T::decode(self.node()?).map_err(|flaw| flaw.under(self.key))
    }

    pub(crate) fn optional<T: Decode>(self) -> Result<Option<T>, Flaw> {
        self.value.map(|_| self.required()).transpose()
    }

    pub(crate) fn flaw(self, problem: Problem) -> Flaw {
        Flaw::from(problem).under(self.key)
    }
}

/// Sorts members into the places of a fixed set of keys.
pub(crate) struct Fields<'a, const N: usize> {
    keys: &'static [&'static str; N],
    fields: [Field<'a>; N],
}

impl<'a, const N: usize> Fields<'a, N> {
    pub(crate) fn new(keys: &'static [&str; N]) -> Self {
        Self {
            keys,
            fields: keys.map(|key| Field { key, value: None }),
        }
    }

    pub(crate) fn set(&mut self, key: &str, value: Node<'a>) -> Result<(), Problem> {
        let Some(field) = self.fields.iter_mut().find(|field| field.key == key) else {
            return Err(Problem::UnknownKey {
                key: key.into(),
                known: self.keys,
            });
        };
        match field.value.replace(value) {
            Some(_) => Err(Problem::DuplicateKey(key.into())),
            None => Ok(()),
        }
    }

    pub(crate) fn finish(self) -> [Field<'a>; N] {
        self.fields
    }
}

impl Decode for bool {
    fn decode(node: Node) -> Result<Self, Flaw> {
        node.0.parse().map_err(|_| node.is_not(Expected::Boolean))
    }
}

impl Decode for usize {
    fn decode(node: Node) -> Result<Self, Flaw> {
        node.0.parse().map_err(|_| node.is_not(Expected::Count))
    }
}

impl<T: Decode> Decode for Option<T> {
    fn decode(node: Node) -> Result<Self, Flaw> {
        if node.0 == "null" {
            Ok(None)
        } else {
            T::decode(node).map(Some)
        }
    }
}

impl<T: Decode> Decode for Vec<T> {
    fn decode(node: Node) -> Result<Self, Flaw> {
        let mut parser = node.parser();
        let mut items = Vec::new();
        let mut next = parser
            .next_array()
            .map_err(|_| node.is_not(Expected::Array))?;
        while let Some(peek) = next {
            let item =
                T::decode(node.child(&mut parser, peek)?).map_err(|flaw| flaw.at(items.len()))?;
            items.push(item);
            next = parser.array_step()?;
        }
        Ok(items)
    }
}
