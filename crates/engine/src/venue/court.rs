//! What a judge may ask of a trial's venue: controls, copies of the submission, and models.

use std::collections::hash_map::Entry;
use std::path::PathBuf;

use trialrun_core::{
    Agent, Blobs, Cause, Digest, Env, Error, Fault, MAIN, Model, Network, Program, Result, Usage,
};
use trialrun_gateway::{Session, Terms};
use trialrun_judge::{Case, Court, Kernels, Scene};
use trialrun_reading::Prompt;
use trialrun_reading::rubric::Grade;
use trialrun_sandbox::{Captured, Spec};

use super::Venue;
use crate::collect;
use crate::exits::is_wider;
use crate::variables::Asker;

impl Venue<'_> {
    pub fn case<'c>(&'c self, captured: &'c Captured) -> Case<'c> {
        let diff = self.diff.expect("only a captured trial is judged");
        let (task, settings) = (&self.ready.task, &self.plan.run.settings);
        Case { task, settings, court: self, captured, diff }
    }

    /// A copy of the submission, with the list of its changes.
    pub fn restored_whole(&self) -> Result<(Scene, Captured), Fault> {
        let mut scene = self.restored(&[])?;
        let listed = scene.sandbox.capture(&mut std::io::sink(), 0)?;
        Ok((scene, Captured { incomplete: None, ..listed }))
    }

    /// A control: the reference solution has done any earlier phases, and this one if `solved`.
    fn rehearse(&self, solved: bool) -> Result<Scene, Fault> {
        let oracle = Agent::new("oracle", Program::Oracle);
        let is_wanted = self.ready.task.solution.is_some() && (solved || self.phase.is_some());
        let agent = if is_wanted { oracle } else { Agent::new("nop", Program::Nop) };
        let mut scene = self.scene_for(&agent, None, &[])?;
        let act = |venue: &Venue, scene: &mut Scene| {
            let assignment = venue.assign(&agent, scene, None)?;
            trialrun_agents::act(&agent, &mut *scene.sandbox, &assignment)
        };
        for (whole, last) in self.phase.into_iter() {
            for (index, phase) in whole.task.phases.list.iter().enumerate().take(last + 1) {
                let ready = whole.phase(index);
                let view = self.at_phase(&ready, index);
                view.begin_phase(phase, &agent, &mut scene)?;
                (index < last).then(|| act(&view, &mut scene)).transpose()?;
            }
        }
        solved.then(|| act(self, &mut scene)).transpose()?;
        self.collect(&mut scene)?;
        Ok(scene)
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
                let network = *self.ready.task.judge_network() == Network::Public;
                call(
                    place
                        .insert(self.plan.gateway.session(Terms { network, ..self.terms(model) })?),
                )
            }
        }
    }
}

impl Court for Venue<'_> {
    fn blobs(&self) -> &dyn Blobs {
        &*self.plan.blobs
    }

    fn untouched(&self) -> Result<Scene, Fault> {
        self.rehearse(false)
    }

    fn has_entrypoint(&self) -> bool {
        let mut phases =
            self.phase.iter().flat_map(|(whole, last)| &whole.task.phases.list[..=*last]);
        self.runs_program() || phases.any(|it| it.files.is_some())
    }

    fn solved(&self) -> Result<Option<Scene>, Fault> {
        self.ready.task.solution.as_ref().map(|_| self.rehearse(true)).transpose()
    }

    fn restored(&self, undo: &[PathBuf]) -> Result<Scene, Fault> {
        let undo: Vec<_> =
            undo.iter().chain(self.notebook.iter().map(|it| &it.0)).cloned().collect();
        let mut scene = self.scene_for(self.agent, self.diff, &undo)?;
        scene.around.artifacts = self.artifacts.clone();
        if let Some((_, Some(kept))) = self.notebook {
            scene.sandbox.import(&mut self.plan.blobs.open(kept)?, &[])?;
        }
        Ok(scene)
    }

    fn separate(&self, of: &Scene) -> Result<Scene, Fault> {
        let separate = self.ready.task.judge.separate.as_ref().zip(self.ready.judge_image.clone());
        let (separate, image) =
            separate.ok_or_else(|| Error::new("the task has no separate judge"))?;
        let (task, spec) =
            (&self.ready.task, Spec { folders: self.lent().collect(), ..Spec::on(image?) });
        let images = &self.ready.sidecar_images[task.environment.sidecars.len()..];
        let mut scene = self.stage(&separate.environment, spec, Some(images))?;
        // A kernel serves other trials too, so nothing of this one may enter it.
        if matches!(task.judge.method, trialrun_core::Method::Geometry(_)) {
            return Ok(scene);
        }
        for (service, archive) in of.around.artifacts.iter().filter(|it| it.0 != MAIN) {
            let roots = collect::artifacts(task, service).map(|it| it.roots()).unwrap_or_default();
            scene.sandbox.import(&mut self.plan.blobs.open(*archive)?, &roots)?;
        }
        Ok(scene)
    }

    fn kernels(&self) -> Result<(&Kernels, Digest), Fault> {
        let image = self.ready.judge_image.clone();
        let image = image.ok_or_else(|| Error::new("the task has no separate judge"))?;
        Ok((&self.plan.kernels, image?.digest()))
    }

    fn judge_env(&self, scene: &mut Scene) -> Result<Env, Fault> {
        let (variables, declared) = (&self.plan.variables, &self.ready.task.judge.env);
        let (agents, judges) = (self.agent_network(), self.ready.task.judge_network());
        // What the agent left running must not get the network that the agent was denied.
        let mut env =
            match is_wider(judges, agents) && self.has_survivors && self.exits.is_agents(scene) {
                true => self.exits.open_for_judge(scene, judges)?,
                false => self.exits.open(scene, self.ready.task.judge.network.as_ref())?,
            };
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
        let limit =
            std::time::Duration::try_from_secs_f64(self.ready.task.judge.timeout_sec.max(60.0))
                .ok();
        self.with_session(model, |session| {
            let answer = crate::ask::ask(&self.plan.gateway, session, prompt, limit);
            answer.map_err(|error| Cause::Provider.fault(error))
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
