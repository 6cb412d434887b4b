//! A judge whose score is in its output.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Printed {
    /// The name of the one metric, which lies in 0..=1.
    pub metric: String,
    pub form: Wording,
    pub curve: Curve,
    /// The script cannot work without the run's judge model.
    pub needs_model: bool,
}

/// How the output gives its result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wording {
    /// An object with a raw `score` or a `pass_rate`: between these marks, or else anywhere.
    Json { start: String, end: String },
    /// The raw score follows this word.
    After(String),
    /// The share of tests that passed.
    PytestSummary,
}

/// From a raw score to 0..=1, by straight lines that go on past the first point and the last.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub axis: Axis,
    /// Two or more raw scores in rising or falling order, each with what it earns.
    pub points: Vec<(f64, f64)>,
    /// A lower raw score earns nothing.
    pub least: Option<f64>,
}

/// What is done to raw scores before the lines are drawn.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Axis {
    Linear,
    Log { shift: f64 },
    Inverse,
}

impl Axis {
    pub fn place(self, raw: f64) -> f64 {
        match self {
            Self::Linear => raw,
            Self::Log { shift } => (raw + shift).ln(),
            Self::Inverse => raw.recip(),
        }
    }
}
