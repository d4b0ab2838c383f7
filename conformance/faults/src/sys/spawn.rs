//! Starts a child in a process group of its own, in the same way whether it is traced or not.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString, c_char};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::{env, io, mem, ptr};

use super::checked;
use super::guardian::Entry;
use crate::error::{Error, Result, Untraceable, is_shortage};
use crate::launch::Launch;

/// What a child needs in order to be traced.
pub(crate) struct Tracing {
    /// The child sends its pid here, and goes on once a byte comes back.
    pub gate: UnixStream,
    /// The gate's other end, which the child must not hold while it waits.
    pub tracers_end: RawFd,
    /// A seccomp program, as (code, jump if true, jump if false, operand).
    pub filter: Vec<(u16, u8, u8, u32)>,
}

/// A launch in the form that the C library takes, made beforehand because the child may not allocate.
struct Prepared {
    /// Where the program may be, in the order of `PATH`.
    candidates: Vec<CString>,
    arguments: Strings,
    environment: Strings,
    directory: CString,
    stdio: [OwnedFd; 3],
    unprivileged: bool,
}

/// The step at which a child gave up.
#[derive(Clone, Copy)]
enum Stage {
    Prepare,
    Seize,
    Filter,
    Exec,
}

/// Gives the child's pid once it runs the program, and enters its group in `entry` before that.
pub(crate) fn spawn(
    launch: &Launch,
    stdio: [OwnedFd; 3],
    tracing: Option<&Tracing>,
    entry: &Entry,
) -> Result<i32> {
    let cannot_start = |cause| Error::CannotStart {
        program: launch.argv.first().cloned().unwrap_or_default(),
        cause,
    };
    let prepared = Prepared::new(launch, stdio).map_err(cannot_start)?;
    platform::spawn(prepared, tracing, entry).map_err(|(stage, cause)| match stage {
        _ if is_shortage(&cause) => Error::machine("start a process")(cause),
        Stage::Prepare => Error::machine("prepare a process")(cause),
        Stage::Seize => Untraceable::Forbidden(cause).into(),
        Stage::Filter => Untraceable::NoFilter(cause).into(),
        Stage::Exec => cannot_start(cause),
    })
}

impl Prepared {
    fn new(launch: &Launch, stdio: [OwnedFd; 3]) -> io::Result<Prepared> {
        let program = launch.argv.first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut variables: BTreeMap<OsString, OsString> = env::vars_os().collect();
        variables.extend(launch.env.iter().cloned());
        let candidates = if program.as_bytes().contains(&b'/') || program.is_empty() {
            vec![c_string(program)?]
        } else {
            let search = variables.get(OsStr::new("PATH"));
            env::split_paths(search.map_or("/bin:/usr/bin".as_ref(), OsString::as_os_str))
                .map(|directory| c_string(directory.join(program)))
                .collect::<io::Result<_>>()?
        };
        let assignments = variables
            .into_iter()
            .map(|pair| <[_; 2]>::from(pair).join("=".as_ref()));
        Ok(Prepared {
            candidates,
            arguments: Strings::new(&launch.argv)?,
            environment: Strings::new(assignments)?,
            directory: c_string(&launch.cwd)?,
            stdio,
            unprivileged: launch.unprivileged,
        })
    }

    /// Gives the process its surroundings.
    ///
    /// # Safety
    /// Only for a new child. It may share the parent's memory, so this must neither allocate nor lock, and may
    /// call only async-signal-safe functions.
    unsafe fn enter(&self) -> io::Result<()> {
        // SAFETY: the pointers lead to a live local and a terminated string, and the rest are numbers.
        unsafe {
            checked(libc::setpgid(0, 0))?;
            // A program's signals should not depend on how its supervisor was started.
            for signal in [libc::SIGPIPE, libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
                libc::signal(signal, libc::SIG_DFL);
            }
            let mut none: libc::sigset_t = mem::zeroed();
            libc::sigemptyset(&raw mut none);
            checked(libc::sigprocmask(
                libc::SIG_SETMASK,
                &raw const none,
                ptr::null_mut(),
            ))?;
            for (from, to) in self.stdio.iter().zip(0..) {
                checked(libc::dup2(from.as_raw_fd(), to))?;
            }
            checked(libc::chdir(self.directory.as_ptr()))
        }
    }

