mod file;
pub(super) mod flags;
mod locked;
mod packages;
mod preview;
pub(super) mod remote;
mod via;

use std::collections::HashSet;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use trialrun_core::{Blobs, Error, Model, Settings, Task};
use trialrun_engine::dataset::peek_tasks;
use trialrun_engine::rerun::{Baseline, Grounds, Unkept, read_agents, tidy};
use trialrun_engine::{Request, load_tasks};
use trialrun_formats::Loaded;
use trialrun_formats::experiment::Filter;
use trialrun_store::Store;

use self::flags::{BudgetFlags, FilterFlags, asked_provider};
pub use self::packages::pulled;
use super::cluster::ClusterFlags;
use crate::exit::{Exit, Failure, Outcome};
use crate::flags::{JudgeFlags, PaceFlags, SandboxFlags};
use crate::project::Project;
use crate::view::{self, progress::Progress};

#[derive(clap::Args)]
pub struct Args {
    /// A task, a folder of tasks, builtin:NAME, a dataset NAME@VERSION, a git URL[#REF[:FOLDER]],
    /// or an experiment file
    #[arg(value_name = "TASKS")]
    tasks: Vec<String>,

    /// The same as TASKS
    #[arg(short, long, value_name = "PATH", short_alias = 'd', alias = "dataset")]
    path: Vec<String>,

    /// An experiment in TOML, YAML or JSON, or Harbor's job config; flags win over it
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// oracle, nop, another built-in name, or a folder with an agent.toml; repeatable
    #[arg(short, long)]
    agent: Vec<String>,

    /// For the agents that use one; repeatable
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    model: Vec<Model>,

    /// How often each agent attempts each task [default: what the tasks ask for, or 1]
    #[arg(short = 'k', long, visible_alias = "n-attempts", value_name = "N")]
    attempts: Option<NonZeroU32>,

    /// The run's id [default: the time, in UTC]
    #[arg(long, alias = "job-name")]
    name: Option<String>,

    /// Fixes the order in which tasks are taken [default: 0]
    #[arg(long)]
    seed: Option<u64>,

    /// Run exactly what this lock names; repeatable for locks of tasks and of agents
    #[arg(long, value_name = "FILE|RUN")]
    locked: Vec<String>,

    /// Reuse this stored agent's trials instead of paying for them again
    #[arg(long, value_name = "RUN[:AGENT]")]
    baseline: Option<String>,

    /// With two agents, stop as soon as one is shown to be better
    #[arg(long)]
    until_decided: bool,

    /// Show the plan, what blocks it, its cost and the smallest difference that it could detect
    #[arg(long)]
    dry_run: bool,

    /// A dry run that first measures the cost, with one real attempt at N of the tasks
    #[arg(long, value_name = "N", conflicts_with = "detach")]
    pilot: Option<NonZeroUsize>,

    /// Hand the job to an installed Harbor, and import what it reports
    #[arg(long, value_name = "harbor:BACKEND", value_parser = via::backend, conflicts_with_all = ["cluster", "bucket", "detach"])]
    via: Option<String>,

    #[command(flatten)]
    registry: remote::RegistryFlags,

    #[command(flatten)]
    filters: FilterFlags,

    #[command(flatten)]
    budgets: BudgetFlags,

    #[command(flatten)]
    pace: PaceFlags,

    #[command(flatten)]
    sandbox: SandboxFlags,

    #[command(flatten)]
    judging: JudgeFlags,

    #[command(flatten)]
    cluster: ClusterFlags,

    /// Tasks that an experiment gives filters of their own.
    #[arg(skip)]
    sets: Vec<(Vec<String>, Filter)>,

    /// Every agent, with the model that an experiment gives it.
    #[arg(skip)]
    paired: Vec<(String, Option<Model>)>,
}

impl Args {
    fn keeps_nothing(&self) -> bool {
        self.dry_run && self.pilot.is_none()
    }
}

pub fn run(mut args: Args, project: &Project) -> Outcome {
    args.tasks.append(&mut args.path);
    file::merge(&mut args)?;
    args.paired.extend(args.agent.iter().map(|it| (it.clone(), None)));
    if args.locked.is_empty() {
        require(!(args.tasks.is_empty() && args.sets.is_empty()), !args.paired.is_empty())?;
    }
    let sets = args.sets.iter_mut().map(|it| &mut it.0);
    args.registry.fetch_all([&mut args.tasks].into_iter().chain(sets).collect(), project)?;
    if let Some(backend) = &args.via {
        return via::run(backend, &args, project);
    }
    let cluster = args.cluster.connect(project, None)?;
    let (mut store, _scratch) = match args.keeps_nothing() {
        true if !Store::exists(project.store_folder()) => {
            project.scratch_store().map(|(store, folder)| (store, Some(folder)))?
        }
        _ => (Store::create(project.store_folder())?, None),
    };
    tidy(&mut store)?;
    let (request, grounds) = request(&args, project, &store)?;
    let engine = project.engine_on(cluster, store, &args.sandbox)?;
    let pace = args.pace.pace_on(&engine, project);
    if !args.dry_run && args.pilot.is_none() {
        return super::follow(&engine, project, |it| engine.run_on(request, &grounds, pace, it));
    }
    let look = || engine.preview(request.clone(), &grounds, &mut |_| {});
    let mut preview = look()?;
    if let Some(size) = args.pilot.filter(|_| preview.blockers.is_empty()) {
        let mut progress = Progress::default();
        engine.pilot(&request, size.get(), pace, &mut |events| progress.show(events))?;
        drop(progress);
        preview = look()?;
    }
    project.print(&preview, || preview::text(&preview))?;
    preview.blockers.iter().take(50).for_each(|it| view::log(&view::problem("error", it)));
    Ok(match preview.blockers.is_empty() {
        _ if engine.is_cancelled() => Exit::Interrupted,
        true => Exit::Done,
        false => Exit::BadInput,
    })
}

