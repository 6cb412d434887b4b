use std::cell::RefCell;
use std::path::{Path, PathBuf};

use serde_json::json;
use trialrun_analysis::trace::Conduct;
use trialrun_analysis::{Brief, Results, Shared, Story, Trajectory};
use trialrun_core::{Context, Error, History, LockedTask, Result, Run, Task, TrialId};
use trialrun_engine::dataset::{Access, DatasetId, Named, Use, peek_tasks, stand_in};
use trialrun_engine::keep::check_imported_agents;
use trialrun_engine::{
    HELD_OUT, Unpacked, open_story, unpack_artifacts, unpack_attachments, veil_held_out,
    veiled_trials,
};
use trialrun_store::{Running, Store};

use crate::exit::{Exit, Outcome};
use crate::flags::SandboxFlags;
use crate::project::Project;
use crate::view::rows::Rows;
use crate::view::{self, Table};

#[derive(clap::Args)]
pub struct Args {
    /// A run, a trial (RUN/NUMBER), a task's folder, NAME@VERSION[/TASK], a template, or the name
    /// of a task that has been run
    id: Option<String>,

    /// Print a trial's logs and changes whole
    #[arg(long)]
    full: bool,

    /// Show what is held out too; this is logged
    #[arg(long)]
    reveal: bool,

    /// Open a shell in a copy of what the trial's agent left
    #[arg(long, requires = "id", conflicts_with = "full")]
    shell: bool,

    /// Unpack the files that the trial's task collected into DIR/SERVICE, and the judge's into DIR/judge
    #[arg(long, value_name = "DIR", requires = "id", conflicts_with_all = ["full", "shell"])]
    artifacts: Option<PathBuf>,

    #[command(flatten)]
    sandbox: SandboxFlags,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let Some(id) = &args.id else { return show_run(&project.store()?, &args, project) };
    if args.shell {
        return shell(&id.parse()?, &args, project);
    }
    if let Some(folder) = &args.artifacts {
        return artifacts(&id.parse()?, folder, &args, project);
    }
    let store = super::list::store_if_any(project)?;
    if let Some(store) = &store {
        if store.has_run(id)? {
            return show_run(store, &args, project);
        }
        if let Ok(trial) = id.parse::<TrialId>()
            && store.has_run(&trial.run)?
        {
            return show_trial(store, &trial, &args, project);
        }
    }
    if trialrun_templates::is_template(id) {
        return super::templates::show(id, &args.sandbox, project);
    }
    let is_dataset = id.split('/').next().is_some_and(|it| it.parse::<DatasetId>().is_ok());
    if is_dataset || id.starts_with("builtin:") || trialrun_formats::source_exists(id) {
        let loaded = peek_tasks(std::slice::from_ref(id), store.as_ref())?;
        view::warn(&loaded.warnings);
        return match &loaded.tasks[..] {
            [task] => show_task(task, task.is_held_out(), None, &args, project),
            tasks => super::list::tasks(tasks, project),
        };
    }
    if let Some(store) = &store {
        for name in store.run_names()?.iter().rev() {
            let run = store.run(Some(name))?;
            if let Some(task) = run.tasks.iter().position(|task| task.name == *id) {
                let rows = Rows::new(&run, veiled_trials(store, &run, run.slots_of(task)));
                let (locked, running) = (&run.tasks[task], running(store, &run)?);
                let trials = Some((rows, running));
                return show_task(&locked.load(store)?, locked.held_out, trials, &args, project);
            }
        }
    }
    Err(Error::new(format!("there is no run, trial or task `{id}`"))
        .hint("`trialrun list runs` and `trialrun list trials` show what there is")
        .into())
}

fn show_run(store: &Store, args: &Args, project: &Project) -> Outcome {
    let run = store.run(args.id.as_deref())?;
    let revealed = run.tasks.iter().filter(|it| it.held_out && args.reveal);
    Use::new(Access::Show, &run.id, revealed.map(Named::from).collect()).log(store)?;
    print_run(store, run, args.reveal, project)?;
    Ok(Exit::Done)
}

/// Gives the results that it printed.
pub fn print_run(store: &Store, run: Run, is_revealed: bool, project: &Project) -> Result<Results> {
    let running = running(store, &run)?;
    let prepare = |task: &LockedTask, history: &mut History| {
        if !is_revealed {
            veil_held_out(task, history);
        }
    };
    if !project.json {
        let results = Results::read(store, run, prepare)?;
        return view::print(&view::results::text(&results, &running)).map(|()| results);
    }
    let results =
        RefCell::new(Results { run: run.clone(), trials: Vec::with_capacity(run.size()) });
    let mut shared = Shared::default();
    let mut trials = store.trials(&run.id, run.slots_from(1)).map(|trial| {
        let (slot, mut history) = trial?;
        prepare(&run.tasks[slot.task], &mut history);
        results.borrow_mut().trials.push((slot, Brief::of(&history, &mut shared)));
        Ok((slot, history))
    });
    let rows = Rows::new(&run, trials.by_ref());
    view::print_json(&view::results::Document { rows, results: &results, running: &running })?;
    // The exit code is of them all, even if the reader has seen enough.
    trials.try_for_each(|it| it.map(drop))?;
    Ok(results.replace(Results { run: run.clone(), trials: Vec::new() }))
}

