use std::path::Path;

use serde_json::json;
use trialrun_analysis::{Results, Story};
use trialrun_core::{Error, Task, TrialId};
use trialrun_engine::load_tasks;
use trialrun_store::Store;

use crate::exit::{Exit, Outcome};
use crate::flags::SandboxFlags;
use crate::project::Project;
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    /// A run, a trial (RUN/NUMBER), a task's folder or the name of a task that has been run
    id: Option<String>,

    /// Print a trial's logs and changes whole
    #[arg(long)]
    full: bool,

    /// Open a shell in a copy of what the trial's agent left
    #[arg(long, requires = "id", conflicts_with = "full")]
    shell: bool,

    #[command(flatten)]
    sandbox: SandboxFlags,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let Some(id) = &args.id else { return show_run(&project.store()?, None, project) };
    if args.shell {
        return super::shell::run(&id.parse()?, &args.sandbox, project);
    }
    let store = Store::exists(project.store_folder()).then(|| project.store()).transpose()?;
    if let Some(store) = &store {
        if store.has_run(id)? {
            return show_run(store, Some(id), project);
        }
        if let Ok(trial) = id.parse::<TrialId>()
            && store.has_run(&trial.run)?
        {
            let story = Story::load(store, &trial)?;
            project
                .print(&view::story::document(&story), || view::story::text(&story, args.full))?;
            return Ok(Exit::Done);
        }
    }
    if id.starts_with("builtin:") || Path::new(id).exists() {
        let (scratch, _folder) = project.scratch_store()?;
        let loaded = load_tasks(std::slice::from_ref(id), &scratch)?;
        view::warn(&loaded.warnings);
        return match &loaded.tasks[..] {
            [task] => show_task(task, None, project),
            tasks => super::list::tasks(tasks, project),
        };
    }
    for (store, entry) in store
        .iter()
        .flat_map(|it| it.runs().into_iter().flatten().rev().map(move |entry| (it, entry)))
    {
        if let Some(locked) = entry.run.tasks.iter().find(|task| task.name == *id) {
            return show_task(
                &locked.load(store)?,
                Some(&Results::load(store, Some(&entry.run.id))?),
                project,
            );
        }
    }
    Err(Error::new(format!("there is no run, trial or task `{id}`"))
        .hint("`trialrun list runs` and `trialrun list trials` show what there is")
        .into())
}

fn show_run(store: &Store, name: Option<&str>, project: &Project) -> Outcome {
    super::print_results(&Results::load(store, name)?, project)?;
    Ok(Exit::Done)
}

fn show_task(task: &Task, last_run: Option<&Results>, project: &Project) -> Outcome {
    let trials: Vec<_> =
        last_run.iter().flat_map(|it| it.rows()).filter(|it| it.task == task.name).collect();
    let document = json!({ "task": task, "digest": task.digest(), "trials": trials });
    project.print(&document, || {
        let trials = if trials.is_empty() { String::new() } else { view::results::trials(&trials) };
        view::task::text(task)
            + &view::results::section("Its trials in the last run that has it", &trials)
    })?;
    Ok(Exit::Done)
}
