//! Figures that describe results and test nothing.

/// How far one task's attempts have got.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TaskProgress {
    /// The sum of the scores so far.
    pub sum: f64,
    pub scored: usize,
    pub planned: usize,
}

/// The mean if every missing trial scored 0, and if every one scored 1.
/// `None` if nothing was planned.
pub fn coverage_bounds(tasks: &[TaskProgress]) -> Option<(f64, f64)> {
    let (mut low, mut high, mut count) = (0.0, 0.0, 0.0);
    for task in tasks {
        let attempts = task.planned.max(task.scored);
        if attempts > 0 {
            low += task.sum / attempts as f64;
            high += (task.sum + (attempts - task.scored) as f64) / attempts as f64;
            count += 1.0;
        }
    }
    (count > 0.0).then(|| (low / count, high / count))
}

/// pass@k: the chance that at least one of `k` attempts passes, given `c` passes in `n`.
/// `None` unless `k` is in `1..=n` and `c` in `0..=n`.
pub fn pass_at_k(n: usize, c: usize, k: usize) -> Option<f64> {
    Some(1.0 - pass_all_k(n, n.checked_sub(c)?, k)?)
}

/// pass^k: the chance that all of `k` attempts pass, given `c` passes in `n`.
/// `None` unless `k` is in `1..=n` and `c` in `0..=n`.
pub fn pass_all_k(n: usize, c: usize, k: usize) -> Option<f64> {
    let next_passes = |drawn| c.saturating_sub(drawn) as f64 / (n - drawn) as f64;
    (c <= n && (1..=n).contains(&k)).then(|| (0..k).map(next_passes).product())
}

/// The indices of the `(cost, score)` points that no other point beats, cheapest first.
/// Equal points are all kept; a point that is not finite is left out.
pub fn pareto_frontier(points: &[(f64, f64)]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..points.len())
        .filter(|&index| points[index].0.is_finite() && points[index].1.is_finite())
        .collect();
    // Adding 0 turns -0 into 0, which `total_cmp` would tell apart.
    order.sort_by(|&a, &b| {
        let ((cost_a, score_a), (cost_b, score_b)) = (points[a], points[b]);
        (cost_a + 0.0).total_cmp(&(cost_b + 0.0)).then(score_b.total_cmp(&score_a))
    });
    order.dedup_by(|&mut next, &mut kept| {
        points[next].1 <= points[kept].1 && points[next] != points[kept]
    });
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_survivor_in_a_hundred_leaves_nearly_everything_open() {
        let mut tasks = [TaskProgress { sum: 0.0, scored: 0, planned: 1 }; 100];
        tasks[0] = TaskProgress { sum: 1.0, scored: 1, planned: 1 };
        assert_eq!(coverage_bounds(&tasks), Some((0.01, 1.0)));
        assert_eq!(coverage_bounds(&[]), None);
    }

    #[test]
    fn bounds_weigh_tasks_equally_whatever_their_attempts() {
        let tasks = [
            TaskProgress { sum: 1.0, scored: 2, planned: 4 },
            TaskProgress { sum: 1.0, scored: 1, planned: 1 },
        ];
        assert_eq!(coverage_bounds(&tasks), Some((0.625, 0.875)));
    }

    #[test]
    fn pass_rates_need_enough_attempts() {
        assert!((pass_at_k(10, 3, 5).unwrap() - 0.9167).abs() < 5e-5);
        assert!((pass_all_k(12, 9, 2).unwrap() - 0.5455).abs() < 5e-5);
        for (n, c, k) in [(3, 1, 4), (3, 4, 1), (3, 1, 0), (0, 0, 1)] {
            assert_eq!((pass_at_k(n, c, k), pass_all_k(n, c, k)), (None, None));
        }
    }

    #[test]
    fn the_frontier_drops_whatever_is_beaten() {
        let points = [
            (3.0, 0.9),
            (1.0, 0.4),
            (1.0, 0.5),
            (2.0, 0.5),
            (3.0, 0.9),
            (f64::NAN, 1.0),
            (4.0, 0.7),
        ];
        assert_eq!(pareto_frontier(&points), [2, 0, 4]);
    }
}
