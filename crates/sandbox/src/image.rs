//! An image, and what building one needs.

use std::net::{TcpListener, UdpSocket};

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
    /// What runs a command's shell form, if not `/bin/sh -c`.
    pub shell: Vec<String>,
    /// It has `ONBUILD` steps, so it can be run but not built on.
    pub has_triggers: bool,
}

impl Image {
    /// With what Docker gives an image that sets nothing.
    pub fn bare(layers: Vec<Digest>) -> Self {
        let path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
        let env = [("PATH".to_owned(), path.to_owned())].into();
        Self { layers, env, workdir: "/".into(), ..Self::default() }
    }

    pub fn through_shell(&self, text: &str) -> Vec<String> {
        let usual = ["/bin/sh", "-c"].map(String::from);
        [if self.shell.is_empty() { &usual[..] } else { &self.shell }, &[text.into()]].concat()
    }

    pub fn digest(&self) -> Digest {
        Digest::of_value(self)
    }
}

/// What a build needs from its caller.
pub trait Site {
    fn blobs(&self) -> &dyn Blobs;

    /// Serves the way out on `listener` until the second value is dropped, and gives the variables
    /// that point to it. `strays` bring the connections and lookups of programs that ignore those.
    fn connect(
        &self,
        listener: TcpListener,
        strays: Option<(TcpListener, UdpSocket)>,
    ) -> Result<(Env, Box<dyn Send>)>;

    /// A host variable's value, if it is set and the user allows it.
    fn secret(&self, name: &str) -> Option<String>;

    /// A step that is not in the cache begins.
    fn announce(&self, step: &str);

    fn go_on(&self) -> bool;
}
