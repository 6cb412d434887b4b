mod recipe;
mod text;

use std::io::IsTerminal;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use trialrun_analysis::Comparison;
use trialrun_core::{Agent, Env, Error, Event, Model, Program, Result, Settings, Task, TrialId};
use trialrun_engine::{load_agents, load_tasks};
use trialrun_lab::Lab;
use trialrun_lab::improve::Job;
use trialrun_lab::search::{Budget, Rules, Strategy};
use trialrun_store::Store;

use super::run::flags::{BudgetFlags, FilterFlags, asked_provider};
use super::run::{models, select};
use crate::exit::{Exit, Failure, Outcome};
use crate::flags::{self, JudgeFlags, PaceFlags, SandboxFlags};
use crate::project::Project;
use crate::view::progress::Progress;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    other: Option<Other>,

    /// A built-in name, or a folder with an agent.toml
    #[arg(required = true)]
    agent: Option<String>,

    /// The tasks, named as for `run`; repeatable
    #[arg(long, value_name = "TASKS", required = true)]
    on: Vec<String>,

    /// The agent's model
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    model: Option<Model>,

    /// The most trials that may be run in all
    #[arg(long, value_name = "N", required_unless_present = "budget")]
    trials: Option<NonZeroUsize>,

    /// The most changes that may be proposed
    #[arg(long, value_name = "N", default_value = "50")]
    candidates: NonZeroUsize,

    /// How the parent of each change is chosen
    #[arg(long, default_value = "climb")]
    strategy: Way,

    /// The model that proposes changes, or that the proposing agent calls [default: the agent's]
    #[arg(long, value_name = "PROVIDER/MODEL")]
    proposer_model: Option<Model>,

    /// An agent that proposes changes, in a sandbox
    #[arg(long, value_name = "AGENT")]
    proposer: Option<String>,

    /// The same for a shell command
    #[arg(long, value_name = "COMMAND", conflicts_with = "proposer")]
    proposer_command: Option<String>,

    /// Fixes how the tasks are split
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// Where the search is kept. The same command goes on from what is there.
    #[arg(short, long, value_name = "FOLDER", default_value = "improved")]
    out: PathBuf,

    #[command(flatten)]
    filters: FilterFlags,

    #[command(flatten)]
    shared: Shared,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Way {
    /// Change the best agent so far
    Climb,
    /// Also change the best of each way of working
    Archive,
}

#[derive(clap::Subcommand)]
enum Other {
    /// From prose to drafted tasks, evidence, your decision, and a comparison
    Recipe(Box<recipe::Args>),
    /// Write out an agent as it changed itself in a journey, and compare it with its baseline
    Capture(Box<CaptureArgs>),
}

#[derive(clap::Args)]
struct CaptureArgs {
    /// RUN/NUMBER
    trial: TrialId,

    /// The candidate's folder
    #[arg(short, long, value_name = "FOLDER", default_value = "captured")]
    out: PathBuf,

    /// Compare it with its baseline on these tasks; repeatable
    #[arg(long, value_name = "TASKS")]
    on: Vec<String>,

    /// How often each agent attempts each task
    #[arg(short = 'k', long, value_name = "N", default_value = "1", requires = "on")]
    attempts: NonZeroU32,

    #[command(flatten)]
    filters: FilterFlags,

    #[command(flatten)]
    shared: Shared,
}

#[derive(clap::Args)]
struct Shared {
    #[command(flatten)]
    budgets: BudgetFlags,

    #[command(flatten)]
    pace: PaceFlags,

    #[command(flatten)]
    sandbox: SandboxFlags,

    #[command(flatten)]
    judging: JudgeFlags,
}

