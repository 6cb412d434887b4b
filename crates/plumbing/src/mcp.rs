//! The server's side of MCP, for a few tools and with no session. The official SDK is asynchronous
//! and owns the transport, which here is a socket in a sandbox.

use serde_json::{Map, Value, json};

const REVISIONS: [&str; 4] = ["2025-06-18", "2025-11-25", "2025-03-26", "2024-11-05"];

pub trait Tools {
    fn list(&self) -> Vec<Value>;
    fn call(&mut self, params: &Value) -> Value;
}

/// `None` for a notification.
pub fn answer(server: &str, tools: &mut impl Tools, message: &Map<String, Value>) -> Option<Value> {
    let (id, params) = (message.get("id")?, message.get("params").unwrap_or(&Value::Null));
    let result = match message.get("method")?.as_str().unwrap_or_default() {
        "initialize" => {
            let asked = REVISIONS.iter().find(|it| params["protocolVersion"] == **it);
            json!({
                "protocolVersion": asked.unwrap_or(&REVISIONS[0]),
                "capabilities": { "tools": {} },
                "serverInfo": { "name": server, "version": env!("CARGO_PKG_VERSION") },
            })
        }
        "ping" => json!({}),
        "tools/list" => json!({ "tools": tools.list() }),
        "tools/call" => tools.call(params),
        _ => {
            let error = json!({ "code": -32601, "message": "Method not found" });
            return Some(json!({ "jsonrpc": "2.0", "id": id, "error": error }));
        }
    };
    Some(json!({ "jsonrpc": "2.0", "id": id, "result": result }))
}
