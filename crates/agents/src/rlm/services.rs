//! What a cell can ask of the harness. Every limit is kept here, where no cell can reach it.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trialrun_core::{Ended, Output, Usage};
use trialrun_gateway::CallError;
use trialrun_plumbing::map_in_parallel;
use trialrun_sandbox::Sandbox;

use super::driver::Level;
use super::policy::{BYTES_PER_TOKEN, Policy};
use super::report::{Report, Written};
use crate::Assignment;
use crate::model::{self, Halt, Helper};
use crate::toolbox::Toolbox;

const MAX_NOTE_BYTES: usize = 16 << 20;

/// What all depths have in common.
pub struct Shared {
    pub policy: Policy,
    pub system: String,
    pub report: Option<Report>,
    /// Answers sub-calls, and compacts.
    pub helper: Helper,
    pub before: Usage,
    pub subcalls: usize,
}

/// What one REPL has left with the harness, which outlives a crash.
#[derive(Default)]
pub struct Memory {
    pub notes: BTreeMap<String, Value>,
    pub written: Written,
    /// The final answer, or why there will be none.
    pub outcome: Option<Result<String, Halt>>,
}

impl Shared {
    /// The context, in bytes.
    pub fn window(&self) -> usize {
        self.policy.execution.context_limit.saturating_mul(BYTES_PER_TOKEN)
    }

    fn max_prompt_bytes(&self) -> usize {
        (self.window() as f64 * self.policy.execution.compaction_threshold_pct) as usize
    }

    pub fn check_budgets(&self, assignment: &Assignment) -> Result<(), Halt> {
        self.policy.guardrails.check(&self.before, &model::main(assignment)?.0.usage())
    }

    /// The part of the system prompt that depends on the task's limits.
    pub fn manual(&self, depth: u32) -> String {
        let Policy { guardrails, hints, inputs, .. } = &self.policy;
        let mut lines =
            vec![format!("You have {} turns. The REPL has:", guardrails.max_iterations)];
        if depth < guardrails.max_subcall_depth {
            lines.push(format!(
                "llm_query(prompt) -> str asks a model that sees only the prompt, of up to {} bytes. \
                 llm_query_batched(prompts) -> list asks many at once.",
                self.max_prompt_bytes()
            ));
        }
        if depth + 1 < guardrails.max_subcall_depth {
            lines.push("rlm_query(task, context) -> str hands a task to an agent like you.".into());
        }
        lines.push("NOTE(key, value) and RECALL(key=None) keep findings safe from a crash.".into());
        lines.push("FINAL(answer) or FINAL_VAR(name) ends your work with that answer.".into());
        if depth > 0 {
            lines.push("The variable `context` holds your material.".into());
            return lines.join("\n");
        }
        if let Some(report) = &self.report {
            lines.push(
                "FILL(id, content) sets a section of the report, as a dict of its fields or else as \
                 text, and returns its flaws. SUBMIT() ends your work with the report."
                    .into(),
            );
            let own = report.sections.iter().filter(|it| !it.is_external());
            lines.extend(own.map(|it| {
                format!(
                    "{}\n- Sources: {:?}. After: {:?}.",
                    it.brief(),
                    it.sources(),
                    it.depends_on
                )
            }));
        }
        lines.extend(
            inputs
                .iter()
                .map(|(name, it)| format!("Input `{name}`: {} {}", it.source, it.description)),
        );
        lines.extend(hints.phases.iter().map(|it| format!("Hint: {it}")));
        lines.extend(hints.prohibited.iter().map(|it| format!("Not allowed: {it}")));
        lines.join("\n")
    }

    /// Counts sub-calls that are `levels` deep from the top.
    fn admit(&mut self, count: usize, levels: u32) -> Result<(), String> {
        let limits = &self.policy.guardrails;
        if levels > limits.max_subcall_depth {
            return Err(format!("`max_subcall_depth` is {}", limits.max_subcall_depth));
        }
        if limits.max_subcalls > 0 && self.subcalls + count > limits.max_subcalls {
            let left = limits.max_subcalls - self.subcalls;
            return Err(format!("`max_subcalls` leaves {left} sub-calls"));
        }
        self.subcalls += count;
        Ok(())
    }
}

impl Memory {
    pub fn has_ended(&self) -> bool {
        self.outcome.is_some()
    }

