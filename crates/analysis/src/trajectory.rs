//! What an agent said and did, step by step. A step is decoded only when it is asked for.

mod chat;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use trialrun_core::{Blobs, Context, Digest, Result, Trial};
use trialrun_gateway::recorded_trajectory;
use trialrun_plumbing::{list, lock};

pub use self::chat::Chat;

const MAX_KEPT: usize = 4;

/// From this many model calls on, a reader would wait for the trajectory to be rebuilt.
const CALLS_TO_STORE: u64 = 500;

#[derive(Default)]
pub struct Trajectory {
    /// In ATIF.
    text: String,
    /// The number of each one's side conversation, or 0, and where it is in the text.
    steps: Vec<(usize, Range<usize>)>,
    models: OnceLock<BTreeSet<String>>,
}

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    steps: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    subagent_trajectories: Option<Vec<Document<'a>>>,
}

#[derive(Debug, Serialize)]
pub struct Steps {
    /// Of the whole trajectory, whatever was searched for.
    pub total: usize,
    pub steps: Vec<Step>,
    /// The number of the next step that would be shown.
    pub next: Option<usize>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    /// From 1. Side conversations follow the main one.
    pub number: usize,
    pub side_conversation: Option<usize>,
    /// `system`, `user` or `agent`.
    pub source: String,
    pub model: Option<String>,
    pub at: Option<String>,
    pub reasoning: String,
    pub message: String,
    pub tool_calls: Vec<ToolUse>,
    /// Results that answer no call.
    pub observations: Vec<String>,
    pub input_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct ToolUse {
    pub name: String,
    /// Each by name, as text.
    pub arguments: Vec<(String, String)>,
    pub result: Option<String>,
}

impl Trajectory {
    /// Empty if it called no model, or is veiled.
    pub fn load(blobs: &dyn Blobs, trial: &Trial) -> Result<Self> {
        Self::read(Self::fetch(blobs, trial)?)
    }

    /// Empty too if another harness's file is no trajectory, so that one such spoils no report.
    pub fn load_leniently(blobs: &dyn Blobs, trial: &Trial) -> Result<Self> {
        Ok(Self::read(Self::fetch(blobs, trial)?).unwrap_or_default())
    }

    /// Gives a long trial its `steps`. Should that fail, they are rebuilt when they are read.
    pub fn store(blobs: &dyn Blobs, trial: &mut Trial) {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        if trial.usage.calls >= CALLS_TO_STORE && trial.calls.is_some() && trial.steps.is_none() {
            // It can take as much memory as all the requests together.
            let _alone = ONE_AT_A_TIME.lock();
            trial.steps = Self::fetch(blobs, trial).and_then(|it| blobs.put(&it)).ok();
        }
    }

    pub(crate) fn stored(trial: &Trial) -> Option<Digest> {
        trial.reported.as_ref().and_then(|it| it.trajectory).or(trial.steps)
    }

    /// What it is read from, if it has one.
    pub(crate) fn blob(trial: &Trial) -> Option<Digest> {
        Self::stored(trial).or(trial.calls)
    }

    fn fetch(blobs: &dyn Blobs, trial: &Trial) -> Result<Vec<u8>> {
        Ok(match (Self::stored(trial), trial.calls) {
            (Some(stored), _) => blobs.get(stored)?,
            (None, Some(calls)) => {
                recorded_trajectory(blobs, Some(calls), "", "", "", "")?.to_string().into()
            }
            (None, None) => "null".into(),
        })
    }

