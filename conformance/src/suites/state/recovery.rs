//! The `recovery` group: each state that an interrupted command can leave, built directly, and what follows it.

use goal_spec::state::{Change, Command, Content, Entry, Files, record};

use super::Session;
use super::scenes::{self, LOCK, STATE_DIR, Scene};
use crate::run::case::{Case, CaseResult, Settings};

use Command::{Checkpoint, Clear, History, Memory, Migrate, New, Previous, Read, Remember, Start};

/// The interrupted command ran after every step of its scene.
const TICK: u8 = 30;

/// What a command had done when it was killed.
#[derive(Clone, Copy)]
enum Progress {
    /// It made the lock and this directory.
    Directory(&'static str),
    /// Its first write was in place: a provisional archive, or the legacy backup.
    FirstWrite,
    /// The same, and the goal has had a checkpoint since.
    FirstWriteThenCheckpoint,
    /// The writes before this one were in place, and this one was still in its temporary file.
    Temporary(usize, Share),
}

/// How much of a temporary file was written.
#[derive(Clone, Copy)]
enum Share {
    Nothing,
    Half,
    Whole,
}

struct Interruption {
    name: String,
    scene: Scene,
    command: Command,
    progress: Progress,
}

pub(crate) fn cases(_: &Settings) -> Vec<Case> {
    let mut cases = Vec::new();
    let mut add = |state: &Interruption,
                   sequel: &str,
                   rules: &'static [&'static str],
                   commands: &[Command]| {
        cases.push(state.followed_by(sequel, rules, commands.to_vec()));
    };
    let interrupted = |name: &str, scene, command, progress| Interruption {
        name: name.into(),
        scene,
        command,
        progress,
    };

    for state in [
        interrupted(
            "first-provisional-archive",
            Scene::Goal,
            New,
            Progress::FirstWrite,
        ),
        interrupted(
            "provisional-archive-of-new",
            Scene::Lived,
            New,
            Progress::FirstWrite,
        ),
        interrupted(
            "provisional-archive-of-clear",
            Scene::Lived,
            Clear,
            Progress::FirstWrite,
        ),
        interrupted(
            "stale-provisional-archive",
            Scene::Lived,
            Clear,
            Progress::FirstWriteThenCheckpoint,
        ),
    ] {
        add(
            &state,
            "readers",
            &["history.provisional"],
            &[History, Previous, Read],
        );
        add(
            &state,
            "new",
            &["retire.overwrites-provisional"],
            &[New, History],
        );
        add(
            &state,
            "clear",
            &["retire.overwrites-provisional"],
            &[Clear, Start],
        );
        add(
            &state,
            "work",
            &["crash.recovers"],
            &[Checkpoint, Remember, Start],
        );
    }

    let backup = interrupted(
        "backup-without-replacement",
        Scene::Legacy,
        Migrate,
        Progress::FirstWrite,
    );
    add(
        &backup,
        "readers",
        &["damage.legacy"],
        &[Read, History, Start],
    );
    add(
        &backup,
        "migrate",
        &["migrate.backup"],
        &[Migrate, History, Clear],
    );

    let bare = interrupted(
        "bare-state-directory",
        Scene::Empty,
        Start,
        Progress::Directory(""),
    );
    add(&bare, "retry", &["crash.recovers"], &[Read, History, Start]);
    for (scene, command) in [
        (Scene::Goal, New),
        (Scene::Goal, Clear),
        (Scene::Legacy, Migrate),
    ] {
        let name = format!("empty-history-of-{}", command.name());
        let state = interrupted(&name, scene, command, Progress::Directory("/history"));
        add(&state, "retry", &["crash.recovers"], &[Previous, command]);
    }

