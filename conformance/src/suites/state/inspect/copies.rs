//! Judges a record against its other versions: a copy under a wrong name, or the current goal's archive.

use std::collections::HashSet;

use goal_spec::state::{Json, record};

use super::finding::{Finding, Verdict};
use super::sides;

pub(super) const SYNC_CLIENT: &str = "a sync client, a merge tool or a person made a copy";

/// A record that is not at `home`, where it belongs. `rightful` is the record that is there, if any is.
pub(super) fn misplaced(copy: &Json, home: &str, rightful: Option<&Json>) -> (Verdict, Finding) {
    let finding = |message| Finding::new(message, SYNC_CLIENT);
    let Some(rightful) = rightful else {
        let finding = finding(format!(
            "it belongs at {home}, where there is no readable record"
        ));
        let advice =
            format!("To use it, move it to {home}. Otherwise move it out of the state directory.");
        return (Verdict::Damaged, finding.advice(advice));
    };
    if copy == rightful {
        let finding = finding(format!("it has the same values as {home}"));
        return (Verdict::Note, finding.advice("Delete it."));
    }
    let is_outdated = copy["id"] == rightful["id"] && !record::is_ahead(copy, rightful);
    let finding = finding(format!("{home} (-) and this copy (+) differ"))
        .diff(sides::differences(rightful, copy))
        .advice(format!(
            "To keep {home}, move the copy out of the state directory. To keep the copy, move {home} out and \
             the copy to its place. Then hand what the other one added to the helper."
        ));
    (
        if is_outdated {
            Verdict::Note
        } else {
            Verdict::Damaged
        },
        finding,
    )
}

/// The archive of the goal that is still current.
pub(super) fn of_current_goal(archive: &Json, goal: &Json) -> (Verdict, Finding) {
    const REVIVED: &str = "a merge or a restore brought a retired goal back";
    let diff = || sides::differences(goal, archive);
    if record::is_ahead(archive, goal) {
        let finding = Finding::new("it (+) holds work that current.md (-) lacks", REVIVED)
            .rule("retire.keeps-newer")
            .diff(diff())
            .advice(
                "Some helpers overwrite it at the next `new` or `clear`, so choose first. If the goal was rightly \
                 retired, move current.md out of the state directory, and restore its successor if it had one. \
                 To go on with current.md, move this archive out, and hand what it added to `checkpoint`.",
            );
        return (Verdict::Damaged, finding);
    }
    let progress = |record: &Json| -> HashSet<String> {
        record["progress"]
            .items()
            .iter()
            .map(Json::to_string)
            .collect()
    };
    let finding = if progress(archive).is_subset(&progress(goal)) {
        Finding::new(
            "it is provisional: its goal is still current",
            "an interrupted `new` or `clear`",
        )
        .advice("Leave it. It is not listed, and the next `new` or `clear` overwrites it.")
    } else {
        Finding::new("it (+) is older than current.md (-), but has other progress", REVIVED)
            .diff(diff())
            .advice("The next `new` or `clear` overwrites it. Hand what is worth keeping to `checkpoint` first.")
    };
    (Verdict::Note, finding)
}
