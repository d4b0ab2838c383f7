//! Tells a helper that dies in a world from a runtime or wrapper that cannot start there, whatever it runs.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use bstr::ByteSlice;
use goal_spec::state::Call;

use super::{Session, wrapped};
use crate::helper::process::{CANNOT_START, Exit, Output};
use crate::helper::world::World;

/// Every helper turns it down before it looks at a file.
const NO_COMMAND: &str = "no-such-command";

impl Session<'_> {
    /// Whether `command` dies in the world before it reads its arguments, with no sign that the helper's own code
    /// has run.
    pub(super) fn runtime_cannot_start(
        &mut self,
        command: &[OsString],
        world: &World,
    ) -> io::Result<bool> {
        let Some(death) = self.early_death(command, world)? else {
            return Ok(false);
        };
        if let Some(inner) = wrapped::innermost(self.context, command)
            && let Some(death) = self.early_death(&inner, world)?
        {
            return Ok(!self.is_own_death(&inner, &death, world)?);
        }
        Ok(!self.is_own_death(command, &death, world)?)
    }

    fn is_own_death(
        &mut self,
        command: &[OsString],
        death: &Output,
        world: &World,
    ) -> io::Result<bool> {
        if names_its_module(command, death) {
            return Ok(true);
        }
        let Some((position, file)) = own_file(command) else {
            return Ok(false);
        };
        Ok(match fs::read_to_string(&file) {
            _ if CANNOT_START.contains(&death.exit) => false,
            Ok(_)
                if death
                    .stderr
                    .contains_str(file.as_os_str().as_encoded_bytes()) =>
            {
                true
            }
            // An empty shell script would not start the runtime that this one may wrap.
            Ok(script) if is_shell(command, &script) => false,
            Ok(script) => {
                let directory = self.context.sandbox()?;
                let mut emptied = command.to_vec();
                emptied[position] = empty_script(directory.path(), &file, &script)?.into();
                self.exit_of(&emptied, NO_COMMAND, world)? == Exit::Code(0)
            }
            // An interpreter or an archive gives no answer alone.
            Err(_) => {
                let alone = self.exit_of(&[file.into()], "read", &World::default());
                alone.is_ok_and(|exit| exit == Exit::Code(0))
                    && self.early_death(&command[position..], world)?.is_some()
            }
        })
    }

    /// How a call with bad arguments ends in the world, if not as in the plain one.
    fn early_death(&mut self, command: &[OsString], world: &World) -> io::Result<Option<Output>> {
        let usual = self.exit_of(command, NO_COMMAND, &World::default())?;
        let there = self.control(command, NO_COMMAND, world)?;
        Ok((there.exit != usual).then_some(there))
    }

    fn exit_of(&mut self, command: &[OsString], word: &str, world: &World) -> io::Result<Exit> {
        Ok(self.control(command, word, world)?.exit)
    }

    /// The sandbox's root has no state directory, so this changes nothing.
    fn control(&mut self, command: &[OsString], word: &str, world: &World) -> io::Result<Output> {
        let call = Call::new(["--workspace", &self.files().root, word]);
        let stand_in = |started: &mut crate::helper::process::Call| {
            started.stand_in = Some(command.to_vec());
        };
        Ok(self.attempt(&call, world, &stand_in, &[])?.output)
    }
}

/// The last word that names a file, since runtimes and wrappers come first, or else the program.
fn own_file(command: &[OsString]) -> Option<(usize, PathBuf)> {
    let is_file = |word: &OsString| Path::new(word).is_absolute() && Path::new(word).is_file();
    if let Some(position) = command.iter().rposition(is_file) {
        return Some((position, PathBuf::from(&command[position])));
    }
    let found = wrapped::find_program(command.first()?, &env::var_os("PATH")?);
    Some((0, found?))
}

/// Whether the command is like `python3 -m mine`, and its error names a file of that module.
fn names_its_module(command: &[OsString], death: &Output) -> bool {
    let [.., option, module] = command else {
        return false;
    };
    let package = module.as_bytes().split_str(".").next().unwrap_or_default();
    let is_in_package = |path: &Path| {
        let mut stems = path.ancestors().filter_map(Path::file_stem);
        path.is_absolute() && path.is_file() && stems.any(|stem| stem.as_bytes() == package)
    };
    let mut quoted = death.stderr.split_str("\"");
    option == "-m" && quoted.any(|text| text.to_path().is_ok_and(is_in_package))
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
