//! Reads the command line so that no word of a message or an objective is taken for an option.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command, Parser};

/// Parses the arguments, or exits as clap does.
pub fn parse<T: Parser>(arguments: Vec<OsString>) -> T {
    if let Some(word) = ambiguous_word(T::command, &arguments) {
        let message = format!(
            "{word:?} could be an option or a part of the text, so nothing was done. Put options before the text, \
             and the text in quotes or after `--`.\n"
        );
        clap::Error::raw(ErrorKind::UnknownArgument, message).exit();
    }
    T::parse_from(arguments)
}

/// The first word that the owner may have meant either way.
fn ambiguous_word(command: fn() -> Command, arguments: &[OsString]) -> Option<String> {
    let (asks_for_help, words) = read(command(), arguments, true)?;
    if asks_for_help {
        return Some("-h".into());
    }
    let (first, rest) = words.split_first()?;
    let is_escaped = arguments.iter().rev().nth(words.len())? == "--";
    let mut options = rest
        .iter()
        .filter(|word| word.starts_with('-') && word.len() > 1);
    let option = options.clone().next()?;
    // Options may follow a text of one argument: any if that is plainly the whole text, and otherwise long ones.
    let is_whole = first == "-" || first.contains(char::is_whitespace);
    let may_follow = read(command(), arguments, false)
        .is_some_and(|(help, text)| !help && text.len() == 1)
        && options.all(|word| word != "--" && (is_whole || word.starts_with("--")));
    (!is_escaped && !may_follow).then(|| option.clone())
}

/// Whether help was asked for, and the text, if the command has one. `greedy` takes all words after its first.
fn read(command: Command, arguments: &[OsString], greedy: bool) -> Option<(bool, Vec<String>)> {
    let loosen = |command: Command| {
        let help = Arg::new("help")
            .short('h')
            .long("help")
            .action(ArgAction::SetTrue);
        let command = command.disable_help_flag(true).arg(help);
        command.mut_args(|argument| match argument.get_id().as_str() {
            "text" | "objective" => argument.trailing_var_arg(greedy),
            _ => argument,
        })
    };
    let matches = command
        .mut_subcommand("send", loosen)
        .mut_subcommand("goal", |goal| goal.mut_subcommand("set", loosen))
        .try_get_matches_from(arguments)
        .ok()?;
    let text = |matches: &ArgMatches, name| {
        Some((
            matches.get_flag("help"),
            matches.get_many(name)?.cloned().collect(),
        ))
    };
    match matches.subcommand()? {
        ("send", send) => text(send, "text"),
        ("goal", goal) => text(goal.subcommand_matches("set")?, "objective"),
        _ => None,
    }
}
