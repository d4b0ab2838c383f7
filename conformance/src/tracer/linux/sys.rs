//! The raw calls: the only unsafe code in the project.
//!
//! The standard library cannot start a child that waits to be seized, and the safe ptrace wrappers cannot
//! pass on the real-time signals that runtimes use.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::{ptr, thread};

use super::arch::{self, Registers};

const NT_PRSTATUS: usize = 1;
const CHILD_STACK_BYTES: usize = 64 << 10;

/// Everything that the child needs, made beforehand because it may not allocate.
pub(super) struct Launch {
    pub program: CString,
    pub arguments: Vec<CString>,
    pub environment: Vec<CString>,
    pub directory: CString,
    pub stdio: [OwnedFd; 3],
    pub filter: Vec<libc::sock_filter>,
}

/// A launch in the form that the C library takes.
struct Child<'a> {
    launch: &'a Launch,
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    /// The child sends its pid here, and goes on once a byte comes back.
    gate: RawFd,
    tracers_end: RawFd,
}

extern "C" fn run_child(child: *mut c_void) -> c_int {
    // SAFETY: `vfork` passes a `Child`, and is suspended for as long as this runs. The strings and lists are
    // terminated. Only async-signal-safe functions are called, and only this stack and `errno` are written.
    unsafe {
        let Child {
            launch,
            arguments,
            environment,
            gate,
            tracers_end,
        } = &*child.cast::<Child>();
        let filter = libc::sock_fprog {
            len: launch.filter.len() as u16,
            filter: launch.filter.as_ptr().cast_mut(),
        };
        libc::close(*tracers_end);
        let (pid, mut byte, on, off) = (libc::getpid().to_ne_bytes(), 0u8, 1usize, 0usize);
        let ready = libc::write(*gate, pid.as_ptr().cast(), pid.len()) > 0
            && libc::read(*gate, (&raw mut byte).cast(), 1) == 1
            && libc::setpgid(0, 0) == 0
            && libc::signal(libc::SIGPIPE, libc::SIG_DFL) != libc::SIG_ERR
            && launch
                .stdio
                .iter()
                .zip(0..)
                .all(|(from, to)| libc::dup2(from.as_raw_fd(), to) == to)
            && libc::chdir(launch.directory.as_ptr()) == 0
            && libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, off, off, off) == 0
            && libc::prctl(
                libc::PR_SET_SECCOMP,
                libc::SECCOMP_MODE_FILTER as usize,
                &raw const filter,
            ) == 0;
        if ready {
            libc::execvpe(
                launch.program.as_ptr(),
                arguments.as_ptr(),
                environment.as_ptr(),
            );
        }
        libc::_exit(*libc::__errno_location())
    }
}

/// Returns once the child has called exec or has ended. It borrows our memory until then, as in `posix_spawn`:
/// copying the page tables for a `fork` costs a quarter of a whole run.
fn vfork(launch: &Launch, gate: &UnixStream, tracers_end: RawFd) -> io::Result<()> {
    let pointers = |strings: &[CString]| -> Vec<*const c_char> {
        strings
            .iter()
            .map(|string| string.as_ptr())
            .chain([ptr::null()])
            .collect()
    };
    let (arguments, environment) = (pointers(&launch.arguments), pointers(&launch.environment));
    // For a script without `#!`, `execvpe` copies the arguments to the stack. A `u128` has a stack's alignment.
    let mut stack =
        Vec::<u128>::with_capacity(CHILD_STACK_BYTES / size_of::<u128>() + arguments.len());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let mut child = Child {
        launch,
        arguments,
        environment,
        gate: gate.as_raw_fd(),
        tracers_end,
    };
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: `CLONE_VFORK` suspends this thread, so `stack` and `child` outlive their use and nothing else
    // touches them or this thread's `errno`.
    checked(unsafe { libc::clone(run_child, top.cast(), flags, (&raw mut child).cast()) }.into())
}

