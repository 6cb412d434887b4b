//! A Dockerfile as a [`Recipe`].

use std::collections::BTreeMap;
use std::path::Path;

use parse_dockerfile::{
    Command, CopyInstruction, Flag, FromInstruction, Instruction, RunInstruction, Source,
};
use trialrun_core::{Error, Operation, Recipe, Result, Step, resolve_word};

use crate::ignore_file::within_root;
use crate::pack::{Contents, Part};
use crate::report::Report;
use crate::text::Lines;

/// Each `ARG A=$A$A` doubles a value, so a short file could otherwise fill the memory.
const MAX_GLOBAL_BYTES: usize = 4096;

const SYNTAX_HINT: &str = "start with FROM, and end a line with \\ to continue it on the next";

/// The recipe lacks its context, and is only whole if nothing was reported.
pub fn parse(text: &str, path: &Path, report: &Report) -> Recipe {
    let mut parser = Parser {
        path,
        lines: Lines::of(text.as_bytes()),
        report,
        globals: platform_arguments(),
        recipe: None,
    };
    report.ok(parser.read(text));
    parser.recipe.unwrap_or_else(|| Recipe::named(""))
}

struct Parser<'a> {
    path: &'a Path,
    lines: Lines,
    report: &'a Report,
    /// The values of the `ARG`s above `FROM`.
    globals: BTreeMap<String, String>,
    /// Present from `FROM` on.
    recipe: Option<Recipe>,
}

