//! The built-in agents: a model with tools, and `direct`, the same with none. The loop runs outside
//! the sandbox, so the image needs nothing but bash.

use trialrun_core::{Agent, Cause, Ended, Error, Fault, Program, Result};
use trialrun_gateway::{CallError, Conversation, Session};
use trialrun_sandbox::Sandbox;

use crate::state::{self, Parcel};
use crate::toolbox::Toolbox;
use crate::{Acted, Assignment, started};

/// Where `direct` puts its reply, unless the task names a file.
const REPLY_FILE: &str = "/logs/agent/reply.txt";

const SKILLS_HEADING: &str = "You have these skills. Read a skill's file when it fits your work.";

pub struct ToolLoop {
    conversation: Conversation,
    toolbox: Toolbox,
    /// For each prompt. Absent for `direct`.
    max_turns: Option<u32>,
}

impl ToolLoop {
    pub fn new(
        agent: &Agent,
        sandbox: &mut dyn Sandbox,
        assignment: &Assignment,
    ) -> Result<Self, Fault> {
        let (mut toolbox, mut skills, mut max_turns) = (Toolbox::default(), None, None);
        if let Program::ToolLoop { max_turns: turns, .. } = agent.program {
            let probe = assignment.command(["bash", "-c", ":"]);
            started(sandbox.run(&probe, &mut || assignment.go_on())?)?;
            (toolbox, max_turns) = (Toolbox::new(agent, sandbox, assignment)?, Some(turns));
            skills = state::gather_skills(agent, sandbox, assignment)?;
        }
        let skills = skills.map(|list| format!("{SKILLS_HEADING}\n{list}"));
        let parts = [&agent.setup.system_prompt, &agent.setup.append_system_prompt, &skills];
        let system = parts.into_iter().flatten().cloned().collect::<Vec<_>>().join("\n\n");
        let protocol =
            assignment.model.as_ref().and_then(|it| it.1.first()).ok_or_else(no_model)?;
        let conversation = Conversation::new(*protocol, Some(&system), toolbox.declared());
        Ok(Self { conversation, toolbox, max_turns })
    }

    pub fn say(
        &mut self,
        text: &str,
        sandbox: &mut dyn Sandbox,
        assignment: &Assignment,
    ) -> Result<Acted, Fault> {
        let session: &Session = assignment.model.as_ref().ok_or_else(no_model)?.0;
        let (mut acted, max_turns) = (Acted::new(Ended::Budget), self.max_turns.unwrap_or(1));
        self.conversation.user(text);
        for _ in 0..max_turns {
            let asked = match assignment.go_on() {
                true => self.conversation.ask(session, assignment.time_left()),
                false => Err(CallError::OutOfTime),
            };
            let reply = match asked {
                Ok(reply) => reply,
                Err(CallError::OutOfTime) => return Ok(Acted { ended: Ended::Timeout, ..acted }),
                Err(CallError::Budget) => return Ok(acted),
                Err(CallError::Provider(error)) => return Err(Cause::Provider.fault(error)),
                Err(CallError::Rejected(why)) => {
                    let note = format!("[the provider refused the request: {why}]\n");
                    acted.output.push(note.as_bytes());
                    return Ok(Acted { ended: Ended::Crashed, ..acted });
                }
            };
            if self.max_turns.is_none() {
                let path = assignment.task.offer.reply_file.as_deref().unwrap_or(REPLY_FILE);
                let mut parcel = Parcel::new();
                parcel.file(path, reply.text.as_bytes(), false)?;
                parcel.send(sandbox)?;
            }
            if !reply.text.is_empty() {
                acted.output.push(format!("{}\n", reply.text).as_bytes());
                acted.last_message = Some(reply.text);
            }
            if reply.tool_calls.is_empty() {
                return Ok(Acted { ended: Ended::Finished, ..acted });
            }
            let mut results = Vec::new();
            for call in reply.tool_calls.into_iter().take_while(|_| assignment.go_on()) {
                let result = self.toolbox.answer(&call, sandbox, assignment, &mut acted.output)?;
                results.push((call, result));
            }
            self.conversation.tool_results(results);
        }
        acted.output.push(format!("[stopped after {max_turns} turns]\n").as_bytes());
        Ok(acted)
    }

    pub fn close(self, sandbox: &mut dyn Sandbox, assignment: &Assignment) -> Result<()> {
        self.toolbox.close(sandbox, assignment)
    }
}

fn no_model() -> Error {
    Error::new("the agent has no model")
}
