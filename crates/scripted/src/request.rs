use std::collections::BTreeMap;

use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Chat,
    Responses,
    Messages,
    Gemini,
}

/// A request for a completion.
#[derive(Debug, Clone)]
pub struct Request {
    /// From 1, in order of arrival.
    pub number: usize,
    pub protocol: Protocol,
    /// With the query.
    pub path: String,
    pub model: String,
    pub stream: bool,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// The text of each tool result in the history.
    pub tool_results: Vec<String>,
    pub last_user_text: String,
}

impl Protocol {
    pub(crate) fn of_path(path: &str) -> Option<Self> {
        let path = path.split('?').next()?;
        [
            ("/chat/completions", Self::Chat),
            ("/responses", Self::Responses),
            ("/messages", Self::Messages),
            (":generateContent", Self::Gemini),
            (":streamGenerateContent", Self::Gemini),
        ]
        .into_iter()
        .find_map(|(end, protocol)| path.ends_with(end).then_some(protocol))
    }
}

impl Request {
    /// Responses lets tools be grouped, and a call must then name the group.
    pub(crate) fn namespace_of(&self, tool: &str) -> Option<&Value> {
        let holds = |group: &&Value| list(&group["tools"]).iter().any(|it| it["name"] == tool);
        list(&self.body["tools"]).iter().find(holds).map(|group| &group["name"])
    }

    pub(crate) fn new(
        number: usize,
        protocol: Protocol,
        path: String,
        headers: BTreeMap<String, String>,
        body: Value,
    ) -> Self {
        let (model, stream) = match path.split_once("/models/").and_then(|p| p.1.rsplit_once(':')) {
            Some((model, method)) => (model, method.starts_with("stream")),
            None => (body["model"].as_str().unwrap_or_default(), body["stream"] == true),
        };
        let mut tools = Vec::new();
        tool_names(&body["tools"], &mut tools);
        let mut tool_results = Vec::new();
        let mut last_user_text = body["input"].as_str().unwrap_or_default().to_owned();
        for item in ["messages", "input", "contents"].iter().flat_map(|key| list(&body[key])) {
            tool_names(&item["tools"], &mut tools);
            let content = item.get("parts").unwrap_or(&item["content"]);
            if item["role"] == "tool" {
                tool_results.push(text(content));
            } else if item["type"].as_str().is_some_and(|kind| kind.ends_with("_call_output")) {
                tool_results.push(text(&item["output"]));
            } else if item["role"] == "user" {
                tool_results.extend(list(content).iter().filter_map(tool_result));
                let said = text(content);
                if !said.is_empty() {
                    last_user_text = said;
                }
            }
        }
        let model = model.to_owned();
        Self {
            number,
            protocol,
            path,
            model,
            stream,
            headers,
            body,
            tools,
            tool_results,
            last_user_text,
        }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(content: &Value) -> String {
    let parts: Vec<_> = list(content).iter().filter_map(|part| part["text"].as_str()).collect();
    content.as_str().map_or_else(|| parts.join("\n"), str::to_owned)
}

fn tool_result(part: &Value) -> Option<String> {
    if part["type"] == "tool_result" {
        return Some(text(&part["content"]));
    }
    let response = &part.get("functionResponse")?["response"];
    Some(response["output"].as_str().map_or_else(|| response.to_string(), str::to_owned))
}

fn tool_names(tools: &Value, names: &mut Vec<String>) {
    for tool in list(tools) {
        match tool.get("functionDeclarations").or(tool.get("tools")) {
            Some(group) => tool_names(group, names),
            None => {
                names.extend(tool.get("function").unwrap_or(tool)["name"].as_str().map(Into::into));
            }
        }
    }
}
