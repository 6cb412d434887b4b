//! A shell in a copy of what an agent left. Nothing done there is kept.

use trialrun_core::{Error, Result, Settings, TrialId};
use trialrun_sandbox::{Attached, Command};

use crate::plan::{Plan, Purpose};
use crate::venue::Venue;
use crate::{Engine, Observer};

pub struct Shell {
    /// Rows and columns, if the user is at a terminal.
    pub terminal: Option<(u16, u16)>,
    /// What kind of terminal that is.
    pub term: Option<String>,
    /// Added to the run's own.
    pub settings: Settings,
}

impl Engine {
    /// The sandbox lasts while `talk` does.
    pub fn shell(
        &self,
        id: &TrialId,
        shell: Shell,
        observer: Observer,
        talk: impl FnOnce(Attached) -> Result<()> + Send,
    ) -> Result<()> {
        let mut run = crate::regrade::amended(self.store.run(Some(&id.run))?, shell.settings);
        let slot = run.slot(id.number)?;
        let trial = self.store.history(&id.run, id.number)?.tries.pop().unwrap_or_default();
        let diff = trial.diff.ok_or_else(|| {
            Error::new(format!("trial {id} has no captured files"))
                .hint("its agent did not get to the end of its turn")
        })?;
        run.tasks = vec![run.tasks.swap_remove(slot.task)];
        run.settings.judge_model = None;
        let mut task = run.tasks[0].load(&*self.store)?;
        if !task.phases.list.is_empty() {
            task = task
                .phase(trial.turns.last().map_or(0, |it| it.phase).min(task.phases.list.len() - 1));
        }
        // No judge runs, so nothing that one needs may stand in the way.
        (task.judge.method, task.judge.separate) = (trialrun_core::Method::Script, None);
        task.judge.env.clear();
        self.stream(None, observer, |emitter| {
            let plan = Plan::new(self, run, vec![task], Purpose::Inspect, 0.0, emitter)?;
            let venue = Venue::new(&plan, &plan.tasks[0], &plan.run.agents[slot.agent]);
            let mut scene =
                venue.scene_for(venue.agent, Some(diff.blob), &[]).map_err(|fault| fault.error)?;
            scene.env.extend(shell.term.map(|term| ("TERM".into(), term)));
            // The agent may have removed its working directory, or bash.
            let start =
                r#"cd "$0"; if command -v bash >/dev/null; then exec bash; else exec sh; fi"#;
            let user = venue.ready.task.agent_user.clone().or(scene.user);
            let command = Command {
                user,
                ..Command::new(["/bin/sh", "-c", start, &scene.workdir], &scene.env, "/")
            };
            talk(scene.sandbox.attach(&command, shell.terminal)?)
        })
    }
}
