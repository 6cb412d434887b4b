use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Raw values by name, as a judge gave them.
pub type Metrics = BTreeMap<String, f64>;

/// How metrics become one score.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Scoring {
    pub primary: Option<String>,
    pub metrics: BTreeMap<String, Metric>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    /// The run's `--score-range` when absent, else 0 to 1.
    pub range: Option<Range>,
    pub direction: Direction,
    /// The score is 0 unless the metric is at least this good.
    pub gate: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Range(pub f64, pub f64);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[default]
    Maximize,
    Minimize,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Score {
    /// In 0..=1.
    pub value: f64,
    /// How it came about, where that is not obvious.
    pub note: Option<String>,
}

impl Score {
    /// How the note on a mean of metrics begins. Stored verdicts are searched for it.
    pub const NO_PRIMARY: &str = "no metric is primary";
}

impl Scoring {
    /// Fails if a metric that the score needs is missing.
    pub fn require(&self, metrics: &Metrics) -> Result<()> {
        match self.missed_gate(metrics)? {
            Some(_) => Ok(()),
            None => self.counted(metrics).iter().try_for_each(|name| raw(metrics, name).map(drop)),
        }
    }

    fn missed_gate(&self, metrics: &Metrics) -> Result<Option<String>> {
        let mut missing = Ok(None);
        for (name, metric) in &self.metrics {
            let Some(gate) = metric.gate else { continue };
            let misses = |value| match metric.direction {
                Direction::Maximize => value < gate,
                Direction::Minimize => value > gate,
            };
            match raw(metrics, name) {
                Ok(value) if misses(value) => {
                    return Ok(Some(format!(
                        "`{name}` is {value}, which misses its gate of {gate}"
                    )));
                }
                Ok(_) => {}
                Err(error) => missing = Err(error),
            }
        }
        missing
    }

    fn counted<'a>(&'a self, metrics: &'a Metrics) -> Vec<&'a str> {
        match &self.primary {
            Some(primary) => vec![primary],
            None if metrics.contains_key("reward") || metrics.is_empty() => vec!["reward"],
            None => metrics.keys().map(String::as_str).collect(),
        }
    }

    /// The value of a metric that earns nothing.
    pub fn worst(&self, name: &str, default_range: Option<Range>) -> f64 {
        let metric = self.metrics.get(name).copied().unwrap_or_default();
        let Range(low, high) = metric.range(default_range);
        if metric.direction == Direction::Maximize { low } else { high }
    }

    pub fn score(&self, metrics: &Metrics, default_range: Option<Range>) -> Result<Score> {
        if let Some(note) = self.missed_gate(metrics)? {
            return Ok(Score { value: 0.0, note: Some(note) });
        }
        let names = self.counted(metrics);
        let mut sum = 0.0;
        for name in &names {
            let metric = self.metrics.get(*name).copied().unwrap_or_default();
            sum += metric.normalise(name, raw(metrics, name)?, default_range)?;
        }
        let note = (names.len() > 1)
            .then(|| format!("{}, so this is the mean of {}", Score::NO_PRIMARY, names.join(", ")));
        Ok(Score { value: sum / names.len() as f64, note })
    }
}

fn raw(metrics: &Metrics, name: &str) -> Result<f64> {
    metrics.get(name).copied().ok_or_else(|| {
        Error::new(format!("the judge gave no metric `{name}`"))
            .hint("make the judge write every metric that task.toml names as primary or gates")
    })
}

impl Metric {
    fn range(&self, default_range: Option<Range>) -> Range {
        self.range.or(default_range).unwrap_or(Range(0.0, 1.0))
    }

    fn normalise(&self, name: &str, value: f64, default_range: Option<Range>) -> Result<f64> {
        let Range(low, high) = self.range(default_range);
        if !(low..=high).contains(&value) {
            return Err(Error::new(format!("`{name}` is {value}, outside {low}..{high}")).hint(
                "declare the range in task.toml, or apply one to the kept values with \
                 `trialrun regrade RUN --score-range LOW..HIGH`",
            ));
        }
        let share = (value - low) / (high - low);
        // Adding zero turns a judge's `-0` into 0.
        Ok(match self.direction {
            Direction::Maximize => share + 0.0,
            Direction::Minimize => 1.0 - share,
        })
    }
}

impl Range {
    pub fn new(low: f64, high: f64) -> Result<Self> {
        if (high - low).is_finite() && low < high {
            return Ok(Self(low, high));
        }
        Err(Error::new(format!("{low}..{high} is not a range"))
            .hint("give two finite numbers, the lower first"))
    }
}

impl std::str::FromStr for Range {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let ends = text.split_once("..").or_else(|| text.split_once([',', ':']));
        match ends.map(|(low, high)| (low.trim().parse(), high.trim().parse())) {
            Some((Ok(low), Ok(high))) => Self::new(low, high),
            _ => Err(Error::new("expected LOW..HIGH, such as 0..100")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn score(scoring: &Scoring, pairs: &[(&str, f64)]) -> Result<Score> {
        scoring.score(&pairs.iter().map(|(name, value)| (name.to_string(), *value)).collect(), None)
    }

    #[test]
    fn reward_wins_over_other_metrics_and_the_mean_says_so() {
        let plain = Scoring::default();
        assert_eq!(score(&plain, &[("reward", 0.25), ("ms", 900.0)]).unwrap().value, 0.25);
        let mean = score(&plain, &[("a", 1.0), ("b", 0.0)]).unwrap();
        assert_eq!(mean.value, 0.5);
        assert!(mean.note.unwrap().contains("mean of a, b"));
    }

    #[test]
    fn range_direction_and_gate_apply() {
        let latency =
            Metric { range: Some(Range(0.0, 200.0)), direction: Direction::Minimize, gate: None };
        let correct = Metric { gate: Some(1.0), ..Metric::default() };
        let scoring = Scoring {
            primary: Some("ms".into()),
            metrics: [("ms".into(), latency), ("correct".into(), correct)].into(),
        };
        assert_eq!(score(&scoring, &[("ms", 50.0), ("correct", 1.0)]).unwrap().value, 0.75);
        assert_eq!(score(&scoring, &[("ms", 50.0), ("correct", 0.9)]).unwrap().value, 0.0);
        assert!(score(&scoring, &[("ms", 50.0)]).unwrap_err().message.contains("`correct`"));
    }

    #[test]
    fn a_value_out_of_range_names_the_flag() {
        for value in [-0.5, 1.5] {
            let error = score(&Scoring::default(), &[("reward", value)]).unwrap_err();
            assert!(error.hint.unwrap().contains("--score-range"));
        }
    }

    #[test]
    fn ranges_parse() {
        assert_eq!("-1..2.5".parse(), Ok(Range(-1.0, 2.5)));
        assert_eq!("0,100".parse(), Ok(Range(0.0, 100.0)));
        for bad in ["1..1", "5..0", "0..inf", "ten"] {
            assert!(bad.parse::<Range>().is_err(), "{bad}");
        }
    }
}
