/// One task's mean score, or the difference between two agents on one task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    pub value: f64,
    /// Shared by the instances of one template. Any other task has a number to itself.
    pub cluster: u32,
}

/// A figure and its interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// What counts as one independent draw: a cluster, or a task on its own.
pub(crate) struct Unit {
    pub mean: f64,
    /// Its share of the tasks.
    pub weight: f64,
}

/// Observations grouped into independent units.
pub(crate) struct Sample {
    pub units: Vec<Unit>,
    pub mean: f64,
    /// The number of equal units that would be as informative (Kish).
    pub size: f64,
}

impl Sample {
    /// `None` without observations, or if one is not a number.
    pub fn new(observations: &[Observation]) -> Option<Self> {
        let tasks = observations.len() as f64;
        let mean = total(observations) / tasks;
        if !mean.is_finite() {
            return None;
        }
        let mut sorted = observations.to_vec();
        sorted.sort_unstable_by_key(|task| task.cluster);
        // When every task comes from one template, the result speaks of that template alone.
        let several = sorted[0].cluster != sorted[sorted.len() - 1].cluster;
        let mut squared_sizes = 0.0;
        let units = sorted
            .chunk_by(|a, b| several && a.cluster == b.cluster)
            .map(|cluster| {
                let size = cluster.len() as f64;
                squared_sizes += size * size;
                Unit { mean: total(cluster) / size, weight: size / tasks }
            })
            .collect();
        Some(Self { units, mean, size: tasks * tasks / squared_sizes })
    }

    /// The mean over tasks of a function of their unit's mean.
    pub fn average(&self, of: impl Fn(f64) -> f64) -> f64 {
        self.units.iter().map(|unit| unit.weight * of(unit.mean)).sum()
    }

    /// A central moment of the units.
    pub fn moment(&self, power: i32) -> f64 {
        self.average(|value| (value - self.mean).powi(power))
    }

    /// The squared distance of a unit from the mean, averaged so that dividing by `size - 1`
    /// gives the cluster-robust (CR2) variance of the mean.
    pub fn robust_spread(&self) -> f64 {
        if self.units.len() == 1 {
            return 0.0;
        }
        let term =
            |unit: &Unit| (unit.weight * (unit.mean - self.mean)).powi(2) / (1.0 - unit.weight);
        self.units.iter().map(term).sum::<f64>() * (self.size - 1.0)
    }
}

fn total(observations: &[Observation]) -> f64 {
    observations.iter().map(|task| task.value).sum()
}

#[cfg(test)]
pub(crate) fn own_clusters(values: impl IntoIterator<Item = f64>) -> Vec<Observation> {
    let tasks = values.into_iter().zip(0..);
    tasks.map(|(value, cluster)| Observation { value, cluster }).collect()
}