fn require(has_tasks: bool, has_agents: bool) -> Result<(), Vec<Error>> {
    let needs = [
        (has_tasks, "there are no tasks to run", "name some, such as builtin:smoke"),
        (has_agents, "there is no agent to run", "give -a AGENT, such as -a oracle"),
    ];
    let missing = needs.iter().filter(|it| !it.0).map(|it| Error::new(it.1).hint(it.2));
    Some(missing.collect::<Vec<_>>()).filter(|it| !it.is_empty()).map_or(Ok(()), Err)
}

fn request(args: &Args, project: &Project, store: &Store) -> Result<(Request, Grounds), Failure> {
    let given = crate::flags::settings(project, &args.sandbox, &args.judging)?;
    let (until_decided, sandbox) = (args.until_decided, asked_provider(&args.sandbox, project));
    let given = args.budgets.over(Settings { until_decided, sandbox, ..given });
    let mut request = Request {
        name: args.name.clone(),
        tasks: Vec::new(),
        agents: Vec::new(),
        attempts: 1,
        each: Vec::new(),
        seed: args.seed.unwrap_or(0),
        settings: given.clone(),
    };
    let (mut grounds, mut attempts) = (Grounds::default(), args.attempts.map(u32::from));
    if let Some(lock) = locked::read(&args.locked, &given, store)? {
        request.settings = locked::settings(&lock, args, given)?;
        request.tasks = lock.gather(store)?;
        attempts = lock.attempts.or(attempts);
        request.each = lock.each;
        request.seed = lock.seed.unwrap_or(request.seed);
        (request.agents, grounds.agents) = (lock.agents.clone(), lock.agents);
        grounds.tasks = lock.tasks.into_iter().map(|it| it.locked).collect();
    }
    let mut errors = Vec::new();
    let Request { agents, settings, .. } = &mut request;
    let models = models(&args.model, project)?;
    let blobs: &dyn Blobs = if args.keeps_nothing() { &Unkept } else { store };
    match read_agents(&pulled(&args.paired, project)?, &models, agents, settings, blobs) {
        Ok(warnings) => view::warn(&warnings),
        Err(error) => errors.push(error),
    }
    if errors.is_empty() && !args.model.is_empty() && agents.iter().all(|it| it.model.is_none()) {
        view::warn(&[Error::new("none of these agents uses a model, so -m has no effect")]);
    }
    let load = |sources: &[String]| match args.keeps_nothing() {
        true => peek_tasks(sources, Some(store)),
        false => load_tasks(sources, store),
    };
    match select(&args.tasks, &args.sets, &args.filters, load) {
        Ok(tasks) => request.tasks.extend(tasks),
        Err(more) => errors.extend(more),
    }
    let baseline = args.baseline.as_ref().map(|it| Baseline::load(store, it));
    grounds.baseline = baseline.and_then(|it| it.map_err(|error| errors.push(error)).ok());
    if !errors.is_empty() {
        return Err(errors.into());
    }
    require(!request.tasks.is_empty(), !request.agents.is_empty())?;
    if grounds.tasks.is_empty() {
        view::warn(request.leave_out_unreviewable().as_slice());
    }
    match attempts {
        Some(attempts) => request.attempts = attempts,
        None => request.take_default_attempts(),
    }
    Ok((request, grounds))
}

/// Those given, or else the configured one.
pub(super) fn models(given: &[Model], project: &Project) -> Result<Vec<Model>, Error> {
    let configured = project.config.model.as_deref().map(str::parse::<Model>).transpose()?;
    Ok(if given.is_empty() { Vec::from_iter(configured) } else { given.to_vec() })
}

pub(super) fn select(
    sources: &[String],
    sets: &[(Vec<String>, Filter)],
    filters: &FilterFlags,
    load: impl Fn(&[String]) -> Result<Loaded, Vec<Error>>,
) -> Result<Vec<Task>, Vec<Error>> {
    let load = |sources: &[String]| {
        load(sources).inspect(|it| view::warn(&it.warnings)).map(|it| it.tasks)
    };
    let mut tasks = load(&filters.filter().narrow(sources))?;
    for (sources, filter) in sets {
        tasks.extend(filter.apply(load(&filter.narrow(sources))?).map_err(|it| vec![it])?);
    }
    let (mut seen, mut names) = (HashSet::new(), HashSet::new());
    tasks.retain(|it| seen.insert((it.name.clone(), it.source.clone())));
    if let Some(second) = tasks.iter().find(|it| !names.insert(&it.name)) {
        let error = Error::new(format!("two tasks are named `{}`", second.name));
        return Err(vec![error.at(&second.source, None).hint("leave one of them out")]);
    }
    filters.filter().apply(tasks).map_err(|it| vec![it])
}
