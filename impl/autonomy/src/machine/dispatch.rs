//! Leads each request to its rule, and shapes the result.

use serde_json::{Value, json};

use super::conversation::Origin;
use super::draft::{Answer, Draft, not_in_flight, present};
use super::event::{Cause, Happened};
use super::permissions::unknown_permission;
use super::setbacks::Setbacks;
use super::{Change, Machine};
use crate::goal::Goal;
use crate::request::{Action, Call, Command, Tool};
use crate::{Code, Refusal, Request, Time};

impl Machine {
    /// The result of a request and its effect. Nothing changes until that is given to [`Machine::apply`].
    ///
    /// A request that is [for the host](Request::for_host) is refused as an unknown method.
    pub fn decide(&mut self, request: &Request, now: Time) -> Result<(Value, Change), Refusal> {
        let next = if request.takes_turn() {
            self.agenda.first(now)
        } else {
            None
        };
        let unchanged = |result| Ok((result, Change::default()));
        let edit = |name: &str, rule: &dyn Fn(&mut Draft<'_>) -> Answer| {
            let mut draft = Draft::new(self, name, now);
            Ok((rule(&mut draft)?, draft.finish()))
        };
        match &request.call {
            Call::Owner {
                conversation,
                command,
            } => edit(conversation, &|draft| draft.obey(command)),
            Call::Agent { turn, action } => edit(
                self.conversation_of(turn).ok_or_else(not_in_flight)?,
                &|draft| draft.act(action),
            ),
            Call::NextTurn { for_driver } => match next {
                Some(name) => edit(&name, &|draft| Ok(draft.start_turn(*for_driver))),
                None => unchanged(Value::Null),
            },
            Call::SetEnabled(enabled) => {
                let changes = *enabled != self.enabled || self.damage.is_some();
                let change = Change {
                    enabled: changes.then_some(*enabled),
                    ..Change::default()
                };
                Ok((json!({"enabled": enabled}), change))
            }
            Call::ClaimDriver(_) if self.driver.is_some() => Err(Code::DriverExists
                .because("this service has a driver already; stop that one first")),
            Call::ClaimDriver(driver) => {
                // A new driver may have the command or the credentials that the last one lacked.
                let mut change = self.edit_all(now, |draft| {
                    if draft.state.queue_setbacks.held != Some(Cause::Stopped) {
                        draft.state.queue_setbacks = Setbacks::default();
                    }
                });
                change.driver = Some(driver.clone());
                Ok((json!({}), change))
            }
            Call::WatchAgent { conversation, .. } => {
                unchanged(json!({"generation": self.generation_of(conversation)}))
            }
            Call::ChargeTurn {
                conversation,
                turn,
                total,
            } => edit(conversation, &|draft| {
                draft.charge_turn(*turn, *total).map(|()| json!({}))
            }),
            Call::AnswerPermission { permission, allow } => {
                let asks = |name: &&String| {
                    self.turn_of(name)
                        .is_some_and(|turn| turn.awaits_owner(permission))
                };
                let name = self
                    .in_flight
                    .values()
                    .find(asks)
                    .ok_or_else(unknown_permission)?;
                edit(name, &|draft| {
                    draft.answer_permission(permission, *allow, Cause::Owner)
                })
            }
            Call::ListConversations => {
                unchanged(json!({"conversations": Vec::from_iter(self.conversations.keys())}))
            }
            Call::TurnInFlight { conversation } => {
                unchanged(self.turn_in_flight(conversation.as_deref())?)
            }
            Call::Events { .. } | Call::SetClock(_) => {
                Err(Code::UnknownMethod.because("the host serves this method"))
            }
        }
    }

    /// Whether the request has nothing to return yet, so that a sender who is willing to wait should.
    pub fn would_wait(&mut self, request: &Request, now: Time) -> bool {
        match &request.call {
            Call::NextTurn { .. } => self.agenda.first(now).is_none(),
            Call::WatchAgent {
                conversation,
                generation,
            } => self.generation_of(conversation) == *generation,
            Call::Events {
                conversation,
                after,
            } => self
                .conversations
                .get(conversation)
                .is_none_or(|state| state.last_seq <= *after),
            Call::Agent { turn, action } => {
                let state = self
                    .conversation_of(turn)
                    .and_then(|name| self.conversations.get(name));
                let Some((state, turn)) =
                    state.and_then(|state| Some((state, state.turn.as_ref()?)))
                else {
                    return false;
                };
                match action {
                    Action::Watch { after, known } => {
                        state.interruption() == *known && turn.steered.last() <= after.as_ref()
                    }
                    Action::AwaitPermission(permission) => turn.awaits_owner(permission),
                    _ => false,
                }
            }
            _ => false,
        }
    }

