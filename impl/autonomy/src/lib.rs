//! The autonomy contract as a pure state machine: no clock, no disk, no sockets.
//!
//! [`Machine::decide`] answers a request and describes its effect as a [`Change`]. The host makes the change
//! durable, hands it to [`Machine::apply`], and only then sends the answer. A change that cannot be stored is
//! dropped, and the machine is as it was.
//!
//! ```
//! use goal_autonomy::{Machine, Request, Role, StateFile};
//! use serde_json::json;
//!
//! let now = "2026-08-25T10:00:00Z".parse()?;
//! let mut machine = Machine::restore(Ok(StateFile::default()), [])?;
//!
//! let params = json!({"conversation": "main", "objective": "Ship it"});
//! let (_, change) = machine.decide(&Request::new(Role::Owner, "set_goal", params)?, now)?;
//! machine.apply(change);
//!
//! let (turn, _) = machine.decide(&Request::new(Role::Agent, "next_turn", json!({}))?, now)?;
//! assert_eq!(turn["objective"], "Ship it");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod envelope;
mod fields;
mod goal;
mod id;
mod machine;
mod prompt;
mod refusal;
mod request;
mod state_file;
mod strict_json;
mod time;

pub use envelope::{Envelope, MAX_REQUEST_BYTES, reply_line};
pub use machine::{Change, DamagedRecord, Event, Machine, Record};
pub use refusal::{Code, Refusal};
pub use request::{HostRequest, Request, Role};
pub use state_file::{Damage, StateFile};
pub use time::{InvalidTime, Time};
