//! Every format, drawn from one stored report.

use pulldown_cmark::{Options, Parser, Tag};
use quick_xml::events::Event;
use serde_json::{Value, json};

use crate::{Desk, RUNNER, SAMPLE, stdout};

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("sample.json", SAMPLE);
    desk
}

/// Also checks that nothing in it can act on a terminal.
fn rendered(options: &[&str]) -> String {
    let text = stdout(
        &desk()
            .conform(&[&["report", "sample.json"], options].concat())
            .code(1),
    );
    let acts = |c: char| c != '\n' && c.is_control() || c == '\u{202e}' || c == '\u{fffe}';
    assert!(!text.contains(acts), "{text:?}");
    text
}

#[test]
fn the_text_leads_with_each_cause_and_its_smallest_case() {
    let text = rendered(&[]);
    assert!(
        !text.lines().any(|line| line.trim_start().starts_with("::")),
        "a CI system would obey it"
    );
    insta::assert_snapshot!(text);
}

#[test]
fn the_text_stays_short_when_everything_fails_differently() {
    let mut report: Value = serde_json::from_str(SAMPLE).unwrap();
    let failing = |number| {
        let mut case = report["cases"][2].clone();
        case["id"] = format!("format/{number}").into();
        case["findings"] = json!([case["findings"][0]]);
        case["findings"][0]["cause"] = format!("{number}").into();
        case
    };
    report["cases"] = (0..700).map(failing).collect();
    let desk = Desk::new();
    desk.write("all.json", report.to_string());
    let text = stdout(&desk.conform(&["report", "all.json"]).code(1));
    assert!(
        text.lines().count() < 80 && text.contains("700 failed"),
        "{text}"
    );
    assert_eq!(
        text.matches("FAIL").count(),
        1,
        "one rule is listed once: {text}"
    );
}

/// One finding in one case, and in each of `more` cases a milder one.
fn with_findings(worst: &str, milder: &[&str]) -> Desk {
    let mut report: Value = serde_json::from_str(SAMPLE).unwrap();
    let failing = |(number, rule): (usize, &&str)| {
        let mut case = report["cases"][2].clone();
        case["id"] = format!("group-{number}/case").into();
        case["findings"] = json!([case["findings"][0]]);
        for key in ["rule", "cause", "message"] {
            case["findings"][0][key] = (*rule).into();
        }
        case
    };
    report["cases"] = milder
        .iter()
        .cycle()
        .take(30)
        .chain([&worst])
        .enumerate()
        .map(failing)
        .collect();
    report["stale"] = json!([]);
    let desk = Desk::new();
    desk.write("all.json", report.to_string());
    desk
}

#[test]
fn the_worst_finding_leads_every_format_however_rare_it_is() {
    let orders: [(&str, &[&str]); 3] = [
        ("format.float", &["power.durable", "files.refusal-tidy"]),
        (
            "crash.atomic",
            &["history.order", "format.float", "files.read-only"],
        ),
        ("history.order", &["lock.no-wait"]),
    ];
    for (worst, milder) in orders {
        let desk = with_findings(worst, milder);
        for format in [
            "--verbose",
            "--json=-",
            "--junit=-",
            "--markdown=-",
            "--html=-",
        ] {
            let text = stdout(&desk.conform(&["report", "all.json", format]).code(1));
            let at = |rule: &str| text.find(rule).unwrap();
            assert!(
                milder.iter().all(|rule| at(worst) < at(rule)),
                "{format}: {text}"
            );
        }
    }
    let desk = with_findings("crash.atomic", &["files.mode"]);
    desk.conform(&["report", "all.json", "--json", "out.json"])
        .code(1);
    let finding = &desk.json("out.json")["cases"][30]["findings"][0];
    assert_eq!(
        (&finding["level"], &finding["consequence"]),
        (&json!("MUST"), &json!("loses data"))
    );
}

#[test]
fn one_complaint_under_many_rules_is_one_cause() {
    let mut report: Value = serde_json::from_str(SAMPLE).unwrap();
    let refused = report["cases"][4].clone();
    let rules = [
        "read.goal",
        "lock.leftover",
        "write.leftover",
        "history.lists",
    ];
    for (number, rule) in rules.iter().cycle().take(8).enumerate() {
        let mut case = refused.clone();
        case["id"] = format!("memory/{number}").into();
        case["findings"][0]["rule"] = (*rule).into();
        report["cases"].as_array_mut().unwrap().push(case);
    }
    let desk = Desk::new();
    desk.write("echoes.json", report.to_string());
    let text = stdout(&desk.conform(&["report", "echoes.json"]));
    assert!(
        text.contains("in 10 cases") && text.contains("under 6 rules"),
        "{text}"
    );
}

