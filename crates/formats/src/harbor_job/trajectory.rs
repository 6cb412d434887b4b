//! What a trial's ATIF adds to its result.

use serde_json::Value;
use trialrun_core::{Blobs, Error, Result, Trial};

use super::files::Inside;

const FILE: &str = "agent/trajectory.json";
const MAX_MESSAGE_CHARS: usize = 20_000;

pub fn read(folder: &Inside) -> Result<Option<Value>> {
    let has_steps =
        |it: &Value| it["steps"].as_array().is_some_and(|it| it.iter().all(Value::is_object));
    match folder.json::<Value>(FILE)? {
        Some(it) if !has_steps(&it) => Err(Error::new(format!("`{FILE}` has no list of steps"))),
        read => Ok(read),
    }
}

/// Those of a task's several steps become one.
pub fn take_up(mut parts: Vec<Value>, trial: &mut Trial, blobs: &dyn Blobs) -> Result<()> {
    let lists = parts.iter_mut().filter_map(|it| it["steps"].as_array_mut());
    let mut steps: Vec<_> = lists.flat_map(std::mem::take).collect();
    let own =
        || steps.iter().filter(|it| it["source"] == "agent" && it["is_copied_context"] != true);
    let calls =
        own().map(|it| it["llm_call_count"].as_u64().unwrap_or(1).min(1 << 12)).sum::<u64>();
    if calls == 0 && trial.usage.calls > 0 {
        trial.notes.push("No trajectory says how many model calls it made".into());
    } else if trial.usage.calls > 0 {
        trial.usage.calls = calls.max(trial.usage.unmetered_calls);
    }
    trial.tool_calls =
        own().filter_map(|it| it["tool_calls"].as_array()).map(|it| it.len() as u64).sum();
    let message =
        own().next_back().and_then(|it| it["message"].as_str()).filter(|it| !it.is_empty());
    trial.last_message = message.map(|it| format!("{it:.MAX_MESSAGE_CHARS$}"));
    let is_joined = parts.len() > 1;
    let Some(mut whole) = parts.into_iter().next() else { return Ok(()) };
    if is_joined {
        steps
            .iter_mut()
            .zip(1..)
            .for_each(|(step, number): (_, u64)| step["step_id"] = number.into());
        whole.as_object_mut().and_then(|it| it.remove("final_metrics"));
    }
    whole["steps"] = steps.into();
    trial.reported.get_or_insert_default().trajectory =
        Some(blobs.put(whole.to_string().as_bytes())?);
    Ok(())
}
