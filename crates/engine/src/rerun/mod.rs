//! What a run takes from earlier ones: its own unfinished trials, a lock, a baseline, a forecast.

mod baseline;
mod drift;
mod forecast;
mod lock;
mod moves;
mod origin;
mod preview;
mod resume;
mod spending;

use trialrun_core::{Agent, Diff, Digest, History, Mount, Result, Run, Settings, Usage, Verdict};
use trialrun_store::Store;

pub use baseline::Baseline;
pub use forecast::{Detectable, ExpectedCost};
pub use lock::{Lock, TaskLock};
pub(crate) use moves::Moves;
pub use origin::read_agents;
pub use preview::Preview;
pub use resume::Changes;
pub use spending::{keep_spent, meanwhile, spent_usd};

pub use crate::run::Grounds;
pub use crate::select::Unkept;
pub(crate) use drift::check_pins;
pub(crate) use spending::Meters;

use crate::Pace;
use crate::plan::Plan;
use crate::stream::Emitter;
use crate::trial::{Job, Work};

impl Plan<'_> {
    /// Does whatever the `wanted` of these histories still need. There is one for each slot.
    pub(crate) fn complete(
        &self,
        mut histories: Vec<History>,
        wanted: impl Fn(&History) -> bool,
        baseline: Option<&Baseline>,
        pace: Pace,
        emitter: &Emitter,
    ) -> Result<()> {
        if self.engine.is_cancelled() {
            return Err(trialrun_core::Error::new("interrupted before the first trial"));
        }
        if let Some(baseline) = baseline {
            baseline.copy_into(self, &mut histories, emitter)?;
        }
        let slots = self.run.slots().into_iter().zip(&histories).filter(|it| wanted(it.1));
        let jobs = slots.filter_map(|(slot, past)| Some(Job { slot, work: work_left(past)? }));
        if let Some(cluster) = &self.engine.cluster {
            return self.send(&**cluster, jobs.collect(), &histories, pace, emitter);
        }
        spending::tallied(self, emitter.meters, || self.carry_out(jobs.collect(), pace, emitter));
        Ok(())
    }
}

/// Removes the half-written blobs of killed runs, unless another process may be writing one.
pub fn tidy(store: &mut Store) -> Result<()> {
    let files = std::fs::read_dir(store.folder().join("blobs")).into_iter().flatten().flatten();
    let halves: Vec<_> =
        files.filter(|it| it.file_name().as_encoded_bytes().starts_with(b".tmp")).collect();
    if !halves.is_empty()
        && let Some(_alone) = store.sweep()?
    {
        halves.iter().for_each(|it| drop(std::fs::remove_file(it.path())));
    }
    Ok(())
}

pub(crate) fn work_left(history: &History) -> Option<Work> {
    let standing = history.verdicts.last();
    // A fault with metrics is a value out of range, which only `regrade` can turn into a score.
    if standing.is_some_and(|it| it.score.is_some() || !it.metrics.is_empty()) {
        return None;
    }
    // Grading a try whose processes are gone, and running it again only if it failed, would give
    // the agent two chances.
    let gradable = history.tries.last().filter(|trial| {
        let is_whole = |it: &Diff| trial.survivors == 0 && it.incomplete.is_none();
        trial.diff.as_ref().is_some_and(|it| is_whole(it) || trial.episode.is_some())
    });
    Some(match gradable.zip(standing) {
        Some((trial, standing)) => Work::Grade {
            trial: trial.clone().into(),
            standing: Verdict { usage: Usage::default(), ..standing.clone() }.into(),
        },
        None => Work::Attempt { spent: history.usage() },
    })
}

/// An imported run lost its leave for variables, hosts and folders, so giving it again is no change.
fn regranted(stored: &Run, given: &Settings, store: &Store) -> Result<Settings> {
    let mut settings = stored.settings.clone();
    if store.is_imported(&stored.id)? {
        settings.allow_env = given.allow_env.clone();
        settings.allow_hosts = given.allow_hosts.clone();
        if settings.mounts.is_empty() {
            settings.mounts = given.mounts.clone();
        }
    }
    Ok(settings)
}

/// Each locked folder as it is now, or the one that is given for its place.
fn mounts_now(locked: &[Mount], given: &[Mount]) -> Result<Vec<Mount>> {
    let now = |then: &Mount| match given.iter().find(|it| it.at == then.at) {
        Some(moved) => Ok(moved.clone()),
        None => crate::mount(&then.source, &then.at).map_err(|error| {
            error.hint(format!("if it has moved, give --mount FOLDER:{}", then.at))
        }),
    };
    locked.iter().map(now).collect()
}

/// The digest that the agent had when it was read, before the run pinned what it installs.
fn digest_as_read(run: &Run, agent: &Agent) -> Digest {
    run.settings.agent_origins.get(&agent.name).map_or_else(|| agent.digest(), |it| it.digest)
}

/// Whether the two were read alike, or pinned alike.
fn is_same_agent((run, agent): (&Run, &Agent), (other_run, other): (&Run, &Agent)) -> bool {
    agent.digest() == other.digest()
        || digest_as_read(run, agent) == digest_as_read(other_run, other)
}
