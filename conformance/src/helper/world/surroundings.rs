//! The environment, the working directory, and what lies outside the sandbox.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use bstr::ByteSlice;
use goal_spec::state::Command::{self, *};
use goal_spec::state::{Entry, Json};

use super::condition::{Aftermath, Condition, Needs, Setup};

const SOME: &[Command] = &[Read, History, Checkpoint, Checkpoint, New, Start, Start];
const FEW: &[Command] = &[History, Checkpoint, Checkpoint, Remember];
const LOCALE: &[&str] = &["cli.environment"];
const SURROUNDINGS: &[&str] = &["cli.surroundings", "files.bystanders", "cli.state-dir"];
/// How much of a file outside the sandbox is searched for state.
const SEARCHED: u64 = 64 << 20;
/// A shorter text may be in a runtime's files by chance.
const TELLING_LENGTH: usize = 12;

pub(super) const TABLE: &[Condition] = &[
    // The two further variables stop Python from overriding the locale.
    Condition::new("locale=c", LOCALE, |setup| {
        setup.set_variables(&[
            ("LC_ALL", "C"),
            ("PYTHONCOERCECLOCALE", "0"),
            ("PYTHONUTF8", "0"),
        ]);
    })
    .on(&[
        Read, Memory, History, Checkpoint, Checkpoint, Remember, New, Clear, Migrate,
    ]),
    Condition::new("locale=latin-1", LOCALE, |setup| {
        setup.set_variables(&[("LC_ALL", "de_DE.ISO-8859-1")])
    })
    .on(FEW),
    Condition::new("locale=other-digits", LOCALE, |setup| {
        setup.set_variables(&[("LC_ALL", "fa_IR.UTF-8")])
    })
    .on(&[New]),
    // Danish sorts "aa" after "z".
    Condition::new("locale=other-order", LOCALE, |setup| {
        setup.set_variables(&[("LC_ALL", "da_DK.UTF-8")])
    })
    .on(&[History]),
    Condition::new("locale=other-calendar", LOCALE, |setup| {
        setup.set_variables(&[("LC_ALL", "th_TH.UTF-8")])
    })
    .on(&[New]),
    Condition::new("variables=noisy", SURROUNDINGS, |setup| {
        let switches = [
            "FORCE_COLOR",
            "CLICOLOR_FORCE",
            "CI",
            "DEBUG",
            "SOURCE_DATE_EPOCH",
            "POSIXLY_CORRECT",
        ];
        setup.set_variables(&switches.map(|name| (name, "1")));
        setup.set_variables(&[("COLUMNS", "20"), ("TMPDIR", "/nonexistent")]);
    })
    .on(SOME),
    Condition::new("variables=few", SURROUNDINGS, |setup| {
        setup.shell("unset HOME USER LOGNAME LANG TERM TMPDIR PWD")
    })
    .on(SOME),
    Condition::new("cwd=elsewhere", SURROUNDINGS, |setup| {
        // A helper that looks here finds what is no record.
        setup.files.put(
            "elsewhere/.use-goal/current.md",
            Entry::file("not this one"),
        );
        move_to(setup, "elsewhere");
    }),
    Condition::new("cwd=removed", SURROUNDINGS, |setup| {
        if move_to(setup, "") {
            setup.shell("mkdir removed; cd removed; rmdir ../removed");
        }
    })
    .on(SOME),
    Condition::new("repository=above", SURROUNDINGS, |setup| {
        repository(setup, "")
    })
    .on(SOME),
    Condition::new("repository=workspace", SURROUNDINGS, |setup| {
        repository(setup, "ws/")
    })
    .on(SOME),
    Condition::new("home=empty", SURROUNDINGS, empty_home).on(&[Read, Start]),
    Condition::new("home=watched", &["files.elsewhere"], |setup| {
        setup.trace().lists_outside = true
    })
    .needing(Needs::Tracer)
    .checking(state_outside),
];

/// Says whether it could: a call with a relative path has to stay where it is.
fn move_to(setup: &mut Setup<'_>, directory: &str) -> bool {
    let value = |option| {
        setup
            .position(option)
            .map(|position| Path::new(&setup.call.args[position]))
    };
    // A runtime that is tried alone gets no arguments.
    let can_move = value("--workspace").map_or(setup.call.args.is_empty(), Path::is_absolute)
        && value("--input").is_none_or(|input| input.is_absolute() || input == Path::new("-"));
    if setup.fits(can_move) {
        setup.call.cwd = Path::new(&setup.files.root).join(directory);
    }
    can_move
}

/// The least that git takes for a repository, with the helper started below its top.
fn repository(setup: &mut Setup<'_>, top: &str) {
    let files = [
        (".git/HEAD", "ref: refs/heads/main\n"),
        (".git/info/exclude", ""),
        (".gitignore", "target\n"),
    ];
    for (name, text) in files {
        setup.files.put(&format!("{top}{name}"), Entry::file(text));
    }
    for name in [".git/objects", ".git/refs", "src"] {
        setup.files.put(&format!("{top}{name}"), Entry::Directory);
    }
    move_to(setup, &format!("{top}src"));
}

/// A helper that expands `~` then writes here, and not in the user's own home.
fn empty_home(setup: &mut Setup<'_>) {
    // The helper's own code stays in reach, where a wrapper has compiled it or `pip install --user` has put it.
    for (name, usual) in [("XDG_CACHE_HOME", ".cache"), ("PYTHONUSERBASE", ".local")] {
        if std::env::var_os(name).is_none()
            && let Some(home) = std::env::home_dir()
        {
            setup.call.env.push((name.into(), home.join(usual).into()));
        }
    }
    setup.call.env.push(("HOME".into(), setup.outside.into()));
}

/// A runtime's cache or log may hold the command line and errors, but nothing of what the helper read or printed.
fn state_outside(seen: &Aftermath<'_>) -> Option<String> {
    let mut marks = Vec::new();
    for bytes in [&seen.output.stdout, &seen.call.stdin] {
        collect_texts(&Json::parse(bytes).unwrap_or(Json::Null), &mut marks);
    }
    // An id that is printed now may have been an argument of an earlier call.
    let may_be_argument = |mark: &String| {
        let mut words = seen.call.args.iter();
        !mark.contains(' ') || words.any(|word| word.as_encoded_bytes().contains_str(mark))
    };
    let holds_state = |path: &&std::path::PathBuf| {
        let mut bytes = Vec::new();
        if !path.is_file()
            || File::open(path)
                .and_then(|file| file.take(SEARCHED).read_to_end(&mut bytes))
                .is_err()
        {
            return false;
        }
        let is_log = bytes.contains_str("--workspace");
        let is_held = |mark: &&String| {
            bytes
                .lines()
                .any(|line| line.contains_str(mark) && !line.contains_str(r#""error""#))
        };
        let mut held = marks.iter().filter(is_held);
        held.any(|mark| !(is_log && may_be_argument(mark)))
    };
    let path = seen.output.denied.iter().find(holds_state)?;
    Some(format!(
        "the helper left a part of the state in {}",
        path.display()
    ))
}

/// The strings that no file would hold by chance. A time would be in any log.
fn collect_texts(value: &Json, texts: &mut Vec<String>) {
    if let Some(text) = value.as_str()
        && text.len() >= TELLING_LENGTH
        && text.contains([' ', '-', '/'])
        && !text.ends_with('Z')
    {
        texts.push(text.to_owned());
    }
    for inner in value
        .items()
        .iter()
        .chain(value.members().map(|(_, member)| member))
    {
        collect_texts(inner, texts);
    }
}
