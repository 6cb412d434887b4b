//! Agents' own programs, installed once.

use std::collections::HashMap;

use trialrun_agents::INSTALL_FOLDER;
use trialrun_core::{Agent, Digest, Error, Event, Result, Run, Settings, Task};
use trialrun_gateway::Gateway;
use trialrun_sandbox::{Content, Folder, Image};

use crate::Engine;
use crate::images::Depot;
use crate::plan::Purpose;
use crate::stream::Emitter;

const TIMEOUT_SEC: f64 = 1800.0;

/// By digest.
pub struct Installed(HashMap<Digest, Image>);

impl Installed {
    pub fn of(agent: &Agent, image: Option<Image>) -> Self {
        Self(agent.setup.install.as_ref().and_then(|it| it.image).zip(image).into_iter().collect())
    }

    pub fn image(&self, agent: &Agent) -> Option<&Image> {
        self.0.get(&agent.setup.install.as_ref()?.image?)
    }

    pub fn folder(&self, agent: &Agent) -> Option<Folder> {
        let image = self.image(agent)?;
        Some(Folder {
            at: INSTALL_FOLDER.into(),
            content: Content::Installed(image.clone().into()),
        })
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
    let (provider, settings, mut images) =
        (engine.provider(&run.settings)?, &run.settings, HashMap::new());
    if purpose == Purpose::Attempt && engine.cluster.is_none() {
        run.agents.iter().try_for_each(|agent| check_auxiliary(agent, settings, gateway))?;
    }
    for agent in &mut run.agents {
        let Some(install) = &mut agent.setup.install else { continue };
        let image = match install.image.map(|it| provider.image(it)).transpose()?.flatten() {
            Some(image) => image,
            None if purpose != Purpose::Attempt => continue,
            None => {
                let label = format!("{} {}", agent.name, install.version);
                let announce =
                    |_: &str| emitter.emit(Event::Preparing(format!("installing {label}")));
                let site = Depot { engine, settings, gateway }.yard(TIMEOUT_SEC, &announce);
                let recipe = trialrun_agents::recipe(&agent.name, install);
                provider.build(&recipe, &site).map_err(|error| failure(&label, &error))?
            }
        };
        install.image = Some(image.digest());
        images.insert(image.digest(), image);
    }
    Ok(Installed(images))
}

pub fn check_auxiliary(agent: &Agent, settings: &Settings, gateway: &Gateway) -> Result<()> {
    for model in agent.models().skip(1).filter(|_| agent.model.is_some()) {
        gateway.check(model)?;
        if settings.max_cost_usd.is_some() {
            gateway.check_price(model)?;
        }
        if agent.setup.auxiliary_models.contains(model) {
            trialrun_agents::check_protocols(agent, &model.to_string(), &gateway.protocols(model))?;
        }
    }
    Ok(())
}

/// A failed step's error quotes the script up to a backtick, and then tells how it ended.
fn failure(label: &str, error: &Error) -> Error {
    let how = error.message.split_once("` ").map_or(&*error.message, |it| it.1);
    Error::new(format!("cannot install {label}: {how}"))
        .hint("check that this version exists, and that this machine reaches its package registry")
}
