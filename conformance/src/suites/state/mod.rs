//! What the state suite's groups share: a sandbox under the model's eye, and ready-made starting states.

pub(crate) mod faults;
pub(crate) mod generators;
pub(crate) mod golden;
mod in_world;
pub(crate) mod inspect;
mod large;
pub(crate) mod limits;
pub(crate) mod lock;
pub(crate) mod recovery;
mod runtime;
pub(crate) mod scale;
pub(crate) mod scenes;
mod session;
pub(crate) mod surroundings;
pub(crate) mod trial;
pub(crate) mod worlds;
mod wrapped;

pub(crate) use session::{Judged, Session, ending, finding, process_call, tree_of};
