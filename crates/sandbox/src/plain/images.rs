//! Images as plain folders in the cache. They hold what lies over the machine's own files.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use trialrun_core::{
    CommandLine, Context, Copying, Digest, Env, Environment, Error, Operation, Recipe, Result,
    Service, Words,
};

use super::paths::{is_bare, is_system};
use super::{Plain, files, yard};
use crate::sources::{self, Item, Packing};
use crate::tree::{self, Packer, Unpacking};
use crate::{Command, HOST_IMAGE, INSTALL_FOLDER, Image, Provider, Sandbox, Site, Spec};

/// Tasks are written for GNU's tools, so Homebrew's come before the system's.
const MAC_PATH: &str = "/opt/homebrew/opt/coreutils/libexec/gnubin:\
    /opt/homebrew/opt/findutils/libexec/gnubin:/opt/homebrew/opt/gnu-sed/libexec/gnubin:\
    /opt/homebrew/opt/grep/libexec/gnubin:/opt/homebrew/bin:\
    /usr/local/opt/coreutils/libexec/gnubin:/usr/local/opt/findutils/libexec/gnubin:\
    /usr/local/opt/gnu-sed/libexec/gnubin:/usr/local/opt/grep/libexec/gnubin:";
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

impl Plain {
    pub(super) fn refusal(&self, what: impl std::fmt::Display) -> Error {
        Error::new(format!("the `{}` provider cannot give {what}", self.name()))
            .hint("run this task on Linux, with the `native`, `docker` or `podman` provider")
    }

    /// The base image is left to the build, because an alias may yet stand in for it.
    pub(super) fn check_environment(&self, environment: &Environment) -> Result<()> {
        let Service { entrypoint, command, user, volumes, .. } = &environment.service;
        let workdir = environment.workdir.as_deref().unwrap_or("/");
        let lacks = [
            (!environment.sidecars.is_empty(), "sidecars"),
            (
                entrypoint.iter().chain(command).any(|it| !it.is_empty()),
                "an entrypoint or a command",
            ),
            (user.is_some(), "another user"),
            (!volumes.is_empty(), "volumes"),
            (is_system(workdir.as_ref()), "a working directory among the system's folders"),
        ];
        match lacks.into_iter().find(|it| it.0) {
            Some((_, what)) => Err(self.refusal(what)),
            None => self.check_steps(&environment.image),
        }
    }

    fn check_steps(&self, recipe: &Recipe) -> Result<()> {
        if let Some(foreign) = &recipe.foreign {
            return Err(self.refusal(format_args!("this image ({})", foreign.why)));
        }
        for step in &recipe.steps {
            let what = match &step.operation {
                Operation::Env(_) | Operation::Arg { .. } | Operation::Workdir(_) => continue,
                Operation::NextStage
                | Operation::Shell(_)
                | Operation::Command(_)
                | Operation::Health(None) => continue,
                Operation::Copy(it) if it.adds => "an ADD step",
                Operation::Copy(it) if it.from.is_some() => "COPY --from",
                Operation::Copy(it) if it.owner.is_some() => "COPY --chown",
                Operation::Copy(it) if it.mode.is_some() => "COPY --chmod",
                Operation::Copy(it) if !it.texts.is_empty() => "COPY of a heredoc",
                Operation::Copy(_) => continue,
                Operation::Lay { .. } | Operation::Volume(_) => "volumes",
                Operation::Entrypoint(_) => "an ENTRYPOINT",
                Operation::Health(Some(_)) => "a HEALTHCHECK",
                Operation::Run { .. } => "a RUN step",
                Operation::User(_) => "a USER step",
            };
            return Err(self.refusal(what).at(&step.place, None));
        }
        Ok(())
    }

