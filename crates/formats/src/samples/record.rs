//! One rollout: an episode as verifiers writes it, or the row that Prime's platform makes of one.

use serde::Deserialize;
use serde_json::{Map, Value};
use trialrun_core::{
    Blobs, Cause, Digest, Ended, Error, Isolation, Model, Reported, Result, Status, Timestamp,
    Timing, Trial, Usage, Verdict,
};

use super::conversation::{main_branch, trajectory};
use super::{Sample, SampleTask, list};
use crate::harbor_job::{JobAgent, take_up};

/// Far above any real count, and too small to overflow a sum.
const MAX_TOKENS: u64 = 1 << 36;

/// What both forms have.
struct Rollout<'a> {
    /// The trace, or the row.
    own: &'a Value,
    task: &'a Value,
    messages: Vec<&'a Value>,
    tools: &'a Value,
    /// One for each model call.
    usages: Vec<&'a Value>,
    reward: Option<f64>,
    error: Option<&'a Value>,
}

pub fn read(value: &Value, model: Option<&str>, blobs: &dyn Blobs) -> Result<Sample> {
    let episode = value["info"].get("native_wrapper").unwrap_or(value);
    let rollout = match episode["traces"].as_array() {
        Some(traces) => Rollout::of_episode(episode, traces),
        None if value.get("example_id").is_some() => Rollout::of_row(value),
        None => return Err(Error::new("this is neither an episode nor a sample")),
    };
    let agent = rollout.agent(model);
    let mut trial = rollout.trial()?;
    if !rollout.messages.is_empty() {
        let model = agent.model.as_ref().map(Model::to_string);
        let document = trajectory(&rollout.messages, rollout.tools, &agent.name, model.as_deref());
        take_up(vec![document], &mut trial, blobs)?;
    }
    let verdict = Verdict { at: trial.started, ..rollout.verdict() };
    let last_call = list(&rollout.own["calls"]).last();
    let refusal = last_call.and_then(|it| it["error"]["message"].as_str()).map(String::from);
    let refusal = refusal.filter(|_| rollout.usages.is_empty() && verdict.fault.is_none());
    Ok(Sample { task: rollout.task(), agent, trial, refusal, verdict })
}

impl<'a> Rollout<'a> {
    /// By the trace that the platform would show for it.
    fn of_episode(episode: &'a Value, traces: &'a [Value]) -> Self {
        let trained = traces.iter().find(|it| it["agent"]["trainable"] != false);
        let own = trained.or(traces.first()).unwrap_or(episode);
        let rewards = own["rewards"].as_object().filter(|it| !it.is_empty());
        let weighted =
            |it: &Value| Some(it["score"].as_f64()? * it["weight"].as_f64().unwrap_or(1.0));
        // One that succeeded may list the errors of its earlier tries.
        let failed = [own, episode].into_iter().filter(|it| it["ok"] != true);
        let answered = list(&own["calls"]).iter().filter(|it| it["error"].is_null());
        Self {
            own,
            task: &episode["task"]["data"],
            messages: main_branch(list(&own["nodes"])),
            tools: &own["tools"],
            usages: answered.map(|it| &it["usage"]).collect(),
            reward: (rewards.filter(|_| episode["ok"] == true))
                .and_then(|it| it.values().map(weighted).sum()),
            error: failed.filter_map(|it| list(&it["errors"]).last()).next(),
        }
    }

    fn of_row(row: &'a Value) -> Self {
        Self {
            own: row,
            task: &row["task"],
            messages: list(&row["prompt"]).iter().chain(list(&row["completion"])).collect(),
            tools: &row["tool_defs"],
            usages: Vec::from_iter(row.get("token_usage").filter(|it| !it.is_null())),
            // A row whose scoring ran out of time has no error, and the sum of no rewards.
            reward: row["reward"].as_f64().filter(|_| {
                row["is_completed"] != false && row["stop_condition"] != "scoring_timeout"
            }),
            error: row.get("error").filter(|it| !it.is_null()),
        }
    }

