//! A conversation's status in a few lines: what happened, what was spent, why it stopped and what to type next.

use serde::Deserialize;

use super::describe::{self, BYPASSED};
use crate::state_dir::StateDir;
use crate::terminal::inert;

/// The result of `status`. The command of that name adds the conversation and its activity.
#[derive(Deserialize)]
pub struct Status {
    conversation: Option<String>,
    enabled: bool,
    error: Option<String>,
    goal: Option<Goal>,
    wake: Option<Wake>,
    #[serde(default)]
    activity: Activity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Goal {
    objective: String,
    status: String,
    token_budget: Option<u64>,
    tokens_used: u64,
}

#[derive(Deserialize)]
struct Wake {
    at: String,
    reason: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Activity {
    pub project: Option<String>,
    driver: bool,
    pub bypasses_meter: bool,
    pub turn: Option<String>,
    pub origin: String,
    permissions: Vec<Permission>,
    pub waiting_messages: u64,
    messages_retry_at: Option<String>,
    messages_held_by: Option<String>,
    goal_cause: Option<String>,
    goal_rests: bool,
    goal_retry_at: Option<String>,
    wake_retry_at: Option<String>,
    wake_held_by: Option<String>,
    tally: Option<Tally>,
    last_turn: Option<LastTurn>,
    pub last_seq: u64,
    damage: Option<String>,
}

#[derive(Deserialize)]
struct Permission {
    permission: String,
    action: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tally {
    since: String,
    ok: u64,
    idle: u64,
    failed: u64,
    tokens: u64,
    unanswered_permissions: u64,
}

#[derive(Deserialize)]
struct LastTurn {
    turn: String,
    at: String,
    outcome: String,
    cause: Option<String>,
    error: Option<String>,
    reply: Option<String>,
}

/// The text after `before`, or nothing if there is none.
fn clause(before: &str, text: Option<impl AsRef<str>>) -> String {
    text.map(|text| format!("{before}{}", text.as_ref()))
        .unwrap_or_default()
}

/// Why something waits, if it does.
fn delay(held_by: Option<&str>, retry_at: Option<&String>) -> String {
    let why = match held_by {
        Some("failures") => "held: every attempt failed".into(),
        Some("budget") => "held: the goal's budget is spent".into(),
        Some("owner") => "held: the goal is paused".into(),
        Some(cause) => format!("held: {}", describe::cause(cause)),
        None => clause("next try at ", retry_at),
    };
    if why.is_empty() {
        why
    } else {
        format!(" ({why})")
    }
}

impl Goal {
    fn is_spent(&self) -> bool {
        self.token_budget
            .is_some_and(|budget| self.tokens_used >= budget)
    }
}

impl Status {
    pub fn describe(&self, dir: &StateDir) -> String {
        let activity = &self.activity;
        let mut lines = Vec::new();
        let mut line = |label: &str, text: &str| lines.push(format!("{label:<13}{}", inert(text)));
        if let Some(name) = &self.conversation {
            line("conversation", name);
        }
        line("autonomy", if self.enabled { "on" } else { "off" });
        if let Some(error) = &self.error {
            line(
                "error",
                &format!("{error}{}", clause(": ", activity.damage.as_ref())),
            );
        }
        line(
            "goal",
            self.goal.as_ref().map_or("none", |goal| &goal.objective),
        );
        if let Some(goal) = &self.goal {
            line("status", &format!("{}{}", goal.status, self.why()));
            let budget = goal.token_budget.map(|budget| budget.to_string());
            line(
                "tokens",
                &format!("{}{}", goal.tokens_used, clause(" of ", budget)),
            );
            if goal.token_budget.is_some() && activity.bypasses_meter {
                line("warning", BYPASSED);
            }
        }
        let wake = self.wake.as_ref().map(|wake| {
            let delay = delay(
                activity.wake_held_by.as_deref(),
                activity.wake_retry_at.as_ref(),
            );
            format!("{}{delay}: {}", wake.at, wake.reason)
        });
        line("wake", wake.as_deref().unwrap_or("none"));
        activity.describe(&mut line);
        if self.conversation.is_some()
            && let Some(advice) = self.advice(dir)
        {
            line("next", &advice);
        }
        lines.join("\n")
    }

    /// Why the goal has its status.
    fn why(&self) -> String {
        let activity = &self.activity;
        match activity.goal_cause.as_deref() {
            _ if activity.goal_rests => ", resting until the wake or a message".into(),
            _ if activity.goal_retry_at.is_some() => {
                clause(", next try at ", activity.goal_retry_at.as_ref())
            }
            None | Some("owner") => String::new(),
            Some("agent") => ": so the agent says".into(),
            Some("budget") => ": the budget is spent".into(),
            Some(cause) => format!(": {}", describe::cause(cause)),
        }
    }

