//! Rebuilds a trial's trajectory, in Harbor's ATIF, from its recorded calls.

use serde_json::{Value, json};
use trialrun_core::{Blobs, Digest, Model, Result, Usage};

use crate::history::{History, Skimmer, Turn};
use crate::record::each_call;
use crate::{Action, Call, Reply, ToolCall, Try, list};

/// Calls that each carry on from the one before.
struct Thread {
    model: Model,
    role: Option<String>,
    of_try: Option<Try>,
    tools: Vec<Value>,
    /// The first thing that the user said.
    opening: Option<String>,
    last_reply: Reply,
    steps: Vec<Value>,
    usage: Usage,
}

/// The main conversation gives the steps. Others, such as a subagent's or one that makes up a
/// title, become `subagent_trajectories`. The final metrics cover them all.
pub fn trajectory(
    calls: &[Call],
    agent_name: &str,
    agent_version: &str,
    session_id: &str,
    instruction: &str,
) -> Value {
    let mut talk = Talk::default();
    calls.iter().for_each(|call| talk.add(call));
    in_atif(talk, agent_name, agent_version, session_id, instruction)
}

/// The same, without holding all the calls in memory.
pub fn recorded_trajectory(
    blobs: &dyn Blobs,
    recording: Option<Digest>,
    agent_name: &str,
    agent_version: &str,
    session_id: &str,
    instruction: &str,
) -> Result<Value> {
    let mut talk = Talk::default();
    recording.map_or(Ok(()), |it| each_call(blobs, it, |call| talk.add(&call)))?;
    Ok(in_atif(talk, agent_name, agent_version, session_id, instruction))
}

#[derive(Default)]
struct Talk {
    threads: Vec<Thread>,
    usage: Usage,
    skimmer: Skimmer,
}

impl Talk {
    fn add(&mut self, call: &Call) {
        self.usage += call.usage;
        if call.status < 300 && matches!(call.endpoint.action, Action::Generate | Action::Stream) {
            add_call(&mut self.threads, call, self.skimmer.read(&call.request));
        }
    }
}

fn in_atif(
    Talk { threads, usage, .. }: Talk,
    agent_name: &str,
    agent_version: &str,
    session_id: &str,
    instruction: &str,
) -> Value {
    let document = |threads: &mut [Thread], usage: Usage| {
        let mut steps: Vec<_> = threads.iter_mut().flat_map(|it| it.steps.drain(..)).collect();
        if steps.is_empty() {
            steps.push(json!({"source": "user", "message": instruction}));
        }
        for (index, step) in steps.iter_mut().enumerate() {
            step["step_id"] = (index + 1).into();
        }
        let tools = threads.first().map_or(&[][..], |thread| &thread.tools);
        let tools: Vec<_> = tools.iter().filter(|tool| tool.is_object()).collect();
        let mut document = without_nulls(json!({
            "schema_version": "ATIF-v1.8",
            "session_id": session_id,
            "agent": without_nulls(json!({
                "name": agent_name,
                "version": agent_version,
                "model_name": threads.first().map(|thread| thread.model.to_string()),
                "tool_definitions": Some(tools).filter(|tools| !tools.is_empty()),
            })),
            "final_metrics": without_nulls(json!({
                "total_prompt_tokens": usage.input_tokens,
                "total_completion_tokens": usage.output_tokens,
                "total_cached_tokens": usage.cached_tokens,
                "total_cost_usd": usage.cost_usd,
                "total_steps": steps.len(),
            })),
        }));
        document["steps"] = steps.into();
        document
    };
    let (mut main, mut side) = split_main(threads);
    let mut root = document(&mut main, usage);
    if !side.is_empty() {
        let documents = side.chunks_mut(1).zip(1..).map(|(thread, number)| {
            let usage = thread[0].usage;
            let mut side = document(thread, usage);
            side["trajectory_id"] = format!("{session_id}-side-{number}").into();
            if let Some(labels) = thread[0].labels() {
                side["extra"] = labels;
            }
            side
        });
        root["subagent_trajectories"] = documents.collect();
    }
    root
}

/// The main thread is the first with tools, or else the longest. Later ones that start after it
/// has ended, with its model and tools, continue it: the agent has summarised its history. An aside
/// is never part of it, nor is a try that was not kept, unless the agent makes nothing but asides.
fn split_main(threads: Vec<Thread>) -> (Vec<Thread>, Vec<Thread>) {
    let is_kept = |thread: &Thread| thread.of_try.is_none_or(|it| it.kept);
    let is_own = |thread: &Thread| is_kept(thread) && thread.role.is_none();
    let own = || (0..threads.len()).filter(|&index| is_own(&threads[index]));
    let longest = own().rev().max_by_key(|&index| threads[index].usage.calls);
    let first = own().find(|&index| !threads[index].tools.is_empty()).or(longest);
    if first.is_none() {
        return threads.into_iter().partition(is_kept);
    }
    let (mut main, mut side): (Vec<Thread>, _) = (Vec::new(), Vec::new());
    for (index, thread) in threads.into_iter().enumerate() {
        let follows = main.last().is_some_and(|before| {
            let alike = before.model == thread.model && before.tools == thread.tools;
            alike && is_own(&thread) && before.times().max() <= thread.times().min()
        });
        if Some(index) == first || follows { main.push(thread) } else { side.push(thread) }
    }
    (main, side)
}

