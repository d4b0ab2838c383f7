//! The memory record and its entries.

use std::collections::{BTreeMap, BTreeSet};

use super::body;
use super::file::{Frontmatter, Record};
use super::time::Time;
use super::values::{GoalId, NonEmpty, Revision, Text, string_value, words};
use crate::error::{Expected, Flaw, Problem};
use crate::json::{Decode, Encode, Field, Members, Node};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EntryId(Box<str>);

impl EntryId {
    fn parse(text: &str) -> Option<Self> {
        let valid = (1..=80).contains(&text.len())
            && !text.starts_with('-')
            && text
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        valid.then(|| Self(text.into()))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

string_value!(EntryId, Expected::EntryId);

words!(NoteKind { Fact = "fact", Decision = "decision", Preference = "preference", Pitfall = "pitfall" });

/// The part of an entry that the caller gives.
pub(super) struct Note {
    pub(super) id: EntryId,
    kind: NoteKind,
    pub(super) text: Text,
    pub(super) evidence: NonEmpty<Text>,
    pub(super) valid_when: Text,
    verified: Option<Time>,
}

impl Note {
    fn from_fields(
        [id, kind, text, evidence, valid_when, verified]: [Field; 6],
    ) -> Result<Self, Flaw> {
        Ok(Self {
            id: id.required()?,
            kind: kind.required()?,
            text: text.required()?,
            evidence: evidence.required()?,
            valid_when: valid_when.required()?,
            verified: verified.required()?,
        })
    }
}

impl Decode for Note {
    fn decode(node: Node) -> Result<Self, Flaw> {
        Self::from_fields(node.fields(&[
            "id",
            "kind",
            "text",
            "evidence",
            "valid_when",
            "verified",
        ])?)
    }
}

fn distinct<'a>(notes: impl Iterator<Item = &'a Note>) -> Result<(), Flaw> {
    let mut seen = BTreeSet::new();
    match notes.enumerate().find(|(_, note)| !seen.insert(&note.id)) {
        Some((index, note)) => Err(Flaw::from(Problem::RepeatedId(note.id.as_str().into()))
            .under("id")
            .at(index)),
        None => Ok(()),
    }
}

/// The input of `remember`: one note or more, with distinct ids.
pub(crate) struct Notes(Vec<Note>);

impl Decode for Notes {
    fn decode(node: Node) -> Result<Self, Flaw> {
        let notes = NonEmpty::decode(node)?.into_vec();
        distinct(notes.iter())?;
        Ok(Self(notes))
    }
}

pub(super) struct Entry {
    pub(super) note: Note,
    pub(super) source_goal_id: GoalId,
    recorded: Time,
}

impl Decode for Entry {
    fn decode(node: Node) -> Result<Self, Flaw> {
        let keys = &[
            "id",
            "kind",
            "text",
            "evidence",
            "valid_when",
            "verified",
            "source_goal_id",
            "recorded",
        ];
        let [note @ .., source, recorded] = node.fields(keys)?;
        Ok(Self {
            note: Note::from_fields(note)?,
            source_goal_id: source.required()?,
            recorded: recorded.required()?,
        })
    }
}

impl Encode for Entry {
    fn encode(&self, out: &mut String) {
        Members::object(out, |members| {
            members.put("id", &self.note.id);
            members.put("kind", &self.note.kind);
            members.put("text", &self.note.text);
            members.put("evidence", &self.note.evidence);
            members.put("valid_when", &self.note.valid_when);
            members.put("verified", &self.note.verified);
            members.put("source_goal_id", &self.source_goal_id);
            members.put("recorded", &self.recorded);
        });
    }
}

/// Entries with distinct ids.
#[derive(Default)]
pub(crate) struct Entries(Vec<Entry>);

impl Entries {
    /// Replaces each known id where it stands, and appends the others.
    pub(crate) fn merge(self, notes: Notes, source: &GoalId, now: &Time) -> Self {
        let mut entries = self.0;
        let places: BTreeMap<_, _> = entries
            .iter()
            .map(|entry| entry.note.id.clone())
            .zip(0..)
            .collect();
        for note in notes.0 {
            let entry = Entry {
                note,
                source_goal_id: source.clone(),
                recorded: now.clone(),
            };
            match places.get(&entry.note.id) {
                Some(&place) => entries[place] = entry,
                None => entries.push(entry),
            }
        }
        Self(entries)
    }
}

impl Decode for Entries {
    fn decode(node: Node) -> Result<Self, Flaw> {
        let entries = Vec::<Entry>::decode(node)?;
        distinct(entries.iter().map(|entry| &entry.note))?;
        Ok(Self(entries))
    }
}

pub(crate) struct Memory {
    pub(crate) revision: Revision,
    pub(crate) workspace: String,
    pub(crate) updated: Time,
    pub(crate) entries: Entries,
}

impl Record for Memory {
    const KIND: &str = "memory";

    fn from_frontmatter(frontmatter: &mut Frontmatter) -> Result<Self, Flaw> {
        let keys = &[
            "schema_version",
            "kind",
            "revision",
            "workspace",
            "updated",
            "entries",
        ];
        let [_, _, revision, _, updated, entries] = frontmatter.fields(Self::KIND, keys)?;
        Ok(Self {
            revision: revision.required()?,
            workspace: frontmatter.workspace().to_owned(),
            updated: updated.required()?,
            entries: entries.required()?,
        })
    }

    fn members(&self, members: &mut Members) {
        members.put("revision", &self.revision);
        members.put("workspace", self.workspace.as_str());
        members.put("updated", &self.updated);
        members.put("entries", &self.entries.0);
    }

    fn body(&self, out: &mut String) {
        body::memory(&self.entries.0, out);
    }
}
