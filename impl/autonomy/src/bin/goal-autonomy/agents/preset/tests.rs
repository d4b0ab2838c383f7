//! Each preset against the files and variables that its users have.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use super::{Preset, address};

const ORIGIN: &str = "http://127.0.0.1:1";
const METER: &str = "http://127.0.0.1:1/SECRET";

struct Launched {
    upstream: Option<String>,
    environment: BTreeMap<String, String>,
    session: Value,
    file: Option<tempfile::NamedTempFile>,
}

impl Launched {
    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.environment[name]).unwrap()
    }
}

/// The home directory has the files, and the project in `p`.
fn launch(
    name: &str,
    files: &[(&str, &str)],
    mut variables: Value,
    upstream: Option<&str>,
) -> anyhow::Result<Launched> {
    let home = tempfile::tempdir()?;
    for (path, text) in files {
        let path = home.path().join(path);
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(path, text)?;
    }
    variables["HOME"] = json!(home.path());
    let (variables, given) = (
        variables.as_object().unwrap().clone(),
        upstream.map(|url| address(url).unwrap()),
    );
    let route = Preset::choose(Some(name), &[])?.route(
        variables,
        &home.path().join("p"),
        given.as_ref(),
    )?;
    let upstream = route.upstream.as_ref().map(ToString::to_string);
    let launch = route.launch(upstream.as_ref().map(|_| METER))?;
    Ok(Launched {
        upstream,
        environment: launch.environment.into_iter().collect(),
        session: json!(launch.session_meta),
        file: launch._file,
    })
}

#[test]
fn an_agent_is_recognised_from_its_command() {
    for (line, program) in [
        (
            "npx -y @agentclientprotocol/claude-agent-acp@0.101.0",
            Some("claude"),
        ),
        (
            "node /x/node_modules/@agentclientprotocol/codex-acp/dist/index.js",
            Some("codex"),
        ),
        ("npx -y opencode-ai@latest acp", Some("opencode")),
        ("/usr/bin/opencode acp", Some("opencode")),
        ("python3 /home/claude/opencode/agent.py", None),
    ] {
        let command = Vec::from_iter(line.split(' ').map(Into::into));
        let named = program.map(|name| Preset::choose(Some(name), &[]).unwrap().command);
        assert_eq!(
            Preset::choose(None, &command).unwrap().command,
            named.unwrap_or_default()
        );
    }
}

