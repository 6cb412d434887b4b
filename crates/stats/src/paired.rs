//! The paired t-test, with two guards for the cases where it is wrong on scores.
//! A difference is ruled out only if the test and both guards rule it out.

use crate::numeric::{normal_critical, normal_p_value, t_critical, t_p_value};
use crate::sample::{Estimate, Observation, Sample};

/// A difference this small is rounding, left by averaging the same scores in another order.
const TIE: f64 = 1e-12;
/// So few tasks say nothing of how far the next may differ, however alike they are.
const FEW_TASKS: f64 = 4.0;
const MOSTLY_TIES: f64 = 0.8;

/// Which agent was shown to be better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Undecided,
    A,
    B,
}

/// A comparison of two agents on the same tasks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Paired {
    /// The mean of B - A. Its interval leaves out 0 exactly when `p_value < alpha`.
    pub estimate: Estimate,
    /// Two-sided, against no difference.
    pub p_value: f64,
    pub alpha: f64,
    /// Cluster-robust; 0 for a single task.
    pub standard_error: f64,
    /// The independent tasks or clusters that the data is worth. A winner needs about six.
    pub units: f64,
}

impl Paired {
    pub fn decision(&self) -> Decision {
        if self.estimate.low > 0.0 {
            Decision::B
        } else if self.estimate.high < 0.0 {
            Decision::A
        } else {
            Decision::Undecided
        }
    }
}

/// Compares two agents from B - A on each task, at the two-sided level `alpha`.
/// `None` without differences, or unless `alpha` is strictly between 0 and 1.
pub fn paired(differences: &[Observation], alpha: f64) -> Option<Paired> {
    let evidence = Evidence::new(differences)?;
    (alpha > 0.0 && alpha < 1.0).then(|| evidence.at(alpha))
}

/// What the test needs to know of the differences.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Evidence {
    pub mean: f64,
    /// Independent units.
    pub size: f64,
    /// Of the mean.
    pub variance: f64,
    /// How far an unseen task may differ, either way.
    pub reach: f64,
    /// The ways to be misled by unseen tasks: two, but one where nearly all that was seen is ties,
    /// which look the same from either side.
    sides: f64,
    /// The second central moment of the units.
    spread: f64,
    /// The third.
    skew: f64,
}

impl Evidence {
    pub fn new(differences: &[Observation]) -> Option<Self> {
        let sample = Sample::new(differences)?;
        let Sample { mean, size, .. } = sample;
        let ties = sample.average(|value| f64::from(value.abs() < TIE));
        Some(Self {
            mean: mean.clamp(-1.0, 1.0),
            size,
            variance: sample.robust_spread() / (size - 1.0).max(f64::MIN_POSITIVE),
            reach: reach(typical_difference(&sample), ties, differences.len()),
            sides: if ties > MOSTLY_TIES + TIE { 1.0 } else { 2.0 },
            spread: sample.moment(2),
            skew: sample.moment(3),
        })
    }

    pub fn at(&self, alpha: f64) -> Paired {
        let (mut low, mut high) = (-1.0_f64, 1.0_f64);
        if self.size > 1.0 {
            let t_margin = t_critical(alpha, self.size - 1.0) * self.variance.sqrt();
            let margin = |side: f64| {
                let guards = self.skew_margin(side, alpha).max(self.unseen_margin(side, alpha));
                t_margin.max(guards)
            };
            low = low.max(self.mean - margin(-1.0));
            high = high.min(self.mean + margin(1.0));
        }
        Paired {
            estimate: Estimate { value: self.mean, low, high },
            p_value: self.p_value(),
            alpha,
            standard_error: self.variance.sqrt(),
            units: self.size,
        }
    }

    pub fn p_value(&self) -> f64 {
        let gap = self.mean.abs();
        if self.size <= 1.0 || gap < TIE {
            return 1.0;
        }
        let t = t_p_value(gap / self.variance.sqrt(), self.size - 1.0);
        let unseen = self.sides * (self.reach / (self.reach + gap)).powf(self.size);
        t.max(unseen).max(self.skew_p_value()).min(1.0)
    }

    /// A share of tasks may have escaped the sample altogether, and all lean to one `side`.
    fn unseen_margin(&self, side: f64, alpha: f64) -> f64 {
        let share = 1.0 - (alpha / self.sides).powf(1.0 / self.size);
        share * (self.reach - side * self.mean)
    }

    /// A score test, like Wilson's: if the true mean lay `h` to one side, the spread would be
    /// `spread + tilt * h - h * h`, not the one observed.
    fn skew_margin(&self, side: f64, alpha: f64) -> f64 {
        let Some((tilt, units)) = self.tilt(side) else { return 0.0 };
        let a = 1.0 + units / normal_critical(alpha).powi(2);
        (tilt + (tilt * tilt + 4.0 * a * self.spread).sqrt()) / (2.0 * a)
    }

