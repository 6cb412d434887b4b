//! Several runs at once: who is ahead, at what cost, and which tasks tell agents apart.

mod groups;
mod leaderboard;
mod tasks;
mod traces;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::Serialize;
use trialrun_core::{Basis, Digest, Error, Result};
use trialrun_store::Store;

pub use groups::{Group, Grouping, HELD_OUT_LABELS};
pub use leaderboard::{Leaderboard, Standing};
pub use tasks::{Cell, Quality, TaskRow};
pub use traces::Traces;

use crate::compare::load_runs;
use crate::pool::{Pool, Source, TaskIndex, imports};
use crate::summary::{clusters, pass_rates};
use crate::{Results, Summary, TaskScores};

#[derive(Debug, Clone, Default)]
pub struct ReportOptions {
    /// The newest run if empty.
    pub runs: Vec<String>,
    pub agents: Vec<String>,
    /// `PROVIDER/MODEL`, or the model's name alone.
    pub models: Vec<String>,
    /// Metadata keys to break the summary down by.
    pub by: Vec<String>,
    /// The k of pass@k and pass^k, in place of the usual ones.
    pub pass_k: Vec<usize>,
    /// Reads each recording that has not been read before, which takes long on large runs.
    pub traces: bool,
}

/// It holds no instruction and no transcript.
#[derive(Debug, Serialize)]
pub struct Report {
    pub runs: Vec<String>,
    pub summary: Vec<Summary>,
    pub by: Vec<Grouping>,
    pub leaderboard: Leaderboard,
    /// Each row has a cell for each agent, in the order of `summary`.
    pub tasks: Vec<TaskRow>,
    pub traces: Option<Vec<Traces>>,
    pub notes: Vec<String>,
}

/// One configuration of one agent, over all the runs that have it.
struct Entrant<'a> {
    name: String,
    pool: Pool<'a>,
}

impl Entrant<'_> {
    /// Leaves out those of the tasks that it was not given.
    fn scores(
        &self,
        tasks: impl IntoIterator<Item = usize>,
        clusters: &[u32],
    ) -> Vec<TaskScores<'_>> {
        let scores = |task: usize| TaskScores {
            task,
            cluster: clusters[task],
            attempts: self.pool.tasks[task].iter().map(|it| it.brief).collect(),
        };
        tasks.into_iter().map(scores).filter(|it| !it.attempts.is_empty()).collect()
    }
}

impl Report {
    pub fn load(store: &Store, options: &ReportOptions) -> Result<Self> {
        Self::of(store, load_runs(store, options.runs.iter().map(String::as_str))?, options)
    }

    /// On these runs, whichever the options name.
    pub fn of(store: &Store, mut runs: Vec<Arc<Results>>, options: &ReportOptions) -> Result<Self> {
        check_filters(&runs, options)?;
        runs.retain(|results| sources(results, options).next().is_some());
        let index = task_versions(&runs);
        let clusters = clusters(index.tasks.iter().map(|it| it.1));
        let entrants = entrants(&runs, &index, options);
        let all: Vec<_> =
            entrants.iter().map(|it| it.scores(0..clusters.len(), &clusters)).collect();
        let summaries = entrants.iter().zip(&all).map(|(it, tasks)| Summary::of(&it.name, tasks));
        let mut summary: Vec<_> = summaries.collect();
        let ks = match options.pass_k.is_empty() {
            true => summary.iter().flat_map(|it| &it.pass).map(|it| it.k).collect(),
            false => options.pass_k.clone(),
        };
        for (summary, tasks) in summary.iter_mut().zip(&all) {
            summary.pass = pass_rates(tasks, ks.iter().copied(), summary.mean.is_some());
        }
        let traces =
            entrants.iter().zip(&all).map(|(it, tasks)| Traces::of(store, it, tasks, all.len()));
        let imported = imports(store, entrants.iter().flat_map(|it| it.pool.attempts()))?;
        Ok(Self {
            runs: runs.iter().map(|it| it.run.id.clone()).collect(),
            by: groups::by_keys(store, &options.by, &index, &entrants, &clusters)?,
            leaderboard: Leaderboard::of(&entrants, &summary, &clusters),
            tasks: tasks::rows(&index, &entrants),
            traces: options.traces.then(|| traces.collect()).transpose()?,
            notes: [notes(&runs, &index, &entrants), imported].concat(),
            summary,
        })
    }
}