#[test]
fn colour_can_be_forced_and_no_color_wins() {
    let has_colour = |variables: &[&str]| {
        let desk = desk();
        let mut command = desk.command(RUNNER);
        command
            .args(["report", "sample.json"])
            .envs(variables.iter().map(|name| (name, "1")));
        command.output().unwrap().stdout.contains(&0x1b)
    };
    assert!(has_colour(&["CLICOLOR_FORCE"]));
    assert!(!has_colour(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn junit_is_well_formed_and_shows_all_that_is_not_green() {
    let xml = rendered(&["--junit", "-"]);
    let (mut reader, mut elements) = (quick_xml::Reader::from_str(&xml), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(element) | Event::Empty(element) => {
                assert!(element.attributes().all(|attribute| attribute.is_ok()));
                elements.push(element.name().as_ref().to_owned());
            }
            Event::Eof => break,
            _ => {}
        }
    }
    let count = |name: &str| elements.iter().filter(|element| *element == name).count();
    let expected = [
        ("testsuites", 1),
        ("testsuite", 8),
        ("testcase", 11),
        ("failure", 7),
        ("error", 1),
        ("skipped", 1),
        ("system-out", 1),
    ];
    assert_eq!(expected.map(|(name, _)| (name, count(name))), expected);
    assert_eq!(
        elements.len(),
        expected.iter().map(|(_, count)| count).sum::<usize>()
    );
    assert!(
        xml.contains(r#"tests="11" failures="7" errors="1" skipped="1""#) && !xml.contains("]]>")
    );
}

#[test]
fn markdown_keeps_hostile_text_inside_code() {
    use pulldown_cmark::Event::{Html, InlineHtml, Start, Text};
    for options in [
        &["--markdown", "-"][..],
        &["sample.json", "--markdown", "-"],
    ] {
        let markdown = rendered(options);
        assert!(
            markdown.contains("<script>")
                && markdown.contains("| `format.float` | MUST | fail (3) |")
        );
        let (mut in_code_block, mut tables) = (false, 0);
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Html(_) | InlineHtml(_) | Start(Tag::Link { .. } | Tag::Image { .. }) => {
                    panic!("{event:?}")
                }
                Start(tag) => {
                    in_code_block = matches!(tag, Tag::CodeBlock(_));
                    tables += usize::from(matches!(tag, Tag::Table(_)));
                }
                Text(text) => assert!(in_code_block || !text.contains("@all"), "{text}"),
                _ => {}
            }
        }
        assert_eq!(tables, options.len());
    }
}

#[test]
fn the_page_is_self_contained_and_keeps_hostile_text_as_text() {
    let page = rendered(&["--html", "-"]);
    for live in [
        "<script", "<img", "<i>", "<here>", "<gone>", "<link", "href=", "url(",
    ] {
        assert!(!page.contains(live), "{live}");
    }
    for part in [
        "&lt;script&gt;alert(1)",
        "Rules by area",
        "✓ kill before",
        "✗ kill after",
        r#"class="actual""#,
    ] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
#[ignore = "needs chromium"]
fn a_browser_finds_no_live_element_in_the_page() {
    let desk = desk();
    desk.conform(&["report", "sample.json", "--html", "page.html"])
        .code(1);
    let url = format!("file://{}/page.html", desk.0.path().display());
    let mut options = vec![
        "--headless",
        "--disable-background-networking",
        "--user-data-dir=profile",
    ];
    // Chromium will not start as root with its sandbox on.
    options.extend(
        rustix::process::geteuid()
            .is_root()
            .then_some("--no-sandbox"),
    );
    let browser = desk
        .command("chromium")
        .args(options)
        .args(["--dump-dom", &url])
        .output()
        .unwrap();
    let dom = String::from_utf8(browser.stdout).unwrap();
    assert!(
        dom.contains("&lt;script&gt;alert(1)") && dom.contains(r#"<ol class="timeline">"#),
        "{dom}"
    );
    assert!(!dom.contains("<script") && !dom.contains("<img"));
}
