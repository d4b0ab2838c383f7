//! Reads the rules from the Markdown that defines them.
//!
//! A rule is a heading ``### `area.name` (LEVEL, basis, consequence)`` and the text up to the next
//! heading. Its first paragraph is one sentence that stands alone in a report.

use std::fmt;
use std::sync::LazyLock;

/// One of the two contracts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Contract {
    State,
    Autonomy,
}

/// How much a rule binds, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    Must,
    Should,
    Open,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Level::Must => "MUST",
            Level::Should => "SHOULD",
            Level::Open => "Open",
        })
    }
}

/// What it costs a user when a rule is broken, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Consequence {
    LosesData,
    WrongAnswer,
    RefusesValidWork,
    Untidy,
}

impl Consequence {
    const ALL: [Consequence; 4] = [
        Self::LosesData,
        Self::WrongAnswer,
        Self::RefusesValidWork,
        Self::Untidy,
    ];

    /// The spelling in the contracts and in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::LosesData => "loses data",
            Self::WrongAnswer => "wrong answer",
            Self::RefusesValidWork => "refuses valid work",
            Self::Untidy => "untidy",
        }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Rule {
    pub id: &'static str,
    pub contract: Contract,
    pub level: Level,
    /// `published` or `interop` for a MUST, `practice` for a SHOULD, `unspecified` for an Open point.
    pub basis: &'static str,
    pub consequence: Consequence,
    /// The title of the section that holds the rule.
    pub area: &'static str,
    /// The first paragraph, on one line.
    pub summary: String,
    /// The whole text, as Markdown.
    pub text: &'static str,
}

const PAGES: [(Contract, &str); 2] = [
    (Contract::State, include_str!("../state.md")),
    (Contract::Autonomy, include_str!("../autonomy.md")),
];

/// Every rule of both contracts, in the order of their pages.
pub fn all() -> &'static [Rule] {
    static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
        PAGES
            .iter()
            .flat_map(|&(contract, page)| parse_page(contract, page))
            .collect()
    });
    &RULES
}

pub fn find(id: &str) -> Option<&'static Rule> {
    all().iter().find(|rule| rule.id == id)
}

fn parse_page(contract: Contract, page: &'static str) -> impl Iterator<Item = Rule> {
    page.split("\n## ").flat_map(move |section| {
        let area = section.lines().next().unwrap_or_default();
        section
            .split("\n### ")
            .skip(1)
            .filter_map(move |entry| parse_rule(contract, area, entry))
    })
}

fn parse_rule(contract: Contract, area: &'static str, entry: &'static str) -> Option<Rule> {
    let (heading, text) = entry.split_once('\n')?;
    let (id, grade) = heading
        .strip_prefix('`')?
        .strip_suffix(')')?
        .split_once("` (")?;
    let (grade, consequence) = grade.rsplit_once(", ")?;
    let consequence = Consequence::ALL
        .into_iter()
        .find(|known| known.name() == consequence)?;
    let (level, basis) = match grade.split_once(", ")? {
        ("MUST", basis @ ("published" | "interop")) => (Level::Must, basis),
        ("SHOULD", basis @ "practice") => (Level::Should, basis),
        ("Open", basis @ "unspecified") => (Level::Open, basis),
        _ => return None,
    };
    let text = text.trim();
    let summary = text.split("\n\n").next()?.replace('\n', " ");
    Some(Rule {
        id,
        contract,
        level,
        basis,
        consequence,
        area,
        summary,
        text,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_third_level_heading_is_a_rule() {
        for (_, page) in PAGES {
            for heading in page.lines().filter(|line| line.starts_with("### ")) {
                let id = heading.split('`').nth(1).unwrap_or_default();
                assert!(find(id).is_some(), "malformed rule heading: {heading}");
            }
        }
    }

    #[test]
    fn ids_are_unique_and_summaries_are_sentences() {
        for rule in all() {
            assert_eq!(
                all().iter().filter(|other| other.id == rule.id).count(),
                1,
                "{}",
                rule.id
            );
            assert!(rule.summary.ends_with('.'), "{}: {}", rule.id, rule.summary);
        }
    }
}
