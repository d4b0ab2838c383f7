//! Changes what a stopped system call does or answers.

use std::io;

use super::task::Task;
use crate::sys::{arch, ptrace};

/// A change to a call's arguments that lasts only while the call is made.
pub(super) struct Edit {
    /// A position among the arguments, and its new value.
    pub argument: (usize, u64),
    pub patch: Option<Patch>,
}

/// A word of the task's memory to change during the call.
pub(super) struct Patch {
    pub address: u64,
    pub during: u64,
    pub after: u64,
}

/// Before a call: the kernel passes over it, and the task gets `result`, which is a negated errno for a failure.
pub(super) fn answer_instead(tid: i32, result: i64) -> io::Result<i64> {
    let mut registers = ptrace::registers(tid)?;
    registers[arch::RESULT] = result as u64;
    ptrace::skip_call(tid, registers).map(|()| result)
}

/// After a call: what it returned.
pub(super) fn result(tid: i32) -> io::Result<i64> {
    Ok(ptrace::registers(tid)?[arch::RESULT] as i64)
}

/// After a call: the task gets `result` in place of the kernel's.
pub(super) fn replace_result(tid: i32, result: i64) -> io::Result<i64> {
    set_register(tid, arch::RESULT, result as u64).map(|_| result)
}

impl Edit {
    /// Has `call` make the edited call. Everything is put back afterwards, since a program may count on its
    /// arguments being left alone.
    pub(super) fn around(
        &self,
        tid: i32,
        call: impl FnOnce() -> io::Result<i64>,
    ) -> io::Result<i64> {
        let (task, (position, value)) = (Task::new(tid), self.argument);
        let original = set_register(tid, arch::ARGUMENTS[position], value)?;
        if let Some(patch) = &self.patch {
            task.set_word(patch.address, patch.during)?;
        }
        let result = call()?;
        if let Some(patch) = &self.patch {
            task.set_word(patch.address, patch.after)?;
        }
        if arch::ARGUMENTS[position] != arch::RESULT {
            set_register(tid, arch::ARGUMENTS[position], original)?;
        }
        Ok(result)
    }
}

/// Gives the old value.
pub(super) fn set_register(tid: i32, index: usize, value: u64) -> io::Result<u64> {
    let mut registers = ptrace::registers(tid)?;
    let old = std::mem::replace(&mut registers[index], value);
    ptrace::set_registers(tid, registers).map(|()| old)
}