impl Parser<'_> {
    /// An error that is returned, not reported, leaves the rest of the file unreadable.
    fn read(&mut self, text: &str) -> Result<()> {
        let path = self.path.display();
        let invalid = |error: parse_dockerfile::Error| {
            let line = Some(error.line()).filter(|line| *line > 0);
            Error::new(format!("{error:#}")).at(&path, line).hint(SYNTAX_HINT)
        };
        if let Some(line) = escape_directive(text) {
            return Err(unsupported("the `escape` directive", "continue lines with \\")
                .at(path, Some(line)));
        }
        for instruction in parse_dockerfile::parse_iter(text).map_err(invalid)? {
            let instruction = instruction.map_err(invalid)?;
            let Some(start) = start_of(&instruction) else { continue };
            let line = self.lines.at(start);
            if has_heredoc(&instruction) {
                let hint = "put the text in a file beside the Dockerfile, and COPY that";
                return Err(unsupported("a heredoc", hint).at(path, Some(line)));
            }
            match self.operations(&instruction) {
                Ok(operations) => {
                    let step = |operation| Step { place: format!("{path}:{line}"), operation };
                    if let Some(recipe) = &mut self.recipe {
                        recipe.steps.extend(operations.into_iter().map(step));
                    }
                }
                Err(error) => {
                    let hint = error.hint.clone().unwrap_or("check its quotes and braces".into());
                    self.report.error(error.at(&path, Some(line)).hint(hint));
                }
            }
        }
        match self.recipe {
            Some(_) => Ok(()),
            None => Err(Error::new("FROM is missing").at(path, None).hint(SYNTAX_HINT)),
        }
    }

    fn operations(&mut self, instruction: &Instruction) -> Result<Vec<Operation>> {
        Ok(match instruction {
            Instruction::From(from) => return self.from(from).map(|()| Vec::new()),
            Instruction::Arg(arg) => return self.arguments(&arg.arguments.value),
            Instruction::Run(run) => vec![self::run(run)?],
            Instruction::Copy(copy) => vec![self::copy(copy)?],
            Instruction::Env(env) => vec![Operation::Env(variables(&env.arguments.value)?)],
            Instruction::Workdir(it) => vec![Operation::Workdir(word(&it.arguments.value)?)],
            Instruction::User(it) => vec![Operation::User(word(&it.arguments.value)?)],
            Instruction::Add(_) => {
                Err(unsupported("ADD", "use COPY, and RUN to download or unpack"))?
            }
            Instruction::Entrypoint(_) => Err(unsupported(
                "ENTRYPOINT",
                "remove it; nothing runs before the agent, so do the set-up in a RUN",
            ))?,
            Instruction::Shell(_) => {
                Err(unsupported("SHELL", r#"write RUN ["bash", "-c", "..."] where it matters"#))?
            }
            _ => Err(unsupported("ONBUILD", "remove it"))?,
        })
    }

    fn resolve(&self, word: &str) -> Result<String> {
        let value = resolve_word(word, &|name| self.globals.get(name).cloned())?;
        if value.len() > MAX_GLOBAL_BYTES {
            return Err(Error::new(format!("this value has over {MAX_GLOBAL_BYTES} bytes"))
                .hint("move the ARG below FROM"));
        }
        Ok(value)
    }

    fn from(&mut self, from: &FromInstruction) -> Result<()> {
        if self.recipe.is_some() {
            return Err(unsupported("a multi-stage build", "do all the work after one FROM"));
        }
        self.recipe = Some(Recipe::named(""));
        refuse_flags("FROM", from.options.iter().filter(|flag| flag.name.value != "platform"))?;
        let image = self.resolve(&from.image.value)?;
        if image.is_empty() || image.ends_with(':') {
            return Err(Error::new(format!("`{}` gives no image name", from.image.value))
                .hint("give each variable a default above FROM, like ARG VERSION=3.13"));
        }
        self.recipe = Some(Recipe::named(image));
        Ok(())
    }

    fn arguments(&mut self, text: &str) -> Result<Vec<Operation>> {
        let mut operations = Vec::new();
        for argument in split_words(text) {
            let (name, default) = match argument.split_once('=') {
                Some((name, default)) => (name, Some(word(default)?)),
                None => (argument, None),
            };
            if self.recipe.is_some() {
                let default = default.or_else(|| self.globals.get(name).map(|it| literal_word(it)));
                operations.push(Operation::Arg { name: variable_name(name)?, default });
            } else if let Some(default) = default {
                self.globals.insert(variable_name(name)?, self.resolve(&default)?);
            }
        }
        Ok(operations)
    }
}

/// `None` for the instructions that have no effect on a trial.
fn start_of(instruction: &Instruction) -> Option<usize> {
    let keyword = match instruction {
        Instruction::Add(it) => &it.add,
        Instruction::Arg(it) => &it.arg,
        Instruction::Copy(it) => &it.copy,
        Instruction::Entrypoint(it) => &it.entrypoint,
        Instruction::Env(it) => &it.env,
        Instruction::From(it) => &it.from,
        Instruction::Onbuild(it) => &it.onbuild,
        Instruction::Run(it) => &it.run,
        Instruction::Shell(it) => &it.shell,
        Instruction::User(it) => &it.user,
        Instruction::Workdir(it) => &it.workdir,
        _ => return None,
    };
    Some(keyword.span.start)
}

fn unsupported(feature: &str, hint: &str) -> Error {
    Error::new(format!("{feature} is not supported yet")).hint(hint)
}

/// The line of a directive that makes the backtick the escape character.
fn escape_directive(text: &str) -> Option<usize> {
    let mut directives = text.lines().take_while(|line| line.starts_with('#'));
    directives
        .position(|line| line.replace([' ', '\t'], "").eq_ignore_ascii_case("#escape=`"))
        .map(|index| index + 1)
}

/// The arguments that Docker defines by itself.
fn platform_arguments() -> BTreeMap<String, String> {
    let arch = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    let platform = format!("linux/{arch}");
    let values = [("OS", "linux"), ("ARCH", arch), ("PLATFORM", &platform)];
    let named = |side| values.map(|(name, value)| (format!("{side}{name}"), value.to_owned()));
    ["TARGET", "BUILD"].into_iter().flat_map(named).collect()
}

fn refuse_flags<'a>(keyword: &str, mut flags: impl Iterator<Item = &'a Flag<'a>>) -> Result<()> {
    let Some(flag) = flags.next() else { return Ok(()) };
    let hint = match &*flag.name.value {
        "from" => "install or build those files with RUN instead",
        "chown" => "remove the flag, and add a RUN chown after it",
        "chmod" => "remove the flag, and add a RUN chmod after it",
        _ => "remove the flag",
    };
    Err(unsupported(&format!("{keyword} --{}", flag.name.value), hint))
}

/// The parser only sees a heredoc that comes first; Docker takes one anywhere in a `RUN`.
fn has_heredoc(instruction: &Instruction) -> bool {
    match instruction {
        Instruction::Copy(copy) => copy.src.iter().any(|it| matches!(it, Source::HereDoc(_))),
        Instruction::Run(RunInstruction { here_docs, arguments: Command::Shell(text), .. }) => {
            let text = join_lines(text.value);
            let mut in_arithmetic = false;
            let starts_heredoc = |word: &str| {
                in_arithmetic = (in_arithmetic || word.contains("((")) && !word.contains("))");
                let word = word.trim_start_matches(|c: char| c.is_ascii_digit());
                word.starts_with("<<")
                    && !word.starts_with("<<<")
                    && !word.contains("))")
                    && !in_arithmetic
            };
            !here_docs.is_empty() || split_words(&text).into_iter().any(starts_heredoc)
        }
        _ => false,
    }
}

