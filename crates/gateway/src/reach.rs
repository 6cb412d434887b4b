//! Finds what in a request would have the provider use the network on the agent's behalf.

use std::collections::BTreeMap;

use regex::regex;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::request::{Fields, Refusal, folded, is_set};
use crate::{list, string};

/// How the types of the tools that an agent runs itself begin. Any other is the provider's.
const CLIENT_TOOLS: [&str; 13] = [
    "function",
    "custom",
    "namespace",
    "apply_patch",
    "bash_",
    "browser_toolset",
    "clock",
    "computer",
    "local_shell",
    "memory_",
    "text_editor_",
    "tool_search",
    "wait_",
];
const GEMINI_CLIENT_TOOLS: [&str; 2] = ["functiondeclarations", "computeruse"];
/// Fields that switch on a search, a remote server, or a stored setting that could.
const NETWORK_FIELDS: [&str; 8] = [
    "web_search_options",
    "search_parameters",
    "mcp_servers",
    "data_sources",
    "plugins",
    "preset",
    "prompt",
    "cachedContent",
];
const URL_KEYS: [&str; 7] =
    ["url", "imageurl", "videourl", "audiourl", "fileurl", "fileuri", "filedata"];
/// Under these keys is the agent's own data, or the provider's earlier words.
const DATA_KEYS: [&str; 8] = [
    "input",
    "args",
    "arguments",
    "response",
    "parameters",
    "inputschema",
    "annotations",
    "citations",
];

fn parse(text: &str) -> Result<Value, Refusal> {
    serde_json::from_str(text).map_err(|error| Refusal::new(400, format!("bad JSON: {error}")))
}

/// The tools on offer, with null in place of their descriptions and schemas, which are large.
pub(crate) fn tools(fields: &Fields) -> Result<Value, Refusal> {
    let Some(text) = fields.text("tools") else { return Ok(Value::Null) };
    let Ok(tools) = serde_json::from_str::<Vec<BTreeMap<String, &RawValue>>>(text) else {
        return parse(text);
    };
    let outline = |(key, value): (String, &RawValue)| match key.as_str() {
        "type" | "environment" | "tools" => Ok((key, parse(value.get())?)),
        _ => Ok((key, Value::Null)),
    };
    tools
        .into_iter()
        .map(|tool| tool.into_iter().map(outline).collect::<Result<Value, _>>())
        .collect()
}

pub(crate) fn kind(tool: &Value) -> &str {
    string(&tool["type"])
}

/// The first tool, field or link that reaches outside.
pub(crate) fn outside(fields: &Fields, tools: &Value) -> Result<Option<String>, Refusal> {
    // Matches the keys that `in_history` looks for, or a letter hidden in an escape. Inside a
    // string a quote has a backslash before it, so prose does not match.
    let worth_parsing = regex!(r#"(?i-u)(?:url|uri|file_?data|tools)"|\\u00[4-7]"#);
    let field = NETWORK_FIELDS.into_iter().find(|name| is_set(&fields.get(&folded(name))));
    if let Some(found) = field.map(Into::into).or_else(|| in_tools(tools)) {
        return Ok(Some(found));
    }
    let histories = ["messages", "input", "contents", "system", "systeminstruction"];
    for text in histories.into_iter().filter_map(|name| fields.text(name)) {
        if worth_parsing.is_match(text)
            && let Some(found) = in_history(&parse(text)?)
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

fn in_tools(tools: &Value) -> Option<String> {
    let tools = if tools.is_object() { std::slice::from_ref(tools) } else { list(tools) };
    tools.iter().find_map(|tool| match kind(tool) {
        // A plain Messages tool.
        "" if tool.get("input_schema").is_some() => None,
        "" => {
            let mut keys = tool.as_object()?.keys();
            keys.find(|key| !GEMINI_CLIENT_TOOLS.contains(&folded(key).as_str())).cloned()
        }
        "shell" if matches!(kind(&tool["environment"]), "" | "local") => None,
        kind if CLIENT_TOOLS.iter().any(|start| kind.starts_with(start)) => {
            in_tools(&tool["tools"])
        }
        kind => Some(kind.to_owned()),
    })
}

fn in_history(value: &Value) -> Option<String> {
    let Some(object) = value.as_object() else { return list(value).iter().find_map(in_history) };
    object.iter().find_map(|(key, value)| match (folded(key).as_str(), value) {
        ("tools", _) => in_tools(value),
        (name, Value::String(link)) if URL_KEYS.contains(&name) => {
            let scheme = link.split_once(':')?.0;
            (!scheme.eq_ignore_ascii_case("data")).then(|| key.clone())
        }
        (name, _) if DATA_KEYS.contains(&name) => None,
        _ => in_history(value),
    })
}
