//! How much data a comparison needs for an 80% chance of a winner.

use crate::ALPHA;
use crate::numeric::{normal_critical, t_critical};
use crate::paired::{Evidence, reach};
use crate::sample::Observation;

/// The standard normal's 80% quantile.
const POWER_Z: f64 = 0.841_621_233_572_914_3;
/// Beyond this many attempts a task, the variance left to remove is too small to have been measured.
const MOST_ATTEMPTS: f64 = 100.0;

/// The smallest gap that `tasks` independent tasks detect at 5%, given the variance of B - A.
pub fn detectable_difference(tasks: usize, variance: f64) -> f64 {
    (normal_critical(ALPHA) + POWER_Z) * (variance / tasks as f64).sqrt()
}

/// Both agents' scores on one task, attempt by attempt.
#[derive(Clone, Copy, Debug)]
pub struct TaskAttempts<'a> {
    pub a: &'a [f64],
    pub b: &'a [f64],
    pub cluster: u32,
}

/// With `k` attempts by each agent, the variance of B - A per task is `between + within / k`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VarianceSplit {
    /// From the gap being different on different tasks, inflated by any clustering.
    pub between: f64,
    /// From both agents' luck on one attempt.
    pub within: f64,
}

/// What would settle an undecided comparison. Counts are totals, not additions, and further
/// tasks are taken to be clustered like the present ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// This many attempts on each present task, or else this many tasks.
    MoreAttempts { attempts: usize, or_tasks: usize },
    /// Tasks differ too much, or are too few, for repeats to help.
    OnlyMoreTasks { tasks: usize },
    /// An agent never repeated a task, so whether repeats would help is unknown.
    MoreTasks { tasks: usize },
    /// There is no gap to detect.
    NoGap,
}

/// `None` unless each agent repeated some task. Tasks that either agent lacks are left out.
pub fn split_variance(tasks: &[TaskAttempts]) -> Option<VarianceSplit> {
    let (tasks, evidence) = shared(tasks)?;
    split(&tasks, &evidence)
}

/// What it would take to detect `gap` at the level `alpha` of the next look.
/// `None` if the agents share no task.
pub fn remedy(tasks: &[TaskAttempts], gap: f64, alpha: f64) -> Option<Remedy> {
    let (tasks, evidence) = shared(tasks)?;
    let gap = gap.abs();
    if gap < 1e-9 {
        return Some(Remedy::NoGap);
    }
    let count = tasks.len() as f64;
    // The variance of the mean that leaves `gap` detectable with so many independent units.
    let affordable = |units: f64| (gap / (t_critical(alpha, units - 1.0) + POWER_Z)).powi(2);
    let outweighs_unseen =
        |units: f64, reach: f64| (reach / (reach + gap)).powf(units) < alpha / 2.0;

    let enough_tasks = |total: usize| {
        let growth = total as f64 / count;
        let units = evidence.size * growth;
        outweighs_unseen(units, evidence.reach) && evidence.variance / growth <= affordable(units)
    };
    let more_tasks = fewest_above(tasks.len(), enough_tasks);

    let Some(VarianceSplit { between, within }) = split(&tasks, &evidence) else {
        return Some(Remedy::MoreTasks { tasks: more_tasks });
    };
    let reach_without_luck = reach(gap + between.sqrt(), 0.0, tasks.len());
    if within > 0.0 && evidence.size > 1.0 && outweighs_unseen(evidence.size, reach_without_luck) {
        let attempts = within / (affordable(evidence.size) * count - between);
        if (0.0..=MOST_ATTEMPTS).contains(&attempts) {
            let so_far = tasks.iter().map(|task| task.a.len().min(task.b.len())).min()?;
            let attempts = (attempts.ceil() as usize).max(so_far + 1);
            return Some(Remedy::MoreAttempts { attempts, or_tasks: more_tasks });
        }
    }
    Some(Remedy::OnlyMoreTasks { tasks: more_tasks })
}

fn fewest_above(mut too_few: usize, enough: impl Fn(usize) -> bool) -> usize {
    let mut plenty = usize::MAX;
    while plenty - too_few > 1 {
        let next = too_few.midpoint(plenty).min(too_few.saturating_mul(2));
        if enough(next) {
            plenty = next;
        } else {
            too_few = next;
        }
    }
    plenty
}

