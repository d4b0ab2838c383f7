//! The lines that keep Git and Prettier away from a state directory.

use std::path::Path;

use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Prevention {
    /// Where the two files belong.
    pub directory: String,
    pub gitattributes: String,
    pub prettierignore: String,
}

impl Prevention {
    pub(super) fn new(state: &Path, workspace: &Path) -> Prevention {
        let directory = match state.parent() {
            Some(parent) if !parent.starts_with(workspace) => parent,
            _ => workspace,
        };
        let relative = state.strip_prefix(directory).unwrap_or(state);
        let mut pattern = String::new();
        for character in relative.to_string_lossy().chars() {
            match character {
                '*' | '?' | '[' | '\\' | '#' | '!' | '"' => pattern.extend(['\\', character]),
                // A line cannot hold these, but `?` matches them.
                _ if character.is_control() => pattern.push('?'),
                _ => pattern.push(character),
            }
        }
        Prevention {
            directory: directory.to_string_lossy().into_owned(),
            // A space would end the pattern.
            gitattributes: format!("{}/** -text", pattern.replace(' ', "[[:space:]]")),
            prettierignore: format!("{pattern}/"),
        }
    }
}
