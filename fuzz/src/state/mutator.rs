//! Changes the values inside a document, then writes its body and counts afresh. Changing bytes alone
//! almost always sets a record's two halves apart, and so never gets past the first check.

use fastrand::Rng;
use goal_spec::state::{Json, record};

use super::script::{self, Frame};
use super::values;

/// libFuzzer's own mutation: of the first `size` bytes, to at most `limit`, giving the new size.
type ByteMutation = fn(data: &mut [u8], size: usize, limit: usize) -> usize;

pub struct Mutator {
    random: Rng,
    bytes: ByteMutation,
}

impl Mutator {
    pub fn new(seed: u32, bytes: ByteMutation) -> Self {
        Self {
            random: Rng::with_seed(seed.into()),
            bytes,
        }
    }

    /// Adapts one of the mutations below to libFuzzer's buffer.
    pub fn in_place(
        mut self,
        data: &mut [u8],
        size: usize,
        limit: usize,
        mutation: fn(&mut Self, &[u8]) -> Vec<u8>,
    ) -> usize {
        let mutated = mutation(&mut self, &data[..size]);
        if mutated.len() > limit {
            return (self.bytes)(data, size, limit);
        }
        data[..mutated.len()].copy_from_slice(&mutated);
        mutated.len()
    }

    /// Mutates a record, a JSON input or a legacy document.
    pub fn document(&mut self, document: &[u8]) -> Vec<u8> {
        if self.random.u8(..8) == 0 {
            return self.raw(document);
        }
        match (record::values(document), Json::parse(document)) {
            (Ok(mut values), _) => {
                self.somewhere_in(&mut values);
                if self.random.u8(..8) > 0 {
                    recount(&mut values);
                }
                record::encode(&values).into_bytes()
            }
            (_, Ok(mut input)) => {
                self.somewhere_in(&mut input);
                input.to_string().into_bytes()
            }
            _ => self.raw(document),
        }
    }

    /// Mutates the payload of one frame of a script, or now and then a header.
    pub fn payloads(&mut self, data: &[u8]) -> Vec<u8> {
        self.frames(data, 1)
    }

    /// Mostly adds, drops and replaces frames.
    pub fn script(&mut self, data: &[u8]) -> Vec<u8> {
        self.frames(data, 8)
    }

    fn frames(&mut self, data: &[u8], restructure_in_ten: u8) -> Vec<u8> {
        let (_, mut frames) = script::decode(data);
        let mut place = data.first().copied().unwrap_or_default();
        let fresh = Frame::random(&mut self.random);
        let filled: Vec<_> = (0..frames.len())
            .filter(|&index| !frames[index].payload.is_empty())
            .collect();
        let at = self.random.usize(..=frames.len());
        match self
            .random
            .choice(filled)
            .filter(|_| self.random.u8(..10) >= restructure_in_ten)
        {
            Some(index) => frames[index].payload = self.document(&frames[index].payload),
            None => match (self.random.u8(..16), frames.get_mut(at)) {
                (0, _) => place = self.random.u8(..3),
                (1..4, Some(_)) => drop(frames.remove(at)),
                (4..8, Some(frame)) => frame.fault = fresh.fault,
                (8, Some(frame)) => frame.action = fresh.action,
                (9, Some(frame)) => frame.twist = fresh.twist,
                _ => frames.insert(at, fresh),
            },
        }
        script::encode(place, &frames)
    }

    fn raw(&self, bytes: &[u8]) -> Vec<u8> {
        let mut buffer = [bytes, &[0; 64]].concat();
        let limit = buffer.len();
        let size = (self.bytes)(&mut buffer, bytes.len(), limit);
        buffer.truncate(size);
        buffer
    }

    fn somewhere_in(&mut self, value: &mut Json) {
        let child = match value {
            _ if self.random.u8(..6) == 0 => None,
            Json::Array(items) => self.random.choice(items.iter_mut()),
            Json::Object(members) => self.random.choice(members.values_mut()),
            _ => None,
        };
        match child {
            Some(child) => self.somewhere_in(child),
            None => self.change(value),
        }
    }

    fn change(&mut self, value: &mut Json) {
        let choice = self.random.u8(..8);
        let random = &mut self.random;
        match (choice, &mut *value) {
            (1.., Json::Bool(truth)) => *truth = !*truth,
            (1.., Json::Integer(_)) => *value = values::integer(random),
            (1.., Json::Float(_)) => *value = values::float(random),
            (1..4, Json::String(text)) if text.ends_with('Z') => *text = values::time(random),
            (1, Json::String(text)) => *text = values::string(random),
            (2..4, Json::String(text)) => text.insert_str(
                text.floor_char_boundary(random.usize(..=text.len())),
                &values::string(random),
            ),
            (4.., Json::String(text)) => {
                *text = String::from_utf8_lossy(&self.raw(text.as_bytes())).into_owned()
            }
            (1..3, Json::Array(items)) if !items.is_empty() => {
                drop(items.remove(random.usize(..items.len())))
            }
            (3..6, Json::Array(items)) if !items.is_empty() => {
                items.push(items[random.usize(..items.len())].clone())
            }
            (1.., Json::Array(items)) => items.push(values::any(random)),
            (1, Json::Object(members)) if !members.is_empty() => {
                drop(members.shift_remove_index(random.usize(..members.len())))
            }
            (2..4, Json::Object(members)) if !members.is_empty() => {
                members.swap_indices(0, random.usize(..members.len()))
            }
            (1.., Json::Object(members)) => {
                drop(members.insert(values::key(random), values::any(random)))
            }
            _ => *value = values::any(random),
        }
    }
}

/// Brings a goal's derived values into line with the others.
fn recount(record: &mut Json) {
    if record.get("criteria_total").is_some() {
        let criteria = record["criteria"].items();
        let done = criteria
            .iter()
            .filter(|criterion| criterion["done"] == Json::Bool(true))
            .count();
        record.set("criteria_total", criteria.len());
        record.set("criteria_done", done);
        if (record["status"] == *"completed") == record["finished"].is_null() {
            let finished = if record["finished"].is_null() {
                record["updated"].clone()
            } else {
                Json::Null
            };
            record.set("finished", finished);
        }
    }
}
