//! Where each processor keeps a system call, as indices into the kernel's `NT_PRSTATUS` register set.

#[cfg(target_arch = "x86_64")]
mod layout {
    pub(crate) const AUDIT_ARCH: u32 = 0xc000_003e;
    /// Set in the numbers of the x32 ABI.
    pub(crate) const FOREIGN_BIT: u32 = 0x4000_0000;
    pub(crate) const WORDS: usize = 27;
    /// `orig_rax`
    pub(crate) const NUMBER: usize = 15;
    /// `rax`
    pub(crate) const RESULT: usize = 10;
    /// `rsp`
    pub(crate) const STACK: usize = 19;
    /// `rdi`, `rsi`, `rdx`, `r10`, `r8`, `r9`
    pub(crate) const ARGUMENTS: [usize; 6] = [14, 13, 12, 7, 9, 8];
}

#[cfg(target_arch = "aarch64")]
mod layout {
    pub(crate) const AUDIT_ARCH: u32 = 0xc000_00b7;
    pub(crate) const FOREIGN_BIT: u32 = 0;
    pub(crate) const WORDS: usize = 34;
    pub(crate) const NUMBER: usize = 8;
    pub(crate) const RESULT: usize = 0;
    pub(crate) const STACK: usize = 31;
    pub(crate) const ARGUMENTS: [usize; 6] = [0, 1, 2, 3, 4, 5];
}

pub(crate) use layout::*;

pub(crate) type Registers = [u64; WORDS];
