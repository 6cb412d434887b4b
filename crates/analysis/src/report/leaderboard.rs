//! Ranks and costs, on the tasks that all the ranked agents have a score for.

use std::collections::HashSet;

use serde::Serialize;
use trialrun_stats::{alpha_for_look, mean_interval, pareto_frontier, rank_intervals};

use super::Entrant;
use crate::{Effort, Summary, TaskScores};

#[derive(Debug, Serialize)]
pub struct Leaderboard {
    pub tasks: usize,
    /// The best first. Empty when the agents share no task.
    pub standings: Vec<Standing>,
    /// Agents with too few scores for a mean.
    pub unranked: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Standing {
    pub agent: String,
    pub model: Option<String>,
    pub runs: Vec<String>,
    /// By the mean alone; equal means share one.
    pub rank: usize,
    /// The best and the worst rank that the data leaves open.
    pub ranks: [usize; 2],
    pub mean: f64,
    pub ci: [f64; 2],
    /// Of its trials on these tasks, those with a score and those planned.
    pub coverage: [usize; 2],
    /// For one trial.
    pub cost_usd: Option<f64>,
    /// No other agent is both as cheap and as good. Absent when the cost is unknown.
    pub on_frontier: Option<bool>,
}

impl Leaderboard {
    pub(super) fn of(entrants: &[Entrant], summary: &[Summary], clusters: &[u32]) -> Self {
        let (ranked, unranked): (Vec<_>, Vec<_>) =
            entrants.iter().zip(summary).partition(|it| it.1.mean.is_some());
        let ranked: Vec<_> = ranked.into_iter().map(|it| it.0).collect();
        let is_scored = |task: usize, entrant: &Entrant| {
            entrant.pool.tasks[task].iter().any(|it| it.brief.score.is_some())
        };
        let shared: Vec<_> = (0..clusters.len())
            .filter(|task| !ranked.is_empty() && ranked.iter().all(|it| is_scored(*task, it)))
            .collect();
        let scores: Vec<_> =
            ranked.iter().map(|it| it.scores(shared.iter().copied(), clusters)).collect();
        let observed: Vec<Vec<_>> = scores
            .iter()
            .map(|tasks| tasks.iter().filter_map(TaskScores::observation).collect())
            .collect();
        let look = ranked.iter().map(|it| it.pool.looks()).max().unwrap_or(1);
        let ranks = rank_intervals(&observed, alpha_for_look(look));
        let standing = |index: usize| {
            let (estimate, entrant, tasks) =
                (mean_interval(&observed[index])?, ranked[index], &scores[index]);
            Some(Standing {
                agent: entrant.name.clone(),
                model: entrant.pool.sources[0].agent().model.as_ref().map(ToString::to_string),
                runs: entrant.pool.sources.iter().map(|it| it.run().id.clone()).collect(),
                rank: 0,
                ranks: ranks[index].into(),
                mean: estimate.value,
                ci: [estimate.low, estimate.high],
                coverage: [
                    tasks.iter().flat_map(TaskScores::graded).count(),
                    tasks.iter().map(|it| it.attempts.len()).sum(),
                ],
                cost_usd: Effort::of(tasks).cost_usd,
                on_frontier: None,
            })
        };
        let mut standings: Vec<_> = (0..ranked.len()).filter_map(standing).collect();
        standings.sort_by(|a, b| b.mean.total_cmp(&a.mean));
        let points: Vec<_> =
            standings.iter().map(|it| (it.cost_usd.unwrap_or(f64::NAN), it.mean)).collect();
        let frontier: HashSet<_> = pareto_frontier(&points).into_iter().collect();
        for (index, standing) in standings.iter_mut().enumerate() {
            standing.rank = 1 + points.iter().filter(|it| it.1 > standing.mean + 1e-12).count();
            standing.on_frontier = standing.cost_usd.map(|_| frontier.contains(&index));
        }
        Self {
            tasks: shared.len(),
            standings,
            unranked: unranked.iter().map(|it| it.0.name.clone()).collect(),
        }
    }
}
