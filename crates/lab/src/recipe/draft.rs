//! The model's two parts in a recipe: drafting a task, and reviewing one.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trialrun_core::{Context, Error, Model, Result, Usage};
use trialrun_engine::Draft;
use trialrun_reading::{Prompt, object_with};

use crate::Lab;
use crate::edits::is_plain_path;
use crate::records::{recall, record};

/// Ours, so that a draft can ask for no network, variable or image.
const SETTINGS: &str = r#"schema_version = "1.4"

[metadata]
drafted_by = MODEL
cluster = "recipe"

[agent]
timeout_sec = 600

[verifier]
timeout_sec = 120

[environment]
docker_image = "python:3.12-slim-bookworm"
workdir = "/app"
network_mode = "no-network"

[trialrun]
image = "host"
"#;

/// A model's opinion of a task.
#[derive(Serialize, Deserialize)]
pub struct Opinion {
    pub is_sound: bool,
    #[serde(default)]
    pub concerns: Vec<String>,
}

/// By the drafter and the reviewer.
#[derive(Default, Serialize, Deserialize)]
pub struct Spending {
    pub usage: Usage,
    pub charged_usd: f64,
}

impl Spending {
    pub fn of(out: &Path) -> Result<Self> {
        recall(&out.join("spending.json")).map(Option::unwrap_or_default)
    }
}

impl Lab<'_> {
    pub(super) fn draft(&self, out: &Path, model: &Model, question: Value) -> Result<Draft> {
        #[derive(Deserialize)]
        struct Answer {
            files: BTreeMap<String, String>,
        }
        let system = include_str!("../../data/draft-task.txt");
        let Answer { files } = self.consult(out, model, system, question, "files")?;
        let mut draft = Draft::default();
        for (name, text) in files {
            let (lower, folders) = (name.to_lowercase(), ["environment/", "tests/", "solution/"]);
            let is_placed =
                name == "instruction.md" || folders.iter().any(|it| name.starts_with(it));
            let builds = ["dockerfile", "compose.y"].iter().any(|it| lower.contains(it));
            if !is_placed || builds || !is_plain_path(&name) {
                return Err(Error::new(format!(
                    "{model} drafted a file `{name:.80}`, which it may not"
                ))
                .hint("the same command asks again"));
            }
            draft.put(&name, text)?;
        }
        draft.put("task.toml", SETTINGS.replace("MODEL", &json!(model.to_string()).to_string()))?;
        let unfit = |mut errors: Vec<Error>| {
            errors
                .remove(0)
                .during(format_args!("the draft of {model}"))
                .hint("the same command asks again")
        };
        draft.try_as_task().map_err(unfit).map(|()| draft)
    }

    pub(super) fn review(&self, out: &Path, model: &Model, question: Value) -> Result<Opinion> {
        self.consult(out, model, include_str!("../../data/review-task.txt"), question, "is_sound")
    }

    /// Gives the object with `key` in the model's answer.
    fn consult<T: DeserializeOwned>(
        &self,
        out: &Path,
        model: &Model,
        system: &str,
        question: Value,
        key: &str,
    ) -> Result<T> {
        let prompt = Prompt { system: system.into(), user: question.to_string() };
        let mut spending = Spending::of(out)?;
        let asked = self.engine.ask(model, &prompt, &self.settings, spending.charged_usd)?;
        spending.usage += asked.usage;
        spending.charged_usd += asked.charged_usd;
        record(&out.join("spending.json"), &spending)?;
        serde_json::from_value(object_with(key, &asked.answer?)?)
            .context(format_args!("the answer of {model} is malformed"))
    }
}
