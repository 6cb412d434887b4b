//! Agents' own programs, installed once.

use std::collections::HashMap;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use trialrun_agents::INSTALL_FOLDER;
use trialrun_core::{Agent, Blobs, Digest, Env, Error, Event, Result, Run, Settings, Task};
use trialrun_gateway::{Gateway, Policy};
use trialrun_sandbox::{Content, Folder, Image, Site};

use crate::Engine;
use crate::plan::Purpose;
use crate::stream::Emitter;

const TIMEOUT: Duration = Duration::from_secs(1800);

/// By digest.
pub struct Installed(HashMap<Digest, Image>);

impl Installed {
    pub fn folder(&self, agent: &Agent) -> Option<Folder> {
        let image = self.0.get(&agent.setup.install.as_ref()?.image?)?;
        Some(Folder { at: INSTALL_FOLDER.into(), content: Content::Installed(image.clone()) })
    }
}

/// Locks each agent's install in `run`. One that is locked already is kept if it is still here, and
/// else made again from its version; a judge does without.
pub fn prepare(
    engine: &Engine,
    run: &mut Run,
    _tasks: &[Task],
    purpose: Purpose,
    gateway: &Gateway,
    emitter: &Emitter,
) -> Result<Installed> {
    let (provider, settings, mut images) = (engine.provider()?, &run.settings, HashMap::new());
    if purpose == Purpose::Attempt {
        run.agents.iter().try_for_each(|agent| check_auxiliary(agent, settings, gateway))?;
    }
    for agent in &mut run.agents {
        let Some(install) = &mut agent.setup.install else { continue };
        let image = match install.image.map(|it| provider.image(it)).transpose()?.flatten() {
            Some(image) => image,
            None if purpose != Purpose::Attempt => continue,
            None => {
                let label = format!("{} {}", agent.name, install.version);
                let site =
                    Depot { engine, gateway, emitter, settings, label, began: Instant::now() };
                let recipe = trialrun_agents::recipe(&agent.name, install);
                provider.build(&recipe, &site).map_err(|error| failure(&site.label, &error))?
            }
        };
        install.image = Some(image.digest());
        images.insert(image.digest(), image);
    }
    Ok(Installed(images))
}

fn check_auxiliary(agent: &Agent, settings: &Settings, gateway: &Gateway) -> Result<()> {
    for model in agent.setup.auxiliary_models.iter().filter(|_| agent.model.is_some()) {
        gateway.check(model)?;
        if settings.max_cost_usd.is_some() {
            gateway.check_price(model)?;
        }
        trialrun_agents::check_protocols(agent, &model.to_string(), &gateway.protocols(model))?;
    }
    Ok(())
}

/// A failed step's error quotes the script up to a backtick, and then tells how it ended.
fn failure(label: &str, error: &Error) -> Error {
    let how = error.message.split_once("` ").map_or(&*error.message, |it| it.1);
    Error::new(format!("cannot install {label}: {how}"))
        .hint("check that this version exists, and that this machine reaches its package registry")
}

struct Depot<'a> {
    engine: &'a Engine,
    gateway: &'a Gateway,
    emitter: &'a Emitter<'a>,
    settings: &'a Settings,
    label: String,
    began: Instant,
}

impl Site for Depot<'_> {
    fn blobs(&self) -> &dyn Blobs {
        &*self.engine.store
    }

    fn connect(&self, listener: TcpListener) -> Result<(Env, Box<dyn Send>)> {
        let policy = Policy { allow_hosts: self.settings.allow_hosts.clone(), private: true };
        let egress = self.gateway.egress(listener, policy)?;
        Ok((egress.env().into_iter().collect(), Box::new(egress)))
    }

    fn announce(&self, _script: &str) {
        self.emitter.emit(Event::Preparing(format!("installing {}", self.label)));
    }

    fn go_on(&self) -> bool {
        !self.engine.is_cancelled() && self.began.elapsed() < TIMEOUT
    }
}
