//! Text for people, shells and files. It knows nothing of the rest of the runner.

pub(crate) mod diff;
pub(crate) mod file;
pub(crate) mod shell;
pub(crate) mod visible;

/// FNV-1a, which unlike std's hasher is the same in every build.
pub(crate) fn digest(words: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let word = |hash, word: &[u8]| word.iter().chain(&[0]).fold(hash, step);
    format!(
        "{:016x}",
        words
            .into_iter()
            .fold(0xcbf2_9ce4_8422_2325, |hash, next| word(
                hash,
                next.as_ref()
            ))
    )
}