    fn skew_p_value(&self) -> f64 {
        let Some((tilt, units)) = self.tilt(-self.mean.signum()) else { return 0.0 };
        let gap = self.mean.abs();
        let spread_if_equal = (self.spread + tilt * gap - gap * gap).max(0.0);
        normal_p_value(gap * (units / spread_if_equal).sqrt())
    }

    /// The rate at which the spread grows towards `side`, and the units that share it.
    fn tilt(&self, side: f64) -> Option<(f64, f64)> {
        let units = self.spread / self.variance * self.size / (self.size - 1.0);
        (self.spread > TIE * TIE).then(|| (side * self.skew / self.spread, units))
    }
}

/// The mean size of the differences that are not ties, each counted by its part in the variance.
fn typical_difference(sample: &Sample) -> f64 {
    let (mut total, mut weights) = (0.0, f64::MIN_POSITIVE);
    for unit in sample.units.iter().filter(|unit| unit.mean.abs() >= TIE) {
        total += unit.weight.powi(2) * unit.mean.abs();
        weights += unit.weight.powi(2);
    }
    total / weights
}

/// How far an unseen task may differ: as far as the `typical` task that is not a tie, or further
/// where `ties` are common, since tasks that both agents pass or both fail tend to flip outright.
pub(crate) fn reach(typical: f64, ties: f64, tasks: usize) -> f64 {
    typical.max(ties + (FEW_TASKS / tasks as f64).powi(2)).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ALPHA;
    use crate::random::SplitMix64;
    use crate::sample::own_clusters;

    fn compare(values: &[f64]) -> Paired {
        paired(&own_clusters(values.iter().copied()), ALPHA).unwrap()
    }

    #[test]
    fn a_few_ties_or_near_ties_show_nothing() {
        for values in [&[0.0][..], &[0.0; 3], &[0.001, 0.002, 0.001], &[0.0, 0.0, 0.0, 0.001]] {
            let Estimate { low, high, .. } = compare(values).estimate;
            assert!(low < -0.5 && high > 0.5, "{values:?}: {low} {high}");
        }
    }

    #[test]
    fn a_margin_of_five_points_takes_59_ties() {
        assert!(compare(&[0.0; 58]).estimate.low < -0.05);
        assert!(compare(&[0.0; 59]).estimate.low > -0.05);
    }

    #[test]
    fn a_clean_sweep_is_the_sign_test() {
        assert_eq!(compare(&[1.0; 5]).decision(), Decision::Undecided);
        assert_eq!(compare(&[1.0; 6]).decision(), Decision::B);
        assert_eq!(compare(&[-1.0; 6]).decision(), Decision::A);
        assert!((compare(&[1.0; 6]).p_value - 2.0 / 64.0).abs() < 1e-12);
    }

    #[test]
    fn a_small_steady_gain_wins_and_rounding_does_not() {
        assert_eq!(compare(&[0.02; 30]).decision(), Decision::B);
        assert_eq!(compare(&[0.1 + 0.2 - 0.3; 3000]).decision(), Decision::Undecided);
    }

    #[test]
    fn unusable_input_gives_nothing() {
        assert_eq!(paired(&[], ALPHA), None);
        assert_eq!(paired(&own_clusters([f64::NAN]), ALPHA), None);
        assert_eq!(paired(&own_clusters([1.0]), 0.0), None);
    }

    #[test]
    fn interval_and_test_agree_and_swapping_agents_mirrors_them() {
        let mut random = SplitMix64(1);
        let mut below = |limit: u64| random.next() % limit;
        for _ in 0..3000 {
            let (steps, lean, clusters) = (1 + below(5), below(3), 1 + below(60));
            let mut tasks: Vec<_> = (0..=below(40))
                .map(|_| {
                    let step = (0..=lean).map(|_| below(2 * steps + 1)).max().unwrap();
                    let value = step as f64 / steps as f64 - 1.0;
                    Observation { value, cluster: below(clusters) as u32 }
                })
                .collect();
            let alpha = [0.2, ALPHA, 0.003][below(3) as usize];
            let forward = paired(&tasks, alpha).unwrap();
            let Estimate { value, low, high } = forward.estimate;
            assert!([-1.0, low, value, high, 1.0].is_sorted() && low < high, "{forward:?}");
            let decided = forward.decision() != Decision::Undecided;
            assert_eq!(decided, forward.p_value < alpha, "{forward:?}");

            tasks.iter_mut().for_each(|task| task.value = -task.value);
            let swapped = paired(&tasks, alpha).unwrap();
            assert_eq!((swapped.estimate.high, swapped.p_value), (-low, forward.p_value));
        }
    }
}
