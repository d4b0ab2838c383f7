//! The ptrace requests that the tracer makes.

use std::ffi::{c_int, c_void};
use std::io;

use super::arch::{self, Registers};
use super::checked;

const NT_PRSTATUS: usize = 1;
const PTRACE_GET_SYSCALL_INFO: u32 = 0x420e;

/// Makes this thread the tracer of `pid` and of all that it starts. Unless `detachable`, they die with it.
pub(crate) fn seize(pid: i32, detachable: bool) -> io::Result<()> {
    let mut options = libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_TRACESECCOMP
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACEEXEC;
    if !detachable {
        options |= libc::PTRACE_O_EXITKILL;
    }
    // SAFETY: this request takes a number, not a pointer.
    checked(unsafe { libc::ptrace(libc::PTRACE_SEIZE, pid, 0usize, options as usize) })
}

/// A system call that is about to be made.
pub(crate) struct Syscall {
    /// Whether it is of this program's own ABI. If not, the other fields mean something else.
    pub is_native: bool,
    pub number: u64,
    pub arguments: [u64; 6],
}

/// The call before which the task is stopped. It is `None` at any other stop.
pub(crate) fn syscall(tid: i32) -> io::Result<Option<Syscall>> {
    /// The kernel's `ptrace_syscall_info`, as far as it is the same at an entry and at a seccomp stop.
    #[derive(Default)]
    #[repr(C)]
    struct Info {
        stop: u8,
        _reserved: [u8; 3],
        arch: u32,
        _pointers: [u64; 2],
        number: u64,
        arguments: [u64; 6],
    }
    const ENTRY: u8 = 1;
    const SECCOMP: u8 = 3;
    let mut info = Info::default();
    let request = PTRACE_GET_SYSCALL_INFO as _;
    // SAFETY: the kernel writes no more than the size given, and any bits are valid integers.
    checked(unsafe { libc::ptrace(request, tid, size_of::<Info>(), &raw mut info) })?;
    Ok(matches!(info.stop, ENTRY | SECCOMP).then_some(Syscall {
        is_native: info.arch == arch::AUDIT_ARCH && info.number as u32 & arch::FOREIGN_BIT == 0
            || info.number as i32 == -1,
        number: info.number,
        arguments: info.arguments,
    }))
}

/// Fills `bytes` from the task's memory, and says how far it got before the mapping ended.
pub(crate) fn read_memory(tid: i32, address: u64, bytes: &mut [u8]) -> io::Result<usize> {
    let local = buffer_of(bytes);
    let remote = libc::iovec {
        iov_base: address as *mut c_void,
        iov_len: local.iov_len,
    };
    // SAFETY: the kernel writes no more than the local buffer's length, and checks the remote address.
    let count =
        unsafe { libc::process_vm_readv(tid, &raw const local, 1, &raw const remote, 1, 0) };
    checked(count as i64).map(|()| count as usize)
}

/// The next change in a task that this thread traces, as (task, wait status); `None` once there is no task.
pub(crate) fn wait() -> Option<(i32, c_int)> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is a live local. `__WNOTHREAD` leaves other threads' children to them.
        let tid = unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL | libc::__WNOTHREAD) };
        match checked(tid) {
            Ok(()) => return Some((tid, status)),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) => return None,
        }
    }
}

pub(crate) enum Resume {
    WithSignal(c_int),
    /// The same, and it stops again as it enters or leaves a call.
    UntilSyscall(c_int),
    /// Stays stopped by job control.
    Listening,
}

/// Failure means that the task was killed, which `wait` reports.
pub(crate) fn resume(tid: i32, how: Resume) {
    let (request, signal) = match how {
        Resume::WithSignal(signal) => (libc::PTRACE_CONT, signal),
        Resume::UntilSyscall(signal) => (libc::PTRACE_SYSCALL, signal),
        Resume::Listening => (libc::PTRACE_LISTEN, 0),
    };
    // SAFETY: these requests take a number, not a pointer.
    unsafe { libc::ptrace(request, tid, 0usize, signal as usize) };
}

/// At an exec stop, the id that the thread had before it became the leader.
pub(crate) fn former_id(tid: i32) -> io::Result<i32> {
    let mut id: libc::c_ulong = 0;
    // SAFETY: the kernel writes one unsigned long to a live local.
    checked(unsafe { libc::ptrace(libc::PTRACE_GETEVENTMSG, tid, 0usize, &raw mut id) })
        .map(|()| id as i32)
}

pub(crate) fn registers(tid: i32) -> io::Result<Registers> {
    let mut registers = [0; arch::WORDS];
    let mut buffer = buffer_of(&mut registers);
    // SAFETY: the kernel writes no more than the buffer's length, and any bits are valid integers.
    checked(unsafe { libc::ptrace(libc::PTRACE_GETREGSET, tid, NT_PRSTATUS, &raw mut buffer) })?;
    Ok(registers)
}

pub(crate) fn set_registers(tid: i32, registers: Registers) -> io::Result<()> {
    set_register_set(tid, NT_PRSTATUS, registers)
}

/// Makes the kernel pass over the call at which the task is stopped.
pub(crate) fn skip_call(tid: i32, mut registers: Registers) -> io::Result<()> {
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
