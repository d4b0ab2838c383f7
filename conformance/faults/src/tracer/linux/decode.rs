//! Turns a stopped system call into a [`FileCall`], if it touches the watched directory.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::inject::{Edit, Patch};
use super::syscalls::{Name, Shape};
use super::task::Task;
use crate::call::{FileCall, Inode, Op, OpenFile};

pub(super) const FICLONE: i32 = 0x4004_9409;
pub(super) const LOCK_COMMANDS: [i32; 4] = [
    libc::F_SETLK,
    libc::F_SETLKW,
    libc::F_OFD_SETLK,
    libc::F_OFD_SETLKW,
];

pub(super) struct Decoded {
    pub call: FileCall,
    /// What makes a write take half of its bytes.
    pub shortening: Option<Edit>,
    /// It may wait for a lock that another task has yet to drop.
    pub may_block: bool,
}

pub(super) struct Decoder<'a> {
    pub task: &'a Task,
    pub root: &'a Path,
    pub arguments: [u64; 6],
}

impl Decoder<'_> {
    pub(super) fn decode(&self, shape: Shape) -> io::Result<Option<Decoded>> {
        let argument = |position: Option<usize>| position.map(|position| self.arguments[position]);
        let mut may_block = false;
        let call = match shape {
            Shape::Plain(op, name) => self.call(op, name, false)?,
            Shape::Following(op, name) => self.call(op, name, true)?,
            Shape::Stat(name, flags) if self.has(flags, libc::AT_EMPTY_PATH) => {
                self.call(Op::Fstat, name, false)?
            }
            Shape::Stat(name, flags) => {
                self.call(Op::Stat, name, !self.has(flags, libc::AT_SYMLINK_NOFOLLOW))?
            }
            Shape::Open(name, flags) => self.open(name, self.arguments[flags] as i32)?,
            Shape::OpenHow => self.open(Name::At(0), self.how_flags()?)?,
            Shape::Move(op, from, to) => self.moving(op, from, to, false)?,
            Shape::LinkAt => {
                let follow = self.has(4, libc::AT_SYMLINK_FOLLOW);
                self.moving(Op::Link, Name::At(0), Name::At(2), follow)?
            }
            Shape::Write(offset) => return self.write(0, argument(offset), 2, self.arguments[2]),
            Shape::WriteVector { offset, has_flags } => {
                let flags = if has_flags {
                    self.arguments[5] as i32
                } else {
                    0
                };
                return self.write_vector(argument(offset), flags);
            }
            Shape::Copy {
                from,
                to,
                offset,
                length,
            } => {
                let offset = match argument(offset) {
                    None | Some(0) => None,
                    Some(pointer) => Some(self.task.words(pointer, 1)?[0]),
                };
                match self.write(to, offset, length, self.copy_length(from, length))? {
                    None => self.call(Op::Read, Name::Descriptor(from), false)?,
                    write => return Ok(write),
                }
            }
            Shape::Ioctl if self.arguments[1] as i32 == FICLONE => {
                self.call(Op::Write, Name::Descriptor(0), false)?
            }
            Shape::Allocate => self.allocate()?,
            Shape::Map if self.has(3, libc::MAP_SHARED) && !self.has(3, libc::MAP_ANONYMOUS) => {
                self.call(Op::Map, Name::Descriptor(4), false)?
            }
            Shape::FlushMapping if self.has(2, libc::MS_SYNC) => self.flush_mapping()?,
            Shape::Flock => {
                may_block = !self.has(1, libc::LOCK_NB | libc::LOCK_UN);
                let op = if self.has(1, libc::LOCK_UN) {
                    Op::Unlock
                } else {
                    Op::Lock
                };
                self.call(op, Name::Descriptor(0), false)?
            }
            Shape::Fcntl if LOCK_COMMANDS.contains(&(self.arguments[1] as i32)) => {
                may_block = matches!(
                    self.arguments[1] as i32,
                    libc::F_SETLKW | libc::F_OFD_SETLKW
                );
                self.call(Op::RecordLock, Name::Descriptor(0), false)?
            }
            Shape::SyncFs => self.sync_file_system()?,
            Shape::Sync => Some(FileCall::new(Op::FlushAll, PathBuf::new())),
            Shape::Ioctl
            | Shape::Map
            | Shape::FlushMapping
            | Shape::Fcntl
            | Shape::Attributes(_) => None,
        };
        Ok(call.map(|call| Decoded {
            call,
            shortening: None,
            may_block,
        }))
    }

    pub(super) fn has(&self, position: usize, flags: i32) -> bool {
        self.arguments[position] as i32 & flags != 0
    }

    /// The flags of an `openat2`.
    pub(super) fn how_flags(&self) -> io::Result<i32> {
        Ok(self.task.words(self.arguments[2], 1)?[0] as i32)
    }

    /// The real path that an argument names and, if it does so by descriptor, a handle to the file.
    pub(super) fn locate(
        &self,
        name: Name,
        follow: bool,
    ) -> io::Result<(PathBuf, Option<PathBuf>)> {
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
        let is_special = metadata
            .as_ref()
            .is_some_and(|it| !it.is_file() && !it.is_dir());
        if is_special && !matches!(op, Op::Remove | Op::Chmod) {
            return Ok(None);
        }
        let mut call = FileCall::new(op, inside.to_owned());
        if let (Some(handle), Some(metadata)) = (handle, metadata) {
            call.file = Some(open_file(handle, &metadata));
        }
        Ok(Some(call))
    }

    fn open(&self, name: Name, flags: i32) -> io::Result<Option<FileCall>> {
        let unnamed = flags & libc::O_TMPFILE == libc::O_TMPFILE;
        let creates = unnamed || flags & (libc::O_CREAT | libc::O_TRUNC) != 0;
        let op = if creates { Op::Create } else { Op::Open };
        self.call(op, name, flags & libc::O_NOFOLLOW == 0)
    }

    fn moving(&self, op: Op, from: Name, to: Name, follow: bool) -> io::Result<Option<FileCall>> {
        let [source, path] =
            [self.locate(from, follow)?.0, self.locate(to, false)?.0].map(|path| {
                path.strip_prefix(self.root)
                    .map_or(path.clone(), Path::to_owned)
            });
        if source.is_absolute() && path.is_absolute() {
            return Ok(None);
        }
        Ok(Some(FileCall {
            source: Some(source),
            ..FileCall::new(op, path)
        }))
    }

    /// Without an `offset`, the write goes where the descriptor stands.
    fn write(
        &self,
        descriptor: usize,
        offset: Option<u64>,
        length_argument: usize,
        length: u64,
    ) -> io::Result<Option<Decoded>> {
        let Some(mut call) = self.call(Op::Write, Name::Descriptor(descriptor), false)? else {
            return Ok(None);
        };
        let open = self.task.descriptor(self.arguments[descriptor])?;
        let start = if open.flags & libc::O_APPEND != 0 {
            self.length_of(descriptor)?
        } else {
            offset.unwrap_or(open.position)
        };
        call.range = Some(start..start.saturating_add(length));
        // `O_SYNC` includes this bit.
        call.synchronous = open.flags & libc::O_DSYNC != 0;
        let shortening = (length > 1).then_some(Edit {
            argument: (length_argument, length / 2),
            patch: None,
        });
        Ok(Some(Decoded {
            call,
            shortening,
            may_block: false,
        }))
    }

    fn write_vector(&self, offset: Option<u64>, flags: i32) -> io::Result<Option<Decoded>> {
        let offset = match offset {
            _ if flags & libc::RWF_APPEND != 0 => Some(self.length_of(0)?),
            Some(u64::MAX) => None,
            offset => offset,
        };
        let Some(mut write) = self.write(0, offset, 2, 0)? else {
            return Ok(None);
        };
        let [_, list, count, ..] = self.arguments;
        let words = self
            .task
            .words(list, count.min(libc::UIO_MAXIOV as u64) as usize * 2)?;
        let lengths = || words.iter().copied().skip(1).step_by(2);
        let total = lengths().fold(0, u64::saturating_add);
        if let Some(range) = &mut write.call.range {
            range.end = range.start.saturating_add(total);
        }
        write.call.synchronous |= flags & (libc::RWF_SYNC | libc::RWF_DSYNC) != 0;
        let mut wanted = total / 2;
        for (index, length) in (0..).zip(lengths()) {
            if (1..=length).contains(&wanted) {
                let patch = Patch {
                    address: list + index * 16 + 8,
                    during: wanted,
                    after: length,
                };
                write.shortening = Some(Edit {
                    argument: (2, index + 1),
                    patch: Some(patch),
                });
            }
            wanted = wanted.saturating_sub(length);
        }
        Ok(Some(write))
    }

    fn length_of(&self, descriptor: usize) -> io::Result<u64> {
        Ok(fs::metadata(self.task.handle(self.arguments[descriptor]))?.len())
    }

    /// Callers often ask to copy far more than there is.
    fn copy_length(&self, from: usize, length: usize) -> u64 {
        match fs::metadata(self.task.handle(self.arguments[from])) {
            Ok(source) if source.is_file() => self.arguments[length].min(source.len()),
            _ => self.arguments[length],
        }
    }

    fn allocate(&self) -> io::Result<Option<FileCall>> {
        let mut call = self.call(Op::Resize, Name::Descriptor(0), false)?;
        // The other modes zero or move bytes from the offset on.
        if let Some(call) = &mut call
            && self.has(1, !libc::FALLOC_FL_KEEP_SIZE)
        {
            call.range = Some(self.arguments[2]..u64::MAX);
        }
        Ok(call)
    }

    fn flush_mapping(&self) -> io::Result<Option<FileCall>> {
        let [address, length, ..] = self.arguments;
        let Some(mapping) = self.task.mapping(address)? else {
            return Ok(None);
        };
        let Ok(inside) = mapping.path.strip_prefix(self.root) else {
            return Ok(None);
        };
        let whole_pages = length.checked_next_multiple_of(rustix::param::page_size() as u64);
        let end = mapping.offset.saturating_add(whole_pages.unwrap_or(length));
        Ok(Some(FileCall {
            range: Some(mapping.offset..end),
            file: Some(OpenFile {
                inode: Inode(mapping.inode),
                is_directory: false,
                handle: mapping.path.clone(),
            }),
            ..FileCall::new(Op::Flush, inside.to_owned())
        }))
    }

    fn sync_file_system(&self) -> io::Result<Option<FileCall>> {
        let handle = self.task.handle(self.arguments[0]);
        let metadata = fs::metadata(&handle)?;
        if metadata.dev() != fs::metadata(self.root)?.dev() {
            return Ok(None);
        }
        Ok(Some(FileCall {
            file: Some(open_file(handle, &metadata)),
            ..FileCall::new(Op::FlushAll, PathBuf::new())
        }))
    }
}

fn open_file(handle: PathBuf, metadata: &fs::Metadata) -> OpenFile {
    OpenFile {
        inode: Inode::of(metadata),
        is_directory: metadata.is_dir(),
        handle,
    }
}
