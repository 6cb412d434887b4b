//! Readies a scene for a phase.

use std::io::{self, Seek};
use std::path::Path;
use std::time::Instant;

use trialrun_core::{Agent, Blobs, Cause, Context, Digest, Error, Fault, Phase, Program, Result};
use trialrun_judge::Scene;
use trialrun_sandbox::Command;

use crate::startup::{self, quoting};
use crate::venue::Venue;

const SOLUTION: &str = "/solution";
const SCRIPT: &str = "setup.sh";

impl Venue<'_> {
    /// For a venue that is at this phase.
    pub fn begin_phase(
        &self,
        phase: &Phase,
        agent: &Agent,
        scene: &mut Scene,
    ) -> Result<(), Fault> {
        let (task, began) = (&self.ready.task, Instant::now());
        let limit = task.environment.build_timeout_sec;
        let go_on = || !self.plan.engine.is_cancelled() && began.elapsed().as_secs_f64() < limit;
        let fault = |error: Error| {
            Cause::Service.fault(error.during(format_args!("phase `{}`", phase.name)))
        };
        if let Some(solution) = task.solution.as_ref().filter(|_| agent.program == Program::Oracle)
        {
            let clear = ["bash", "-c", &format!("shopt -s dotglob; rm -rf {SOLUTION}/*")];
            scene.sandbox.run(&Command::new(clear, &scene.env, "/"), &mut || go_on())?;
            self.lay(solution.files, SOLUTION.as_ref(), scene)?;
        }
        self.exits.open(scene, None)?;
        let workdir = scene.workdir.clone();
        if let Some(files) = phase.files
            && self.lay(files, workdir.as_ref(), scene).map_err(fault)?
        {
            let mut command = startup::command(scene, &["bash".into(), SCRIPT.into()]);
            command.user = task.agent_user.clone().or(command.user);
            let exit = scene.sandbox.run(&command, &mut || go_on())?;
            if exit.code != 0 {
                return Err(fault(quoting(
                    Error::new(format!("{SCRIPT} exited with {}", exit.code)),
                    &exit.output,
                )));
            }
        }
        phase.ready.iter().try_for_each(|it| startup::wait_for(it, scene, &go_on)).map_err(fault)
    }

    /// Unpacks a folder's blob there, and says whether it has a set-up script.
    fn lay(&self, files: Digest, folder: &Path, scene: &mut Scene) -> Result<bool> {
        let (mut source, mut has_script) = (tar::Archive::new(self.plan.blobs.open(files)?), false);
        let mut moved = || -> io::Result<_> {
            let mut moved = tar::Builder::new(tempfile::spooled_tempfile(1 << 20));
            for entry in source.entries()? {
                let mut entry = entry?;
                let (mut header, name) = (entry.header().clone(), entry.path()?.into_owned());
                has_script |= name == Path::new(SCRIPT);
                let path = folder.strip_prefix("/").unwrap_or(folder).join(name);
                match entry.link_name()?.map(|it| it.into_owned()) {
                    Some(target) => moved.append_link(&mut header, path, target)?,
                    None => moved.append_data(&mut header, path, &mut entry)?,
                }
            }
            let mut moved = moved.into_inner()?;
            moved.rewind().map(|()| moved)
        };
        scene.sandbox.import(&mut moved().context("cannot read a phase's files")?, &[])?;
        Ok(has_script)
    }
}
