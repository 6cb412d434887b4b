//! Harbor's exceptions and our outcomes, each in terms of the other.

use trialrun_core::{Cause, Ended, Error, Exception, Range, Scoring, Status, Trial, Verdict};

use super::JobTrial;

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    /// The agent's doing, so its reward counts.
    Ended(Ended),
    Fault(Cause),
    Cancelled,
}

/// Each with the types that mean it. The first of them is the one that we write.
const MEANINGS: [(Meaning, &str); 10] = [
    (Meaning::Ended(Ended::Timeout), "AgentTimeoutError"),
    (
        Meaning::Ended(Ended::Crashed),
        "NonZeroAgentExitCodeError AgentSafetyRefusalError ContentPolicyViolationError",
    ),
    (
        Meaning::Ended(Ended::Budget),
        "TrialrunBudget ContextWindowExceededError OutputTokenExceededError \
         ContextLengthExceededError OutputLengthExceededError",
    ),
    (
        Meaning::Ended(Ended::Limit),
        "TrialrunLimit MemoryLimitExceededError SandboxLikelyOutOfMemoryError",
    ),
    (Meaning::Fault(Cause::Image), "SandboxBuildFailedError EnvironmentStartTimeoutError"),
    (Meaning::Fault(Cause::Service), "HealthcheckError"),
    (
        Meaning::Fault(Cause::Provider),
        "ApiError ApiRateLimitError ApiInternalServerError ApiOverloadedError \
         ApiConnectionClosedError ApiResponseStalledError UnknownApiError NetworkConnectionError \
         ApiConnectionError ApiUsageLimitError RateLimitError InternalServerError \
         ServiceUnavailableError APIConnectionError APIError Timeout BadRequestError \
         UnprocessableEntityError UnsupportedParamsError APIResponseValidationError \
         BudgetExceededError AgentAuthenticationError ModelNotFoundError \
         ApiProviderResourceNotFoundError AuthenticationError PermissionDeniedError NotFoundError \
         UnsupportedModelParametersError",
    ),
    (
        Meaning::Fault(Cause::Judge),
        "TrialrunJudgeFault VerifierTimeoutError RewardFileNotFoundError RewardFileEmptyError \
         VerifierOutputParseError",
    ),
    (
        Meaning::Fault(Cause::Harness),
        "TrialrunHarnessFault AgentSetupTimeoutError SSHAccessError GKEExecStreamClosedError \
         GKEPodNotFoundError RuntimeRequestError AddTestsDirError DownloadVerifierDirError \
         ServiceOperationsUnsupportedError VercelScopeError DspyImportError MissingExtraError \
         RegradeError",
    ),
    (Meaning::Cancelled, "CancelledError"),
];

/// An unknown one that Harbor went on to grade can only have come from the agent.
fn meaning(exception: &Exception) -> Meaning {
    let is_it = |it: &&(_, &str)| it.1.split_whitespace().any(|kind| kind == exception.kind);
    MEANINGS.iter().find(is_it).map_or(Meaning::Ended(Ended::Crashed), |it| it.0)
}

pub fn ended(exceptions: &[Exception]) -> Ended {
    let ending = |exception| match meaning(exception) {
        Meaning::Ended(ended) => Some(ended),
        Meaning::Fault(Cause::Provider) => Some(Ended::Crashed),
        Meaning::Fault(_) | Meaning::Cancelled => None,
    };
    exceptions.iter().find_map(ending).unwrap_or(Ended::Finished)
}

/// Nothing for a trial that was cancelled.
pub fn verdict(trial: &JobTrial, scoring: &Scoring, range: Option<Range>) -> Option<Verdict> {
    let (mut notes, mut fault) = (Vec::new(), None);
    for exception in trial.exceptions() {
        let said = format!("{}: {}", exception.kind, exception.message);
        let cause = match meaning(exception) {
            Meaning::Cancelled => return None,
            Meaning::Fault(cause) => Some(cause),
            Meaning::Ended(_) => trial.rewards.is_empty().then_some(Cause::Harness),
        };
        match cause.filter(|_| fault.is_none()) {
            Some(cause) => fault = Some(cause.fault(Error::new(said))),
            None => notes.push(said),
        }
    }
    let scored = match fault {
        Some(fault) => Err(fault),
        None if trial.rewards.is_empty() => Err(Cause::Judge.fault(Error::new("Harbor gave no reward"))),
        None => scoring.score(&trial.rewards, range).map_err(|error| {
            Cause::Judge.fault(error.hint(
                "for another range, delete this run and import the job with --score-range LOW..HIGH",
            ))
        }),
    };
    let verdict = match scored {
        Err(fault) => fault.into(),
        Ok(score) => {
            notes.extend(score.note);
            Verdict { status: Status::Scored, score: Some(score.value), ..Verdict::default() }
        }
    };
    let (at, metrics, output) = (trial.finished, trial.rewards.clone(), trial.judge_output);
    Some(Verdict { at, metrics, output, notes, ..verdict })
}

/// What Harbor would have recorded. A trial that came from there keeps its own.
pub fn exception_of(trial: Option<&Trial>, verdict: &Verdict) -> Option<Exception> {
    let (wanted, message) = match (&verdict.fault, trial.and_then(|it| it.ended)) {
        (Some(fault), _) => (Meaning::Fault(fault.cause), fault.error.message.clone()),
        (None, ended) => (Meaning::Ended(ended?), "the agent was graded as it stood".into()),
    };
    let own = trial.iter().flat_map(|it| &it.reported).flat_map(|it| &it.exceptions);
    let own: Vec<_> = own.collect();
    if let Some(own) = own.iter().find(|it| meaning(it) == wanted).or(own.first()) {
        return Some((*own).clone());
    }
    let kind = MEANINGS.iter().find(|it| it.0 == wanted)?.1.split_whitespace().next()?;
    Some(Exception { kind: kind.into(), message })
}
