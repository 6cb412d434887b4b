//! A Dockerfile as a [`Recipe`]: its stages, and which of them are needed.

mod instructions;
mod lines;
mod mounts;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use trialrun_core::{
    Env, Error, Foreign, Operation, Recipe, Result, SCRATCH, Stage, Step, resolve_word,
};

pub use self::lines::split_words;
use self::lines::{Instruction, directive};
use crate::ignore_file::within_root;
use crate::image::Build;
use crate::pack::Contents;
use crate::report::Report;

/// Each `ARG A=$A$A` doubles a value, so a short file could otherwise fill the memory.
const MAX_GLOBAL_BYTES: usize = 4096;

/// A stage repeats the steps of the one that it starts from, so their number has a bound.
const MAX_STAGES: usize = 64;

const SYNTAX_HINT: &str = "start with FROM, and end a line with \\ to continue it on the next";

/// The recipe lacks its context, and is only whole if nothing was reported.
pub fn parse(text: &str, path: &Path, build: &Build, report: &Report) -> Recipe {
    let instructions = lines::instructions(text);
    let (drafts, order, images) = Default::default();
    let (globals, arguments) = (platform_arguments(), &build.arguments);
    let mut parser = Parser { arguments, globals, drafts, order, images, place: String::new() };
    let dialect =
        dialect(text).map(|(line, what)| unsupported(&what).at(path.display(), Some(line)));
    for instruction in &instructions {
        parser.place = format!("{}:{}", path.display(), instruction.line);
        // What is a mistake to us may be none in another dialect.
        if let (Err(error), None) = (parser.read(instruction), &dialect) {
            let hint = error.hint.clone().unwrap_or("check its quotes and braces".into());
            report.error(error.at(&parser.place, None).hint(hint));
        }
    }
    let target = parser.target(build.target.as_deref()).map_err(|it| it.at(path.display(), None));
    let (recipe, why) = match target {
        Ok(target) => parser.recipe(target, report),
        Err(error) => {
            dialect.is_none().then(|| report.error(error));
            (Recipe::named(SCRATCH), None)
        }
    };
    let Some(why) = dialect.or(why) else { return recipe };
    parser.images.retain(|it| it.1 != SCRATCH);
    parser.images.sort_by_key(|it| it.0.start);
    let foreign = Foreign {
        why,
        dockerfile: text.into(),
        target: build.target.clone(),
        arguments: build.arguments.clone(),
        images: parser.images,
    };
    Recipe { foreign: Some(foreign), ..Recipe::named(recipe.from) }
}

/// A directive that changes what the rest of the file means, and its line.
fn dialect(text: &str) -> Option<(usize, String)> {
    let is_dockers = |frontend: &str| {
        let name = frontend.trim_start_matches("docker.io/").split([':', '@']).next();
        matches!(name, Some("docker/dockerfile" | "docker/dockerfile-upstream"))
    };
    let syntax = directive(text, "syntax").filter(|it| !is_dockers(it.1));
    let escape = directive(text, "escape").filter(|it| it.1 == "`");
    let syntax = syntax.map(|(line, name)| (line, format!("the frontend `{name}`")));
    syntax.or(escape.map(|(line, _)| (line, "the `escape` directive".into())))
}

fn unsupported(what: &str) -> Error {
    Error::new(format!("only a container engine can build {what}"))
        .hint("run with --sandbox docker, or rewrite the Dockerfile without it")
}

/// A stage as written, or an image that a step takes files from.
#[derive(Clone, Default)]
struct Draft {
    name: Option<String>,
    from: String,
    /// These refer to other drafts by their numbers.
    steps: Vec<Step>,
    has_command: bool,
    foreign: Option<Error>,
    /// Where a step first took it for an image.
    taken_at: Option<String>,
}

struct Parser<'a> {
    /// These take the place of the `ARG`s' defaults.
    arguments: &'a Env,
    /// The values of the `ARG`s above the first `FROM`.
    globals: Env,
    drafts: Vec<Draft>,
    /// The draft of each `FROM` so far.
    order: Vec<usize>,
    images: Vec<(Range<usize>, String)>,
    place: String,
}

