//! Error rates, power and savings, measured on seeded runs. `--nocapture` prints the tables.

mod exact;
mod scenario;

use self::scenario::{Draw, SCENARIOS, Scenario, THIN};
use crate::numeric::t_critical;
use crate::paired::Evidence;
use crate::random::SplitMix64;
use crate::*;

const SIZES: [usize; 3] = [10, 30, 300];

/// Averages what `measure` returns over `runs` simulated runs. Every call uses the same seed.
fn average<const N: usize>(
    scenario: &Scenario,
    tasks: usize,
    skill: f64,
    runs: u32,
    mut measure: impl FnMut(&Draw) -> [f64; N],
) -> [f64; N] {
    let mut random = SplitMix64(0);
    let mut totals = [0.0; N];
    for _ in 0..runs {
        let figures = measure(&scenario.draw(tasks, skill, &mut random));
        std::iter::zip(&mut totals, figures).for_each(|(total, figure)| *total += figure);
    }
    totals.map(|total| total / f64::from(runs))
}

/// The skill whose gap is `times` the one that so many tasks were planned to detect.
fn planned_skill(scenario: &Scenario, tasks: usize, times: f64) -> f64 {
    (0..8).fold(0.0, |skill, _| {
        let [variance] =
            average(scenario, 300, skill, 50, |draw| [evidence(draw).variance * 300.0]);
        (times * detectable_difference(tasks, variance) / scenario.gap(1.0).abs()).min(1.0)
    })
}

fn evidence(draw: &Draw) -> Evidence {
    Evidence::new(&draw.differences).unwrap()
}

fn wins(differences: &[Observation], look: u32) -> bool {
    Evidence::new(differences).unwrap().p_value() < alpha_for_look(look)
}

fn until_decided(differences: &[Observation]) -> Sequential {
    let mut test = Sequential::new(differences.len());
    for &difference in differences {
        test.push(difference);
    }
    test
}

fn covers(estimate: Estimate, truth: f64) -> f64 {
    f64::from((estimate.low..=estimate.high).contains(&truth))
}

/// Prints a row for each scenario and size, then fails if any row did not hold.
fn table(
    columns: &str,
    scenarios: &[Scenario],
    sizes: &[usize],
    row: impl Fn(&Scenario, usize) -> (Vec<f64>, bool),
) {
    let mut text = format!("scenario, tasks, {columns} (all in %)\n");
    let mut all_hold = true;
    for scenario in scenarios {
        for &tasks in sizes {
            let (figures, holds) = row(scenario, tasks);
            text += &format!("{:20}{tasks:4}", scenario.name);
            text.extend(figures.iter().map(|figure| format!("{:7.1}", 100.0 * figure)));
            text += if holds { "\n" } else { "  <- misses its target\n" };
            all_hold &= holds;
        }
    }
    println!("{text}");
    assert!(all_hold);
}

#[test]
fn intervals_cover_at_least_94_percent() {
    table("mean, difference, difference at the stop", &SCENARIOS, &SIZES, |scenario, tasks| {
        let skill = planned_skill(scenario, tasks, 0.5);
        let figures = average(scenario, tasks, skill, 2000, |draw| {
            let fixed = paired(&draw.differences, alpha_for_look(1)).unwrap();
            let stopped = until_decided(&draw.differences).result().unwrap();
            [
                covers(mean_interval(&draw.scores_a).unwrap(), scenario.rate),
                covers(fixed.estimate, scenario.gap(skill)),
                covers(stopped.estimate, scenario.gap(skill)),
            ]
        });
        (figures.into(), figures.iter().all(|&coverage| coverage >= 0.94))
    });
}

#[test]
fn equal_agents_get_a_winner_at_most_5_percent_of_the_time() {
    table("one look, until decided", &SCENARIOS, &SIZES, |scenario, tasks| {
        let figures = average(scenario, tasks, 0.0, 12_000, |draw| {
            let stopped = until_decided(&draw.differences).decision() != Decision::Undecided;
            [wins(&draw.differences, 1), stopped].map(f64::from)
        });
        (figures.into(), figures.iter().all(|&rate| rate <= 0.05))
    });
}

/// The plain t-test's margin of error, for runs like this one.
fn t_margin(scenario: &Scenario, tasks: usize) -> impl Fn(&[Observation]) -> f64 {
    let size = evidence(&scenario.draw(tasks, 0.0, &mut SplitMix64(0))).size;
    let critical = t_critical(ALPHA, size - 1.0);
    move |values| critical * Evidence::new(values).unwrap().variance.sqrt()
}

