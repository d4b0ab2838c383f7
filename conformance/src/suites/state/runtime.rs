//! Tells a helper that dies in a world from a runtime or wrapper that cannot start there, whatever it runs.

use std::ffi::OsString;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs, io};

use bstr::ByteSlice;
use goal_spec::state::Call;

use super::{Session, wrapped};
use crate::helper::process::{self, CANNOT_START, Exit, Output};
use crate::helper::world::World;
use crate::text::visible;

/// Every helper turns it down before it looks at a file.
const NO_COMMAND: &str = "no-such-command";

/// A world, and the variables that a case sets beside it.
#[derive(Default)]
pub(super) struct Place {
    pub world: World,
    pub env: Vec<(String, String)>,
}

impl Place {
    /// Whether a death is excused just because it is in front of a program that lives. What stands in front may be a
    /// part of the helper, and ignoring a case's variables is a MUST, so there only the runtime's own death counts.
    fn trusts_wrappers(&self) -> bool {
        self.env.is_empty()
    }

    fn call<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Call {
        let mut call = Call::new(args);
        call.env.clone_from(&self.env);
        call
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = Vec::from_iter(self.world.conditions().map(|it| it.name.to_owned()));
        words.extend(
            self.env
                .iter()
                .map(|(name, value)| format!("{name}={value}")),
        );
        f.write_str(&words.join(" "))
    }
}

/// What an experiment has shown to be the cause of an early death.
#[derive(PartialEq, Eq)]
enum Culprit {
    Helper,
    Runtime,
}

impl Session<'_> {
    /// Whether `command` dies in the world before it reads its arguments, and its runtime or wrapper is shown to be
    /// the cause. If nothing shows whose death it is, the case has no verdict.
    pub(super) fn runtime_cannot_start(
        &mut self,
        command: &[OsString],
        place: &Place,
    ) -> io::Result<bool> {
        let Some(death) = self.early_death(command, place)? else {
            return Ok(false);
        };
        let plain = Place::default();
        let culprit = match wrapped::innermost(self.context, command) {
            // A wrapper may have removed what it started.
            Some(inner)
                if self.exit_of(&inner, NO_COMMAND, &plain)?
                    == self.exit_of(command, NO_COMMAND, &plain)? =>
            {
                match self.early_death(&inner, place)? {
                    Some(death) => self.culprit(&inner, &death, place)?,
                    None => self
                        .culprit(command, &death, place)?
                        .or(place.trusts_wrappers().then_some(Culprit::Runtime)),
                }
            }
            _ => self.culprit(command, &death, place)?,
        };
        let culprit = culprit.ok_or_else(|| {
            let complaint = death.stderr.trim_ascii_end().lines().next_back();
            io::Error::other(format!(
                "with {place} the command {} before it read its arguments, and the suite cannot tell whether that \
                 is the helper or its runtime; mend the helper, name its own file in the command, or --skip this \
                 case. It said: {}",
                death.exit,
                visible::line(complaint.unwrap_or(b"nothing")),
            ))
        })?;
        Ok(culprit == Culprit::Runtime)
    }

    fn culprit(
        &mut self,
        command: &[OsString],
        death: &Output,
        place: &Place,
    ) -> io::Result<Option<Culprit>> {
        if CANNOT_START.contains(&death.exit) && place.trusts_wrappers() {
            return Ok(Some(Culprit::Runtime));
        }
        for (position, file) in named_files(command) {
            let culprit = match fs::read_to_string(&file) {
                Ok(script) => self.try_empty_script(command, position, &file, &script, place)?,
                Err(_) => self.try_program_alone(&command[position..], place)?,
            };
            if culprit.is_some() {
                return Ok(culprit);
            }
        }
        self.try_runtime_alone(command, death, place)
    }

    /// Any option, variable or operand may load more of the helper's code, so a runtime has to die without them.
    fn try_empty_script(
        &mut self,
        command: &[OsString],
        position: usize,
        file: &Path,
        script: &str,
        place: &Place,
    ) -> io::Result<Option<Culprit>> {
        let directory = self.context.sandbox()?;
        let mut emptied = command.to_vec();
        emptied[position] = empty_script(directory.path(), file, script)?.into();
        if self.exit_of(&emptied, NO_COMMAND, &Place::default())? != Exit::Code(0) {
            return Ok(None);
        }
        if self.exit_of(&emptied, NO_COMMAND, place)? != Exit::Code(0) {
            let interpreter = shebang(script).trim_start_matches("#!").split_whitespace();
            let mut words =
                (command[..position].iter().cloned()).chain(interpreter.map(Into::into));
            let Some(runtime) = words.find(|word| !is_setting(word)) else {
                return Ok(None);
            };
            fs::write(&emptied[position], "")?;
            let bare = [runtime, emptied.swap_remove(position)];
            let mut lives = |place: &Place| {
                let exit = self.exit_of(&bare, NO_COMMAND, place);
                exit.is_ok_and(|exit| exit == Exit::Code(0))
            };
            return Ok((lives(&Place::default()) && !lives(place)).then_some(Culprit::Runtime));
        }
        // An empty shell script would not start the runtime that this one may wrap.
        Ok((!is_shell(command, script)).then_some(Culprit::Helper))
    }

    /// A binary that answers by itself is the helper, where an interpreter or an archive gives no answer.
    fn try_program_alone(
        &mut self,
        program: &[OsString],
        place: &Place,
    ) -> io::Result<Option<Culprit>> {
        let alone = self.exit_of(&program[..1], "read", &Place::default());
        if !alone.is_ok_and(|exit| exit == Exit::Code(0)) {
            return Ok(None);
        }
        Ok(match self.early_death(program, place)? {
            Some(_) => Some(Culprit::Helper),
            None => place.trusts_wrappers().then_some(Culprit::Runtime),
        })
    }

    /// For a command like `java -jar mine.jar`: does `java` die in the same way with nothing to run?
    fn try_runtime_alone(
        &mut self,
        command: &[OsString],
        death: &Output,
        place: &Place,
    ) -> io::Result<Option<Culprit>> {
        let settings = command.iter().take_while(|word| is_setting(word)).count();
        let Some((runtime, operands)) = command.split_at_checked(settings + 1) else {
            return Ok(None);
        };
        // With no code to be given, the program may be a helper that has a subcommand.
        if !operands
            .iter()
            .map(Path::new)
            .any(|it| it.is_absolute() && it.exists())
        {
            return Ok(None);
        }
        // One that knows the state directory's name is a helper that is given its settings.
        let program = named_files(&runtime[settings..]).pop();
        if program.is_some_and(|(_, file)| {
            fs::read(file).is_ok_and(|code| code.contains_str(".use-goal"))
        }) {
            return Ok(None);
        }
        let ending = |output: &Output| {
            let first_line = |stream: &[u8]| stream.lines().next().map(<[u8]>::to_vec);
            (
                output.exit,
                first_line(&output.stdout),
                first_line(&output.stderr),
            )
        };
        let mut end_of = |words: &[OsString], place: &Place| {
            let alone = |started: &mut process::Call| {
                started.stand_in = Some(words.to_vec());
                started.args.clear();
            };
            let attempt = self.attempt(&place.call([NO_COMMAND]), &place.world, &alone, &[])?;
            io::Result::Ok(ending(&attempt.output))
        };
        if end_of(runtime, place)? != ending(death) {
            return Ok(None);
        }
        // A variable may have loaded the helper's code.
        let bare = &runtime[settings..];
        let there = end_of(bare, place)?;
        let dies_bare = there.0 == death.exit && there != end_of(bare, &Place::default())?;
        Ok(dies_bare.then_some(Culprit::Runtime))
    }

    /// How a call with bad arguments ends in the world, if not as in the plain one.
    fn early_death(&mut self, command: &[OsString], place: &Place) -> io::Result<Option<Output>> {
        let usual = self.exit_of(command, NO_COMMAND, &Place::default())?;
        let there = self.control(command, NO_COMMAND, place)?;
        Ok((there.exit != usual).then_some(there))
    }

    fn exit_of(&mut self, command: &[OsString], word: &str, place: &Place) -> io::Result<Exit> {
        Ok(self.control(command, word, place)?.exit)
    }

    /// The sandbox's root has no state directory, so this changes nothing.
    fn control(&mut self, command: &[OsString], word: &str, place: &Place) -> io::Result<Output> {
        let call = place.call(["--workspace", &self.files().root, word]);
        let stand_in = |started: &mut process::Call| started.stand_in = Some(command.to_vec());
        Ok(self.attempt(&call, &place.world, &stand_in, &[])?.output)
    }
}

