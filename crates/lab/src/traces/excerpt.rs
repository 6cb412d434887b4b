//! A trajectory as a model is shown it: as data, and within a size.

use serde_json::json;
use trialrun_analysis::{Step, Story, Trajectory};

use crate::clip::ends;

const MAX_CALLS: usize = 6;

/// The agent's turns in its main conversation.
pub fn turns(trajectory: &Trajectory) -> impl Iterator<Item = Step> {
    trajectory.turns().filter(|it| it.side_conversation.is_none())
}

/// One line of JSON, which nothing in the turn can end, of at most about `bytes`.
pub fn line(turn: &Step, bytes: usize) -> String {
    let write = |chars: usize| {
        let calls = turn.tool_calls.iter().take(MAX_CALLS.min(1 + chars / 50)).map(|call| {
            let arguments = Vec::from_iter(call.arguments.iter().map(|it| ends(&it.1, chars)));
            json!({
                "tool": ends(&call.name, chars.min(60)),
                "arguments": ends(&arguments.join(" "), chars),
                "result": call.result.as_deref().map(|it| ends(it, chars)),
            })
        });
        let calls = Vec::from_iter(calls);
        let mut line = json!({"turn": turn.number});
        let (observed, more) = (turn.observations.join("\n"), turn.tool_calls.len() - calls.len());
        let texts = [("thought", &turn.reasoning), ("said", &turn.message), ("saw", &observed)];
        for (name, text) in texts.into_iter().filter(|it| !it.1.is_empty()) {
            line[name] = ends(text, chars).into();
        }
        line["calls"] = calls.into();
        if more > 0 {
            line["more_calls"] = more.into();
        }
        line.to_string() + "\n"
    };
    fitted(bytes, write)
}

/// Without its middle, if it is longer.
pub fn text(text: &str, bytes: usize) -> String {
    fitted(bytes, |chars| ends(text, chars))
}

/// What `write` gives with as many characters to a text as fit.
fn fitted(bytes: usize, write: impl Fn(usize) -> String) -> String {
    let mut sizes = std::iter::successors(Some(bytes), |it| (*it > 8).then_some(it * 2 / 3));
    sizes.find_map(|it| Some(write(it)).filter(|it| it.len() <= bytes)).unwrap_or_else(|| write(0))
}

/// With that of each phase that was reached.
pub fn instruction(story: &Story, bytes: usize) -> String {
    let phases = story.attempts.iter().filter_map(|it| it.instruction.clone());
    text(
        &phases.reduce(|all, it| format!("{all}\n\n{it}")).unwrap_or(story.instruction.clone()),
        bytes,
    )
}
