//! Turns a stopped system call into a [`FileCall`], if it touches the watched directory.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::syscalls::{Name, Shape};
use super::task::Task;
use crate::tracer::call::OpenFile;
use crate::tracer::{FileCall, Op};

const FICLONE: u32 = 0x4004_9409;

pub(super) struct Decoded {
    pub call: FileCall,
    pub shortening: Option<Shortening>,
    /// It may wait for a lock that another task of the tree has yet to drop.
    pub may_block: bool,
}

/// The edits that make a write take half of its bytes.
pub(super) struct Shortening {
    /// A position among the arguments, and its new value.
    pub argument: (usize, u64),
    pub patch: Option<Patch>,
}

/// A word of the task's memory to change during the call.
pub(super) struct Patch {
    pub address: u64,
    pub during: u64,
    pub after: u64,
}

pub(super) struct Decoder<'a> {
    pub task: &'a Task,
    pub root: &'a Path,
    pub arguments: [u64; 6],
}

impl Decoder<'_> {
    pub(super) fn decode(&self, shape: Shape) -> io::Result<Option<Decoded>> {
        let has = |position: usize, flag: i32| self.arguments[position] as i32 & flag != 0;
        let mut may_block = false;
        let call = match shape {
            Shape::Plain(op, name) => self.call(op, name, false)?,
            Shape::Following(op, name) => self.call(op, name, true)?,
            Shape::Stat(name, flags) => {
                self.call(Op::Stat, name, !has(flags, libc::AT_SYMLINK_NOFOLLOW))?
            }
            Shape::Open(name, flags) => self.open(name, self.arguments[flags] as i32)?,
            Shape::OpenHow => self.open(
                Name::At(0),
                self.task.words(self.arguments[2], 1)?[0] as i32,
            )?,
            Shape::Move(op, from, to) => self.moving(op, from, to, false)?,
            Shape::LinkAt => self.moving(
                Op::Link,
                Name::At(0),
                Name::At(2),
                has(4, libc::AT_SYMLINK_FOLLOW),
            )?,
            Shape::Write => return self.write(0, 2, self.arguments[2]),
            Shape::WriteVector { has_flags } => {
                return self.write_vector(has_flags && has(5, libc::RWF_SYNC | libc::RWF_DSYNC));
            }
            Shape::Copy { from, to, length } => {
                match self.write(to, length, self.copy_length(from, length))? {
                    None => self.call(Op::Read, Name::Descriptor(from), false)?,
                    write => return Ok(write),
                }
            }
            Shape::Ioctl if self.arguments[1] as u32 == FICLONE => {
                self.call(Op::Write, Name::Descriptor(0), false)?
            }
            Shape::Flock => {
                may_block = !has(1, libc::LOCK_NB | libc::LOCK_UN);
                let op = if has(1, libc::LOCK_UN) {
                    Op::Unlock
                } else {
                    Op::Lock
                };
                self.call(op, Name::Descriptor(0), false)?
            }
            Shape::Fcntl => {
                let command = self.arguments[1] as i32;
                may_block = matches!(command, libc::F_SETLKW | libc::F_OFD_SETLKW);
                if !may_block && !matches!(command, libc::F_SETLK | libc::F_OFD_SETLK) {
                    return Ok(None);
                }
                self.call(Op::RecordLock, Name::Descriptor(0), false)?
            }
            Shape::SyncFs => {
                let handle = self.task.handle(self.arguments[0]);
                let metadata = fs::metadata(&handle)?;
                let file = Some(OpenFile::new(handle, &metadata));
                let call = FileCall {
                    file,
                    ..bare(Op::FlushAll, PathBuf::new())
                };
                (metadata.dev() == fs::metadata(self.root)?.dev()).then_some(call)
            }
            Shape::Sync => Some(bare(Op::FlushAll, PathBuf::new())),
            Shape::Ioctl => None,
        };
        Ok(call.map(|call| Decoded {
            call,
            shortening: None,
            may_block,
        }))
    }

    /// The real path that an argument names and, if it does so by descriptor, a handle to the file.
    fn locate(&self, name: Name, follow: bool) -> io::Result<(PathBuf, Option<PathBuf>)> {
        let (base, path) = match name {
            Name::Descriptor(position) => (self.arguments[position], PathBuf::new()),
            Name::Path(position) => (
                libc::AT_FDCWD as u64,
                self.task.path(self.arguments[position])?,
            ),
            Name::At(position) => (
                self.arguments[position],
                self.task.path(self.arguments[position + 1])?,
            ),
        };
        if path.as_os_str().is_empty() {
            let handle = self.task.handle(base);
            return Ok((fs::read_link(&handle)?, Some(handle)));
        }
        Ok((self.task.resolve(base, &path, follow), None))
    }

    fn call(&self, op: Op, name: Name, follow: bool) -> io::Result<Option<FileCall>> {
        let (path, handle) = self.locate(name, follow)?;
        let Ok(inside) = path.strip_prefix(self.root) else {
            return Ok(None);
        };
        // A call on a FIFO may wait for another task's call, so it cannot be given a turn of its own.
        let metadata = fs::metadata(handle.as_ref().unwrap_or(&path)).ok();
        if metadata
            .as_ref()
            .is_some_and(|it| !it.is_file() && !it.is_dir())
            && op != Op::Remove
        {
            return Ok(None);
        }
        let file = handle
            .zip(metadata)
            .map(|(handle, metadata)| OpenFile::new(handle, &metadata));
        Ok(Some(FileCall {
            file,
            ..bare(op, inside.to_owned())
        }))
    }

    fn open(&self, name: Name, flags: i32) -> io::Result<Option<FileCall>> {
        let unnamed = flags & libc::O_TMPFILE == libc::O_TMPFILE;
        let op = if unnamed || flags & (libc::O_CREAT | libc::O_TRUNC) != 0 {
            Op::Create
        } else {
            Op::Open
        };
        self.call(op, name, flags & libc::O_NOFOLLOW == 0)
    }

    fn moving(&self, op: Op, from: Name, to: Name, follow: bool) -> io::Result<Option<FileCall>> {
        let [source, path] =
            [self.locate(from, follow)?.0, self.locate(to, false)?.0].map(|path| {
                path.strip_prefix(self.root)
                    .map_or(path.clone(), Path::to_owned)
            });
        Ok(
            (source.is_relative() || path.is_relative()).then(|| FileCall {
                source: Some(source),
                ..bare(op, path)
            }),
        )
    }

    fn write(
        &self,
        descriptor: usize,
        length_argument: usize,
        length: u64,
    ) -> io::Result<Option<Decoded>> {
        let Some(call) = self.call(Op::Write, Name::Descriptor(descriptor), false)? else {
            return Ok(None);
        };
        // `O_SYNC` includes this bit.
        let synchronous = self.task.open_flags(self.arguments[descriptor])? & libc::O_DSYNC != 0;
        let shortening = (length > 1).then_some(Shortening {
            argument: (length_argument, length / 2),
            patch: None,
        });
        Ok(Some(Decoded {
            call: FileCall {
                length,
                synchronous,
                ..call
            },
            shortening,
            may_block: false,
        }))
    }

    fn write_vector(&self, synchronous: bool) -> io::Result<Option<Decoded>> {
        let Some(mut write) = self.write(0, 2, 0)? else {
            return Ok(None);
        };
        let [_, list, count, ..] = self.arguments;
        let words = self
            .task
            .words(list, count.min(libc::UIO_MAXIOV as u64) as usize * 2)?;
        let lengths = || words.iter().copied().skip(1).step_by(2);
        write.call.length = lengths().fold(0, u64::saturating_add);
        write.call.synchronous |= synchronous;
        let mut wanted = write.call.length / 2;
        for (index, length) in (0..).zip(lengths()) {
            if (1..=length).contains(&wanted) {
                let patch = Patch {
                    address: list + index * 16 + 8,
                    during: wanted,
                    after: length,
                };
                write.shortening = Some(Shortening {
                    argument: (2, index + 1),
                    patch: Some(patch),
                });
            }
            wanted = wanted.saturating_sub(length);
        }
        Ok(Some(write))
    }

    /// Callers often ask to copy far more than there is.
    fn copy_length(&self, from: usize, length: usize) -> u64 {
        let source = fs::metadata(self.task.handle(self.arguments[from]))
            .ok()
            .filter(fs::Metadata::is_file);
        self.arguments[length].min(source.map_or(u64::MAX, |source| source.len()))
    }
}

impl OpenFile {
    fn new(handle: PathBuf, metadata: &fs::Metadata) -> OpenFile {
        OpenFile {
            inode: crate::tracer::Inode::of(metadata),
            is_directory: metadata.is_dir(),
            handle,
        }
    }
}

fn bare(op: Op, path: PathBuf) -> FileCall {
    FileCall {
        op,
        path,
        source: None,
        file: None,
        length: 0,
        synchronous: false,
    }
}
