//! Spells a run of calls for people.

use std::path::Path;

use crate::call::{FileCall, Op, Outcome};

/// A line for each call, with the marks that the caller puts beside it. Unmarked repeats are folded into one.
pub struct CallLog<M> {
    lines: Vec<(String, Vec<M>)>,
    /// The last line without its count, how often it came, and the bytes moved.
    series: Option<(String, usize, u64)>,
}

impl<M> Default for CallLog<M> {
    fn default() -> Self {
        CallLog {
            lines: Vec::new(),
            series: None,
        }
    }
}

impl<M> CallLog<M> {
    pub fn push(
        &mut self,
        call: &FileCall,
        outcome: Outcome,
        spell: impl Fn(&Path) -> String,
        marks: Vec<M>,
    ) {
        let mut line = call.describe(spell);
        let (mut calls, mut bytes) = (1, 0);
        match outcome {
            Outcome::Failed(errno) => line += &format!(" = {errno}"),
            Outcome::Returned(moved) if matches!(call.op, Op::Read | Op::Write) => bytes = moved,
            _ => {}
        }
        if call.synchronous {
            line += ", flushing";
        }
        if call.late {
            line += ", after the exit";
        }
        if let Some((last, earlier, moved)) = self.series.take()
            && last == line
            && marks.is_empty()
        {
            self.lines.pop();
            (calls, bytes) = (calls + earlier, bytes + moved);
        }
        let text = match (calls, bytes) {
            (1, 0) => line.clone(),
            (_, 0) => format!("{line} ({calls} calls)"),
            (1, 1) => format!("{line} (1 byte)"),
            (1, _) => format!("{line} ({bytes} bytes)"),
            _ => format!("{line} ({bytes} bytes in {calls} calls)"),
        };
        self.series = marks.is_empty().then_some((line, calls, bytes));
        self.lines.push((text, marks));
    }

    pub fn into_lines(self) -> Vec<(String, Vec<M>)> {
        self.lines
    }
}
