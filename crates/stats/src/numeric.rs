use statrs::distribution::{ContinuousCDF, Normal};
use statrs::function::beta::beta_reg;

/// The point in `low..=high` where `holds` turns from true to false.
pub(crate) fn boundary(mut low: f64, mut high: f64, holds: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..50 {
        let middle = low.midpoint(high);
        if holds(middle) {
            low = middle;
        } else {
            high = middle;
        }
    }
    low.midpoint(high)
}

/// The value that a standard normal exceeds in size with probability `alpha`.
pub(crate) fn normal_critical(alpha: f64) -> f64 {
    -Normal::standard().inverse_cdf(alpha / 2.0)
}

/// A quantile of the beta distribution that has this mean and variance.
pub(crate) fn beta_quantile(mean: f64, variance: f64, probability: f64) -> f64 {
    let size = mean * (1.0 - mean) / variance - 1.0;
    let (a, b) = (mean * size, (1.0 - mean) * size);
    if !(a > 0.0 && b > 0.0 && size.is_finite()) {
        return mean;
    }
    // `beta_reg` stops converging on shapes this large, which are as good as normal.
    if a.min(b) > 1e4 {
        return mean + variance.sqrt() * Normal::standard().inverse_cdf(probability);
    }
    boundary(0.0, 1.0, |x| beta_reg(a, b, x) < probability)
}