    /// What to type so that work goes on, if it will not by itself.
    fn advice(&self, dir: &StateDir) -> Option<String> {
        let (activity, goal) = (&self.activity, self.goal.as_ref());
        let program = program(dir, self.conversation.as_deref()?);
        let status = goal.map_or("", |goal| &goal.status);
        let held = activity.wake_held_by.is_some()
            || (activity.messages_held_by.is_some() && activity.waiting_messages > 0);
        let has_work = status == "active" || self.wake.is_some() || activity.waiting_messages > 0;
        let causes = [
            &activity.goal_cause,
            &activity.wake_held_by,
            &activity.messages_held_by,
        ];
        let is_cause = |name: &str| causes.iter().any(|cause| cause.as_deref() == Some(name));
        Some(match goal {
            _ if self.error.is_some() => {
                format!(
                    "repair autonomy.json and restart the service, or set it aside with `{program} on`"
                )
            }
            _ if activity.turn.is_some() => return None,
            Some(goal) if goal.is_spent() && status != "complete" => {
                let more = goal
                    .tokens_used
                    .saturating_add(goal.token_budget?)
                    .div_ceil(1000);
                format!(
                    "to spend more, `{program} goal budget {more}k` and then `{program} resume`"
                )
            }
            Some(goal) if goal.is_spent() && held => {
                format!("`{program} wake clear`, or `{program} goal clear` to let it fire")
            }
            _ if is_cause("sign_in") => format!("sign the agent in, then `{program} resume`"),
            _ if status == "blocked" && is_cause("unmetered") => {
                format!("start the driver with --agent or --upstream, then `{program} resume`")
            }
            _ if status == "blocked" => {
                format!(
                    "read `{program} tail -n 20 --no-follow`, answer with `{program} send`, then `{program} resume`"
                )
            }
            _ if status == "paused" || held => format!("`{program} resume`"),
            _ if has_work && !self.enabled && activity.waiting_messages == 0 => {
                format!("`{program} on`")
            }
            _ if has_work && !activity.driver => {
                format!("no driver is connected: `{program} drive --agent NAME`")
            }
            _ if activity.goal_retry_at.is_some() || activity.messages_retry_at.is_some() => {
                format!("wait, or try now with `{program} resume`")
            }
            _ if status == "complete" => {
                format!("check the work, then `{program} goal set` the next")
            }
            _ => return None,
        })
    }
}

impl Activity {
    fn describe(&self, line: &mut impl FnMut(&str, &str)) {
        if let Some(project) = &self.project {
            line("project", project);
        }
        if let Some(tally) = &self.tally
            && self.last_turn.is_some()
        {
            let Tally {
                since,
                ok,
                idle,
                failed,
                tokens,
                ..
            } = tally;
            let unanswered = match tally.unanswered_permissions {
                0 => String::new(),
                count => format!("; requests for permission that timed out: {count}"),
            };
            line(
                "turns",
                &format!(
                    "{ok} ok, {idle} idle, {failed} failed and {tokens} tokens since {since}{unanswered}"
                ),
            );
        }
        if let Some(last) = &self.last_turn {
            let cause = clause(", ", last.cause.as_deref().map(describe::cause));
            let words = clause(": ", last.error.as_ref().or(last.reply.as_ref()));
            line(
                "last turn",
                &format!(
                    "{} ended {} at {}{cause}{words}",
                    last.turn, last.outcome, last.at
                ),
            );
        }
        if let Some(turn) = &self.turn {
            line("running", &format!("{} turn {turn}", self.origin));
        }
        if self.waiting_messages > 0 {
            let delay = delay(
                self.messages_held_by.as_deref(),
                self.messages_retry_at.as_ref(),
            );
            line(
                "messages",
                &format!("{} waiting{delay}", self.waiting_messages),
            );
        }
        for request in &self.permissions {
            let how = describe::how_to_answer(&request.permission);
            line("asks", &format!("({how}) {}", request.action));
        }
    }
}

/// The start of a command that reaches the same service and conversation from the owner's shell.
fn program(dir: &StateDir, conversation: &str) -> String {
    let value = |variable| crate::unless_empty(variable).and_then(std::env::var_os);
    let usual_dir = StateDir::choose(value(crate::STATE_DIR_VARIABLE).map(Into::into));
    let usual_conversation = value(crate::CONVERSATION_VARIABLE).unwrap_or("main".into());
    let quoted = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
    let mut program = String::from("goal-autonomy");
    if usual_dir.is_ok_and(|usual| usual.path() != dir.path()) {
        program += &format!(" --state-dir={}", quoted(&dir.path().to_string_lossy()));
    }
    if usual_conversation != conversation {
        program += &format!(" --conversation={}", quoted(conversation));
    }
    program
}
