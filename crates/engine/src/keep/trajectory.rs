//! A trial in Harbor's ATIF.

use serde_json::Value;
use trialrun_core::{Blobs, Context, History, Result, Run, Slot};
use trialrun_gateway::recorded_trajectory;
use trialrun_store::Store;

/// Of its newest try. Nothing if it has none, or if its task is held out.
pub fn trajectory(
    store: &Store,
    run: &Run,
    slot: Slot,
    history: &History,
) -> Result<Option<Value>> {
    let (task, agent) = (&run.tasks[slot.task], &run.agents[slot.agent]);
    let Some(trial) = history.tries.last() else { return Ok(None) };
    if task.held_out {
        return Ok(None);
    }
    if let Some(reported) = trial.reported.as_ref().and_then(|it| it.trajectory) {
        return serde_json::from_slice(&store.get(reported)?).context("cannot read a trajectory");
    }
    let version =
        agent.setup.install.as_ref().map_or(agent.digest().short(), |it| it.version.clone());
    let (id, instruction) = (run.trial_id(slot).to_string(), task.load(store)?.instruction);
    recorded_trajectory(store, trial.calls, &agent.name, &version, &id, &instruction).map(Some)
}
