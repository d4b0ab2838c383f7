//! The group `model`: the first cases of the search, as part of an ordinary run.

use super::fault::Faults;
use super::generate::{ROUND, Theme};
use super::{Helper, play};
use crate::fuzz;
use crate::run::case::{Case, Settings};

const THOROUGH_ROUNDS: usize = 10;

pub(crate) fn cases(settings: &Settings) -> Vec<Case> {
    let count = ROUND.len()
        * if settings.thorough {
            THOROUGH_ROUNDS
        } else {
            1
        };
    (1..=count as u64).map(case).collect()
}

fn case(number: u64) -> Case {
    let theme = Theme::of_case(number);
    Case::new(
        format!("model/{number}-{}", theme.name),
        theme.rules,
        move |context| {
            let script = fuzz::generate(&Helper::default(), context.seed(), number)?;
            // The group `crash` does the tracing, so this one runs anywhere.
            let mut result = play::play(context, &script, Faults::Staged)?.result;
            let seed = context.seed();
            let hint = if number <= ROUND.len() as u64 {
                format!(" (`goal-conform fuzz --seed {seed} --max-cases {number}` shrinks this)")
            } else {
                format!(
                    " (`goal-conform fuzz --seed {seed} --only {}` gets to this, and shrinks it)",
                    theme.name
                )
            };
            result
                .findings
                .iter_mut()
                .for_each(|finding| finding.message += &hint);
            Ok(result)
        },
    )
}
