//! The input of the `differential` and `sequences` targets: any bytes, read as a list of frames.
//!
//! A frame is four header bytes, a payload, and a byte that UTF-8 never holds. An empty payload stands
//! for a valid one, so that a few random bytes already make a meaningful sequence.

use goal_spec::state::{Command, Entry, Files, legacy, record};

use super::disk::Entries;
use super::request::{Moment, Place, Request};
use super::values::{GOAL, LEGACY, NOTES};

const END: u8 = 0xf8;

/// The kinds of fault, modulo 8. Any other kind is no fault.
pub(super) const ERROR: u8 = 1;
pub(super) const KILL: u8 = 2;
pub(super) const LOCKED: u8 = 3;
pub(super) const RACE: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Slot {
    Current,
    Memory,
    Archive,
    /// The legacy backup of what `current.md` holds.
    Backup,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Run(Command),
    Put(Slot),
    PowerLoss,
}

#[rustfmt::skip]
const ACTIONS: [Action; 15] = {
    use {Action::*, Command::*};
    [
        Run(Read), Run(Memory), Run(History), Run(Previous), Run(Start), Run(New), Run(Checkpoint), Run(Clear),
        Run(Remember), Run(Migrate), Put(Slot::Current), Put(Slot::Memory), Put(Slot::Archive),
        Put(Slot::Backup), PowerLoss,
    ]
};

#[derive(Clone, Debug)]
pub(super) struct Frame {
    pub action: Action,
    /// Picks wrong guards, a clock that stands or steps back, or an entry that is no regular file.
    pub twist: u8,
    /// The kind of fault, and a number for it.
    pub fault: [u8; 2],
    pub payload: Vec<u8>,
}

/// The first byte picks the state directory.
pub(super) fn decode(data: &[u8]) -> (Place, Vec<Frame>) {
    let (first, rest) = data.split_first().unwrap_or((&0, &[]));
    let frame = |bytes: &[u8]| {
        let (&[action, twist, kind, number], payload) = bytes.split_first_chunk()?;
        let action = ACTIONS[usize::from(action) % ACTIONS.len()];
        Some(Frame {
            action,
            twist,
            fault: [kind, number],
            payload: payload.to_vec(),
        })
    };
    (
        Place::ALL[usize::from(*first) % Place::ALL.len()],
        rest.split(|byte| *byte == END).filter_map(frame).collect(),
    )
}

pub(super) fn encode(place: u8, frames: &[Frame]) -> Vec<u8> {
    let mut data = vec![place];
    for Frame {
        action,
        twist,
        fault,
        payload,
    } in frames
    {
        let action = (0..)
            .zip(ACTIONS)
            .find(|(_, known)| known == action)
            .map_or(0, |(byte, _)| byte);
        data.extend(
            [action, *twist]
                .iter()
                .chain(fault)
                .chain(payload)
                .filter(|byte| **byte != END),
        );
        data.push(END);
    }
    data
}

impl Frame {
    pub fn plain(action: Action, payload: &[u8]) -> Self {
        Self {
            action,
            twist: 0,
            fault: [0, 0],
            payload: payload.to_vec(),
        }
    }

    pub fn random(random: &mut fastrand::Rng) -> Self {
        let action = ACTIONS[random.usize(..ACTIONS.len())];
        let twist = if random.u8(..4) == 0 {
            random.u8(..END)
        } else {
            0
        };
        Self {
            action,
            twist,
            fault: [random.u8(..=RACE + 1), random.u8(..24)],
            payload: Vec::new(),
        }
    }

    /// The request of the frame that is `number`th in its script.
    pub fn request(
        &self,
        command: Command,
        place: Place,
        number: u64,
        files: &Entries,
    ) -> Request<'_> {
        let input = match command {
            _ if !self.payload.is_empty() => &self.payload,
            Command::Remember => NOTES.as_bytes(),
            _ => GOAL.as_bytes(),
        };
        let mut request = Request::new(command, place, input).informed(files);
        request.moment = Moment {
            seconds: 100 + number - u64::from(self.twist >> 6),
            id_seed: number,
        };
        match self.twist % 16 {
            1 => request.guard = None,
            2 => request.revision = None,
            3 => (request.guard, request.revision) = (None, None),
            4 => request.revision = Some("1".to_owned()),
            5 => request.revision = Some("-1".to_owned()),
            6 => {
                request.revision = request
                    .revision
                    .map(|digits| format!("+0{}", digits.trim_start_matches('-')))
            }
            7 => {
                request.guard = Some(
                    Moment {
                        seconds: 0,
                        id_seed: number / 2,
                    }
                    .fresh()
                    .id,
                )
            }
            _ => {}
        }
        request
    }

    pub fn put(&self, slot: Slot, place: Place, start: &mut Files) {
        let current = place.bytes(&start.entries, "current.md");
        let bytes = match slot {
            _ if !self.payload.is_empty() => &self.payload,
            Slot::Current => LEGACY.as_bytes(),
            _ => current,
        };
        let name = match slot {
            Slot::Current => "current.md".to_owned(),
            Slot::Memory => "memory.md".to_owned(),
            Slot::Backup => format!("history/legacy-{}.md", legacy::sha256(current)),
            Slot::Archive => {
                let named_after = if self.twist % 16 == 1 { current } else { bytes };
                let values = record::values(named_after).ok();
                let id = values.as_ref().and_then(|values| values["id"].as_str());
                format!(
                    "history/{}.md",
                    id.filter(|id| !id.contains('/')).unwrap_or("misnamed")
                )
            }
        };
        let entry = if self.twist % 16 == 2 {
            Entry::Special
        } else {
            Entry::file(bytes)
        };
        start.put(&place.path(&name), entry);
    }
}
