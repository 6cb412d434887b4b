//! A trajectory as OpenAI's chat messages, whichever protocol it was recorded in.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Trajectory, content, list};

/// The keys under which the protocols give a tool's schema.
const SCHEMAS: [&str; 3] = ["parameters", "input_schema", "parametersJsonSchema"];

#[derive(Serialize)]
pub struct Chat {
    pub messages: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<Value>,
}

impl Trajectory {
    /// The main conversation. Nothing if no model spoke in it.
    pub fn chat(&self) -> Option<Chat> {
        #[derive(Deserialize)]
        struct Head {
            #[serde(default)]
            agent: Value,
        }
        let steps = self.texts().take_while(|it| it.0 == 0);
        let steps = steps.filter_map(|it| serde_json::from_str(it.1).ok());
        let messages: Vec<_> = steps.flat_map(|it| messages(&it)).collect();
        messages.iter().find(|it| it["role"] == "assistant")?;
        let Head { agent } = serde_json::from_str(&self.text).ok()?;
        Some(Chat {
            messages,
            tools: list(&agent["tool_definitions"]).iter().flat_map(tools).collect(),
        })
    }
}

fn messages(step: &Value) -> Vec<Value> {
    let role = match step["source"].as_str() {
        Some("agent") => "assistant",
        Some("system") => "system",
        _ => "user",
    };
    let mut message = json!({ "role": role, "content": content(&step["message"]) });
    let call = |it: &Value| {
        let function =
            json!({ "name": it["function_name"], "arguments": it["arguments"].to_string() });
        json!({ "id": it["tool_call_id"], "type": "function", "function": function })
    };
    if let calls @ [_, ..] = list(&step["tool_calls"]) {
        message["tool_calls"] = calls.iter().map(call).collect();
    }
    if let Some(reasoning) = step["reasoning_content"].as_str() {
        message["reasoning_content"] = reasoning.into();
    }
    // The model did not say this here, so it is not to be learned from.
    if role == "assistant" && step["is_copied_context"] == true {
        message["weight"] = 0.into();
    }
    let result = |it: &Value| match it["source_call_id"].as_str() {
        Some(id) => {
            json!({ "role": "tool", "tool_call_id": id, "content": content(&it["content"]) })
        }
        None => json!({ "role": "user", "content": content(&it["content"]) }),
    };
    let mut results = Vec::from_iter(list(&step["observation"]["results"]).iter().map(result));
    // Nothing may come between a call and its result.
    results.sort_by_key(|it| it["role"] != "tool");
    [message].into_iter().chain(results).collect()
}

/// Gemini and Responses put several in one. Those that the provider runs itself have no name.
fn tools(declared: &Value) -> Vec<Value> {
    let inner = ["functionDeclarations", "function_declarations", "tools"];
    if let Some(several) = inner.iter().find_map(|key| declared[key].as_array()) {
        return several.iter().flat_map(tools).collect();
    }
    let tool = declared.get("function").or(declared.get("custom")).unwrap_or(declared);
    let Some(name) = tool["name"].as_str() else { return Vec::new() };
    let schema = SCHEMAS.iter().find_map(|key| tool.get(key).cloned());
    // A trajectory gives the free text of a custom tool's call as `input`.
    let properties = match declared["type"] == "custom" {
        true => json!({ "input": { "type": "string" } }),
        false => json!({}),
    };
    let parameters =
        schema.unwrap_or_else(|| json!({ "type": "object", "properties": properties }));
    let description = content(&tool["description"]);
    let function = json!({ "name": name, "description": description, "parameters": parameters });
    vec![json!({ "type": "function", "function": function })]
}
