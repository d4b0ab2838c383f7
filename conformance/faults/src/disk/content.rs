//! A file's bytes, in pages that its versions share, so that a version costs only what changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;

pub(super) const PAGE: u64 = 4096;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Content {
    length: u64,
    /// The sum of the pages' hashes, which settles most comparisons at once.
    digest: u64,
    /// By number. A page that is absent holds zeros.
    pages: OrdMap<u64, Page>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Page {
    hash: u64,
    /// Without the zeros at its end.
    bytes: Arc<[u8]>,
}

impl Hash for Content {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.length, self.digest).hash(state);
    }
}

impl From<&[u8]> for Content {
    fn from(bytes: &[u8]) -> Content {
        let mut content = Content::default();
        content.write(0, bytes);
        content
    }
}

impl Content {
    pub fn len(&self) -> u64 {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.read(0..self.length)
    }

    /// Past the end there are zeros.
    pub fn read(&self, range: Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        for piece in pieces(range.clone(), PAGE) {
            let stored = self
                .page(piece.start / PAGE)
                .get((piece.start % PAGE) as usize..);
            let stored = stored.unwrap_or_default();
            let length = stored.len().min((piece.end - piece.start) as usize);
            bytes[(piece.start - range.start) as usize..][..length]
                .copy_from_slice(&stored[..length]);
        }
        bytes
    }

    /// Gives the number of bytes that the new version does not share with the old one.
    pub(super) fn write(&mut self, offset: u64, bytes: &[u8]) -> u64 {
        let range = offset..offset + bytes.len() as u64;
        let mut cost = 0;
        for piece in pieces(range.clone(), PAGE) {
            let (number, within) = (piece.start / PAGE, (piece.start % PAGE) as usize);
            let new = &bytes[(piece.start - offset) as usize..(piece.end - offset) as usize];
            let mut page = self.page(number).to_vec();
            page.resize(page.len().max(within + new.len()), 0);
            page[within..][..new.len()].copy_from_slice(new);
            cost += self.store(number, &page);
            self.length = self.length.max(piece.end);
        }
        cost
    }

    pub(super) fn set_len(&mut self, length: u64) {
        if length < self.length {
            let gone: Vec<u64> = self
                .pages
                .range(length.div_ceil(PAGE)..)
                .map(|(&n, _)| n)
                .collect();
            gone.into_iter().for_each(|number| self.put(number, None));
            let last = self.read(length - length % PAGE..length);
            self.store(length / PAGE, &last);
        }
        self.length = length;
    }

    /// Takes `range` from another version, as far as this one reaches.
    pub(super) fn copy_from(&mut self, other: &Content, range: Range<u64>) {
        for piece in pieces(range.start..range.end.min(self.length), PAGE) {
            let number = piece.start / PAGE;
            if piece.end - piece.start == PAGE {
                self.put(number, other.pages.get(&number).cloned());
            } else {
                self.write(piece.start, &other.read(piece.clone()));
            }
        }
    }

    /// For each page that differs in `other`, the span from its first differing byte to its last.
    pub(super) fn differences(&self, other: &Content) -> Vec<Range<u64>> {
        let span = |item| {
            let (DiffItem::Add(&number, _)
            | DiffItem::Remove(&number, _)
            | DiffItem::Update {
                new: (&number, _), ..
            }) = item;
            let (ours, theirs) = (self.page(number), other.page(number));
            let byte = |page: &[u8], at: usize| page.get(at).copied().unwrap_or(0);
            let mut differing =
                (0..ours.len().max(theirs.len())).filter(|&at| byte(ours, at) != byte(theirs, at));
            let first = differing.next()?;
            let last = differing.next_back().unwrap_or(first);
            Some(number * PAGE + first as u64..number * PAGE + last as u64 + 1)
        };
        self.pages.diff(&other.pages).filter_map(span).collect()
    }

    fn page(&self, number: u64) -> &[u8] {
        self.pages.get(&number).map_or(&[], |page| &page.bytes)
    }

    fn store(&mut self, number: u64, bytes: &[u8]) -> u64 {
        let bytes = &bytes[..bytes
            .iter()
            .rposition(|&byte| byte != 0)
            .map_or(0, |last| last + 1)];
        if bytes == self.page(number) {
            return 0;
        }
        let mut hasher = DefaultHasher::new();
        (number, bytes).hash(&mut hasher);
        let page = (!bytes.is_empty()).then(|| Page {
            hash: hasher.finish(),
            bytes: bytes.into(),
        });
        self.put(number, page);
        bytes.len() as u64
    }

    fn put(&mut self, number: u64, page: Option<Page>) {
        let hash = |page: Option<&Page>| page.map_or(0, |page| page.hash);
        self.digest = self.digest.wrapping_add(hash(page.as_ref()));
        let old = match page {
            Some(page) => self.pages.insert(number, page),
            None => self.pages.remove(&number),
        };
        self.digest = self.digest.wrapping_sub(hash(old.as_ref()));
    }
}

/// `range`, cut at each multiple of `size`.
pub(super) fn pieces(range: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    let numbers = range.start / size..range.end.div_ceil(size);
    numbers
        .map(move |number| range.start.max(number * size)..range.end.min((number + 1) * size))
        .filter(|piece| !piece.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_plain_vector() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut content, mut plain) = (Content::default(), Vec::new());
        for _ in 0..300 {
            let (earlier, at) = (content.clone(), random.usize(..300_000));
            if random.u8(..4) == 0 {
                content.set_len(at as u64);
                plain.resize(at, 0);
            } else {
                let bytes = vec![random.u8(..3); random.usize(1..40_000)];
                content.write(at as u64, &bytes);
                plain.resize(plain.len().max(at + bytes.len()), 0);
                plain[at..][..bytes.len()].copy_from_slice(&bytes);
            }
            assert!(content.to_vec() == plain && content == Content::from(&plain[..]));

            let mut patched = earlier.clone();
            patched.set_len(content.len());
            for range in earlier.differences(&content) {
                patched.copy_from(&content, range);
            }
            assert!(patched == content);
        }
    }
}
