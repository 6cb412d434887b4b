//! How an agent went about one trial. A [`Trace`] is read by rules, and [`Labels`] by a model.

mod acts;
mod failure;
mod kept;
mod labels;
mod separation;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trialrun_core::{History, Review, Usage};

pub use acts::Checked;
pub(crate) use kept::Tracer;
pub use labels::{Behaviours, Labels};
pub use separation::Contrast;
pub(crate) use separation::{Specimen, contrasts};

use crate::{ToolUse, Trajectory};

const MAX_QUOTE_CHARS: usize = 200;
const MAX_PERIOD: usize = 4;
const LEAST_ROUNDS: usize = 3;

/// All that is known of how a trial's newest try went.
#[derive(Debug, Serialize)]
pub struct Conduct {
    #[serde(flatten)]
    pub trace: Option<Trace>,
    pub model_labelled: ModelLabelled,
}

#[derive(Debug, Serialize)]
pub struct ModelLabelled {
    /// One for each model that was asked.
    pub labels: Vec<Labels>,
    pub findings: Vec<Review>,
    /// Of labelling and reviewing. It is no part of the agent's.
    pub usage: Usage,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Trace {
    /// The agent's, in its main conversation.
    pub turns: usize,
    /// By name, in side conversations too.
    pub tools: BTreeMap<String, Calls>,
    pub first_error: Option<Mishap>,
    pub loops: Vec<Loop>,
    pub checked: Checked,
    /// The step of each turn.
    #[serde(skip)]
    pub(crate) steps: Vec<usize>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    pub calls: usize,
    pub errors: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mishap {
    pub step: usize,
    pub call: String,
    pub said: String,
}

impl Mishap {
    /// In our own words, so that it quotes nothing of the trial.
    pub(crate) fn kind(&self) -> String {
        let kinds = [
            ("command not found", "command not found"),
            ("no such file", "no such file"),
            ("not exist", "no such file"),
            ("permission denied", "permission denied"),
            ("modulenotfounderror", "no such module"),
            ("syntax", "syntax error"),
            ("timed out", "timed out"),
            ("killed after", "timed out"),
            ("there is no tool", "bad tool call"),
            ("the arguments are not", "bad tool call"),
        ];
        let said = self.said.to_lowercase();
        let code = said
            .strip_prefix("exit code ")
            .and_then(|it| it.split(':').next()?.parse::<i32>().ok());
        match kinds.iter().find(|it| said.contains(it.0)) {
            Some((_, kind)) => kind.to_string(),
            None => code.map_or("other".into(), |it| format!("exit code {it}")),
        }
    }
}

/// The same calls with the same results, round after round.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    pub step: usize,
    /// The first of a round.
    pub call: String,
    pub calls_a_round: usize,
    pub rounds: usize,
}

impl Conduct {
    /// Nothing if there is nothing to tell, as of a veiled trial.
    pub fn of(trajectory: &Trajectory, history: &History) -> Option<Self> {
        let trace = Trace::of(trajectory);
        let labels = trace.as_ref().map(|it| Labels::of(it, history)).unwrap_or_default();
        let findings = history.reviews.iter().filter(|it| it.by.person().is_none());
        let findings = Vec::from_iter(findings.cloned());
        let usage: Usage = history.readings.iter().map(|it| it.usage).sum();
        (trace.is_some() || !findings.is_empty() || usage.calls > 0)
            .then_some(Self { trace, model_labelled: ModelLabelled { labels, findings, usage } })
    }
}

impl Trace {
    /// Nothing if the agent took no turn.
    pub fn of(trajectory: &Trajectory) -> Option<Self> {
        let (mut trace, mut calls, mut acts) = (Self::default(), Vec::new(), Vec::new());
        for mut turn in trajectory.turns() {
            let is_main = turn.side_conversation.is_none();
            trace.steps.extend(is_main.then_some(turn.number));
            // Some harnesses give a step's output without saying which call it answers.
            if let Some(last) = turn.tool_calls.last_mut().filter(|it| it.result.is_none()) {
                last.result = turn.observations.pop();
            }
            for call in &turn.tool_calls {
                let said = call.result.as_deref().and_then(failure::read);
                let tally = trace.tools.entry(call.name.clone()).or_default();
                tally.calls += 1;
                tally.errors += usize::from(said.is_some());
                if let (Some(said), None) = (&said, &trace.first_error) {
                    let (call, said) = (describe(call), quote(said));
                    trace.first_error = Some(Mishap { step: turn.number, call, said });
                }
                if is_main {
                    acts.extend(acts::of(call));
                    calls.push((turn.number, describe(call), fingerprint(call)));
                }
            }
        }
        trace.turns = trace.steps.len();
        trace.checked = Checked::of(&acts);
        let keys = Vec::from_iter(calls.iter().map(|it| it.2));
        let found = repeats(&keys).into_iter().map(|(at, calls_a_round, rounds)| {
            let (step, call, _) = calls[at].clone();
            Loop { step, call, calls_a_round, rounds }
        });
        trace.loops = found.collect();
        (trace.turns > 0 || !trace.tools.is_empty()).then_some(trace)
    }

    pub fn total(&self) -> Calls {
        let sum = |part: fn(&Calls) -> usize| self.tools.values().map(part).sum();
        Calls { calls: sum(|it| it.calls), errors: sum(|it| it.errors) }
    }
}

fn quote(text: &str) -> String {
    let text = text.trim();
    match text.chars().nth(MAX_QUOTE_CHARS) {
        Some(_) => format!("{text:.MAX_QUOTE_CHARS$}…"),
        None => text.into(),
    }
}

fn describe(call: &ToolUse) -> String {
    let values = || Vec::from_iter(call.arguments.iter().map(|it| quote(&it.1))).join(" ");
    quote(&format!("{} {}", call.name, acts::command(call).unwrap_or_else(values)))
}

/// A call that gets another result has learnt something, as when a job is polled.
fn fingerprint(call: &ToolUse) -> u64 {
    use std::hash::{DefaultHasher, Hash, Hasher};
    let mut hasher = DefaultHasher::new();
    call.name.hash(&mut hasher);
    call.arguments.iter().filter(|it| it.0 != "description").for_each(|it| it.hash(&mut hasher));
    call.result.as_deref().map(failure::without_noise).hash(&mut hasher);
    hasher.finish()
}

/// The start, period and number of rounds of each stretch that repeats itself.
fn repeats<T: PartialEq>(keys: &[T]) -> Vec<(usize, usize, usize)> {
    let (mut found, mut at) = (Vec::new(), 0);
    while at < keys.len() {
        let rest = &keys[at..];
        let rounds =
            |period| rest.chunks_exact(period).take_while(|it| **it == rest[..period]).count();
        match (1..=MAX_PERIOD).map(|it| (it, rounds(it))).find(|it| it.1 >= LEAST_ROUNDS) {
            Some((period, rounds)) => {
                found.push((at, period, rounds));
                at += period * rounds;
            }
            None => at += 1,
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::repeats;

    #[test]
    fn a_loop_is_three_rounds_of_up_to_four_calls() {
        assert_eq!(repeats(b"xaaaaybcbcbcb"), [(1, 1, 4), (6, 2, 3)]);
        assert_eq!(repeats(b"aabaab"), []);
        assert_eq!(repeats(b"aabaabaab"), [(0, 3, 3)]);
        assert_eq!(repeats(b"abcdeabcdeabcde"), []);
    }
}
