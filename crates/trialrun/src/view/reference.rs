//! The command reference, in Markdown, from the definitions that parse the arguments.

use std::borrow::Cow;

use clap::{Arg, Command};

const OPENING: &str = "# Commands

`trialrun manual` writes this page from the code. [Running](running.md) has the exit codes and \
settings. Every command takes:
";

/// A titled table of arguments that several commands may share.
#[derive(PartialEq)]
struct Group {
    heading: String,
    rows: String,
}

pub fn markdown(top: Command) -> String {
    let mut top = top.disable_help_subcommand(true);
    top.build();
    let globals = top.get_arguments().filter(|it| it.is_global_set());
    let mut text = format!("{OPENING}{}", table(&globals.map(row).collect::<String>()));
    let mut printed = Vec::new();
    for command in top.get_subcommands() {
        section(command, command.get_name(), &mut printed, &mut text);
    }
    text
}

/// `printed` has each group so far with the command that it stands under.
fn section(command: &Command, name: &str, printed: &mut Vec<(Group, String)>, text: &mut String) {
    if command.is_hide_set() {
        return;
    }
    let level = if name.contains(' ') { "###" } else { "##" };
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    let stop = if about.ends_with(['.', '?']) { "" } else { "." };
    *text += &format!("\n{level} {name}\n\n{}{stop}\n", escaped(&about));
    let (mut rows, mut shared) = (String::new(), Vec::new());
    for group in groups(command) {
        if group.heading.is_empty() {
            rows += &group.rows;
        } else if let Some((_, owner)) = printed.iter().find(|it| it.0 == group) {
            let anchor = owner.replace(' ', "-");
            shared.push(format!("*{}* as in [{owner}](#{anchor})", group.heading));
        } else {
            rows += &format!("| *{}* | |\n{}", group.heading, group.rows);
            printed.push((group, name.into()));
        }
    }
    if !rows.is_empty() {
        *text += &table(&rows);
    }
    if !shared.is_empty() {
        *text += &format!("\nAlso {}.\n", shared.join(", "));
    }
    for inner in command.get_subcommands() {
        section(inner, &format!("{name} {}", inner.get_name()), printed, text);
    }
}

/// The first has no heading.
fn groups(command: &Command) -> Vec<Group> {
    let is_own = |it: &&Arg| !it.is_global_set() && !it.is_hide_set() && it.get_id() != "help";
    let mut groups = vec![Group { heading: String::new(), rows: String::new() }];
    for argument in command.get_arguments().filter(is_own) {
        let heading = argument.get_help_heading().unwrap_or_default();
        match groups.iter_mut().find(|it| it.heading == heading) {
            Some(group) => group.rows += &row(argument),
            None => groups.push(Group { heading: heading.into(), rows: row(argument) }),
        }
    }
    groups
}

fn table(rows: &str) -> String {
    format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
}

fn row(argument: &Arg) -> String {
    let short = argument.get_short().filter(|_| argument.get_long().is_some());
    let form = format!("{}{argument}", short.map(|it| format!("-{it}, ")).unwrap_or_default());
    let mut meaning = Vec::from_iter(argument.get_help().map(ToString::to_string));
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let values = values.iter().filter(|it| !it.is_hide_set()).map(|it| it.get_name().into());
        let defaults = argument.get_default_values().iter().map(|it| it.to_string_lossy());
        meaning.extend(note("one of", values));
        meaning.extend(note("default", defaults));
    }
    format!("| `{}` | {} |\n", form.replace('|', "\\|"), escaped(&meaning.join(" ")))
}

fn note<'a>(label: &str, items: impl Iterator<Item = Cow<'a, str>>) -> Option<String> {
    let items = Vec::from_iter(items);
    (!items.is_empty()).then(|| format!("[{label}: {}]", items.join(", ")))
}

/// Help is plain text but for its code spans.
fn escaped(help: &str) -> String {
    let parts = help.split('`').enumerate().map(|(index, part)| match index % 2 {
        0 => part.replace('*', "\\*").replace('<', "\\<"),
        _ => part.into(),
    });
    Vec::from_iter(parts).join("`").replace('|', "\\|").replace('\n', " ")
}
