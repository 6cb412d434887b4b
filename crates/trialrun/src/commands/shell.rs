//! `show TRIAL --shell`.

use std::io::{self, IsTerminal, Read, Write};

use rustix::termios::{self, OptionalActions};
use trialrun_core::{Context, Result, TrialId};
use trialrun_engine::Shell;
use trialrun_sandbox::Attached;

use crate::exit::{Exit, Outcome};
use crate::flags::{self, JudgeFlags, SandboxFlags};
use crate::project::Project;
use crate::view::{self, progress::Progress};

pub fn run(trial: &TrialId, sandbox: &SandboxFlags, project: &Project) -> Outcome {
    let is_live = io::stdin().is_terminal() && io::stdout().is_terminal();
    let size = termios::tcgetwinsize(io::stdout()).ok().filter(|_| is_live);
    let shell = Shell {
        terminal: size.map(|it| (it.ws_row, it.ws_col)),
        term: std::env::var("TERM").ok().filter(|_| is_live),
        settings: flags::settings(project, sandbox, &JudgeFlags::default())?,
    };
    let (engine, mut progress) = (project.engine(project.store()?, sandbox)?, Progress::default());
    engine.shell(trial, shell, &mut |events| progress.show(events), |attached| {
        view::log(&format!(
            "This is a copy of what {trial} left, without its processes. Nothing done here is kept."
        ));
        if size.is_none() {
            return relay(attached, &|| engine.is_cancelled());
        }
        let cooked = termios::tcgetattr(io::stdin()).context("cannot read the terminal's mode")?;
        let mut raw = cooked.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Drain, &raw)
            .context("cannot set the terminal's mode")?;
        let relayed = relay(attached, &|| engine.is_cancelled());
        termios::tcsetattr(io::stdin(), OptionalActions::Drain, &cooked)
            .context("cannot set the terminal's mode")
            .and(relayed)
    })?;
    Ok(if engine.is_cancelled() { Exit::Interrupted } else { Exit::Done })
}

/// Until the shell's output ends.
fn relay(
    Attached { mut input, mut output }: Attached,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<()> {
    std::thread::spawn(move || pass_on(&mut io::stdin(), &mut input));
    let printer = std::thread::spawn(move || pass_on(&mut output, &mut io::stdout()));
    while !printer.is_finished() && !is_cancelled() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    Ok(())
}

/// Each piece at once, as a prompt or a key needs. A terminal's end arrives as an error.
fn pass_on(from: &mut dyn Read, to: &mut dyn Write) {
    let mut buffer = [0; 8192];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if to.write_all(&buffer[..count]).and_then(|()| to.flush()).is_err() {
            break;
        }
    }
}