#[test]
fn each_agent_is_relayed_to_the_address_that_it_would_have_used() {
    let claude = r#"{"env": {"ANTHROPIC_BASE_URL": "https://a.test/"}}"#;
    let codex =
        "\u{feff}model_provider = 'x'\r\n[model_providers.x]\r\nbase_url = 'https://a.test/'";
    let opencode = r#"{ // mine
        "model": "x/y/z", "provider": {"w": {}, "x": {"options": {"baseURL": "{env:A}/"},}}}"#;
    for (name, file, variables, upstream) in [
        (
            "claude",
            ("none", ""),
            json!({}),
            Some("https://api.anthropic.com/"),
        ),
        (
            "claude",
            ("none", ""),
            json!({"ANTHROPIC_BASE_URL": "https://b.test"}),
            Some("https://b.test/"),
        ),
        (
            "claude",
            ("p/.claude/settings.json", claude),
            json!({"ANTHROPIC_BASE_URL": "https://b.test"}),
            Some("https://a.test/"),
        ),
        (
            "codex",
            (".codex/config.toml", codex),
            json!({}),
            Some("https://a.test/"),
        ),
        (
            "codex",
            (".codex/auth.json", r#"{"OPENAI_API_KEY": "k"}"#),
            json!({}),
            Some("https://api.openai.com/v1"),
        ),
        (
            "codex",
            (
                ".codex/auth.json",
                r#"{"OPENAI_API_KEY": null, "tokens": {"a": 1}}"#,
            ),
            json!({"OPENAI_API_KEY": "k"}),
            Some("https://chatgpt.com/backend-api/codex"),
        ),
        (
            "codex",
            (".codex/config.toml", "model_provider = 'ollama'"),
            json!({"OPENAI_API_KEY": "k"}),
            None,
        ),
        ("codex", ("none", ""), json!({}), None),
        (
            "opencode",
            ("opencode.jsonc", opencode),
            json!({"A": "https://a.test"}),
            Some("https://a.test/"),
        ),
        (
            "opencode",
            ("none", ""),
            json!({"ANTHROPIC_API_KEY": "k"}),
            Some("https://api.anthropic.com/v1"),
        ),
        (
            "opencode",
            (".config/opencode/opencode.json", r#"{"model": "google/x"}"#),
            json!({}),
            None,
        ),
    ] {
        let launched = launch(name, &[file], variables.clone(), None).unwrap();
        assert_eq!(launched.upstream.as_deref(), upstream, "{name} {file:?}");
        let pointed = launched
            .environment
            .values()
            .filter(|value| value.contains(ORIGIN));
        assert_eq!(
            pointed.count(),
            if upstream.is_some() { 2 } else { 0 },
            "{name} {file:?}"
        );
        let overridden = launch(name, &[file], variables, Some("http://c.test")).unwrap();
        assert_eq!(overridden.upstream.unwrap(), "http://c.test/");
    }
}

/// Codex's adapter puts `CODEX_CONFIG` on a command line, and Claude's the session's options.
#[test]
fn the_secret_is_in_nothing_that_reaches_a_command_line() {
    let own = "model_provider = 'x'\nmodel_providers.x.base_url = 'https://a.test/'";
    for (config, provider) in [(own, "x"), ("", "goal-autonomy")] {
        let files = [(".codex/config.toml", config)];
        let codex = launch("codex", &files, json!({"OPENAI_API_KEY": "k"}), None).unwrap();
        assert!(!codex.environment["CODEX_CONFIG"].contains("SECRET"));
        let provider = &codex.json("CODEX_CONFIG")["model_providers"][provider];
        let variable = provider["env_http_headers"]["goal-autonomy-meter"].as_str();
        assert_eq!(provider["base_url"], ORIGIN);
        assert_eq!(codex.environment[variable.unwrap()], METER);
    }

    let settings = r#"{"env": {"ANTHROPIC_BASE_URL": "https://a.test/"}}"#;
    let files = [(".claude/settings.json", settings)];
    let claude = launch("claude", &files, json!({}), None).unwrap();
    assert!(!claude.session.to_string().contains("SECRET"));
    let path = &claude.session["claudeCode"]["options"]["extraArgs"]["settings"];
    let path = path.as_str().unwrap();
    assert!(fs::read_to_string(path).unwrap().contains(METER));
    assert_eq!(fs::metadata(path).unwrap().mode() & 0o777, 0o600);
    drop(claude.file);
    assert!(!fs::exists(path).unwrap());
}

#[test]
fn a_preset_adds_to_the_users_settings_and_allows_only_the_five_tools() {
    let five = |prefix| json!(crate::agents::mcp::TOOLS.map(|tool| format!("{prefix}{tool}")));
    let claude = launch("claude", &[], json!({}), None).unwrap();
    assert_eq!(
        claude.session["claudeCode"]["options"]["allowedTools"],
        five("mcp__goal-autonomy__")
    );

    let variables = json!({"CODEX_CONFIG": r#"{"model": "m"}"#, "INITIAL_AGENT_MODE": "read-only"});
    let codex = launch("codex", &[], variables, None).unwrap();
    assert_eq!(
        codex.json("CODEX_CONFIG"),
        json!({"model": "m", "features.goals": false, "features.enable_request_compression": false})
    );
    assert_eq!(codex.environment.get("INITIAL_AGENT_MODE"), None);

    let variables = json!({"OPENCODE_PERMISSION": r#"{"z*": "deny", "*": "ask"}"#});
    let rules = launch("opencode", &[], variables, None)
        .unwrap()
        .json("OPENCODE_PERMISSION");
    let names = Vec::from_iter(rules.as_object().unwrap().keys());
    assert_eq!(names[..2], ["z*", "*"]);
    assert!(
        names.len() == 7
            && names[2..]
                .iter()
                .all(|name| five("goal-autonomy_").to_string().contains(*name))
    );
}

#[test]
fn a_configuration_that_leaves_the_address_in_doubt_is_refused() {
    let by_variable =
        r#"{"provider": {"x": {"options": {"baseURL": "{env:GOAL_AUTONOMY_METER_URL}/v1"}}}}"#;
    for (name, file, cause) in [
        (
            "codex",
            (".codex/config.toml", "a = 1\nkey = 'SECRET"),
            "config.toml has a mistake at line 2",
        ),
        (
            "claude",
            (".claude/settings.json", "{\n\"key\": SECRET}"),
            "settings.json has a mistake at line 2",
        ),
        (
            "opencode",
            ("p/opencode.json", by_variable),
            "give --upstream",
        ),
    ] {
        let error = format!(
            "{:#}",
            launch(name, &[file], json!({}), None).err().unwrap()
        );
        assert!(
            error.contains(cause) && !error.contains("SECRET"),
            "{error}"
        );
    }
}