/// At `times` the planned gap: the t-test's power, ours, our relative width, and each one's coverage.
fn against_t(scenario: &Scenario, tasks: usize, times: f64) -> [f64; 5] {
    let (skill, t_margin) = (planned_skill(scenario, tasks, times), t_margin(scenario, tasks));
    let [t_power, power, t_width, width, t_coverage, coverage] =
        average(scenario, tasks, skill, 2000, |draw| {
            let ours = paired(&draw.differences, alpha_for_look(1)).unwrap();
            let margin = t_margin(&draw.differences);
            [
                f64::from(ours.estimate.value.abs() > margin),
                f64::from(ours.decision() != Decision::Undecided),
                2.0 * margin,
                ours.estimate.high - ours.estimate.low,
                f64::from((ours.estimate.value - scenario.gap(skill)).abs() <= margin),
                covers(ours.estimate, scenario.gap(skill)),
            ]
        });
    [t_power, power, width / t_width, t_coverage, coverage]
}

#[test]
fn power_and_width_stay_close_to_the_t_tests() {
    let columns =
        "at none, half and all of the planned gap: t's power, power, width, t's coverage, coverage";
    table(columns, &SCENARIOS, &[30, 300], |scenario, tasks| {
        let figures = [0.0, 0.5, 1.0].map(|times| against_t(scenario, tasks, times));
        let close = |&[t_power, power, width, _, coverage]: &[f64; 5]| {
            power >= t_power - 0.05 && width <= 1.2 && coverage >= 0.94
        };
        (figures.concat(), figures.iter().all(close))
    });
}

#[test]
fn thin_evidence_costs_power_and_width_but_not_coverage() {
    let columns =
        "at none and all of the planned gap: t's power, power, width, t's coverage, coverage";
    table(columns, &THIN, &[30, 300], |scenario, tasks| {
        let figures = [0.0, 1.0].map(|times| against_t(scenario, tasks, times));
        (figures.concat(), figures.iter().all(|&[.., coverage]| coverage >= 0.94))
    });
}

#[test]
fn a_means_interval_is_close_to_the_t_interval_wherever_that_covers() {
    table("width, t's coverage", &SCENARIOS, &[30, 300], |scenario, tasks| {
        let t_margin = t_margin(scenario, tasks);
        let [width, t_width, t_coverage] = average(scenario, tasks, 0.0, 1000, |draw| {
            let ours = mean_interval(&draw.scores_a).unwrap();
            let margin = t_margin(&draw.scores_a);
            let t_covers = (ours.value - scenario.rate).abs() <= margin;
            [ours.high - ours.low, 2.0 * margin, f64::from(t_covers)]
        });
        (vec![width / t_width, t_coverage], width <= 1.2 * t_width || t_coverage < 0.94)
    });
}

#[test]
fn twice_the_planned_gap_needs_at_most_half_the_trials() {
    table(
        "trials used, winners, winners at the planned gap",
        &SCENARIOS,
        &[300],
        |scenario, tasks| {
            let at = |times| {
                average(scenario, tasks, planned_skill(scenario, tasks, times), 1000, |draw| {
                    let test = until_decided(&draw.differences);
                    let better = if scenario.gap(1.0) > 0.0 { Decision::B } else { Decision::A };
                    [test.tasks_used() as f64 / tasks as f64, f64::from(test.decision() == better)]
                })
            };
            let ([used, winners], [_, power]) = (at(2.0), at(1.0));
            (vec![used, winners, power], used <= 0.5 && winners >= 0.99)
        },
    );
}

#[test]
fn extending_a_run_again_and_again_keeps_false_winners_within_5_percent() {
    let [rate] = average(&SCENARIOS[0], 160, 0.0, 20_000, |draw| {
        let mut looks = std::iter::zip([20, 40, 80, 160], 1..);
        [f64::from(looks.any(|(tasks, look)| wins(&draw.differences[..tasks], look)))]
    });
    println!("false winners over four looks: {rate:.4}");
    assert!(rate <= 0.05);
}

#[test]
fn an_agent_among_equals_is_rarely_denied_any_rank() {
    let mut random = SplitMix64(0);
    let denied = (0..2000).filter(|_| {
        let agents = [(); 5].map(|()| SCENARIOS[0].draw(30, 0.0, &mut random).scores_a);
        rank_intervals(&agents, alpha_for_look(1))[0] != (1, 5)
    });
    let rate = denied.count() as f64 / 2000.0;
    println!("one of five equal agents denied a rank: {rate:.4}");
    assert!(rate <= 0.05);
}
