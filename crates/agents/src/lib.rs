//! Installs an agent, launches it in a sandbox and talks to it. Nothing here knows of judges or
//! scores.

mod acp;
mod advisor;
mod assignment;
mod command;
mod contest;
mod files;
mod fitness;
mod install;
mod mcp;
mod model;
pub mod own;
mod peer;
mod rlm;
mod servers;
mod state;
mod template;
mod tool_loop;
mod toolbox;
mod workspace;

use trialrun_core::{Agent, Cause, Ended, Env, Error, Fault, Output, Program, RlmKind, Task};
use trialrun_gateway::Desk;
use trialrun_sandbox::{Command, Content, Exit, Folder, Sandbox, TASK_FOLDER};

pub use assignment::Assignment;
pub use contest::{Contest, Standing};
pub use fitness::{ModelUse, calls_from_inside, check, check_protocols, model_use, needs_model};
pub use install::{INSTALL_FOLDER, recipe};
#[cfg(feature = "fuzzing")]
pub use rlm::fuzz;

const AGENT_FOLDER: &str = "/agent";
const INSTRUCTION_FILE: &str = "instruction.md";

/// How an agent's turn went.
pub struct Acted {
    pub ended: Ended,
    pub exit_code: Option<i32>,
    pub output: Output,
    pub last_message: Option<String>,
}

impl Acted {
    pub fn new(ended: Ended) -> Self {
        Self { ended, exit_code: None, output: Output::default(), last_message: None }
    }
}

/// The variables that the agent declares, beyond the task's. Host variables are not yet filled in.
pub fn declared_env<'a>(agent: &'a Agent, task: &'a Task) -> Option<&'a Env> {
    match &agent.program {
        Program::Oracle => task.solution.as_ref().map(|solution| &solution.env),
        Program::Command { env, .. } | Program::ToolLoop { env, .. } | Program::Rlm { env, .. } => {
            Some(env)
        }
        Program::Nop | Program::Direct => None,
    }
}

/// What the agent needs in its sandbox beside the image and its installed program.
pub fn folders(agent: &Agent, task: &Task) -> Vec<Folder> {
    let folder = |at: &str, content| Folder { at: at.to_owned(), content };
    let solution = task.solution.as_ref().filter(|_| agent.program == Program::Oracle);
    let solution = solution.map(|it| folder("/solution", Content::Private(it.files)));
    let own = agent.files().map(|files| folder(AGENT_FOLDER, Content::Shared(files)));
    let instruction = (reads_instruction(agent) || task.world.is_some()).then(|| {
        let text = task.instruction.clone() + &notice(agent);
        folder(TASK_FOLDER, Content::File(INSTRUCTION_FILE.into(), text.into()))
    });
    [solution, own, instruction].into_iter().flatten().collect()
}

/// What follows an agent's instruction.
fn notice(agent: &Agent) -> String {
    advisor::notice(agent) + &own::notice(agent)
}

fn reads_instruction(agent: &Agent) -> bool {
    !matches!(agent.program, Program::Oracle | Program::Nop | Program::Direct)
}

/// For a conversation that begins with another prompt than the task's instruction.
pub fn restate(agent: &Agent, sandbox: &mut dyn Sandbox, prompt: &str) -> Result<(), Error> {
    let mut parcel = state::Parcel::new();
    let text = prompt.to_owned() + &notice(agent);
    parcel.file(format!("{TASK_FOLDER}/{INSTRUCTION_FILE}"), text.as_bytes(), false)?;
    if reads_instruction(agent) { parcel.send(sandbox) } else { Ok(()) }
}

/// Puts a program of the harness's beside the instruction.
pub fn hand_program(sandbox: &mut dyn Sandbox, name: &str, text: &[u8]) -> Result<(), Error> {
    let mut parcel = state::Parcel::new();
    parcel.file(format!("{TASK_FOLDER}/{name}"), text, true)?;
    parcel.send(sandbox)
}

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

fn run(
    sandbox: &mut dyn Sandbox,
    command: &Command,
    assignment: &Assignment,
) -> Result<Exit, Error> {
    sandbox.run(command, &mut || assignment.go_on())
}

fn ended(exit: Exit) -> Acted {
    let ended = match exit.code {
        _ if exit.stopped => Ended::Timeout,
        0 => Ended::Finished,
        _ => Ended::Crashed,
    };
    let exit_code = (!exit.stopped).then_some(exit.code);
    Acted { ended, exit_code, output: exit.output, last_message: None }
}

/// A first command that cannot begin is the image's fault: the agent has done nothing yet.
fn started(exit: Exit) -> Result<Exit, Fault> {
    match &exit.unstarted {
        None => Ok(exit),
        Some(why) => Err(Cause::Image.fault(
            Error::new(format!("the agent could not start: {why}"))
                .hint("the image needs bash, and the user and programs that the task names"),
        )),
    }
}

/// The last paragraph that a program printed.
fn last_words(output: &Output) -> Option<String> {
    const BYTES: usize = 2000;
    let kept = output.kept();
    let tail = String::from_utf8_lossy(&kept[kept.len().saturating_sub(BYTES)..]);
    tail.trim().rsplit("\n\n").next().filter(|it| !it.is_empty()).map(String::from)
}

/// As one word of a shell script.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
