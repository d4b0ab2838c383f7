//! The command line.

use std::ffi::OsString;

use crate::json::Json;
use crate::switches::{defect, habit, within};
use crate::{Result, Stop, values};

const GLOBAL: [&str; 2] = ["--workspace", "--state-dir"];
const INPUT: &str = "--input";
const ID: &str = "--goal-id";
const REVISION: &str = "--expected-revision";
const SHA: &str = "--expected-sha256";

#[derive(Default)]
pub struct Args {
    pub command: String,
    pub revision: Option<Json>,
    options: Vec<(&'static str, String)>,
}

impl Args {
    pub fn get(&self, flag: &str) -> Option<&str> {
        self.options
            .iter()
            .rfind(|(name, _)| *name == flag)
            .map(|(_, value)| value.as_str())
    }

    /// The value of an option that holds hex digits.
    pub fn hex(&self, flag: &str) -> Option<String> {
        self.get(flag).map(|value| {
            if habit("any-case-guards") {
                value.to_lowercase()
            } else {
                value.into()
            }
        })
    }

    pub fn is_reader(&self) -> bool {
        matches!(
            self.command.as_str(),
            "read" | "memory" | "history" | "previous"
        )
    }

    fn add(
        &mut self,
        word: &str,
        rest: &mut impl Iterator<Item = String>,
        known: &[&'static str],
    ) -> Result {
        let (flag, attached) = match word.split_once('=') {
            Some((flag, _)) if defect("split-at-every-equals") => (flag, word.split('=').nth(1)),
            Some((flag, value)) if !defect("no-equals-form") => (flag, Some(value)),
            _ => (word, None),
        };
        let value = attached.map(str::to_owned).or_else(|| rest.next());
        let abbreviates =
            |name: &str| habit("loose-options") && flag.len() > 2 && name.starts_with(flag);
        let matches: Vec<_> = known
            .iter()
            .filter(|name| **name == flag || abbreviates(name))
            .collect();
        match (matches.as_slice(), value) {
            ([], _) if defect("unknown-option-ignored") => {}
            ([], _)
                if defect("foreign-option-ignored")
                    && [INPUT, ID, REVISION, SHA].contains(&flag) => {}
            ([_], None) if defect("valueless-option-ignored") => {}
            ([name], Some(value)) if self.get(name).is_none() || habit("loose-options") => {
                self.options.push((name, value));
            }
            _ => return usage(&format!("bad option {word}")),
        }
        Ok(())
    }
}

fn usage<T>(reason: &str) -> Result<T> {
    Err(Stop::Usage(reason.to_owned()))
}

pub fn parse(words: Vec<OsString>) -> Result<Args> {
    let words: std::result::Result<Vec<_>, _> =
        words.into_iter().map(OsString::into_string).collect();
    let mut words = words
        .or_else(|_| usage("an argument is not UTF-8"))?
        .into_iter();
    let mut args = Args::default();
    let command = loop {
        match words.next() {
            Some(word) if word.starts_with("--") => args.add(&word, &mut words, &GLOBAL)?,
            Some(word) if defect("any-case-command") => break word.to_lowercase(),
            Some(word) => break word,
            None if defect("no-command-reads") => break "read".to_owned(),
            None => return usage("no command"),
        }
    };
    within(&command, || parse_command(&mut args, &command, words))?;
    Ok(Args { command, ..args })
}

fn parse_command(
    args: &mut Args,
    command: &str,
    mut words: impl Iterator<Item = String>,
) -> Result {
    let (required, optional): (&[_], &[_]) = match command {
        "read" | "memory" | "history" | "previous" => (&[], &[]),
        "start" => (&[INPUT], &[]),
        "new" => (&[INPUT], &[ID, REVISION]),
        "checkpoint" | "remember" => (&[INPUT, ID, REVISION], &[]),
        "clear" => (&[ID, REVISION], &[]),
        "migrate" => (&[INPUT, SHA], &[]),
        _ => return usage("unknown command"),
    };
    let known = [
        required,
        optional,
        if habit("loose-options") { &GLOBAL } else { &[] },
    ]
    .concat();
    while let Some(word) = words.next() {
        if word.starts_with("--") {
            args.add(&word, &mut words, &known)?;
        } else if !defect("stray-word-ignored") {
            return usage("stray word");
        }
    }
    let given = |flag| args.options.iter().position(|(name, _)| *name == flag);
    let follows = |first, second| given(first).zip(given(second)).is_some_and(|(a, b)| a > b);
    if defect("workspace-must-lead") && follows("--workspace", "--state-dir")
        || defect("id-must-lead") && follows(ID, REVISION)
    {
        return usage("options out of order");
    }
    if required
        .iter()
        .any(|flag| given(flag).is_none() && !within(flag, || defect("required-option-unchecked")))
    {
        return usage("an option is missing");
    }
    if habit("malformed-guard-is-usage") && args.get(ID).is_some_and(|id| !values::is_id(id)) {
        return usage("not an id");
    }
    args.revision = args.get(REVISION).map(revision).transpose()?;
    if defect("negative-revision-is-unset") {
        args.revision
            .take_if(|revision| revision.integer() < Some(0));
    }
    Ok(())
}

fn revision(word: &str) -> Result<Json> {
    let word = if defect("revision-parse-int") {
        word.split('.').next().unwrap_or(word)
    } else {
        word
    };
    let digits = word.strip_prefix(['-', '+']).unwrap_or(word);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return if defect("revision-atoi") {
            Ok(0.into())
        } else {
            usage("the revision is no integer")
        };
    }
    if defect("revision-octal")
        && let Some(Ok(octal)) = word
            .strip_prefix('0')
            .map(|digits| i128::from_str_radix(digits, 8))
    {
        return Ok(octal.into());
    }
    let odd = word.starts_with('+') || digits.starts_with('0') && word != "0";
    if odd && !habit("any-revision-spelling")
        || word.starts_with('-') && habit("malformed-guard-is-usage")
    {
        return usage("the revision is oddly spelled");
    }
    Ok(match word.parse::<i128>() {
        Ok(revision) if defect("revision-wraps-at-32-bits") => i128::from(revision as i32).into(),
        Ok(revision) if defect("revision-wraps-at-64-bits") => i128::from(revision as i64).into(),
        Ok(revision) if defect("revision-sign-dropped") => revision.saturating_abs().into(),
        Ok(revision) => revision.into(),
        Err(_) => Json::Integer(word.trim_start_matches(['+', '0']).to_owned()),
    })
}
