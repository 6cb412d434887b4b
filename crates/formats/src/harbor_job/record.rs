//! A trial's `result.json`.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use trialrun_core::{
    Error, Exception, Isolation, Metrics, Model, Reported, Result, Timestamp, Timing, Trial, Usage,
};

use super::{JobAgent, outcome};
use crate::experiment::asks_for_something;

/// Of tokens or dollars in one trial, so that no sum of them overflows.
const MAX_FIGURE: f64 = (1u64 << 36) as f64;
const MAX_MESSAGE_CHARS: usize = 4000;

/// These say how a job was managed, and change no result.
const OF_THE_JOB: &str = "task trial_name trials_dir job_id source_trial artifacts verifier \
    verifier_timeout_multiplier name model_name n_concurrent concurrency_group include_logs \
    exclude_logs type force_build delete stream";
const SECRET_WORDS: [&str; 6] = ["key", "secret", "token", "password", "credential", "auth"];

/// One with no zone is taken for UTC.
#[derive(Clone, Copy)]
pub struct Time(pub Timestamp);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let time = text.parse().or_else(|_| format!("{text}Z").parse());
        time.map(Self).map_err(|_| serde::de::Error::custom(format!("`{text:.40}` is not a time")))
    }
}

#[derive(Deserialize)]
pub struct TrialResult {
    pub task_name: String,
    trial_name: String,
    pub task_id: TaskId,
    pub task_checksum: String,
    config: Map<String, Value>,
    pub agent_info: AgentInfo,
    agent_result: Option<Spent>,
    verifier_result: Option<Rewards>,
    exception_info: Option<Raised>,
    started_at: Option<Time>,
    pub finished_at: Option<Time>,
    environment_setup: Option<Span>,
    agent_execution: Option<Span>,
    verifier: Option<Span>,
    step_results: Option<Vec<Step>>,
}

#[derive(Deserialize)]
pub struct TaskId {
    pub path: Option<PathBuf>,
}

#[derive(Deserialize)]
pub struct AgentInfo {
    pub name: String,
    version: String,
    model_info: Option<ModelInfo>,
}

#[derive(Deserialize)]
struct ModelInfo {
    name: String,
    provider: Option<String>,
}

#[derive(Deserialize)]
pub struct Step {
    pub step_name: String,
    agent_result: Option<Spent>,
    exception_info: Option<Raised>,
    agent_execution: Option<Span>,
    verifier: Option<Span>,
}

#[derive(Deserialize)]
struct Spent {
    n_input_tokens: Option<u64>,
    n_cache_tokens: Option<u64>,
    n_output_tokens: Option<u64>,
    cost_usd: Option<f64>,
}

#[derive(Deserialize)]
struct Rewards {
    rewards: Option<Metrics>,
}

#[derive(Deserialize)]
struct Raised {
    exception_type: String,
    exception_message: String,
}

#[derive(Clone, Copy, Deserialize)]
struct Span {
    started_at: Option<Time>,
    finished_at: Option<Time>,
}

fn milliseconds(spans: impl IntoIterator<Item = Option<Span>>) -> f64 {
    let length = |it: Span| Some(it.finished_at?.0.duration_since(it.started_at?.0).as_secs_f64());
    spans.into_iter().flatten().filter_map(length).fold(0.0, |sum, it| sum + it.max(0.0) * 1000.0)
}

impl TrialResult {
    pub fn steps(&self) -> &[Step] {
        self.step_results.as_deref().unwrap_or_default()
    }

    pub fn rewards(&self) -> Metrics {
        self.verifier_result.as_ref().and_then(|it| it.rewards.clone()).unwrap_or_default()
    }

    /// Without what only its other files tell.
    pub fn trial(&self, job_started: Timestamp) -> Result<Trial> {
        let steps = || self.steps().iter();
        let raised = self.exception_info.iter().chain(steps().flat_map(|it| &it.exception_info));
        let exception = |it: &Raised| Exception {
            kind: format!("{:.200}", it.exception_type),
            message: format!("{:.MAX_MESSAGE_CHARS$}", it.exception_message),
        };
        let exceptions: Vec<_> = raised.map(exception).collect();
        let acted = || steps().map(|it| it.agent_execution).chain([self.agent_execution]);
        let has_acted = acted().any(|it| it.is_some()) || !self.rewards().is_empty();
        let backend = self.config.get("environment").and_then(|it| it["type"].as_str());
        let provider = format!("harbor:{:.40}", backend.unwrap_or("docker"));
        Ok(Trial {
            started: self.started_at.map_or(job_started, |it| it.0),
            timing: Timing {
                start_ms: milliseconds([self.environment_setup]),
                agent_ms: milliseconds(acted()),
                judge_ms: milliseconds(steps().map(|it| it.verifier).chain([self.verifier])),
                ..Timing::default()
            },
            ended: has_acted.then(|| outcome::ended(&exceptions)),
            usage: self.usage(has_acted)?,
            notes: vec![format!(
                "Harbor ran this as {:.200}, so its verdict and usage are self-reported",
                self.trial_name
            )],
            isolation: Isolation { provider, ..Isolation::default() },
            reported: Some(Reported { exceptions, trajectory: None }),
            ..Trial::default()
        })
    }

