//! The table of `docs/fs-faults.md`. Each row follows from the program's own documentation.
//!
//! These need sed, git, sqlite3, flock and python3, so only `.ci/run` runs them.

use crate::{Run, run, shell};

fn sqlite(journal: &str, synchronous: &str) -> Run {
    let setup = format!(
        "sqlite3 db 'pragma journal_mode={journal}; create table a(x); create table b(x); \
         insert into a values(1); insert into b values(1)'"
    );
    let observe = "sqlite3 db 'select * from a, b; pragma integrity_check'";
    let transaction = format!(
        "pragma journal_mode={journal}; pragma synchronous={synchronous}; \
         begin; update a set x=2; update b set x=2; commit"
    );
    run(
        &["--setup", &setup, "--observe", observe],
        &["sqlite3", "db", &transaction],
    )
}

/// Stores `new` at both ends of a mapped file, and then runs `flush`.
fn mapped(flush: &str) -> Run {
    let script = format!(
        "import mmap, os\nfd = os.open('t', os.O_RDWR | os.O_CREAT)\nos.ftruncate(fd, 8192)\nm = mmap.mmap(fd, 0)\n\
         m[:3] = m[-3:] = b'new'\n{flush}\nos.rename('t', 'f')\nos.fsync(os.open('.', os.O_RDONLY))"
    );
    run(
        &["--setup", "echo old > f"],
        &["/usr/bin/python3", "-IS", "-c", &script],
    )
}

#[test]
#[ignore = "needs real programs"]
fn a_shell_redirection_is_torn_by_a_kill() {
    shell(&["--setup", "echo a > f"], "echo b > f").assert_kinds(&["crash"], &[]);
}

#[test]
#[ignore = "needs real programs"]
fn sed_renames_without_a_flush() {
    run(&["--setup", "echo a > f"], &["sed", "-i", "s/a/b/", "f"])
        .assert_kinds(&["power"], &["crash", "stuck"]);
}

#[test]
#[ignore = "needs real programs"]
fn git_leaves_its_lock_and_does_not_flush() {
    let found = run(
        &["--setup", "git config -f c a.b 1"],
        &["git", "config", "-f", "c", "a.b", "2"],
    );
    found.assert_kinds(&["stuck", "power"], &["crash"]);
}

#[test]
#[ignore = "needs real programs"]
fn sqlite_at_its_safest_loses_nothing() {
    for (journal, synchronous) in [("DELETE", "EXTRA"), ("WAL", "FULL")] {
        sqlite(journal, synchronous).assert_kinds(&[], &["crash", "stuck", "power", "durability"]);
    }
}

#[test]
#[ignore = "needs real programs"]
fn sqlite_with_full_does_not_flush_the_journals_removal() {
    sqlite("DELETE", "FULL").assert_kinds(&["durability"], &["crash", "stuck", "power"]);
}

#[test]
#[ignore = "needs real programs"]
fn sqlite_without_flushes_survives_only_kills() {
    sqlite("DELETE", "OFF").assert_kinds(&["power"], &["crash", "stuck"]);
}

#[test]
#[ignore = "needs real programs"]
fn sqlite_without_a_journal_is_torn_by_a_kill() {
    sqlite("OFF", "FULL").assert_kinds(&["crash"], &[]);
}

#[test]
#[ignore = "needs real programs"]
fn a_counter_races_with_itself_unless_it_locks() {
    let counter = "n=$(cat n) && echo $((n + 1)) > n";
    let locked = format!("flock lock sh -c '{counter}'");
    shell(&["--setup", "echo 0 > n", "--rival", counter], counter).assert_kinds(&["race"], &[]);
    shell(&["--setup", "echo 0 > n", "--rival", &locked], &locked).assert_kinds(&[], &["race"]);
}

#[test]
#[ignore = "needs real programs"]
fn msync_flushes_its_own_range_of_a_mapping() {
    mapped("m.flush()").assert_kinds(&[], &["crash", "power", "durability", "io"]);
    mapped("m.flush(0, 4096)").assert_kinds(&["power"], &["crash"]);
}

#[test]
#[ignore = "needs real programs"]
fn a_later_write_does_not_make_up_for_a_failed_flush() {
    let ignoring =
        "try: os.fsync(fd)\nexcept OSError: pass\nos.pwrite(fd, b'w', 8191)\nos.fsync(fd)";
    let found = mapped(ignoring);
    found.assert_kinds(&["io"], &["crash"]);
    assert!(
        found.printed.contains("whose flush failed"),
        "{}",
        found.printed
    );
}

#[test]
#[ignore = "needs real programs"]
fn a_rival_that_blocks_on_a_record_lock_is_waited_for() {
    for lock in [
        "fcntl.lockf(f, fcntl.LOCK_EX)",
        "fcntl.fcntl(f, fcntl.F_OFD_SETLKW, bytes([1] + [0] * 31))",
    ] {
        let script = format!(
            "import fcntl; f = open('n', 'r+'); {lock}; n = int(f.read()); f.seek(0); print(n + 1, file=f); f.close()"
        );
        let rival = format!("/usr/bin/python3 -IS -c \"{script}\"");
        shell(&["--setup", "echo 0 > n", "--rival", &rival], &rival)
            .assert_kinds(&[], &["race", "crash"]);
    }
}
