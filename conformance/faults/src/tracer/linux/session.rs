//! The thread that owns one traced tree: ptrace accepts requests only from the thread that attached.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::thread;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};

use super::decode::{Decoded, Decoder};
use super::task::Task;
use super::whims::Actor;
use super::{confine, filter, inject, syscalls};
use crate::call::{Errno, Op, Outcome};
use crate::error::{Error, Result, Untraceable, is_shortage};
use crate::fault::Fault;
use crate::launch::Trace;
use crate::sys::ptrace::{self, Resume, Syscall};
use crate::sys::spawn::Tracing;
use crate::tracer::link::{Link, Order, Report};

/// How a stop at the entry to a call, or the return from it, shows.
const SYSCALL_STOP: c_int = libc::SIGTRAP | 0x80;

pub(in crate::tracer) fn start(trace: &Trace, link: Link) -> Result<Tracing> {
    let (gate, opener) = UnixStream::pair().map_err(Error::machine("make a socket"))?;
    let tracing = Tracing {
        gate,
        tracers_end: opener.as_raw_fd(),
        filter: filter::program(trace),
    };
    let trace = trace.clone();
    let follow = move || {
        if let Some(leader) = seize(opener, &trace) {
            Session::new(trace, link, leader).run();
        }
    };
    let started = thread::Builder::new().spawn(follow);
    started.map_err(Error::machine("start a thread"))?;
    Ok(tracing)
}

/// Answers the child at its gate with 0, or with the reason why it cannot be seized.
fn seize(mut opener: UnixStream, trace: &Trace) -> Option<i32> {
    let mut pid = [0; 4];
    opener.read_exact(&mut pid).ok()?;
    let pid = i32::from_ne_bytes(pid);
    let seized = ptrace::seize(pid, trace.detachable);
    let refusal = seized.as_ref().err().and_then(io::Error::raw_os_error);
    let _ = opener.write_all(&[refusal.unwrap_or(0) as u8]);
    seized.ok().map(|()| pid)
}

struct Session {
    trace: Trace,
    link: Link,
    leader: i32,
    leader_has_exited: bool,
    detached: bool,
    /// Tasks stopped before a call under the watched directory, in order of arrival.
    waiting: VecDeque<i32>,
    trouble: Option<Error>,
    whims: Actor,
}

impl Session {
    fn new(trace: Trace, link: Link, leader: i32) -> Session {
        Session {
            whims: Actor::new(&trace.whims),
            trace,
            link,
            leader,
            leader_has_exited: false,
            detached: false,
            waiting: VecDeque::new(),
            trouble: None,
        }
    }

    fn run(mut self) {
        self.admit(self.leader);
        while !self.detached {
            // A call that had to wait is decoded afresh: the one before it may have renamed its file.
            let tid = match self.waiting.pop_front() {
                Some(tid) => tid,
                None => match ptrace::wait() {
                    Some((tid, status)) if self.is_at_call(tid, status) => tid,
                    Some(_) => continue,
                    None => {
                        return self
                            .link
                            .report(Report::Gone(self.trouble.map_or(Ok(()), Err)));
                    }
                },
            };
            if let Some(decoded) = self.watched_call(tid) {
                self.offer(tid, decoded);
            }
        }
    }

