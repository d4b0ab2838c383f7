//! Building blocks for shrinking an input in few attempts, since each attempt starts the program again.
//!
//! proptest's own shrinking drops one item at a time, and would take thousands of attempts.

/// Says whether a candidate still shows the defect.
pub(crate) type Test<'a, T> = &'a mut dyn FnMut(&T) -> bool;

/// Drops every item that is not needed: all at once, then by halves, by quarters, and at last one by one.
pub(crate) fn drop_items<T: Clone>(mut items: Vec<T>, fails: Test<Vec<T>>) -> Vec<T> {
    let mut run = items.len();
    while run > 0 {
        // From the end, so that a sequence is first cut off after the step that fails.
        let mut end = items.len();
        while end > 0 {
            let start = end.saturating_sub(run);
            let candidate = [&items[..start], &items[end..]].concat();
            if fails(&candidate) {
                items = candidate;
            }
            end = start;
        }
        run = if run == 1 {
            0
        } else {
            run.min(items.len()).div_ceil(2)
        };
    }
    items
}

/// Shrinks each item where it stands.
pub(crate) fn each_item<T: Clone>(
    mut items: Vec<T>,
    fails: Test<Vec<T>>,
    shrink: impl Fn(T, Test<T>) -> T,
) -> Vec<T> {
    for index in 0..items.len() {
        items = part(items, fails, |items| &mut items[index], &shrink);
    }
    items
}

/// Shrinks the one part of `whole` that `select` points at.
pub(crate) fn part<W: Clone, P: Clone>(
    mut whole: W,
    fails: Test<W>,
    select: impl Fn(&mut W) -> &mut P,
    shrink: impl FnOnce(P, Test<P>) -> P,
) -> W {
    let shrunk = shrink(select(&mut whole).clone(), &mut |candidate| {
        *select(&mut whole) = candidate.clone();
        fails(&whole)
    });
    *select(&mut whole) = shrunk;
    whole
}

/// The first candidate that fails, or else `value`. Candidates come simplest first, so none that comes
/// after `value` itself is tried.
pub(crate) fn simplest<T: PartialEq>(
    value: T,
    candidates: impl IntoIterator<Item = T>,
    fails: Test<T>,
) -> T {
    let mut simpler = candidates
        .into_iter()
        .take_while(|candidate| *candidate != value);
    let found = simpler.find(|candidate| fails(candidate));
    found.unwrap_or(value)
}

/// The lowest count that fails, if all higher ones do.
pub(crate) fn least(mut failing: usize, fails: Test<usize>) -> usize {
    let mut low = 0;
    while low < failing {
        let middle = low.midpoint(failing);
        if fails(&middle) {
            failing = middle;
        } else {
            low = middle + 1;
        }
    }
    failing
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_needed_items_of_a_thousand_are_found_in_few_attempts() {
        let mut attempts = 0;
        let kept = drop_items((0..1000).collect(), &mut |items: &Vec<u32>| {
            attempts += 1;
            items.contains(&17) && items.contains(&801)
        });
        assert_eq!(kept, [17, 801]);
        assert!(attempts < 50, "{attempts} attempts");
    }

    #[test]
    fn each_item_is_shrunk_as_far_as_the_whole_allows() {
        let mut fails = |items: &Vec<u32>| items.iter().sum::<u32>() >= 12;
        assert_eq!(
            each_item(vec![9, 9], &mut fails, |item, fails| simplest(
                item,
                0..,
                fails
            )),
            [3, 9]
        );
    }
}
