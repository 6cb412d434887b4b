//! A Harbor job as a run.

use std::path::{Path, PathBuf};

use trialrun_core::{Error, Range, Result};
use trialrun_formats::harbor_job::{Job, verdict};

use super::tasks::Tasks;
use crate::Engine;
use crate::keep::Imported;
use crate::keep::reported::{Report, ReportedTrial};
use crate::run::check_plain;

#[derive(Default)]
pub struct JobOptions {
    /// The job's own when absent.
    pub name: Option<String>,
    /// Where the folders of its tasks are now.
    pub tasks: Option<PathBuf>,
    pub score_range: Option<Range>,
    /// Values that its agents held, and may have printed.
    pub secrets: Vec<String>,
}

pub fn import_job(
    engine: &Engine,
    folder: &Path,
    options: &JobOptions,
) -> Result<Imported, Vec<Error>> {
    let job = Job::read(folder, &options.secrets, &*engine.store)?;
    add(engine, job, options).map_err(|error| vec![error])
}

fn add(engine: &Engine, job: Job, options: &JobOptions) -> Result<Imported> {
    let own_name = Some(&*job.name).filter(|it| check_plain(it).is_ok());
    let tasks = Tasks::of(&job, options.tasks.as_deref(), &engine.store)?;
    let trials = job.trials.iter().map(|it| {
        let task = tasks.place(&it.task);
        ReportedTrial {
            task,
            agent: &it.agent,
            trial: &it.trial,
            verdict: verdict(it, &tasks.list[task].judge.scoring, options.score_range),
            judge_changes: Some(&it.verifier).filter(|it| !it.is_empty()),
        }
    });
    let report = Report {
        by: "Harbor",
        name: options.name.as_deref().or(own_name),
        started: job.started,
        attempts: job.attempts,
        score_range: options.score_range,
        tasks: &tasks.list,
        trials: trials.collect(),
        warnings: job.warnings.iter().cloned().chain(tasks.warning()).collect(),
    };
    report.add(engine)
}
