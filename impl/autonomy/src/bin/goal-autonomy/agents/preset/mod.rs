//! Known agents: how each is started, which API it would call, and how it is pointed at the meter instead.
//!
//! The presets are the data in `presets.toml`. They read the user's files and write none of them: all that they set goes
//! through the agent's environment, its session and a temporary file.

mod facts;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;

use self::facts::{Facts, merge};

pub const METER_VARIABLE: &str = "GOAL_AUTONOMY_METER_URL";

/// A list of templates stands for the first of them that can be [filled](Facts::fill).
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    pub command: Vec<String>,
    /// Variables that go with that command, unless the user has set them.
    pub command_env: BTreeMap<String, String>,
    /// Programs and packages by which a command is recognised.
    names: Vec<String>,
    /// What to do when the provider refuses the credentials.
    pub sign_in: Option<String>,
    /// The agent's directory, which becomes `/home`.
    home: Vec<String>,
    /// For each name, the files that are merged under it. Later ones win. A relative path is looked for
    /// from the root of the repository down to the project.
    files: BTreeMap<String, Vec<String>>,
    /// For each name, a variable whose JSON wins over the files.
    variables: BTreeMap<String, String>,
    /// The provider, or a model that starts with it, which becomes `/provider`.
    provider: Vec<String>,
    /// The usual address of each provider.
    addresses: BTreeMap<String, Vec<String>>,
    /// `env` has variables, of which objects are merged into the user's JSON. `session` has the session's `_meta`.
    always: Value,
    /// The first that applies is taken.
    routes: Vec<Way>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Way {
    provider: Option<String>,
    when: Vec<String>,
    upstream: Vec<String>,
    /// Like `always`, with the meter's address as `/meter`, and without its secret as `/origin`. `file` has the JSON
    /// of a private file, whose path becomes `/file`.
    set: Value,
}

/// How one agent will reach its model.
pub struct Route {
    /// `None` if it is not known, so that there can be no meter.
    pub upstream: Option<Url>,
    facts: Facts,
    settings: Value,
}

pub struct Launch {
    pub environment: Vec<(String, String)>,
    pub session_meta: Option<Map<String, Value>>,
    /// It is deleted when dropped.
    _file: Option<NamedTempFile>,
}

fn all() -> Result<BTreeMap<String, Preset>> {
    Ok(toml::from_str(include_str!("presets.toml"))?)
}

/// The directories from the root of the project's repository, or of the file system, down to the project.
fn outermost_first(project: &Path) -> Vec<&Path> {
    let root = project
        .ancestors()
        .position(|dir| dir.join(".git").exists());
    let mut dirs = Vec::from_iter(
        project
            .ancestors()
            .take(root.map_or(usize::MAX, |root| root + 1)),
    );
    dirs.reverse();
    dirs
}

fn private_file(contents: &Value) -> std::io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new()
        .prefix("goal-autonomy-")
        .suffix(".json")
        .tempfile()?;
    file.write_all(contents.to_string().as_bytes())?;
    Ok(file)
}

pub fn address(text: &str) -> Result<Url, &'static str> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err("write an address such as https://api.example.com/v1"),
    }
}

impl Preset {
    /// The preset of that name, or else the one that the command mentions, or else an empty one.
    pub fn choose(name: Option<&str>, command: &[OsString]) -> Result<Self> {
        let mut presets = all()?;
        if let Some(name) = name {
            return presets.remove(name).context("there is no such preset");
        }
        let line = command.join(" ".as_ref());
        let line = line.to_string_lossy();
        let mentions = |name: &String| {
            // A package's name may be anywhere in a path. A plain word before its end is just a directory.
            let depth = if name.contains('-') { usize::MAX } else { 1 };
            let words = line.split_whitespace();
            let mut parts = words.flat_map(|word| word.rsplit('/').take(depth));
            parts.any(|part| part.split('@').next() == Some(name))
        };
        let known = presets
            .into_values()
            .find(|preset| preset.names.iter().any(mentions));
        Ok(known.unwrap_or_default())
    }

