//! A suite: an experiment with two agents.

use std::path::{Path, PathBuf};

use trialrun_core::{Error, Result};

use super::TASK_FILE;
use super::acl::Node;
use crate::experiment::{AgentEntry, Experiment, Many, Parsed};
use crate::text::read_text;

pub fn is_named_by(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("acl")) && !path.ends_with(TASK_FILE)
}

pub fn load(path: &Path) -> Result<Experiment> {
    let file = Node::acl(&read_text(path)?, path)?;
    let root = file.only("bench_suite")?.need("bench_suite")?.only("schema tasks candidate")?;
    root.need("schema")?.one_of("a3s-bench/suite/v1")?;
    let folders = vec![path.parent().unwrap_or(path).to_owned(), PathBuf::new()];
    let tasks = root.need("tasks")?;
    let found = tasks.list()?.iter().map(|it| task(it, &folders)).collect::<Result<Vec<_>>>()?;
    if found.is_empty() {
        return Err(tasks.is_not("a list of one task or more"));
    }
    let side = |label: &str| {
        let mut sides = root.all("candidate");
        let block =
            sides.find(|it| it.label.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(label)));
        let block = block.filter(|_| root.all("candidate").count() == 2).ok_or_else(|| {
            root.error("a suite has two candidates")
                .hint("label them \"baseline\" and \"candidate\"")
        })?;
        let model = block.only("agent model")?.get("model").map(|model| {
            model.word()?.parse().map(Parsed).map_err(|it: Error| model.error(it.message))
        });
        Ok::<_, Error>(AgentEntry {
            agent: block.need("agent")?.word()?.into(),
            model: model.transpose()?,
        })
    };
    let agents = Many(vec![side("baseline")?, side("candidate")?]);
    Ok(Experiment { tasks: Many(found), agents, folders, ..Experiment::default() })
}

/// A bare id is a task of A3S Bench's own, which a checkout of it keeps in `builtin/tasks`.
fn task(entry: &Node, folders: &[PathBuf]) -> Result<String> {
    let written = entry.word()?;
    let starts: Vec<_> = folders.iter().flat_map(|it| it.join(".").canonicalize()).collect();
    let catalogues = starts.iter().flat_map(|it| it.ancestors()).map(|it| it.join("builtin/tasks"));
    let catalogues = catalogues.filter(|_| !written.contains('/'));
    let mut places = starts.iter().cloned().chain(catalogues).map(|it| it.join(written));
    places.find(|it| it.exists()).map(|it| it.display().to_string()).ok_or_else(|| {
        entry
            .error(format!("there is no task `{written}`"))
            .hint("give its path, or run this in the checkout that has it in builtin/tasks")
    })
}
