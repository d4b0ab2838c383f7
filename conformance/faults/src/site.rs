//! Names a call so that it can be found again in another run.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::call::{FileCall, Op};

/// The nth call of one kind on the files that fit a pattern. An index into the whole run would not last, since
/// threads interleave.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Site {
    pub op: Op,
    /// A path from the watched directory, which is `.` itself. A `*` stands for any part of one name.
    pub name: String,
    /// From 1.
    pub nth: usize,
}

impl Site {
    /// Whether `call` is of this kind and on such a file, whichever in the series it is.
    pub fn fits(&self, call: &FileCall) -> bool {
        self.op == call.op && path_fits(&self.name, &text(&call.path))
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.op, self.name)?;
        if self.nth > 1 {
            write!(f, " (call {})", self.nth)?;
        }
        Ok(())
    }
}

/// Counts the calls of one run.
#[derive(Default)]
pub struct Sites {
    by_path: HashMap<(Op, String), usize>,
    by_pattern: HashMap<(Op, String), usize>,
}

impl Sites {
    /// The site of the run's next call, under a `pattern` that its path fits.
    pub fn next(&mut self, call: &FileCall, pattern: String) -> Site {
        let (op, path) = (call.op, text(&call.path));
        for ((counted, pattern), count) in &mut self.by_pattern {
            *count += usize::from(*counted == op && path_fits(pattern, &path));
        }
        let count = self.by_path.entry((op, path)).or_default();
        *count += 1;
        let mut nth = *count;
        if pattern.contains('*') {
            let so_far = || {
                let paths = self.by_path.iter();
                let fitting =
                    paths.filter(|((it, path), _)| *it == op && path_fits(&pattern, path));
                fitting.map(|(_, count)| count).sum()
            };
            let entry = self.by_pattern.entry((op, pattern.clone()));
            nth = *entry.or_insert_with(so_far);
        }
        Site {
            op,
            name: pattern,
            nth,
        }
    }
}

/// A path as a site spells it.
pub(crate) fn text(path: &Path) -> String {
    if path.as_os_str().is_empty() {
        ".".into()
    } else {
        path.to_string_lossy().into_owned()
    }
}

fn path_fits(pattern: &str, path: &str) -> bool {
    let (patterns, names) = (pattern.split('/'), path.split('/'));
    patterns.clone().count() == names.clone().count()
        && patterns
            .zip(names)
            .all(|(pattern, name)| name_fits(pattern, name))
}

fn name_fits(pattern: &str, name: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name
        .strip_prefix(prefix)
        .and_then(|it| it.strip_suffix(suffix));
    inner.is_some_and(|inner| {
        let mut parts = middle.split('*');
        parts
            .try_fold(inner, |left, part| Some(left.split_once(part)?.1))
            .is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stays_within_one_name() {
        assert!(path_fits("d/.tmp-*", "d/.tmp-x1") && path_fits("*a*b*", "xaxbx"));
        assert!(!path_fits("*", "d/f") && !path_fits("*a*b*", "ba") && !path_fits("a*a", "a"));
    }

    #[test]
    fn a_pattern_counts_earlier_calls_that_were_named_otherwise() {
        let mut sites = Sites::default();
        let mut next = |path: &str, pattern: &str| {
            let call = FileCall::new(Op::Open, path.into());
            sites.next(&call, pattern.into()).nth
        };
        assert_eq!(next("a.md", "a.md"), 1);
        assert_eq!(next("x1.md", "*.md"), 2);
        assert_eq!(next("a.md", "a.md"), 2);
        assert_eq!(next("x2.md", "*.md"), 4);
    }
}
