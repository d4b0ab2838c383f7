//! The power model on runs written out by hand.

use super::*;
use crate::tracer::call::OpenFile;
use crate::tracer::{Errno, FileCall, Outcome};

const ROOT: Inode = Inode(1);
const OLD: Inode = Inode(2);
const NEW: Inode = Inode(3);

/// A directory in which `goal` holds `old`, and `.tmp` is empty.
fn start() -> Cache {
    let names = [((ROOT, "goal".into()), OLD), ((ROOT, ".tmp".into()), NEW)];
    let files = [(OLD, b"old"[..].into()), (NEW, b""[..].into())];
    Cache::new(Arc::new(Disk {
        root: ROOT,
        names: Arc::new(names.into()),
        files: files.into(),
    }))
}

fn step(cache: &Cache, op: Op, inode: Inode, change: impl FnOnce(&mut Disk)) -> Step {
    let mut after = (*cache.now).clone();
    change(&mut after);
    let file = Some(OpenFile {
        inode,
        is_directory: inode == ROOT,
        handle: "".into(),
    });
    let call = FileCall {
        op,
        path: "".into(),
        source: None,
        file,
        length: 0,
        synchronous: false,
    };
    Step {
        call,
        fault: None,
        outcome: Outcome::Returned(0),
        before: cache.now.clone(),
        after: after.into(),
    }
}

fn write(cache: &mut Cache, text: &str, synchronous: bool) {
    let mut step = step(cache, Op::Write, NEW, |disk| {
        drop(disk.files.insert(NEW, text.as_bytes().into()))
    });
    step.call.synchronous = synchronous;
    cache.apply(&step);
}

fn flush(cache: &mut Cache, op: Op, inode: Inode) {
    cache.apply(&step(cache, op, inode, |_| {}));
}

fn rename(cache: &mut Cache) {
    cache.apply(&step(cache, Op::Rename, ROOT, |disk| {
        disk.names = Arc::new([((ROOT, "goal".into()), NEW)].into());
    }));
}

/// Everything that `goal` could hold after a cut.
fn goals(cache: &Cache, ordering: Ordering) -> Vec<String> {
    let goal = |remains: Remains| {
        remains
            .disk
            .entries()
            .remove(std::path::Path::new("goal"))
            .flatten()
    };
    let all = cache
        .remains(ordering, |name| name == "goal")
        .into_iter()
        .filter_map(goal);
    let all: BTreeSet<_> = all
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .collect();
    all.into_iter().collect()
}

#[test]
fn an_unflushed_file_is_empty_zeroed_half_written_or_whole() {
    let mut cache = start();
    write(&mut cache, "news", false);
    rename(&mut cache);
    assert_eq!(
        goals(&cache, Ordering::InOrder),
        ["", "\0\0\0\0", "ne", "news"]
    );
}

#[test]
fn only_the_bytes_written_since_the_last_flush_are_at_risk() {
    let mut cache = start();
    write(&mut cache, "ne", false);
    flush(&mut cache, Op::Flush, NEW);
    write(&mut cache, "news", false);
    rename(&mut cache);
    assert_eq!(
        goals(&cache, Ordering::InOrder),
        ["ne", "ne\0\0", "new", "news"]
    );
}

#[test]
fn a_rename_is_safe_once_its_directory_or_everything_is_flushed() {
    for (op, inode) in [(Op::Flush, ROOT), (Op::FlushAll, OLD)] {
        let mut cache = start();
        write(&mut cache, "news", true);
        rename(&mut cache);
        flush(&mut cache, Op::Flush, NEW);
        assert_eq!(goals(&cache, Ordering::InOrder), ["news"]);
        assert_eq!(goals(&cache, Ordering::OnceFlushed), ["news", "old"]);
        flush(&mut cache, op, inode);
        assert_eq!(goals(&cache, Ordering::OnceFlushed), ["news"]);
    }
}

#[test]
fn neither_a_failed_flush_nor_a_later_synchronous_write_saves_buffered_bytes() {
    let mut cache = start();
    write(&mut cache, "ne", false);
    cache.apply(&Step {
        outcome: Outcome::Failed(Errno::EIO),
        ..step(&cache, Op::Flush, NEW, |_| {})
    });
    write(&mut cache, "news", true);
    assert!(cache.unflushed_files().eq([NEW]));
}

#[test]
fn many_unflushed_names_do_not_explode() {
    let states = |count: usize| {
        let mut cache = start();
        cache.apply(&step(&cache, Op::Link, ROOT, |disk| {
            Arc::make_mut(&mut disk.names)
                .extend((0..count).map(|name| ((ROOT, name.to_string().into()), OLD)));
        }));
        cache.remains(Ordering::OnceFlushed, |_| true).len()
    };
    assert_eq!(states(MAX_COMBINED_NAMES), 1 << MAX_COMBINED_NAMES);
    assert_eq!(states(40), 1 + 40);
}
