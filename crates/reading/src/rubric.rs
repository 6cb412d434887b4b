//! Grading by a model against a rubric.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use trialrun_core::{Error, Result};

pub use crate::Prompt;
use crate::prompt::{enclose, object_with};
use crate::text::{decode, quote, shorten, within_limit};

/// The most that the files and their names may hold together.
pub const MAX_SUBMISSION_BYTES: usize = 256 << 10;
const MAX_REASON_BYTES: usize = 4000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grade {
    /// In 0..=1.
    pub score: f64,
    pub reason: String,
}

/// The same for the same inputs, in whatever order the files come.
pub fn prompt(rubric: &str, instruction: &str, files: &[(String, Vec<u8>)]) -> Result<Prompt> {
    let size = files.iter().map(|(name, bytes)| name.len() + bytes.len()).sum();
    within_limit("the submission", size, MAX_SUBMISSION_BYTES).map_err(|error| {
        error.hint("name fewer files in the rubric, or state the limit in the instruction")
    })?;
    let mut files: Vec<_> = files.iter().collect();
    files.sort();
    let mut submission = String::new();
    for (name, bytes) in &files {
        submission += &format!("File {name:?}:\n{}", enclose("file", &decode(bytes)));
    }
    if files.is_empty() {
        submission += "No file was submitted.";
    }
    let user = [
        enclose("instruction", instruction),
        enclose("rubric", rubric),
        enclose("submission", &submission),
        "Grade the submission above against the rubric. Reply with the JSON object only.".into(),
    ];
    Ok(Prompt { system: include_str!("../data/rubric-prompt.txt").into(), user: user.join("\n") })
}

pub fn grade(reply: &str) -> Result<Grade> {
    let hint = "grade again, or use a model that can reply in JSON";
    let object = object_with("score", reply).map_err(|error| error.hint(hint))?;
    let given = &object["score"];
    let score = given.as_f64().or_else(|| given.as_str()?.trim().parse().ok());
    let Some(score) = score.filter(|score| (0.0..=1.0).contains(score)) else {
        let given = quote(&given.to_string());
        return Err(Error::new(format!("the model's score {given} is not a number from 0 to 1"))
            .hint("word the rubric so that full marks are 1"));
    };
    let reason = match &object["reason"] {
        Value::String(reason) => reason.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    Ok(Grade { score: score.abs(), reason: shorten(reason.trim(), MAX_REASON_BYTES) })
}

/// The mean of the middle two for an even count, and 0 for none.
pub fn median(grades: &[Grade]) -> f64 {
    let mut scores: Vec<f64> = grades.iter().map(|grade| grade.score).collect();
    scores.sort_by(f64::total_cmp);
    match scores.len() {
        0 => 0.0,
        count => scores[(count - 1) / 2].midpoint(scores[count / 2]),
    }
}
