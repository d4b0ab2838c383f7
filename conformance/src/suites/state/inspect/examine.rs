//! Finds all that is wrong with one record file, and its mended text where there is exactly one.

use std::collections::HashMap;

use goal_spec::state::record::{self, Kind};
use goal_spec::state::{Json, Object};

use super::finding::{Finding, Remedy};
use super::words::{self, Comparison};
use super::{frontmatter, sides};
use crate::text::diff;

pub(super) const RESTORE: &str = "Restore it from version control or a backup. Failing that, move it out of the state directory.";

const FORMATTER: &str = "a formatter such as Prettier";
const BY_HAND: &str = "an edit by hand";
const CUT_OFF: &str = "a copy or a write that was cut off";

/// The keys from which the body is generated.
#[rustfmt::skip]
const IN_BODY: [&str; 9] =
    ["kind", "title", "objective", "criteria", "constraints", "progress", "next_action", "blocker", "entries"];

#[derive(Default)]
pub(super) struct Examination {
    pub findings: Vec<Finding>,
    /// The frontmatter's values, as far as they could be read.
    pub values: Option<Json>,
    /// The file in UTF-8, with LF line ends and no byte order mark.
    text: String,
}

pub(super) struct Repair {
    pub text: String,
    pub diff: String,
}

pub(super) fn examine(bytes: &[u8], kind: Kind, workspace: &str) -> Examination {
    let mut examination = Examination::default();
    match record::decode(bytes, kind, workspace) {
        Ok(values) => examination.values = Some(values),
        Err(refusal) => {
            examination.examine_damaged(bytes, kind, workspace);
            // The model has the last word on what a helper refuses.
            if examination.findings.is_empty() {
                let finding = Finding::new(refusal.reason, BY_HAND).advice(RESTORE);
                examination
                    .findings
                    .push(finding.rule(refusal.rule).line(refusal.line));
            }
        }
    }
    examination
}

impl Examination {
    /// What `remedy` makes of the file: nothing, if a finding needs a person or if there is nothing to do.
    pub(super) fn repair(&self, remedy: Remedy, workspace: &str) -> Option<Repair> {
        let remedies: Option<Vec<Remedy>> =
            self.findings.iter().map(|finding| finding.remedy).collect();
        if remedies?.into_iter().min()? > remedy {
            return None;
        }
        let mut values = self.values.clone()?;
        if remedy == Remedy::Adopt {
            values.set("workspace", workspace);
        }
        let text = record::encode(&values);
        let diff = diff::short(self.text.as_bytes(), with_lf(&text).as_bytes());
        Some(Repair { text, diff })
    }

    fn examine_damaged(&mut self, bytes: &[u8], kind: Kind, workspace: &str) {
        if bytes.iter().all(|&byte| byte == 0) {
            let (message, cause) = match bytes {
                [] => ("it is empty", CUT_OFF),
                _ => (
                    "it holds only NULs",
                    "a power cut before its data was flushed",
                ),
            };
            let finding = Finding::new(message, cause).rule("damage.frontmatter");
            return self.findings.push(finding.advice(RESTORE));
        }
        let text = self.decode_text(bytes);
        self.examine_text(&text, kind, workspace);
        self.text = text;
    }

