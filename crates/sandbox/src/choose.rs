//! The providers by name, and which one is taken when none is named.

use std::path::PathBuf;
use std::time::Duration;

use trialrun_core::{Error, Result, Warning};

use crate::plain::Plain;
use crate::{Native, Provider};

/// The strongest provider that works here.
pub const AUTO: &str = "auto";
/// No isolation, so it is only ever taken when asked for by name.
pub const PROCESS: &str = "process";

const PROVIDERS: [&str; 5] = ["native", "docker", "podman", "seatbelt", PROCESS];
const BY_STRENGTH: &[&str] =
    if cfg!(target_os = "macos") { &["seatbelt"] } else { &["native", "docker", "podman"] };

#[derive(Clone)]
pub struct Options {
    pub cache: PathBuf,
    /// Folders that the `host` image must not show, wherever they are.
    pub private: Vec<PathBuf>,
    /// The folders that [`Content::Lent`](crate::Content::Lent) may name.
    pub lent: Vec<PathBuf>,
    /// A bundle that this machine trusts in place of the usual one.
    pub certificates: Option<PathBuf>,
    /// Whether an image that is not here is fetched from its registry.
    pub pull: bool,
    /// Docker's `config.json`, for the logins to registries that it holds.
    pub docker_config: Option<PathBuf>,
    /// How long a sandbox may take over anything but a command before it is given up on.
    pub patience: Duration,
}

pub struct Chosen {
    pub name: &'static str,
    pub provider: Box<dyn Provider>,
    /// Why it is not the first choice.
    pub warning: Option<Warning>,
}

pub fn check_provider(name: &str) -> Result<&'static str> {
    PROVIDERS.into_iter().chain([AUTO]).find(|it| *it == name).ok_or_else(|| {
        Error::new(format!("there is no sandbox provider `{name}`"))
            .hint(format!("choose from {}", PROVIDERS.join(", ")))
    })
}

pub fn open(name: &str, options: &Options) -> Result<Chosen> {
    let name = check_provider(name)?;
    let provider: Box<dyn Provider> = match name {
        AUTO => return strongest(options),
        "native" => Box::new(Native::new(options)?),
        "docker" | "podman" => Box::new(Native::in_containers(name, options)?),
        _ => Box::new(Plain::new(options, name != PROCESS)?),
    };
    Ok(Chosen { name, provider, warning: None })
}

fn strongest(options: &Options) -> Result<Chosen> {
    open(BY_STRENGTH[0], options).or_else(|why| {
        let Some(other) = BY_STRENGTH[1..].iter().find_map(|it| open(it, options).ok()) else {
            return Err(why);
        };
        let warning = why.during(format_args!("using {}, which is slower", other.name));
        Ok(Chosen { warning: Some(warning), ..other })
    })
}
