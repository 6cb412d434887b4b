//! The instructions within a stage, as operations.

use trialrun_core::{
    CommandLine, Copying, Error, Health, Operation, Result, RunMount, SCRIPT_FOLDER, is_git_url,
    is_url,
};

use super::lines::{Heredoc, Instruction, list, split_words};
use super::{Parser, SYNTAX_HINT, literal_word, variable_name, word};

impl Parser<'_> {
    pub(super) fn operations(&mut self, instruction: &Instruction) -> Result<Vec<Operation>> {
        let (keyword, (flags, rest)) = (instruction.keyword(), instruction.flags_and_rest());
        let operation = match &*keyword {
            "EXPOSE" | "LABEL" | "MAINTAINER" | "STOPSIGNAL" => return Ok(Vec::new()),
            "ONBUILD" => {
                self.leave_to_an_engine("ONBUILD");
                return Ok(Vec::new());
            }
            "RUN" => self.run(instruction)?,
            "COPY" | "ADD" => self.copy(instruction)?,
            "HEALTHCHECK" => Operation::Health(health(&flags, rest)?),
            "ENV" => Operation::Env(variables(rest)?),
            "WORKDIR" => Operation::Workdir(word(rest)?),
            "USER" => Operation::User(word(rest)?),
            "VOLUME" => Operation::Volume(words(rest)?),
            "SHELL" => {
                Operation::Shell(list(rest).filter(|it| !it.is_empty()).ok_or_else(|| {
                    Error::new("SHELL takes a JSON list").hint(r#"write SHELL ["/bin/bash", "-c"]"#)
                })?)
            }
            "CMD" => {
                self.current().has_command = true;
                Operation::Command(command_line(rest))
            }
            "ENTRYPOINT" => Operation::Entrypoint(command_line(rest)),
            _ => {
                let error = Error::new(format!("unknown instruction `{keyword:.40}`"));
                return Err(error.hint(SYNTAX_HINT));
            }
        };
        let takes_flags = matches!(&*keyword, "RUN" | "COPY" | "ADD" | "HEALTHCHECK");
        if let Some((flag, _)) = flags.first().filter(|_| !takes_flags) {
            return Err(unknown_flag(&keyword, flag));
        }
        if rest.is_empty() && !matches!(&*keyword, "CMD" | "ENTRYPOINT") {
            return Err(Error::new(format!("nothing follows {keyword}")).hint(SYNTAX_HINT));
        }
        // A new entrypoint drops the command that the stage inherited.
        let drops_command = keyword == "ENTRYPOINT" && !self.current().has_command;
        let dropping = drops_command.then_some(Operation::Command(CommandLine::Exec(Vec::new())));
        Ok([operation].into_iter().chain(dropping).collect())
    }

    fn run(&mut self, instruction: &Instruction) -> Result<Operation> {
        let (flags, rest) = instruction.flags_and_rest();
        let (mut mounts, mut offline) = (Vec::new(), false);
        for (flag, value) in flags {
            match (flag, value.trim_matches(['"', '\''])) {
                ("mount", options) => mounts.extend(self.mount(options, instruction)?),
                ("network", "none") => offline = true,
                ("network", "default") | ("security", "sandbox") => {}
                ("network", "host") | ("security", "insecure") | ("device", _) => {
                    self.leave_to_an_engine(&format!("RUN --{flag}={value}"));
                }
                _ => return Err(unknown_flag("RUN", &format!("{flag}={value}"))),
            }
        }
        let command = match &instruction.heredocs[..] {
            [] => command_line(rest),
            [only]
                if split_words(rest).iter().skip(1).all(|it| is_name_of(it, only))
                    && rest.starts_with("<<") =>
            {
                let text = only.content();
                if text.starts_with("#!") {
                    mounts.push(RunMount::Script { name: "script".into(), text });
                    CommandLine::Shell(format!("{SCRIPT_FOLDER}/script"))
                } else {
                    CommandLine::Shell(text)
                }
            }
            // The shell reads these heredocs itself.
            heredocs => CommandLine::Shell(heredocs.iter().fold(rest.into(), |text, it| {
                format!("{text}\n{}{}", it.body.as_deref().unwrap_or_default(), it.name)
            })),
        };
        if command == CommandLine::Exec(Vec::new()) {
            return Err(Error::new("RUN has no command").hint("remove the line"));
        }
        Ok(Operation::Run { command, mounts, offline })
    }

    fn copy(&mut self, instruction: &Instruction) -> Result<Operation> {
        let (keyword, (flags, rest)) = (instruction.keyword(), instruction.flags_and_rest());
        let mut copying = Copying { adds: keyword == "ADD", ..Copying::default() };
        for (flag, value) in flags {
            match (flag, copying.adds) {
                ("from", false) => copying.from = Some(self.source(value, instruction)?),
                ("chown", _) => copying.owner = Some(word(value)?),
                ("chmod", _) if !value.contains('$') && value.contains(['+', '-', '=']) => {
                    self.leave_to_an_engine(&format!("{keyword} --chmod={value}"));
                }
                ("chmod", _) => copying.mode = Some(super::mounts::number(value, 8)?),
                ("checksum", true) => copying.checksum = Some(word(value)?),
                // It changes how Docker caches the step.
                ("link", _) => {}
                ("exclude", _) | ("parents", false) | ("keep-git-dir" | "unpack", true) => {
                    self.leave_to_an_engine(&format!("{keyword} --{flag}"));
                }
                _ => return Err(unknown_flag(&keyword, flag)),
            }
        }
        let heredocs = &instruction.heredocs;
        copying.sources = words(rest)?;
        copying.destination = copying.sources.pop().unwrap_or_default();
        let mut follows_opening = false;
        copying.sources.retain(|word| {
            let is_name = std::mem::replace(&mut follows_opening, word == "<<" || word == "<<-");
            heredocs.is_empty() || !(is_name || word.starts_with("<<"))
        });
        for heredoc in heredocs {
            copying.texts.push((literal_word(&heredoc.name), text_word(heredoc)?));
        }
        if copying.sources.is_empty() && heredocs.is_empty()
            || copying.destination.starts_with("<<")
        {
            return Err(Error::new(format!("{keyword} needs a source and a destination"))
                .hint(format!("write {keyword} SOURCE... DESTINATION")));
        }
        if copying.adds && copying.sources.iter().any(|it| is_git_url(it)) {
            self.leave_to_an_engine("ADD of a git repository");
        } else if copying.checksum.is_some()
            && !matches!(&copying.sources[..], [only] if is_url(only) || only.contains('$'))
        {
            return Err(Error::new("--checksum is for one URL").hint("give each URL its own ADD"));
        }
        Ok(Operation::Copy(copying))
    }
}

