//! The native provider: Linux namespaces and overlayfs, with no daemon and no need for root.

mod add;
mod build;
mod cgroup;
mod client;
mod container;
mod copy;
mod delegation;
mod helper;
mod host;
mod ids;
mod images;
pub(crate) mod inside;
mod limits;
mod processors;
mod run_step;
mod source;
mod step;
mod stub;
mod transfer;
mod travel;
mod wire;
mod zygote;

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use trialrun_core::{Blobs, Context, Digest, Env, Environment, Error, Limits, Recipe, Result};

use self::cgroup::Cgroups;
use self::container::Containers;
use self::ids::Ids;
use self::inside::{OUTFIT, UNTRUSTED_SCRIPT};
use self::processors::Processors;
use self::wire::Outfit;
use self::zygote::Zygote;
use crate::{CERTIFICATE_VARIABLES, Image, Options, Provider, Sandbox, Site, Spec};

pub use zygote::serve_if_asked;

pub struct Native {
    /// Layers belong to the ids that they were unpacked under, so each mapping has its own folder.
    folder: PathBuf,
    ids: Ids,
    hidden: Vec<PathBuf>,
    lent: Vec<PathBuf>,
    /// Present when each sandbox lies in a container.
    containers: Option<Containers>,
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
        Self::open(options, options.cache.join("native").join(ids.name()), ids, None)
    }

    /// `program` is `docker` or `podman`.
    pub fn in_containers(program: &'static str, options: &Options) -> Result<Self> {
        Self::open(options, options.cache.join(program), Ids::ENGINES, Some(program))
    }

    fn open(
        options: &Options,
        folder: PathBuf,
        ids: Ids,
        engine: Option<&'static str>,
    ) -> Result<Self> {
        check_lent(options)?;
        zygote::allow_descriptors();
        make_folders(&folder).context(format_args!("cannot make {}", folder.display()))?;
        if engine.is_none() {
            check_filesystem(&folder)?;
        }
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
        let lent = options.lent.iter().map(Into::into).collect();
        let outfit = Outfit { ids: ids.count(), scratch: String::new(), files, lent };
        let containers =
            engine.map(|it| Containers::new(it, &folder, outfit.clone(), options.patience));
        let containers = containers.transpose()?;
        // It holds the built-in tasks' tests, and their worlds' seeds and controllers.
        let own = std::env::current_exe().ok();
        Ok(Self {
            zygote: match &containers {
                Some(containers) => containers.start(&Image::default(), &Limits::default())?,
                None => Zygote::start(&folder, ids, outfit, options.patience)?,
            },
            containers,
            lent: options.lent.clone(),
            hidden: host::shown(options.private.iter().chain([&options.cache]).chain(&own)),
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

fn check_lent(options: &Options) -> Result<()> {
    let private = options.private.iter().chain([&options.cache]).flat_map(fs::canonicalize);
    for private in private {
        if let Some(lent) = options.lent.iter().find(|it| private.starts_with(it)) {
            let (lent, private) = (lent.display(), private.display());
            return Err(Error::new(format!("mounting {lent} would show agents {private}"))
                .hint("mount only the toolchain's own folder"));
        }
    }
    Ok(())
}

/// The kernel keeps an overlay's changes on neither of these.
fn check_filesystem(folder: &Path) -> Result<()> {
    let (kind, fix) = match rustix::fs::statfs(folder).map(|it| it.f_type as u32) {
        Ok(0x794c_7630) => (
            "an overlay filesystem, as a container's own files are",
            "start the container with `-v /trialrun-cache -e TRIALRUN_CACHE=/trialrun-cache`",
        ),
        Ok(0x6969) => ("NFS", "use a local disk: `export TRIALRUN_CACHE=/var/tmp/trialrun-$USER`"),
        _ => return Ok(()),
    };
    let folder = folder.display();
    Err(Error::new(format!("no sandbox can be made in {folder}, which is on {kind}")).hint(fix))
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
    fn check(&self, environment: &Environment) -> Result<()> {
        let foreign = environment.image.foreign.as_ref().filter(|_| self.containers.is_none());
        foreign.map_or(Ok(()), |it| Err(it.why.clone()))
    }

    fn build(&self, recipe: &Recipe, site: &dyn Site) -> Result<Image> {
        match (&recipe.foreign, &self.containers) {
            (None, _) => build::build(self, recipe, site),
            (Some(foreign), None) => Err(foreign.why.clone()),
            (Some(foreign), Some(engine)) => {
                let base = self.register(engine.build(foreign, recipe.context, site)?)?;
                build::build_on(self, base, recipe, site)
            }
        }
    }

    fn image(&self, digest: Digest) -> Result<Option<Image>> {
        let is_there =
            |id: &String| self.containers.as_ref().is_some_and(|it| it.find(id).is_some());
        let is_whole = |image: &Image| {
            image.layers.iter().all(|it| self.has_layer(*it))
                && image.engine_image.iter().all(is_there)
        };
        Ok(self.recall("images", digest)?.filter(is_whole))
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
