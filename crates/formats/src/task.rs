//! One task in Harbor's single-step format.

use trialrun_core::{Blobs, Error, Result, Solution, Task, Warning};

use crate::document::{Document, Value};
use crate::folder::Folder;
use crate::ignore_file::IgnoreFile;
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

fn read(folder: &Folder, blobs: &dyn Blobs, report: &Report) -> Result<Option<Task>> {
    let text = folder.required_text(
        "task.toml",
        "this folder holds parts of a task; add task.toml, which may be empty, or move the folder",
    )?;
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
        let steps = self.root.get("steps");
        if steps.asks_for_something() {
            steps.refuse("tasks of several steps are", "make each step a task of its own");
            return None;
        }
        if self.has("trajectory.json") {
            let message = "a preloaded conversation is not supported yet";
            let error = self.folder.error("trajectory.json", message);
            self.report.error(error.hint("put what the agent must know in instruction.md"));
        }
        let (name, instruction) = (self.name(), self.report.ok(self.instruction()));
        let agent = self.root.get("agent");
        let (agent_timeout_sec, agent_user) =
            (agent.get("timeout_sec").seconds(), agent.get("user").user());
        let services = self.root.get("trialrun").get("services").boolean().unwrap_or(false);
        let mut metadata = self.root.get("metadata").json_table();
        metadata.extend(visibility(&self.root).map(|it| ("visibility".into(), it.into())));
        let place = self.place(Part::Environment, &self.root.get("environment"));
        let collect = collect::collect(&self.root, &place.environment, self.is_separate());
        let (agent_network, judge) = (place.network_in(&agent), self.judge(&place, &collect));
        let offer = crate::offer::offer(&self.root);
        let solution = self.report.ok(self.solution());
        Some(Task {
            name: name?,
            source: self.report.ok(self.folder.source())?.into(),
            metadata,
            instruction: instruction?,
            environment: place.environment,
            agent_timeout_sec,
            agent_user,
            agent_network,
            collect,
            services,
            offer,
            judge: judge?,
            solution: solution?,
            phases: Default::default(),
            later_solutions: Vec::new(),
        })
    }

    pub fn has(&self, path: &str) -> bool {
        self.report.ok(self.folder.has(path)).unwrap_or(false)
    }

    fn name(&self) -> Option<String> {
        let declared = self.root.get("task").get("name");
        if !declared.exists() {
            return self.report.ok(self.folder.name()).map(String::from);
        }
        let name = Some(declared.string()?).filter(|name| is_task_name(name));
        let expected = "letters, digits and `._-`, with at most one `/`";
        declared.expect(name, expected, "\"my-org/my-task\"").map(String::from)
    }

    fn instruction(&self) -> Result<String> {
        let hint = "write what the agent is to do in instruction.md";
        let text = self.folder.required_text("instruction.md", hint)?;
        match without_canary(&text) {
            text if text.trim().is_empty() => {
                Err(self.folder.error("instruction.md", "the instruction is empty").hint(hint))
            }
            text => Ok(text.into()),
        }
    }

    fn solution(&self) -> Result<Option<Solution>> {
        let env = self.root.get("solution").get("env").env();
        let files = Contents::of(self.folder, Part::Solution, &[&self.harborignore], self.report)?;
        let Some(entry) = ["solve.sh", "solve.py"].into_iter().find(|it| files.has_file(it)) else {
            if !files.is_empty() {
                let hint = "add solve.sh or solve.py, or `oracle` cannot run this task";
                self.report.warn(self.folder.missing("solution/solve.sh", hint));
            }
            return Ok(None);
        };
        Ok(Some(Solution { files: files.pack(self.blobs)?, entry: entry.into(), env }))
    }
}

fn is_task_name(name: &str) -> bool {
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
