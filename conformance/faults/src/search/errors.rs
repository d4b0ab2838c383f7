//! Which errors a call can meet, and which calls of a long series stand for the rest.

use std::collections::HashMap;

use crate::call::{Errno, Op, Outcome};
use crate::disk::Step;
use crate::fault::Fault;
use crate::site::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likelihood {
    /// A full, failing or forbidding disk, or a file system that lacks a facility.
    Usual,
    /// The rest of what the call's manual page allows.
    Rare,
}

/// The faults that the step at `index` can meet with the arguments that it had. An error that would lie about
/// the files, such as ENOENT, is not among them.
pub fn possible_faults(steps: &[Step], index: usize, likelihood: Likelihood) -> Vec<Fault> {
    use Errno as E;
    let step = &steps[index];
    let (usual, rare): (&[Errno], &[Errno]) = match step.call.op {
        Op::Stat => (&[E::EIO, E::EACCES], &[E::ENOMEM, E::EOVERFLOW, E::ESTALE]),
        Op::Fstat => (&[E::EIO], &[E::ENOMEM, E::EOVERFLOW]),
        Op::Open => (
            &[E::EIO, E::EACCES],
            &[
                E::EMFILE,
                E::ENFILE,
                E::ENOMEM,
                E::EPERM,
                E::EINTR,
                E::ESTALE,
            ],
        ),
        Op::Create if !step.changed => (
            &[E::EIO, E::EACCES],
            &[
                E::EROFS,
                E::EMFILE,
                E::ENFILE,
                E::ENOMEM,
                E::EPERM,
                E::EINTR,
            ],
        ),
        Op::Create => (
            &[E::ENOSPC, E::EIO, E::EACCES],
            &[
                E::EDQUOT,
                E::EROFS,
                E::EMFILE,
                E::ENFILE,
                E::ENOMEM,
                E::EPERM,
                E::EINTR,
            ],
        ),
        Op::Read => (&[E::EIO], &[E::EINTR, E::ESTALE]),
        Op::List => (&[E::EIO], &[E::ENOMEM, E::ESTALE]),
        Op::Write | Op::Resize => (
            &[E::ENOSPC, E::EIO],
            &[E::EDQUOT, E::EFBIG, E::EINTR, E::EPERM],
        ),
        Op::Map => (&[E::ENOMEM], &[E::ENODEV]),
        Op::Chmod => (&[E::EIO], &[E::EPERM, E::EROFS]),
        // `sync` has no way to fail.
        Op::FlushAll if step.call.file.is_none() => (&[], &[]),
        Op::Flush if step.call.range.is_some() => (&[E::EIO, E::ENOSPC], &[E::EDQUOT]),
        Op::Flush | Op::FlushAll => (&[E::EIO, E::ENOSPC], &[E::EDQUOT, E::EROFS, E::EINTR]),
        // Only a file with data on its way to the disk can fail to close.
        Op::Close
            if steps[..index]
                .iter()
                .any(|it| it.call.op == Op::Write && it.file == step.file) =>
        {
            (&[E::EIO], &[E::ENOSPC, E::EDQUOT])
        }
        Op::Mkdir if !step.changed => (&[E::EIO, E::EACCES], &[E::ENOMEM]),
        Op::Mkdir | Op::Symlink => (
            &[E::ENOSPC, E::EIO, E::EACCES],
            &[E::EDQUOT, E::EROFS, E::EPERM, E::ENOMEM],
        ),
        Op::Link => (
            &[E::ENOSPC, E::EIO, E::EACCES],
            &[
                E::EPERM,
                E::EOPNOTSUPP,
                E::EMLINK,
                E::EXDEV,
                E::EDQUOT,
                E::EROFS,
                E::ENOMEM,
            ],
        ),
        Op::Rename => (
            &[E::EXDEV, E::EIO, E::ENOSPC, E::EACCES, E::EOPNOTSUPP],
            &[E::EBUSY, E::EPERM, E::EDQUOT, E::EROFS, E::ENOMEM],
        ),
        Op::Remove => (
            &[E::EIO, E::EACCES],
            &[E::EBUSY, E::EPERM, E::EROFS, E::ENOMEM],
        ),
        Op::Lock => (&[E::ENOLCK, E::EOPNOTSUPP], &[E::EINTR, E::ENOSYS]),
        Op::RecordLock => (&[], &[E::ENOLCK]),
        Op::Close | Op::Unlock | Op::Store => (&[], &[]),
    };
    let mut faults = Vec::new();
    if likelihood == Likelihood::Usual
        && step.call.op == Op::Write
        && matches!(step.outcome, Outcome::Returned(2..))
    {
        faults.push(Fault::Short);
    }
    let errors = if likelihood == Likelihood::Usual {
        usual
    } else {
        rare
    };
    faults.extend(errors.iter().copied().map(Fault::Fail));
    faults
}

/// The indices of the sites at which to place faults: all of them, but only the first two, the middle one and
/// the last two of a long series of one call on one name.
pub fn sample_series<'a>(sites: impl IntoIterator<Item = &'a Site>) -> Vec<usize> {
    let mut series: HashMap<(Op, &str), Vec<usize>> = HashMap::new();
    for (index, site) in sites.into_iter().enumerate() {
        series.entry((site.op, &site.name)).or_default().push(index);
    }
    let mut chosen = Vec::new();
    for ((op, _), indices) in series {
        let longest_whole = if matches!(op, Op::Read | Op::Write | Op::Flush) {
            5
        } else {
            16
        };
        match indices.len() {
            length if length <= longest_whole => chosen.extend(indices),
            length => chosen
                .extend([0, 1, (length - 1) / 2, length - 2, length - 1].map(|at| indices[at])),
        }
    }
    chosen.sort_unstable();
    chosen
}
