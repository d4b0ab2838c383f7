//! Cases with megabytes of data take turns on one thread and reuse its heap, so memory does not grow with `--jobs`.

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use crate::run::STACK_SIZE;

pub(super) const LARGE: usize = 500_000;

static THREAD: LazyLock<Result<ThreadPool, ThreadPoolBuildError>> = LazyLock::new(|| {
    ThreadPoolBuilder::new()
        .num_threads(1)
        .stack_size(STACK_SIZE)
        .build()
});

/// Runs `work`, whose largest call has about this many bytes of input, output and files.
pub(super) fn in_turn<T: Send>(bytes: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if bytes < LARGE {
        return work();
    }
    take_turn(work)
}

pub(super) fn take_turn<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let thread = THREAD
        .as_ref()
        .map_err(|error| anyhow!("cannot start a worker: {error}"))?;
    thread.install(work)
}