/// Any of them may hold the helper's code. The last comes first, since runtimes and wrappers stand before it.
fn named_files(command: &[OsString]) -> Vec<(usize, PathBuf)> {
    let named = |(position, word): (usize, &OsString)| {
        let path = Path::new(word);
        let file = if path.is_absolute() {
            path.is_file().then(|| path.to_owned())
        } else if position == 0 {
            wrapped::find_program(word, &env::var_os("PATH")?)
        } else {
            None
        };
        Some((position, file?))
    };
    command.iter().enumerate().rev().filter_map(named).collect()
}

/// `env`, or one of the options and variables that it takes before its program.
fn is_setting(word: &OsString) -> bool {
    let bytes = word.as_encoded_bytes();
    Path::new(word).ends_with("env") || bytes.starts_with(b"-") || bytes.contains(&b'=')
}

fn shebang(script: &str) -> &str {
    let first = script.lines().next().unwrap_or_default();
    if first.starts_with("#!") { first } else { "" }
}

fn is_shell(command: &[OsString], script: &str) -> bool {
    let words = command.iter().filter_map(|word| word.to_str());
    words
        .filter(|word| !word.contains('='))
        .chain(shebang(script).split_whitespace())
        .filter_map(|word| word.rsplit('/').next())
        .any(|name| {
            matches!(
                name,
                "sh" | "bash" | "dash" | "ash" | "ksh" | "zsh" | "fish"
            )
        })
}

/// A script of the same name and for the same runtime, which does nothing.
fn empty_script(directory: &Path, file: &Path, script: &str) -> io::Result<PathBuf> {
    let path = directory.join(file.file_name().unwrap_or_default());
    let mut empty = fs::File::options()
        .write(true)
        .create_new(true)
        .mode(0o755)
        .open(&path)?;
    io::Write::write_all(&mut empty, format!("{}\n", shebang(script)).as_bytes())?;
    Ok(path)
}
