//! A recipe as a Dockerfile.

use serde_json::json;
use trialrun_core::{
    Access, CommandLine, Copying, Operation, Recipe, Result, RunMount, Step, resolve_word,
};

use super::inexpressible;
use crate::dockerfile::{self, literal_word, split_words};
use crate::image::Build;
use crate::report::Report;

/// What the text builds, without its context, if it is sound.
pub fn parsed(text: &str) -> Option<Recipe> {
    let report = Report::default();
    let recipe = dockerfile::parse(text, "Dockerfile".as_ref(), &Build::default(), &report);
    report.finish(Some(recipe)).ok().map(|it| it.0)
}

pub fn render(recipe: &Recipe) -> Result<String> {
    if let Some(foreign) = &recipe.foreign {
        return match recipe.steps.is_empty() {
            true => Ok(foreign.dockerfile.clone()),
            false => Err(inexpressible("steps on top of a Dockerfile that only an engine builds")),
        };
    }
    let stages = recipe.stages.iter().map(|it| (&it.from, &it.steps));
    let stages = stages.chain([(&recipe.from, &recipe.steps)]).enumerate();
    let stages = stages.map(|(number, (from, steps))| {
        stage(from, steps, &format!("stage-{number}"), number < recipe.stages.len())
    });
    Ok(stages.collect::<Result<Vec<_>>>()?.join("\n"))
}

fn stage(from: &str, steps: &[Step], name: &str, is_read: bool) -> Result<String> {
    let parts: Vec<_> = steps.split(|it| it.operation == Operation::NextStage).collect();
    let (mut from, mut text) = (from.to_owned(), String::new());
    for (number, steps) in (1..).zip(&parts) {
        let is_last = number == parts.len();
        let name = if is_last { name.into() } else { format!("{name}-{number}") };
        let naming = if is_last && !is_read { String::new() } else { format!(" AS {name}") };
        text += &one_line(format!("FROM {from}{naming}"))?;
        let (mut has_command, mut drops_command) = (false, false);
        for Step { operation, .. } in *steps {
            // Reading ENTRYPOINT adds this step again.
            if !(drops_command && *operation == Operation::Command(CommandLine::Exec(Vec::new()))) {
                has_command |= matches!(operation, Operation::Command(_));
                text += &instruction(operation)?;
            }
            drops_command = !has_command && matches!(operation, Operation::Entrypoint(_));
        }
        from = name;
    }
    Ok(text)
}

fn one_line(text: String) -> Result<String> {
    match text.contains(['\n', '\r']) {
        true => Err(inexpressible("a line break within a word of a build step")),
        false => Ok(text + "\n"),
    }
}

fn instruction(operation: &Operation) -> Result<String> {
    let line = |command: &CommandLine| match command {
        CommandLine::Exec(argv) => json!(argv).to_string(),
        CommandLine::Shell(text) => text.clone(),
    };
    one_line(match operation {
        Operation::Run { command, mounts, offline } => return run(command, mounts, *offline),
        Operation::Copy(copying) => return copy(copying),
        Operation::Lay { .. } | Operation::NextStage => {
            return Err(inexpressible("a folder that is laid between two build steps"));
        }
        Operation::Env(pairs) => match &pairs[..] {
            [(name, value)] if split_words(value).len() > 1 => format!("ENV {name} {value}"),
            _ => pairs
                .iter()
                .fold("ENV".into(), |all, it| format!("{all} {}={}", it.0, whole(&it.1))),
        },
        Operation::Arg { name, default: None } => format!("ARG {name}"),
        Operation::Arg { name, default: Some(value) } => format!("ARG {name}={}", whole(value)),
        Operation::Workdir(path) => format!("WORKDIR {path}"),
        Operation::User(user) => format!("USER {user}"),
        Operation::Volume(paths) => format!("VOLUME {}", json!(paths)),
        Operation::Shell(argv) => format!("SHELL {}", json!(argv)),
        Operation::Entrypoint(command) => format!("ENTRYPOINT {}", line(command)),
        Operation::Command(command) => format!("CMD {}", line(command)),
        Operation::Health(None) => "HEALTHCHECK NONE".into(),
        Operation::Health(Some(it)) => format!(
            "HEALTHCHECK --interval={}s --timeout={}s{} --retries={} CMD {}",
            it.interval_sec,
            it.timeout_sec,
            // Docker refuses a period of 0.
            if it.start_period_sec > 0.0 {
                format!(" --start-period={}s", it.start_period_sec)
            } else {
                String::new()
            },
            it.retries,
            json!(it.argv)
        ),
    })
}

