//! What is known of an agent's surroundings, as one JSON tree, and the templates that read from it.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

pub struct Facts(pub Value);

impl Facts {
    /// The template with each `{/pointer}` replaced, or `None` if one of them finds nothing.
    ///
    /// An object gives its first key. `{?/pointer}` must find something, and gives no text. Pointers may nest.
    pub fn fill(&self, template: &str) -> Option<String> {
        let mut texts = vec![String::new()];
        for c in template.chars() {
            match c {
                '{' => texts.push(String::new()),
                '}' => {
                    let found = self.find(&texts.pop()?)?;
                    texts.last_mut()?.push_str(found);
                }
                _ => texts.last_mut()?.push(c),
            }
        }
        texts.pop()
    }

    fn find(&self, pointer: &str) -> Option<&str> {
        let found = match self.0.pointer(pointer.trim_start_matches('?'))? {
            Value::String(text) if !text.is_empty() => text,
            Value::Object(object) => object.keys().next()?,
            _ => return None,
        };
        Some(if pointer.starts_with('?') { "" } else { found })
    }

    /// The first of the templates that can be filled.
    pub fn first<'a>(&self, templates: impl IntoIterator<Item = &'a String>) -> Option<String> {
        templates
            .into_iter()
            .find_map(|template| self.fill(template))
    }

    /// The value with its keys and strings filled.
    pub fn fill_all(&self, value: &Value) -> Option<Value> {
        Some(match value {
            Value::String(template) => self.fill(template)?.into(),
            Value::Object(object) => {
                let members = object
                    .iter()
                    .map(|(key, value)| Some((self.fill(key)?, self.fill_all(value)?)));
                members.collect::<Option<Map<_, _>>>()?.into()
            }
            other => other.clone(),
        })
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.find(&format!("/env/{name}"))
    }

    /// The JSON in an environment variable, or `null` if that is not set.
    pub fn json_variable(&self, name: &str) -> Result<Value> {
        let text = self.variable(name).unwrap_or("null");
        json5::from_str(text).with_context(|| format!("{name} is not JSON"))
    }

    /// The text with each `{env:NAME}` replaced, as opencode does in its configuration.
    pub fn with_variables(&self, text: &str) -> String {
        let mut parts = text.split("{env:");
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, rest) = part.split_once('}').unwrap_or_default();
            filled.extend([self.variable(name).unwrap_or_default(), rest]);
        }
        filled
    }
}

/// Lays `over` on `base`. Objects are merged, and anything else but `null` replaces what was there.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (_, Value::Null) => {}
        (base, over) => *base = over,
    }
}

/// One of an agent's own files, or `null` if there is none.
///
/// A file that cannot be read is an error, since a guess at its address could send a key to the wrong host.
pub fn read(path: &Path) -> Result<Value> {
    let bytes = match std::fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Value::Null);
        }
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    // The parsers' own messages quote the file, which may hold a key.
    let parsed = match path.extension() {
        _ if text.trim().is_empty() => Ok(Value::Null),
        Some(extension) if extension == "toml" => toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            before.map(|before| before.matches('\n').count() + 1)
        }),
        _ => json5::from_str(&text).map_err(|error| error.position().map(|at| at.line + 1)),
    };
    parsed.map_err(|line| {
        let at = line
            .map(|line| format!(" at line {line}"))
            .unwrap_or_default();
        anyhow::anyhow!(
            "cannot tell which API the agent uses: {} has a mistake{at}",
            path.display()
        )
    })
}