fn run(run: &RunInstruction) -> Result<Operation> {
    refuse_flags("RUN", run.options.iter())?;
    Ok(Operation::Run(match &run.arguments {
        Command::Exec(words) => words.value.iter().map(|it| it.value.to_string()).collect(),
        Command::Shell(text) => vec!["/bin/sh".into(), "-c".into(), join_lines(text.value)],
        _ => return Err(unsupported("this form of RUN", "write RUN and a shell command")),
    }))
}

/// Docker drops comment lines and blank lines inside a continued instruction.
fn join_lines(text: &str) -> String {
    let is_code = |(index, line): &(usize, &str)| {
        *index == 0 || !(line.trim().is_empty() || line.trim_start().starts_with('#'))
    };
    let lines = text.lines().enumerate().filter(is_code);
    lines.map(|(_, line)| line.trim_end().strip_suffix('\\').unwrap_or(line)).collect()
}

fn copy(copy: &CopyInstruction) -> Result<Operation> {
    refuse_flags("COPY", copy.options.iter())?;
    let sources = copy.src.iter().filter_map(|source| match source {
        Source::Path(path) => Some(word(&path.value)),
        _ => None,
    });
    Ok(Operation::Copy {
        sources: sources.collect::<Result<_>>()?,
        destination: word(&copy.dest.value)?,
    })
}

/// `NAME=value ...`, or the older `NAME value`.
fn variables(text: &str) -> Result<Vec<(String, String)>> {
    let malformed = |word: &str| {
        Error::new(format!("`{word}` is not of the form NAME=value"))
            .hint("put a value that has spaces in quotes")
    };
    let words = split_words(text);
    let pairs = match words.first() {
        Some(first) if !first.contains('=') => {
            let (name, value) = text.split_once(char::is_whitespace).ok_or(malformed(text))?;
            vec![Ok((name, value.trim()))]
        }
        _ => words.iter().map(|it| it.split_once('=').ok_or_else(|| malformed(it))).collect(),
    };
    let checked = |(name, value)| Ok((variable_name(name)?, word(value)?));
    pairs.into_iter().map(|pair| pair.and_then(checked)).collect()
}

fn variable_name(name: &str) -> Result<String> {
    match name {
        "" => Err(Error::new("a variable has no name").hint("write NAME=value, with no spaces")),
        _ => word(name),
    }
}

/// The word as written, once it is known to be well formed.
fn word(text: &str) -> Result<String> {
    resolve_word(text, &|_| Some("set".into())).map(|_| text.into())
}

/// A word that resolves to exactly `text`.
pub fn literal_word(text: &str) -> String {
    let escaped = |c| matches!(c, '\\' | '\'' | '"' | '$').then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escaped).collect()
}

/// Splits at white space that is neither quoted nor escaped.
fn split_words(text: &str) -> Vec<&str> {
    let (mut quote, mut escaped) = (None, false);
    let is_gap = |c: char| {
        match (c, quote) {
            _ if escaped => escaped = false,
            _ if Some(c) == quote => quote = None,
            ('\\', None | Some('"')) => escaped = true,
            ('"' | '\'', None) => quote = Some(c),
            (_, None) => return c.is_whitespace(),
            _ => {}
        }
        false
    };
    text.split(is_gap).filter(|word| !word.is_empty()).collect()
}

/// Reports each `COPY` source that is missing whatever the variables hold.
pub fn check_sources(recipe: &Recipe, context: &Contents, part: Part, report: &Report) {
    for step in &recipe.steps {
        let Operation::Copy { sources, .. } = &step.operation else { continue };
        for source in sources.iter().filter(|it| !it.contains(['$', '*', '?', '['])) {
            let path = within_root(&resolve_word(source, &|_| None).unwrap_or_default());
            if !path.is_empty() && !context.may_hold(Path::new(&path)) {
                let folder = part.path();
                let error = Error::new(format!("COPY finds no `{source}` in {folder}/"));
                report.error(error.at(&step.place, None).hint(format!(
                    "a source is relative to {folder}/ and must lie inside it; check its letter \
                     case, its slashes and .dockerignore"
                )));
            }
        }
    }
}