    fn decode_text(&mut self, bytes: &[u8]) -> String {
        let mut found = |message: &str, cause, line| {
            let finding = Finding::new(message, cause)
                .rule("damage.encoding")
                .line(line);
            self.findings.push(finding.remedy(Remedy::Fix));
        };
        let (decoded, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
        if encoding != encoding_rs::UTF_8 {
            found("it is UTF-16", "PowerShell or an editor on Windows", 1);
        } else if encoding_rs::Encoding::for_bom(bytes).is_some() {
            found("it starts with a byte order mark (BOM)", "an editor", 1);
        }
        let decoded = decoded.trim_start_matches('\u{feff}');
        // A text may hold a CR of its own, but only the body has it raw, and the body is generated anew.
        let frontmatter = decoded.split("\n---\n").next().unwrap_or_default();
        if let Some((before, _)) = frontmatter.split_once('\r') {
            let line = before.matches('\n').count() + 1;
            found(
                "it has CRLF or CR line ends",
                "Git's autocrlf, or an editor",
                line,
            );
        }
        if malformed {
            let line = decoded.lines().position(|line| line.contains('\u{fffd}'));
            self.findings.push(
                Finding::new(
                    "it is not UTF-8",
                    "an editor that saved it in another encoding",
                )
                .rule("damage.encoding")
                .line(line.map(|index| index + 1))
                .advice("Restore it, or convert it from that encoding with iconv."),
            );
        }
        with_lf(decoded)
    }

    fn examine_text(&mut self, text: &str, kind: Kind, workspace: &str) {
        let conflict = sides::first_marker(text);
        let parts = Parts::of(text);
        let is_in_body = |line| parts.as_ref().is_some_and(|parts| line >= parts.body_line);
        if let Some(line) = conflict
            && !is_in_body(line)
        {
            return self.findings.push(merge_conflict(text, line));
        }
        let Some(parts) = parts else {
            let cause = if text.starts_with("---") {
                CUT_OFF
            } else {
                "another file saved in its place"
            };
            let finding = Finding::new("it has no whole frontmatter", cause);
            return self
                .findings
                .push(finding.rule("damage.frontmatter").advice(RESTORE));
        };
        let (values, doubtful) = self.examine_frontmatter(&parts, kind, workspace);
        if !doubtful.iter().any(|key| IN_BODY.contains(&key.as_str())) {
            self.examine_body(&parts, &values, text);
        }
        self.values = Some(values);
        self.findings
            .sort_by_key(|finding| finding.line.unwrap_or(usize::MAX));
    }

    /// Gives the values, and the keys whose values are missing or invalid.
    fn examine_frontmatter(
        &mut self,
        parts: &Parts,
        kind: Kind,
        workspace: &str,
    ) -> (Json, Vec<String>) {
        let (mut values, mut lines) = (Object::new(), HashMap::new());
        let (mut unreadable, mut respelled) = (Vec::new(), Vec::new());
        for member in frontmatter::members(parts.frontmatter, parts.frontmatter_line) {
            let by_hand = |message, rule, advice| {
                Finding::new(message, BY_HAND)
                    .rule(rule)
                    .line(member.line)
                    .advice(advice)
            };
            match member.read() {
                Err(why) => {
                    let message = format!("`{}` cannot be read: {why}", member.name());
                    let advice = "Write it as JSON, or restore the file.";
                    self.findings
                        .push(by_hand(message, "damage.frontmatter", advice));
                    unreadable.push(member.name().to_owned());
                }
                Ok((key, value)) if values.contains_key(&key) => {
                    let both = [&values[&key], &value].map(|value| format!("{key}: {value}\n"));
                    let finding = Finding {
                        cause: "a merge that kept the lines of both sides",
                        ..by_hand(
                            format!("the key `{key}` is repeated"),
                            "damage.keys",
                            "Delete one of the two.",
                        )
                    };
                    self.findings
                        .push(finding.diff(diff::short(both[0].as_bytes(), both[1].as_bytes())));
                }
                Ok((key, value)) => {
                    if member.text != format!("{key}: {value}\n") {
                        respelled.push((key.clone(), member.line));
                    }
                    lines.insert(key.clone(), member.line);
                    values.insert(key, value);
                }
            }
        }
        if let Some(&(_, line)) = respelled.first() {
            let keys: Vec<&str> = respelled.iter().map(|(key, _)| key.as_str()).collect();
            let message = format!(
                "the frontmatter has another spelling of {}",
                keys.join(", ")
            );
            self.findings
                .push(formatted(message, "damage.spelling", line));
        } else if !parts.has_exact_fences {
            self.findings.push(formatted(
                "there are spaces or empty lines around `---`",
                "damage.frontmatter",
                1,
            ));
        }

        let values = Json::Object(values);
        let mut doubtful = unreadable.clone();
        for refusal in record::invalid_values(&values, kind, workspace) {
            let key = refusal.key().unwrap_or_default().to_owned();
            if !unreadable.contains(&key) {
                let finding = invalid_value(refusal.rule, refusal.reason);
                self.findings.push(finding.line(lines.get(&key).copied()));
                doubtful.push(key);
            }
        }
        (values, doubtful)
    }

    fn examine_body(&mut self, parts: &Parts, values: &Json, text: &str) {
        let generated = format!("\n{}", record::body(values));
        let generated_lines = with_lf(&generated);
        if generated_lines == parts.body {
            // Only the CRs within texts can differ, as when Git has dropped them.
            if self.findings.is_empty() {
                let finding = formatted(
                    "the body has other line ends",
                    "damage.body",
                    parts.body_line,
                );
                self.findings.push(Finding {
                    cause: "Git's autocrlf, or an editor",
                    ..finding
                });
            }
            return;
        }
        let same = generated_lines
            .lines()
            .zip(parts.body.lines())
            .take_while(|(a, b)| a == b);
        let line = parts.body_line + same.count();
        // A formatter respells the frontmatter, or at least puts an empty line under each heading.
        let spaced_headings = |body: &str| {
            let pairs = body.lines().zip(body.lines().skip(1));
            pairs
                .filter(|(line, next)| line.starts_with("## ") && next.is_empty())
                .count()
        };
        let is_formatted = self
            .findings
            .iter()
            .any(|finding| finding.cause == FORMATTER)
            || spaced_headings(parts.body) > spaced_headings(&generated_lines);
        let finding = match words::compare(&generated_lines, parts.body, is_formatted) {
            Comparison::SameWords if generated_lines.trim_end() == parts.body.trim_end() => Finding {
                cause: "an editor",
                ..formatted("its last newline is lost or doubled", "damage.body", text.lines().count())
            },
            Comparison::SameWords => formatted("the body has the same words in another layout", "damage.body", line),
            Comparison::CutShort => Finding {
                cause: "a copy that was cut off, or an edit by hand",
                ..formatted("the body lacks its end", "damage.body", text.lines().count())
            },
            Comparison::OtherWords { line, diff } => match sides::first_marker(text) {
                Some(marker) if sides::first_marker(&generated).is_none() => merge_conflict(text, marker),
                _ => Finding::new("the frontmatter (-) and the body (+) have other words", BY_HAND)
                    .rule("damage.body")
                    .line(parts.body_line + line)
                    .diff(diff)
                    .advice(
                        "To keep the frontmatter, delete all that follows its closing `---`. To keep the body's \
                         words, first put them in the frontmatter, or hand them to the helper afterwards. Then run --fix.",
                    ),
            },
        };
        self.findings.push(finding);
    }
}

/// Keeps the numbers of the lines, as an editor counts them.
fn with_lf(text: &str) -> String {
    if !text.contains('\n') {
        return text.replace('\r', "\n");
    }
    let lines: Vec<&str> = text
        .split('\n')
        .map(|line| line.trim_end_matches('\r'))
        .collect();
    lines.join("\n")
}

fn formatted(message: impl Into<String>, rule: &'static str, line: usize) -> Finding {
    Finding::new(message, FORMATTER)
        .rule(rule)
        .line(line)
        .remedy(Remedy::Fix)
}

fn invalid_value(rule: &'static str, reason: String) -> Finding {
    match rule {
        "damage.workspace" => {
            Finding::new(reason, "the project was moved or cloned").remedy(Remedy::Adopt)
        }
        "damage.version" => Finding::new(reason, "another helper, or a file in the wrong place")
            .advice("Use the helper that wrote it, or move it to where it belongs."),
        "record.archived" => Finding::new(reason, "a file that was moved or copied by hand")
            .advice("Move it back, or restore the file."),
        _ => {
            Finding::new(reason, BY_HAND).advice("Undo the edit, then make it through the helper.")
        }
    }
    .rule(rule)
}

fn merge_conflict(text: &str, line: usize) -> Finding {
    let [ours, theirs] = sides::of_merge(text);
    let values = |side: &str| {
        let parts = Parts::of(side)?;
        let members = frontmatter::members(parts.frontmatter, 1).into_iter();
        members
            .map(|member| member.read().ok())
            .collect::<Option<_>>()
            .map(Json::Object)
    };
    let diff = match (values(&ours), values(&theirs)) {
        (Some(ours), Some(theirs)) if ours != theirs => sides::differences(&ours, &theirs),
        _ => diff::short(ours.as_bytes(), theirs.as_bytes()),
    };
    Finding::new("it holds conflict markers between our side (-) and theirs (+)", "a merge")
        .rule("damage.frontmatter")
        .line(line)
        .diff(diff)
        .advice(
            "Take one side whole, with `git checkout --ours FILE` or `--theirs`, or by keeping the same side of every \
             conflict. Then hand what the other side added to the helper.",
        )
}

/// A file split at its fences. Lines count from 1.
struct Parts<'a> {
    frontmatter: &'a str,
    frontmatter_line: usize,
    /// All that follows the closing fence's line.
    body: &'a str,
    body_line: usize,
    has_exact_fences: bool,
}

impl<'a> Parts<'a> {
    fn of(text: &'a str) -> Option<Parts<'a>> {
        let mut offset = 0;
        let lines = text.split_inclusive('\n').zip(1..).map(|(line, number)| {
            offset += line.len();
            (line, number, offset)
        });
        let mut lines = lines.filter(|(line, ..)| !line.trim().is_empty());
        let is_fence = |line: &str| line.trim_end() == "---";
        let (opening, first, start) = lines.next()?;
        if !is_fence(opening) {
            return None;
        }
        let (closing, last, end) = lines.find(|(line, ..)| is_fence(line))?;
        let frontmatter = &text[start..end - closing.len()];
        Some(Parts {
            frontmatter,
            frontmatter_line: first + 1,
            body: &text[end..],
            body_line: last + 1,
            has_exact_fences: text.starts_with("---\n")
                && closing.trim_end_matches('\n') == "---"
                && frontmatter.trim_start() == frontmatter,
        })
    }
}
