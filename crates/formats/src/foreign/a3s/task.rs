//! `task.acl`.

use std::path::Path;

use serde_json::{Map, Value};
use trialrun_core::{Environment, Limits, Network, Result, Task};

use super::acl::Node;
use super::{Bundle, IMPORTED_WORKSPACE, TASK_FILE, WORKSPACE};
use crate::foreign::waive_reference;
use crate::task::is_task_name;
use crate::text::read_text;

const KEYS: &str =
    "schema version name category description tags work workspace submission judge metric";
const DEFAULT_TIMEOUT_SEC: f64 = 300.0;
const LIMITS: Limits =
    Limits { cpus: Some(4.0), memory_mb: Some(8192), storage_mb: None, processes: Some(512) };

impl Bundle<'_> {
    pub fn task(&self) -> Result<Task> {
        let source = self.folder.source()?;
        check_runtime(Path::new(source))?;
        let text = self.folder.required_text(TASK_FILE, "an A3S task is described in task.acl")?;
        let file = Node::acl(&text, &self.folder.shown(TASK_FILE))?;
        let root = file.only("bench")?.need("bench")?;
        if file.all("bench").count() > 1 {
            return Err(root.error("a file holds one `bench`").hint("give each a folder"));
        }
        root.need("schema")?
            .one_of("a3s-bench/task/v1")
            .map_err(|error| error.hint("only \"a3s-bench/task/v1\" is read"))?;
        root.only(KEYS)?;
        let name = root.label.clone().filter(|it| is_task_name(it));
        let name = name.ok_or_else(|| root.is_not("labelled with letters, digits and `._-`"))?;

        let hint = "write what the agent is to do in public/prompt.md";
        let instruction = self.folder.required_text("public/prompt.md", hint)?;
        if instruction.trim().is_empty() {
            return Err(self.folder.error("public/prompt.md", "the prompt is empty").hint(hint));
        }
        let work = root.need("work")?.only("network_need image")?;
        let is_online = work.choice("network_need", "none public_internet")? != "none";
        let table = root.need("judge")?.only("asset solution_timeout_sec requirements")?;
        table.get("requirements").map(|it| it.only("cohort")).transpose()?;
        let timeout = table.get("solution_timeout_sec").map(Node::seconds).transpose()?;
        let (judge, imported) = self.judge(root, table.need("asset")?)?;
        let workspace = if imported.is_some() { IMPORTED_WORKSPACE } else { WORKSPACE };
        let environment = Environment {
            workdir: Some(workspace.into()),
            network: if is_online { Network::Public } else { Network::None },
            limits: LIMITS,
            ..Environment::on(self.work_image(root, work, workspace)?)
        };
        let mut task = Task {
            source: source.into(),
            metadata: metadata(root, imported.as_ref().is_some_and(|it| it.is_quarantined))?,
            agent_timeout_sec: Some(timeout.unwrap_or(DEFAULT_TIMEOUT_SEC)),
            ..Task::new(name, instruction, environment, judge)
        };
        imported.into_iter().for_each(|it| it.add_game(&mut task));
        Ok(task)
    }
}

fn metadata(root: &Node, is_quarantined: bool) -> Result<Map<String, Value>> {
    let mut metadata = Map::new();
    for (key, ours) in [("version", "version"), ("name", "title"), ("category", "category")] {
        metadata.insert(ours.into(), root.need(key)?.word()?.into());
    }
    if let Some(description) = root.get("description") {
        metadata.insert("description".into(), description.text()?.into());
    }
    let tags = root.get("tags").map_or(Ok(&[][..]), Node::list)?;
    let mut tags = tags.iter().map(Node::word).collect::<Result<Vec<_>>>()?;
    tags.extend(is_quarantined.then_some("quarantined"));
    metadata.insert("tags".into(), tags.into());
    waive_reference(&mut metadata);
    Ok(metadata)
}

/// Only the runtime is taken from the project's settings, so no other fault in them matters.
fn check_runtime(task: &Path) -> Result<()> {
    let path = task.ancestors().map(|it| it.join(".a3s/config.acl")).find(|it| it.is_file());
    let config = path.and_then(|path| Node::acl(&read_text(&path).ok()?, &path).ok());
    match config.as_ref().and_then(|it| it.get("runtime")?.get("provider")) {
        Some(provider) if provider.one_of("os-runtime").is_ok() => Err(provider
            .error("A3S's `os-runtime` is not supported")
            .hint("remove this line to run the tasks on this machine")),
        _ => Ok(()),
    }
}
