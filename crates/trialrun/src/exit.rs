//! How a command ends.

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

pub fn conclude(outcome: Outcome, json: bool) -> ExitCode {
    let exit = outcome.unwrap_or_else(|Failure { errors, exit }| {
        errors.iter().take(MAX_ERRORS).for_each(|error| view::log(&view::problem("error", error)));
        if errors.len() > MAX_ERRORS {
            view::log(&format!("and {} more errors", errors.len() - MAX_ERRORS));
        }
        if json {
            let _ = view::print_json(&serde_json::json!({ "errors": errors }));
        }
        exit
    });
    ExitCode::from(exit as u8)
}