    fn generation_of(&self, conversation: &str) -> u64 {
        (self.conversations.get(conversation)).map_or(0, |state| state.generation)
    }

    fn turn_in_flight(&self, conversation: Option<&str>) -> Answer {
        let turn = match conversation {
            Some(name) => self.turn_of(name).map(|turn| &turn.id),
            None if self.in_flight.len() > 1 => {
                return Err(Code::InvalidParams
                    .because("several turns are in flight; name the conversation"));
            }
            None => self.in_flight.keys().next(),
        };
        Ok(json!({"turn": turn.ok_or_else(|| Code::UnknownTurn.because("no turn is in flight"))?}))
    }
}

impl Draft<'_> {
    fn obey(&mut self, command: &Command) -> Answer {
        match command {
            Command::Send {
                text,
                delivery,
                whereabouts,
            } => {
                self.locate(whereabouts)?;
                return Ok(self.send(text, *delivery));
            }
            Command::Stop => return Ok(self.stop()),
            Command::Activity => return Ok(self.activity()),
            Command::Status => {}
            Command::SetGoal(goal, whereabouts) => {
                self.locate(whereabouts)?;
                self.create_goal(goal)?;
            }
            Command::Resume => self.resume()?,
            Command::SetProject(project) => self.set_project(project)?,
            Command::ClearSession => self.clear_session(),
            Command::SetGoalStatus(status) => self.pause_or_resume(*status)?,
            Command::SetBudget(budget) => self.set_budget(*budget)?,
            Command::ClearGoal => self.clear_goal()?,
            Command::ClearWake => self.clear_wake()?,
        }
        Ok(present(json!({
            "enabled": self.machine.enabled,
            "error": self.machine.damage.as_ref().map(|_| Code::StateUnreadable),
            "goal": self.state.goal,
            "wake": self.state.wake,
        })))
    }

    fn act(&mut self, action: &Action) -> Answer {
        match action {
            Action::Step {
                tokens,
                accept_messages,
                known,
            } => self.step(*tokens, *accept_messages, *known),
            Action::Tool(tool) => self.use_tool(tool),
            Action::End(report) => self.end_turn(report, None).map(|()| json!({})),
            Action::Watch { after, .. } => self.watch(*after),
            Action::Confirm => {
                self.turn()?.unconfirmed = false;
                Ok(json!({}))
            }
            Action::TakeMessage(message) => self.take_message(*message).map(|()| json!({})),
            Action::GetSession => Ok(present(json!({"session": self.state.session}))),
            Action::SetSession(session) => {
                self.state.session = Some(session.clone());
                self.emit(Happened::SessionStarted { session });
                Ok(json!({}))
            }
            Action::AskPermission { action, details } => {
                self.ask_permission(action, details.as_deref())
            }
            Action::AwaitPermission(permission) => self.collect_permission(permission),
        }
    }

    fn use_tool(&mut self, tool: &Tool) -> Answer {
        // A refusal throws the draft away, so a call that fails is no work.
        self.turn()?.acted |= matches!(tool, Tool::CreateGoal(_) | Tool::UpdateGoal(_));
        match tool {
            _ if self.turn()?.stopped => {
                Err(Code::TurnStopped.because("the owner has stopped this turn"))
            }
            Tool::CreateGoal(_) if self.turn()?.origin != Origin::Human => {
                Err(Code::AutonomousTurn.because(
                    "only a turn that the owner started can create a goal; propose it instead",
                ))
            }
            Tool::CreateGoal(goal) => self
                .create_goal(goal)
                .map(|()| json!({"goal": self.state.goal})),
            Tool::GetGoal => {
                let goal = self.state.goal.as_ref();
                Ok(present(
                    json!({"goal": goal, "tokensLeft": goal.and_then(Goal::tokens_left)}),
                ))
            }
            Tool::UpdateGoal(status) => self
                .conclude_goal(*status)
                .map(|()| json!({"goal": self.state.goal})),
            Tool::ScheduleWake { at, reason } => self
                .schedule_wake(*at, reason)
                .map(|()| json!({"wake": self.state.wake})),
            Tool::CancelWake => self.clear_wake().map(|()| json!({})),
        }
    }
}