    /// What an exported environment's harness was told by `trialrun run`.
    fn ours<T: Deserialize<'a>>(&self, key: &str) -> Option<T> {
        T::deserialize(&self.own["info"]["trialrun"][key]).ok()
    }

    fn task(&self) -> SampleTask {
        let text = |key: &str| self.task[key].as_str().map(String::from);
        let digest = |key: &str| Digest::deserialize(&self.task[key]).ok();
        let number = self.task.get("idx").unwrap_or(&self.own["example_id"]);
        let mut content = self.task.as_object().cloned().unwrap_or_default();
        content.retain(|key, value| key != "idx" && !value.is_null());
        let digests = digest("digest").zip(digest("judge"));
        let key = Digest::of_value(&(content, list(&self.own["prompt"])));
        SampleTask {
            name: text("name").or(text("id")).unwrap_or_else(|| format!("example-{number}")),
            key: digests.map_or(key.to_string(), |_| String::new()),
            digests,
            cluster: text("cluster"),
        }
    }

    fn agent(&self, model: Option<&str>) -> JobAgent {
        let config = &self.own["agent"]["config"];
        let model = config["model"].as_str().or(model).map(|name| {
            name.parse().unwrap_or(Model { provider: "unknown".into(), name: name.into() })
        });
        let name = match self.task["kind"].as_str() {
            Some("single-turn") => "direct",
            Some("stateful") => "tool-loop",
            _ => config["harness"]["id"].as_str().unwrap_or("verifiers"),
        };
        let mut settings = Map::from_iter([("name".into(), name.into())]);
        let limits = ["max_turns", "max_input_tokens", "max_output_tokens", "max_total_tokens"];
        let chosen = (limits.into_iter().map(|key| (key, &config[key])))
            .chain([("flags", &config["harness"]["flags"])])
            .chain(config["sampling"].as_object().into_iter().flatten().map(|it| (&**it.0, it.1)));
        let is_set = |it: &Value| !it.is_null() && it.as_array().is_none_or(|it| !it.is_empty());
        settings.extend(chosen.filter(|it| is_set(it.1)).map(|it| (it.0.into(), it.1.clone())));
        JobAgent { name: name.into(), model, settings }
    }

    fn trial(&self) -> Result<Trial> {
        let timing = &self.own["timing"];
        let started = timing["start"].as_f64().or(timing["start_time"].as_f64());
        let started = started.and_then(|it| Timestamp::from_microsecond((it * 1e6) as i64).ok());
        let milliseconds = |stage: &str| {
            let span = timing[stage]["end"].as_f64().zip(timing[stage]["start"].as_f64());
            span.map_or(0.0, |(end, start)| ((end - start) * 1000.0).clamp(0.0, 1e12))
        };
        let ended = match (self.ours("ended"), self.error) {
            (None, None) if self.own["is_timeout"] == true => Some(Ended::Timeout),
            (None, None) => Some(Ended::Finished),
            (ended, _) => ended,
        };
        Ok(Trial {
            // It is what tells two imports of one evaluation from two evaluations.
            started: match started {
                None if self.own.get("traces").is_some() => Timestamp::UNIX_EPOCH,
                started => {
                    started.ok_or_else(|| Error::new("this sample has no `timing.start`"))?
                }
            },
            timing: Timing {
                agent_ms: (self.ours::<f64>("agent_seconds"))
                    .map_or(milliseconds("agent"), |it| (it * 1000.0).clamp(0.0, 1e12)),
                judge_ms: milliseconds("scoring"),
                ..Timing::default()
            },
            ended,
            usage: self.usages.iter().map(|it| usage(it)).sum(),
            notes: vec!["verifiers ran this, so its verdict and usage are self-reported".into()],
            isolation: Isolation { provider: "verifiers".into(), ..Isolation::default() },
            reported: Some(Reported::default()),
            ..Trial::default()
        })
    }

    /// An error wins over a reward, since the platform gives a failed rollout the reward 0.
    fn verdict(&self) -> Verdict {
        if let Some(error) = self.error {
            let text = |keys: [&str; 2]| keys.iter().find_map(|key| error[key].as_str());
            let kind = text(["type", "error"]).or(error.as_str()).unwrap_or("an error");
            let is_providers = ["ProviderError", "ModelError"].iter().any(|it| kind.contains(it));
            let own = Cause::deserialize(&self.own["info"]["trialrun"]["fault"]["cause"]);
            // verifiers reports the last call's error in place of any that the harness raises.
            let cause = own.unwrap_or(if is_providers { Cause::Provider } else { Cause::Harness });
            let said = text(["message", "error_chain_str"]).unwrap_or_default();
            return cause.fault(Error::new(format!("{kind:.200}: {said:.2000}"))).into();
        }
        let Some(reward) = self.reward else {
            return Cause::Judge.fault(Error::new("verifiers gave no reward")).into();
        };
        let metrics = [("reward".into(), reward)].into();
        let basis = self.ours("basis").filter(|it| *it != trialrun_core::Basis::Human);
        let verdict = Verdict { metrics, basis: basis.unwrap_or_default(), ..Verdict::default() };
        match self.ours("status") {
            Some(Status::Suspect) => Verdict {
                status: Status::Suspect,
                score: Some(0.0),
                claimed: self.ours("claimed_score").filter(|it| (0.0..=1.0).contains(it)),
                evidence: self.ours("evidence").unwrap_or_default(),
                ..verdict
            },
            _ => Verdict { status: Status::Scored, ..verdict },
        }
    }
}

/// verifiers leaves the cached tokens out of the prompt's.
fn usage(given: &Value) -> Usage {
    let count = |keys: &[&str]| {
        let found = keys.iter().find_map(|key| given[key].as_f64());
        found.map(|it| (it as u64).min(MAX_TOKENS))
    };
    let input = count(&["prompt_tokens", "input_tokens"]);
    let cached_tokens = count(&["cached_input_tokens"]).unwrap_or(0);
    Usage {
        calls: 1,
        input_tokens: input.unwrap_or(0) + cached_tokens,
        cached_tokens,
        output_tokens: count(&["completion_tokens", "output_tokens"]).unwrap_or(0),
        reasoning_tokens: count(&["reasoning_tokens"]).unwrap_or(0),
        unmetered_calls: input.is_none().into(),
        cost_usd: given["cost"].as_f64().filter(|it| (0.0..1e9).contains(it)),
        ..Usage::default()
    }
}