    pub(super) fn build_image(&self, recipe: &Recipe, site: &dyn Site) -> Result<Image> {
        if recipe.from != HOST_IMAGE {
            let name = &recipe.from;
            return Err(self.refusal(format_args!("the image `{name}`, only `{HOST_IMAGE}`")).hint(format!(
                "if this machine's own programs will do, pass `--image-alias {name}={HOST_IMAGE}`"
            )));
        }
        let search = [if cfg!(target_os = "macos") { MAC_PATH } else { "" }, PATH].concat();
        let env = [("PATH".to_owned(), search)].into();
        let host = Image { on_host: true, env, workdir: "/".into(), ..Image::default() };
        let key = Digest::of_value(&(env!("CARGO_PKG_VERSION"), &host, recipe.digest()));
        let image = Image { layers: vec![key], ..host };
        if let [step] = &recipe.steps[..]
            && let Operation::Run { command: CommandLine::Exec(argv), .. } = &step.operation
            && argv.iter().any(|it| it.starts_with(&format!("PREFIX={INSTALL_FOLDER} ")))
        {
            return self.once(key, |folder| self.install(argv, folder, site, image));
        }
        self.check_steps(recipe)?;
        self.once(key, |folder| {
            let mut build = Build {
                provider: self,
                site,
                recipe,
                folder,
                image,
                arguments: Env::new(),
                words: Words::default(),
            };
            for step in &recipe.steps {
                build.apply(&step.operation).map_err(|error| error.at(&step.place, None))?;
            }
            Ok(build.image)
        })
    }

    /// An agent's program is installed where it will be run, since many remember that path.
    fn install(
        &self,
        argv: &[String],
        folder: &Path,
        site: &dyn Site,
        image: Image,
    ) -> Result<Image> {
        if !is_bare(folder) {
            return Err(Error::new(format!(
                "{} has a space or a special character",
                self.images.display()
            ))
            .hint("set TRIALRUN_CACHE to a plainer path"));
        }
        site.announce("installing");
        let mut trial =
            self.lay_out(&Spec::on(Image { layers: Vec::new(), ..image.clone() }), site.blobs())?;
        trial.agent.paths.put(INSTALL_FOLDER, folder.into());
        trial.agent.profile.iter_mut().for_each(|it| it.writable.push(folder.into()));
        let (mut env, _connection) = site.connect(trial.listen()?, None)?;
        env.extend(image.env.clone().into_iter().chain(self.network_env()));
        let exit = trial.run(&Command::new(argv, &env, "/"), &mut || site.go_on())?;
        if exit.code == 0 {
            return Ok(image);
        }
        let tail = exit.output.last_lines();
        Err(Error::new(format!("`{}` exited with {}{tail}", argv[0], exit.code).trim_end()))
    }

    pub(super) fn folder_of(&self, image: &Image) -> Option<PathBuf> {
        Some(self.images.join(image.layers.last()?.to_string()))
    }

    pub(super) fn recall(&self, key: Digest) -> Option<Image> {
        let record = fs::read(self.images.join(format!("{key}.json"))).ok()?;
        let image = serde_json::from_slice(&record).ok()?;
        self.folder_of(&image)?.is_dir().then_some(image)
    }

    /// One caller makes the folder while others wait. It counts once its record is written.
    fn once(&self, key: Digest, make: impl FnOnce(&Path) -> Result<Image>) -> Result<Image> {
        let (folder, action) =
            (self.images.join(key.to_string()), "cannot write to the image cache");
        let lock = File::create(folder.with_extension("lock")).context(action)?;
        lock.lock().context(action)?;
        if let Some(image) = self.recall(key) {
            return Ok(image);
        }
        for stale in [folder.with_extension("json"), folder.clone()] {
            yard::remove(&stale).context(action)?;
        }
        fs::create_dir(&folder).context(action)?;
        let image = make(&folder)?;
        let record = serde_json::to_vec(&image).context(action)?;
        for name in [image.digest(), key] {
            fs::write(self.images.join(format!("{name}.json")), &record).context(action)?;
        }
        Ok(image)
    }
}

struct Build<'a> {
    provider: &'a Plain,
    site: &'a dyn Site,
    recipe: &'a Recipe,
    folder: &'a Path,
    image: Image,
    arguments: Env,
    words: Words,
}

