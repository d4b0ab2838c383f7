//! One thing that a service may do with a request.

use super::protocol::Answer;

#[derive(Clone)]
pub(super) struct Outcome<S> {
    pub answer: Answer,
    pub next: S,
    /// The rule that asks for this outcome or, if it is `wrong`, forbids it.
    pub rule: &'static str,
    /// What is wrong with it. The model lists such outcomes to name the exact rule, and to carry on past a
    /// broken SHOULD.
    pub wrong: Option<&'static str>,
}

impl<S> Outcome<S> {
    pub fn new(rule: &'static str, answer: Answer, next: S) -> Self {
        Outcome {
            answer,
            next,
            rule,
            wrong: None,
        }
    }

    pub fn done(rule: &'static str, next: S) -> Self {
        Outcome::new(rule, Answer::Done, next)
    }

    /// Marks the outcome as a breach of `rule`. An earlier mark stands.
    pub fn breaking(self, rule: &'static str, how: &'static str) -> Self {
        self.breaking_if(true, rule, how)
    }

    pub fn breaking_if(self, broken: bool, rule: &'static str, how: &'static str) -> Self {
        if broken && self.wrong.is_none() {
            Outcome {
                rule,
                wrong: Some(how),
                ..self
            }
        } else {
            self
        }
    }

    pub fn map<T>(self, change: impl FnOnce(S) -> T) -> Outcome<T> {
        Outcome {
            answer: self.answer,
            next: change(self.next),
            rule: self.rule,
            wrong: self.wrong,
        }
    }

    /// Follows this outcome with each outcome of a further change, keeping the answer and the first breach.
    pub fn then(self, change: impl FnOnce(S) -> Vec<Outcome<S>>) -> Vec<Outcome<S>> {
        let Outcome {
            answer,
            next,
            rule,
            wrong,
        } = self;
        let join = |later: Outcome<S>| {
            let joined = Outcome {
                answer: answer.clone(),
                next: later.next,
                rule,
                wrong,
            };
            joined.breaking_if(
                later.wrong.is_some(),
                later.rule,
                later.wrong.unwrap_or_default(),
            )
        };
        change(next).into_iter().map(join).collect()
    }
}

impl<S: Clone> Outcome<S> {
    pub fn refused(rule: &'static str, unchanged: &S) -> Self {
        Outcome::new(rule, Answer::Refused, unchanged.clone())
    }

    /// A request that would change nothing may succeed or be refused (`goal.corners`).
    pub fn no_change(rule: &'static str, unchanged: &S) -> Vec<Self> {
        vec![
            Outcome::done(rule, unchanged.clone()),
            Outcome::refused(rule, unchanged),
        ]
    }
}
