//! Properties of a repair on generated records: it changes no value, and a second one changes nothing.

use std::{env, fs};

use assert_cmd::Command;
use goal_spec::state::{Json, record};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::workspace::{Workspace, archive_name};

/// What means something to Markdown, to YAML or to the formatters of embedded code.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    " ", " ", " ", " ", "  ", "\n", "\n", "\n\n", "\r\n", "\r", "\t", "word", "Word", "a rather long run of plain words",
    "1", "007", "1.50", "-5", "* ", "- ", "+ ", "1. ", "3) ", "> ", "# ", " #", "[ ] ", "[X] ", "*a*", "__b__", "a_b", "*",
    "`c`", "~~d~~", "\"", "'", "\\", ": ", "{", "]", ",", "&amp;", "<b>", "|", "---", "===", "é", "日本語", "😀",
    "\u{a0}", "\u{85}", "\u{2028}", "\u{feff}", "\u{1b}", "\0", "null", "<<<<<<< ", "https://example.com/a_b?c=1&d=2",
    "[link](<a b> 'Title')", "\n\n[Ref]: <http://x> (T)\n\n", "\n\na|b\n-|:-:\n1|2\n\n",
    "\n```js\nconst a = {b:1.50, 'c':0XAB}; f(x=>.5)\n```\n", "\n~~~css\na{color:#FFF;top:0.0px}\n~~~\n",
    "\n```json\n{\"a\":[1,2]}\n```\n", "\n```yaml\na:   'b'\n```\n", "\n```sh\nls  -l\n```\n",
];

fn string() -> impl Strategy<Value = String> + Clone {
    vec(select(PIECES), 0..8).prop_map(|pieces| pieces.concat())
}

fn text() -> impl Strategy<Value = Json> {
    (string(), string()).prop_map(|(before, after)| Json::String(format!("{before}w{after}")))
}

fn any_value() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::Bool),
        "-?[1-9][0-9]{0,60}".prop_map(Json::Integer),
        (prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL | prop::num::f64::ZERO)
            .prop_map(Json::Float),
        string().prop_map(Json::String),
    ];
    leaf.prop_recursive(4, 24, 5, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..5).prop_map(Json::Array),
            vec((string(), inner), 0..5)
                .prop_map(|members| Json::Object(members.into_iter().collect())),
        ]
    })
}

fn input() -> impl Strategy<Value = String> {
    let texts = || vec(text(), 0..3).prop_map(Json::Array);
    (text(), text(), text(), texts(), texts(), any_value()).prop_map(|(a, b, c, evidence, progress, extra)| {
        format!(
            r#"{{"title": {a}, "objective": {b}, "next_action": {c}, "progress": {progress}, "extensions": {{"x": {extra}}},
                "criteria": [{{"text": {c}, "done": false, "evidence": {evidence}}}],
                "blocker": {{"reason": {a}, "attempts": [{b}], "unblock_action": "u"}}}}"#
        )
    })
}

/// The same values on every run.
fn draw<S: Strategy>(strategy: S, count: usize) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count)
        .map(|_| strategy.new_tree(&mut runner).unwrap().current())
        .collect()
}

fn generated(count: usize) -> Workspace {
    let workspace = Workspace::lived();
    for (input, number) in draw(input(), count).iter().zip(10..) {
        workspace.write(&archive_name(number), workspace.archive_of(number, input));
    }
    workspace
}

/// Block YAML, with single quotes wherever they need no escape.
fn as_yaml(value: &Json, indent: &str) -> String {
    let inner = format!("{indent}  ");
    let item = |item| format!("\n{inner}- {}", as_yaml(item, &inner));
    let member = |(key, value): (&String, _)| {
        format!(
            "\n{inner}{}: {}",
            as_yaml(&key.as_str().into(), ""),
            as_yaml(value, &inner)
        )
    };
    match value {
        Json::Array(items) if !items.is_empty() => items.iter().map(item).collect(),
        Json::Object(members) if !members.is_empty() => members.iter().map(member).collect(),
        Json::String(text) if !value.to_string().replace("\\\"", "").contains('\\') => {
            format!("'{}'", text.replace('\'', "''"))
        }
        _ => value.to_string(),
    }
}

fn reformatted(file: &str) -> String {
    let values = record::values(file.as_bytes()).unwrap();
    let frontmatter: String = values
        .members()
        .map(|(key, value)| format!("{key}: {}\n", as_yaml(value, "")))
        .collect();
    format!(
        "---\n{frontmatter}---\n\n{}",
        record::body(&values).replace('\n', " \n\n")
    )
}

#[test]
fn any_mix_of_harmless_damage_is_undone_exactly() {
    let damage: [fn(&str) -> String; 5] = [
        reformatted,
        |file| file.replace("\r\n", "\n"),
        |file| file.replace('\n', "\r\n"),
        |file| file.trim_end().into(),
        |file| format!("\u{feff}{file}"),
    ];
    let workspace = generated(200);
    let sound = workspace.records();
    for ((name, bytes), chosen) in sound.iter().zip(draw(any::<[bool; 5]>(), sound.len())) {
        let mut file = String::from_utf8(bytes.clone()).unwrap();
        for (damage, is_chosen) in damage.iter().zip(chosen) {
            if is_chosen {
                file = damage(&file);
            }
        }
        workspace.write(name, file);
    }
    workspace.assert_mends_to(&sound);
}

/// An edit may change what the frontmatter says. Wherever it still reads as JSON, a repair must keep just that.
#[test]
fn after_any_edit_a_file_is_left_alone_or_keeps_its_values() {
    let workspace = generated(400);
    let sound = workspace.records();
    let edits = draw(
        (
            any::<Index>(),
            select(&[0, 0, 0, 1, 20][..]),
            select(PIECES),
        ),
        sound.len(),
    );
    for ((name, bytes), (at, cut, piece)) in sound.iter().zip(edits) {
        let at = at.index(bytes.len());
        let rest = bytes.get(at + cut..).unwrap_or_default();
        workspace.write(name, [&bytes[..at], piece.as_bytes(), rest].concat());
    }
    let edited = workspace.records();
    workspace.inspect(&["--fix"]).code(1);
    let mut mended = 0;
    for (name, bytes) in workspace.records() {
        if bytes != edited[&name]
            && let Ok(before) = record::values(&edited[&name])
        {
            assert_eq!(record::values(&bytes).unwrap(), before, "{name}");
            mended += 1;
        }
    }
    assert!(mended > 5, "only {mended} files were mended");
    let once = workspace.contents();
    workspace.inspect(&["--fix"]).code(1);
    assert!(workspace.contents() == once);
}

#[test]
#[ignore = "needs Prettier: set PRETTIER to its path, as .ci/run does"]
fn all_that_prettier_does_is_undone_and_the_given_line_prevents_a_repeat() {
    for options in [
        &[][..],
        &[
            "--prose-wrap=always",
            "--single-quote",
            "--end-of-line=crlf",
            "--use-tabs",
        ],
    ] {
        let workspace = generated(60);
        let prettier = || {
            let mut prettier = Command::new(env::var_os("PRETTIER").unwrap());
            prettier
                .current_dir(&workspace.path)
                .args(options)
                .args(["--write", "."])
                .assert()
                .success();
        };
        let sound = workspace.records();
        prettier();
        let line = workspace.report(&[])["prevention"]["prettierignore"].clone();
        workspace.assert_mends_to(&sound);

        let mended = workspace.contents();
        fs::write(
            workspace.path.join(".prettierignore"),
            line.as_str().unwrap(),
        )
        .unwrap();
        prettier();
        assert!(workspace.contents() == mended);
    }
}
