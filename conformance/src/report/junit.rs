//! JUnit XML: a test suite for each group, and a test for each case.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::{CaseReport, Outcome, Report, Severity, summary};
use crate::text::visible;

struct Test {
    name: String,
    seconds: f64,
    /// `failure`, `error` or `skipped`, or nothing for a pass.
    element: Option<&'static str>,
    message: String,
    details: String,
    /// Of its worst finding, by which tests and suites are sorted.
    rank: (Reverse<Outcome>, Option<Severity>),
}

pub(super) fn write(out: &mut dyn Write, reports: &[Report]) -> io::Result<()> {
    let mut suites = BTreeMap::<String, Vec<Test>>::new();
    for report in reports {
        let prefix = if reports.len() > 1 {
            format!("{}.", report.name)
        } else {
            String::new()
        };
        let mut add = |group: &str, test| {
            suites
                .entry(visible::line(format!(
                    "{prefix}{}.{group}",
                    report.suite.name()
                )))
                .or_default()
                .push(test);
        };
        report
            .cases
            .iter()
            .for_each(|case| add(case.group(), of_case(case)));
        // Whatever else keeps a run from passing must show too, for those who read only this file.
        summary::stale_entries(report)
            .into_iter()
            .for_each(|entry| add("baseline", of_run("failure", entry)));
        report
            .problems
            .iter()
            .for_each(|problem| add("run", of_run("error", visible::line(problem))));
        if report.interrupted {
            add("run", of_run("error", "a signal ended the run".into()));
        }
        for rule in report.unreached() {
            add(
                "run",
                of_run(
                    "error",
                    visible::line(format!("no case got as far as {rule}")),
                ),
            );
        }
    }
    let mut suites = Vec::from_iter(suites);
    for (_, tests) in &mut suites {
        tests.sort_by_key(|test| test.rank);
    }
    suites.sort_by_key(|(_, tests)| tests.first().map(|test| test.rank));

    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let totals = totals(
        "goal-conform",
        &Vec::from_iter(suites.iter().flat_map(|(_, tests)| tests)),
    );
    xml.create_element("testsuites")
        .with_attributes(borrowed(&totals))
        .write_inner_content(|xml| {
            suites
                .iter()
                .try_for_each(|(name, tests)| write_suite(xml, name, tests))
        })?;
    writeln!(out)
}

fn of_case(case: &CaseReport) -> Test {
    let element = match case.outcome {
        Outcome::Pass | Outcome::Warn => None,
        Outcome::Fail => Some("failure"),
        // Not `skipped`, which CI systems show as green.
        Outcome::NotRun => Some("error"),
        Outcome::Known => Some("skipped"),
    };
    let details = case.findings.iter().map(|finding| {
        let (rule, sentence) = (
            summary::rule_label(&finding.rule),
            summary::rule_sentence(&finding.rule),
        );
        format!(
            "{} {rule}: {sentence}\n{}",
            finding.outcome.name(),
            summary::plain(&summary::evidence(case, finding))
        )
    });
    let details = details.collect::<Vec<_>>().join("\n");
    Test {
        name: visible::line(&case.id),
        seconds: case.seconds,
        element,
        message: visible::line(&case.message),
        details,
        rank: (
            Reverse(case.outcome),
            case.findings
                .first()
                .map(|finding| Severity::of(&finding.rule)),
        ),
    }
}

fn of_run(element: &'static str, message: String) -> Test {
    Test {
        name: message.clone(),
        seconds: 0.0,
        element: Some(element),
        message,
        details: String::new(),
        rank: (Reverse(Outcome::NotRun), None),
    }
}

fn write_suite(xml: &mut Writer<impl Write>, name: &str, tests: &[Test]) -> io::Result<()> {
    let totals = totals(name, &Vec::from_iter(tests));
    let suite = xml
        .create_element("testsuite")
        .with_attributes(borrowed(&totals));
    suite
        .write_inner_content(|xml| {
            tests
                .iter()
                .try_for_each(|test| write_test(xml, name, test))
        })
        .map(drop)
}

fn write_test(xml: &mut Writer<impl Write>, suite: &str, test: &Test) -> io::Result<()> {
    let time = format!("{:.3}", test.seconds);
    let case = xml.create_element("testcase").with_attributes([
        ("classname", suite),
        ("name", &test.name),
        ("time", &time),
    ]);
    if test.element.is_none() && test.details.is_empty() {
        return case.write_empty().map(drop);
    }
    let written = case.write_inner_content(|xml| {
        let element = match test.element {
            Some(name) => xml
                .create_element(name)
                .with_attribute(("message", &*test.message)),
            None => xml.create_element("system-out"),
        };
        element
            .write_text_content(BytesText::new(&test.details))
            .map(drop)
    });
    written.map(drop)
}

fn totals(name: &str, tests: &[&Test]) -> [(&'static str, String); 6] {
    let count = |element| {
        tests
            .iter()
            .filter(|test| test.element == Some(element))
            .count()
            .to_string()
    };
    [
        ("name", name.to_owned()),
        ("tests", tests.len().to_string()),
        ("failures", count("failure")),
        ("errors", count("error")),
        ("skipped", count("skipped")),
        (
            "time",
            format!(
                "{:.3}",
                tests.iter().fold(0.0, |sum, test| sum + test.seconds)
            ),
        ),
    ]
}

fn borrowed<'a>(attributes: &'a [(&'a str, String)]) -> impl Iterator<Item = (&'a str, &'a str)> {
    attributes
        .iter()
        .map(|(name, value)| (*name, value.as_str()))
}