    for (file, scene, command, write, reader) in [
        ("first-goal", Scene::Empty, Start, 0, Read),
        ("checkpoint", Scene::Lived, Checkpoint, 0, Read),
        ("first-memory", Scene::Goal, Remember, 0, Memory),
        ("memory", Scene::Lived, Remember, 0, Memory),
        ("archive", Scene::Lived, Clear, 0, History),
        ("successor", Scene::Lived, New, 1, Read),
        ("backup", Scene::Legacy, Migrate, 0, Read),
        ("migrated-goal", Scene::Legacy, Migrate, 1, Read),
    ] {
        for (share_name, share) in [
            ("empty", Share::Nothing),
            ("torn", Share::Half),
            ("whole", Share::Whole),
        ] {
            let name = format!("{share_name}-temporary-{file}");
            let state = interrupted(&name, scene, command, Progress::Temporary(write, share));
            let last = if matches!(share, Share::Whole) {
                &[History][..]
            } else {
                &[]
            };
            add(
                &state,
                "retry",
                &["write.leftover"],
                &[&[reader, command], last].concat(),
            );
        }
    }
    cases
}

impl Interruption {
    fn followed_by(
        &self,
        sequel: &str,
        rules: &'static [&'static str],
        commands: Vec<Command>,
    ) -> Case {
        let Interruption {
            scene,
            command,
            progress,
            ..
        } = *self;
        Case::new(
            format!("recovery/{}-then-{sequel}", self.name),
            rules,
            move |context| {
                let mut session = Session::new(context)?;
                session.edit(|files| {
                    scene.build(files);
                    interrupt(files, command, progress);
                })?;
                let mut findings = Vec::new();
                for (&next, tick) in commands.iter().zip(TICK + 2..) {
                    let call = scenes::call(session.files(), next, "afterwards");
                    let mut judged = session.run(&call)?;
                    if matches!(progress, Progress::Temporary(..)) {
                        judged.blame_leftover();
                    }
                    findings.extend(judged.findings_aimed_at(rules[0]));
                    if context.waits.hung() {
                        return Ok(findings.into());
                    }
                    if judged.breaks_a_must() {
                        session.put_right(&judged, &call, &scenes::fresh(tick))?;
                    }
                }
                Ok(CaseResult::whole(findings))
            },
        )
    }
}

impl super::Judged {
    /// A reader's wrong answer beside a temporary file most likely came from that file.
    fn blame_leftover(&mut self) {
        let about_an_answer =
            |rule: &str| Command::READERS.iter().any(|reader| reader.rule() == rule);
        for violation in &mut self.violations {
            if about_an_answer(violation.rule) || violation.rule == "history.provisional" {
                violation.rule = "write.leftover";
            }
        }
    }
}

fn interrupt(files: &mut Files, command: Command, progress: Progress) {
    let writes = scenes::changes(files, command, TICK);
    files.put(LOCK, Entry::file(""));
    match progress {
        Progress::Directory(name) => files.put(&format!("{STATE_DIR}{name}"), Entry::Directory),
        Progress::FirstWrite => writes.iter().take(1).for_each(|write| files.apply(write)),
        Progress::FirstWriteThenCheckpoint => {
            interrupt(files, command, Progress::FirstWrite);
            scenes::changes(files, Checkpoint, TICK + 1)
                .iter()
                .for_each(|write| files.apply(write));
        }
        Progress::Temporary(index, share) => {
            writes
                .iter()
                .take(index)
                .for_each(|write| files.apply(write));
            if let Some(write) = writes.get(index) {
                leave_temporary(files, write, share);
            }
        }
    }
}

fn leave_temporary(files: &mut Files, write: &Change, share: Share) {
    let mut bytes = match &write.content {
        Content::Record(values) => record::encode(values).into_bytes(),
        Content::Bytes(bytes) => bytes.clone(),
        Content::Removed => return,
    };
    bytes.truncate(match share {
        Share::Nothing => 0,
        Share::Half => bytes.len() / 2,
        Share::Whole => bytes.len(),
    });
    let directory = write
        .path
        .rsplit_once('/')
        .map_or("", |(directory, _)| directory);
    files.put(&format!("{directory}/.tmp-k3x9q_7a"), Entry::file(bytes));
}
