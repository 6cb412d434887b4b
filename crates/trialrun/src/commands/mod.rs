//! One file for each command.

mod cancel;
mod check;
mod cluster;
mod compare;
mod completions;
mod config;
mod convert;
mod dataset;
mod doctor;
mod export;
mod freeze;
mod gc;
mod generate;
mod image;
mod import;
mod improve;
mod init;
mod init_agent;
mod init_task;
mod list;
mod lock;
mod manual;
mod prime;
mod regrade;
mod replay;
mod report;
mod resume;
mod review;
mod run;
mod schema;
mod shell;
mod show;
mod skills;
mod templates;
mod traces;
mod tui;
mod web;
mod worker;
mod world;

use clap::Subcommand;
use trialrun_core::Result;
use trialrun_engine::{Engine, Observer};

use crate::exit::{Exit, Failure, Outcome};
use crate::project::Project;
use crate::view::progress::Progress;

#[derive(Subcommand)]
pub enum Command {
    /// Run agents on tasks
    Run(Box<run::Args>),
    /// Show a run (the last by default), a trial or a task
    Show(show::Args),
    /// List tasks, agents, runs, trials, or the uses of held-out tasks
    #[command(subcommand)]
    List(list::Args),
    /// Grade a run's stored submissions again, with each judge as it now stands
    Regrade(regrade::Args),
    /// Judge trials yourself, rule on suspects, and see how far reviewers agree
    Review(review::Args),
    /// Browse runs, review trials and compare agents in the terminal
    Tui(tui::Args),
    /// Open the workbench in a browser
    Web(web::Args),
    /// Is this task fit to measure with?
    Check(Box<check::Args>),
    /// Say whether one agent or run is better than another
    Compare(Box<compare::Args>),
    /// Why does an agent fail? Errors, loops and checks, and a model's labels and reviews
    Traces(Box<traces::Args>),
    /// Search for a better prompt, skills and memory, and prove the gain on held-out tasks
    Improve(Box<improve::Args>),
    /// Summaries, leaderboards and charts of runs
    Report(Box<report::Args>),
    /// Run what is pending or faulted, or extend a run
    Resume(Box<resume::Args>),
    /// Stop a run that another process, or a cluster, is writing
    Cancel(Box<cancel::Args>),
    /// Run the trials of runs that are sent to a cluster
    Worker(Box<worker::Args>),
    /// Run a trial again against its recorded answers
    Replay(Box<replay::Args>),
    /// Print the lock of a run, a task or an agent
    Lock(Box<lock::Args>),
    /// Write results out, or tasks as an environment to train on
    Export(Box<export::Args>),
    /// Read a run archive, a Harbor job or the samples of verifiers into the store
    Import(Box<import::Args>),
    /// Evaluate an exported environment with Prime Intellect's tools
    #[command(subcommand)]
    Prime(Box<prime::Args>),
    /// Write tasks of any format in the native one
    Convert(Box<convert::Args>),
    /// Make tasks from templates, or from a repository's history
    Generate(Box<generate::Args>),
    /// Play, make, read and fork tasks in which an agent operates a system over time
    #[command(subcommand)]
    World(Box<world::Args>),
    /// Frozen sets of tasks
    Dataset(Box<dataset::Args>),
    /// Fix an agent as it is, so that it may run on held-out tasks
    Freeze(Box<freeze::Args>),
    /// Free space that no kept record needs
    Gc(Box<gc::Args>),
    /// Print the JSON schema of experiment files
    Schema(Box<schema::Args>),
    /// Import, pull, build, export, push, list and remove images
    #[command(subcommand)]
    Image(image::Args),
    /// Set up a project in this folder, or write a task or an agent
    Init(init::Args),
    /// Find, add, list, update and remove skills, pinned by digest
    #[command(subcommand)]
    Skills(skills::Args),
    /// View and change settings
    #[command(subcommand)]
    Config(config::Args),
    /// Check that this machine can run trials
    Doctor(doctor::Args),
    /// Print a script that completes these commands in a shell
    Completions(completions::Args),
    /// Print the reference of every command, in Markdown
    Manual(manual::Args),
}

impl Command {
    pub fn run(self, project: &Project) -> Outcome {
        match self {
            Self::Run(args) => run::run(*args, project),
            Self::Show(args) => show::run(args, project),
            Self::List(args) => list::run(args, project),
            Self::Regrade(args) => regrade::run(args, project),
            Self::Review(args) => review::run(args, project),
            Self::Tui(args) => tui::run(args, project),
            Self::Web(args) => web::run(args, project),
            Self::Check(args) => check::run(*args, project),
            Self::Compare(args) => compare::run(*args, project),
            Self::Traces(args) => traces::run(*args, project),
            Self::Improve(args) => improve::run(*args, project),
            Self::Report(args) => report::run(*args, project),
            Self::Resume(args) => resume::run(*args, project),
            Self::Cancel(args) => cancel::run(*args, project),
            Self::Worker(args) => worker::run(*args, project),
            Self::Replay(args) => replay::run(*args, project),
            Self::Lock(args) => lock::run(*args, project),
            Self::Export(args) => export::run(*args, project),
            Self::Import(args) => import::run(*args, project),
            Self::Prime(args) => prime::run(*args, project),
            Self::Convert(args) => convert::run(*args, project),
            Self::Generate(args) => generate::run(*args, project),
            Self::World(args) => world::run(*args, project),
            Self::Dataset(args) => dataset::run(*args, project),
            Self::Freeze(args) => freeze::run(*args, project),
            Self::Gc(args) => gc::run(*args, project),
            Self::Schema(args) => schema::run(*args, project),
            Self::Image(args) => image::run(args, project),
            Self::Init(args) => init::run(args, project),
            Self::Skills(args) => skills::run(args, project),
            Self::Config(args) => config::run(args, project),
            Self::Doctor(args) => doctor::run(args, project),
            Self::Completions(args) => completions::run(args, project),
            Self::Manual(args) => manual::run(args, project),
        }
    }
}

/// Shows the progress of `work`, which gives a run's id, and then that run's results.
fn follow(
    engine: &Engine,
    project: &Project,
    work: impl FnOnce(Observer) -> Result<String>,
) -> Outcome {
    let mut progress = Progress::default();
    let worked = work(&mut |events| progress.show(events));
    let on_failure = if progress.has_begun() { Exit::Incomplete } else { Exit::BadInput };
    drop(progress);
    let unless_cancelled = |exit| if engine.is_cancelled() { Exit::Interrupted } else { exit };
    let failure = |error| Failure { errors: vec![error], exit: unless_cancelled(on_failure) };
    let run = worked.and_then(|run| engine.store.run(Some(&run))).map_err(failure)?;
    if cluster::open_submission(&engine.store, &run.id).map_err(failure)?.is_some() {
        let run = run.id;
        let text = || format!("Run {run} is on the cluster; `trialrun resume {run}` collects it");
        project.print(&serde_json::json!({ "run": run, "detached": true }), text)?;
        return Ok(Exit::Done);
    }
    let results = show::print_run(&engine.store, run, false, project).map_err(failure)?;
    Ok(unless_cancelled(if results.is_complete() { Exit::Done } else { Exit::Incomplete }))
}
