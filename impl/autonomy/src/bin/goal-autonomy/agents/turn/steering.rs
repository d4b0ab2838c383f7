//! What the owner does to a running turn: messages for it, and orders to end it.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::{Notify, watch};

use crate::agents::Setup;
use crate::agents::acp::{Session, Steered};
use crate::agents::link::{self, Interruption, Watched};
use crate::client::FOREVER_MS;

/// Passes on each order to end the turn. The end of the service, or of the driver, counts as a stop.
pub async fn watch(setup: Arc<Setup>, turn: String, orders: watch::Sender<Option<Interruption>>) {
    let watching = async {
        let (mut after, mut known) = (None, None);
        loop {
            let params =
                json!({"turn": turn, "after": after, "cause": known, "waitMs": FOREVER_MS});
            let Ok(mut seen) = link::call::<Watched>(&setup.dir, "watch_turn", params).await else {
                return;
            };
            after = seen.messages.pop().map(|last| last.message).or(after);
            known = seen.cause;
            if known.is_some() {
                orders.send_replace(known);
            }
        }
    };
    setup.ending.run_until_cancelled(watching).await;
    orders.send_replace(Some(Interruption::Stopped));
}

/// Steers messages into the prompt until it ends. Returns whether the agent is still in hand.
///
/// A message is taken from the service only once the agent has it. The first one that the agent does not take
/// ends the steering, so that it and those behind it become turns in the order sent.
pub async fn steer(setup: &Setup, turn: &str, session: &Session, prompt_ended: &Notify) -> bool {
    if !session.can_steer {
        return true;
    }
    loop {
        let params = json!({"turn": turn, "waitMs": FOREVER_MS});
        let seen = tokio::select! {
            biased;
            () = prompt_ended.notified() => return true,
            seen = link::call::<Watched>(&setup.dir, "watch_turn", params) => seen,
        };
        let Ok(Watched {
            cause: None,
            messages,
            ..
        }) = seen
        else {
            return true;
        };
        let Some(next) = messages.first() else {
            return true;
        };
        match session.steer(&next.text).await {
            Steered::Injected => {
                let params = json!({"turn": turn, "message": next.message});
                if link::tell(&setup.dir, "take_message", params)
                    .await
                    .is_err()
                {
                    return true;
                }
            }
            Steered::NotTaken => return true,
            Steered::OutOfHand => return false,
        }
    }
}