    pub fn serve(
        &mut self,
        (method, params): (&str, &Value),
        depth: u32,
        shared: &mut Shared,
        log: &mut Output,
        sandbox: &mut dyn Sandbox,
        assignment: &Assignment,
    ) -> Result<Value, String> {
        if self.has_ended() {
            return Err("the agent's work has ended".into());
        }
        let (key, text) = (params["key"].as_str(), params["text"].as_str().unwrap_or_default());
        let report = shared.report.as_ref().filter(|_| depth == 0).ok_or("there is no template");
        match (method, key) {
            ("ask", _) => return self.ask(&params["prompts"], depth, shared, log, assignment),
            ("recurse", _) => {
                shared.admit(1, depth + 2)?;
                let variables = json!({"context": params["context"]});
                let mut recurse = || {
                    let mut level =
                        Level::new(depth + 1, variables.clone(), Vec::new(), shared, assignment)?;
                    let answer =
                        level.work(text, shared, &mut Toolbox::default(), log, sandbox, assignment);
                    level.repl.stop(sandbox, assignment);
                    answer
                };
                return recurse().map(Value::from).map_err(|halt| match halt {
                    Halt::Ended(_, Some(why)) => why,
                    halt => self.end(halt),
                });
            }
            ("note", Some(key)) => {
                if json!(self.notes).to_string().len() + params.to_string().len() > MAX_NOTE_BYTES {
                    return Err("the notes are full; keep large values in files".into());
                }
                self.notes.insert(key.into(), params["value"].clone());
            }
            ("recall", None) => return Ok(json!(self.notes)),
            ("recall", Some(key)) => return Ok(json!(self.notes.get(key))),
            ("fill", Some(id)) => return self.fill(report?, id, &params["value"]),
            ("submit", _) => {
                let (report, is_open) = (report?, |id| !self.written.contains_key(id));
                if let Some(it) =
                    report.sections.iter().find(|it| !it.is_external() && is_open(&it.id))
                {
                    return Err(format!("the section `{}` is not filled", it.id));
                }
                self.outcome = Some(Ok(report.render(&self.written, "")));
            }
            ("final", _) => self.outcome = Some(Ok(text.into())),
            _ => return Err("the arguments are not right".into()),
        }
        Ok(Value::Null)
    }

    fn end(&mut self, halt: Halt) -> String {
        self.outcome.get_or_insert(Err(halt));
        "no more calls can be made".into()
    }

    fn ask(
        &mut self,
        prompts: &Value,
        depth: u32,
        shared: &mut Shared,
        log: &mut Output,
        assignment: &Assignment,
    ) -> Result<Value, String> {
        let prompts =
            Vec::from_iter(prompts.as_array().into_iter().flatten().filter_map(Value::as_str));
        let max_bytes = shared.max_prompt_bytes();
        if let Some(prompt) = prompts.iter().find(|it| it.is_empty() || it.len() > max_bytes) {
            return Err(format!("a prompt has {} bytes; it needs 1 to {max_bytes}", prompt.len()));
        }
        shared.admit(prompts.len(), depth + 1)?;
        log.push(format!("[sub-calls: {}]\n", prompts.len()).as_bytes());
        let answers =
            map_in_parallel(&prompts, shared.policy.execution.max_parallel_workers, |prompt| {
                shared.check_budgets(assignment)?;
                shared.helper.ask("sub-call", "", prompt, assignment).map_err(|error| match error {
                    CallError::Rejected(why) => Halt::Ended(Ended::Crashed, Some(why)),
                    error => error.into(),
                })
            });
        answers.into_iter().collect::<Result<Value, _>>().map_err(|halt| match halt {
            Halt::Ended(Ended::Crashed, Some(why)) => {
                format!("the provider refused a prompt: {why}")
            }
            halt => self.end(halt),
        })
    }

    fn fill(&mut self, report: &Report, id: &str, content: &Value) -> Result<Value, String> {
        let section = report.section(id).ok_or_else(|| format!("there is no section `{id}`"))?;
        let is_due = |id: &&String| report.section(id).is_some_and(|it| !it.is_external());
        let mut due = section.depends_on.iter().filter(is_due);
        if let Some(first) = due.find(|it| !self.written.contains_key(*it)) {
            return Err(format!("fill `{first}` before `{id}`"));
        }
        if let flaws @ [_, ..] = &section.field_flaws(content)[..] {
            return Err(flaws.join(" "));
        }
        self.written.insert(id.into(), content.clone());
        Ok(report.flaws(section, content).into())
    }
}
