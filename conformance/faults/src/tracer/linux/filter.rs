//! The seccomp program, which lets every call that does not matter pass without a stop.

use std::mem::offset_of;

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, seccomp_data,
};

use super::decode::{FICLONE, LOCK_COMMANDS};
use super::syscalls::{self, Name, Shape};
use super::whims;
use crate::call::Op;
use crate::launch::Trace;
use crate::sys::arch;

/// (code, jump if true, jump if false, operand)
type Instruction = (u16, u8, u8, u32);

/// When a system call stops. The numbers are positions of arguments.
#[derive(Clone, Copy)]
pub(super) enum When {
    Never,
    Always,
    AnyBit(usize, i32),
    NoBit(usize, i32),
    OneOf(usize, &'static [i32]),
}

/// Every system call that may stop under `trace`. One that is listed twice stops if either entry says so.
fn stops(trace: &Trace) -> Vec<(c_long, When)> {
    let file_calls = syscalls::all().map(|(number, shape)| (number, when(shape, trace)));
    file_calls.chain(whims::stops(&trace.whims)).collect()
}

fn when(shape: Shape, trace: &Trace) -> When {
    let only_if = |wanted| if wanted { When::Always } else { When::Never };
    match shape {
        Shape::Plain(op, _) | Shape::Following(op, _) => only_if(trace.stops_at(op)),
        // The C library makes `fstat` as one of these, with an empty path.
        Shape::Stat(Name::At(_), flags) => {
            match (trace.stops_at(Op::Stat), trace.stops_at(Op::Fstat)) {
                (true, false) => When::NoBit(flags, libc::AT_EMPTY_PATH),
                (false, true) => When::AnyBit(flags, libc::AT_EMPTY_PATH),
                (both, _) => only_if(both),
            }
        }
        Shape::Open(_, flags) if !trace.stops_at(Op::Open) => {
            When::AnyBit(flags, libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC)
        }
        Shape::Map => When::AnyBit(3, libc::MAP_SHARED),
        Shape::Fcntl => When::OneOf(1, &LOCK_COMMANDS),
        Shape::Ioctl => When::OneOf(1, &[FICLONE]),
        Shape::Attributes(_) => only_if(trace.confined),
        _ => When::Always,
    }
}

pub(super) fn program(trace: &Trace) -> Vec<Instruction> {
    // Without a tracer, a call that should stop fails. A detachable program is stepped through instead.
    let stop = answer(if trace.detachable {
        libc::SECCOMP_RET_ALLOW
    } else {
        libc::SECCOMP_RET_TRACE
    });
    let load_number = load(offset_of!(seccomp_data, nr));
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        jump(BPF_JEQ, arch::AUDIT_ARCH, 1, 0),
        stop,
        load_number,
        jump(BPF_JSET, arch::FOREIGN_BIT, 0, 1),
        stop,
        // A runtime that finds no io_uring falls back to calls that can be seen.
        jump(BPF_JEQ, libc::SYS_io_uring_setup as u32, 0, 1),
        answer(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ];
    for (number, when) in stops(trace) {
        // Both processors are little-endian, so this is an argument's lower half.
        let argument = |position: usize| load(offset_of!(seccomp_data, args) + 8 * position);
        let test = |position, jump| vec![argument(position), jump, stop, load_number];
        let body = match when {
            When::Never => continue,
            When::Always => vec![stop],
            When::AnyBit(position, bits) => test(position, jump(BPF_JSET, bits as u32, 0, 1)),
            When::NoBit(position, bits) => test(position, jump(BPF_JSET, bits as u32, 1, 0)),
            When::OneOf(position, values) => values
                .iter()
                .flat_map(|&value| test(position, jump(BPF_JEQ, value as u32, 0, 1)))
                .collect(),
        };
        program.push(jump(BPF_JEQ, number as u32, 0, body.len() as u8));
        program.extend(body);
    }
    program.push(answer(libc::SECCOMP_RET_ALLOW));
    program
}

fn load(offset: usize) -> Instruction {
    ((BPF_LD | BPF_W | BPF_ABS) as u16, 0, 0, offset as u32)
}

fn jump(test: u32, operand: u32, skip_if_true: u8, skip_if_false: u8) -> Instruction {
    (
        (BPF_JMP | test | BPF_K) as u16,
        skip_if_true,
        skip_if_false,
        operand,
    )
}

fn answer(action: u32) -> Instruction {
    ((BPF_RET | BPF_K) as u16, 0, 0, action)
}
