//! The built-in agent: a model with a shell. The loop runs outside the sandbox, so the image needs
//! nothing but bash.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::json;
use trialrun_core::{Cause, Ended, Error, Fault, Output};
use trialrun_gateway::{CallError, Conversation, Tool, ToolCall};
use trialrun_sandbox::Sandbox;

use crate::{Acted, Assignment, started};

const DEFAULT_TIMEOUT_SEC: u64 = 180;

/// How much of a command's output the model is shown.
const SHOWN_BYTES: usize = 16 << 10;

#[derive(Deserialize)]
struct Shell {
    command: String,
    timeout_sec: Option<f64>,
}

pub fn run(
    system_prompt: &str,
    max_turns: u32,
    sandbox: &mut dyn Sandbox,
    assignment: &Assignment,
) -> Result<Acted, Fault> {
    let Some((session, [protocol, ..])) = assignment.model.as_ref().map(|it| (it.0, &it.1[..]))
    else {
        return Err(Error::new("tool-loop has no model").into());
    };
    // Before any token is spent.
    started(sandbox.run(&assignment.command(["bash", "-c", ":"]), &mut || assignment.go_on())?)?;
    let mut conversation = Conversation::new(*protocol, Some(system_prompt), vec![shell_tool()]);
    conversation.user(&assignment.task.instruction);
    let mut acted = Acted {
        ended: Ended::Budget,
        exit_code: None,
        output: Output::default(),
        last_message: None,
    };
    for _ in 0..max_turns {
        let asked = match assignment.go_on() {
            true => conversation.ask(session, assignment.time_left()),
            false => Err(CallError::OutOfTime),
        };
        let reply = match asked {
            Ok(reply) => reply,
            Err(CallError::OutOfTime) => return Ok(Acted { ended: Ended::Timeout, ..acted }),
            Err(CallError::Budget) => return Ok(acted),
            Err(CallError::Provider(error)) => return Err(Cause::Provider.fault(error)),
            Err(CallError::Rejected(why)) => {
                acted
                    .output
                    .push(format!("[the provider refused the request: {why}]\n").as_bytes());
                return Ok(Acted { ended: Ended::Crashed, ..acted });
            }
        };
        if !reply.text.is_empty() {
            acted.output.push(format!("{}\n", reply.text).as_bytes());
            acted.last_message = Some(reply.text);
        }
        if reply.tool_calls.is_empty() {
            return Ok(Acted { ended: Ended::Finished, ..acted });
        }
        let mut results = Vec::new();
        for call in reply.tool_calls.into_iter().take_while(|_| assignment.go_on()) {
            let result = answer(&call, sandbox, assignment, &mut acted.output)?;
            results.push((call, result));
        }
        conversation.tool_results(results);
    }
    acted.output.push(format!("[stopped after {max_turns} turns]\n").as_bytes());
    Ok(acted)
}

fn shell_tool() -> Tool {
    let timeout =
        format!("Seconds after which the command is killed; {DEFAULT_TIMEOUT_SEC} if not given.");
    Tool {
        name: "bash".into(),
        description: "Runs a command in a new bash shell, and gives its output and exit code."
            .into(),
        parameters: json!({
            "type": "object",
            "properties": {
                "command": {"type": "string"},
                "timeout_sec": {"type": "number", "description": timeout},
            },
            "required": ["command"],
        }),
    }
}

/// A mistake of the model's goes back to the model.
fn answer(
    call: &ToolCall,
    sandbox: &mut dyn Sandbox,
    assignment: &Assignment,
    log: &mut Output,
) -> Result<String, Fault> {
    let shell = match call.arguments.as_ref().map(Shell::deserialize) {
        _ if call.name != "bash" => {
            return Ok(format!("There is no tool `{}`. Use `bash`.", call.name));
        }
        Ok(Ok(shell)) => shell,
        Ok(Err(error)) => return Ok(format!("The arguments are not right: {error}")),
        Err(_) => return Ok("The arguments are not valid JSON.".into()),
    };
    log.push(format!("$ {}\n", shell.command).as_bytes());
    let limit = shell
        .timeout_sec
        .filter(|it| *it > 0.0)
        .and_then(|it| Duration::try_from_secs_f64(it).ok());
    let (limit, began) =
        (limit.unwrap_or(Duration::from_secs(DEFAULT_TIMEOUT_SEC)), Instant::now());
    // By standard input, since an argument can hold only 128 KB.
    let mut command = assignment.command(["bash", "-c", r#"eval "$(</dev/stdin)" </dev/null"#]);
    command.stdin = shell.command.into();
    let exit = sandbox.run(&command, &mut || assignment.go_on() && began.elapsed() < limit)?;
    let status = match exit.stopped {
        true => format!("[killed after {:.0} s]", began.elapsed().as_secs_f64()),
        false => format!("[exit code {}]", exit.code),
    };
    log.append(&exit.output);
    log.push(format!("{status}\n").as_bytes());
    let mut shown = Output::new(SHOWN_BYTES);
    shown.append(&exit.output);
    Ok(format!("{}{status}", shown.text()))
}
