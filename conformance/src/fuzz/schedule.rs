//! Chooses the theme of each case, and favours those in which the program keeps showing something new.

use std::collections::{BTreeMap, BTreeSet};

/// A choice rests only on the cases this far behind it, so it is the same however many run at once.
pub(super) const LAG: u64 = 24;
/// How many more cases a theme gets while each of its cases shows something new.
const FAVOUR: f64 = 3.0;

/// A kind of case. Its cases have the numbers `first`, `first + stride` and so on.
#[derive(Clone, Debug)]
pub(crate) struct Theme {
    pub name: &'static str,
    /// The rules that it is aimed at.
    pub rules: &'static [&'static str],
    pub first: u64,
    pub stride: u64,
}

struct Turns {
    theme: Theme,
    taken: u64,
    /// The theme with the lowest goes next.
    due: f64,
    /// From 0 to 1: how often its latest cases showed something new.
    novelty: f64,
}

pub(super) struct Schedule {
    turns: Vec<Turns>,
    /// The cases that are not yet taken into account: each one's theme and, once it has ended, what it showed.
    recent: BTreeMap<u64, (usize, Vec<String>)>,
    seen: BTreeSet<String>,
}

/// What to generate.
pub(super) struct Draw {
    pub number: u64,
    pub is_first_of_its_theme: bool,
}

impl Schedule {
    pub fn new(themes: Vec<Theme>) -> Self {
        let turns = themes.into_iter().map(|theme| Turns {
            theme,
            taken: 0,
            due: 0.0,
            novelty: 0.0,
        });
        Self {
            turns: turns.collect(),
            recent: BTreeMap::new(),
            seen: BTreeSet::new(),
        }
    }

    /// Call it for each case in order, once the case [`LAG`] before it has ended.
    pub fn draw(&mut self, case: u64) -> Option<Draw> {
        if let Some((theme, behaviours)) = self.recent.remove(&case.saturating_sub(LAG)) {
            let known = self.seen.len();
            self.seen.extend(behaviours);
            let turns = self.turns.get_mut(theme)?;
            turns.novelty = turns
                .novelty
                .midpoint(f64::from(u8::from(self.seen.len() > known)));
        }
        let (theme, turns) = self
            .turns
            .iter_mut()
            .enumerate()
            .min_by(|a, b| a.1.due.total_cmp(&b.1.due))?;
        let draw = Draw {
            number: turns.theme.first + turns.taken * turns.theme.stride,
            is_first_of_its_theme: turns.taken == 0,
        };
        turns.taken += 1;
        turns.due += 1.0 / (1.0 + FAVOUR * turns.novelty);
        self.recent.insert(case, (theme, Vec::new()));
        Some(draw)
    }

    pub fn ended(&mut self, case: u64, behaviours: Vec<String>) {
        if let Some((_, shown)) = self.recent.get_mut(&case) {
            *shown = behaviours;
        }
    }

    pub fn behaviours(&self) -> usize {
        let recent = self.recent.values().flat_map(|(_, shown)| shown);
        self.seen
            .iter()
            .chain(recent)
            .collect::<BTreeSet<_>>()
            .len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_theme_that_keeps_showing_something_new_gets_more_cases_and_starves_no_other() {
        let theme = |first| Theme {
            name: "",
            rules: &[],
            first,
            stride: 2,
        };
        let mut schedule = Schedule::new(vec![theme(1), theme(2)]);
        let mut lively = 0;
        for case in 1..=1000 {
            let is_lively = schedule.draw(case).unwrap().number.is_multiple_of(2);
            lively += usize::from(is_lively);
            schedule.ended(
                case,
                vec![if is_lively {
                    case.to_string()
                } else {
                    "the same".into()
                }],
            );
        }
        assert!((750..=810).contains(&lively), "{lively}");
    }
}
