//! The conversation in a request, whatever the protocol.

use std::collections::HashMap;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Reply, list, string};

/// The keys under which the protocols list a conversation's items.
const LISTS: [&str; 3] = ["messages", "input", "contents"];
/// Agents move their cache marks about in the last few turns.
const LAST_REPLIES: usize = 3;
/// Enough for a few conversations that take turns.
const RECENT: usize = 8;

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

#[derive(Default)]
pub(crate) struct History {
    pub turns: Vec<Turn>,
    pub tools: Vec<Value>,
    /// The provider holds the earlier turns, and these are only the new ones.
    pub continues: bool,
    /// Turns from the middle are left out. The opening, and all from the last reply on, are here.
    pub is_abridged: bool,
    /// For each reply after the opening, its first item and its place among the turns.
    replies: Vec<(usize, usize)>,
    /// An item after the opening adds tools.
    has_late_tools: bool,
}

/// Each request repeats the conversation so far, so reading them all whole takes quadratic time.
#[derive(Default)]
pub(crate) struct Skimmer(Vec<Middle>);

/// The items that a request need not have read, if it begins as an earlier one did.
struct Middle {
    /// The earlier request, up to one of its last replies.
    known: String,
    /// Where its first reply begins, and how many turns come before that.
    start: usize,
    turns: usize,
}

impl Skimmer {
    pub fn read(&mut self, request: &str) -> History {
        let found = self.0.iter().rposition(|it| request.starts_with(&it.known));
        if let Some(middle) = found.map(|it| self.0.remove(it)) {
            let text = [&request[..middle.start], &request[middle.known.len()..]].concat();
            let history = History::read(&text);
            if !history.continues && history.replies.first().is_some_and(|it| it.1 == middle.turns)
            {
                self.remember(request, &text, &history);
                return History { is_abridged: true, ..history };
            }
        }
        let history = History::read(request);
        self.remember(request, request, &history);
        history
    }

    /// `history` was read from `text`, which is `request` or lacks its middle.
    fn remember(&mut self, request: &str, text: &str, history: &History) -> Option<()> {
        let (first, last) =
            (history.replies.first()?, history.replies.iter().nth_back(LAST_REPLIES - 1)?);
        let fields: HashMap<String, &RawValue> = serde_json::from_str(text).ok()?;
        let lists = Vec::from_iter(LISTS.iter().filter_map(|it| fields.get(*it)));
        let ([list], false) = (&lists[..], history.has_late_tools) else { return None };
        let items: Vec<&RawValue> = serde_json::from_str(list.get()).ok()?;
        let place = |item: usize| items[item].get().as_ptr().addr() - text.as_ptr().addr();
        let known = request[..place(last.0) + request.len() - text.len()].to_owned();
        self.0.drain(..self.0.len().saturating_sub(RECENT));
        self.0.push(Middle { known, start: place(first.0), turns: first.1 });
        Some(())
    }
}

impl History {
    pub fn read(request: &str) -> Self {
        let request: Value = serde_json::from_str(request).unwrap_or_default();
        let continues = request["previous_response_id"].is_string();
        let mut history =
            Self { tools: list(&request["tools"]).to_vec(), continues, ..Self::default() };
        for key in ["system", "instructions", "systemInstruction", "system_instruction"] {
            history.say(Turn::System, text(&request[key]));
        }
        history.say(Turn::User, string(&request["input"]).into());
        for (index, item) in LISTS.iter().flat_map(|key| list(&request[key])).enumerate() {
            let (turns, tools) = (history.turns.len(), history.tools.len());
            history.add(item);
            history.has_late_tools |= history.tools.len() > tools && !history.replies.is_empty();
            if matches!(history.turns.get(turns), Some(Turn::Model(_)))
                && history.turns.iter().any(|it| matches!(it, Turn::User(_)))
            {
                history.replies.push((index, turns));
            }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_skimmed_request_has_the_opening_and_the_end_of_the_whole() {
        let request = |opening: &str, turns: usize| {
            let mut items = vec![json!({"role": "user", "content": opening})];
            for turn in 0..turns {
                items.push(json!({"role": "assistant", "content": format!("é {turn}")}));
                items.push(json!({"role": "user", "content": format!("result {turn}")}));
            }
            items.last_mut().unwrap()["cache_control"] = true.into();
            json!({"messages": items, "system": "Be brief.", "tools": [turns]}).to_string()
        };
        // Two conversations take turns, and each goes back once.
        let turns = (0..30).chain(10..40);
        let requests = Vec::from_iter(turns.flat_map(|it| [request("a", it), request("b", it)]));
        let (mut skimmer, mut long) = (Skimmer::default(), 0);
        for request in &requests {
            let (skimmed, whole) = (skimmer.read(request), History::read(request));
            let end = &skimmed.turns[2..];
            assert!(skimmed.turns[..2] == whole.turns[..2] && whole.turns.ends_with(end));
            assert!(end.len() >= (whole.turns.len() - 2).min(2) && skimmed.tools == whole.tools);
            assert!(skimmed.is_abridged || skimmed.turns == whole.turns);
            long += usize::from(skimmed.turns.len() > 10);
        }
        assert_eq!(long, 2);
    }
}
