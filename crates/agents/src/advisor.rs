//! A model that the agent may ask. The harness makes the call, so the limit on uses holds whatever
//! runs in the sandbox. An agent gets it as an MCP tool, or else as a shell command.

use serde_json::{Value, json};
use trialrun_core::{Advisor, Agent, Env, Feature, McpServer, Result, Transport};
use trialrun_gateway::{CallError, Caller, Desk};
use trialrun_plumbing::mcp;
use trialrun_sandbox::Sandbox;

use crate::Assignment;
use crate::fitness::{calls_from_inside, supports};
use crate::model::{self, Helper};
use crate::state::Parcel;

/// Of its MCP server, and of its calls in the trajectory.
pub const NAME: &str = "advisor";
const SCRIPT: &str = "/dev/task/advisor";

const SYSTEM: &str = "Another AI agent is working on the task below, and asks for your advice. You \
    cannot see its sandbox. Answer its question briefly and concretely, and say what to do next.";

#[derive(Clone)]
pub struct Counsel {
    caller: Caller,
    helper: Helper,
    system: String,
    max_uses: u32,
}

impl Counsel {
    pub fn new(advisor: &Advisor, assignment: &Assignment) -> Result<Self> {
        Ok(Self {
            caller: Caller::clone(model::main(assignment)?.0),
            helper: Helper::new(Some(&advisor.model), assignment)?,
            system: format!("{SYSTEM}\n\n{}", assignment.task.instruction),
            max_uses: advisor.max_uses,
        })
    }

    /// The error is for the agent to read.
    pub fn ask(&self, question: &str, time: Option<std::time::Duration>) -> Result<String, String> {
        if question.trim().is_empty() {
            return Err("The question is empty.".into());
        }
        let spent = || format!("The advisor's limit of {} has been reached.", self.max_uses);
        let left = self.caller.take_advice(self.max_uses).ok_or_else(spent)?;
        match self.helper.conversation(NAME, &self.system, question).ask(&self.caller, time) {
            Ok(reply) => Ok(format!("{}\n[questions left: {left}]", reply.text)),
            Err(CallError::Rejected(why)) => Err(format!("The advisor refused: {why}")),
            Err(error) => {
                if let CallError::Provider(error) = error {
                    self.caller.fail(error);
                }
                Err("The advisor did not answer.".into())
            }
        }
    }

    /// Serves the script in the sandbox, for as long as the desk is kept.
    pub fn serve(self, sandbox: &mut dyn Sandbox) -> Result<Desk> {
        let desk = Desk::open(sandbox.listen()?, move |message| match message.strip_prefix('?') {
            Some(question) => self.ask(question, None).unwrap_or_else(|why| why),
            None => self.answer_mcp(message).map(|it| it.to_string()).unwrap_or_default(),
        })?;
        let (port, script) = (desk.port(), include_str!("../data/advisor.sh"));
        let script = format!("#!/usr/bin/env bash\ndesk=/dev/tcp/127.0.0.1/{port}\n{script}");
        let mut parcel = Parcel::new();
        parcel.file(SCRIPT, script.as_bytes(), true)?;
        parcel.send(sandbox).map(|()| desk)
    }

    /// `None` for a notification.
    fn answer_mcp(&self, message: &str) -> Option<Value> {
        mcp::answer(NAME, &mut &*self, &serde_json::from_str(message).ok()?)
    }
}

impl mcp::Tools for &Counsel {
    fn list(&self) -> Vec<Value> {
        vec![json!({
            "name": "ask",
            "description": description(self.max_uses),
            "inputSchema": {
                "type": "object",
                "properties": {"question": {"type": "string"}},
                "required": ["question"],
            },
        })]
    }

    fn call(&mut self, params: &Value) -> Value {
        let said = self.ask(params["arguments"]["question"].as_str().unwrap_or(""), None);
        let (Ok(text) | Err(text)) = &said;
        json!({"content": [{"type": "text", "text": text}], "isError": said.is_err()})
    }
}

fn description(max_uses: u32) -> String {
    format!(
        "Ask an advisor, another model, when you are stuck or before a hard choice. It knows the \
         task but not your work, so put what it needs in the question. Questions allowed: {max_uses}."
    )
}

pub fn server() -> McpServer {
    let argv = vec![SCRIPT.into(), "--mcp".into()];
    McpServer { name: NAME.into(), transport: Transport::Stdio { argv, env: Env::new() } }
}

/// What a program that takes no MCP servers is told after its instruction. Empty for any other.
pub fn notice(agent: &Agent) -> String {
    let needs_it = calls_from_inside(&agent.program) && !supports(agent, Feature::McpServers);
    let text = |it: &Advisor| {
        format!("\n\n{} To ask, run: {SCRIPT} 'QUESTION'\n", description(it.max_uses))
    };
    agent.setup.advisor.as_ref().filter(|_| needs_it).map(text).unwrap_or_default()
}
