use std::num::NonZeroU32;

use trialrun_core::{Model, Settings};
use trialrun_engine::load_tasks;
use trialrun_engine::remote::Submission;
use trialrun_engine::rerun::{Baseline, Changes, tidy};

use super::cluster::{ClusterFlags, open_submission};
use super::run::flags::{BudgetFlags, FilterFlags, asked_provider, flagged_mounts};
use crate::exit::{Exit, Failure, Outcome};
use crate::flags::{self, JudgeFlags, PaceFlags, SandboxFlags};
use crate::project::Project;
use crate::view::progress::Progress;

#[derive(clap::Args)]
pub struct Args {
    /// The run to finish or extend
    run: String,

    /// Tasks to add; those that the run has are kept as they are
    #[arg(value_name = "TASKS")]
    tasks: Vec<String>,

    /// The same as TASKS
    #[arg(short, long, value_name = "PATH")]
    path: Vec<String>,

    /// How many attempts each agent is to have made at each task, in all
    #[arg(short = 'k', long, visible_alias = "n-attempts", value_name = "N")]
    attempts: Option<NonZeroU32>,

    /// Refused unless it is what the run has; repeatable
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    model: Vec<Model>,

    /// Go on with the stored copies of tasks, agents and images, even if their sources have changed
    #[arg(long)]
    locked: bool,

    /// Run only the trials that ended in a fault, and leave the pending ones
    #[arg(long, conflicts_with_all = ["tasks", "path", "attempts", "baseline"])]
    faults_only: bool,

    /// Reuse this stored agent's trials instead of paying for them again
    #[arg(long, value_name = "RUN[:AGENT]")]
    baseline: Option<String>,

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
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let mut store = project.store()?;
    tidy(&mut store)?;
    let sources = [args.tasks, args.path].concat();
    if sources.is_empty() && args.filters.filter() != Default::default() {
        let error =
            trialrun_core::Error::new("filters choose among the tasks to add, and none is named");
        return Err(error.hint("name them after the run, or leave the filters out").into());
    }
    let configured = flags::settings(project, &args.sandbox, &args.judging)?;
    // The run has its own copy of what the config files said; only flags can contradict it.
    let given = Settings {
        allow_env: args.sandbox.allow_env.clone(),
        allow_hosts: args.sandbox.allow_host.clone(),
        mounts: flagged_mounts(&args.sandbox, &configured).to_vec(),
        sandbox: asked_provider(&args.sandbox, project),
        judge_model: args.judging.judge_model.clone(),
        ..configured
    };
    let changes = Changes {
        tasks: super::run::select(&sources, &[], &args.filters, |it| load_tasks(it, &store))?,
        attempts: args.attempts.map(u32::from),
        models: args.model,
        settings: args.budgets.over(given),
        baseline: args.baseline.map(|it| Baseline::load(&store, &it)).transpose()?,
        locked: args.locked,
        faults_only: args.faults_only,
    };
    let submission = Submission::of(&store, &store.run(Some(&args.run))?)?;
    let cluster = args.cluster.connect(project, submission.as_ref())?;
    let mut engine = project.engine_on(cluster, store, &args.sandbox)?;
    if let Some(submission) = &submission {
        let only_collects = args.cluster.detach && !submission.is_collected;
        let mut progress = Progress::default();
        let collected = engine.collect(&args.run, &mut |events| progress.show(events));
        drop(progress);
        collected.map_err(|error| Failure { errors: vec![error], exit: Exit::Incomplete })?;
        let Changes { tasks, attempts, settings, .. } = &changes;
        let extends = !tasks.is_empty() || attempts.is_some() || settings.budget_usd.is_some();
        if engine.is_cancelled()
            || (!extends && (only_collects || open_submission(&engine.store, &args.run)?.is_some()))
        {
            return super::follow(&engine, project, |_| Ok(args.run));
        }
    }
    if args.cluster.local {
        engine = engine.on_cluster(None);
    }
    super::follow(&engine, project, |observer| {
        engine
            .resume(&args.run, changes, args.pace.pace_on(&engine, project), observer)
            .map(|()| args.run)
    })
}
