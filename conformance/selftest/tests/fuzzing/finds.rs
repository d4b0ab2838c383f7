//! Each defect is found within a fixed number of cases, reported once, and shrunk to a few lines.

use super::{Search, reference, witness};

/// Enough for each theme of hard values, and for one sequence.
const CASES: u32 = 6;

/// The saved case for the one defect of this witness.
fn minimal_case(defect: &str, calls: usize) -> String {
    let helper = witness(&[defect]);
    let search = Search::of(&helper, CASES, &[]);
    assert_eq!(
        (search.run.exit_code, search.run.cases("fail").len()),
        (1, 1),
        "{}",
        search.run.output
    );
    let [case] = <[String; 1]>::try_from(search.saved_cases()).unwrap();
    assert_eq!(case.matches("\nrun = ").count(), calls, "{case}");
    assert!(
        case.lines().count() <= 4 + 6 * calls && case.len() <= 400 * calls,
        "{case}"
    );

    let replayed = search.replay(&helper);
    assert_eq!(
        (replayed.exit_code, replayed.rules("fail")),
        (1, search.run.rules("fail")),
        "{}",
        replayed.output
    );
    let replayed = search.replay(&reference());
    assert_eq!(replayed.exit_code, 0, "{}", replayed.output);
    case
}

#[test]
fn a_float_that_is_misspelled_in_one_decade() {
    let case = minimal_case("small-floats-positional", 1);
    assert!(
        case.contains("format.float") && case.contains(".0e-05}}"),
        "{case}"
    );
}

#[test]
fn one_unescaped_character() {
    let case = minimal_case("paragraph-separator-unescaped", 1);
    assert!(
        case.contains("format.string") && case.contains(r#""\u2029""#),
        "{case}"
    );
}

#[test]
fn an_integer_that_is_rounded() {
    let case = minimal_case("integer-through-double", 1);
    assert!(
        case.contains("format.integer") && case.contains(r#"{"a": 9007199254740993}"#),
        "{case}"
    );
}

#[test]
fn a_body_that_is_misparsed_when_a_text_holds_a_fence() {
    let case = minimal_case("split-at-last-dashes", 2);
    assert!(case.contains(r#"---""#), "{case}");
}

#[test]
fn a_defect_that_needs_five_commands() {
    let case = minimal_case("fifth-write-keeps-revision", 5);
    assert!(case.contains("checkpoint.revision"), "{case}");
}

#[test]
fn two_defects_are_reported_once_each_and_alike_on_any_number_of_cores() {
    let helper = witness(&["small-floats-positional", "paragraph-separator-unescaped"]);
    let [one, four] = ["1", "4"].map(|jobs| Search::of(&helper, CASES, &["--jobs", jobs]));
    assert_eq!(one.run.cases("fail").len(), 2, "{}", one.run.output);
    assert_eq!(one.run.rules("fail"), ["format.float", "format.string"]);
    assert_eq!(one.saved_cases(), four.saved_cases());
    assert_eq!(
        one.run.report["invocations"],
        four.run.report["invocations"]
    );
}

#[test]
fn two_defects_under_one_rule_are_two_findings() {
    let helper = witness(&["astral-escaped", "html-escaped"]);
    let search = Search::of(&helper, CASES, &["--only", "unicode"]);
    let causes = search
        .run
        .cases("fail")
        .into_iter()
        .filter(|case| case["rules"][0] == "format.string");
    assert_eq!(causes.count(), 2, "{}", search.run.output);
}

#[test]
fn long_lives_long_values_and_repeats_are_reached() {
    for (theme, defect, rule) in [
        ("long-lived", "history-cut-at-100", "history.lists"),
        ("long-values", "text-cut-at-64k", "value.verbatim"),
        ("repeats", "repeated-items-dropped", "start.creates"),
    ] {
        let search = Search::of(&witness(&[defect]), 2, &["--only", theme]);
        assert!(
            search.run.rules("fail").contains(&rule),
            "{theme}: {}",
            search.run.output
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_defect_that_needs_a_world_is_saved_with_that_condition_alone() {
    let helper = witness(&["clock-must-advance"]);
    let search = Search::of(&helper, 60, &["--only", "repeats"]);
    let cases = search.saved_cases();
    assert!(!cases.is_empty(), "{}", search.run.output);
    for case in cases {
        assert_eq!(
            (
                case.matches("\nworld.").count(),
                case.matches("\nworld.clock").count()
            ),
            (1, 1),
            "{case}"
        );
    }
    assert_eq!(search.replay(&helper).exit_code, 1);
    assert_eq!(search.replay(&reference()).exit_code, 0);
}