fn add_call(threads: &mut Vec<Thread>, call: &Call, history: History) {
    let History { turns, tools, continues, is_abridged, .. } = history;
    let opening = turns.iter().find_map(|turn| match turn {
        Turn::User(text) => Some(text.clone()),
        _ => None,
    });
    let last_said = turns.iter().enumerate().rev().find_map(|(index, turn)| match turn {
        Turn::Model(reply) => Some((index + 1, reply)),
        _ => None,
    });
    let last = |fits: &dyn Fn(&Thread) -> bool| {
        threads.iter().rposition(|it| it.role == call.role && it.of_try == call.of_try && fits(it))
    };
    let carried_on = match last_said {
        // An agent may have reworded the model's last turn, but then it kept the opening.
        Some((_, said)) => last(&|thread| same_reply(&thread.last_reply, said))
            .or_else(|| last(&|thread| thread.opening == opening && thread.tools == tools)),
        None if continues => last(&|thread| thread.model == call.model),
        None => None,
    };
    let known = match carried_on {
        Some(_) if continues => turns.iter().take_while(|t| matches!(t, Turn::System(_))).count(),
        Some(_) => last_said.map_or(0, |(count, _)| count),
        None if is_abridged => return add_call(threads, call, History::read(&call.request)),
        None => 0,
    };
    let index = carried_on.unwrap_or_else(|| {
        let (model, last_reply, usage) = (call.model.clone(), Reply::default(), Usage::default());
        let (role, of_try, steps) = (call.role.clone(), call.of_try, Vec::new());
        threads.push(Thread { model, role, of_try, tools, opening, last_reply, steps, usage });
        threads.len() - 1
    });
    let thread = &mut threads[index];
    for turn in &turns[known..] {
        match turn {
            Turn::System(text) => thread.steps.push(json!({"source": "system", "message": text})),
            Turn::User(text) => thread.steps.push(json!({"source": "user", "message": text})),
            Turn::Model(reply) => thread.add_reply(reply, call)["is_copied_context"] = true.into(),
            Turn::ToolResult { id, text } => thread.add_result(id, text),
        }
    }
    let reply = Reply::read(call.endpoint.protocol, &call.answer);
    let labels = thread.labels();
    let step = thread.add_reply(&reply, call);
    if let Some(labels) = labels {
        step["extra"] = labels;
    }
    step["timestamp"] = json!(call.started);
    step["model_name"] = call.model.to_string().into();
    step["llm_call_count"] = 1.into();
    if call.usage.unmetered_calls == 0 {
        step["metrics"] = metrics(call.usage);
    }
    thread.last_reply = reply;
    thread.usage += call.usage;
}

/// Agents make up ids where the provider gave none, and may trim the text.
fn same_reply(given: &Reply, resent: &Reply) -> bool {
    match (given.tool_calls.last(), resent.tool_calls.last()) {
        (Some(a), Some(b)) => {
            (!a.id.is_empty() && a.id == b.id) || (a.name == b.name && a.arguments == b.arguments)
        }
        (None, None) => given.text.trim() == resent.text.trim(),
        _ => false,
    }
}

impl Thread {
    fn labels(&self) -> Option<Value> {
        let (number, kept) = self.of_try.map(|it| (it.number, it.kept)).unzip();
        let labels = without_nulls(json!({"role": self.role, "try": number, "kept": kept}));
        Some(labels).filter(|it| *it != json!({}))
    }

    fn times(&self) -> impl Iterator<Item = trialrun_core::Timestamp> {
        self.steps.iter().filter_map(|step| step["timestamp"].as_str()?.parse().ok())
    }

    fn add_reply(&mut self, reply: &Reply, call: &Call) -> &mut Value {
        let place = self.steps.len();
        let tool_call = |(index, tool): (usize, &ToolCall)| {
            let made_up = format!("call-{}-{place}-{index}", call.number);
            let arguments = match &tool.arguments {
                Ok(object @ Value::Object(_)) => object.clone(),
                Ok(other) => json!({"input": other}),
                Err(text) => json!({"input": text}),
            };
            let id = if tool.id.is_empty() { &made_up } else { &tool.id };
            json!({"tool_call_id": id, "function_name": tool.name, "arguments": arguments})
        };
        let tool_calls: Vec<_> = reply.tool_calls.iter().enumerate().map(tool_call).collect();
        self.steps.push(without_nulls(json!({
            "source": "agent",
            "message": reply.text,
            "reasoning_content": Some(&reply.reasoning).filter(|text| !text.is_empty()),
            "tool_calls": Some(tool_calls).filter(|calls| !calls.is_empty()),
        })));
        &mut self.steps[place]
    }

    /// Gives a result to the last reply's call of that id, or else to its next unanswered one.
    fn add_result(&mut self, id: &str, text: &str) {
        let Some(step) = self.steps.iter_mut().rfind(|step| step["source"] == "agent") else {
            return self.steps.push(json!({"source": "user", "message": text}));
        };
        let mut results = list(&step["observation"]["results"]).to_vec();
        let ids = || list(&step["tool_calls"]).iter().map(|call| &call["tool_call_id"]);
        let source = ids().find(|known| *known == id).or_else(|| ids().nth(results.len()));
        let result = without_nulls(json!({"source_call_id": source, "content": text}));
        if !results.contains(&result) {
            results.push(result);
        }
        step["observation"] = json!({"results": results});
    }
}

fn metrics(usage: Usage) -> Value {
    without_nulls(json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "cached_tokens": usage.cached_tokens,
        "cost_usd": usage.cost_usd,
        "extra": {
            "cache_write_tokens": usage.cache_write_tokens,
            "reasoning_tokens": usage.reasoning_tokens,
        },
    }))
}

fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