impl Parser<'_> {
    fn read(&mut self, instruction: &Instruction) -> Result<()> {
        if let Some(open) = instruction.heredocs.iter().find(|it| it.body.is_none()) {
            return Err(Error::new(format!("the heredoc `{}` never ends", open.name))
                .hint(format!("end it with a line that holds only {}", open.name)));
        }
        let operations = match (&*instruction.keyword(), self.order.is_empty()) {
            ("FROM", _) => return self.from(instruction),
            ("ARG", _) => self.arguments(instruction.flags_and_rest().1)?,
            (keyword, true) => {
                return Err(
                    Error::new(format!("{keyword:.40} comes before any FROM")).hint(SYNTAX_HINT)
                );
            }
            _ => self.operations(instruction)?,
        };
        for operation in operations {
            let place = self.place.clone();
            self.current().steps.push(Step { place, operation });
        }
        Ok(())
    }

    fn current(&mut self) -> &mut Draft {
        &mut self.drafts[*self.order.last().expect("only FROM and ARG come before a stage")]
    }

    /// Notes valid syntax that we do not build. It counts only if this stage is needed.
    fn leave_to_an_engine(&mut self, what: &str) {
        let why = unsupported(what).at(&self.place, None);
        self.current().foreign.get_or_insert(why);
    }

    fn resolve(&self, word: &str) -> Result<String> {
        let value = resolve_word(word, &|name| self.globals.get(name).cloned())?;
        if value.len() > MAX_GLOBAL_BYTES {
            return Err(Error::new(format!("this value has over {MAX_GLOBAL_BYTES} bytes"))
                .hint("move the ARG below FROM"));
        }
        Ok(value)
    }

    fn stage_named(&self, name: &str) -> Option<usize> {
        let is_it = |it: &String| it.eq_ignore_ascii_case(name);
        self.order.iter().copied().rfind(|it| self.drafts[*it].name.as_ref().is_some_and(is_it))
    }

    fn from(&mut self, instruction: &Instruction) -> Result<()> {
        if self.order.len() == MAX_STAGES {
            return Err(Error::new(format!("there are over {MAX_STAGES} stages")).hint("join some"));
        }
        // The stage begins even if this line is wrong, so that those below get no errors of it.
        self.order.push(self.drafts.len());
        self.drafts.push(Draft::default());
        let (flags, rest) = instruction.flags_and_rest();
        let (written, name) = match split_words(rest)[..] {
            [image] => (image, None),
            [image, word, name] if word.eq_ignore_ascii_case("as") => (image, Some(name.into())),
            _ => return Err(Error::new("FROM is malformed").hint("write FROM IMAGE [AS NAME]")),
        };
        let from = self.resolve(written)?;
        if from.is_empty() || from.ends_with(':') {
            return Err(Error::new(format!("`{written}` gives no image name"))
                .hint("give each variable a default above FROM, like ARG VERSION=3.13"));
        }
        *self.current() = match self.stage_named(&from) {
            Some(parent) => {
                let mut draft = Draft { name, has_command: false, ..self.drafts[parent].clone() };
                let place = self.place.clone();
                draft.steps.push(Step { place, operation: Operation::NextStage });
                draft
            }
            None => {
                self.images.push((instruction.bytes_of(written), from.clone()));
                Draft { name, from, ..Draft::default() }
            }
        };
        for (flag, value) in flags {
            if flag != "platform" {
                return Err(instructions::unknown_flag("FROM", flag));
            }
            let platform = self.resolve(value)?.to_lowercase();
            let is_here =
                |part| [ARCH, std::env::consts::ARCH, "linux", "v1", "v8", ""].contains(&part);
            if !platform.split('/').all(is_here) {
                self.leave_to_an_engine(&format!("for {platform} on this linux/{ARCH} machine"));
            }
        }
        Ok(())
    }

    /// The draft that `--from` or a mount's `from` names. `written` is a part of the instruction.
    fn source(&mut self, written: &str, instruction: &Instruction) -> Result<usize> {
        let name = written.trim_matches(['"', '\'']);
        if name.is_empty() || name.contains('$') {
            return Err(Error::new(format!("`{name}` names no stage or image")).hint(
                "a variable cannot stand here; write FROM $IMAGE AS NAME above, and use NAME",
            ));
        }
        let stage = match name.parse::<usize>() {
            Ok(number) => self.order.get(number).or(self.order.last()).copied(),
            Err(_) => self.stage_named(name),
        };
        if stage.as_ref() == self.order.last() {
            return Err(not_above(name));
        }
        Ok(stage.unwrap_or_else(|| {
            self.images.push((instruction.bytes_of(name), name.into()));
            let taken_at = Some(self.place.clone());
            self.drafts.push(Draft { from: name.into(), taken_at, ..Draft::default() });
            self.drafts.len() - 1
        }))
    }

    fn arguments(&mut self, text: &str) -> Result<Vec<Operation>> {
        let mut operations = Vec::new();
        for argument in split_words(text) {
            let (name, default) = match argument.split_once('=') {
                Some((name, default)) => (variable_name(name)?, Some(word(default)?)),
                None => (variable_name(argument)?, None),
            };
            let literal = |values: &Env| values.get(&name).map(|it| literal_word(it));
            let default = literal(self.arguments).or(default).or(literal(&self.globals));
            if !self.order.is_empty() {
                operations.push(Operation::Arg { name, default });
            } else if let Some(default) = default {
                self.globals.insert(name, self.resolve(&default)?);
            }
        }
        Ok(operations)
    }

    fn target(&self, name: Option<&str>) -> Result<usize> {
        let last = self.order.last().ok_or(Error::new("FROM is missing").hint(SYNTAX_HINT))?;
        let Some(name) = name else { return Ok(*last) };
        self.stage_named(name).ok_or_else(|| {
            Error::new(format!("there is no stage `{name}`"))
                .hint(format!("name one with FROM IMAGE AS {name}, or change the target"))
        })
    }

    /// Also gives the first thing in it that we do not build.
    fn recipe(&self, target: usize, report: &Report) -> (Recipe, Option<Error>) {
        let mut needed =
            Needed { drafts: &self.drafts, numbers: BTreeMap::new(), stages: Vec::new() };
        let Stage { from, steps } = needed.stage(target);
        let drafts = || needed.numbers.keys().chain([&target]).map(|it| &self.drafts[*it]);
        for draft in drafts().filter(|it| self.stage_named(&it.from).is_some()) {
            draft.taken_at.iter().for_each(|it| report.error(not_above(&draft.from).at(it, None)));
        }
        let foreign = drafts().find_map(|it| it.foreign.clone());
        (Recipe { steps, stages: needed.stages, ..Recipe::named(from) }, foreign)
    }
}

