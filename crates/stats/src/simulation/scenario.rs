//! Made-up benchmarks whose true means are known exactly.

use crate::random::{SplitMix64, shuffle};
use crate::sample::Observation;

#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    /// A's true mean.
    pub rate: f64,
    /// How far difficulty moves a task's rate, as a share of the room that it has.
    pub variety: f64,
    /// The same for how well a task suits one agent.
    pub fit: f64,
    pub attempts: u32,
    /// Scores are pass or fail, or else fall up to this far from the task's rate.
    pub noise: Option<f64>,
    /// Repeated until there are enough tasks. A cluster shares its difficulty and fit.
    pub cluster_sizes: &'static [usize],
}

const PLAIN: Scenario = Scenario {
    name: "binary",
    rate: 0.5,
    variety: 0.0,
    fit: 0.0,
    attempts: 1,
    noise: None,
    cluster_sizes: &[1],
};
const VARIED: Scenario = Scenario { variety: 0.8, fit: 0.5, ..PLAIN };

pub const SCENARIOS: [Scenario; 10] = [
    PLAIN,
    Scenario { name: "varied difficulty", rate: 0.4, variety: 1.0, ..PLAIN },
    Scenario { name: "five attempts", attempts: 5, ..VARIED },
    Scenario { name: "rate 5%", rate: 0.05, ..PLAIN },
    Scenario { name: "rate 90%", rate: 0.9, ..PLAIN },
    Scenario { name: "five attempts, 90%", rate: 0.9, attempts: 5, ..VARIED },
    Scenario { name: "fractional", rate: 0.6, noise: Some(1.0), ..VARIED },
    Scenario { name: "fractional, quiet", noise: Some(0.1), fit: 0.1, ..VARIED },
    Scenario { name: "clusters of 3", cluster_sizes: &[3], ..VARIED },
    Scenario { name: "clusters of 1 to 5", cluster_sizes: &[1, 5, 1, 2, 1], ..VARIED },
];

/// With 30 tasks, these hold too little evidence for the guards to let the t-test have its way.
pub const THIN: [Scenario; 5] = [
    Scenario { name: "rate 2%", rate: 0.02, ..PLAIN },
    Scenario { name: "five attempts, 95%", rate: 0.95, attempts: 5, ..VARIED },
    Scenario { name: "five attempts, 98%", rate: 0.98, attempts: 5, ..VARIED },
    Scenario { name: "clusters of 5", cluster_sizes: &[5], ..VARIED },
    Scenario { name: "clusters of 10", cluster_sizes: &[10], ..VARIED },
];

pub struct Draw {
    pub scores_a: Vec<Observation>,
    pub differences: Vec<Observation>,
}

impl Scenario {
    /// The true B - A when B has `skill`. It moves every task's rate that share of the way to the
    /// further end of the scale, so B is the worse agent where A is near the top.
    pub fn gap(&self, skill: f64) -> f64 {
        skill * (self.far_end() - self.rate)
    }

    fn far_end(&self) -> f64 {
        f64::from(self.rate <= 0.5)
    }

    /// One run, with its differences in shuffled order.
    pub fn draw(&self, tasks: usize, skill: f64, random: &mut SplitMix64) -> Draw {
        let mut scores_a = Vec::with_capacity(tasks);
        let mut differences = Vec::with_capacity(tasks);
        for (cluster, &size) in (0..).zip(self.cluster_sizes.iter().cycle()) {
            let rate = jitter(self.rate, self.variety, random);
            let rate_a = jitter(rate, self.fit, random);
            let rate_b = jitter(rate + skill * (self.far_end() - rate), self.fit, random);
            for _ in 0..size.min(tasks - scores_a.len()) {
                let (a, b) = (self.score(rate_a, random), self.score(rate_b, random));
                scores_a.push(Observation { value: a, cluster });
                differences.push(Observation { value: b - a, cluster });
            }
            if scores_a.len() == tasks {
                break;
            }
        }
        shuffle(&mut differences, random.next());
        Draw { scores_a, differences }
    }

    fn score(&self, rate: f64, random: &mut SplitMix64) -> f64 {
        let attempt = |_| match self.noise {
            Some(noise) => jitter(rate, noise, random),
            None => f64::from(uniform(random) < rate),
        };
        (0..self.attempts).map(attempt).sum::<f64>() / f64::from(self.attempts)
    }
}

/// Moves `value` evenly to either side, so that its mean stays put and it stays in 0..=1.
fn jitter(value: f64, share: f64, random: &mut SplitMix64) -> f64 {
    value + share * value.min(1.0 - value) * (2.0 * uniform(random) - 1.0)
}

fn uniform(random: &mut SplitMix64) -> f64 {
    (random.next() >> 11) as f64 / (1_u64 << 53) as f64
}