    pub fn route(
        &self,
        environment: Map<String, Value>,
        project: &Path,
        upstream: Option<&Url>,
    ) -> Result<Route> {
        let facts = self.gather(environment, project)?;
        let provider = facts.fill("{/provider}");
        let way = self.routes.iter().find(|way| {
            (way.provider.is_none() || way.provider == provider)
                && way
                    .when
                    .iter()
                    .all(|template| facts.fill(template).is_some())
        });
        let usual = provider.and_then(|provider| self.addresses.get(&provider));
        let own =
            way.and_then(|way| facts.first(way.upstream.iter().chain(usual.into_iter().flatten())));
        // Such a configuration points at the meter by itself, and knows no other address.
        let uses_meter = own.as_ref().is_some_and(|own| own.contains(METER_VARIABLE));
        let upstream = match (upstream, own) {
            (Some(upstream), _) => Some(upstream.clone()),
            (None, Some(_)) if uses_meter => {
                return Err(anyhow!(
                    "the agent's configuration uses {METER_VARIABLE}, so give --upstream"
                ));
            }
            (None, own) => own.and_then(|own| address(&facts.with_variables(&own)).ok()),
        };
        let mut settings = json!({"env": {}});
        for (name, value) in &self.command_env {
            if facts.variable(name).is_none() {
                settings["env"][name] = value.as_str().into();
            }
        }
        merge(&mut settings, self.always.clone());
        if let Some(way) = way
            && upstream.is_some()
            && !uses_meter
        {
            merge(&mut settings, way.set.clone());
        }
        Ok(Route {
            upstream,
            facts,
            settings,
        })
    }

    fn gather(&self, environment: Map<String, Value>, project: &Path) -> Result<Facts> {
        let mut facts = Facts(json!({"env": environment, "project": project.to_str()}));
        facts.0["home"] = facts.first(&self.home).into();
        for (name, paths) in &self.files {
            for path in Vec::from_iter(paths.iter().filter_map(|path| facts.fill(path))) {
                let dirs = if path.starts_with('/') {
                    vec![project]
                } else {
                    outermost_first(project)
                };
                for dir in dirs {
                    merge(&mut facts.0[name], facts::read(&dir.join(&path))?);
                }
            }
        }
        for (name, variable) in &self.variables {
            let given = facts.json_variable(variable)?;
            merge(&mut facts.0[name], given);
        }
        let model = facts
            .first(&self.provider)
            .map(|model| facts.with_variables(&model));
        facts.0["provider"] = model
            .as_ref()
            .and_then(|model| model.split('/').next())
            .into();
        Ok(facts)
    }
}

impl Route {
    pub fn launch(mut self, meter: Option<&str>) -> Result<Launch> {
        self.facts.0["meter"] = meter.into();
        self.facts.0["origin"] = meter
            .and_then(|meter| Some(meter.rsplit_once('/')?.0))
            .into();
        let contents = self.settings.get("file");
        let contents = contents.and_then(|contents| self.facts.fill_all(contents));
        let file = (contents.as_ref().map(private_file).transpose())
            .context("cannot write the agent's settings to a temporary file")?;
        self.facts.0["file"] = file.as_ref().and_then(|file| file.path().to_str()).into();
        let facts = &self.facts;
        let mut settings = facts
            .fill_all(&self.settings)
            .context("the preset lacks a value")?;
        if let Some(meter) = meter {
            // The agent must not ask a proxy for the meter, which does the asking itself.
            let listed = facts.variable("no_proxy").or(facts.variable("NO_PROXY"));
            let direct = match listed {
                Some("*") => "*".into(),
                Some(listed) => format!("{listed},127.0.0.1"),
                None => "127.0.0.1".into(),
            };
            merge(
                &mut settings,
                json!({"env": {METER_VARIABLE: meter, "no_proxy": direct, "NO_PROXY": direct}}),
            );
        }
        let mut environment = Vec::new();
        for (name, value) in settings["env"].as_object().into_iter().flatten() {
            let text = match value {
                Value::String(text) => text.clone(),
                ours => {
                    let mut theirs = facts.json_variable(name)?;
                    merge(&mut theirs, ours.clone());
                    theirs.to_string()
                }
            };
            environment.push((name.clone(), text));
        }
        Ok(Launch {
            environment,
            session_meta: settings["session"].as_object().cloned(),
            _file: file,
        })
    }
}

#[cfg(test)]
mod tests;
