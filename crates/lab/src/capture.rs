//! From what an agent changed in itself during a journey to a candidate, and to its qualification.

use std::path::{Path, PathBuf};

use serde::Serialize;
use trialrun_analysis::Comparison;
use trialrun_core::{Context, Error, Result, Task, TrialId};
use trialrun_engine::{SELF_EDITS, cluster_of, open_story};

use crate::Lab;
use crate::edits::{Editable, Edits};
use crate::lab::file_in;
use crate::records::keep_folder;

#[derive(Serialize)]
pub struct Captured {
    pub agent: PathBuf,
    pub diff: String,
    /// The task that it learnt on, and that task's cluster.
    pub left_out: Vec<String>,
    pub comparison: Option<Comparison>,
}

impl Lab<'_> {
    /// With `tasks`, the candidate is compared with its baseline on them.
    pub fn capture(
        &mut self,
        trial: &TrialId,
        out: &Path,
        tasks: Option<Vec<Task>>,
        attempts: u32,
    ) -> Result<Captured> {
        let (engine, story) = (self.engine, open_story(&self.engine.store, trial, false)?);
        let (learnt_on, agent) =
            (&story.run.tasks[story.slot.task], &story.run.agents[story.slot.agent]);
        if learnt_on.held_out {
            return Err(Error::new(format!("trial {trial} is of a held-out task"))
                .hint("an agent may learn only from tasks that are not held out"));
        }
        let archive = story.history.tries.last().and_then(|it| it.artifacts.get(SELF_EDITS));
        let edits = archive.map(|it| file_in(engine, *it, "edits.json")).transpose()?.flatten();
        let edits = edits.ok_or_else(|| {
            Error::new(format!("trial {trial} recorded no edits of its agent's"))
                .hint("run a world task with self_edits = \"capture\" or \"carry\" in agent.toml")
        })?;
        let edits: Edits = serde_json::from_str(&edits).context("cannot read the edits")?;
        let origin = story.run.settings.agent_origins.get(&agent.name);
        let origin =
            origin.ok_or_else(|| Error::new("the run does not say where its agent was"))?;
        let baseline = Editable::load(&origin.source, agent.model.as_ref(), engine)?;
        if baseline.agent.digest() != origin.digest {
            return Err(Error::new(format!("{} has changed since trial {trial}", origin.source))
                .hint("put it back as it was, or run the journey again"));
        }
        let before = baseline.agent.clone();
        let (draft, diff) = baseline.edited(&edits).map_err(|it| it.during("no candidate"))?;
        if !out.exists() {
            keep_folder(out, &draft)?;
        }
        let candidate = Editable::in_folder(out, agent.model.as_ref(), engine)?;
        if !candidate.draft.texts().eq(draft.texts()) {
            return Err(Error::new(format!("{} already holds another agent", out.display()))
                .hint("give another --out; nothing is overwritten"));
        }
        let mut captured =
            Captured { agent: out.into(), diff, left_out: Vec::new(), comparison: None };
        let Some(tasks) = tasks else { return Ok(captured) };
        let is_familiar = |it: &Task| {
            it.digest() == learnt_on.digest && it.judge.digest() == learnt_on.judge
                || cluster_of(it).is_some_and(|it| Some(it) == learnt_on.cluster.as_deref())
        };
        let (familiar, tasks): (Vec<_>, Vec<_>) = tasks.into_iter().partition(is_familiar);
        if tasks.is_empty() {
            return Err(Error::new("every task is the one that it learnt on, or of its template")
                .hint("give --on other tasks"));
        }
        captured.left_out = familiar.into_iter().map(|it| it.name).collect();
        let agents = [before, candidate.agent];
        captured.comparison = Some(self.contest("qualify", tasks, agents, attempts, 0.0)?);
        Ok(captured)
    }
}