/// Starts a child, seized by this thread. If it cannot exec, its exit code is the errno.
pub(super) fn spawn_seized(launch: Launch) -> io::Result<i32> {
    let (gate, mut opener) = UnixStream::pair()?;
    let tracers_end = opener.as_raw_fd();
    // Another thread is suspended, since this one has to seize the child before its exec.
    let starter = thread::Builder::new().spawn(move || vfork(&launch, &gate, tracers_end))?;
    let mut pid = [0; 4];
    if let Err(silence) = opener.read_exact(&mut pid) {
        return Err(starter.join().ok().and_then(Result::err).unwrap_or(silence));
    }
    let pid = i32::from_ne_bytes(pid);

    let options = libc::PTRACE_O_EXITKILL
        | libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_TRACESECCOMP
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACEEXEC;
    // SAFETY: this request takes a number, not a pointer.
    let seized =
        checked(unsafe { libc::ptrace(libc::PTRACE_SEIZE, pid, 0usize, options as usize) });
    seized
        .and_then(|()| opener.write_all(&[0]))
        .map(|()| pid)
        .inspect_err(|_| {
            // SAFETY: the child is ours and not yet reaped, and a null status is allowed.
            unsafe {
                libc::kill(pid, libc::SIGKILL);
                libc::waitpid(pid, ptr::null_mut(), libc::__WALL);
            }
        })
}

/// The next change in a task that this thread traces, as (task, wait status); `None` once there is no task.
pub(super) fn wait() -> Option<(i32, c_int)> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is a live local. `__WNOTHREAD` leaves other threads' children to them.
        let tid = unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL | libc::__WNOTHREAD) };
        match checked(tid.into()) {
            Ok(()) => return Some((tid, status)),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) => return None,
        }
    }
}

pub(super) enum Resume {
    WithSignal(c_int),
    UntilReturn,
    /// Stays stopped by job control.
    Listening,
}

/// Failure means that the task was killed, which `wait` reports.
pub(super) fn resume(tid: i32, how: Resume) {
    let (request, signal) = match how {
        Resume::WithSignal(signal) => (libc::PTRACE_CONT, signal),
        Resume::UntilReturn => (libc::PTRACE_SYSCALL, 0),
        Resume::Listening => (libc::PTRACE_LISTEN, 0),
    };
    // SAFETY: these requests take a number, not a pointer.
    unsafe { libc::ptrace(request, tid, 0usize, signal as usize) };
}

/// At an exec stop, the id that the thread had before it became the leader.
pub(super) fn former_id(tid: i32) -> io::Result<i32> {
    let mut id: libc::c_ulong = 0;
    // SAFETY: the kernel writes one unsigned long to a live local.
    checked(unsafe { libc::ptrace(libc::PTRACE_GETEVENTMSG, tid, 0usize, &raw mut id) })
        .map(|()| id as i32)
}

pub(super) fn registers(tid: i32) -> io::Result<Registers> {
    let mut registers = [0; arch::WORDS];
    let mut buffer = buffer_of(&mut registers);
    // SAFETY: the kernel writes no more than the buffer's length, and any bits are valid integers.
    checked(unsafe { libc::ptrace(libc::PTRACE_GETREGSET, tid, NT_PRSTATUS, &raw mut buffer) })?;
    Ok(registers)
}

pub(super) fn set_registers(tid: i32, registers: Registers) -> io::Result<()> {
    set_register_set(tid, NT_PRSTATUS, registers)
}

/// Makes the kernel pass over the call at which the task is stopped.
pub(super) fn skip_call(tid: i32, mut registers: Registers) -> io::Result<()> {
    if cfg!(target_arch = "aarch64") {
        const NT_ARM_SYSTEM_CALL: usize = 0x404;
        set_register_set(tid, NT_ARM_SYSTEM_CALL, [-1 as c_int])?;
    } else {
        registers[arch::NUMBER] = u64::MAX;
    }
    set_registers(tid, registers)
}

fn set_register_set<T, const N: usize>(tid: i32, set: usize, mut words: [T; N]) -> io::Result<()> {
    let mut buffer = buffer_of(&mut words);
    // SAFETY: the kernel reads no more than the buffer's length.
    checked(unsafe { libc::ptrace(libc::PTRACE_SETREGSET, tid, set, &raw mut buffer) })
}

fn buffer_of<T>(words: &mut [T]) -> libc::iovec {
    libc::iovec {
        iov_len: size_of_val(words),
        iov_base: words.as_mut_ptr().cast::<c_void>(),
    }
}

fn checked(result: libc::c_long) -> io::Result<()> {
    if result == -1 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}
