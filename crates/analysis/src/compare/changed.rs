//! The tasks on which two sides differ.

use serde::Serialize;

use super::test::{Pair, Test};
use crate::summary::mean;

#[derive(Debug, Serialize)]
pub struct TaskChange {
    pub task: String,
    /// Each side's mean, and B - A, in the metric's own units.
    pub a: f64,
    pub b: f64,
    pub difference: f64,
    pub is_better: bool,
    /// A's trial and B's that show it best: the winner's best, and the loser's worst.
    pub trials: [String; 2],
}

/// The largest first, and of equal ones the losses.
pub fn tasks(test: &Test, pairs: &[&Pair]) -> Vec<TaskChange> {
    let scale = &test.scale;
    let change = |pair: &&Pair| {
        let marked = |side: usize| {
            pair.sides[side].iter().filter_map(|it| Some((scale.mark(it.brief).value()?, it)))
        };
        let [a, b] = [0, 1].map(|side| mean(marked(side).map(|it| it.0)));
        let (a, b) = a.zip(b).filter(|(a, b)| (a - b).abs() > 1e-12)?;
        let telling = |side, sign: f64| {
            let (_, it) = marked(side).min_by(|x, y| (sign * x.0).total_cmp(&(sign * y.0)))?;
            Some(it.run.trial_id(it.slot).to_string())
        };
        Some(TaskChange {
            task: pair.sides[1][0].task().name.clone(),
            a: scale.raw(a),
            b: scale.raw(b),
            difference: scale.raw_difference(b - a),
            is_better: b > a,
            trials: [telling(0, b - a)?, telling(1, a - b)?],
        })
    };
    let mut changed = Vec::from_iter(pairs.iter().filter_map(change));
    let size = |it: &TaskChange| (it.difference.abs() * 1e9).round();
    changed.sort_by(|x, y| size(y).total_cmp(&size(x)).then(x.is_better.cmp(&y.is_better)));
    changed
}
