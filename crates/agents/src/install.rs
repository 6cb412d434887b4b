//! An agent's program as an image, of which one folder is mounted in each trial.

use trialrun_core::{Install, Operation, Recipe, Step};
use trialrun_sandbox::HOST_IMAGE;

use crate::quoted;

pub const INSTALL_FOLDER: &str = "/opt/trialrun-agent";

/// Independent of the agent's name, so that variants share one install.
pub fn recipe(name: &str, install: &Install) -> Recipe {
    let script = format!(
        "PREFIX={INSTALL_FOLDER} VERSION={}\n{}{}\nchmod -R a+rX {INSTALL_FOLDER}",
        quoted(&install.version),
        include_str!("../data/install.sh"),
        install.script
    );
    let operation = Operation::Run(vec!["bash".into(), "-c".into(), script]);
    Recipe { steps: vec![Step { place: name.into(), operation }], ..Recipe::named(HOST_IMAGE) }
}
