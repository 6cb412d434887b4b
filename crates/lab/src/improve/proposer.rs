//! A proposer is an agent, and a proposal is one trial of it. So it is metered like any other, and
//! its sandbox holds the brief and nothing of the dataset.

use serde::Deserialize;
use serde_json::{Value, json};
use trialrun_analysis::{Story, Trajectory};
use trialrun_core::{Agent, Context, Error, History, Result, Settings, Task, TrialId};
use trialrun_engine::{Engine, Request, open_story};

use crate::Lab;
use crate::clip::ends;
use crate::edits::{Editable, Edits};
use crate::lab::file_in;

const ANSWER: &str = "/app/proposal.json";
const TASK: &str = r#"
agent.timeout_sec = 1800
environment = { docker_image = "python:3.12-slim-bookworm", workdir = "/app", network_mode = "no-network" }
trialrun.image = "host"
"#;
const MAX_INSTRUCTION_CHARS: usize = 3000;
const MAX_TRANSCRIPT_CHARS: usize = 4000;

#[derive(Deserialize)]
pub struct Answer {
    #[serde(default)]
    pub summary: String,
    /// None means that it has no more ideas.
    pub edits: Option<Edits>,
}

pub fn task(
    engine: &Engine,
    number: usize,
    parent: &Editable,
    failures: &[TrialId],
    tried: Vec<Value>,
) -> Result<Task> {
    let failures = failures.iter().map(|it| failure(engine, it)).collect::<Result<Vec<_>>>()?;
    let brief = json!({
        "task": include_str!("../../data/propose.txt"),
        "number": number,
        "editable": parent.names(),
        "agent": parent.texts(),
        "failures": failures,
        "tried": tried,
    });
    let brief = format!("{brief:#}\n");
    let files = [
        ("task.toml", TASK),
        ("instruction.md", &brief),
        ("tests/test.sh", "#!/bin/bash\necho 1 >/logs/verifier/reward.txt\n"),
    ];
    let files = files.map(|(name, text)| (name, text.as_bytes()));
    let task =
        trialrun_formats::load_embedded_task("builtin:improve/propose", &files, &*engine.store);
    let mut task = task.map_err(|mut errors| errors.remove(0))?;
    task.offer.reply_file = Some(ANSWER.into());
    Ok(task)
}

/// No mount of the agent's is shown to it, and none of the agent's limits holds it.
pub fn request(lab: &Lab, name: &str, agent: &Agent, task: Task, usd: Option<f64>) -> Request {
    let request = lab.request(name, vec![task], vec![agent.clone()]);
    let Settings { image_aliases, sandbox, base_url, .. } = request.settings;
    let settings =
        Settings { image_aliases, sandbox, base_url, budget_usd: usd, ..Settings::default() };
    Request { settings, ..request }
}

/// What the agent saw and did, and its score. Nothing that the judge said.
fn failure(engine: &Engine, id: &TrialId) -> Result<Value> {
    let Story { run, slot, history, instruction, agent_output, attempts, .. } =
        open_story(&engine.store, id, false)?;
    let trial = history.tries.last().cloned().unwrap_or_default();
    let mut transcript = String::new();
    let steps = Trajectory::load(&*engine.store, &trial)?.steps(1, usize::MAX, "")?.steps;
    for step in steps.iter().filter(|it| it.source == "agent") {
        transcript += &format!("{}\n", step.message);
        for call in &step.tool_calls {
            let arguments = Vec::from_iter(call.arguments.iter().map(|it| &*it.1)).join(" ");
            let result = ends(call.result.as_deref().unwrap_or_default(), 600);
            transcript += &format!("[{}] {}\n{result}\n", call.name, ends(&arguments, 600));
        }
    }
    let transcript = if steps.is_empty() { agent_output.unwrap_or_default() } else { transcript };
    // An agent that is let repair its work is shown its tests' output, and may repeat it.
    let has_seen_tests = attempts.iter().any(|it| it.attempt > 1);
    Ok(json!({
        "task": run.tasks[slot.task].name,
        "instruction": ends(&instruction, MAX_INSTRUCTION_CHARS),
        "score": history.score(),
        "ended": trial.ended,
        "transcript": (!has_seen_tests).then(|| ends(&transcript, MAX_TRANSCRIPT_CHARS)),
    }))
}

/// The inner error says why there is none.
pub fn answer(engine: &Engine, history: &History) -> Result<Result<Answer>> {
    let trial = history.tries.last();
    let diff = trial.and_then(|it| it.diff.as_ref());
    let Some(text) = diff.map(|it| file_in(engine, it.blob, &ANSWER[1..])).transpose()?.flatten()
    else {
        let said = trial.and_then(|it| it.last_message.as_deref()).unwrap_or("nothing");
        return Ok(Err(Error::new(format!("it wrote no file {ANSWER}, and said: {said:.200}"))));
    };
    let object = trialrun_reading::object_with("edits", &text);
    Ok(object.and_then(|it| serde_json::from_value(it).context("its answer is malformed")))
}
