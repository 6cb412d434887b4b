//! One task in Harbor's format.

use trialrun_core::{Blobs, Error, Judge, Method, Result, Solution, Task, Warning};

use crate::document::{Document, Value};
use crate::folder::Folder;
use crate::ignore_file::IgnoreFile;
use crate::judge::Layers;
use crate::pack::{Contents, Part};
use crate::report::Report;
use crate::visibility::visibility;
use crate::{collect, keys};

/// Reads a task from files in memory. `source` is `builtin:SET/NAME`.
pub fn load_embedded_task(
    source: &str,
    files: &[(&str, &[u8])],
    blobs: &dyn Blobs,
) -> Result<Task, Vec<Error>> {
    load(&Folder::in_memory(source, files), blobs).map(|(task, _)| task)
}

pub fn load(folder: &Folder, blobs: &dyn Blobs) -> Result<(Task, Vec<Warning>), Vec<Error>> {
    let report = Report::default();
    let task = report.ok(read(folder, blobs, &report)).flatten();
    report.finish(task)
}

/// What the task will be named, without reading the rest of it. Nothing if that is in doubt.
pub fn name_of(folder: &Folder) -> Option<String> {
    let (text, report) = (folder.text("task.toml").ok()??, Report::default());
    let document = Document::parse(folder.shown("task.toml"), &text, &report).ok()?;
    let root = document.root();
    let may_be_renamed = crate::foreign::aec::task::may_rename(folder, &root);
    name(folder, &root, &report).filter(|_| !may_be_renamed)
}

fn name(folder: &Folder, root: &Value, report: &Report) -> Option<String> {
    let declared = root.get("task").get("name");
    if !declared.exists() {
        return report.ok(folder.name()).map(String::from);
    }
    let name = Some(declared.string()?).filter(|name| is_task_name(name));
    let expected = "letters, digits and `._-`, with at most one `/`";
    declared.expect(name, expected, "\"my-org/my-task\"").map(String::from)
}

fn read(folder: &Folder, blobs: &dyn Blobs, report: &Report) -> Result<Option<Task>> {
    let is_template =
        || ["template.toml", "params.toml"].iter().any(|it| folder.has(it) == Ok(true));
    let Some(text) = folder.text("task.toml")? else {
        let hint = match is_template() {
            true => "this is a template; `trialrun generate` makes tasks of it",
            false => {
                "this folder holds parts of a task; add task.toml, which may be empty, or move \
                 the folder"
            }
        };
        return Err(folder.missing("task.toml", hint));
    };
    let document = Document::parse(folder.shown("task.toml"), &text, report)?;
    let harborignore = IgnoreFile::harbor(folder)?;
    Ok(Reader { folder, blobs, report, root: document.root(), harborignore }.task())
}

/// Its methods give `None` once they have reported why.
pub struct Reader<'a> {
    pub folder: &'a Folder<'a>,
    pub blobs: &'a dyn Blobs,
    pub report: &'a Report,
    pub root: Value<'a>,
    pub harborignore: IgnoreFile,
}

impl Reader<'_> {
    fn task(&self) -> Option<Task> {
        keys::check(&self.root);
        let name = name(self.folder, &self.root, self.report);
        let agent = self.root.get("agent");
        let (agent_timeout_sec, agent_user) =
            (agent.get("timeout_sec").seconds(), agent.get("user").user());
        let services = self.root.get("trialrun").get("services").boolean().unwrap_or(false);
        let mut metadata = self.root.get("metadata").json_table();
        metadata.extend(visibility(&self.root).map(|it| ("visibility".into(), it.into())));
        let place = self.place(Part::Environment, &self.root.get("environment"));
        let layers = Layers { task: self, step: None };
        let (environment, judge) = (place.environment.clone(), Judge::new(Method::Script));
        let task = Task {
            source: self.report.ok(self.folder.source()).unwrap_or_default().into(),
            metadata,
            agent_timeout_sec,
            agent_user,
            agent_network: place.network_in(&agent),
            collect: collect::collect(&self.root, &environment, layers.is_separate()),
            services,
            offer: crate::offer::offer(self),
            ..Task::new(name.unwrap_or_default(), String::new(), environment, judge)
        };
        if self.has_world() {
            let (instruction, judge) = (self.report.ok(self.instruction()), layers.judge(&place));
            let solution = self.report.ok(self.solution(&self.root))?;
            return self.with_world(Task {
                instruction: instruction?,
                judge: judge?,
                solution,
                ..task
            });
        }
        if self.root.get("steps").asks_for_something() {
            return self.with_steps(task, &place);
        }
        let (instruction, judge) = (self.report.ok(self.instruction()), layers.judge(&place));
        let solution = self.report.ok(self.solution(&self.root).and_then(|own| match &judge {
            Some(judge) if own.is_none() => self.solution_from(judge),
            _ => Ok(own),
        }));
        let task = Task { instruction: instruction?, judge: judge?, solution: solution?, ..task };
        self.with_attempts(crate::foreign::aec::task::complete(self, task))
    }

    pub fn has(&self, path: &str) -> bool {
        self.report.ok(self.folder.has(path)).unwrap_or(false)
    }

    pub fn instruction(&self) -> Result<String> {
        let (path, preloaded) =
            (self.folder.own("instruction.md"), self.folder.own("trajectory.json"));
        if self.has(&preloaded) {
            let error =
                self.folder.error(preloaded, "a preloaded conversation is not supported yet");
            self.report.error(error.hint("put what the agent must know in instruction.md"));
        }
        let hint = "write what the agent is to do in instruction.md";
        let text = self.folder.required_text(&path, hint)?;
        match without_canary(&text) {
            text if text.trim().is_empty() => {
                Err(self.folder.error(path, "the instruction is empty").hint(hint))
            }
            text => Ok(text.into()),
        }
    }

    /// `root` is the task's table, for a step too.
    pub fn solution(&self, root: &Value) -> Result<Option<Solution>> {
        let env = root.get("solution").get("env").env();
        let files = Contents::of(self.folder, Part::Solution, &[&self.harborignore], self.report)?;
        let Some(entry) = ["solve.sh", "solve.py"].into_iter().find(|it| files.has_file(it)) else {
            if !files.is_empty() {
                let hint = "add solve.sh or solve.py, or `oracle` cannot run this task";
                self.report.warn(self.folder.missing(&self.folder.own("solution/solve.sh"), hint));
            }
            return Ok(None);
        };
        Ok(Some(Solution { files: files.pack(self.blobs)?, entry: entry.into(), env }))
    }
}

pub fn is_task_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
    };
    !name.contains("..") && name.splitn(2, '/').all(is_part)
}

/// Drops the leading lines that mark a task as not for training, and the blank lines after them.
fn without_canary(text: &str) -> &str {
    let is_canary = |line: &&str| {
        let line = line.trim();
        let is_comment =
            line.starts_with('#') || (line.starts_with("<!--") && line.ends_with("-->"));
        is_comment && line.to_lowercase().contains("canary")
    };
    let mut lines = text.split_inclusive('\n').peekable();
    let canary: usize = std::iter::from_fn(|| lines.next_if(is_canary)).map(str::len).sum();
    let blank: usize = lines.take_while(|line| line.trim().is_empty()).map(str::len).sum();
    &text[canary + blank..]
}
