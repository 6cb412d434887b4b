//! What a trial takes, on average.

use serde::Serialize;
use trialrun_core::{Timing, Usage};

use crate::summary::mean;
use crate::{Brief, TaskScores};

/// Means over the trials that have a score, each task weighing the same. A figure is absent when
/// it is unknown for any of them, or when no model was called through the gateway.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Effort {
    pub cost_usd: Option<f64>,
    pub tokens: Option<f64>,
    pub model_calls: Option<f64>,
    pub tool_calls: Option<f64>,
    pub seconds: Option<f64>,
}

impl Effort {
    pub fn of(tasks: &[TaskScores]) -> Self {
        let average = |figure: &dyn Fn(&Brief) -> Option<f64>| {
            let of_task = |task: &TaskScores| mean(task.graded().filter_map(figure));
            mean(tasks.iter().filter_map(of_task))
        };
        let total: Usage = tasks.iter().flat_map(TaskScores::graded).map(|it| it.usage).sum();
        let metered = |is_known: bool, figure: fn(Usage) -> f64| {
            (total.calls > 0 && is_known).then(|| average(&|it| Some(figure(it.usage))))?
        };
        Self {
            // With the total known, only a trial that made no call has no cost.
            cost_usd: metered(total.cost_usd.is_some(), |it| it.cost_usd.unwrap_or(0.0)),
            tokens: metered(total.unmetered_calls == 0, |it| {
                (it.input_tokens + it.output_tokens) as f64
            }),
            model_calls: metered(true, |it| it.calls as f64),
            tool_calls: average(&|it| Some(it.tool_calls? as f64))
                .filter(|it| total.calls > 0 || *it > 0.0),
            seconds: average(&|it| it.agent_seconds),
        }
    }
}

/// A try's stages in order, each with its milliseconds. Waiting is for rate limits.
pub fn stages(timing: &Timing) -> [(&'static str, f64); 5] {
    [
        ("start", timing.start_ms),
        ("agent", (timing.agent_ms - timing.waited_ms).max(0.0)),
        ("waiting", timing.waited_ms),
        ("capture", timing.capture_ms),
        ("judge", timing.judge_ms),
    ]
}

pub fn total_ms(timing: &Timing) -> f64 {
    stages(timing).iter().map(|it| it.1).sum()
}
