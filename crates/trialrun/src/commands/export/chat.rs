//! A line for each trial, with its conversation and its reward.

use std::io::{self, Write};

use serde::Serialize;
use trialrun_analysis::{Chat, Trajectory, TrialRow};
use trialrun_core::{Cause, Status};

use super::Chosen;
use crate::view::json_line;

#[derive(clap::Args)]
#[group(id = "chat")]
#[command(next_help_heading = "For --format chat")]
pub struct Flags {
    /// Take only trials that scored at least this
    #[arg(long, value_name = "SCORE", value_parser = super::share)]
    min_score: Option<f64>,

    /// Take only trials that scored at most this
    #[arg(long, value_name = "SCORE", value_parser = super::share)]
    max_score: Option<f64>,
}

#[derive(Serialize)]
struct Line<'a> {
    id: &'a str,
    task: &'a str,
    agent: &'a str,
    model: Option<String>,
    status: Status,
    reward: Option<f64>,
    fault: Option<Cause>,
    self_reported: bool,
    review_only: bool,
    #[serde(flatten)]
    chat: Chat,
}

impl Flags {
    pub fn are_given(&self) -> bool {
        self.min_score.or(self.max_score).is_some()
    }

    fn admit(&self, score: Option<f64>) -> bool {
        let range = self.min_score.unwrap_or(0.0)..=self.max_score.unwrap_or(1.0);
        score.map_or(!self.are_given(), |it| range.contains(&it))
    }
}

/// Holds one conversation at a time, and counts them in `written`.
pub fn write(
    chosen: &Chosen,
    flags: &Flags,
    written: &mut usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Chosen { store, run, .. } = *chosen;
    let public = chosen.slots().filter(|it| !run.tasks[it.task].held_out);
    for trial in store.trials(&run.id, public) {
        let (slot, history) = trial.map_err(|it| io::Error::other(it.to_string()))?;
        let row = TrialRow::of(run, slot, &history);
        let is_wanted = row.status != Status::Pending && flags.admit(row.score);
        let Some(trial) = history.tries.last().filter(|_| is_wanted) else { continue };
        let trajectory = Trajectory::load(store, trial)
            .map_err(|error| io::Error::other(format!("trial {}: {error}", row.id)))?;
        let Some(chat) = trajectory.chat() else { continue };
        let line = Line {
            id: &row.id,
            task: row.task,
            agent: row.agent,
            model: run.agents[slot.agent].model.as_ref().map(ToString::to_string),
            status: row.status,
            reward: row.score,
            fault: row.fault.map(|it| it.cause),
            self_reported: row.self_reported,
            review_only: row.review_only,
            chat,
        };
        json_line(&line, out)?;
        *written += 1;
    }
    Ok(())
}
