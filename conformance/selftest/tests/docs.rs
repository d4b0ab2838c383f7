//! The manual says what the model and the code say.
#![cfg(test)]

use std::fs;
use std::path::Path;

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

/// `(page.md#part)` leads to a file, and to a heading in it.
#[test]
fn every_link_leads_somewhere() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let others = ["README.md", "CHANGELOG.md", "fixtures/README.md"].map(|name| root.join(name));
    let mut broken = Vec::new();
    for page in pages.chain(others) {
        let text = fs::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
        {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let is_heading = |line: &str| {
                let title = line.trim_start_matches('#').trim().to_lowercase();
                let anchor = title
                    .replace(' ', "-")
                    .replace(|c: char| !c.is_alphanumeric() && c != '-', "");
                line.starts_with('#') && anchor == part
            };
            let has_part = || fs::read_to_string(&target).unwrap().lines().any(is_heading);
            if !link.contains("://") && !(target.exists() && (part.is_empty() || has_part())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn a_folder_of_the_runner_uses_only_those_above_it() {
    let page = include_str!("../../../docs/architecture.md");
    let table = page
        .split_once("| Folder | Job |")
        .unwrap()
        .1
        .lines()
        .skip(2);
    let folders: Vec<_> = table.map_while(|row| row.split('`').nth(1)).collect();
    assert!(folders.len() > 5);
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../src");
    for (index, folder) in folders.iter().enumerate() {
        for file in walkdir::WalkDir::new(source.join(folder)) {
            let path = file.unwrap().into_path();
            let text = fs::read_to_string(&path).unwrap_or_default();
            for below in &folders[index + 1..] {
                assert!(
                    !text.contains(&format!("crate::{below}")),
                    "{path:?} uses {below}"
                );
            }
        }
    }
}
