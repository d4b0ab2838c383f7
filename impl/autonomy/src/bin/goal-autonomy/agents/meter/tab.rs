//! The model calls of one turn: which are let through, what they cost, and how they went.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::trouble::Trouble;
use crate::agents::link::{self, Offer};
use crate::state_dir::StateDir;

/// The greatest count that the service takes.
const MAX_TOKENS: u64 = (1 << 53) - 1;

/// An agent may get two refusals while it renews its token. After a third its sign-in has failed.
const SIGN_IN_ATTEMPTS: usize = 3;

/// A call's claim to stand for its turn. Side calls, such as for a title, rank below the main loop's.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) struct Rank {
    is_of_main_loop: bool,
    number: u64,
}

#[derive(Clone, Default)]
pub struct Tally {
    pub calls: u64,
    pub tokens: u64,
    /// What the calls under way have used so far.
    under_way: u64,
    /// Whether a call was turned away because the turn may not proceed.
    pub refused: bool,
    /// That of the last call of the main loop.
    pub trouble: Option<Trouble>,
    rank: Rank,
    /// The calls, by number, that were refused for their sign-in since the last that was not.
    failed_sign_ins: BTreeSet<u64>,
}

pub struct Tab {
    dir: StateDir,
    conversation: String,
    turn: String,
    /// It changes with every sign of life from the provider, too.
    pub tally: watch::Sender<Tally>,
    /// Held while a call is charged, so that the next one is judged with that charge.
    charging: Mutex<()>,
    /// The calls under way, until they are charged. Once it is closed, no more are let through.
    pub(super) calls: TaskTracker,
    pub(super) cut: CancellationToken,
}

#[derive(Deserialize)]
struct Step {
    proceed: bool,
}

impl Tally {
    fn replace_under_way(&mut self, before: u64, now: u64) {
        self.under_way = self.under_way.saturating_sub(before).saturating_add(now);
    }

    pub fn sign_in_has_failed(&self) -> bool {
        self.failed_sign_ins.len() >= SIGN_IN_ATTEMPTS
            && matches!(self.trouble, Some(Trouble::SignIn(_)))
    }
}

impl Tab {
    pub fn new(dir: &StateDir, offer: &Offer) -> Arc<Self> {
        Arc::new(Self {
            dir: dir.clone(),
            conversation: offer.conversation.clone(),
            turn: offer.turn.clone(),
            tally: watch::Sender::default(),
            charging: Mutex::new(()),
            calls: TaskTracker::new(),
            cut: CancellationToken::new(),
        })
    }

    /// Lets no more calls through.
    pub fn close(&self) {
        self.calls.close();
    }

    /// Ends the calls under way as well.
    pub fn cut_off(&self) {
        self.close();
        self.cut.cancel();
    }

    pub fn has_calls_under_way(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Resolves once the tab is closed and every call is charged.
    pub async fn settled(&self) {
        self.calls.wait().await;
    }

    /// Asks the service whether the turn may make another call.
    pub(super) async fn admit(&self) -> bool {
        drop(self.charging.lock().await);
        let proceed = self.step(0, None).await.is_ok_and(|step| step.proceed);
        self.tally.send_modify(|tally| tally.refused |= !proceed);
        proceed && !self.calls.is_closed()
    }

    pub(super) fn begin_call(&self, is_of_main_loop: bool) -> Rank {
        self.tally.send_modify(|tally| tally.calls += 1);
        let number = self.tally.borrow().calls;
        Rank {
            is_of_main_loop,
            number,
        }
    }

    /// A call may be judged twice: by its status, and then by its whole answer.
    pub(super) fn judge(&self, rank: Rank, trouble: Option<Trouble>) {
        self.tally.send_modify(|tally| {
            if let Some(Trouble::SignIn(_)) = trouble {
                tally.failed_sign_ins.insert(rank.number);
            } else {
                tally.failed_sign_ins.clear();
            }
            if rank >= tally.rank {
                (tally.rank, tally.trouble) = (rank, trouble);
            }
        });
    }

    /// Notes that a call under way has used `now`, where `before` was noted. The future puts that on disk, so that
    /// the service can charge it if the driver is killed.
    pub(super) fn note(&self, before: u64, now: u64) -> impl Future<Output = ()> {
        self.tally
            .send_modify(|tally| tally.replace_under_way(before, now));
        async {
            let _charging = self.charging.lock().await;
            // If the service is gone, the call is about to be cut off and charged.
            let _ = self.step(0, Some(self.known())).await;
        }
    }

    /// Charges tokens in place of those that were `noted`. Returns once they are on disk, even if the service has to
    /// come back for that.
    pub async fn charge(&self, tokens: u64, noted: u64) {
        let tokens = tokens.min(MAX_TOKENS);
        if tokens == 0 && noted == 0 {
            return;
        }
        let _charging = self.charging.lock().await;
        self.tally.send_modify(|tally| {
            tally.replace_under_way(noted, 0);
            tally.tokens = tally.tokens.saturating_add(tokens);
        });
        if self.step(tokens, Some(self.known())).await.is_err() {
            // The step may have been stored all the same, so this gives the turn's total.
            let total = self.tally.borrow().tokens.min(MAX_TOKENS);
            let params =
                json!({"conversation": self.conversation, "turn": self.turn, "tokens": total});
            link::insist(&self.dir, "charge_turn", params).await;
        }
    }

    fn known(&self) -> u64 {
        let tally = self.tally.borrow();
        tally.tokens.saturating_add(tally.under_way).min(MAX_TOKENS)
    }

    async fn step(&self, tokens: u64, known: Option<u64>) -> anyhow::Result<Step> {
        let params = json!({"turn": self.turn, "tokens": tokens, "knownTokens": known, "acceptMessages": false});
        link::call(&self.dir, "step", params).await
    }
}
