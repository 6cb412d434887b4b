//! A client of the Agent Client Protocol. It offers no files or terminals of its own, since the
//! agent is in the sandbox with them, and grants every permission.

use serde_json::{Value, json};
use trialrun_core::{Cause, Ended, Error, Fault, Result};
use trialrun_sandbox::Sandbox;

use crate::command::Launcher;
use crate::peer::{self, Peer, Trouble};
use crate::{Acted, Assignment, last_words, servers};

const VERSION: u32 = 1;
const MAX_MESSAGE_BYTES: usize = 64 << 10;

pub struct Client {
    launcher: Launcher,
    /// With its session's id, from the first prompt on.
    session: Option<(Peer, Value)>,
}

impl Client {
    pub fn new(launcher: Launcher) -> Self {
        Self { launcher, session: None }
    }

    pub fn say(
        &mut self,
        text: &str,
        sandbox: &mut dyn Sandbox,
        assignment: &Assignment,
    ) -> Result<Acted, Fault> {
        if self.session.is_none() {
            self.session = self.begin(sandbox, assignment)?;
        }
        let Some((peer, id)) = &mut self.session else { return Ok(Acted::new(Ended::Timeout)) };
        let mut acted = Acted::new(Ended::Crashed);
        let params = json!({"sessionId": id, "prompt": [{"type": "text", "text": text}]});
        let mut listener = |method: &str, params: &Value| hear(method, params, &mut acted);
        let answer = peer.call("session/prompt", params, &mut listener, &|| assignment.go_on());
        acted.output.push(b"\n");
        acted.output.append(&peer.errors(sandbox)?);
        acted.ended = match answer {
            Ok(result) => match result["stopReason"].as_str() {
                Some("max_tokens" | "max_turn_requests") => Ended::Budget,
                _ => Ended::Finished,
            },
            Err(Trouble::Stopped) => Ended::Timeout,
            Err(Trouble::Gone) => Ended::Crashed,
            Err(Trouble::Refused(error)) => {
                acted.output.push(format!("[the agent answered: {error}]\n").as_bytes());
                Ended::Crashed
            }
        };
        Ok(acted)
    }

    /// Nothing, if time ran out. It has not seen the task yet, so a failure here is a fault.
    fn begin(
        &self,
        sandbox: &mut dyn Sandbox,
        assignment: &Assignment,
    ) -> Result<Option<(Peer, Value)>, Fault> {
        let mut peer = Peer::start("acp", self.launcher.command(assignment), sandbox)?;
        let server = |name: &String| json!({"name": name, "command": servers::script(name), "args": [], "env": []});
        let servers: Value = self.launcher.servers.iter().map(server).collect();
        let mut ask =
            |method, params| peer.call(method, params, &mut |_, _| None, &|| assignment.go_on());
        let session =
            ask("initialize", json!({"protocolVersion": VERSION, "clientCapabilities": {}}))
                .and_then(|_| {
                    ask("session/new", json!({"cwd": assignment.workdir, "mcpServers": servers}))
                });
        let why = match session {
            Ok(session) => return Ok(Some((peer, session["sessionId"].clone()))),
            Err(Trouble::Stopped) => return Ok(None),
            Err(Trouble::Gone) => "it exited".into(),
            Err(Trouble::Refused(error)) => format!("it answered: {error}"),
        };
        let said = last_words(&peer.errors(sandbox)?).unwrap_or_default();
        let error =
            Error::new(format!("the agent opened no ACP session: {why}\n{said}").trim_end());
        Err(Cause::Image
            .fault(error.hint("the command must be in the image, or have an `install`")))
    }

    pub fn close(self, sandbox: &mut dyn Sandbox, assignment: &Assignment) -> Result<()> {
        self.session.into_iter().for_each(|(peer, _)| peer.hang_up(assignment));
        peer::stop_all(sandbox, assignment)
    }
}

fn hear(method: &str, params: &Value, acted: &mut Acted) -> Option<Value> {
    let update = &params["update"];
    match (method, update["sessionUpdate"].as_str()) {
        ("session/request_permission", _) => {
            let options = params["options"].as_array()?;
            let of_kind = |kind| options.iter().find(|it| it["kind"] == kind);
            let outcome = match of_kind("allow_once").or_else(|| of_kind("allow_always")) {
                Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
                None => json!({"outcome": "cancelled"}),
            };
            return Some(json!({"outcome": outcome}));
        }
        ("session/update", Some("agent_message_chunk")) => {
            let text = update["content"]["text"].as_str()?;
            acted.output.push(text.as_bytes());
            let message = acted.last_message.get_or_insert_default();
            if message.len() < MAX_MESSAGE_BYTES {
                message.push_str(text);
            }
        }
        ("session/update", Some("tool_call")) => {
            acted.last_message = None;
            acted.output.push(format!("\n[{}]\n", update["title"].as_str()?).as_bytes());
        }
        _ => {}
    }
    None
}
