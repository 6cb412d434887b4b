//! What a model said, whatever the protocol, streamed or not.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Protocol, list, string};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    /// As much of it as the provider shows.
    pub reasoning: String,
    pub tool_calls: Vec<ToolCall>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ToolCall {
    /// Empty if the provider gave none, as Gemini may.
    pub id: String,
    pub name: String,
    /// The model's own text, if that is not JSON.
    pub arguments: Result<Value, String>,
}

impl ToolCall {
    fn new(id: &Value, name: &Value, arguments: &Value) -> Self {
        let arguments = match arguments {
            Value::Null => parse_arguments(""),
            Value::String(text) => parse_arguments(text),
            _ => Ok(arguments.clone()),
        };
        Self { id: string(id).into(), name: string(name).into(), arguments }
    }
}

fn parse_arguments(text: &str) -> Result<Value, String> {
    serde_json::from_str(if text.trim().is_empty() { "{}" } else { text }).map_err(|_| text.into())
}

/// The JSON in one line of server-sent events.
pub(crate) fn event_of(line: &str) -> Option<Value> {
    serde_json::from_str(line.strip_prefix("data:")?).ok()
}

impl Reply {
    /// From a whole body or a stream of events.
    pub(crate) fn read(protocol: Protocol, answer: &str) -> Self {
        match serde_json::from_str(answer) {
            Ok(Value::Array(events)) => Self::of_events(protocol, &events),
            Ok(body) => Self::of_body(protocol, &body),
            Err(_) => {
                Self::of_events(protocol, &answer.lines().filter_map(event_of).collect::<Vec<_>>())
            }
        }
    }

    pub(crate) fn of_body(protocol: Protocol, body: &Value) -> Self {
        let mut reply = Self::default();
        match protocol {
            Protocol::Chat => reply.add(&body["choices"][0]["message"]),
            Protocol::Responses => reply.add(&body["output"]),
            Protocol::Messages => reply.add(&body["content"]),
            Protocol::Gemini => reply.add(&body["candidates"][0]["content"]),
        }
        reply
    }

    fn of_events(protocol: Protocol, events: &[Value]) -> Self {
        let mut reply = Self::default();
        // Tool calls by index, with the text of their arguments so far.
        let mut calls: BTreeMap<Option<u64>, (ToolCall, String)> = BTreeMap::new();
        for event in events {
            match (protocol, string(&event["type"])) {
                (Protocol::Chat, _) => {
                    let delta = &event["choices"][0]["delta"];
                    reply.add_words(delta);
                    for part in list(&delta["tool_calls"]) {
                        let function = &part["function"];
                        let opened = || ToolCall::new(&part["id"], &function["name"], &Value::Null);
                        let call = calls.entry(part["index"].as_u64());
                        let (_, text) = call.or_insert_with(|| (opened(), String::new()));
                        text.push_str(string(&function["arguments"]));
                    }
                }
                (Protocol::Responses, "response.output_item.done") => reply.add(&event["item"]),
                (Protocol::Messages, "content_block_start") => {
                    reply.add(&event["content_block"]);
                    let opened = reply.tool_calls.pop();
                    calls.extend(
                        opened.map(|call| (event["index"].as_u64(), (call, String::new()))),
                    );
                }
                (Protocol::Messages, "content_block_delta") => {
                    reply.add_words(&event["delta"]);
                    if let Some((_, text)) = calls.get_mut(&event["index"].as_u64()) {
                        text.push_str(string(&event["delta"]["partial_json"]));
                    }
                }
                (Protocol::Gemini, _) => reply.add(&event["candidates"][0]["content"]),
                _ => {}
            }
        }
        for (call, text) in calls.into_values() {
            let arguments = if text.is_empty() { call.arguments } else { parse_arguments(&text) };
            reply.tool_calls.push(ToolCall { arguments, ..call });
        }
        reply
    }

    /// Adds a model's message, output item, block or part. The protocols' shapes do not clash.
    pub(crate) fn add(&mut self, said: &Value) {
        list(said).iter().for_each(|part| self.add(part));
        let call = match string(&said["type"]) {
            "tool_use" => Some(ToolCall::new(&said["id"], &said["name"], &said["input"])),
            "function_call" => {
                Some(ToolCall::new(&said["call_id"], &said["name"], &said["arguments"]))
            }
            "custom_tool_call" => {
                Some(ToolCall::new(&said["call_id"], &said["name"], &said["input"]))
            }
            // Tools that Responses defines and the agent runs, such as `local_shell`.
            kind if kind.ends_with("_call") && said["call_id"].is_string() => {
                let arguments =
                    ["action", "operation", "arguments"].iter().find_map(|key| said.get(key));
                let name = kind.trim_end_matches("_call").into();
                Some(ToolCall::new(&said["call_id"], &name, arguments.unwrap_or(&Value::Null)))
            }
            "reasoning" => {
                let parts = list(&said["summary"]).iter().chain(list(&said["content"]));
                return self.reasoning.extend(parts.map(|part| string(&part["text"])));
            }
            _ => (said.get("functionCall"))
                .map(|call| ToolCall::new(&call["id"], &call["name"], &call["args"])),
        };
        self.tool_calls.extend(call);
        self.add_words(said);
        list(&said["content"]).iter().chain(list(&said["parts"])).for_each(|part| self.add(part));
        self.tool_calls.extend(list(&said["tool_calls"]).iter().map(|call| {
            ToolCall::new(&call["id"], &call["function"]["name"], &call["function"]["arguments"])
        }));
    }

    fn add_words(&mut self, said: &Value) {
        let first =
            |keys: [&str; 3]| keys.iter().find_map(|key| said[key].as_str()).unwrap_or_default();
        self.reasoning.push_str(first(["thinking", "reasoning_content", "reasoning"]));
        let words = if said["thought"] == true { &mut self.reasoning } else { &mut self.text };
        words.push_str(first(["text", "content", "refusal"]));
    }
}
