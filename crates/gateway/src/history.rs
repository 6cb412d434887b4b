//! The conversation in a request, whatever the protocol.

use serde_json::Value;

use crate::{Reply, list, string};

#[derive(Debug, PartialEq)]
pub(crate) enum Turn {
    System(String),
    User(String),
    Model(Reply),
    /// `id` is empty if the protocol gave none.
    ToolResult {
        id: String,
        text: String,
    },
}

pub(crate) struct History {
    pub turns: Vec<Turn>,
    pub tools: Vec<Value>,
    /// The provider holds the earlier turns, and these are only the new ones.
    pub continues: bool,
}

impl History {
    pub fn read(request: &str) -> Self {
        let request: Value = serde_json::from_str(request).unwrap_or_default();
        let continues = request["previous_response_id"].is_string();
        let mut history =
            Self { turns: Vec::new(), tools: list(&request["tools"]).to_vec(), continues };
        for key in ["system", "instructions", "systemInstruction", "system_instruction"] {
            history.say(Turn::System, text(&request[key]));
        }
        history.say(Turn::User, string(&request["input"]).into());
        for item in ["messages", "input", "contents"].iter().flat_map(|key| list(&request[key])) {
            history.add(item);
        }
        history
    }

    fn add(&mut self, item: &Value) {
        let content = item.get("parts").unwrap_or(&item["content"]);
        let kind = string(&item["type"]);
        match string(&item["role"]) {
            _ if kind == "additional_tools" => self.tools.extend_from_slice(list(&item["tools"])),
            _ if kind.ends_with("_output") => self.result(&item["call_id"], text(&item["output"])),
            "system" | "developer" => self.say(Turn::System, text(content)),
            "tool" | "function" if item.get("parts").is_none() => {
                self.result(&item["tool_call_id"], text(content));
            }
            "assistant" | "model" => self.add_reply(item),
            "" if !kind.is_empty() => self.add_reply(item),
            _ => {
                for part in list(content) {
                    if part["type"] == "tool_result" {
                        self.result(&part["tool_use_id"], text(&part["content"]));
                    } else if let Some(result) = part.get("functionResponse") {
                        let response = &result["response"];
                        let output = response["output"].as_str().map(Into::into);
                        self.result(&result["id"], output.unwrap_or_else(|| response.to_string()));
                    }
                }
                self.say(Turn::User, text(content));
            }
        }
    }

    /// Responses spreads one reply over several items.
    fn add_reply(&mut self, item: &Value) {
        if !matches!(self.turns.last(), Some(Turn::Model(_))) {
            self.turns.push(Turn::Model(Reply::default()));
        }
        if let Some(Turn::Model(reply)) = self.turns.last_mut() {
            reply.add(item);
        }
    }

    fn result(&mut self, id: &Value, text: String) {
        self.turns.push(Turn::ToolResult { id: string(id).into(), text });
    }

    fn say(&mut self, turn: fn(String) -> Turn, text: String) {
        if !text.is_empty() {
            self.turns.push(turn(text));
        }
    }
}

/// The text of a string or of a list of parts, with a mark in place of each picture or file.
fn text(content: &Value) -> String {
    let content = content.get("parts").unwrap_or(content);
    let parts = list(content).iter().filter_map(|part| match part["text"].as_str() {
        None if part["type"] == "tool_result" || part.get("functionResponse").is_some() => None,
        None => Some(format!("[{}]", part["type"].as_str().unwrap_or("file"))),
        Some(text) => Some(text.to_owned()),
    });
    content.as_str().map_or_else(|| parts.collect::<Vec<_>>().join("\n"), Into::into)
}
