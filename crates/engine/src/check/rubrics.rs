//! A run with no model for rubrics passes over review-only tasks. So `check` does not refuse
//! them, but examines what it can.

use trialrun_core::{Criterion, Method, Rule, Settings, Task};

use super::{Check, Finding};

/// Takes out the rubrics that no model can grade, if other checks still make a score.
pub fn set_aside(task: &mut Task, settings: &Settings) -> Vec<Finding> {
    let applies = task.is_review_only() && settings.judge_model.is_none();
    let (Method::Criteria(criteria), scoring) = (&mut task.judge.method, &task.judge.scoring)
    else {
        return Vec::new();
    };
    let is_spare = |it: &Criterion| {
        matches!(it.rule, Rule::Rubric { model: None, .. })
            && scoring.primary.as_ref() != Some(&it.name)
            && !scoring.metrics.contains_key(&it.name)
    };
    if !applies || criteria.iter().all(is_spare) {
        return Vec::new();
    }
    let finding = |it: Criterion| {
        Check::Reference.skipped(
            format!("the rubric `{}` has no model, so the task was checked without it", it.name),
            "give --judge-model PROVIDER/MODEL",
        )
    };
    criteria.extract_if(.., |it| is_spare(it)).map(finding).collect()
}
