//! Tells whether a stopped system call would change a file outside the watched directory.

use std::path::PathBuf;
use std::{fs, io};

use super::decode::Decoder;
use super::syscalls::{Name, Shape};
use crate::call::Op;

/// The path outside that the call would change. A write needs no check, since its file had to be opened.
pub(super) fn trespass(decoder: &Decoder, shape: Shape) -> io::Result<Option<PathBuf>> {
    let opened = |name, flags: i32| {
        let may_change = flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) != 0;
        Vec::from_iter(may_change.then_some((name, flags & libc::O_NOFOLLOW == 0)))
    };
    // Each name that the call changes, and whether a symlink there is followed.
    let names = match shape {
        Shape::Open(name, flags) => opened(name, decoder.arguments[flags] as i32),
        Shape::OpenHow => opened(Name::At(0), decoder.how_flags()?),
        Shape::Plain(op, name) if op.may_change() => vec![(name, false)],
        Shape::Following(op, name) if op.may_change() => vec![(name, true)],
        Shape::Attributes(name) => vec![(name, false), (name, true)],
        // A second name for a file outside would let later writes through.
        Shape::Move(_, from, to) => vec![(from, false), (to, false)],
        Shape::LinkAt => vec![
            (Name::At(0), decoder.has(4, libc::AT_SYMLINK_FOLLOW)),
            (Name::At(2), false),
        ],
        _ => Vec::new(),
    };
    let only_opens = matches!(
        shape,
        Shape::Open(..) | Shape::OpenHow | Shape::Following(Op::Create, _)
    );
    for (name, follow) in names {
        let (path, handle) = decoder.locate(name, follow)?;
        let existing = fs::symlink_metadata(&path).ok();
        let is_harmless = match &existing {
            _ if path.starts_with(decoder.root) || path.starts_with("/proc") => true,
            // Such as `/dev/null`, or a terminal.
            Some(existing) if only_opens => !existing.is_file(),
            // `mkdir -p` tries every directory on the way, and needs to hear that it exists.
            Some(_) => matches!(shape, Shape::Plain(Op::Mkdir, _)),
            // A pipe or a file in memory has a descriptor and no path.
            None => handle.is_some() || path.is_relative(),
        };
        if !is_harmless {
            return Ok(Some(path));
        }
    }
    Ok(None)
}
