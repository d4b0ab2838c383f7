//! How long to wait for the children that outlive a command.
//!
//! Such a child may be relaying the answer, as `tee` does, or be a daemon that will never say a word. Only
//! waiting tells them apart, so the first few runs find out for all the others.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

const LONG: Duration = Duration::from_secs(1);
const SHORT: Duration = Duration::from_millis(10);
const WAITS_IN_VAIN: u32 = 3;

#[derive(Default)]
pub(super) struct Linger {
    in_vain: AtomicU32,
    paid_off: AtomicBool,
}

impl Linger {
    /// How long the children may stay silent. It is always long while there is no answer at all.
    pub fn limit(&self, has_answer: bool) -> Duration {
        if has_answer && !self.paid_off.load(Relaxed) && self.in_vain.load(Relaxed) >= WAITS_IN_VAIN
        {
            SHORT
        } else {
            LONG
        }
    }

    /// After what looked like the whole answer and this much silence, a child printed or called again.
    pub fn note_more_after(&self, silence: Duration) {
        if silence > SHORT {
            self.paid_off.store(true, Relaxed);
        }
    }

    /// The command is over, after this much silence.
    pub fn note_end_after(&self, silence: Duration) {
        if silence > SHORT * 10 {
            self.in_vain.fetch_add(1, Relaxed);
        }
    }
}
