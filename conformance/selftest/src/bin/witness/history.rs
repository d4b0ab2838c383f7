//! The archives, and the answers of `history` and `previous`.

use std::cmp::Reverse;
use std::fs;

use crate::json::Json;
use crate::store::Store;
use crate::switches::{defect, habit, within};
use crate::{Result, disk, require, validate, values};

impl Store {
    pub fn archive(&self, name: &str) -> Result<Option<Json>> {
        let valid = |goal: &Json| {
            let named = name.strip_suffix(".md") == Some(goal["id"].text());
            require(
                named || defect("archive-name-unchecked"),
                "an archive is not named after its id",
            )?;
            validate::goal(goal, &self.workspace, true)
        };
        within("archive", || {
            self.load(&self.history_directory().join(name), valid)
        })
    }

    /// The answer of `history`.
    pub fn list(&self) -> Result<Json> {
        let mut archives = self.history()?;
        if defect("history-cut-at-10") {
            archives.truncate(10);
        }
        if defect("history-cut-at-2000") {
            archives.truncate(2000);
        }
        if defect("history-cut-at-100") {
            archives.truncate(100);
        }
        Ok(if archives.is_empty() && defect("empty-history-is-null") {
            Json::Null
        } else {
            Json::Array(archives)
        })
    }

    pub fn previous(&self) -> Result<Option<Json>> {
        if let Some(previous) = self.stale("previous") {
            return Ok(previous);
        }
        if let Some(goal) = if defect("previous-follows-link") {
            self.current()?
        } else {
            None
        } {
            return self.archive(&format!("{}.md", goal["previous_goal_id"].text()));
        }
        let mut archives = self.history()?.into_iter();
        Ok(if defect("previous-is-oldest") {
            archives.next_back()
        } else {
            archives.next()
        })
    }

    fn history(&self) -> Result<Vec<Json>> {
        let survey = || -> Result<_> {
            let early = if habit("lists-before-reading-goal") {
                Some(self.archive_names()?)
            } else {
                None
            };
            let current = match self.current() {
                Err(_) if defect("history-ignores-damaged-goal") => None,
                current => current?,
            };
            Ok((
                Json::from(current)["id"].clone(),
                early.map_or_else(|| self.archive_names(), Ok)?,
            ))
        };
        if defect("archives-read-before-goal") {
            let mut archives = self.archives("", &self.archive_names()?)?;
            let current = Json::from(self.current()?);
            archives.retain(|archive| archive["id"] != current["id"]);
            return Ok(archives);
        }
        // No lock is held, so read until no writer has come between.
        loop {
            let seen = survey()?;
            let archives = self.archives(seen.0.text(), &seen.1);
            if defect("history-in-one-pass")
                || defect("listing-ends-at-later-error")
                || habit("lists-before-reading-goal")
                || seen == survey()?
            {
                return archives;
            }
        }
    }

    fn archive_names(&self) -> Result<Vec<String>> {
        let mut names = within("history-dir", || disk::names(&self.history_directory()))?;
        let pattern = self.directory.to_string_lossy().contains(['[', ']']);
        names.retain(|name| match name {
            _ if pattern && defect("path-taken-for-pattern") => false,
            _ if name.starts_with(".tmp-") && defect("leftover-listed") => true,
            _ if name.starts_with('.') && !name.ends_with(".md") => false,
            _ if name.starts_with('.') && habit("ignores-hidden-files") => false,
            _ if name.starts_with(".tmp-") && defect("temporary-ends-in-md") => false,
            _ if name.starts_with("legacy-") => {
                defect("backup-listed") || defect("backup-known-by-length") && name.len() != 74
            }
            _ if defect("only-id-names-listed") => {
                name.strip_suffix(".md").is_some_and(values::is_id)
            }
            _ if defect("suffix-case-blind") => name.to_lowercase().ends_with(".md"),
            _ if defect("suffix-anywhere") => name.contains(".md"),
            _ => name.ends_with(".md") || defect("every-file-listed"),
        });
        Ok(names)
    }

    fn archives(&self, current: &str, names: &[String]) -> Result<Vec<Json>> {
        let mut archives = Vec::new();
        for name in names {
            let known = if defect("provisional-known-by-prefix") {
                8
            } else {
                36
            };
            let provisional = name.len() == 39
                && name.get(..known) == current.get(..known)
                && !current.is_empty()
                && !defect("provisional-listed");
            if !(provisional && habit("skips-damaged-provisional")) {
                archives.extend(self.archive(name)?.filter(|_| !provisional));
            }
        }
        archives.retain(|archive| {
            !(defect("cleared-not-listed") && archive["archive_reason"] == *"cleared")
        });
        if !defect("ties-by-id-ascending") {
            archives.reverse();
        }
        archives.sort_by_cached_key(|archive| Reverse(self.age(archive)));
        if defect("archives-keyed-by-time") {
            archives.dedup_by(|a, b| a["archived"] == b["archived"]);
        }
        Ok(archives)
    }

    fn age(&self, archive: &Json) -> String {
        let time = archive[if defect("ordered-by-updated") {
            "updated"
        } else {
            "archived"
        }]
        .text();
        let modified = || {
            fs::metadata(
                self.history_directory()
                    .join(format!("{}.md", archive["id"].text())),
            )?
            .modified()
        };
        match () {
            () if defect("times-compared-as-text") => time.to_owned(),
            () if defect("ordered-by-milliseconds") => values::instant(time)[..23].to_owned(),
            () if defect("ordered-by-name") => String::new(),
            () if defect("ordered-by-seconds") => time[..19].to_owned(),
            () if defect("fraction-read-as-integer") => {
                format!("{}{:0>6}", &time[..19], time[19..].trim_matches(['.', 'Z']))
            }
            () if defect("times-before-1970-are-zero") && time < "1970" => String::new(),
            () if defect("ordered-by-file-time") => modified()
                .map(|time| humantime::format_rfc3339_nanos(time).to_string())
                .unwrap_or_default(),
            () => values::instant(time),
        }
    }
}