/// The word, which spaces no longer split.
fn whole(word: &str) -> String {
    if split_words(word) == [word] { word.into() } else { word.replace(' ', "\\ ") }
}

fn run(command: &CommandLine, mounts: &[RunMount], offline: bool) -> Result<String> {
    let flags = mounts.iter().filter_map(mount).map(|it| format!(" --mount=type={it}"));
    let flags: String = flags.chain(offline.then(|| " --network=none".into())).collect();
    let opening = one_line(format!("RUN{flags}"))?;
    let script = mounts.iter().find_map(|it| match it {
        RunMount::Script { text, .. } => Some(text),
        _ => None,
    });
    let is_read_back = |text: &str| {
        let steps = parsed(&format!("FROM scratch\nRUN {text}\nUSER 0\n")).map(|it| it.steps);
        matches!(steps.as_deref(), Some([it, _]) if it.operation == Operation::run(command.clone()))
    };
    let rest = match (script, command) {
        (None, CommandLine::Exec(argv)) => json!(argv).to_string(),
        (None, CommandLine::Shell(text)) if is_read_back(text) => text.clone(),
        (Some(text), _) | (None, CommandLine::Shell(text)) => {
            let mut end = String::from("END");
            while text.contains(&end) {
                end.push('_');
            }
            format!("<<'{end}'\n{}\n{end}", text.strip_suffix('\n').unwrap_or(text))
        }
    };
    Ok(format!("{} {rest}\n", opening.trim_end()))
}

fn mount(mount: &RunMount) -> Option<String> {
    let given =
        |key, value: Option<String>| value.map(|it| format!(",{key}={it}")).unwrap_or_default();
    let rights = |Access { uid, gid, mode }: &Access| format!(",uid={uid},gid={gid},mode={mode}");
    Some(match mount {
        RunMount::Bind { from, source, at, read_only } => {
            let from = given("from", from.map(|it| format!("stage-{it}")));
            format!("bind,source={source},target={at},ro={read_only}{from}")
        }
        RunMount::Cache { id, at, read_only, locked, access } => {
            let sharing = if *locked { "locked" } else { "shared" };
            format!("cache,id={id},target={at},ro={read_only},sharing={sharing}{}", rights(access))
        }
        RunMount::Memory { at, bytes } => format!("tmpfs,target={at},size={bytes}"),
        RunMount::Secret { id, at, env, required, access } => {
            let places = given("target", at.clone()) + &given("env", env.clone());
            format!("secret,id={id},required={required}{places}{}", rights(access))
        }
        RunMount::Script { .. } => return None,
    })
}

fn copy(copying: &Copying) -> Result<String> {
    let Copying { sources, texts, destination, from, owner, mode, adds, checksum } = copying;
    let from = from.map(|it| format!("stage-{it}"));
    let flags = [("from", &from), ("chown", owner), ("chmod", mode), ("checksum", checksum)];
    let flags = flags.iter().filter_map(|(key, it)| Some(format!(" --{key}={}", it.as_ref()?)));
    let (mut words, mut bodies) = (sources.clone(), String::new());
    for (name, word) in texts {
        let name = resolve_word(name, &|_| None)?;
        let literal = resolve_word(word, &|_| None).ok().filter(|it| literal_word(it) == *word);
        words.push(if literal.is_some() { format!("<<'{name}'") } else { format!("<<{name}") });
        let body = literal.unwrap_or_else(|| word.replace("\\\"", "\"").replace("\\'", "'"));
        if body.lines().any(|it| it == name) || !(body.is_empty() || body.ends_with('\n')) {
            return Err(inexpressible("a file that a build step writes from text"));
        }
        bodies += &(body + &one_line(name)?);
    }
    words.push(destination.clone());
    let is_plain =
        |word: &String| split_words(word) == [word] && !word.starts_with(['[', '-', '<']);
    let words = match words.iter().all(is_plain) || !texts.is_empty() {
        true => words.join(" "),
        false => json!(words).to_string(),
    };
    let keyword = if *adds { "ADD" } else { "COPY" };
    Ok(one_line(format!("{keyword}{} {words}", flags.collect::<String>()))? + &bodies)
}
