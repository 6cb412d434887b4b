//! Sets up an environment's sandboxes: the main one, and its sidecars with their links and volumes.

use std::collections::HashMap;

use trialrun_core::{Env, Environment, Fault, Judge, MAIN, Network, Result};
use trialrun_judge::{Around, Scene};
use trialrun_sandbox::{Content, Folder, Image, Spec, service_address};

use crate::exits::is_wider;
use crate::startup::{self, Starting};
use crate::variables::Asker;
use crate::venue::Venue;

/// The images of an environment's sidecars, if its services are to run.
pub type Services<'a> = Option<&'a [Result<Image, Fault>]>;

impl Venue<'_> {
    pub fn stage(
        &self,
        main: &Environment,
        spec: Spec,
        services: Services,
    ) -> Result<Scene, Fault> {
        let judge_has_secrets = self.judge_has_secrets();
        let mut members = vec![(MAIN, main, Spec { judge_has_secrets, ..spec })];
        for (sidecar, image) in main.sidecars.iter().zip(services.unwrap_or_default()) {
            members.push((&sidecar.name, &sidecar.environment, Spec::on(image.clone()?)));
        }
        let named: Vec<_> = members.iter().map(|it| (it.0, it.1)).collect();
        let (mut scenes, mut starting, mut volumes) =
            (Vec::<Scene>::new(), Vec::new(), HashMap::new());
        for (index, (name, environment, mut spec)) in members.into_iter().enumerate() {
            let peers = |it: &usize| {
                let others = &named[*it].1.service.networks;
                *it != index && environment.service.networks.iter().any(|it| others.contains(it))
            };
            let peers: Vec<_> = (0..named.len()).filter(peers).collect();
            for known in peers.iter().copied().chain((named.len() > 1).then_some(index)) {
                let (name, address) = (named[known].0.to_owned(), service_address(known));
                let address = if peers.is_empty() { [127, 0, 0, 1].into() } else { address };
                let names = [name].into_iter().chain(named[known].1.service.aliases.clone());
                spec.hosts.extend(names.map(|name| (name, address)));
            }
            for volume in environment.service.volumes.iter().filter(|_| services.is_some()) {
                let &mut (owner, at) = volumes.entry(&volume.name).or_insert((index, &volume.at));
                let shared = scenes.get_mut(owner).map(|it| it.sandbox.share(at)).transpose()?;
                let is_first = owner == index && *at == volume.at;
                let (fills, read_only) = (!is_first && volume.bound().is_none(), volume.read_only);
                let content = Content::Volume { shared, home: at.clone(), read_only, fills };
                spec.folders.push(Folder { at: volume.at.clone(), content });
            }
            starting.push(Starting::new(name, environment, &spec.image));
            let mut scene =
                self.start(environment, Spec { address: service_address(index), ..spec })?;
            for peer in peers.into_iter().filter(|it| *it < index) {
                let cable = scenes[peer].sandbox.network()?;
                scene.sandbox.link(service_address(peer), Some(cable))?;
                scenes[peer].sandbox.link(service_address(index), None)?;
            }
            scenes.push(scene);
        }
        if services.is_some() {
            startup::run(main, starting, &mut scenes, &|| !self.plan.engine.is_cancelled())?;
        }
        let mut scene = scenes.remove(0);
        scene.around.sidecars = scenes;
        Ok(scene)
    }

    /// Whether a judge in the agent's sandbox may be given a way out, or a model, of its own.
    fn judge_has_secrets(&self) -> bool {
        let (task, sealed) = (&self.ready.task, self.plan.run.settings.seal);
        let has_secrets = |(judge, agents): (&Judge, Option<&Network>)| {
            let agents =
                if sealed { &Network::None } else { agents.unwrap_or(task.agent_network()) };
            judge.separate.is_none()
                && (is_wider(judge.network.as_ref().unwrap_or(&task.environment.network), agents)
                    || self.plan.variables.asks_for_key(&judge.env))
        };
        let judges = task.judges().chain(std::iter::repeat(&task.judge));
        let mut phases = judges.zip(task.phases.list.iter().map(|it| it.network.as_ref()));
        has_secrets((&task.judge, None)) || phases.any(has_secrets)
    }

    fn start(&self, environment: &Environment, mut spec: Spec) -> Result<Scene, Fault> {
        let plan = self.plan;
        spec.limits = environment.limits;
        spec.workdir = environment.workdir.clone().unwrap_or(spec.workdir);
        let user = environment.service.user.clone().or(spec.image.user.clone());
        spec.owner = spec.owner.or(user.clone());
        let sandbox = plan.provider.start(&spec, &*plan.blobs)?;
        let around = Around {
            number: self.exits.enrol(environment.network.clone(), &spec.hosts),
            ..Around::default()
        };
        let mut scene = Scene { sandbox, env: spec.image.env, workdir: spec.workdir, user, around };
        self.exits.open(&mut scene, None)?;
        scene.env.extend(plan.variables.fill(&environment.env, Asker::Task, &Env::new())?);
        Ok(scene)
    }
}
