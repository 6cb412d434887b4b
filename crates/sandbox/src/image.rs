//! An image, and what building one needs.

use std::net::TcpListener;

use serde::{Deserialize, Serialize};
use trialrun_core::{Blobs, Digest, Env, Health, Result};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Image {
    /// Lowest first.
    pub layers: Vec<Digest>,
    /// The machine's own system folders lie under the layers.
    pub on_host: bool,
    /// The id of the container engine's own image that lies under the layers.
    pub engine_image: Option<String>,
    pub env: Env,
    pub workdir: String,
    pub user: Option<String>,
    pub entrypoint: Vec<String>,
    pub command: Vec<String>,
    pub health: Option<Health>,
}

impl Image {
    pub fn digest(&self) -> Digest {
        Digest::of_value(self)
    }
}

/// What a build needs from its caller.
pub trait Site {
    fn blobs(&self) -> &dyn Blobs;

    /// Serves the way out on `listener` until the second value is dropped, and gives the variables
    /// that point to it.
    fn connect(&self, listener: TcpListener) -> Result<(Env, Box<dyn Send>)>;

    /// A step that is not in the cache begins.
    fn announce(&self, step: &str);

    fn go_on(&self) -> bool;
}
