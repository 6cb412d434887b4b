//! Starts the sandboxes of one trial, and holds their ways out.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use trialrun_agents::Assignment;
use trialrun_core::{
    Agent, Blobs, Cause, Contact, Digest, Env, Environment, Error, Fault, Model, Network, Program,
    Result, Usage,
};
use trialrun_gateway::{Blot, Budget, CallError, Conversation, Egress, Policy, Session, Terms};
use trialrun_judge::{Court, Scene};
use trialrun_reading::Prompt;
use trialrun_reading::rubric::Grade;
use trialrun_sandbox::{Image, Spec};

use crate::plan::{Plan, Ready, asker};
use crate::variables::{Asker, asked};

pub struct Venue<'a> {
    pub plan: &'a Plan<'a>,
    pub ready: &'a Ready,
    pub agent: &'a Agent,
    /// The agent's changes, once they are captured.
    pub diff: Option<Digest>,
    /// The first is that of the first sandbox started.
    exits: RefCell<Vec<Egress>>,
    judges: RefCell<HashMap<Model, Session>>,
}

impl<'a> Venue<'a> {
    pub fn new(plan: &'a Plan<'a>, ready: &'a Ready, agent: &'a Agent) -> Self {
        Self {
            plan,
            ready,
            agent,
            diff: None,
            exits: RefCell::default(),
            judges: RefCell::default(),
        }
    }

    /// The task's environment, with what `agent` brings.
    pub fn scene_for(
        &self,
        agent: &Agent,
        restore: Option<Digest>,
        undo: &[PathBuf],
    ) -> Result<Scene, Fault> {
        let (task, undo) = (&self.ready.task, undo.to_vec());
        let mut folders = trialrun_agents::folders(agent, task);
        folders.extend(self.plan.installed.folder(agent));
        let spec = Spec { folders, restore, undo, ..Spec::on(self.ready.image.clone()?) };
        self.start(&task.environment, spec)
    }

    fn start(&self, environment: &Environment, mut spec: Spec) -> Result<Scene, Fault> {
        let plan = self.plan;
        spec.limits = environment.limits;
        spec.workdir = environment.workdir.clone().unwrap_or(spec.workdir);
        let mut sandbox = plan.provider.start(&spec, &*plan.blobs)?;
        let Image { mut env, user, .. } = spec.image;
        if environment.network == Network::Public {
            let policy =
                Policy { allow_hosts: plan.run.settings.allow_hosts.clone(), private: false };
            let egress = plan.gateway.egress(sandbox.listen()?, policy)?;
            env.extend(plan.provider.network_env().into_iter().chain(egress.env()));
            self.exits.borrow_mut().push(egress);
        }
        env.extend(plan.variables.fill(&environment.env, Asker::Task, &Env::new())?);
        Ok(Scene { sandbox, env, workdir: spec.workdir, user })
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
        let mut env = scene.env.clone();
        env.extend(plan.variables.fill(&task.environment.env, Asker::Task, &routed)?);
        let declared = trialrun_agents::declared_env(agent, task)
            .map(|it| plan.variables.fill(it, asker(agent), &routed));
        env.extend(routed.into_iter().chain(declared.transpose()?.unwrap_or_default()));
        Ok(Assignment {
            task,
            blobs: &*plan.blobs,
            env,
            mcp_servers: [&task.offer.mcp_servers[..], &agent.setup.mcp_servers].concat(),
            offline: *task.agent_network() == Network::None,
            workdir: scene.workdir.clone(),
            user: task.agent_user.clone().or_else(|| scene.user.clone()),
            model: session.map(|it| (it, plan.gateway.protocols(it.model()))),
            began: Instant::now(),
            cancelled: &plan.engine.machine.cancelled,
        })
    }

    /// The hosts that the first sandbox has asked for.
    pub fn contacts(&self) -> Vec<Contact> {
        self.exits.borrow().first().map(Egress::contacts).unwrap_or_default()
    }

    /// Closes what grading opened, and gives its cost with any lasting failure of a provider.
    pub fn settle(&self) -> (Usage, Option<Error>) {
        let closed: Vec<_> = self.judges.take().into_values().map(Session::close).collect();
        let spent = || Error::new("the run's budget is spent");
        let failure = closed
            .iter()
            .find_map(|it| it.failure.clone().or_else(|| it.over_budget.map(|_| spent())));
        (closed.iter().map(|it| it.usage).sum(), failure)
    }

