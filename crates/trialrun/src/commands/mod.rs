//! One file for each command.

mod config;
mod doctor;
mod image;
mod init;
mod list;
mod regrade;
mod review;
mod run;
mod shell;
mod show;

use clap::Subcommand;
use trialrun_analysis::Results;
use trialrun_core::Result;
use trialrun_engine::{Engine, Observer};

use crate::exit::{Exit, Failure, Outcome};
use crate::project::Project;
use crate::view::{self, progress::Progress};

#[derive(Subcommand)]
pub enum Command {
    /// Run agents on tasks
    Run(Box<run::Args>),
    /// Show a run (the last by default), a trial or a task
    Show(show::Args),
    /// List tasks, agents, runs or trials
    #[command(subcommand)]
    List(list::Args),
    /// Grade a run's stored submissions again, with each judge as it now stands
    Regrade(regrade::Args),
    /// List suspect trials, or rule on one
    Review(review::Args),
    /// Import, list and remove images
    #[command(subcommand)]
    Image(image::Args),
    /// Set up a project in this folder
    Init(init::Args),
    /// View and change settings
    #[command(subcommand)]
    Config(config::Args),
    /// Check that this machine can run trials
    Doctor(doctor::Args),
}

impl Command {
    pub fn run(self, project: &Project) -> Outcome {
        match self {
            Self::Run(args) => run::run(*args, project),
            Self::Show(args) => show::run(args, project),
            Self::List(args) => list::run(args, project),
            Self::Regrade(args) => regrade::run(args, project),
            Self::Review(args) => review::run(args, project),
            Self::Image(args) => image::run(args, project),
            Self::Init(args) => init::run(args, project),
            Self::Config(args) => config::run(args, project),
            Self::Doctor(args) => doctor::run(args, project),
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
    let results =
        worked.and_then(|run| Results::load(&engine.store, Some(&run))).map_err(failure)?;
    print_results(&results, project).map_err(failure)?;
    Ok(unless_cancelled(if results.is_complete() { Exit::Done } else { Exit::Incomplete }))
}

fn print_results(results: &Results, project: &Project) -> Result<()> {
    match project.json {
        true => view::print_json(&view::results::document(results)),
        false => view::print(&view::results::text(results)),
    }
}
