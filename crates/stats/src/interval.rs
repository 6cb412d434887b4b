use crate::ALPHA;
use crate::numeric::{beta_quantile, normal_critical};
use crate::sample::{Estimate, Observation, Sample};

/// From this many units on, Wilson's interval has no part in the result.
const EXACT_FROM: f64 = 10.0;

/// The mean of scores in 0..=1 with its 95% interval, or `None` without scores.
pub fn mean_interval(scores: &[Observation]) -> Option<Estimate> {
    let sample = Sample::new(scores)?;
    let shape = Shape {
        mean: sample.mean.clamp(0.0, 1.0),
        size: sample.size,
        spread: sample.moment(2),
        robust_spread: sample.robust_spread(),
        skew: sample.moment(3),
    };
    Some(shape.estimate())
}

/// The share `hits / n` with its 95% interval, or `None` if it is not a share.
pub fn rate_interval(hits: usize, n: usize) -> Option<Estimate> {
    let mean = hits as f64 / n as f64;
    let spread = mean * (1.0 - mean);
    let skew = spread * (1.0 - 2.0 * mean);
    let shape = Shape { mean, size: n as f64, spread, robust_spread: spread, skew };
    (mean <= 1.0).then(|| shape.estimate())
}

/// The moments of a [`Sample`].
#[derive(Clone, Copy)]
struct Shape {
    mean: f64,
    size: f64,
    spread: f64,
    robust_spread: f64,
    skew: f64,
}

impl Shape {
    fn estimate(self) -> Estimate {
        let mirrored = Self { mean: 1.0 - self.mean, skew: -self.skew, ..self };
        Estimate { value: self.mean, low: self.low(), high: (1.0 - mirrored.low()).max(self.mean) }
    }

    fn low(self) -> f64 {
        let exact_share = ((self.size - 1.0) / (EXACT_FROM - 1.0)).min(1.0);
        let blend = exact_share * self.dirichlet_low()
            + (1.0 - exact_share) * wilson_low(self.mean, self.size);
        blend.clamp(0.0, self.mean)
    }

    /// Gaffke's bound: add one score of 0, weight the scores at random (Dirichlet), and take a low
    /// quantile of their mean. That mean is fitted with a beta on `0..=top` that has the same
    /// three moments. On 0/1 scores the fit is exact, and the bound is Clopper-Pearson's.
    fn dirichlet_low(self) -> f64 {
        let Self { mean, size, spread, robust_spread, skew } = self;
        let zero = 1.0 / (size + 1.0);
        let (seen, shift) = (1.0 - zero, zero * mean);
        let centre = mean - shift;
        let variance = |spread: f64| seen * (spread + shift * mean) / (size + 2.0);
        let cubes = seen * (skew + 3.0 * spread * shift + shift.powi(3)) - zero * centre.powi(3);
        let (second, third) = (variance(spread), 2.0 * cubes / ((size + 2.0) * (size + 3.0)));

        let fitted = (third * (centre * centre - second) - 4.0 * second * second * centre)
            / (third * centre - 2.0 * second * second);
        let top = if fitted > centre { fitted.clamp(mean, 1.0) } else { 1.0 };
        // Clusters of unequal size can suggest more spread than the scale has room for.
        let widest = robust_spread.min(mean * (top - mean));
        top * beta_quantile(centre / top, variance(widest) / (top * top), ALPHA / 2.0)
    }
}

fn wilson_low(mean: f64, size: f64) -> f64 {
    let k = normal_critical(ALPHA).powi(2) / size;
    (mean + k / 2.0 - (k * mean * (1.0 - mean) + k * k / 4.0).sqrt()) / (1.0 + k)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::SplitMix64;
    use crate::sample::own_clusters;

    #[test]
    fn one_pass_gives_wilsons_interval() {
        let estimate = mean_interval(&[Observation { value: 1.0, cluster: 0 }]).unwrap();
        assert!((estimate.low - 0.2065).abs() < 1e-4, "{estimate:?}");
        assert_eq!((estimate.value, estimate.high), (1.0, 1.0));
    }

    #[test]
    fn each_further_pass_raises_the_lower_end() {
        let lows: Vec<f64> = (1..60).map(|n| rate_interval(n, n).unwrap().low).collect();
        assert!(lows.is_sorted_by(|a, b| a < b), "{lows:?}");
    }

    #[test]
    fn equal_scores_leave_room_on_each_open_side() {
        for n in [1, 2, 9, 10, 300, 100_000] {
            for score in [0.0, 1e-6, 0.3, 0.5, 0.999, 1.0] {
                let found = mean_interval(&own_clusters(vec![score; n])).unwrap();
                let Estimate { value, low, high } = found;
                assert!(low >= 0.0 && high <= 1.0, "{n} {found:?}");
                assert!(low < value || score == 0.0, "{n} {found:?}");
                assert!(high > value || score == 1.0, "{n} {found:?}");
                assert!(high - low < 8.0 / n as f64, "{n} {found:?}");
            }
        }
    }

    #[test]
    fn copies_within_a_cluster_add_nothing() {
        let once = own_clusters((0..12).map(|task| f64::from(task % 3) / 2.0));
        let (single, copied) = (mean_interval(&once), mean_interval(&once.repeat(20)));
        assert!((single.unwrap().low - copied.unwrap().low).abs() < 1e-9);
    }

    #[test]
    fn one_huge_cluster_counts_for_little_more_than_one_task() {
        let mut tasks = own_clusters([1.0, 0.0, 1.0]);
        tasks.extend([Observation { value: 0.0, cluster: 9 }; 500]);
        let found = mean_interval(&tasks).unwrap();
        assert!(found.low < 0.001 && found.high > 0.75, "{found:?}");
    }

    #[test]
    fn odd_shapes_and_clusters_keep_a_margin_of_at_least_one_unseen_task() {
        let mut random = SplitMix64(2);
        let mut below = |limit: u64| random.next() % limit;
        for _ in 0..5000 {
            let levels = [(); 3].map(|()| below(21) as f64 / 20.0);
            let (rarity, clusters) = (1 + below(30), 1 + below(40));
            let tasks: Vec<_> = (0..=below(80))
                .map(|_| Observation {
                    value: levels[below(rarity + 2).min(2) as usize],
                    cluster: below(clusters).min(below(clusters)) as u32,
                })
                .collect();
            let Estimate { value, low, high } = mean_interval(&tasks).unwrap();
            let unseen = 1.0 / (tasks.len() + 1) as f64;
            assert!((0.0..=value * (1.0 - unseen)).contains(&low), "{low} {tasks:?}");
            assert!((value + (1.0 - value) * unseen..=1.0).contains(&high), "{high} {tasks:?}");
        }
    }

    #[test]
    fn instances_of_a_lone_template_count_one_by_one() {
        let found = mean_interval(&[Observation { value: 1.0, cluster: 7 }; 40]);
        assert!((found.unwrap().low - rate_interval(40, 40).unwrap().low).abs() < 1e-9);
    }

    #[test]
    fn no_numbers_give_no_interval() {
        assert_eq!(mean_interval(&[]), None);
        assert_eq!(mean_interval(&own_clusters([1.0, f64::NAN])), None);
        assert_eq!(rate_interval(0, 0), None);
        assert_eq!(rate_interval(3, 2), None);
    }
}
