//! Error control over several comparisons, or several looks at one.

use crate::ALPHA;
use crate::paired::Evidence;
use crate::sample::Observation;

const FIRST_LOOK: f64 = 0.045;

/// The level for a run's first comparison (`look` 1) and for the one after each extension.
/// The levels add up to 5% however often the run is extended.
pub fn alpha_for_look(look: u32) -> f64 {
    let look = f64::from(look);
    if look <= 1.0 { FIRST_LOOK } else { (ALPHA - FIRST_LOOK) / (look * (look - 1.0)) }
}

/// Holm-adjusted p-values, in the order given.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let mut adjusted = vec![1.0; p_values.len()];
    let mut highest = 0.0_f64;
    for (rank, index) in order.into_iter().enumerate() {
        highest = highest.max((p_values[index] * (p_values.len() - rank) as f64).min(1.0));
        adjusted[index] = highest;
    }
    adjusted
}

/// Each agent's best and worst plausible rank (1 is the top), at the level `alpha` for that agent.
///
/// # Panics
/// Unless every agent has scores for the same tasks, which must be in the same order.
pub fn rank_intervals(agents: &[impl AsRef<[Observation]>], alpha: f64) -> Vec<(usize, usize)> {
    // For each agent and each of its rivals: the p-value, and whether the rival is ahead.
    let mut rivals = vec![Vec::new(); agents.len()];
    for (b, scores_b) in agents.iter().map(AsRef::as_ref).enumerate() {
        for (a, scores_a) in agents[..b].iter().map(AsRef::as_ref).enumerate() {
            assert_eq!(scores_a.len(), scores_b.len(), "ranks need shared tasks");
            let differences: Vec<_> = std::iter::zip(scores_a, scores_b)
                .map(|(a, b)| Observation { value: b.value - a.value, ..*a })
                .collect();
            if let Some(evidence) = Evidence::new(&differences) {
                let p_value = evidence.p_value();
                rivals[a].push((p_value, evidence.mean > 0.0));
                rivals[b].push((p_value, evidence.mean < 0.0));
            }
        }
    }
    let ranks = |rivals: Vec<(f64, bool)>| {
        let (p_values, ahead): (Vec<_>, Vec<_>) = rivals.into_iter().unzip();
        let (mut best, mut worst) = (1, agents.len());
        for (p_value, ahead) in holm(&p_values).into_iter().zip(ahead) {
            if p_value < alpha {
                best += usize::from(ahead);
                worst -= usize::from(!ahead);
            }
        }
        (best, worst)
    };
    rivals.into_iter().map(ranks).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::own_clusters;

    #[test]
    fn endless_looks_stay_within_five_percent() {
        let total: f64 = (1..100_000).map(alpha_for_look).sum();
        assert!((0.0499..=ALPHA).contains(&total), "{total}");
    }

    #[test]
    fn ranks_overlap_only_between_agents_that_cannot_be_told_apart() {
        let solving = |count| own_clusters((0..100).map(|task| f64::from(task < count)));
        let agents = [solving(50), solving(95), solving(51), solving(5)];
        assert_eq!(rank_intervals(&agents, FIRST_LOOK), [(2, 3), (1, 1), (2, 3), (4, 4)]);
        assert_eq!(rank_intervals(&[solving(3)], FIRST_LOOK), [(1, 1)]);
        assert_eq!(rank_intervals(&[[], []], FIRST_LOOK), [(1, 2), (1, 2)]);
    }
}
