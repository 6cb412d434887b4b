//! The native provider: Linux namespaces and overlayfs, with no daemon and no need for root.

mod build;
mod cgroup;
mod client;
mod copy;
mod delegation;
mod helper;
mod host;
mod ids;
mod images;
mod inside;
mod limits;
mod processors;
mod step;
mod stub;
mod transfer;
mod wire;
mod zygote;

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use trialrun_core::{Blobs, Context, Digest, Env, Recipe, Result};

use self::cgroup::Cgroups;
use self::ids::Ids;
use self::inside::{OUTFIT, UNTRUSTED_SCRIPT};
use self::processors::Processors;
use self::zygote::Zygote;
use crate::{Image, Provider, Sandbox, Site, Spec};

pub use zygote::serve_if_asked;

/// Where programs look for the certificates to trust.
const CERTIFICATE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
];

pub struct Options {
    pub cache: PathBuf,
    /// Folders that the `host` image must not show, wherever they are.
    pub private: Vec<PathBuf>,
    /// A bundle that this machine trusts in place of the usual one.
    pub certificates: Option<PathBuf>,
    /// Whether an image that is not here is fetched from its registry.
    pub pull: bool,
    /// Docker's `config.json`, for the logins to registries that it holds.
    pub docker_config: Option<PathBuf>,
    /// How long a sandbox may take over anything but a command before it is given up on.
    pub patience: std::time::Duration,
}

pub struct Native {
    /// Layers belong to the ids that they were unpacked under, so each mapping has its own folder.
    folder: PathBuf,
    ids: Ids,
    hidden: Vec<PathBuf>,
    own_certificates: bool,
    pulls: bool,
    docker_config: Option<PathBuf>,
    known_layers: Mutex<HashSet<Digest>>,
    // Ends the sandboxes, so it is dropped before their cgroups.
    zygote: Zygote,
    cgroups: Cgroups,
    processors: Processors,
}

impl Native {
    pub fn new(options: &Options) -> Result<Self> {
        let ids = Ids::available();
        let folder = options.cache.join("native").join(ids.name());
        make_folders(&folder).context(format_args!("cannot make {}", folder.display()))?;
        let mut apt = String::new();
        let mut files = vec![("bin/untrusted".to_owned(), UNTRUSTED_SCRIPT.into())];
        if let Some(path) = &options.certificates {
            let bundle = fs::read(path).context(format_args!("cannot read {}", path.display()))?;
            files.push(("ca.pem".into(), bundle));
            apt += &format!("Acquire::https::CaInfo \"{OUTFIT}/ca.pem\";\n");
        }
        if ids.count() == 1 {
            apt += "APT::Sandbox::User \"root\";\n";
        }
        files.push(("apt.conf".into(), apt.into()));
        Ok(Self {
            zygote: Zygote::start(&folder, ids, files, options.patience)?,
            hidden: host::shown(options.private.iter().chain([&options.cache])),
            own_certificates: options.certificates.is_some(),
            pulls: options.pull,
            docker_config: options.docker_config.clone(),
            known_layers: Mutex::default(),
            cgroups: Cgroups::find(),
            processors: Processors::find(),
            folder,
            ids,
        })
    }

    /// Why sandboxes here have no user but root, if that is so.
    pub fn single_user(&self) -> Option<&'static str> {
        self.ids.shortfall()
    }
}

/// The sandbox's root is none of our users, so it gets open folders, inside a closed one.
fn make_folders(folder: &Path) -> std::io::Result<()> {
    if folder.join("steps").is_dir() {
        return Ok(());
    }
    for name in ["layers", "scratch", "images", "names", "steps"] {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder.join(name))?;
        if let "layers" | "scratch" = name {
            fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o777))?;
            fs::set_permissions(folder, fs::Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}

impl Provider for Native {
    fn build(&self, recipe: &Recipe, site: &dyn Site) -> Result<Image> {
        build::build(self, recipe, site)
    }

    fn image(&self, digest: Digest) -> Result<Option<Image>> {
        self.recall("images", digest)
    }

    fn network_env(&self) -> Env {
        let names = CERTIFICATE_VARIABLES.iter().filter(|_| self.own_certificates);
        let certificates = names.map(|name| (name.to_string(), format!("{OUTFIT}/ca.pem")));
        certificates.chain([("APT_CONFIG".into(), format!("{OUTFIT}/apt.conf"))]).collect()
    }

    fn start(&self, spec: &Spec, blobs: &dyn Blobs) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(client::Client::start(self, spec, blobs, None)?))
    }
}
