//! With one pass-or-fail attempt a task, every outcome can be listed, so these rates are exact.

use statrs::function::factorial::ln_factorial;

use crate::sample::own_clusters;
use crate::*;

/// The chance of these counts of outcomes that have these rates.
fn chance(outcomes: &[(usize, f64)]) -> f64 {
    let total: usize = outcomes.iter().map(|(count, _)| count).sum();
    let term = |&(count, rate): &(usize, f64)| match count {
        0 => 0.0,
        _ => count as f64 * rate.ln() - ln_factorial(count as u64),
    };
    (ln_factorial(total as u64) + outcomes.iter().map(term).sum::<f64>()).exp()
}

/// Every result over so many tasks: B's wins, its losses, and the comparison.
fn comparisons(tasks: usize) -> Vec<(usize, usize, Estimate)> {
    let counts = (0..=tasks).flat_map(|wins| (0..=tasks - wins).map(move |losses| (wins, losses)));
    let compare = |(wins, losses)| {
        let value = |task| f64::from(task < wins) - f64::from(task >= tasks - losses);
        let found = paired(&own_clusters((0..tasks).map(value)), alpha_for_look(1));
        (wins, losses, found.unwrap().estimate)
    };
    counts.map(compare).collect()
}

/// How often the interval misses when B wins and loses tasks at these rates.
fn miss_rate(results: &[(usize, usize, Estimate)], tasks: usize, win: f64, loss: f64) -> f64 {
    results
        .iter()
        .filter(|(_, _, found)| !(found.low..=found.high).contains(&(win - loss)))
        .map(|&(wins, losses, _)| {
            chance(&[
                (wins, win),
                (losses, loss),
                (tasks - wins - losses, (1.0 - win - loss).max(0.0)),
            ])
        })
        .sum()
}

#[test]
fn equal_agents_get_a_winner_at_most_5_percent_of_the_time_at_any_pass_rate() {
    let mut highest = 0.0_f64;
    for tasks in (1..=40).chain([89]) {
        let results = comparisons(tasks);
        // Agents with the same chance on every task disagree on at most half of them.
        for percent in 1..=25 {
            let each_way = f64::from(percent) / 100.0;
            highest = highest.max(miss_rate(&results, tasks, each_way, each_way));
        }
    }
    println!("exact false winners, at most: {highest:.4}");
    assert!(highest <= ALPHA);
}

#[test]
fn with_10_30_and_300_tasks_that_holds_however_often_the_agents_disagree() {
    for tasks in [10, 30, 300] {
        let results = comparisons(tasks);
        let rates = (1..=50).map(|percent| f64::from(percent) / 100.0);
        let highest = rates.map(|it| miss_rate(&results, tasks, it, it)).fold(0.0, f64::max);
        println!("exact false winners with {tasks} tasks, at most: {highest:.4}");
        assert!(highest <= ALPHA);
    }
}

#[test]
fn pass_rate_intervals_cover_95_percent_at_any_rate() {
    for tasks in [10, 30, 300] {
        let intervals: Vec<_> =
            (0..=tasks).map(|hits| rate_interval(hits, tasks).unwrap()).collect();
        for rate in (0..=500).map(|step| f64::from(step) / 500.0) {
            let covered: f64 = (0..=tasks)
                .filter(|&hits| (intervals[hits].low..=intervals[hits].high).contains(&rate))
                .map(|hits| chance(&[(hits, rate), (tasks - hits, 1.0 - rate)]))
                .sum();
            assert!(covered >= 0.95, "{tasks} tasks at {rate}: {covered}");
        }
    }
}
