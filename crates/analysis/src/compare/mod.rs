//! Is B better than A?

mod changed;
mod differences;
mod scale;
mod sides;
mod test;
mod unlike;

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use trialrun_core::{Direction, Error, Result, Status};
use trialrun_stats::{Decision, alpha_for_look, holm};
use trialrun_store::Store;

pub use changed::TaskChange;
pub use differences::Difference;
pub use sides::runs_named;
pub use test::Remedy;
pub use unlike::Allowance;

use crate::pool::{Attempt, Pool, Source, TaskIndex, imports};
use crate::shares::in_shares;
use crate::summary::{clusters, mean};
use crate::{Effort, Overclaim, Results, TaskScores};
use scale::Scale;
use test::{Pair, Test, What};

#[derive(Debug, Clone, Default)]
pub struct CompareOptions {
    /// A raw metric to compare in place of the score.
    pub metric: Option<String>,
    /// For a metric whose tasks declare no direction.
    pub lower_is_better: bool,
    /// Asks whether B is no worse than A by more than this.
    pub gate: Option<f64>,
    pub allow: Vec<Allowance>,
    /// Leave out the tasks that are unlike on the two sides, and do not refuse.
    pub skip_unlike: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Winner {
    A,
    B,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub a: Side,
    pub b: Side,
    pub metric: Option<String>,
    pub direction: Direction,
    /// B - A, in the metric's own units. Absent when no task has a value on both sides.
    pub difference: Option<f64>,
    pub ci: [f64; 2],
    pub winner: Option<Winner>,
    pub p_value: f64,
    /// What `p_value` must be under, after every correction. The interval is at the same level.
    pub alpha: f64,
    /// How many comparisons were corrected for together.
    pub family: usize,
    /// More than 1 once a run was extended.
    pub look: u32,
    /// It replays the sequential test of `--until-decided`.
    pub sequential: bool,
    /// The tasks that the figures rest on, and the clusters among them.
    pub tasks: usize,
    pub clusters: usize,
    /// Tasks on which B did better, the same and worse.
    pub wins: usize,
    pub ties: usize,
    pub losses: usize,
    /// The wins and losses, the largest first.
    #[serde(skip)]
    pub changed: Vec<TaskChange>,
    pub change: Change,
    pub agents_differ: Vec<Difference>,
    /// What would settle it, when there is no winner.
    pub remedy: Option<Remedy>,
    pub missing_could_change: bool,
    pub suspects_could_change: bool,
    pub gate: Option<Gate>,
    /// What was left out or let through.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Side {
    pub agent: String,
    pub runs: Vec<String>,
    pub mean: Option<f64>,
    /// Planned on the shared tasks, then those without a value, and the suspects.
    pub trials: usize,
    pub missing: usize,
    pub suspect: usize,
    pub effort: Effort,
    pub overclaim: Option<Overclaim>,
}

/// B - A for a trial, where both are known.
#[derive(Debug, Serialize)]
pub struct Change {
    pub cost_usd: Option<f64>,
    pub tokens: Option<f64>,
    pub tool_calls: Option<f64>,
    pub seconds: Option<f64>,
    pub overclaim: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Gate {
    pub margin: f64,
    /// The most by which B may be worse, with every missing trial counted against it.
    pub worst: f64,
    pub passed: bool,
}

/// Each side is `RUN` or `RUN:AGENT`, or several with commas between. With no `b`, `a` is one run,
/// the newest by default, and each of its agents is compared with each later one.
pub fn compare(
    store: &Store,
    a: Option<&str>,
    b: Option<&str>,
    options: &CompareOptions,
) -> Result<Vec<Comparison>> {
    compare_runs(store, &load_runs(store, runs_named(a, b)?)?, a, b, options)
}

/// As [`compare`], given the [`runs_named`].
pub fn compare_runs(
    store: &Store,
    runs: &[Arc<Results>],
    a: Option<&str>,
    b: Option<&str>,
    options: &CompareOptions,
) -> Result<Vec<Comparison>> {
    if options.metric.is_none() && options.gate.is_some_and(|margin| margin > 1.0) {
        return Err(Error::new("--margin is more than the whole scale of a score, 0 to 1")
            .hint("five points are 0.05"));
    }
    let matches = match a.zip(b) {
        Some((a, b)) => vec![[sides::named(runs, a)?, sides::named(runs, b)?]],
        None => sides::within(&runs[0])?,
    };
    if options.gate.is_some() && matches.len() > 1 {
        return Err(Error::new("a gate takes two sides, and this run has more agents")
            .hint("name them: trialrun compare RUN:BASELINE RUN:CANDIDATE --gate"));
    }
    let index = TaskIndex::new(runs.iter().map(|it| &it.run));
    let studies = matches.into_iter().map(|sides| Study::new(store, sides, &index, options));
    let studies = studies.collect::<Result<Vec<_>>>()?;
    let alpha = holm_level(&studies);
    Ok(studies.iter().map(|it| it.conclude(alpha, studies.len(), options)).collect())
}

/// The level at which Holm's procedure stops. Testing all at it gives the same winners, and
/// intervals that agree with them.
fn holm_level(studies: &[Study]) -> f64 {
    let alpha = alpha_for_look(studies[0].look);
    if studies.len() == 1 {
        return alpha;
    }
    let p_value = |it: &Study| it.test.run(What::AsItStands, alpha).0.map_or(1.0, |it| it.p_value);
    let p_values: Vec<_> = studies.iter().map(p_value).collect();
    alpha / holm(&p_values).into_iter().filter(|it| *it >= alpha).count().max(1) as f64
}

/// Two sides, found fit to compare.
struct Study<'a> {
    sources: [Vec<Source<'a>>; 2],
    test: Test<'a>,
    look: u32,
    notes: Vec<String>,
}

impl<'a> Study<'a> {
    fn new(
        store: &Store,
        sides: [Vec<Source<'a>>; 2],
        index: &TaskIndex<'a>,
        options: &CompareOptions,
    ) -> Result<Self> {
        let pools = sides.map(|sources| Pool::new(sources, index));
        sides::check_apart(&pools)?;
        let (shared, mut notes) = unlike::shared_tasks(store, &pools, options)?;
        let repeats = pools[0].repeats + pools[1].repeats;
        notes.extend(
            (repeats > 0)
                .then(|| format!("Trials left out as copies or replays of others: {repeats}.")),
        );
        notes.extend(imports(store, pools.iter().flat_map(Pool::attempts))?);
        let look = pools[0].looks().max(pools[1].looks());
        let [mut a, mut b] = pools;
        let pair = |(task, cluster): (&usize, u32)| Pair {
            cluster,
            sides: [std::mem::take(&mut a.tasks[*task]), std::mem::take(&mut b.tasks[*task])],
        };
        let clusters = clusters(shared.iter().map(|task| index.tasks[*task].1));
        let mut pairs: Vec<_> = shared.iter().zip(clusters).map(pair).collect();
        let scale = Scale::new(store, &mut pairs, options)?;
        let sources = [a.sources, b.sources];
        let test = Test::new(pairs, scale, &sources);
        let stopped = sources
            .iter()
            .flatten()
            .find(|it| !test.is_sequential() && it.results.stop().is_some());
        notes.extend(stopped.map(|it| {
            format!(
                "Run {} stopped when one agent was ahead, which flatters that agent here.",
                it.run().id
            )
        }));
        Ok(Self { sources, test, look, notes })
    }

    fn conclude(&self, alpha: f64, family: usize, options: &CompareOptions) -> Comparison {
        let (test, scale) = (&self.test, &self.test.scale);
        let (paired, used) = test.run(What::AsItStands, alpha);
        let decision =
            |what| test.run(what, alpha).0.map_or(Decision::Undecided, |it| it.decision());
        let decided = paired.map_or(Decision::Undecided, |it| it.decision());
        let [a, b] = [0, 1].map(|side| self.side(side, &used));
        let (missing, suspects) = (a.missing + b.missing, a.suspect + b.suspect);
        let could_change =
            |what: fn(usize) -> What| (0..2).any(|side| decision(what(side)) != decided);
        let gate = options.gate.map(|margin| {
            let low = test.run(What::MissingFavour(0), alpha).0.map_or(-1.0, |it| it.estimate.low);
            let worst = -low.min(paired.map_or(-1.0, |it| it.estimate.low));
            let (is_bounded, worst) = (worst < 1.0, worst * scale.span());
            Gate { margin, worst, passed: is_bounded && worst <= margin }
        });
        let mut ci = paired
            .map_or([-1.0, 1.0], |it| [it.estimate.low, it.estimate.high])
            .map(|it| scale.raw_difference(it));
        ci.sort_by(f64::total_cmp);
        let gaps: Vec<_> =
            used.iter().filter_map(|pair| test.gap(pair, What::AsItStands)).collect();
        let count = |sign: f64| gaps.iter().filter(|it| it.value * sign > 1e-12).count();
        let clusters = gaps.iter().map(|it| it.cluster).collect::<HashSet<_>>().len();
        let minus = |figure: fn(&Side) -> Option<f64>| Some(figure(&b)? - figure(&a)?);
        Comparison {
            metric: options.metric.clone(),
            direction: scale.direction,
            difference: paired.map(|it| scale.raw_difference(it.estimate.value)),
            ci,
            winner: match decided {
                Decision::Undecided => None,
                Decision::A => Some(Winner::A),
                Decision::B => Some(Winner::B),
            },
            p_value: paired.map_or(1.0, |it| it.p_value),
            alpha: paired.map_or(alpha, |it| it.alpha),
            family,
            look: self.look,
            sequential: test.is_sequential(),
            tasks: gaps.len(),
            clusters,
            wins: count(1.0),
            ties: gaps.len() - count(1.0) - count(-1.0),
            losses: count(-1.0),
            changed: changed::tasks(test, &used),
            change: Change {
                cost_usd: minus(|it| it.effort.cost_usd),
                tokens: minus(|it| it.effort.tokens),
                tool_calls: minus(|it| it.effort.tool_calls),
                seconds: minus(|it| it.effort.seconds),
                overclaim: minus(|it| Some(it.overclaim.as_ref()?.rate)),
            },
            agents_differ: differences::between(self.sources[0][0], self.sources[1][0]),
            remedy: paired.filter(|_| decided == Decision::Undecided).and_then(|it| {
                let next = alpha_for_look(self.look + 1) / family as f64;
                test.remedy(&used, clusters, it.estimate.value, next)
            }),
            missing_could_change: missing > 0 && could_change(What::MissingFavour),
            suspects_could_change: suspects > 0 && could_change(What::SuspectsCleared),
            gate,
            notes: self.notes.clone(),
            a,
            b,
        }
    }

    fn side(&self, side: usize, used: &[&Pair<'a>]) -> Side {
        let scale = &self.test.scale;
        let all = || self.test.pairs.iter().flat_map(|pair| &pair.sides[side]);
        let value = |attempt: &Attempt| scale.mark(attempt.brief).value();
        let scores = |(task, pair): (usize, &&Pair<'a>)| TaskScores {
            task,
            cluster: pair.cluster,
            attempts: pair.sides[side].iter().map(|it| it.brief).collect(),
        };
        let tasks: Vec<_> = used.iter().enumerate().map(scores).collect();
        let means = used.iter().filter_map(|pair| mean(pair.sides[side].iter().filter_map(value)));
        Side {
            agent: self.sources[side][0].agent().name.clone(),
            runs: self.sources[side].iter().map(|it| it.run().id.clone()).collect(),
            mean: mean(means).map(|it| scale.raw(it)),
            trials: all().count(),
            missing: all().filter(|it| value(it).is_none()).count(),
            suspect: all().filter(|it| it.brief.status == Status::Suspect).count(),
            effort: Effort::of(&tasks),
            overclaim: Overclaim::of(tasks.iter().flat_map(|it| &it.attempts).copied()),
        }
    }
}

/// Each named run once, in the order named.
pub(crate) fn load_runs<'n>(
    store: &Store,
    names: impl IntoIterator<Item = &'n str>,
) -> Result<Vec<Arc<Results>>> {
    let mut seen = HashSet::new();
    let names: Vec<_> = names.into_iter().filter(|it| seen.insert(*it)).collect();
    if names.len() < 2 {
        return Ok(vec![Results::load(store, names.first().copied())?.into()]);
    }
    let mut runs = Vec::from_iter(names.into_iter().map(|name| (name, None)));
    in_shares(store, &mut runs, 1, |store, share| {
        share.iter_mut().try_for_each(|(name, results)| {
            Results::load(store, Some(*name)).map(|it| *results = Some(Arc::new(it)))
        })
    })?;
    Ok(runs.into_iter().filter_map(|it| it.1).collect())
}
