//! The messages of a rollout, in ATIF.

use serde_json::{Value, json};

use super::list;

/// The longest path through a trace's tree of messages, and of several the last.
pub fn main_branch(nodes: &[Value]) -> Vec<&Value> {
    let parent =
        |at: usize| nodes[at]["parent"].as_f64().map(|it| it as usize).filter(|it| *it < at);
    let mut depths = Vec::new();
    for at in 0..nodes.len() {
        depths.push(parent(at).map_or(0, |it| depths[it] + 1));
    }
    let leaf = (0..nodes.len()).max_by_key(|at| depths[*at]);
    let path = std::iter::successors(leaf, |at| parent(*at));
    let mut messages = Vec::from_iter(path.map(|at| &nodes[at]["message"]));
    messages.reverse();
    messages
}

pub fn trajectory(messages: &[&Value], tools: &Value, agent: &str, model: Option<&str>) -> Value {
    let mut steps: Vec<Value> = Vec::new();
    for message in messages {
        let content = if message["content"].is_null() { &json!("") } else { &message["content"] };
        let mut step = json!({ "step_id": steps.len() + 1, "message": content });
        match (message["role"].as_str(), steps.last_mut().filter(|it| it["source"] == "agent")) {
            (Some("tool"), Some(asker)) => {
                let mut results = list(&asker["observation"]["results"]).to_vec();
                results
                    .push(json!({ "source_call_id": message["tool_call_id"], "content": content }));
                asker["observation"] = json!({ "results": results });
                continue;
            }
            (Some("assistant"), _) => {
                step["source"] = "agent".into();
                model.iter().for_each(|it| step["model_name"] = json!(it));
                if let Some(reasoning) = message["reasoning_content"].as_str() {
                    step["reasoning_content"] = reasoning.into();
                }
                if let calls @ [_, ..] = list(&message["tool_calls"]) {
                    step["tool_calls"] = calls.iter().map(tool_call).collect();
                }
            }
            (Some("system" | "developer"), _) => step["source"] = "system".into(),
            _ => step["source"] = "user".into(),
        }
        steps.push(step);
    }
    json!({
        "schema_version": "ATIF-v1.8",
        "agent": { "name": agent, "version": "verifiers", "tool_definitions": list(tools) },
        "steps": steps,
    })
}

fn tool_call(call: &Value) -> Value {
    let function = call.get("function").unwrap_or(call);
    let given = &function["arguments"];
    let parsed = given.as_str().map_or(Some(given.clone()), |it| serde_json::from_str(it).ok());
    let arguments = parsed.filter(Value::is_object).unwrap_or_else(|| json!({ "input": given }));
    json!({ "tool_call_id": call["id"], "function_name": function["name"], "arguments": arguments })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_main_branch_is_found_however_parents_are_spelled() {
        let nodes = json!([
            {"message": "a"}, {"parent": 0.0, "message": "b"}, {"parent": 1, "message": "c"},
            {"parent": 3, "message": "its own parent"}, {"parent": 0, "message": "aside"},
        ]);
        assert_eq!(main_branch(list(&nodes)), ["a", "b", "c"]);
    }
}
