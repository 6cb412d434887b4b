//! One question from the harness to a model, through the gateway.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use trialrun_core::{Error, Model, Result, Settings, Usage};
use trialrun_gateway::{Budget, CallError, Config, Conversation, Gateway, Session, Terms};
use trialrun_plumbing::lock;
use trialrun_reading::Prompt;
use trialrun_store::Store;

use crate::Engine;

const PATIENCE: Duration = Duration::from_secs(600);

/// What was spent counts even where there is no answer.
pub struct Asked {
    pub answer: Result<String>,
    pub usage: Usage,
    /// What a budget is charged. A call without token counts is charged by its size.
    pub charged_usd: f64,
}

pub(crate) fn ask(
    gateway: &Gateway,
    session: &Session,
    prompt: &Prompt,
    limit: Option<Duration>,
) -> Result<String> {
    let model = session.model();
    let protocol = gateway.protocols(model).first().copied();
    let protocol = protocol.ok_or_else(|| Error::new(format!("{model} speaks no protocol")))?;
    let mut conversation = Conversation::new(protocol, Some(&prompt.system), Vec::new());
    conversation.user(&prompt.user);
    conversation.ask(session, limit).map(|reply| reply.text).map_err(|error| match error {
        CallError::Provider(error) => error,
        CallError::Rejected(why) => Error::new(format!("{model} refused to answer: {why}")),
        CallError::OutOfTime => Error::new(format!("{model} did not answer in time")),
        CallError::Budget => Error::new("the run's budget is spent"),
    })
}

impl Engine {
    /// Whether the model can be called, and held to the settings' budget.
    pub fn check_model(&self, model: &Model, settings: &Settings) -> Result<()> {
        let gateway = self.gateway(settings, 0.0);
        gateway.check(model)?;
        settings.budget_usd.map_or(Ok(()), |_| gateway.check_price(model))
    }

    /// Outside any trial. `spent_usd` of the settings' budget is gone already.
    pub fn ask(
        &self,
        model: &Model,
        prompt: &Prompt,
        settings: &Settings,
        spent_usd: f64,
    ) -> Result<Asked> {
        self.check_model(model, settings)?;
        self.asker_through(self.gateway(settings, spent_usd)).ask(model, prompt)
    }

    /// For many such questions, from any number of threads, under one budget. Cancelling the
    /// engine leaves those under way to finish, since they are paid for.
    pub fn asker(&self, settings: &Settings, spent_usd: f64) -> Asker {
        let config = self.gateway_config(settings, spent_usd);
        self.asker_through(Gateway::new(Config { cancelled: Arc::default(), ..config }))
    }

    fn asker_through(&self, gateway: Gateway) -> Asker {
        Asker { charged_usd: gateway.spent_usd().into(), gateway, store: self.store.clone() }
    }
}

pub struct Asker {
    gateway: Gateway,
    store: Arc<Store>,
    /// Each cent is charged to one question, though of two at once it may be the other.
    charged_usd: Mutex<f64>,
}

impl Asker {
    pub fn is_budget_spent(&self) -> bool {
        self.gateway.budget_spent()
    }

    pub fn ask(&self, model: &Model, prompt: &Prompt) -> Result<Asked> {
        let session = self.gateway.session(Terms {
            model: model.clone(),
            auxiliary: Vec::new(),
            reserved: Vec::new(),
            budget: Budget::default(),
            spent: Usage::default(),
            network: false,
            blobs: self.store.clone(),
            blot: None,
            replay: None,
        })?;
        let answer = ask(&self.gateway, &session, prompt, Some(PATIENCE));
        let usage = session.close().usage;
        let mut charged = lock(&self.charged_usd);
        let before = std::mem::replace(&mut *charged, self.gateway.spent_usd());
        Ok(Asked { answer, usage, charged_usd: *charged - before })
    }
}
