//! Fills in `${NAME}` in the variables that tasks and agents declare.

use trialrun_core::{Env, Error, Result, asked_variable};
use trialrun_gateway::{Gateway, Lookup};

/// Stands in for a provider's key where there is no model to reach.
const NO_MODEL: &str = "trialrun-has-no-model-for-this";

pub struct Variables {
    pub lookup: Lookup,
    pub gateway: Gateway,
    pub allowed: Vec<String>,
    /// The trials run on other machines, whose keys and variables are theirs to check.
    pub is_elsewhere: bool,
    pub unset_hint: &'static str,
}

/// An agent is the user's own choice, so it needs no leave to ask for a variable.
#[derive(Clone, Copy, PartialEq)]
pub enum Asker {
    Task,
    Agent,
}

impl Variables {
    /// `routed` holds the gateway's address and token under each provider's usual names.
    pub fn fill(&self, env: &Env, asker: Asker, routed: &Env) -> Result<Env> {
        let fill = |value: &str| {
            let Some((name, default)) = asked_variable(value) else { return Ok(value.to_owned()) };
            if let Some(value) = routed.get(name) {
                return Ok(value.clone());
            }
            if self.gateway.is_provider_key(name) {
                return Ok(routed
                    .get("TRIALRUN_TOKEN")
                    .map(String::as_str)
                    .or(default)
                    .unwrap_or(NO_MODEL)
                    .to_owned());
            }
            self.host_value(name, asker).or(default.map(String::from)).ok_or_else(|| {
                match self.may_have(name, asker) {
                    true => Error::new(format!("`{name}` is not set")).hint(self.unset_hint),
                    false => Error::new(format!("the task asks for this machine's `{name}`"))
                        .hint(format!("to hand it over, give --allow-env {name}")),
                }
            })
        };
        env.iter().map(|(name, value)| Ok((name.clone(), fill(value)?))).collect()
    }

    /// Whether `env` asks for a provider's key, and so for the gateway.
    pub fn asks_for_key(&self, env: &Env) -> bool {
        asked(env).any(|(name, _)| self.gateway.is_provider_key(name))
    }

    /// The host's values that `env` gets, with their names.
    pub fn handed_over(&self, env: &Env, asker: Asker) -> impl Iterator<Item = (String, String)> {
        asked(env)
            .filter_map(move |(name, _)| Some((name.to_owned(), self.host_value(name, asker)?)))
    }

    fn may_have(&self, name: &str, asker: Asker) -> bool {
        asker == Asker::Agent || self.allowed.iter().any(|it| it == name)
    }

    fn host_value(&self, name: &str, asker: Asker) -> Option<String> {
        (self.may_have(name, asker) && !self.gateway.is_provider_key(name))
            .then(|| (self.lookup)(name))
            .flatten()
    }
}

pub fn asked(env: &Env) -> impl Iterator<Item = (&str, Option<&str>)> {
    env.values().filter_map(|value| asked_variable(value))
}
