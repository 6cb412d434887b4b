//! How the built-in agents call models, and what a failed call makes of their turn.

use trialrun_core::{Agent, Cause, Ended, Error, Fault, Model, Result};
use trialrun_gateway::{Aside, CallError, Conversation, Protocol, Reply, Session};

use crate::{Acted, Assignment};

/// Why an agent cannot go on.
pub enum Halt {
    /// With what the log says of it.
    Ended(Ended, Option<String>),
    Fault(Fault),
}

impl Halt {
    pub fn limit(what: impl std::fmt::Display) -> Self {
        Self::Ended(Ended::Budget, Some(format!("stopped {what}")))
    }

    pub fn end(self, mut acted: Acted) -> Result<Acted, Fault> {
        let (ended, note) = match self {
            Self::Ended(ended, note) => (ended, note),
            Self::Fault(fault) => return Err(fault),
        };
        note.iter().for_each(|it| acted.output.push(format!("[{it}]\n").as_bytes()));
        Ok(Acted { ended, ..acted })
    }
}

impl From<CallError> for Halt {
    fn from(error: CallError) -> Self {
        match error {
            CallError::OutOfTime => Self::Ended(Ended::Timeout, None),
            CallError::Budget => Self::Ended(Ended::Budget, None),
            CallError::Provider(error) => Self::Fault(Cause::Provider.fault(error)),
            CallError::Rejected(why) => Self::Ended(
                Ended::Crashed,
                Some(format!("the provider refused the request: {why}")),
            ),
        }
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Fault(error.into())
    }
}

/// The session, and the protocol for its main model.
pub fn main<'a>(assignment: &Assignment<'a>) -> Result<(&'a Session, Protocol)> {
    let found = assignment.model.as_ref().and_then(|it| Some((it.0, *it.1.first()?)));
    found.ok_or_else(|| Error::new("the agent has no model"))
}

pub fn ask(conversation: &mut Conversation, assignment: &Assignment) -> Result<Reply, CallError> {
    let (session, _) = main(assignment).map_err(CallError::Provider)?;
    match assignment.go_on() {
        true => conversation.ask(session, assignment.time_left()),
        false => Err(CallError::OutOfTime),
    }
}

/// The agent's own prompts, and then `more`.
pub fn system_prompt(agent: &Agent, more: &[Option<String>]) -> String {
    let own = [&agent.setup.system_prompt, &agent.setup.append_system_prompt];
    own.into_iter().chain(more).flatten().cloned().collect::<Vec<_>>().join("\n\n")
}

/// One of the trial's models, for calls beside the main conversation.
#[derive(Clone)]
pub struct Helper {
    model: Model,
    protocol: Protocol,
}

impl Helper {
    /// Without `model`, the main one.
    pub fn new(model: Option<&Model>, assignment: &Assignment) -> Result<Self> {
        let (session, of_main) = main(assignment)?;
        let model = model.unwrap_or(session.model()).clone();
        let preferred = assignment.gateway.protocols(&model).first().copied();
        let own = session.recorded_protocol(&model).or(preferred);
        let protocol = own.filter(|_| model != *session.model()).unwrap_or(of_main);
        Ok(Self { model, protocol })
    }

    pub fn conversation(&self, role: &str, system: &str, prompt: &str) -> Conversation {
        let mut conversation = Conversation::new(self.protocol, Some(system), Vec::new());
        conversation.set_aside(self.aside(role));
        conversation.user(prompt);
        conversation
    }

    pub fn aside(&self, role: &str) -> Aside {
        Aside { model: self.model.clone(), role: role.into() }
    }

    pub fn ask(
        &self,
        role: &str,
        system: &str,
        prompt: &str,
        assignment: &Assignment,
    ) -> Result<String, CallError> {
        ask(&mut self.conversation(role, system, prompt), assignment).map(|reply| reply.text)
    }
}

/// The head and the tail of a text that is over `max_bytes`.
pub fn clip(text: &str, max_bytes: usize) -> String {
    let mut kept = trialrun_core::Output::new(max_bytes);
    kept.push(text.as_bytes());
    kept.text()
}