fn not_above(name: &str) -> Error {
    Error::new(format!("the stage `{name}` is not above this one"))
        .hint("a step can read only the stages that come before its own")
}

/// The drafts that the target reads, numbered anew.
struct Needed<'a> {
    drafts: &'a [Draft],
    numbers: BTreeMap<usize, usize>,
    stages: Vec<Stage>,
}

impl Needed<'_> {
    fn stage(&mut self, draft: usize) -> Stage {
        let Draft { from, mut steps, .. } = self.drafts[draft].clone();
        for source in steps.iter_mut().flat_map(|it| it.operation.stages_mut()) {
            if !self.numbers.contains_key(source) {
                let stage = self.stage(*source);
                self.numbers.insert(*source, self.stages.len());
                self.stages.push(stage);
            }
            *source = self.numbers[source];
        }
        Stage { from, steps }
    }
}

const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// The arguments that Docker defines by itself.
fn platform_arguments() -> Env {
    let platform = format!("linux/{ARCH}");
    let values = [("OS", "linux"), ("ARCH", ARCH), ("VARIANT", ""), ("PLATFORM", &platform)];
    let named = |side| values.map(|(name, value)| (format!("{side}{name}"), value.to_owned()));
    ["TARGET", "BUILD"].into_iter().flat_map(named).collect()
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

/// Reports each source that the context, which is `folder`, lacks whatever the variables hold.
pub fn check_sources(recipe: &Recipe, context: &Contents, folder: &str, report: &Report) {
    for step in recipe.all_steps() {
        let sources = step.operation.context_sources().into_iter();
        for source in sources.filter(|it| !it.contains(['$', '*', '?', '['])) {
            let path = within_root(&resolve_word(source, &|_| None).unwrap_or_default());
            if !path.is_empty() && !context.may_hold(Path::new(&path)) {
                let error = Error::new(format!("this step finds no `{source}` in {folder}/"));
                report.error(error.at(&step.place, None).hint(format!(
                    "a source is relative to {folder}/ and must lie inside it; check its letter \
                     case, its slashes and .dockerignore"
                )));
            }
        }
    }
}
