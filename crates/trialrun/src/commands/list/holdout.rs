//! Who may attempt held-out tasks, and how they have been used.

use serde_json::json;
use trialrun_core::{Result, Timestamp};
use trialrun_engine::dataset::{Frozen, Named, Use, frozen_agents, wear};

use crate::project::Project;
use crate::view::results::section;
use crate::view::{some_of, table, word};

pub fn list(project: &Project) -> Result<()> {
    let (frozen, uses) = match super::store_if_any(project)? {
        Some(store) => (frozen_agents(&store)?, Use::all(&store)?),
        None => Default::default(),
    };
    let tasks = wear(&uses);
    project.print(&json!({ "frozen": frozen, "tasks": tasks, "uses": uses }), || {
        if uses.is_empty() && frozen.is_empty() {
            return "No agent is frozen, and no held-out task has been used.".into();
        }
        let counts = tasks.iter().map(|it| {
            let [runs, agents, reveals] =
                [it.runs, it.agents.len(), it.reveals].map(|it| it.to_string());
            [it.task.into(), it.digest.short(), runs, agents, reveals]
        });
        let names = |all: &[Named]| some_of(&all.iter().map(|it| &it.name).collect::<Vec<_>>());
        let log = uses.iter().map(|it| {
            let user = it.user.clone().unwrap_or_default();
            [
                minute(it.at),
                user,
                word(&it.access),
                it.subject.clone(),
                names(&it.agents),
                names(&it.tasks),
            ]
        });
        let sections = [
            section("Frozen agents", &agents(&frozen)),
            section(
                "Uses of each task",
                &table(["task", "digest", "runs", "agents", "reveals"], counts),
            ),
            section("Log", &table(["time (UTC)", "user", "use", "of", "agents", "tasks"], log)),
        ];
        sections.concat().trim_start().into()
    })
}

pub fn agents(frozen: &[Frozen]) -> String {
    let row = |it: &Frozen| {
        let model = it.agent.model.as_ref().map(ToString::to_string).unwrap_or_default();
        [it.agent.name.clone(), model, it.digest.short(), minute(it.at)]
    };
    table(["agent", "model", "digest", "frozen (UTC)"], frozen.iter().map(row))
}

fn minute(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M").to_string()
}