fn shared<'a>(tasks: &[TaskAttempts<'a>]) -> Option<(Vec<TaskAttempts<'a>>, Evidence)> {
    let mut tasks = tasks.to_vec();
    tasks.retain(|task| !task.a.is_empty() && !task.b.is_empty());
    let differences: Vec<_> = tasks
        .iter()
        .map(|task| Observation { value: mean(task.b) - mean(task.a), cluster: task.cluster })
        .collect();
    Some((tasks, Evidence::new(&differences)?))
}

fn split(tasks: &[TaskAttempts], evidence: &Evidence) -> Option<VarianceSplit> {
    let within_a = pooled_variance(tasks.iter().map(|task| task.a))?;
    let within_b = pooled_variance(tasks.iter().map(|task| task.b))?;
    let luck =
        |task: &TaskAttempts| within_a / task.a.len() as f64 + within_b / task.b.len() as f64;
    let count = tasks.len() as f64;
    let between = evidence.variance * count - tasks.iter().map(luck).sum::<f64>() / count;
    Some(VarianceSplit { between: between.max(0.0), within: within_a + within_b })
}

fn pooled_variance<'a>(tasks: impl Iterator<Item = &'a [f64]>) -> Option<f64> {
    let (mut squares, mut freedom) = (0.0, 0);
    for scores in tasks {
        // Measured from the first score, so that identical attempts give exactly 0.
        let offsets = || scores.iter().map(|score| score - scores[0]);
        let centre = offsets().sum::<f64>() / scores.len() as f64;
        squares += offsets().map(|offset| (offset - centre).powi(2)).sum::<f64>();
        freedom += scores.len() - 1;
    }
    (freedom > 0).then(|| squares / freedom as f64)
}

fn mean(scores: &[f64]) -> f64 {
    scores.iter().sum::<f64>() / scores.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    type Pair = (&'static [f64], &'static [f64]);

    fn cycle(pattern: &[Pair], tasks: u32) -> Vec<TaskAttempts<'static>> {
        let pairs = (0..tasks).zip(pattern.iter().cycle());
        pairs.map(|(cluster, &(a, b))| TaskAttempts { a, b, cluster }).collect()
    }

    #[test]
    fn three_points_at_a_variance_of_a_ninth_need_969_tasks() {
        assert!(detectable_difference(969, 1.0 / 9.0) <= 0.03);
        assert!(detectable_difference(968, 1.0 / 9.0) > 0.03);
        assert!((detectable_difference(89, 1.0 / 9.0) - 0.099).abs() < 5e-4);
    }

    #[test]
    fn luck_calls_for_attempts() {
        let tasks =
            cycle(&[(&[0., 1.], &[1., 1.]), (&[0., 1.], &[0., 1.]), (&[1., 0.], &[0., 0.])], 60);
        let split = split_variance(&tasks).unwrap();
        assert!(split.between == 0.0 && (split.within - 2.0 / 3.0).abs() < 1e-12, "{split:?}");
        let found = remedy(&tasks, 0.1, ALPHA);
        assert_eq!(found, Some(Remedy::MoreAttempts { attempts: 9, or_tasks: 135 }));
    }

    #[test]
    fn steady_agents_call_for_tasks() {
        let tasks = cycle(&[(&[0., 0.], &[1., 1.]), (&[1., 1.], &[0., 0.])], 20);
        assert_eq!(split_variance(&tasks).unwrap().within, 0.0);
        assert_eq!(remedy(&tasks, 0.2, ALPHA), Some(Remedy::OnlyMoreTasks { tasks: 209 }));
    }

    #[test]
    fn no_number_of_attempts_makes_up_for_three_tasks() {
        let tasks = cycle(&[(&[0., 0., 0.], &[1., 1., 0.])], 3);
        let found = remedy(&tasks, 2.0 / 3.0, ALPHA);
        assert!(matches!(found, Some(Remedy::OnlyMoreTasks { .. })), "{found:?}");
    }

    #[test]
    fn single_attempts_cannot_be_split() {
        let tasks = cycle(&[(&[0.], &[1.])], 1);
        assert_eq!(split_variance(&tasks), None);
        assert_eq!(remedy(&tasks, 1.0, ALPHA), Some(Remedy::MoreTasks { tasks: 6 }));
        assert_eq!(remedy(&tasks, 0.0, ALPHA), Some(Remedy::NoGap));
        assert_eq!(remedy(&cycle(&[(&[], &[1.])], 4), 0.1, ALPHA), None);
    }
}