    /// As [`Self::load`]. The last few stay in memory, for those who turn their pages.
    pub fn kept(blobs: &dyn Blobs, trial: Option<&Trial>) -> Result<Arc<Self>> {
        static KEPT: Mutex<Vec<(Digest, Arc<Trajectory>)>> = Mutex::new(Vec::new());
        let kept = || lock(&KEPT);
        let Some((trial, key)) = trial.zip(trial.and_then(Self::blob)) else {
            return Ok(Arc::default());
        };
        if let Some((_, trajectory)) = kept().iter().find(|it| it.0 == key) {
            return Ok(trajectory.clone());
        }
        let trajectory = Arc::new(Self::load(blobs, trial)?);
        let mut kept = kept();
        kept.insert(0, (key, trajectory.clone()));
        kept.truncate(MAX_KEPT);
        Ok(trajectory)
    }

    fn read(bytes: Vec<u8>) -> Result<Self> {
        let text = String::from_utf8(bytes).context("cannot read a trajectory")?;
        let place = |step: &RawValue| {
            let start = step.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + step.get().len()
        };
        let root: Option<Document> =
            serde_json::from_str(&text).context("cannot read a trajectory")?;
        let (mut steps, mut ahead, mut side) = (Vec::new(), Vec::from_iter(root), 0);
        while let Some(document) = ahead.pop() {
            steps.extend(document.steps.into_iter().flatten().map(|it| (side, place(it))));
            ahead.extend(document.subagent_trajectories.into_iter().flatten().rev());
            side += 1;
        }
        Ok(Self { text, steps, models: OnceLock::new() })
    }

    fn texts(&self) -> impl Iterator<Item = (usize, &str)> {
        self.steps.iter().map(|(side, place)| (*side, &self.text[place.clone()]))
    }

    /// The agent's own steps, without those that it only repeated to its model.
    pub fn turns(&self) -> impl Iterator<Item = Step> {
        #[derive(Deserialize)]
        struct Origin {
            source: String,
            is_copied_context: Option<bool>,
        }
        let is_turn = |it: Origin| it.source == "agent" && it.is_copied_context != Some(true);
        (self.texts().zip(1..))
            .filter(move |((_, text), _)| serde_json::from_str(text).is_ok_and(is_turn))
            .map(|((side, text), number)| Step::read(number, side, text))
    }