    fn with_session<T>(
        &self,
        model: &Model,
        call: impl FnOnce(&Session) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        match self.judges.borrow_mut().entry(model.clone()) {
            Entry::Occupied(known) => call(known.get()),
            Entry::Vacant(place) => {
                call(place.insert(self.plan.gateway.session(self.terms(model))?))
            }
        }
    }

    pub fn terms(&self, model: &Model) -> Terms {
        let (task, blobs) = (&self.ready.task, self.plan.blobs.clone());
        let declared = [&task.environment.env, &task.judge.env];
        let mut declared =
            declared.into_iter().chain(trialrun_agents::declared_env(self.agent, task));
        // A recording is packed before the store sees it, so it is blotted beforehand.
        let blot: Blot = Arc::new(move |text| blobs.blot(text));
        Terms {
            model: model.clone(),
            auxiliary: Vec::new(),
            budget: Budget::default(),
            spent: Usage::default(),
            network: self.ready.task.environment.network == Network::Public,
            blobs: self.plan.blobs.clone(),
            blot: declared.any(|env| asked(env).next().is_some()).then_some(blot),
            replay: None,
        }
    }
}

impl Court for Venue<'_> {
    fn blobs(&self) -> &dyn Blobs {
        &*self.plan.blobs
    }

    fn untouched(&self) -> Result<Scene, Fault> {
        self.scene_for(&Agent::new("nop", Program::Nop), None, &[])
    }

    fn solved(&self) -> Result<Option<Scene>, Fault> {
        let (oracle, Some(_)) = (Agent::new("oracle", Program::Oracle), &self.ready.task.solution)
        else {
            return Ok(None);
        };
        let mut scene = self.scene_for(&oracle, None, &[])?;
        let assignment = self.assign(&oracle, &mut scene, None)?;
        trialrun_agents::act(&oracle, &mut *scene.sandbox, &assignment)?;
        Ok(Some(scene))
    }

    fn restored(&self, undo: &[PathBuf]) -> Result<Scene, Fault> {
        self.scene_for(self.agent, self.diff, undo)
    }

    fn separate(&self) -> Result<Scene, Fault> {
        let separate = self.ready.task.judge.separate.as_ref().zip(self.ready.judge_image.clone());
        let (separate, image) =
            separate.ok_or_else(|| Error::new("the task has no separate judge"))?;
        self.start(&separate.environment, Spec::on(image?))
    }

    fn judge_env(&self, scene: &mut Scene) -> Result<Env, Fault> {
        let (variables, declared) = (&self.plan.variables, &self.ready.task.judge.env);
        let mut env = Env::new();
        if let Some(model) =
            self.plan.run.settings.judge_model.as_ref().filter(|_| variables.asks_for_key(declared))
        {
            env.extend(
                self.with_session(model, |session| Ok(session.serve(scene.sandbox.listen()?)?))?,
            );
        }
        env.extend(variables.fill(declared, Asker::Task, &env)?);
        Ok(env)
    }

    fn ask(&self, model: &Model, prompt: &Prompt) -> Result<String, Fault> {
        let protocol = self.plan.gateway.protocols(model).first().copied();
        let protocol = protocol.ok_or_else(|| Error::new(format!("{model} speaks no protocol")))?;
        let mut conversation = Conversation::new(protocol, Some(&prompt.system), Vec::new());
        conversation.user(&prompt.user);
        let limit =
            std::time::Duration::try_from_secs_f64(self.ready.task.judge.timeout_sec.max(60.0))
                .ok();
        self.with_session(model, |session| {
            conversation.ask(session, limit).map(|reply| reply.text).map_err(|error| {
                Cause::Provider.fault(match error {
                    CallError::Provider(error) => error,
                    CallError::Rejected(why) => {
                        Error::new(format!("{model} refused to grade: {why}"))
                    }
                    CallError::OutOfTime => {
                        Error::new(format!("{model} did not answer in the judge's time"))
                    }
                    CallError::Budget => Error::new("the run's budget is spent"),
                })
            })
        })
    }

    fn recall(&self, key: Digest) -> Result<Option<Vec<Grade>>> {
        self.plan.engine.store.memo(key)
    }

    fn remember(&self, key: Digest, opinions: &[Grade]) -> Result<()> {
        self.plan.engine.store.keep_memo(key, &self.plan.blobs.blot(opinions.to_vec()))
    }

    fn go_on(&self) -> bool {
        !self.plan.engine.is_cancelled()
    }
}
