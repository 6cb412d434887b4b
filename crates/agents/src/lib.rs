//! Installs an agent, launches it in a sandbox and talks to it. Nothing here knows of judges or
//! scores.

mod acp;
mod advisor;
mod assignment;
mod command;
mod contest;
mod dialogue;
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

use trialrun_core::{Agent, Cause, Ended, Env, Error, Fault, Output, Program, Task};
use trialrun_sandbox::{Command, Content, Exit, Folder, Sandbox, TASK_FOLDER};

pub use assignment::Assignment;
pub use contest::{Contest, Standing};
pub use dialogue::{Dialogue, act};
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
