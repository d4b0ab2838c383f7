//! The small selection of `--smoke`.

use crate::case::Case;

const PER_GROUP: usize = 8;
const SLOW_GROUPS: [&str; 5] = ["crash", "io", "power", "race", "model"];

pub(crate) fn sample(all: &[Case]) -> Vec<&Case> {
    let groups = all.chunk_by(|one, next| one.group() == next.group());
    let sample = groups.flat_map(|group| group.iter().step_by(group.len().div_ceil(PER_GROUP)));
    sample.filter(|case| !SLOW_GROUPS.contains(&case.group())).collect()
}