/// The trials under way.
pub fn running(store: &Store, run: &Run) -> Result<Running> {
    Ok(store.running(&run.id)?.unwrap_or_default())
}

fn show_trial(store: &Store, trial: &TrialId, args: &Args, project: &Project) -> Outcome {
    let story = open_story(store, trial, args.reveal)?;
    let since = running(store, &story.run)?.get(&trial.number).copied();
    let conduct = conduct(store, &story, args.reveal, project)?;
    let text = || view::story::text(&story, conduct.as_ref(), since, args.full);
    project.print(&view::story::document(&story, conduct.as_ref(), since), text)?;
    Ok(Exit::Done)
}

/// That of a held-out trial needs a reviewer's clearance, as well as to be revealed.
pub fn conduct(
    store: &Store,
    story: &Story,
    is_revealed: bool,
    project: &Project,
) -> Result<Option<Conduct>> {
    if story.run.tasks[story.slot.task].held_out {
        let name = super::review::Who::default().name(project).unwrap_or_default();
        if !(is_revealed && store.reviewer(&name)?.clearance) {
            return Ok(None);
        }
    }
    // The rest of the story is told even if the recording cannot be read.
    let trajectory = Trajectory::kept(store, story.history.tries.last());
    let trajectory = trajectory.map_err(|it| view::warn(&[it])).unwrap_or_default();
    Ok(Conduct::of(&trajectory, &story.history))
}

fn shell(trial: &TrialId, args: &Args, project: &Project) -> Outcome {
    let store = project.store()?;
    let run = store.run(Some(&trial.run))?;
    let slot = run.slot(trial.number)?;
    let allowed = [&project.config.allow_env[..], &args.sandbox.allow_env].concat();
    check_imported_agents(&store, &run.id, &run.agents[slot.agent..=slot.agent], &allowed)?;
    admit(&run.tasks[slot.task], Access::Shell, trial, args, &store)?;
    super::shell::run(trial, &args.sandbox, project)
}

fn artifacts(trial: &TrialId, folder: &Path, args: &Args, project: &Project) -> Outcome {
    let store = project.store()?;
    let run = store.run(Some(&trial.run))?;
    admit(&run.tasks[run.slot(trial.number)?.task], Access::Export, trial, args, &store)?;
    let mut history = store.history(&trial.run, trial.number)?;
    let last = history.tries.pop().unwrap_or_default();
    let attachments = history.verdicts.pop().unwrap_or_default().attachments;
    if last.artifacts.is_empty() && attachments.is_empty() {
        let error = Error::new(format!("trial {trial} has no artifacts"));
        let hint = "`artifacts` in task.toml says what is collected; --shell opens all its files";
        return Err(error.hint(hint).into());
    }
    let mut unpacked = unpack_artifacts(&last.artifacts, folder, &store)?;
    if !attachments.is_empty() {
        unpacked.push(unpack_attachments(&attachments, folder, &store)?);
    }
    let describe = |Unpacked { folder, files, left_out, .. }: &Unpacked| {
        let mut line = format!("Wrote {} to {folder}", view::count(*files, "file"));
        if !left_out.is_empty() {
            line += &format!("; left out, as not plain files: {}", view::some_of(left_out));
        }
        view::one_line(&line) + "\n"
    };
    project.print(&json!({ "artifacts": unpacked }), || unpacked.iter().map(describe).collect())?;
    Ok(Exit::Done)
}

/// The files of a held-out task's trial need `--reveal`, and their use is logged.
fn admit(
    task: &LockedTask,
    access: Access,
    trial: &TrialId,
    args: &Args,
    store: &Store,
) -> Result<()> {
    if task.held_out && !args.reveal {
        let error = Error::new(format!("task `{}` is held out", task.name));
        return Err(error.hint("--reveal gives its files all the same, and is logged"));
    }
    Use::new(access, &trial.to_string(), Vec::from_iter(task.held_out.then(|| task.into())))
        .log(store)
}

fn show_task(
    task: &Task,
    held_out: bool,
    last_run: Option<(Rows, Running)>,
    args: &Args,
    project: &Project,
) -> Outcome {
    if held_out && args.reveal {
        let store = Store::create(project.store_folder())?;
        Use::new(Access::Show, &task.name, vec![task.into()]).log(&store)?;
    }
    let veiled =
        (held_out && !args.reveal).then(|| Task { instruction: HELD_OUT.into(), ..stand_in(task) });
    let shown = veiled.as_ref().unwrap_or(task);
    if project.json {
        let trials = last_run.map_or(Ok(json!([])), |it| serde_json::to_value(it.0));
        let trials = trials.context("cannot list its trials")?;
        view::print_json(&json!({ "task": shown, "digest": task.digest(), "trials": trials }))?;
    } else {
        let trials = last_run.map(|(rows, running)| rows.table(&running)).transpose()?;
        let trials = String::from_iter(trials.iter().flat_map(Table::lines).map(|it| it + "\n"));
        let trials = view::results::section("Its trials in the last run that has it", &trials);
        view::print(&(view::task::text(task, shown) + &trials))?;
    }
    Ok(Exit::Done)
}
