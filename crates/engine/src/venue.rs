//! The scenes of one trial, and what its agent is given in them.

mod court;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use trialrun_agents::Assignment;
use trialrun_core::{
    Agent, Contact, Digest, Env, Fault, MAIN, Model, Mount, Network, Result, Trial, Usage,
};
use trialrun_gateway::{Blot, Budget, Session, Terms};
use trialrun_judge::Scene;
use trialrun_sandbox::{Content, Folder, Spec};

use crate::exits::Exits;
use crate::plan::{Plan, Ready, asker};
use crate::startup;
use crate::variables::{Asker, asked};

pub struct Venue<'a> {
    pub plan: &'a Plan<'a>,
    pub ready: &'a Ready,
    pub agent: &'a Agent,
    /// The agent's changes, once they are captured.
    pub diff: Option<Digest>,
    pub artifacts: BTreeMap<String, Digest>,
    /// The agent left processes running in its scene.
    pub has_survivors: bool,
    /// The judge's own folder, and what it has kept there.
    pub notebook: Option<(PathBuf, Option<Digest>)>,
    /// When `ready` is one of a task's phases: the whole task, and which.
    phase: Option<(&'a Ready, usize)>,
    pub exits: Rc<Exits<'a>>,
    judges: RefCell<HashMap<Model, Session>>,
}

impl<'a> Venue<'a> {
    pub fn new(plan: &'a Plan<'a>, ready: &'a Ready, agent: &'a Agent) -> Self {
        Self {
            plan,
            ready,
            agent,
            diff: None,
            artifacts: BTreeMap::new(),
            has_survivors: false,
            notebook: None,
            phase: None,
            exits: Exits::new(plan).into(),
            judges: RefCell::default(),
        }
    }

    pub fn at_phase(&self, ready: &'a Ready, index: usize) -> Self {
        let whole = self.phase.map_or(self.ready, |it| it.0);
        Self {
            phase: Some((whole, index)),
            exits: self.exits.clone(),
            ..Self::new(self.plan, ready, self.agent)
        }
    }

    /// The task's environment, with what `agent` brings. Its services run, unless it is restored.
    pub fn scene_for(
        &self,
        agent: &Agent,
        restore: Option<Digest>,
        undo: &[PathBuf],
    ) -> Result<Scene, Fault> {
        self.set_scene(agent, restore, undo, restore.is_none())
    }

    /// Where the agent is to act: with its services, and with the files that it has left before.
    pub fn scene_to_act_in(&self, workspace: Option<Digest>) -> Result<Scene, Fault> {
        self.set_scene(self.agent, workspace, &[], true)
    }

    fn set_scene(
        &self,
        agent: &Agent,
        restore: Option<Digest>,
        undo: &[PathBuf],
        is_live: bool,
    ) -> Result<Scene, Fault> {
        let (task, undo) = (&self.ready.task, undo.to_vec());
        let mut folders = trialrun_agents::folders(agent, task);
        folders.extend(self.plan.installed.folder(agent).into_iter().chain(self.lent()));
        let (image, owner) = (self.ready.image.clone()?, task.agent_user.clone());
        let spec =
            Spec { folders, restore, undo, owner, services: task.services, ..Spec::on(image) };
        self.stage(&task.environment, spec, is_live.then_some(&self.ready.sidecar_images))
    }

    /// What is restored from now on is this try.
    pub fn take_up(&mut self, trial: &Trial) {
        (self.diff, self.artifacts) =
            (trial.diff.as_ref().map(|it| it.blob), trial.artifacts.clone());
    }

    /// Whether programs of the task's own run beside the agent.
    pub fn has_services(&self) -> bool {
        self.runs_program() || !self.ready.task.environment.sidecars.is_empty()
    }

    pub fn runs_program(&self) -> bool {
        let environment = &self.ready.task.environment;
        self.ready.image.iter().any(|image| !startup::program(MAIN, environment, image).is_empty())
    }

