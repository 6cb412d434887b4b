//! An agent's program as an image, of which one folder is mounted in each trial.

use trialrun_core::{CommandLine, Install, Operation, Recipe, Step};
use trialrun_plumbing::quoted;
use trialrun_sandbox::HOST_IMAGE;
pub use trialrun_sandbox::INSTALL_FOLDER;

/// Independent of the agent's name, so that variants share one install.
pub fn recipe(name: &str, install: &Install) -> Recipe {
    let script = format!(
        "PREFIX={INSTALL_FOLDER} VERSION={}\n{}{}\nchmod -R a+rX {INSTALL_FOLDER}",
        quoted(&install.version),
        include_str!("../data/install.sh"),
        install.script
    );
    let operation = Operation::run(CommandLine::Exec(vec!["bash".into(), "-c".into(), script]));
    Recipe { steps: vec![Step { place: name.into(), operation }], ..Recipe::named(HOST_IMAGE) }
}