    /// Returns only if no candidate can be executed.
    fn exec(&self) -> io::Error {
        let mut reason = libc::ENOENT;
        for candidate in &self.candidates {
            let (arguments, environment) = (&self.arguments.pointers, &self.environment.pointers);
            // SAFETY: the strings and both lists are terminated.
            unsafe { libc::execve(candidate.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
            match io::Error::last_os_error().raw_os_error() {
                Some(libc::EACCES) => reason = libc::EACCES,
                Some(libc::ENOENT | libc::ENOTDIR) => {}
                _ => return io::Error::last_os_error(),
            }
        }
        io::Error::from_raw_os_error(reason)
    }
}

/// A list of strings that ends with a null pointer.
struct Strings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

// SAFETY: the pointers lead only into `_owned`, which never changes.
unsafe impl Send for Strings {}
// SAFETY: as for `Send`.
unsafe impl Sync for Strings {}

impl Strings {
    fn new(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<Strings> {
        let owned: Vec<CString> = words.into_iter().map(c_string).collect::<io::Result<_>>()?;
        Ok(Strings {
            pointers: owned
                .iter()
                .map(|it| it.as_ptr())
                .chain([ptr::null()])
                .collect(),
            _owned: owned,
        })
    }
}

fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}

#[cfg(target_os = "linux")]
mod platform {
    use std::ffi::{c_int, c_void};

    use super::*;

    const STACK_BYTES: usize = 64 << 10;

    struct Child<'a> {
        prepared: &'a Prepared,
        tracing: Option<&'a Tracing>,
        filter: Vec<libc::sock_filter>,
        entry: &'a Entry,
        failure: Option<(Stage, io::Error)>,
    }

    /// The child borrows our memory until its exec, as in `posix_spawn`: copying the page tables for a `fork`
    /// costs a quarter of a whole run.
    pub(super) fn spawn(
        prepared: Prepared,
        tracing: Option<&Tracing>,
        entry: &Entry,
    ) -> Result<i32, (Stage, io::Error)> {
        let instructions = tracing.iter().flat_map(|tracing| &tracing.filter);
        let mut child = Child {
            prepared: &prepared,
            tracing,
            filter: instructions
                .map(|&(code, jt, jf, k)| libc::sock_filter { code, jt, jf, k })
                .collect(),
            entry,
            failure: None,
        };
        // A `u128` has a stack's alignment.
        let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: `CLONE_VFORK` suspends this thread, so `stack` and `child` outlive their use and nothing else
        // touches them or this thread's `errno`.
        let pid = unsafe { libc::clone(run, top.cast(), flags, (&raw mut child).cast()) };
        checked(pid).map_err(|cause| (Stage::Prepare, cause))?;
        let Some(failure) = child.failure else {
            return Ok(pid);
        };
        // A child that has been seized is reaped by its tracer.
        if tracing.is_none() || matches!(failure.0, Stage::Seize) {
            // SAFETY: the child is ours, and a null status is allowed.
            unsafe { libc::waitpid(pid, ptr::null_mut(), 0) };
        }
        Err(failure)
    }

    /// The user stays the same, so the program can still be reached. It allocates nothing.
    fn drop_capabilities() -> io::Result<()> {
        const VERSION_3: u32 = 0x2008_0522;
        let (header, none) = ([VERSION_3, 0], [0u32; 6]);
        // SAFETY: the kernel reads a header and two sets of three words, which are live locals.
        unsafe {
            checked(libc::syscall(
                libc::SYS_capset,
                header.as_ptr(),
                none.as_ptr(),
            ))?;
            // Without this, root would get them back at its exec.
            checked(libc::prctl(
                libc::PR_SET_NO_NEW_PRIVS,
                1usize,
                0usize,
                0usize,
                0usize,
            ))
        }
    }

    extern "C" fn run(child: *mut c_void) -> c_int {
        // SAFETY: `spawn` passes a `Child`, and is suspended for as long as this runs in the new process.
        unsafe {
            let child = &mut *child.cast::<Child>();
            let Err(failure) = start(child);
            child.failure = Some(failure);
            libc::_exit(127)
        }
    }

    /// # Safety
    /// As for [`Prepared::enter`].
    unsafe fn start(child: &Child) -> Result<std::convert::Infallible, (Stage, io::Error)> {
        // SAFETY: the pointers lead to live locals of the lengths given, and to the filter.
        unsafe {
            let pid = libc::syscall(libc::SYS_getpid) as i32;
            child.entry.set(pid);
            if let Some(tracing) = child.tracing {
                libc::close(tracing.tracers_end);
                let (gate, mut refusal) = (tracing.gate.as_raw_fd(), libc::EPERM as u8);
                libc::write(gate, (&raw const pid).cast(), size_of_val(&pid));
                libc::read(gate, (&raw mut refusal).cast(), 1);
                if refusal != 0 {
                    return Err((Stage::Seize, io::Error::from_raw_os_error(refusal.into())));
                }
            }
            child
                .prepared
                .enter()
                .map_err(|cause| (Stage::Prepare, cause))?;
            if child.prepared.unprivileged {
                drop_capabilities().map_err(|cause| (Stage::Prepare, cause))?;
            }
            if child.tracing.is_some() {
                let filter = libc::sock_fprog {
                    len: child.filter.len() as u16,
                    filter: child.filter.as_ptr().cast_mut(),
                };
                let (on, off, mode) = (1usize, 0usize, libc::SECCOMP_MODE_FILTER as usize);
                checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, off, off, off))
                    .and_then(|()| {
                        checked(libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter))
                    })
                    .map_err(|cause| (Stage::Filter, cause))?;
            }
        }
        Err((Stage::Exec, child.prepared.exec()))
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::os::unix::process::CommandExt;

    use super::*;

    /// The standard library forks and reports a failure, and the hook does the rest.
    pub(super) fn spawn(
        prepared: Prepared,
        _: Option<&Tracing>,
        entry: &Entry,
    ) -> Result<i32, (Stage, io::Error)> {
        let mut command = std::process::Command::new("/");
        // SAFETY: the hook runs in a new child, as `enter` asks.
        unsafe { command.pre_exec(move || prepared.enter().and_then(|()| Err(prepared.exec()))) };
        let pid = command.spawn().map_err(|cause| (Stage::Exec, cause))?.id() as i32;
        entry.set(pid);
        Ok(pid)
    }
}
