//! Tells the random parts of file names from the lasting ones, by comparing two runs.

use std::collections::HashSet;
use std::path::Path;

use fs_faults::{Site, Sites, Step};

/// A site for each of `steps`, with `*` for whatever `again`, another run of the same, named otherwise.
pub fn sites(steps: &[Step], again: &[Step]) -> Vec<Site> {
    let paths = again.iter().map(|step| step.call.path.to_string_lossy());
    let lasting: HashSet<String> = paths
        .flat_map(|path| Vec::from_iter(words(&path).map(String::from)))
        .collect();
    let mut sites = Sites::default();
    steps
        .iter()
        .map(|step| sites.next(&step.call, pattern(&step.call.path, &lasting)))
        .collect()
}

fn is_boundary(character: char) -> bool {
    !character.is_alphanumeric() && character != '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_boundary).filter(|word| !word.is_empty())
}

fn pattern(path: &Path, lasting: &HashSet<String>) -> String {
    let names: Vec<String> = path
        .to_string_lossy()
        .split('/')
        .map(|name| mask(name, lasting))
        .collect();
    match names.join("/") {
        root if root.is_empty() => ".".into(),
        pattern => pattern,
    }
}

/// Everything from the first random word to the last becomes one star.
fn mask(name: &str, lasting: &HashSet<String>) -> String {
    let (mut at, mut random) = (0, None);
    for piece in name.split_inclusive(is_boundary) {
        let word = piece.trim_end_matches(is_boundary);
        if !word.is_empty() && !lasting.contains(word) {
            random.get_or_insert(at..at).end = at + word.len();
        }
        at += piece.len();
    }
    match random {
        Some(span) => format!("{}*{}", &name[..span.start], &name[span.end..]),
        None => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_random_part_is_masked() {
        let lasting = words("d/f.tmp é").map(String::from).collect();
        for (path, masked) in [
            ("d/f.4711.tmp", "d/f.*.tmp"),
            ("é-a1-b2", "é-*"),
            ("sedXk_2/f", "*/f"),
            ("", "."),
        ] {
            assert_eq!(pattern(Path::new(path), &lasting), masked);
        }
    }
}
