//! A client of the Model Context Protocol, for the servers that [`crate::servers`] sets up.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use trialrun_core::{Cause, Error, Fault, McpServer, Result, Transport};
use trialrun_gateway::Tool;
use trialrun_sandbox::Sandbox;

use crate::peer::{Peer, Trouble};
use crate::servers::script;
use crate::{Assignment, last_words};

const REVISION: &str = "2025-06-18";
const STARTUP: Duration = Duration::from_secs(60);

pub struct Client {
    pub peer: Peer,
    pub tools: Vec<Tool>,
}

impl Client {
    /// A server that is not up is a fault, and no token has been spent on it.
    pub fn connect(
        server: &McpServer,
        sandbox: &mut dyn Sandbox,
        assignment: &Assignment,
    ) -> Result<Self, Fault> {
        let name = &server.name;
        let peer =
            Peer::start(&format!("mcp-{name}"), assignment.command([script(name)]), sandbox)?;
        let (mut client, began) = (Self { peer, tools: Vec::new() }, Instant::now());
        let why = match client.greet(&|| !assignment.is_cancelled() && began.elapsed() < STARTUP) {
            Ok(()) => return Ok(client),
            Err(Trouble::Stopped) => format!("it did not answer in {} s", STARTUP.as_secs()),
            Err(Trouble::Gone) => "it exited".into(),
            // It is most often the bridge that answers.
            Err(Trouble::Refused(error)) if matches!(server.transport, Transport::Http(_)) => error,
            Err(Trouble::Refused(error)) => format!("it answered: {error}"),
        };
        let said = last_words(&client.peer.errors(sandbox)?).unwrap_or_default();
        let error = Error::new(format!("MCP server `{name}` is not up: {why}\n{said}").trim_end());
        Err(Cause::Image.fault(error.hint(match server.transport {
            Transport::Stdio { .. } => "its command runs in the task's image, with the agent's folder at /agent",
            Transport::Http(_) => "check its `url`, `headers` and `transport` (by default, sse), and the task's network",
        })))
    }

    fn greet(&mut self, go_on: &dyn Fn() -> bool) -> Result<(), Trouble> {
        let us = json!({"name": "trialrun", "version": env!("CARGO_PKG_VERSION")});
        let params = json!({"protocolVersion": REVISION, "capabilities": {}, "clientInfo": us});
        let server = self.ask("initialize", params, go_on)?;
        self.peer.notify("notifications/initialized");
        let mut next = server["capabilities"].get("tools").map(|_| json!({}));
        while let Some(params) = next {
            let page = self.ask("tools/list", params, go_on)?;
            self.tools.extend(page["tools"].as_array().into_iter().flatten().map(|tool| Tool {
                name: tool["name"].as_str().unwrap_or_default().into(),
                description: tool["description"].as_str().unwrap_or_default().into(),
                parameters: tool["inputSchema"].clone(),
            }));
            next = page["nextCursor"].as_str().map(|cursor| json!({"cursor": cursor}));
        }
        Ok(())
    }

    fn ask(
        &mut self,
        method: &str,
        params: Value,
        go_on: &dyn Fn() -> bool,
    ) -> Result<Value, Trouble> {
        self.peer.call(
            method,
            params,
            &mut |method, _| (method == "ping").then(|| json!({})),
            go_on,
        )
    }

    /// The result as text for a model, which is also told of any failure.
    pub fn call(&mut self, tool: &str, arguments: &Value, go_on: &dyn Fn() -> bool) -> String {
        let result =
            match self.ask("tools/call", json!({"name": tool, "arguments": arguments}), go_on) {
                Ok(result) => result,
                Err(Trouble::Stopped) => return "[the tool did not answer in time]".into(),
                Err(Trouble::Gone) => return "[the tool's server has exited]".into(),
                Err(Trouble::Refused(error)) => return format!("[error] {error}"),
            };
        let text = |part: &Value| match part["text"].as_str().or(part["resource"]["text"].as_str())
        {
            Some(text) => text.to_owned(),
            None => format!("[{}]", part["type"].as_str().unwrap_or_default()),
        };
        let mut parts: Vec<_> =
            result["content"].as_array().into_iter().flatten().map(text).collect();
        if parts.is_empty() {
            parts.extend(result.get("structuredContent").map(Value::to_string));
        }
        format!("{}{}", if result["isError"] == true { "[error] " } else { "" }, parts.join("\n"))
    }
}
