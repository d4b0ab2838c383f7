//! The thread that owns one traced tree: ptrace accepts requests only from the thread that attached.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{CString, OsStr, OsString, c_int};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{env, io, thread};

use super::arch::{self, Registers};
use super::decode::{Decoded, Decoder, Shortening};
use super::sys::{self, Launch, Resume};
use super::syscalls;
use super::task::Task;
use crate::helper::interrupt::LiveGroup;
use crate::tracer::tracee::{Event, Link};
use crate::tracer::{Errno, Fault, Op, Outcome, Untraceable};

pub(in crate::tracer) fn start(
    command: &Command,
    stdio: [OwnedFd; 3],
    link: Link,
) -> Result<(), Untraceable> {
    let launch = launch(command, stdio)?;
    let session = move || {
        let events = link.events.clone();
        let result = match sys::spawn_seized(launch) {
            Ok(leader) => {
                let group = Some(LiveGroup::register(leader as u32));
                Session {
                    link,
                    leader,
                    group,
                    started: false,
                    waiting: VecDeque::new(),
                    trouble: None,
                }
                .run()
            }
            Err(error) => Err(Untraceable(format!(
                "ptrace is not allowed here ({error}): a container may need `--cap-add SYS_PTRACE`, and a \
                 process that is being traced cannot trace"
            ))),
        };
        let _ = events.send(Event::Gone(result));
    };
    thread::Builder::new().spawn(session)?;
    Ok(())
}

fn launch(command: &Command, stdio: [OwnedFd; 3]) -> io::Result<Launch> {
    let text = |text: &OsStr| CString::new(text.as_bytes());
    let mut environment: BTreeMap<OsString, OsString> = env::vars_os().collect();
    environment.extend(
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name.into(), value?.into()))),
    );
    let variables = environment
        .into_iter()
        .map(|(name, value)| text(&[name, value].join("=".as_ref())));
    Ok(Launch {
        program: text(command.get_program())?,
        arguments: [command.get_program()]
            .into_iter()
            .chain(command.get_args())
            .map(text)
            .collect::<Result<_, _>>()?,
        environment: variables.collect::<Result<_, _>>()?,
        directory: text(
            command
                .get_current_dir()
                .unwrap_or(Path::new("."))
                .as_os_str(),
        )?,
        stdio,
        filter: syscalls::filter(),
    })
}

struct Session {
    link: Link,
    leader: i32,
    group: Option<LiveGroup>,
    /// Whether the program has been executed.
    started: bool,
    /// Tasks stopped before a call under the watched directory, in order of arrival.
    waiting: VecDeque<i32>,
    trouble: Option<String>,
}

impl Session {
    fn run(mut self) -> Result<(), Untraceable> {
        self.admit(self.leader);
        loop {
            // A call that had to wait is decoded afresh: the one before it may have renamed its file.
            let tid = match self.waiting.pop_front() {
                Some(tid) => tid,
                None => match sys::wait() {
                    Some((tid, status)) if self.is_before_call(tid, status) => tid,
                    Some(_) => continue,
                    None => {
                        return self
                            .trouble
                            .map_or(Ok(()), |trouble| Err(Untraceable(trouble)));
                    }
                },
            };
            if let Some((registers, decoded)) = self.watched_call(tid) {
                self.offer(tid, registers, decoded);
            }
        }
    }

