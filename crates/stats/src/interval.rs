use crate::ALPHA;
use crate::numeric::{beta_quantile, normal_critical};
use crate::sample::{Estimate, Observation, Sample};

/// From this many units on, Wilson's interval has no part in the result.
const EXACT_FROM: f64 = 10.0;

/// The mean of scores in 0..=1 with its 95% interval, or `None` without scores.
pub fn mean_interval(scores: &[Observation]) -> Option<Estimate> {
    let sample = Sample::new(scores)?;
    Some(interval(sample.mean, sample.spread_about(sample.mean), sample.size))
}

/// The share `hits / n` with its 95% interval, or `None` if it is not a share.
pub fn rate_interval(hits: usize, n: usize) -> Option<Estimate> {
    let rate = hits as f64 / n as f64;
    (rate <= 1.0).then(|| interval(rate, rate * (1.0 - rate), n as f64))
}

fn interval(mean: f64, spread: f64, size: f64) -> Estimate {
    let mean = mean.clamp(0.0, 1.0);
    let exact_share = ((size - 1.0) / (EXACT_FROM - 1.0)).min(1.0);
    let low = |mean: f64| {
        let blend = exact_share * dirichlet_low(mean, spread, size)
            + (1.0 - exact_share) * wilson_low(mean, size);
        blend.clamp(0.0, mean)
    };
    Estimate { value: mean, low: low(mean).min(mean), high: (1.0 - low(1.0 - mean)).max(mean) }
}

/// Gaffke's bound: add one score of 0, weight the scores at random (Dirichlet), and take a low
/// quantile of their mean, here from a beta fitted to it. On 0/1 scores this is Clopper-Pearson.
fn dirichlet_low(mean: f64, spread: f64, size: f64) -> f64 {
    let seen = size / (size + 1.0);
    let spread_with_zero = seen * spread + seen * (1.0 - seen) * mean * mean;
    beta_quantile(seen * mean, spread_with_zero / (size + 2.0), ALPHA / 2.0)
}

fn wilson_low(mean: f64, size: f64) -> f64 {
    let k = normal_critical(ALPHA).powi(2) / size;
    (mean + k / 2.0 - (k * mean * (1.0 - mean) + k * k / 4.0).sqrt()) / (1.0 + k)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_pass_gives_wilsons_interval() {
        let estimate = mean_interval(&[Observation { value: 1.0, cluster: 0 }]).unwrap();
        assert!((estimate.low - 0.2065).abs() < 1e-4, "{estimate:?}");
        assert_eq!((estimate.value, estimate.high), (1.0, 1.0));
    }
}
