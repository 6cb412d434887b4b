//! A job folder that Harbor wrote. Anyone may have changed it since, and agents wrote parts of it.

mod checksum;
mod files;
mod outcome;
mod record;
mod registry;
mod trajectory;

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use trialrun_core::{Blobs, Error, Exception, Log, Metrics, Result, Timestamp, Trial, Warning};

pub use self::checksum::{ignored_by_harbor, task_digest};
use self::files::Inside;
pub use self::outcome::{exception_of, verdict};
use self::record::{Time, TrialResult};
pub use self::registry::{Listed, Registry};
pub(crate) use self::trajectory::take_up;
use crate::text::unreadable;

pub struct Job {
    pub name: String,
    pub folder: PathBuf,
    pub started: Timestamp,
    pub attempts: u32,
    /// Every task of the plan, if the job has a lock.
    pub planned: Vec<TaskRef>,
    /// Those that have a result, in the order in which they began.
    pub trials: Vec<JobTrial>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct TaskRef {
    pub name: String,
    /// As [`task_digest`] gives it, where the trial has a lock.
    pub digest: String,
    pub path: Option<PathBuf>,
}

pub struct JobTrial {
    pub task: TaskRef,
    pub agent: JobAgent,
    /// What the job changed of the task's judge. Empty if nothing.
    pub verifier: serde_json::Map<String, Value>,
    pub trial: Trial,
    pub finished: Timestamp,
    pub rewards: Metrics,
    pub judge_output: Option<Log>,
}

#[derive(Clone, PartialEq)]
pub struct JobAgent {
    pub name: String,
    pub model: Option<trialrun_core::Model>,
    /// Its version, and all that the job set for it or changed of its tasks.
    pub settings: serde_json::Map<String, Value>,
}

impl JobTrial {
    fn exceptions(&self) -> &[Exception] {
        self.trial.reported.as_ref().map_or(&[], |it| &it.exceptions)
    }
}

#[derive(Deserialize)]
struct JobResult {
    started_at: Time,
    n_total_trials: usize,
}

#[derive(Default, Deserialize)]
struct JobConfig {
    n_attempts: Option<u32>,
}

#[derive(Default, Deserialize)]
struct JobLock {
    #[serde(default)]
    trials: Vec<TrialLock>,
}

#[derive(Deserialize)]
struct TrialLock {
    task: TaskRef,
}

impl Job {
    /// Logs and trajectories go into `blobs`, without the `secrets`.
    pub fn read(path: &Path, secrets: &[String], blobs: &dyn Blobs) -> Result<Self, Vec<Error>> {
        let top = Inside::new(path, secrets).map_err(|error| vec![error])?;
        let (mut job, total) = Self::head(path, &top).map_err(|error| vec![error])?;
        let list = || fs::read_dir(path)?.collect::<std::io::Result<Vec<_>>>();
        let mut entries = list().map_err(|error| vec![unreadable(path, error)])?;
        entries.sort_by_key(fs::DirEntry::file_name);
        let mut errors = Vec::new();
        for entry in entries.iter().filter(|it| it.path().is_dir()) {
            match read_trial(&top.join(entry.file_name()), job.started, blobs) {
                Ok(trial) => job.trials.extend(trial),
                Err(error) => errors.push(error),
            }
        }
        if errors.is_empty() && job.trials.is_empty() {
            errors.push(Error::new("no trial of this job has a result").at(path.display(), None));
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        job.trials.sort_by_key(|it| it.trial.started);
        if job.trials.len() < total {
            let message =
                format!("only {} of the job's {total} trials have a result", job.trials.len());
            job.warnings.push(Error::new(message).hint("`harbor job resume` finishes the job"));
        }
        Ok(job)
    }

    /// With no trials yet, and how many it should have.
    fn head(path: &Path, top: &Inside) -> Result<(Self, usize)> {
        let is_trial =
            top.json::<Value>("result.json")?.is_some_and(|it| it.get("trial_name").is_some());
        let result = if is_trial { None } else { top.json::<JobResult>("result.json")? };
        let result = result.ok_or_else(|| {
            Error::new("this is not a Harbor job").at(path.display(), None).hint(
                "give one job's folder, such as jobs/NAME, with a result.json and a folder for each trial",
            )
        })?;
        let config: JobConfig = top.json("config.json")?.unwrap_or_default();
        let lock: JobLock = top.json("lock.json")?.unwrap_or_default();
        let folder = path.canonicalize().map_err(|error| unreadable(path, error))?;
        let job = Self {
            name: folder.file_name().unwrap_or_default().to_string_lossy().into(),
            folder,
            started: result.started_at.0,
            attempts: config.n_attempts.unwrap_or(1),
            planned: lock.trials.into_iter().map(|it| it.task).collect(),
            trials: Vec::new(),
            warnings: Vec::new(),
        };
        Ok((job, result.n_total_trials))
    }
}

/// Nothing, if the folder has no result.
fn read_trial(folder: &Inside, begun: Timestamp, blobs: &dyn Blobs) -> Result<Option<JobTrial>> {
    let Some(result) = folder.json::<TrialResult>("result.json")? else { return Ok(None) };
    let lock = folder.json::<TrialLock>("lock.json")?;
    let task = TaskRef {
        name: result.task_name.clone(),
        digest: lock.map_or(result.task_checksum.clone(), |it| it.task.digest),
        path: result.task_id.path.clone(),
    };
    let mut trial = result.trial(begun).map_err(|error| folder.blame("result.json", error))?;
    let mut parts = vec![folder.clone()];
    parts.extend(result.steps().iter().map(|it| folder.join("steps").join(&it.step_name)));
    // An agent can spoil these files, and that must not keep its job from being read.
    let mut notes = Vec::new();
    let mut note = |error: Error| notes.push(format!("Left out: {}", error.message));
    let mut log = |name: &str| files::log(&parts, name, &mut note).map(|it| it.store(blobs));
    trial.log = log(&format!("agent/{}.txt", result.agent_info.name)).transpose()?;
    let judge_output = log("verifier/test-stdout.txt").transpose()?;
    let read = |part: &Inside| trajectory::read(part).map_err(&mut note).ok().flatten();
    let trajectories = parts.iter().filter_map(read).collect();
    trial.notes.append(&mut notes);
    trajectory::take_up(trajectories, &mut trial, blobs)?;
    Ok(Some(JobTrial {
        task,
        agent: result.agent(),
        verifier: result.verifier_settings(),
        finished: result.finished_at.map_or(trial.started, |it| it.0),
        rewards: result.rewards(),
        trial,
        judge_output,
    }))
}
