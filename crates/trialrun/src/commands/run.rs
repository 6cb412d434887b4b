use std::num::{NonZeroU32, NonZeroU64};

use trialrun_core::{Error, Model, Settings};
use trialrun_engine::{Request, load_agents, load_tasks};
use trialrun_store::Store;

use crate::exit::Outcome;
use crate::flags::{self, JudgeFlags, PaceFlags, SandboxFlags};
use crate::project::Project;
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    /// A task, a folder of tasks, or builtin:NAME
    #[arg(value_name = "TASKS", required_unless_present = "path")]
    tasks: Vec<String>,

    /// The same as TASKS
    #[arg(short, long, value_name = "PATH")]
    path: Vec<String>,

    /// oracle, nop, another built-in name, or a folder with an agent.toml; repeatable
    #[arg(short, long, required = true)]
    agent: Vec<String>,

    /// For the agents that use one; repeatable
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    model: Vec<Model>,

    /// How often each agent attempts each task
    #[arg(short = 'k', long, visible_alias = "n-attempts", value_name = "N", default_value = "1")]
    attempts: NonZeroU32,

    /// The run's id [default: the time, in UTC]
    #[arg(long)]
    name: Option<String>,

    /// Fixes the order in which tasks are taken
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// Stop an agent after this many tokens in one trial
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    max_tokens: Option<NonZeroU64>,

    /// Stop an agent after this cost in one trial
    #[arg(long, value_name = "USD", value_parser = flags::dollars, help_heading = "Budgets")]
    max_cost: Option<f64>,

    /// Stop an agent after this many model calls in one trial
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    max_calls: Option<NonZeroU64>,

    /// Stop the whole run at this cost
    #[arg(long, value_name = "USD", value_parser = flags::dollars, help_heading = "Budgets")]
    budget: Option<f64>,

    /// With two agents, stop as soon as one is shown to be better
    #[arg(long)]
    until_decided: bool,

    #[command(flatten)]
    pace: PaceFlags,

    #[command(flatten)]
    sandbox: SandboxFlags,

    #[command(flatten)]
    judging: JudgeFlags,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let settings = Settings {
        max_tokens: args.max_tokens.map(u64::from),
        max_cost_usd: args.max_cost,
        max_calls: args.max_calls.map(u64::from),
        budget_usd: args.budget,
        until_decided: args.until_decided,
        ..flags::settings(project, &args.sandbox, &args.judging)?
    };
    let configured = project.config.model.as_deref().map(str::parse::<Model>).transpose()?;
    let models =
        if args.model.is_empty() { Vec::from_iter(configured) } else { args.model.clone() };
    let store = Store::create(project.store_folder())?;
    let (agents, mut warnings) = load_agents(&args.agent, &models, &store)?;
    if !args.model.is_empty() && agents.iter().all(|agent| agent.model.is_none()) {
        warnings.push(Error::new("none of these agents uses a model, so -m has no effect"));
    }
    let loaded = load_tasks(&[args.tasks, args.path].concat(), &store)?;
    view::warn(&[warnings, loaded.warnings].concat());
    let (name, attempts, seed) = (args.name, args.attempts.get(), args.seed);
    let request = Request { name, tasks: loaded.tasks, agents, attempts, seed, settings };
    let engine = project.engine(store, &args.sandbox)?;
    super::follow(&engine, project, |observer| {
        engine.run(request, args.pace.pace(project), observer)
    })
}