    /// Deals with every kind of stop but the one at a call.
    fn is_at_call(&mut self, tid: i32, status: c_int) -> bool {
        if !libc::WIFSTOPPED(status) {
            self.bury(tid, ExitStatus::from_raw(status));
            return false;
        }
        self.admit(tid);
        match (status >> 16, libc::WSTOPSIG(status)) {
            (libc::PTRACE_EVENT_SECCOMP, _) | (0, SYSCALL_STOP) => return true,
            (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => {
                ptrace::resume(tid, Resume::Listening);
            }
            (libc::PTRACE_EVENT_EXEC, _) => {
                self.executed(tid);
                self.resume(tid, 0);
            }
            (0, signal) => self.resume(tid, signal),
            _ => self.resume(tid, 0),
        }
        false
    }

    fn resume(&self, tid: i32, signal: c_int) {
        let how = if self.trace.detachable || self.whims.awaits(tid) {
            Resume::UntilSyscall(signal)
        } else {
            Resume::WithSignal(signal)
        };
        ptrace::resume(tid, how);
    }

    fn admit(&self, tid: i32) {
        let mut tasks = self.link.killer.tasks();
        if tasks.alive.insert(tid) && tasks.doomed {
            drop(tasks);
            self.link.killer.kill();
        }
    }

    /// The task has a new program, whose first instruction has not run yet.
    fn executed(&mut self, tid: i32) {
        // A task that is being killed has no registers to read, and needs no clock.
        if self.whims.before_program(tid).is_err() && ptrace::registers(tid).is_ok() {
            self.trouble.get_or_insert(Untraceable::NotDumpable.into());
        }
        self.waiting.retain(|&waiting| waiting != tid);
        if let Ok(former) = ptrace::former_id(tid)
            && former != tid
        {
            self.link.killer.tasks().alive.remove(&former);
        }
    }

    fn bury(&mut self, tid: i32, status: ExitStatus) {
        self.link.killer.tasks().alive.remove(&tid);
        self.waiting.retain(|&waiting| waiting != tid);
        if tid == self.leader {
            self.leader_has_exited = true;
            self.link.report(Report::Exited(status));
        }
    }

    /// The kernel may report another task's call before the leader's exit, although the exit came first.
    fn has_outlived_leader(&self, tid: i32) -> bool {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let has_ended = |leader| {
            let status = rustix::process::waitid(WaitId::Pid(leader), peek);
            matches!(status, Ok(Some(status)) if status.exited() || status.killed())
        };
        self.leader_has_exited
            || (tid != self.leader && Pid::from_raw(self.leader).is_some_and(has_ended))
    }

    /// The call at which the task is stopped, if it is one to offer. Otherwise the task goes on.
    fn watched_call(&mut self, tid: i32) -> Option<Decoded> {
        let decoded = match ptrace::syscall(tid) {
            Ok(Some(syscall)) => self.examine(tid, &syscall),
            Ok(None) => {
                // It can fail only if the task has been killed meanwhile.
                let _ = self.whims.after_call(tid);
                Ok(None)
            }
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(None),
            Err(error) => Err(Untraceable::OldKernel(error).into()),
        };
        match decoded {
            Ok(Some(decoded)) => return Some(decoded),
            Ok(None) => {}
            Err(trouble) => {
                self.trouble.get_or_insert(trouble);
                // A call that cannot be read might change anything.
                if self.trace.confined {
                    self.link.killer.kill();
                }
            }
        }
        self.resume(tid, 0);
        None
    }

    fn examine(&mut self, tid: i32, syscall: &Syscall) -> Result<Option<Decoded>> {
        if !syscall.is_native {
            return Err(Untraceable::ForeignAbi.into());
        }
        match self.file_call(tid, syscall) {
            Ok(decoded) => Ok(decoded),
            Err(error) if is_shortage(&error) => Err(Error::machine("look at a call")(error)),
            // A task that is being killed is closed to us too, and no longer stopped.
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied
                    && ptrace::registers(tid).is_ok() =>
            {
                Err(Untraceable::NotDumpable.into())
            }
            // Any other error comes from a bad descriptor or pointer, which the kernel will refuse.
            Err(_) => Ok(None),
        }
    }

    fn file_call(&mut self, tid: i32, syscall: &Syscall) -> io::Result<Option<Decoded>> {
        if self.whims.before_call(tid, syscall, &self.trace.root)? {
            return Ok(None);
        }
        let Some(shape) = syscalls::shape(syscall.number) else {
            return Ok(None);
        };
        let decoder = Decoder {
            task: &Task::new(tid),
            root: &self.trace.root,
            arguments: syscall.arguments,
        };
        if (self.trace.confined || self.trace.lists_outside)
            && let Some(path) = confine::trespass(&decoder, shape)?
        {
            self.link.report(Report::Denied(path));
            if self.trace.confined {
                inject::answer_instead(tid, (-libc::EROFS).into())?;
                return Ok(None);
            }
        }
        let decoded = decoder.decode(shape)?;
        Ok(decoded.filter(|decoded| self.trace.stops_at(decoded.call.op)))
    }

    /// The supervisor closes the channel only after killing the tree, so without an order there is nothing to do.
    fn offer(&mut self, tid: i32, mut decoded: Decoded) {
        decoded.call.late = self.has_outlived_leader(tid);
        let Some(Order::Proceed(fault)) = self.link.ask(Report::Before(decoded.call.clone()))
        else {
            return;
        };
        let result = self.make_call(tid, &decoded, fault);
        let outcome = match result {
            Ok(error @ -4095..0) => Outcome::Failed(Errno(-error as i32)),
            Ok(value) => Outcome::Returned(value as u64),
            Err(_) => Outcome::Unknown,
        };
        match self.link.ask(Report::After(outcome, tid)) {
            Some(Order::Proceed(_)) if result.is_ok() => self.resume(tid, 0),
            // The kernel lets go of every task as this thread ends.
            Some(Order::Detach) => {
                let _ =
                    Pid::from_raw(tid).map(|pid| rustix::process::kill_process(pid, Signal::STOP));
                self.detached = true;
            }
            _ => {}
        }
    }

    /// Gives the call's result, with the task still stopped. After an error it is not stopped.
    fn make_call(&mut self, tid: i32, decoded: &Decoded, fault: Option<Fault>) -> io::Result<i64> {
        match (fault, &decoded.shortening) {
            (Some(Fault::Fail(Errno(errno))), _) if decoded.call.op == Op::Close => {
                self.until_return(tid)?;
                inject::replace_result(tid, (-errno).into())
            }
            (Some(Fault::Fail(Errno(errno))), _) => inject::answer_instead(tid, (-errno).into()),
            (Some(Fault::Short), Some(edit)) => edit.around(tid, || self.until_return(tid)),
            _ if decoded.may_block => {
                self.resume(tid, 0);
                Err(io::ErrorKind::WouldBlock.into())
            }
            _ => self.until_return(tid),
        }
    }

    /// Lets one task make its call, and gives the result. The others run on, up to their own next watched call.
    fn until_return(&mut self, tid: i32) -> io::Result<i64> {
        ptrace::resume(tid, Resume::UntilSyscall(0));
        while let Some((stopped, status)) = ptrace::wait() {
            if stopped == tid && libc::WIFSTOPPED(status) && libc::WSTOPSIG(status) == SYSCALL_STOP
            {
                return inject::result(tid);
            }
            if self.is_at_call(stopped, status) && self.watched_call(stopped).is_some() {
                self.waiting.push_back(stopped);
            }
            if stopped == tid {
                break;
            }
        }
        Err(io::ErrorKind::Interrupted.into())
    }
}