pub fn unknown_flag(keyword: &str, flag: &str) -> Error {
    Error::new(format!("{keyword} has no flag --{flag}")).hint("check its spelling, or remove it")
}

fn is_name_of(word: &str, heredoc: &Heredoc) -> bool {
    word.trim_matches(['"', '\'']) == heredoc.name
}

fn command_line(text: &str) -> CommandLine {
    list(text).map_or_else(|| CommandLine::Shell(text.into()), CommandLine::Exec)
}

/// In either form.
fn words(text: &str) -> Result<Vec<String>> {
    let words = list(text).unwrap_or(split_words(text).into_iter().map(String::from).collect());
    words.iter().map(|it| word(it)).collect()
}

/// A word that resolves to the file that a heredoc stands for. Quotes mean nothing in one.
fn text_word(heredoc: &Heredoc) -> Result<String> {
    if !heredoc.expands {
        return Ok(literal_word(&heredoc.content()));
    }
    let (mut text, mut escaped) = (String::new(), false);
    for c in heredoc.content().chars() {
        text.extend((!escaped && matches!(c, '"' | '\'')).then_some('\\').into_iter().chain([c]));
        escaped = !escaped && c == '\\';
    }
    word(&text)
        .map_err(|it| it.hint(format!("to keep the text as it is, write <<'{}'", heredoc.name)))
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

fn health(flags: &[(&str, &str)], text: &str) -> Result<Option<Health>> {
    let (kind, command) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let argv = match (&*kind.to_uppercase(), command_line(command.trim())) {
        ("NONE", _) if command.is_empty() => return Ok(None),
        ("CMD", CommandLine::Exec(argv)) if !argv.is_empty() => argv,
        ("CMD", CommandLine::Shell(text)) if !text.is_empty() => {
            vec!["/bin/sh".into(), "-c".into(), text]
        }
        _ => {
            return Err(Error::new("HEALTHCHECK is malformed")
                .hint("write HEALTHCHECK [FLAGS] CMD COMMAND, or HEALTHCHECK NONE"));
        }
    };
    let (mut interval, mut timeout, mut start_period, mut retries) = (0.0, 0.0, 0.0, 0);
    for (flag, value) in flags {
        let value = value.trim_matches(['"', '\'']);
        let bad = |example| {
            Error::new(format!("--{flag} cannot be `{value}`"))
                .hint(format!("write --{flag}={example}"))
        };
        let span = if value == "0" { "0s" } else { value }.parse::<jiff::SignedDuration>();
        let seconds =
            span.map(|it| it.as_secs_f64()).ok().filter(|it| *it >= 0.0).ok_or_else(|| bad("30s"));
        match *flag {
            "interval" => interval = seconds?,
            "timeout" => timeout = seconds?,
            "start-period" => start_period = seconds?,
            "start-interval" => _ = seconds?,
            "retries" => retries = value.parse().map_err(|_| bad("3"))?,
            _ => return Err(unknown_flag("HEALTHCHECK", flag)),
        }
    }
    Ok(Some(Health::of_image(argv, [interval, timeout, start_period], retries)))
}