impl Shared {
    fn in_lab<T>(
        &self,
        store: Store,
        project: &Project,
        work: impl FnOnce(&mut Lab) -> Result<T>,
    ) -> Result<T, Failure> {
        let given = flags::settings(project, &self.sandbox, &self.judging)?;
        let sandbox = asked_provider(&self.sandbox, project);
        let settings = self.budgets.over(Settings { sandbox, ..given });
        let (engine, mut progress) = (project.engine(store, &self.sandbox)?, Progress::default());
        let (has_bar, pace) = (std::io::stderr().is_terminal(), self.pace.pace(project));
        let mut observer = |events: &[Event]| {
            for event in events {
                match event {
                    // A line for each of thousands of trials would bury the rest.
                    Event::Judged { verdict, .. } if !has_bar && verdict.fault.is_none() => {
                        continue;
                    }
                    Event::Began { .. } => progress = Progress::default(),
                    _ => {}
                }
                progress.show(std::slice::from_ref(event));
            }
        };
        let worked = work(&mut Lab { engine: &engine, settings, pace, observer: &mut observer });
        let exit = match progress.has_begun() {
            _ if engine.is_cancelled() => Exit::Interrupted,
            true => Exit::Incomplete,
            false => Exit::BadInput,
        };
        worked.map_err(|error| Failure { errors: vec![error], exit })
    }
}

pub fn run(args: Args, project: &Project) -> Outcome {
    match args.other {
        Some(Other::Recipe(args)) => return recipe::run(*args, project),
        Some(Other::Capture(args)) => return capture(*args, project),
        None => {}
    }
    let store = Store::create(project.store_folder())?;
    let model = models(args.model.as_slice(), project)?.pop();
    let rules = Rules {
        budget: Budget { usd: args.shared.budgets.budget, trials: args.trials.map(usize::from) },
        strategy: match args.strategy {
            Way::Climb => Strategy::Climb,
            Way::Archive => Strategy::Archive,
        },
        max_candidates: args.candidates.get(),
        seed: args.seed,
    };
    let (tasks, proposer) =
        (tasks(&args.on, &args.filters, &store)?, proposer(&args, &model, &store)?);
    let job =
        Job { agent: args.agent.unwrap_or_default(), model, tasks, proposer, rules, out: args.out };
    let report = args.shared.in_lab(store, project, |lab| lab.improve(&job))?;
    project.print(&report, || text::search(&report, &job.out))?;
    Ok(Exit::Done)
}

fn tasks(on: &[String], filters: &FilterFlags, store: &Store) -> Result<Vec<Task>, Vec<Error>> {
    select(on, &[], filters, |sources| load_tasks(sources, store))
}

fn proposer(args: &Args, agents_model: &Option<Model>, store: &Store) -> Result<Agent> {
    let model = args.proposer_model.clone().or(agents_model.clone());
    if let Some(command) = args.proposer_command.clone() {
        let program = Program::Command { command, files: None, env: Env::new() };
        return Ok(Agent { model, ..Agent::new("proposer", program) });
    }
    if args.proposer.is_none() && model.is_none() {
        return Err(Error::new("there is nothing to propose changes")
            .hint("give --proposer-model PROVIDER/MODEL, --proposer AGENT or --proposer-command"));
    }
    let name = args.proposer.clone().unwrap_or("builtin:direct".into());
    Ok(load_agents(&[name], model.as_slice(), store)?.0.remove(0))
}

fn capture(args: CaptureArgs, project: &Project) -> Outcome {
    let store = project.store()?;
    let tasks =
        (!args.on.is_empty()).then(|| tasks(&args.on, &args.filters, &store)).transpose()?;
    let work = |lab: &mut Lab| lab.capture(&args.trial, &args.out, tasks, args.attempts.get());
    let captured = args.shared.in_lab(store, project, work)?;
    project.print(&captured, || text::captured(&captured))?;
    Ok(exit_after(captured.comparison.as_ref()))
}

fn exit_after(comparison: Option<&Comparison>) -> Exit {
    match comparison.is_some_and(|it| it.a.missing + it.b.missing > 0) {
        true => Exit::Incomplete,
        false => Exit::Done,
    }
}
