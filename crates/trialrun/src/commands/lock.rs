use std::path::{Path, PathBuf};

use trialrun_core::{Context, Error, Model, Settings};
use trialrun_engine::rerun::{Lock, read_agents};
use trialrun_engine::{builtin_agents, load_tasks};
use trialrun_store::Store;

use super::run::flags::FilterFlags;
use super::run::remote::RegistryFlags;
use crate::exit::{Exit, Failure, Outcome};
use crate::flags::{self, JudgeFlags, SandboxFlags};
use crate::project::Project;
use crate::view::{self, progress::Progress};

#[derive(clap::Args)]
pub struct Args {
    /// A run, or tasks and agents [default: the last run]
    #[arg(value_name = "RUN|TASKS|AGENT")]
    subjects: Vec<String>,

    /// An agent to lock; repeatable
    #[arg(short, long)]
    agent: Vec<String>,

    /// For the agents that use one; repeatable
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    model: Vec<Model>,

    /// Write it here instead of printing it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    filters: FilterFlags,

    #[command(flatten)]
    sandbox: SandboxFlags,

    #[command(flatten)]
    registry: RegistryFlags,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let folder = args.output.as_deref().and_then(Path::parent).unwrap_or("".as_ref()).join(".");
    let folder =
        folder.canonicalize().context(format_args!("cannot write in {}", folder.display()))?;
    let lock = make(&args, project)?.relative_to(&folder);
    let text = serde_json::to_string_pretty(&lock).context("cannot write the lock")?;
    if let Some(path) = &args.output {
        view::file::write_text(path, &format!("{text}\n"))?;
        view::log(&format!("wrote {0}; `trialrun run --locked {0}` runs it", path.display()));
    }
    if args.output.is_none() || project.json {
        project.print(&lock, || text)?;
    }
    Ok(Exit::Done)
}

fn make(args: &Args, project: &Project) -> Result<Lock, Failure> {
    let builtins = builtin_agents()?;
    let is_agent = |name: &&String| {
        let path = Path::new(name);
        builtins.iter().any(|it| it.name == name.trim_start_matches("builtin:"))
            || path.ends_with("agent.toml")
            || path.join("agent.toml").is_file()
    };
    let is_run = |name: &String| {
        let is_stored = project.store().and_then(|store| store.has_run(name)).unwrap_or(false);
        is_stored
            || !(name.contains(['/', ':', '@']) || is_agent(&name) || Path::new(name).exists())
    };
    if args.agent.is_empty() && args.subjects.len() <= 1 && args.subjects.iter().all(is_run) {
        if !args.model.is_empty() || args.filters.filter() != Default::default() {
            return Err(Error::new("a run's lock is whole")
                .hint("leave out -m and the filters")
                .into());
        }
        let store = project.store()?;
        return Ok(Lock::of_run(store.run(args.subjects.first().map(String::as_str))?, &store)?);
    }
    let store = Store::create(project.store_folder())?;
    let (named, tasks): (Vec<_>, Vec<_>) =
        args.subjects.iter().cloned().partition(|it| is_agent(&it));
    let named: Vec<_> = named.into_iter().chain(args.agent.clone()).map(|it| (it, None)).collect();
    let named = super::run::pulled(&named, project)?;
    let given = flags::settings(project, &args.sandbox, &JudgeFlags::default())?;
    let (mut agents, models) = (Vec::new(), super::run::models(&args.model, project)?);
    let mut settings = Settings { image_aliases: given.image_aliases, ..Settings::default() };
    view::warn(&read_agents(&named, &models, &mut agents, &mut settings, &store)?);
    let tasks = args.registry.fetch(tasks, project)?;
    let tasks = super::run::select(&tasks, &[], &args.filters, |it| load_tasks(it, &store))?;
    let (engine, mut progress) = (project.engine(store, &args.sandbox)?, Progress::default());
    Ok(engine.lock(tasks, agents, settings, &mut |events| progress.show(events))?)
}
