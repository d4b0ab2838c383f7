//! The defects and habits that the `witness` binary knows, read from `catalogue/`.
//!
//! A `[rule.id]` line opens a section. Each line in it is a switch as it is typed, then what it does. A defect
//! may be confined with `@SCOPE`, once or more: to a command, a kind of file (`input`, `current.md`,
//! `memory.md`, `archive`, `backup`) or a key.

const DEFECTS: [&str; 4] = [
    include_str!("../catalogue/defects-interface.txt"),
    include_str!("../catalogue/defects-records.txt"),
    include_str!("../catalogue/defects-commands.txt"),
    include_str!("../catalogue/defects-worlds.txt"),
];
const HABITS: &str = include_str!("../catalogue/habits.txt");

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// What follows `--fault` or `--habit`.
    pub switch: &'static str,
    /// The rule that the defect breaks, or that leaves room for the habit.
    pub rule: &'static str,
    pub description: &'static str,
}

impl Entry {
    /// The switch without its scopes.
    pub fn name(&self) -> &'static str {
        self.switch.split('@').next().unwrap_or_default()
    }
}

pub fn defects() -> impl Iterator<Item = Entry> {
    DEFECTS.into_iter().flat_map(entries)
}

pub fn habits() -> impl Iterator<Item = Entry> {
    entries(HABITS)
}

/// Each line of the service witness's catalogue: a rule or `habits`, and its switches.
pub fn service() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    let lines = include_str!("../catalogue/service.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| {
        let mut words = line.split_whitespace();
        Some((words.next()?, words.collect()))
    })
}

fn entries(page: &'static str) -> impl Iterator<Item = Entry> {
    let mut rule = "";
    page.lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(move |line| {
            if let Some(id) = line.strip_prefix('[') {
                rule = id.trim_end_matches(']');
            }
            let (switch, description) = line.split_once(' ')?;
            Some(Entry {
                switch,
                rule,
                description: description.trim_start(),
            })
        })
}
