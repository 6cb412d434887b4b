//! The engine's own images, on which our layers are laid.

use std::fs;
use std::io::{Read, Seek};
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;
use trialrun_core::{Context, Digest, Error, Foreign, Output, Result};

use super::Containers;
use crate::oci::defaults::{Defaults, Healthcheck};
use crate::{Image, Site};

/// The root of a container whose sandbox needs none of the engine's images.
pub const EMPTY: &str = "localhost/trialrun-empty:1";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Inspected {
    id: String,
    config: Option<Defaults>,
    /// Podman has it here, not in the config.
    healthcheck: Option<Healthcheck>,
}

impl Containers {
    pub fn ensure_empty(&self) -> Result<()> {
        if self.find(EMPTY).is_some() {
            return Ok(());
        }
        let action = format!("{} is not available", self.program);
        let hint = format!("`{} info` must work for this user", self.program);
        let tar = tempfile::NamedTempFile::new_in(&self.folder).context(&action)?;
        tar::Builder::new(&tar).finish().context(&action)?;
        let imported = self.ask(&["import", &tar.path().to_string_lossy(), EMPTY]);
        imported.map(drop).map_err(|error| error.during(action).hint(hint))
    }

    pub fn find(&self, name: &str) -> Option<Image> {
        let found = self.ask(&["image", "inspect", "--", name]).ok()?;
        let [found]: [Inspected; 1] = serde_json::from_slice(&found).ok()?;
        let mut defaults = found.config.unwrap_or_default();
        defaults.healthcheck = defaults.healthcheck.or(found.healthcheck);
        Some(Image { engine_image: Some(found.id), ..defaults.image(Vec::new()) })
    }

    /// The engine's image of that name, pulled if it is not here and that is allowed.
    pub fn base(&self, name: &str, may_pull: bool, site: &dyn Site) -> Result<Image> {
        if let Some(image) = self.find(name) {
            return Ok(image);
        }
        if !may_pull {
            let program = self.program;
            return Err(Error::new(format!("{program} has no image `{name}` on this machine"))
                .hint(format!(
                    "fetch it with `{program} pull`, or use another with `--image-alias`"
                )));
        }
        site.announce(&format!("pulling {name}"));
        // Podman has no registry of its own choosing for a short name.
        let full = crate::oci::reference::Reference::parse(name)?;
        let mark = if full.version.contains(':') { '@' } else { ':' };
        let full = format!("{}/{}{mark}{}", full.host, full.repository, full.version);
        self.carry_out(self.command().args(["pull", "--", &full]), site)
            .map_err(|error| error.during(format_args!("cannot pull {name}")))?;
        self.find(&full).ok_or_else(|| Error::new(format!("{name} was pulled, and is gone")))
    }

    /// With the engine's own builder, network and cache.
    pub fn build(
        &self,
        foreign: &Foreign,
        context: Option<Digest>,
        site: &dyn Site,
    ) -> Result<Image> {
        let action = format!("`{} build` failed", self.program);
        site.announce(&format!("{} build", self.program));
        let folder = tempfile::tempdir_in(&self.folder).context(&action)?;
        let [files, dockerfile, id] =
            ["files", "Dockerfile", "id"].map(|it| folder.path().join(it));
        fs::create_dir(&files)
            .and_then(|()| fs::write(&dockerfile, &foreign.dockerfile))
            .context(&action)?;
        if let Some(context) = context {
            tar::Archive::new(site.blobs().open(context)?).unpack(&files).context(&action)?;
        }
        let mut command = self.command();
        command.args(["build", "--force-rm", "--iidfile"]).arg(&id).arg("--file").arg(dockerfile);
        // In its own format, Podman drops ONBUILD, SHELL and HEALTHCHECK.
        command.env("BUILDAH_FORMAT", "docker");
        command.args(foreign.target.iter().map(|it| format!("--target={it}")));
        command.args(foreign.arguments.iter().map(|(name, it)| format!("--build-arg={name}={it}")));
        self.carry_out(command.arg(files), site).map_err(|error| error.during(&action))?;
        let built = self.find(fs::read_to_string(id).context(&action)?.trim());
        built.ok_or_else(|| Error::new("its image is gone").during(action))
    }

    fn carry_out(&self, command: &mut Command, site: &dyn Site) -> Result<()> {
        let mut run = || -> std::io::Result<_> {
            let mut log = tempfile::tempfile_in(&self.folder)?;
            let mut process = command.stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?;
            while process.try_wait()?.is_none() && site.go_on() {
                std::thread::sleep(Duration::from_millis(20));
            }
            let (status, mut said) = (process.kill().and_then(|()| process.wait())?, Vec::new());
            log.rewind().and_then(|()| log.read_to_end(&mut said))?;
            Ok((status, said))
        };
        let (status, said) = run().context(format_args!("cannot run {}", self.program))?;
        let mut output = Output::default();
        output.push(&said);
        match status.code() {
            Some(0) => Ok(()),
            Some(code) => Err(Error::new(format!("it exited with {code}{}", output.last_lines()))),
            None => Err(Error::new("it was stopped, or ran out of time")),
        }
    }
}
