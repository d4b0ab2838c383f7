//! How much the helper takes. Stored files get more room than input, since other helpers write them too.

pub(crate) const INPUT_BYTES: usize = 16 << 20;
pub(crate) const INPUT_LEVELS: usize = 100;
pub(crate) const INPUT_DIGITS: usize = 4000;

/// YAML allows a key 1,024 characters, its two quotes included.
pub(crate) const INPUT_KEY_CHARACTERS: usize = 1022;

pub(crate) const STORED_BYTES: usize = 128 << 20;
pub(crate) const STORED_LEVELS: usize = 200;

/// Where the JSON parser stops, as Python's does.
pub(crate) const STORED_DIGITS: usize = 4300;

/// A current goal stays this far below [`STORED_BYTES`], so that its archive can be read too.
pub(crate) const ARCHIVE_GROWTH: usize = 31;

/// The system's limit, which counts a path's final NUL.
pub(crate) const PATH_BYTES: usize = nix::libc::PATH_MAX as usize;
