pub(super) mod holdout;

use serde_json::json;
use trialrun_agents::{ModelUse, model_use};
use trialrun_analysis::list_runs;
use trialrun_core::{History, Result, Task};
use trialrun_engine::dataset::peek_tasks;
use trialrun_engine::{builtin_agents, veiled_trials};
use trialrun_store::Store;

use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view::rows::Rows;
use crate::view::{self, if_any, table, word};

#[derive(clap::Subcommand)]
pub enum Args {
    /// The tasks in some folders or datasets, or the built-in ones
    Tasks {
        /// A task, a folder of tasks, builtin:NAME or a dataset
        #[arg(value_name = "TASKS")]
        sources: Vec<String>,
    },
    /// The templates in some folders, or the built-in ones
    Templates {
        /// A folder, or a built-in name, discipline or glob
        #[arg(value_name = "TEMPLATE")]
        sources: Vec<String>,
    },
    /// The built-in agents
    Agents,
    /// The runs in the store, oldest first
    Runs,
    /// A run's trials
    Trials {
        /// The run to list [default: the last run]
        run: Option<String>,
        /// Only trials with this status
        #[arg(long, value_parser = ["scored", "suspect", "fault", "pending"])]
        status: Option<String>,
        /// Only this agent's trials
        #[arg(short, long)]
        agent: Option<String>,
        /// Only this task's trials
        #[arg(short, long)]
        task: Option<String>,
    },
    /// Frozen agents, and every use of a held-out task
    Holdout,
}

#[derive(serde::Serialize)]
struct Trials<'a> {
    run: &'a str,
    trials: Rows<'a>,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    match args {
        Args::Tasks { mut sources } => {
            if sources.is_empty() {
                sources.extend(
                    trialrun_engine::builtin_sets().iter().map(|set| format!("builtin:{set}")),
                );
            }
            let loaded = peek_tasks(&sources, store_if_any(project)?.as_ref())?;
            view::warn(&loaded.warnings);
            return tasks(&loaded.tasks, project);
        }
        Args::Templates { sources } => return super::templates::list(&sources, project),
        Args::Agents => {
            let agents = builtin_agents()?;
            project.print(&json!({ "agents": agents }), || {
                table(
                    ["agent", "model"],
                    agents.iter().map(|it| {
                        let model = match model_use(it) {
                            ModelUse::Never => "none",
                            ModelUse::IfGiven => "optional",
                            ModelUse::Always => "needed",
                        };
                        [it.name.clone(), model.into()]
                    }),
                )
            })?;
        }
        Args::Holdout => holdout::list(project)?,
        Args::Runs => {
            let runs = store_if_any(project)?.map_or(Ok(Vec::new()), |it| list_runs(&it))?;
            project.print(&json!({ "runs": runs }), || {
                if runs.is_empty() {
                    return "There are no runs yet.".into();
                }
                table(
                    [
                        "run",
                        "created (UTC)",
                        "agents",
                        "tasks",
                        "scored",
                        "suspect",
                        "faults",
                        "pending",
                    ],
                    runs.iter().map(|it| {
                        let (created, scored) = (
                            it.created.strftime("%Y-%m-%d %H:%M").to_string(),
                            format!("{}/{}", it.scored, it.trials),
                        );
                        [
                            it.run.clone(),
                            created,
                            view::some_of(&it.agents),
                            it.tasks.to_string(),
                            scored,
                            if_any(it.suspect),
                            if_any(it.faults),
                            if_any(it.pending),
                        ]
                    }),
                )
            })?;
        }
        Args::Trials { run, status, agent, task } => {
            let store = project.store()?;
            let run = store.run(run.as_deref())?;
            must_have(&run.id, "agent", &agent, run.agents.iter().map(|it| &*it.name))?;
            must_have(&run.id, "task", &task, run.tasks.iter().map(|it| &*it.name))?;
            let is =
                |wanted: &Option<String>, value: &str| wanted.as_ref().is_none_or(|it| it == value);
            let slots = run.slots_from(1).filter(|it| {
                is(&agent, &run.agents[it.agent].name) && is(&task, &run.tasks[it.task].name)
            });
            let has_status =
                |history: &History| status.is_none() || is(&status, &word(&history.status()));
            let trials = veiled_trials(&store, &run, slots);
            let trials = trials.filter(|it| it.as_ref().map_or(true, |it| has_status(&it.1)));
            let trials = Rows::new(&run, trials);
            if project.json {
                view::print_json(&Trials { run: &run.id, trials })?;
            } else {
                match trials.table(&super::show::running(&store, &run)?)? {
                    it if it.is_empty() => {
                        view::print(&format!("Run {} has no such trials.", run.id))?
                    }
                    it => view::print_table(&it)?,
                }
            }
        }
    }
    Ok(Exit::Done)
}

pub fn store_if_any(project: &Project) -> Result<Option<Store>> {
    Store::exists(project.store_folder()).then(|| project.store()).transpose()
}

pub fn tasks(tasks: &[Task], project: &Project) -> Outcome {
    let listed: Vec<_> = tasks.iter().map(view::task::listing).collect();
    project.print(&json!({ "tasks": listed }), || view::task::list(tasks))?;
    Ok(Exit::Done)
}

/// A misspelt name must not pass for one with no trials.
fn must_have<'a>(
    run: &str,
    kind: &str,
    wanted: &Option<String>,
    names: impl Iterator<Item = &'a str> + Clone,
) -> trialrun_core::Result<()> {
    let Some(wanted) = wanted.as_ref().filter(|it| names.clone().all(|name| name != *it)) else {
        return Ok(());
    };
    let hint = trialrun_formats::nearest(wanted, names)
        .map_or(format!("`trialrun list trials {run}` names them all"), |it| {
            format!("did you mean `{it}`?")
        });
    Err(trialrun_core::Error::new(format!("run `{run}` has no {kind} `{wanted}`")).hint(hint))
}
