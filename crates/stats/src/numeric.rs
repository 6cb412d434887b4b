use std::f64::consts::FRAC_PI_2;

use statrs::distribution::{ContinuousCDF, Normal};
use statrs::function::beta::beta_reg;

/// Where the rising function `f` crosses 0 in `low..=high`, by Ridders' method.
/// Each round at least halves the range, and most do far better.
fn root(low: f64, high: f64, f: impl Fn(f64) -> f64) -> f64 {
    let (mut low, mut high) = ((low, f(low)), (high, f(high)));
    for _ in 0..50 {
        let middle = low.0.midpoint(high.0);
        let at_middle = f(middle);
        let step = at_middle / (at_middle * at_middle - low.1 * high.1).sqrt();
        let guess = (middle - (middle - low.0) * step).max(low.0).min(high.0);
        let at_guess = f(guess);
        if at_guess.abs() < 1e-12 {
            return guess;
        }
        for point in [(middle, at_middle), (guess, at_guess)] {
            if (low.0..=high.0).contains(&point.0) {
                *(if point.1 < 0.0 { &mut low } else { &mut high }) = point;
            }
        }
    }
    low.0.midpoint(high.0)
}

/// The value that a standard normal exceeds in size with probability `alpha`.
pub(crate) fn normal_critical(alpha: f64) -> f64 {
    -Normal::standard().inverse_cdf(alpha / 2.0)
}

pub(crate) fn normal_p_value(z: f64) -> f64 {
    2.0 * Normal::standard().sf(z.abs())
}

pub(crate) fn t_p_value(t: f64, freedom: f64) -> f64 {
    // `beta_reg` refuses 0, and loses precision long after t is as good as normal.
    let freedom = freedom.clamp(1e-9, 1e6);
    beta_reg(freedom / 2.0, 0.5, freedom / (freedom + t * t))
}

/// The value that Student's t exceeds in size with probability `alpha`.
pub(crate) fn t_critical(alpha: f64, freedom: f64) -> f64 {
    // Searching over an angle covers every t, however heavy the tails.
    root(0.0, FRAC_PI_2, |angle| alpha - t_p_value(angle.tan(), freedom)).tan()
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
    root(0.0, 1.0, |x| beta_reg(a, b, x) - probability)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_hold_from_the_heaviest_tails_to_the_normal() {
        for alpha in [0.5, 0.05, 0.0002, 1e-6] {
            let cauchy = (FRAC_PI_2 * (1.0 - alpha)).tan();
            assert!((t_critical(alpha, 1.0) / cauchy - 1.0).abs() < 1e-5, "{alpha}");
            for freedom in [1e5, 1e9, 1e18] {
                assert!((t_critical(alpha, freedom) - normal_critical(alpha)).abs() < 1e-3);
            }
            for freedom in [0.0, 1e-9, 0.004, 0.1] {
                assert!(t_critical(alpha, freedom) > 100.0, "{alpha} {freedom}");
            }
        }
    }
}
