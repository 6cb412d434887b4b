//! What is done and kept once an agent has ended its turn.

use std::time::Instant;

use trialrun_core::{Diff, Error, MAIN, Result, Task};
use trialrun_judge::Scene;
use trialrun_sandbox::{Captured, Selection};

use crate::startup::{command, quoting};
use crate::venue::Venue;

/// The most of an agent's files that is kept, unless the task's `storage_mb` is more.
const MAX_DIFF_MB: u64 = 4096;

/// For each service.
const MAX_ARTIFACT_BYTES: u64 = 512 << 20;

impl Venue<'_> {
    /// Gives a note on each thing that went wrong. Only the machine's shortage stops the trial.
    pub fn collect(&self, main: &mut Scene) -> Result<Vec<String>> {
        let (task, mut notes) = (&self.ready.task, Vec::new());
        let sidecars = task.environment.sidecars.iter().map(|it| &*it.name);
        for (index, name) in [MAIN].into_iter().chain(sidecars).enumerate() {
            let scene = match index.checked_sub(1) {
                Some(sidecar) => &mut main.around.sidecars[sidecar],
                None => &mut *main,
            };
            if let Some(lacking) = scene.sandbox.shortage() {
                let message = format!("the machine was short of {lacking}, and `{name}` ran out");
                let hint = format!("free some {lacking}, or declare how much the task may use");
                return Err(Error::new(message).hint(hint));
            }
            let mut troubles = self.run_hooks(name, scene);
            if name != MAIN {
                let limit = scene.sandbox.exceeded();
                troubles
                    .extend(limit.map(|it| Error::new(format!("it ran into the limit on {it}"))));
                let pulse = scene.sandbox.pulse()?;
                let ended = Error::new(format!("it exited with {}", pulse.exit.code));
                let has_failed = pulse.has_ended && pulse.exit.code != 0;
                troubles.extend(has_failed.then(|| quoting(ended, &pulse.exit.output)));
            }
            if let Some(files) = artifacts(task, name) {
                let (archive, _) = self.plan.blobs.write_noting(&mut |tar| {
                    let lacking = scene.sandbox.export(&files, tar)?.err();
                    troubles.extend(
                        lacking.map(|it| Error::new(it).during("its artifacts are cut short")),
                    );
                    Ok(())
                })?;
                main.around.artifacts.insert(name.into(), archive);
            }
            notes.extend(troubles.iter().map(|it| format!("service `{name}`: {it}")));
        }
        Ok(notes)
    }

    pub fn capture(&self, scene: &mut Scene) -> Result<(Diff, Captured)> {
        let task = &self.ready.task;
        let max_mb = task.environment.limits.storage_mb.unwrap_or(0).max(MAX_DIFF_MB);
        let mut captured = Captured::default();
        let (blob, secret) = self.plan.blobs.write_noting(&mut |out| {
            scene.sandbox.capture(out, max_mb.saturating_mul(1 << 20)).map(|it| captured = it)
        })?;
        let blotted = secret.map(|name| format!("the value of `{name}` is blotted out of it"));
        captured.incomplete = captured.incomplete.or(blotted);
        // No restored scene has the task's own services, so they count as the agent's would.
        if task.judge.separate.is_none() {
            captured.survivors =
                captured.survivors.max(self.runs_program().into()) + scene.around.sidecars.len();
        }
        let Captured { bytes, ref changes, ref incomplete, .. } = captured;
        Ok((Diff { blob, entries: changes.len(), bytes, incomplete: incomplete.clone() }, captured))
    }

    fn run_hooks(&self, service: &str, scene: &mut Scene) -> Vec<Error> {
        let (shell, mut troubles) = (if service == MAIN { "bash" } else { "sh" }, Vec::new());
        for hook in self.ready.task.collect.hooks.iter().filter(|it| it.service == service) {
            let mut command = command(scene, &[shell, "-c", &hook.command].map(Into::into));
            command.user = hook.user.clone().or(command.user);
            let (began, engine) = (Instant::now(), self.plan.engine);
            let mut go_on =
                || !engine.is_cancelled() && began.elapsed().as_secs_f64() < hook.timeout_sec;
            // An agent may have left no room to start it, which must not make a fault.
            let failure = match scene.sandbox.run(&command, &mut go_on) {
                Ok(exit) if exit.code == 0 => continue,
                Ok(exit) if exit.stopped => quoting(Error::new("it ran out of time"), &exit.output),
                Ok(exit) => {
                    quoting(Error::new(format!("it exited with {}", exit.code)), &exit.output)
                }
                Err(error) => error,
            };
            troubles.push(failure.during(format_args!("collect hook `{:.200}`", hook.command)));
        }
        troubles
    }
}

pub fn artifacts(task: &Task, service: &str) -> Option<Selection> {
    let own: Vec<_> = task.collect.artifacts.iter().filter(|it| it.service == service).collect();
    let include = own.iter().map(|it| it.include.clone()).collect();
    let exclude = own.iter().flat_map(|it| it.exclude.clone()).collect();
    let max_bytes = task.judge.separate.as_ref().map_or(MAX_ARTIFACT_BYTES, |it| it.max_bytes);
    (!own.is_empty()).then_some(Selection { include, exclude, max_bytes })
}
