//! Launches an agent in a sandbox and waits for it. Nothing here knows of judges or scores.

mod assignment;
mod tool_loop;

use trialrun_core::{Agent, Cause, Ended, Env, Error, Fault, Output, Program, Result, Task};
use trialrun_sandbox::{Command, Content, Exit, Folder, Sandbox, TASK_FOLDER};

pub use assignment::Assignment;

const INSTRUCTION_FILE: &str = "instruction.md";

/// How much of the end of a command's output is taken for its last message.
const LAST_MESSAGE_BYTES: usize = 2000;

/// How an agent's turn went.
pub struct Acted {
    pub ended: Ended,
    pub exit_code: Option<i32>,
    pub output: Output,
    pub last_message: Option<String>,
}

/// What an agent has to do with models.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ModelUse {
    Never,
    IfGiven,
    Always,
}

pub fn model_use(program: &Program) -> ModelUse {
    match program {
        Program::Oracle | Program::Nop | Program::Direct => ModelUse::Never,
        Program::Command { .. } => ModelUse::IfGiven,
        Program::ToolLoop { .. } => ModelUse::Always,
    }
}

/// Whether it reaches its model from within the sandbox.
pub fn calls_from_inside(program: &Program) -> bool {
    matches!(program, Program::Command { .. })
}

/// Refuses a pairing that cannot work, before anything runs.
pub fn check(agent: &Agent, task: &Task) -> Result<()> {
    if agent.program == Program::Oracle && task.solution.is_none() {
        return Err(Error::new(format!(
            "task `{}` has no reference solution for `oracle` to run",
            task.name
        ))
        .at(&task.source, None)
        .hint("add solution/solve.sh or solution/solve.py"));
    }
    Ok(())
}

/// The variables that the agent declares, beyond the task's. Host variables are not yet filled in.
pub fn declared_env<'a>(agent: &'a Agent, task: &'a Task) -> Option<&'a Env> {
    match &agent.program {
        Program::Oracle => task.solution.as_ref().map(|solution| &solution.env),
        Program::Command { env, .. } => Some(env),
        Program::Nop | Program::Direct | Program::ToolLoop { .. } => None,
    }
}

/// What the agent needs in its sandbox beside the image.
pub fn folders(agent: &Agent, task: &Task) -> Vec<Folder> {
    let folder = |at: &str, content| Folder { at: at.to_owned(), content };
    match &agent.program {
        Program::Oracle => Vec::from_iter(
            task.solution.iter().map(|it| folder("/solution", Content::Private(it.files))),
        ),
        Program::Command { files, .. } => {
            let instruction =
                Content::File(INSTRUCTION_FILE.into(), task.instruction.clone().into());
            let own = files.map(|files| folder("/agent", Content::Shared(files)));
            own.into_iter().chain([folder(TASK_FOLDER, instruction)]).collect()
        }
        Program::Nop | Program::Direct | Program::ToolLoop { .. } => Vec::new(),
    }
}

pub fn act(
    agent: &Agent,
    sandbox: &mut dyn Sandbox,
    assignment: &Assignment,
) -> Result<Acted, Fault> {
    let task = assignment.task;
    match &agent.program {
        Program::Nop | Program::Direct => Ok(Acted {
            ended: Ended::Finished,
            exit_code: None,
            output: Output::default(),
            last_message: None,
        }),
        Program::Oracle => {
            let entry = task.solution.as_ref().map_or("solve.sh", |solution| &solution.entry);
            let script = format!("/solution/{entry}");
            let argv =
                if entry.ends_with(".py") { vec!["python3", &script] } else { vec![&*script] };
            let mut command = assignment.command(argv);
            command.env.push(("DEBIAN_FRONTEND".into(), "noninteractive".into()));
            run(sandbox, &command, assignment)
        }
        Program::Command { command, .. } => {
            let mut command = assignment.command(["bash", "-c", command]);
            command.stdin = task.instruction.clone().into();
            command.env.push((
                "TRIALRUN_INSTRUCTION".into(),
                format!("{TASK_FOLDER}/{INSTRUCTION_FILE}").into(),
            ));
            let acted = run(sandbox, &command, assignment)?;
            Ok(Acted { last_message: last_words(&acted.output), ..acted })
        }
        Program::ToolLoop { max_turns, .. } => {
            tool_loop::run("", *max_turns, sandbox, assignment)
        }
    }
}

fn run(
    sandbox: &mut dyn Sandbox,
    command: &Command,
    assignment: &Assignment,
) -> Result<Acted, Fault> {
    let exit = started(sandbox.run(command, &mut || assignment.go_on())?)?;
    let ended = match exit.code {
        _ if exit.stopped => Ended::Timeout,
        0 => Ended::Finished,
        _ => Ended::Crashed,
    };
    Ok(Acted {
        ended,
        exit_code: (!exit.stopped).then_some(exit.code),
        output: exit.output,
        last_message: None,
    })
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

/// The last paragraph that a command printed.
fn last_words(output: &Output) -> Option<String> {
    let kept = output.kept();
    let tail = String::from_utf8_lossy(&kept[kept.len().saturating_sub(LAST_MESSAGE_BYTES)..]);
    tail.trim().rsplit("\n\n").next().filter(|it| !it.is_empty()).map(String::from)
}