    /// Deals with every kind of stop but the one before a call.
    fn is_before_call(&mut self, tid: i32, status: c_int) -> bool {
        if !libc::WIFSTOPPED(status) {
            self.bury(tid, ExitStatus::from_raw(status));
            return false;
        }
        self.admit(tid);
        let how = match (status >> 16, libc::WSTOPSIG(status)) {
            (libc::PTRACE_EVENT_SECCOMP, _) => return true,
            (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Resume::Listening,
            (libc::PTRACE_EVENT_EXEC, _) => {
                self.started = true;
                self.waiting.retain(|&waiting| waiting != tid);
                if let Some(former) = sys::former_id(tid).ok().filter(|&former| former != tid) {
                    self.link.killer.tasks().alive.remove(&former);
                }
                Resume::WithSignal(0)
            }
            (0, signal) => Resume::WithSignal(signal),
            _ => Resume::WithSignal(0),
        };
        sys::resume(tid, how);
        false
    }

    fn admit(&self, tid: i32) {
        let mut tasks = self.link.killer.tasks();
        if tasks.alive.insert(tid) && tasks.doomed {
            drop(tasks);
            self.link.killer.kill();
        }
    }

    fn bury(&mut self, tid: i32, status: ExitStatus) {
        self.link.killer.tasks().alive.remove(&tid);
        self.waiting.retain(|&waiting| waiting != tid);
        if tid != self.leader {
            return;
        }
        self.group = None;
        if let Some(errno) = status.code().filter(|_| !self.started) {
            let error = io::Error::from_raw_os_error(errno);
            self.trouble = Some(format!(
                "it could not be started under a seccomp filter: {error}"
            ));
        }
        let _ = self.link.events.send(Event::Exited(status));
    }

    /// The call at which the task is stopped, if it is one to offer. Otherwise the task goes on.
    fn watched_call(&mut self, tid: i32) -> Option<(Registers, Decoded)> {
        let registers = sys::registers(tid).ok()?;
        let arguments = arch::ARGUMENTS.map(|index| registers[index]);
        let decoder = Decoder {
            task: &Task::new(tid),
            root: &self.link.root,
            arguments,
        };
        match syscalls::shape(registers[arch::NUMBER]).map(|shape| decoder.decode(shape)) {
            Some(Ok(Some(decoded))) => return Some((registers, decoded)),
            // A task that is being killed is closed to us too, and no longer stopped.
            Some(Err(error))
                if error.kind() == io::ErrorKind::PermissionDenied
                    && sys::registers(tid).is_ok() =>
            {
                self.trouble = Some(
                    "it hides its calls from a tracer that is not root (it is not dumpable)".into(),
                );
            }
            // Any other error comes from a bad descriptor or pointer, which the kernel will refuse.
            _ => {}
        }
        sys::resume(tid, Resume::WithSignal(0));
        None
    }

    /// The caller closes the channel only after killing the tree, so without an order there is nothing to do.
    fn offer(&mut self, tid: i32, registers: Registers, decoded: Decoded) {
        let Decoded {
            call,
            shortening,
            may_block,
        } = decoded;
        let op = call.op;
        let Some(fault) = self.ask(Event::Before(call)) else {
            return;
        };
        let result = match fault {
            None if may_block => {
                sys::resume(tid, Resume::WithSignal(0));
                Err(io::ErrorKind::WouldBlock.into())
            }
            Some(Fault::Fail(errno)) => self.fail(tid, registers, errno, op == Op::Close),
            _ => match shortening.filter(|_| fault == Some(Fault::Short)) {
                Some(shortening) => self.shorten(tid, registers, &shortening),
                None => self
                    .until_return(tid)
                    .map(|registers| registers[arch::RESULT]),
            },
        };
        let outcome = match result.as_ref().map(|&result| result as i64) {
            Ok(error @ -4095..0) => Outcome::Failed(Errno(-error as i32)),
            Ok(value) => Outcome::Returned(value as u64),
            Err(_) => Outcome::Unknown,
        };
        if self.ask(Event::After(outcome)).is_some() && result.is_ok() {
            sys::resume(tid, Resume::WithSignal(0));
        }
    }

    fn ask(&self, event: Event) -> Option<Option<Fault>> {
        self.link.events.send(event).ok()?;
        self.link.orders.recv().ok()
    }

    fn fail(
        &mut self,
        tid: i32,
        mut registers: Registers,
        errno: Errno,
        takes_effect: bool,
    ) -> io::Result<u64> {
        if takes_effect {
            registers = self.until_return(tid)?;
        }
        registers[arch::RESULT] = i64::from(-errno.0) as u64;
        if takes_effect {
            sys::set_registers(tid, registers)
        } else {
            sys::skip_call(tid, registers)
        }?;
        Ok(registers[arch::RESULT])
    }

    /// Puts everything back afterwards, since a program may count on its arguments being left alone.
    fn shorten(
        &mut self,
        tid: i32,
        mut registers: Registers,
        shortening: &Shortening,
    ) -> io::Result<u64> {
        let (task, (position, value)) = (Task::new(tid), shortening.argument);
        let original = std::mem::replace(&mut registers[arch::ARGUMENTS[position]], value);
        sys::set_registers(tid, registers)?;
        shortening
            .patch
            .iter()
            .try_for_each(|patch| task.set_word(patch.address, patch.during))?;
        let mut registers = self.until_return(tid)?;
        shortening
            .patch
            .iter()
            .try_for_each(|patch| task.set_word(patch.address, patch.after))?;
        registers[arch::ARGUMENTS[position]] = original;
        sys::set_registers(tid, registers)?;
        Ok(registers[arch::RESULT])
    }

    /// Lets one task make its call. The others run on, up to their own next watched call.
    fn until_return(&mut self, tid: i32) -> io::Result<Registers> {
        sys::resume(tid, Resume::UntilReturn);
        while let Some((stopped, status)) = sys::wait() {
            if stopped == tid
                && libc::WIFSTOPPED(status)
                && libc::WSTOPSIG(status) == libc::SIGTRAP | 0x80
            {
                return sys::registers(tid);
            }
            if self.is_before_call(stopped, status) && self.watched_call(stopped).is_some() {
                self.waiting.push_back(stopped);
            }
            if stopped == tid {
                break;
            }
        }
        Err(io::ErrorKind::Interrupted.into())
    }
}