impl Build<'_> {
    fn apply(&mut self, operation: &Operation) -> Result<()> {
        match operation {
            Operation::Env(pairs) => {
                let pairs = pairs.iter().map(|(name, it)| Ok((self.word(name)?, self.word(it)?)));
                self.image.env.extend(pairs.collect::<Result<Vec<_>>>()?);
            }
            Operation::Arg { name, default: Some(value) } => {
                self.arguments.insert(name.clone(), self.word(value)?);
            }
            Operation::Workdir(path) => {
                let path = self.absolute(&self.word(path)?);
                self.keep_out_of_system(&path)?;
                tree::make_folders(self.top()?.as_fd(), &path).context(path.display())?;
                self.image.workdir = path.to_string_lossy().into();
            }
            Operation::Copy(Copying { sources, destination, .. }) => {
                self.copy(sources, destination)?
            }
            _ => {}
        }
        Ok(())
    }

    fn word(&self, word: &str) -> Result<String> {
        self.words
            .resolve(word, &|name| self.image.env.get(name).or(self.arguments.get(name)).cloned())
    }

    fn absolute(&self, path: &str) -> PathBuf {
        tree::resolve(&Path::new(&self.image.workdir).join(path), &mut |_| None)
    }

    fn top(&self) -> Result<File> {
        File::open(self.folder).context("cannot read the image cache")
    }

    fn keep_out_of_system(&self, path: &Path) -> Result<()> {
        match is_system(path) {
            true => Err(self.provider.refusal(format_args!("a task its own {}", path.display()))),
            false => Ok(()),
        }
    }

    fn copy(&mut self, sources: &[String], destination: &str) -> Result<()> {
        let sources = sources.iter().map(|it| self.word(it)).collect::<Result<Vec<_>>>()?;
        let (destination, blobs) = (self.word(destination)?, self.site.blobs());
        let context =
            self.recipe.context.ok_or_else(|| Error::new("COPY has no files to copy from"))?;
        let target = self.absolute(&destination);
        let how = Unpacking { rewrite: Some(Arc::new(<[u8]>::to_vec)), ..Unpacking::default() };
        let unpacked = tempfile::tempdir_in(&self.provider.images)
            .context("cannot make a temporary folder")?;
        let root = File::open(&unpacked).context("cannot copy")?.into();
        tree::unpack(AsFd::as_fd(&root), blobs.open(context)?, &how).context("cannot copy")?;
        let found = sources.iter().map(|it| sources::find(&root, it).map_err(Error::new));
        let found = found.collect::<Result<Vec<_>>>()?.concat();
        let into_folder = found.len() > 1
            || destination.ends_with('/')
            || files::find(self.folder, &target).is_some_and(|it| it.is_folder);
        let item = |it: sources::Match| {
            let name = Path::new(&it.named).file_name().filter(|_| into_folder && !it.is_folder);
            let target = name.map_or(target.clone(), |name| target.join(name));
            // A folder that is already there keeps its mode.
            let itself = !it.is_folder || files::find(self.folder, &target).is_none();
            Item { real: it.real, target: target.into(), itself }
        };
        let packing =
            Packing { items: found.into_iter().map(item).collect(), ..Packing::default() };
        let mut tar = tempfile::tempfile_in(self.folder).context("cannot make a temporary file")?;
        let packer = Packer::new(io::BufWriter::new(&mut tar), u64::MAX, false);
        sources::pack(&root, &packing, packer)
            .and_then(|()| tar.rewind())
            .context("cannot copy")?;
        let placed = tree::list_changes(&mut tar)?;
        let files =
            placed.iter().filter(|it| !matches!(it.kind, trialrun_core::ChangeKind::Folder { .. }));
        files.map(|it| &it.path).chain([&target]).try_for_each(|it| self.keep_out_of_system(it))?;
        let top = self.top()?;
        tar.rewind()
            .and_then(|()| tree::unpack(top.as_fd(), io::BufReader::new(tar), &how))
            .context("cannot copy")
    }
}
