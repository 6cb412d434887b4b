//! How a command ends.

use std::num::{IntErrorKind, ParseIntError};
use std::process::ExitCode;

use trialrun_core::Error;

use crate::view;

/// How many errors are printed; a generated set of tasks can have the same one thousands of times.
const MAX_ERRORS: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Exit {
    /// Whatever the scores.
    Done = 0,
    /// A gate or a check did not hold.
    Failed = 1,
    /// Bad usage or input; nothing was run.
    BadInput = 2,
    /// Faults or pending trials remain.
    Incomplete = 3,
    Interrupted = 130,
}

pub struct Failure {
    pub errors: Vec<Error>,
    pub exit: Exit,
}

pub type Outcome = Result<Exit, Failure>;

impl From<Vec<Error>> for Failure {
    fn from(errors: Vec<Error>) -> Self {
        Self { errors, exit: Exit::BadInput }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        vec![error].into()
    }
}

/// Ends with the help, the version or a mistake in the arguments.
pub fn unparsed(error: &clap::Error) -> ! {
    let wants_json = std::env::args_os().take_while(|it| it != "--").any(|it| it == "--json");
    let reworded = reworded(error);
    if wants_json && error.use_stderr() {
        let text = reworded.clone().unwrap_or_else(|| error.render().to_string());
        let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let tip = text.lines().find_map(|line| line.trim_start().strip_prefix("tip: "));
        print_errors(&[Error::new(message).hint(tip.unwrap_or("--help lists the arguments"))]);
    }
    let Some(text) = reworded else { error.exit() };
    view::log(text.trim_end());
    std::process::exit(error.exit_code())
}

/// Rust's words for a bad number speak of types.
fn reworded(error: &clap::Error) -> Option<String> {
    let cause = std::error::Error::source(error)?.downcast_ref::<ParseIntError>()?;
    let plain = match cause.kind() {
        IntErrorKind::Zero => "expected a whole number from 1 up",
        IntErrorKind::PosOverflow => "the number is too large",
        _ => "expected a whole number, in digits alone",
    };
    Some(error.render().to_string().replace(&cause.to_string(), plain))
}

fn print_errors(errors: &[Error]) {
    let _ = view::print_json(&serde_json::json!({ "errors": errors }));
}

pub fn conclude(outcome: Outcome, json: bool) -> ExitCode {
    let exit = outcome.unwrap_or_else(|Failure { errors, exit }| {
        errors.iter().take(MAX_ERRORS).for_each(|error| view::log(&view::problem("error", error)));
        if errors.len() > MAX_ERRORS {
            view::log(&format!("and {} more errors", errors.len() - MAX_ERRORS));
        }
        if json {
            print_errors(&errors);
        }
        exit
    });
    ExitCode::from(exit as u8)
}
