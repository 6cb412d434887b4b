//! Figures against those of scipy and statsmodels, which `make_fixtures.py` records.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use trialrun_stats::*;

fn fixture<T: DeserializeOwned>(name: &str) -> T {
    let all: serde_json::Value = serde_json::from_str(include_str!("fixtures.json")).unwrap();
    T::deserialize(&all[name]).unwrap()
}

fn in_clusters_of(size: u32, values: &[f64]) -> Vec<Observation> {
    let tasks = values.iter().zip(0..);
    tasks.map(|(&value, task)| Observation { value, cluster: task / size }).collect()
}

#[track_caller]
fn assert_within(tolerance: f64, found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    let close = std::iter::zip(found, expected).all(|(a, b)| (a - b).abs() < tolerance);
    assert!(close, "{found:?}, expected {expected:?}");
}

#[test]
fn pass_rates_get_the_clopper_pearson_interval_or_wilsons_for_one_task() {
    #[derive(Deserialize)]
    struct Case {
        hits: usize,
        n: usize,
        interval: [f64; 2],
    }
    for Case { hits, n, interval } in fixture::<Vec<_>>("rates") {
        let scores: Vec<_> = (0..n).map(|task| f64::from(task < hits)).collect();
        for found in [rate_interval(hits, n), mean_interval(&in_clusters_of(1, &scores))] {
            assert_within(1e-8, &[found.unwrap().low, found.unwrap().high], &interval);
        }
    }
}

#[test]
fn fractional_scores_get_gaffkes_interval_to_half_a_point() {
    #[derive(Deserialize)]
    struct Case {
        scores: Vec<f64>,
        interval: [f64; 2],
    }
    for Case { scores, interval } in fixture::<Vec<_>>("means") {
        let found = mean_interval(&in_clusters_of(1, &scores)).unwrap();
        assert_within(0.005, &[found.low, found.high], &interval);
    }
}

#[test]
fn ordinary_comparisons_are_the_t_test_with_or_without_clusters() {
    #[derive(Deserialize)]
    struct Case {
        differences: Vec<f64>,
        cluster_size: u32,
        alpha: f64,
        p_value: f64,
        interval: [f64; 2],
    }
    for case in fixture::<Vec<Case>>("paired") {
        let tasks = in_clusters_of(case.cluster_size, &case.differences);
        let found = paired(&tasks, case.alpha).unwrap();
        assert_within(1e-8, &[found.estimate.low, found.estimate.high], &case.interval);
        assert_within(1e-8, &[found.p_value], &[case.p_value]);
    }
}

#[test]
fn a_clean_sweep_is_the_exact_sign_test() {
    for (tasks, p_value) in fixture::<Vec<(usize, f64)>>("sweeps") {
        let found = paired(&in_clusters_of(1, &vec![1.0; tasks]), ALPHA).unwrap();
        assert_within(1e-12, &[found.p_value], &[p_value]);
    }
}

#[test]
fn pass_at_k_and_pass_all_k_are_hypergeometric() {
    #[derive(Deserialize)]
    struct Case {
        n: usize,
        c: usize,
        k: usize,
        any: f64,
        all: f64,
    }
    for Case { n, c, k, any, all } in fixture::<Vec<_>>("passes") {
        let found = [pass_at_k(n, c, k).unwrap(), pass_all_k(n, c, k).unwrap()];
        assert_within(1e-10, &found, &[any, all]);
    }
}

#[test]
fn plans_match() {
    #[derive(Deserialize)]
    struct Case {
        difference: f64,
        variance: f64,
        tasks: usize,
    }
    for Case { difference, variance, tasks } in fixture::<Vec<_>>("plans") {
        assert!(detectable_difference(tasks, variance) <= difference);
        assert!(detectable_difference(tasks - 1, variance) > difference);
    }
}

#[test]
fn holms_correction_matches() {
    let [p_values, adjusted] = fixture::<[Vec<f64>; 2]>("holm");
    assert_within(1e-12, &holm(&p_values), &adjusted);
}
