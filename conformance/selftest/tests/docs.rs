//! The porting guide's tables say what the model says.
#![cfg(test)]

use goal_spec::rules;
use goal_spec::state::{Json, record};

const GUIDE: &str = include_str!("../../../docs/porting.md");

/// The cells of each row of the table under a heading.
fn rows(heading: &str) -> Vec<Vec<&'static str>> {
    let section = GUIDE
        .split("\n## ")
        .find(|section| section.starts_with(heading))
        .unwrap();
    let lines = section.lines().filter(|line| line.starts_with('|')).skip(2);
    let rows: Vec<Vec<_>> = lines
        .map(|line| line.trim_matches('|').split('|').map(str::trim).collect())
        .collect();
    assert!(rows.len() > 5, "{heading}");
    rows
}

#[test]
fn values_are_stored_as_the_tables_say() {
    for row in [rows("Numbers"), rows("Strings")].concat() {
        let value = Json::parse(row[0].trim_matches('`').as_bytes()).unwrap();
        assert_eq!(format!("`{value}`"), row[1]);
    }
}

#[test]
fn bodies_are_as_the_table_says() {
    for row in rows("Bodies") {
        let goal =
            record::values(format!("---\n{}\n---\n", row[0].trim_matches('`')).as_bytes()).unwrap();
        assert!(
            record::encode(&goal).contains(&row[1].trim_matches('`').replace('⏎', "\n")),
            "{}",
            row[0]
        );
    }
}

#[test]
fn every_trap_names_real_rules() {
    for row in rows("Traps") {
        assert!(
            row[2]
                .split(", ")
                .all(|id| rules::find(id.trim_matches('`')).is_some()),
            "{}",
            row[2]
        );
    }
}