    fn lent(&self) -> impl Iterator<Item = Folder> {
        let lent = |it: &Mount| Folder {
            at: it.at.clone(),
            content: Content::Lent(it.source.clone().into()),
        };
        self.plan.run.settings.mounts.iter().map(lent)
    }

    fn agent_phase(&self) -> Option<&Network> {
        let sealed = self.plan.run.settings.seal.then_some(&Network::None);
        sealed.or(self.ready.task.agent_network.as_ref())
    }

    fn agent_network(&self) -> &Network {
        self.agent_phase().unwrap_or(&self.ready.task.environment.network)
    }

    /// One token serves all phases, so the provider's search and fetch tools need each to be public.
    fn may_search(&self) -> bool {
        let phases = self.ready.task.phases.list.iter().flat_map(|it| &it.network);
        phases.chain([self.agent_network()]).all(|it| *it == Network::Public)
    }

    /// What `agent` is given in `scene`. The gateway is opened to the sandbox only if a program in
    /// it can have a use for that.
    pub fn assign<'s>(
        &'s self,
        agent: &Agent,
        scene: &mut Scene,
        session: Option<&'s Session>,
    ) -> Result<Assignment<'s>> {
        let (plan, task) = (self.plan, &self.ready.task);
        let is_wanted = trialrun_agents::calls_from_inside(&agent.program)
            || plan.variables.asks_for_key(&task.environment.env);
        let routed: Env = match session.filter(|_| is_wanted) {
            Some(session) => session.serve(scene.sandbox.listen()?)?.into_iter().collect(),
            None => Env::new(),
        };
        self.exits.open(scene, self.agent_phase())?;
        let mut env = scene.env.clone();
        env.extend(plan.variables.fill(&task.environment.env, Asker::Task, &routed)?);
        let declared = trialrun_agents::declared_env(agent, task)
            .map(|it| plan.variables.fill(it, asker(agent), &routed));
        env.extend(routed.into_iter().chain(declared.transpose()?.unwrap_or_default()));
        Ok(Assignment {
            task,
            blobs: &*plan.blobs,
            env,
            gateway: &plan.gateway,
            mcp_servers: [&task.offer.mcp_servers[..], &agent.setup.mcp_servers].concat(),
            offline: !self.may_search(),
            workdir: scene.workdir.clone(),
            user: task.agent_user.clone().or_else(|| scene.user.clone()),
            model: session.map(|it| (it, plan.gateway.protocols(it.model()))),
            began: Instant::now(),
            timeout_sec: task.agent_timeout_sec,
            cancelled: &plan.engine.machine.cancelled,
        })
    }

    /// Puts an agent that is already at work on this phase's network and user.
    pub fn admit_agent(&self, scene: &mut Scene, assignment: &mut Assignment) -> Result<()> {
        assignment.env.extend(self.exits.open(scene, self.agent_phase())?);
        assignment.user = self.ready.task.agent_user.clone().or_else(|| scene.user.clone());
        Ok(())
    }

    /// The hosts that the agent's own scene has asked for.
    pub fn contacts(&self) -> Vec<Contact> {
        self.exits.contacts(self.ready.task.environment.with_sidecars().count())
    }

    pub fn terms(&self, model: &Model) -> Terms {
        let (task, blobs) = (&self.ready.task, self.plan.blobs.clone());
        let declared = task.judges().map(|it| &it.env).chain([&task.environment.env]);
        let mut declared = declared.chain(trialrun_agents::declared_env(self.agent, task));
        // A recording is packed before the store sees it, so it is blotted beforehand.
        let blot: Blot = Arc::new(move |text| blobs.blot(text));
        Terms {
            model: model.clone(),
            auxiliary: Vec::new(),
            reserved: Vec::new(),
            budget: Budget::default(),
            spent: Usage::default(),
            network: self.may_search(),
            blobs: self.plan.blobs.clone(),
            blot: declared.any(|env| asked(env).next().is_some()).then_some(blot),
            replay: None,
        }
    }
}