/// Scores under different judges, images or ranges are never averaged or ranked together.
fn task_versions(runs: &[Arc<Results>]) -> TaskIndex<'_> {
    let mut by_model = HashSet::new();
    for results in runs {
        let graded = results.trials.iter().filter(|it| it.1.basis == Basis::ModelGraded);
        by_model.extend(graded.map(|(slot, _)| results.run.tasks[slot.task].judge));
    }
    let mut index = TaskIndex::new(runs.iter().map(|it| &it.run));
    index.split(runs, |results, task| {
        let (task, settings) = (&results.run.tasks[task], &results.run.settings);
        let range = settings.score_range.map_or([0.0, 1.0], |it| [it.0, it.1]).map(f64::to_bits);
        let model = settings.judge_model.as_ref().filter(|_| by_model.contains(&task.judge));
        (task.judge, task.judge_image, task.image, &task.sidecar_images, range, model)
    });
    index
}

fn has_model(source: Source, wanted: &str) -> bool {
    source.agent().model.as_ref().is_some_and(|it| it.name == wanted || it.to_string() == wanted)
}

fn sources<'a>(results: &'a Results, options: &ReportOptions) -> impl Iterator<Item = Source<'a>> {
    let ReportOptions { agents, models, .. } = options;
    (0..results.run.agents.len()).map(|agent| Source { results, agent }).filter(move |source| {
        (agents.is_empty() || agents.iter().any(|it| has_name(*source, it)))
            && (models.is_empty() || models.iter().any(|it| has_model(*source, it)))
    })
}

/// With several models, an agent is named `AGENT@MODEL`.
fn has_name(source: Source, wanted: &str) -> bool {
    source
        .agent()
        .name
        .strip_prefix(wanted)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('@'))
}

fn check_filters(runs: &[Arc<Results>], options: &ReportOptions) -> Result<()> {
    let kept = || runs.iter().flat_map(|it| sources(it, options));
    let agent = options.agents.iter().find(|name| !kept().any(|it| has_name(it, name)));
    let model = options.models.iter().find(|name| !kept().any(|it| has_model(it, name)));
    let Some(unmatched) = agent.or(model) else { return Ok(()) };
    let describe = |agent: &trialrun_core::Agent| match &agent.model {
        Some(model) => format!("{} ({model})", agent.name),
        None => agent.name.clone(),
    };
    let known: std::collections::BTreeSet<_> =
        runs.iter().flat_map(|it| &it.run.agents).map(describe).collect();
    Err(Error::new(format!("no agent in these runs passes the filters with `{unmatched}`"))
        .hint(format!("they have: {}", Vec::from_iter(known).join(", "))))
}

fn entrants<'a>(
    runs: &'a [Arc<Results>],
    index: &TaskIndex<'a>,
    options: &ReportOptions,
) -> Vec<Entrant<'a>> {
    let (mut groups, mut places) = (Vec::<Vec<Source>>::new(), HashMap::new());
    for source in runs.iter().flat_map(|it| sources(it, options)) {
        let key =
            Digest::of_value(&(&source.agent().name, source.agent().digest(), source.limits()));
        let place = *places.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(source);
    }
    let entrant = |sources: &Vec<Source<'a>>| {
        let name = &sources[0].agent().name;
        let is_shared = groups.iter().filter(|it| it[0].agent().name == *name).count() > 1;
        Entrant {
            name: if is_shared { sources[0].label() } else { name.clone() },
            pool: Pool::new(sources.clone(), index),
        }
    };
    groups.iter().map(entrant).collect()
}

fn notes(runs: &[Arc<Results>], index: &TaskIndex, entrants: &[Entrant]) -> Vec<String> {
    let names: HashSet<_> = index.tasks.iter().map(|it| &it.1.name).collect();
    let counts = [
        (
            "Trials left out as copies or replays of others",
            entrants.iter().map(|it| it.pool.repeats).sum(),
        ),
        (
            "Further versions of tasks, kept apart because the task, image or judge differs",
            index.tasks.len() - names.len(),
        ),
        (
            "Review-only tasks, which are left out here and shown by `trialrun show RUN`",
            index.tasks.iter().filter(|it| it.1.review_only).count(),
        ),
        (
            "Held-out tasks, of which only scores and totals are shown",
            index.tasks.iter().filter(|it| it.1.held_out).count(),
        ),
    ];
    let counts =
        counts.into_iter().filter(|it| it.1 > 0).map(|(what, count)| format!("{what}: {count}."));
    let stopped = runs.iter().filter(|it| it.stop().is_some()).map(|it| {
        format!("Run {0} stopped when one agent was ahead, which flatters that agent; `trialrun compare {0}` allows for it.", it.run.id)
    });
    counts.chain(stopped).collect()
}