    /// Harbor counts no calls, so each report stands for one until a trajectory says more.
    fn usage(&self, has_acted: bool) -> Result<Usage> {
        let reports: Vec<_> = match &self.agent_result {
            Some(whole) => vec![whole],
            None => self.steps().iter().flat_map(|it| &it.agent_result).collect(),
        };
        let is_expected = has_acted && self.agent_info.model_info.is_some();
        let usage = |it: &Spent| {
            let counts = [it.n_input_tokens, it.n_cache_tokens, it.n_output_tokens];
            let mut figures = counts.iter().flatten().map(|it| *it as f64).chain(it.cost_usd);
            if !figures.all(|it| (0.0..=MAX_FIGURE).contains(&it)) {
                return Err(Error::new("the trial's usage is out of range"));
            }
            let has_calls = is_expected || counts != [None; 3] || it.cost_usd.is_some();
            let is_metered = it.n_input_tokens.is_some() && it.n_output_tokens.is_some();
            let [input_tokens, cached_tokens, output_tokens] = counts.map(|it| it.unwrap_or(0));
            Ok(Usage {
                calls: has_calls.into(),
                unmetered_calls: (has_calls && !is_metered).into(),
                cost_usd: it.cost_usd,
                input_tokens,
                cached_tokens,
                output_tokens,
                ..Usage::default()
            })
        };
        match reports.is_empty() && is_expected {
            true => Ok(Usage { calls: 1, unmetered_calls: 1, ..Usage::default() }),
            false => reports.into_iter().map(usage).sum(),
        }
    }

    pub fn agent(&self) -> JobAgent {
        let AgentInfo { name, version, model_info } = &self.agent_info;
        let model = model_info.as_ref().map(|it| Model {
            provider: it.provider.clone().unwrap_or("unknown".into()),
            name: it.name.clone(),
        });
        let mut settings = chosen(&self.config);
        for part in ["agent", "environment"] {
            let own = self.config.get(part).and_then(Value::as_object).map(chosen);
            settings.remove(part);
            settings.extend(own.filter(|it| !it.is_empty()).map(|it| (part.into(), it.into())));
        }
        settings.extend([
            ("name".into(), name.clone().into()),
            ("version".into(), version.clone().into()),
        ]);
        JobAgent { name: name.clone(), model, settings }
    }

    pub fn verifier_settings(&self) -> Map<String, Value> {
        let own = self.config.get("verifier").and_then(Value::as_object);
        let mut settings = own.map(chosen).unwrap_or_default();
        let multiplier = self.config.get_key_value("verifier_timeout_multiplier");
        let multiplier = multiplier.filter(|(key, value)| asks_for_something(key, value));
        settings.extend(multiplier.map(|(key, value)| (key.clone(), value.clone())));
        settings
    }
}

/// What differs from Harbor's defaults, and may change a result.
fn chosen(table: &Map<String, Value>) -> Map<String, Value> {
    let counts = |(key, value): &(&String, &Value)| {
        asks_for_something(key, value) && !OF_THE_JOB.split_whitespace().any(|it| it == *key)
    };
    table.iter().filter(counts).map(|(key, value)| (key.clone(), masked(key, value))).collect()
}

/// Harbor masks the secrets among variables, but not those among other settings.
fn masked(key: &str, value: &Value) -> Value {
    match value {
        Value::Object(table) => table.iter().map(|it| (it.0.clone(), masked(it.0, it.1))).collect(),
        Value::Array(items) => items.iter().map(|it| masked(key, it)).collect(),
        Value::String(text) => {
            let is_named = SECRET_WORDS.iter().any(|it| key.to_lowercase().contains(it));
            let is_in_url = text.contains("://") && text.contains(['@', '?']);
            if is_named || is_in_url { "(masked)".into() } else { value.clone() }
        }
        _ => value.clone(),
    }
}