    /// Those that answered.
    pub(crate) fn models(&self) -> BTreeSet<String> {
        #[derive(Deserialize)]
        struct Named {
            model_name: String,
        }
        let find = || {
            let (mut models, mut known) = (BTreeSet::new(), Vec::<String>::new());
            for (_, text) in self.texts() {
                // A step need not be decoded if all that it could name is a model that is known.
                let is_known = |rest: &str| {
                    let rest = rest.trim_start_matches([':', ' ']);
                    known.iter().rev().take(MAX_KEPT).any(|it| rest.starts_with(it))
                };
                if !text.split(r#""model_name""#).skip(1).all(is_known)
                    && let Ok(Named { model_name }) = serde_json::from_str(text)
                {
                    known.push(Value::from(&*model_name).to_string());
                    models.insert(model_name);
                }
            }
            models
        };
        self.models.get_or_init(find).clone()
    }

    /// Up to `limit` steps from that number on, of those that hold `search` in any case.
    pub fn steps(&self, from: usize, limit: usize, search: &str) -> Result<Steps> {
        let pattern = finder(search)?;
        // No writer of JSON escapes these, so a step that lacks them need not be decoded.
        let is_plain = |it: char| it.is_ascii_alphanumeric() || " _-.,:;()=".contains(it);
        let plain = search.split(|it| !is_plain(it)).max_by_key(|it| it.len());
        let (hint, mut lowered) = (plain.unwrap_or_default().to_ascii_lowercase(), String::new());
        let mut may_hold = |text: &str| {
            text.clone_into(&mut lowered);
            lowered.make_ascii_lowercase();
            lowered.contains(&hint)
                && (search.is_ascii() || !text.is_ascii() || text.contains(r"\u"))
        };
        let mut found = (self.texts().zip(1..).skip(from.saturating_sub(1)))
            .filter(|((_, text), _)| may_hold(text))
            .map(|((side, text), number)| Step::read(number, side, text))
            .filter(|step| step.texts().any(|it| pattern.is_match(it)));
        let steps = found.by_ref().take(limit).collect();
        Ok(Steps { total: self.steps.len(), steps, next: found.next().map(|it| it.number) })
    }
}

/// Finds the text as a search does.
pub fn finder(text: &str) -> Result<Regex> {
    RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().context("cannot search")
}

impl Step {
    fn read(number: usize, side: usize, text: &str) -> Self {
        let step: Value = serde_json::from_str(text).unwrap_or_default();
        let mut results = Vec::from_iter(list(&step["observation"]["results"]));
        let tool_use = |call: &Value| {
            let id = &call["tool_call_id"];
            let answer = results.iter().position(|it| it["source_call_id"] == *id);
            let arguments = call["arguments"].as_object().into_iter().flatten();
            ToolUse {
                name: content(&call["function_name"]),
                arguments: arguments.map(|(name, value)| (name.clone(), plain(value))).collect(),
                result: answer.map(|it| content(&results.remove(it)["content"])),
            }
        };
        let (tool_calls, metrics) =
            (list(&step["tool_calls"]).iter().map(tool_use).collect(), &step["metrics"]);
        Self {
            number,
            side_conversation: (side > 0).then_some(side),
            source: content(&step["source"]),
            model: step["model_name"].as_str().map(String::from),
            at: step["timestamp"].as_str().map(String::from),
            reasoning: content(&step["reasoning_content"]),
            message: content(&step["message"]),
            tool_calls,
            observations: results.iter().map(|it| content(&it["content"])).collect(),
            input_tokens: metrics["prompt_tokens"].as_u64(),
            cached_tokens: metrics["cached_tokens"].as_u64(),
            output_tokens: metrics["completion_tokens"].as_u64(),
            cost_usd: metrics["cost_usd"].as_f64(),
        }
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &String> {
        let calls = self.tool_calls.iter().flat_map(|call| {
            call.arguments.iter().map(|it| &it.1).chain([&call.name]).chain(&call.result)
        });
        [&self.message, &self.reasoning].into_iter().chain(calls).chain(&self.observations)
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), String::from)
}

/// Text, or a list of parts with a mark in place of each picture.
fn content(value: &Value) -> String {
    let part = |part: &Value| match part["text"].as_str() {
        Some(text) => text.to_owned(),
        None => format!("[{}]", part["type"].as_str().unwrap_or("file")),
    };
    match value {
        Value::Null => String::new(),
        Value::Array(parts) => Vec::from_iter(parts.iter().map(part)).join("\n"),
        other => plain(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_reads_the_text_and_not_its_json() {
        let text = br#"{"steps": [
            {"source": "user", "message": [{"type": "text", "text": "Caf\u00e9 \"x\""}]},
            {"source": "agent", "model_name": "m", "message": "", "observation": {"results": [
                {"source_call_id": "1", "content": "a\nb"}]},
             "tool_calls": [{"tool_call_id": "1", "function_name": "bash", "arguments": {"c": "ls"}}]}
        ], "subagent_trajectories": [{"steps": [{"model_name": "m2", "message": "ls"}]}]}"#;
        let trajectory = Trajectory::read(text.into()).unwrap();
        let found = |search| {
            Vec::from_iter(trajectory.steps(1, 9, search).unwrap().steps.iter().map(|it| it.number))
        };
        assert_eq!(
            [found("CAFÉ \"x"), found("ls"), found("source")],
            [vec![1], vec![2, 3], vec![]]
        );
        assert_eq!([found("É"), found("LS")], [vec![1], vec![2, 3]]);
        assert_eq!(Vec::from_iter(trajectory.models()), ["m", "m2"]);
        let page = trajectory.steps(2, 1, "").unwrap();
        assert_eq!((page.total, page.next), (3, Some(3)));
        assert_eq!(page.steps[0].tool_calls[0].result.as_deref(), Some("a\nb"));
    }
}
