//! Each task against each agent, and whether the task tells agents apart.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use trialrun_core::{Attachment, Status, TrialId};

use super::Entrant;
use crate::pool::{Attempt, TaskIndex};
use crate::summary::{is_pass, mean};

#[derive(Debug, Serialize)]
pub struct TaskRow {
    /// With its run, where several versions share the name.
    pub task: String,
    pub held_out: bool,
    pub quality: Option<Quality>,
    /// Absent where the agent was not given the task.
    pub cells: Vec<Option<Cell>>,
}

/// It takes at least two scores to say any of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quality {
    NeverSolved,
    Saturated,
    /// Some agent both passed and failed it.
    Flaky,
}

#[derive(Debug, Serialize)]
pub struct Cell {
    pub mean: Option<f64>,
    pub passed: usize,
    /// Trials with a score, suspects included.
    pub graded: usize,
    pub suspect: usize,
    pub planned: usize,
    /// The first of its trials with the lowest score.
    #[serde(skip)]
    pub weakest: TrialId,
    /// What the judge made of that trial, for people to look at.
    #[serde(skip)]
    pub attachments: Vec<Attachment>,
}

pub(super) fn rows(index: &TaskIndex, entrants: &[Entrant]) -> Vec<TaskRow> {
    let mut versions = HashMap::<_, usize>::new();
    index.tasks.iter().for_each(|it| *versions.entry(&it.1.name).or_default() += 1);
    let checked = index.tasks.iter().enumerate().filter(|(_, (_, task))| !task.review_only);
    let rows = checked.map(|(number, (run, task))| {
        let cells: Vec<_> = entrants.iter().map(|it| cell(&it.pool.tasks[number])).collect();
        TaskRow {
            task: if versions[&task.name] > 1 {
                format!("{} ({})", task.name, run.id)
            } else {
                task.name.clone()
            },
            held_out: task.held_out,
            quality: quality(&cells),
            cells,
        }
    });
    rows.collect()
}

fn cell(attempts: &[Attempt]) -> Option<Cell> {
    let scores = || attempts.iter().filter_map(|it| it.brief.score);
    let score = |it: &Attempt| it.brief.score.unwrap_or(f64::INFINITY);
    attempts.iter().min_by(|a, b| score(a).total_cmp(&score(b))).map(|weakest| Cell {
        weakest: weakest.run.trial_id(weakest.slot),
        attachments: weakest.brief.attachments().to_vec(),
        mean: mean(scores()),
        passed: scores().filter(|it| is_pass(*it)).count(),
        graded: scores().count(),
        suspect: attempts.iter().filter(|it| it.brief.status == Status::Suspect).count(),
        planned: attempts.len(),
    })
}

fn quality(cells: &[Option<Cell>]) -> Option<Quality> {
    let cells = || cells.iter().flatten();
    let (passed, graded) = cells().fold((0, 0), |sum, it| (sum.0 + it.passed, sum.1 + it.graded));
    match passed {
        _ if graded < 2 => None,
        0 => Some(Quality::NeverSolved),
        _ if passed == graded => Some(Quality::Saturated),
        _ => cells().any(|it| (1..it.graded).contains(&it.passed)).then_some(Quality::Flaky),
    }
}
