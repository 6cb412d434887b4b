//! One way to talk to every kind of agent.

use trialrun_core::{Agent, Ended, Fault, Program, RlmKind};
use trialrun_gateway::Desk;
use trialrun_sandbox::Sandbox;

use crate::{
    Acted, Assignment, acp, advisor, command, ended, notice, own, rlm, run, started, tool_loop,
    workspace,
};

/// An agent at work in one sandbox. Each prompt continues the same conversation.
pub struct Dialogue<'a> {
    agent: &'a Agent,
    voice: Voice,
    laid: workspace::Laid,
    _advisor: Option<Desk>,
    /// To follow the first prompt.
    notice: String,
}

enum Voice {
    Nop,
    Oracle,
    Command(command::Launcher),
    Acp(Box<acp::Client>),
    Model(Box<tool_loop::ToolLoop>),
    Rlm(Box<rlm::Driver>),
    Pipeline(Box<rlm::Pipeline>),
}

impl<'a> Dialogue<'a> {
    /// Lays out what the agent needs and checks its MCP servers. No model is called.
    pub fn open(
        agent: &'a Agent,
        sandbox: &mut dyn Sandbox,
        assignment: &Assignment,
    ) -> Result<Self, Fault> {
        let laid = workspace::lay(agent, sandbox, assignment)?;
        own::lay_memory(agent, sandbox)?;
        let (mut assignment, mut _advisor, notice) = (assignment.clone(), None, notice(agent));
        // The pipeline asks its advisor directly.
        let is_pipeline = matches!(agent.program, Program::Rlm { kind: RlmKind::Lambda, .. });
        if let Some(own) = agent.setup.advisor.as_ref().filter(|_| !is_pipeline) {
            _advisor = Some(advisor::Counsel::new(own, &assignment)?.serve(sandbox)?);
            assignment.mcp_servers.push(advisor::server());
        }
        let assignment = &assignment;
        let voice = match &agent.program {
            Program::Rlm { kind: RlmKind::Repl, .. } => {
                Voice::Rlm(rlm::Driver::new(agent, sandbox, assignment)?.into())
            }
            Program::Rlm { kind: RlmKind::Lambda, .. } => {
                Voice::Pipeline(rlm::Pipeline::new(agent, sandbox, assignment)?.into())
            }
            Program::Nop => Voice::Nop,
            Program::Oracle => Voice::Oracle,
            Program::Command { command, .. } => {
                let launcher = command::Launcher::new(agent, command, sandbox, assignment)?;
                match agent.setup.acp {
                    true => Voice::Acp(acp::Client::new(launcher).into()),
                    false => Voice::Command(launcher),
                }
            }
            Program::Direct | Program::ToolLoop { .. } => {
                Voice::Model(tool_loop::ToolLoop::new(agent, sandbox, assignment)?.into())
            }
        };
        Ok(Self { agent, voice, laid, _advisor, notice })
    }

    /// Says `text` and then the agent's own follow-ups, for as long as it finishes each.
    pub fn prompt(
        &mut self,
        text: &str,
        sandbox: &mut dyn Sandbox,
        assignment: &Assignment,
    ) -> Result<Acted, Fault> {
        let text = text.to_owned() + &std::mem::take(&mut self.notice);
        let mut acted = self.say(&text, sandbox, assignment)?;
        for text in &self.agent.setup.follow_up {
            if acted.ended != Ended::Finished {
                break;
            }
            let next = self.say(text, sandbox, assignment)?;
            acted.output.append(&next.output);
            acted = Acted { output: acted.output, ..next };
        }
        Ok(acted)
    }

    fn say(
        &mut self,
        text: &str,
        sandbox: &mut dyn Sandbox,
        assignment: &Assignment,
    ) -> Result<Acted, Fault> {
        match &mut self.voice {
            Voice::Nop => Ok(Acted::new(Ended::Finished)),
            Voice::Oracle => solve(sandbox, assignment),
            Voice::Command(launcher) => launcher.say(text, sandbox, assignment),
            Voice::Acp(client) => client.say(text, sandbox, assignment),
            Voice::Model(model) => model.say(text, sandbox, assignment),
            Voice::Rlm(driver) => driver.say(text, sandbox, assignment),
            Voice::Pipeline(pipeline) => pipeline.say(text, sandbox, assignment),
        }
    }

    /// Ends the processes that were kept to talk to, and takes back the agent's workspace files.
    pub fn close(self, sandbox: &mut dyn Sandbox, assignment: &Assignment) -> Result<(), Fault> {
        match self.voice {
            Voice::Acp(client) => client.close(sandbox, assignment)?,
            Voice::Command(launcher) => launcher.close(sandbox, assignment)?,
            Voice::Model(model) => model.close(sandbox, assignment)?,
            Voice::Rlm(driver) => driver.close(sandbox, assignment)?,
            Voice::Nop | Voice::Oracle | Voice::Pipeline(_) => {}
        }
        Ok(self.laid.take_back(sandbox)?)
    }
}

/// A whole dialogue, of the task's instruction alone.
pub fn act(
    agent: &Agent,
    sandbox: &mut dyn Sandbox,
    assignment: &Assignment,
) -> Result<Acted, Fault> {
    let mut dialogue = Dialogue::open(agent, sandbox, assignment)?;
    let acted = dialogue.prompt(&assignment.task.instruction, sandbox, assignment)?;
    dialogue.close(sandbox, assignment).map(|()| acted)
}

fn solve(sandbox: &mut dyn Sandbox, assignment: &Assignment) -> Result<Acted, Fault> {
    let entry = assignment.task.solution.as_ref().map_or("solve.sh", |solution| &solution.entry);
    let script = format!("/solution/{entry}");
    let argv = if entry.ends_with(".py") { vec!["python3", &script] } else { vec![&*script] };
    let mut command = assignment.command(argv);
    command.env.push(("DEBIAN_FRONTEND".into(), "noninteractive".into()));
    Ok(ended(started(run(sandbox, &command, assignment)?)?))
}
