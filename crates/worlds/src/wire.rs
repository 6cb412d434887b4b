//! The actor protocol as HTTP, as MCP tools, and as aec-bench's socket protocol.

use serde_json::{Map, Value, json};
use trialrun_core::Digest;
use trialrun_plumbing::mcp;

use crate::actor::{Code, Refusal, too_large};
use crate::host::Host;
use crate::position::OWN_ARGUMENTS;

pub const SOCKET_PROTOCOL: &str = "aec-bench/world-actor/1";

/// A host behind a token. A body or a line is `None` when it was too large to read.
pub struct Wire<'h, 'a> {
    pub host: &'h mut Host<'a>,
    pub token: &'h str,
}

impl Wire<'_, '_> {
    /// The path is `/TOKEN/OPERATION` or `/TOKEN/mcp`. Gives the status and the body.
    pub fn http(&mut self, method: &str, path: &str, body: Option<&[u8]>) -> (u16, String) {
        let mut parts = path.trim_matches('/').splitn(2, '/');
        let (token, operation) = (parts.next(), parts.next().unwrap_or_default());
        let answer = self.admit(token).and_then(|()| match (method, operation) {
            ("POST", "mcp") => self.parse(body).map(|it| self.mcp(&it)),
            (_, "mcp") => Ok((405, String::new())),
            _ => {
                let is_empty = body.is_some_and(|it| it.trim_ascii().is_empty());
                let mut request = if is_empty { Map::new() } else { self.parse(body)? };
                request.insert("operation".into(), operation.into());
                self.host.call(request.into()).map(|it| (200, format!("{it}\n")))
            }
        });
        answer.unwrap_or_else(|refusal| {
            let status = match refusal.code {
                Code::Invalid => 400,
                Code::Unauthorized => 401,
                Code::Stale | Code::Conflict | Code::NotAvailable | Code::Exhausted => 409,
                Code::TooLarge => 413,
                Code::Broken => 503,
            };
            (status, format!("{}\n", json!({ "error": refusal.to_json() })))
        })
    }

    /// One line each way.
    pub fn line(&mut self, line: Option<&[u8]>) -> String {
        let (mut id, mut request_id) = (Value::Null, Value::Null);
        let answer = self.parse(line).map(Value::from).and_then(|mut sent| {
            (id, request_id) =
                (sent["transport_request_id"].take(), sent["request"]["request_id"].clone());
            self.admit(sent["capability"].as_str())?;
            if sent["protocol"] != SOCKET_PROTOCOL {
                let refusal =
                    Code::Invalid.because(format!("`protocol` must be {SOCKET_PROTOCOL}"));
                return Err(self.host.refuse(refusal, ""));
            }
            self.host.call(sent["request"].take())
        });
        let mut reply = json!({ "protocol": SOCKET_PROTOCOL, "transport_request_id": id, "ok": answer.is_ok() });
        match answer {
            Ok(result) => reply["result"] = result,
            Err(refusal) => {
                reply["error"] = refusal.to_json();
                reply["error"]["request_id"] =
                    request_id.as_str().filter(|it| !it.is_empty()).into();
            }
        }
        format!("{reply}\n")
    }

    fn admit(&mut self, offered: Option<&str>) -> Result<(), Refusal> {
        // Digests, so that the time taken says nothing of the token.
        match offered.map(|it| Digest::of(it.as_bytes())) == Some(Digest::of(self.token.as_bytes()))
        {
            true => Ok(()),
            false => Err(self.host.refuse(Code::Unauthorized.because("the token is wrong"), "")),
        }
    }

    fn parse(&mut self, bytes: Option<&[u8]>) -> Result<Map<String, Value>, Refusal> {
        let invalid = |error| Code::Invalid.because(format!("it is no JSON object: {error:.200}"));
        let read = |bytes| serde_json::from_slice(bytes).map_err(|it| invalid(it.to_string()));
        bytes.ok_or_else(too_large).and_then(read).map_err(|it| self.host.refuse(it, ""))
    }

    /// MCP's "streamable HTTP", with no session and no stream.
    fn mcp(&mut self, message: &Map<String, Value>) -> (u16, String) {
        mcp::answer("world", self, message).map_or((202, String::new()), |it| (200, it.to_string()))
    }
}

impl mcp::Tools for Wire<'_, '_> {
    /// Each action is a tool of its own, so that a model sees its schema.
    fn list(&self) -> Vec<Value> {
        let tool = |name: &str, description: &str, schema: Value| json!({ "name": name, "description": description, "inputSchema": schema });
        let after =
            json!({ "after": { "type": "integer", "description": "Begin after this step." } });
        let own = [
            (
                "observe",
                "The world as it is now, with the decision id that the next action needs. It costs nothing.",
                json!({}),
            ),
            (
                "history",
                "The actions accepted so far and their receipts, 50 at a time. It costs nothing.",
                after,
            ),
        ];
        let own = own.map(|it| tool(it.0, it.1, json!({ "type": "object", "properties": it.2 })));
        let actions = self.host.actions().iter().map(|action| {
            let (mut schema, text) = (
                action.input_schema.clone(),
                |about| json!({ "type": "string", "description": about }),
            );
            schema["properties"]["decision_id"] = text("From the newest observation.");
            schema["properties"]["request_id"] =
                text("Optional. A call repeated with the same id gives its first result again.");
            let mut required = schema["required"].as_array().cloned().unwrap_or_default();
            required.push("decision_id".into());
            schema["required"] = required.into();
            tool(&action.name, &action.description, schema)
        });
        own.into_iter().chain(actions).collect()
    }

    fn call(&mut self, params: &Value) -> Value {
        let mut arguments = params["arguments"].as_object().cloned().unwrap_or_default();
        let request = match params["name"].as_str() {
            Some(own @ ("observe" | "history")) => {
                arguments.insert("operation".into(), own.into());
                arguments.into()
            }
            name => {
                let [decision_id, request_id] = OWN_ARGUMENTS.map(|it| arguments.remove(it));
                // Some models fill in every optional argument, with nothing.
                let request_id = request_id.filter(|it| it != "");
                json!({
                    "operation": "invoke", "action_name": name, "arguments": arguments,
                    "decision_id": decision_id.unwrap_or("".into()), "request_id": request_id,
                })
            }
        };
        let answer = self.host.call(request);
        let is_error = !answer.as_ref().is_ok_and(|it| it["status"] != "rejected");
        let text = answer.unwrap_or_else(|it| json!({ "error": it.to_json() })).to_string();
        json!({ "content": [{ "type": "text", "text": text }], "isError": is_error })
    }
}
