//! Builds an image from a recipe, one cached step at a time.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use trialrun_core::{
    CommandLine, Digest, Env, Error, Operation, Recipe, Result, SCRATCH, Step, Words,
    resolve_number,
};

use super::Native;
use super::client::Client;
use super::source::Files;
use super::step::{BuildStep, Mount};
use crate::{Image, Site, Spec, tree};

pub fn build(native: &Native, recipe: &Recipe, site: &dyn Site) -> Result<Image> {
    match &recipe.foreign {
        Some(foreign) => Err(foreign.why.clone()),
        None => build_on(native, base(native, &recipe.from, site)?, recipe, site),
    }
}

/// Applies the recipe's steps to `image`, which stands for its `from`.
pub fn build_on(native: &Native, image: Image, recipe: &Recipe, site: &dyn Site) -> Result<Image> {
    if recipe.steps.is_empty() {
        return Ok(image);
    }
    let bases = recipe.stages.iter().map(|it| base(native, &it.from, site));
    let bases = bases.collect::<Result<Vec<_>>>()?;
    let secrets: BTreeMap<_, _> =
        recipe.secrets().map(|it| (it, site.secret(it).is_some())).collect();
    let key = Digest::of_value(&(&image, &bases, recipe.digest(), secrets));
    native.cached(key, &watcher(site), || {
        let (context, stages) = (OnceCell::new(), Vec::new());
        let mut build = Build { native, site, recipe, context, stages, words: Words::default() };
        for (stage, base) in recipe.stages.iter().zip(bases) {
            build.stages.push(build.stage(base, &stage.steps)?);
        }
        build.stage(image, &recipe.steps)
    })
}

fn base(native: &Native, name: &str, site: &dyn Site) -> Result<Image> {
    if name == SCRATCH { Ok(Image::bare(Vec::new())) } else { native.base(name, site) }
}

pub fn watcher(site: &dyn Site) -> impl Fn(Option<&str>) -> bool {
    |news| {
        news.inspect(|it| site.announce(it));
        site.go_on()
    }
}

/// What all stages share.
pub struct Build<'a> {
    pub native: &'a Native,
    pub site: &'a dyn Site,
    recipe: &'a Recipe,
    /// Unpacked when a step first reads it.
    context: OnceCell<Result<Files>>,
    stages: Vec<Image>,
    words: Words,
}

impl Build<'_> {
    fn stage(&self, image: Image, steps: &[Step]) -> Result<Image> {
        if let Some(step) = steps.first().filter(|_| image.has_triggers) {
            return Err(Error::new("the base image has ONBUILD steps, which are not run")
                .at(&step.place, None)
                .hint("build it with `docker build`, and name the result as docker_image"));
        }
        let mut stage = Stage { build: self, variables: image.env.clone(), image };
        for step in steps {
            stage.apply(&step.operation).map_err(|error| error.at(&step.place, None))?;
        }
        Ok(stage.image)
    }

    /// Lends the files of a stage, or else of the context.
    pub fn read<T>(
        &self,
        stage: Option<usize>,
        look: impl FnOnce(&Files) -> Result<T>,
    ) -> Result<T> {
        let lacking = || Error::new("the recipe lacks the files that this step reads");
        if let Some(stage) = stage {
            return look(&Files::of_image(
                self.native,
                self.stages.get(stage).ok_or_else(lacking)?,
            )?);
        }
        let unpack = || self.unpack(self.recipe.context.ok_or_else(lacking)?);
        look(self.context.get_or_init(unpack).as_ref().map_err(Clone::clone)?)
    }

    pub fn unpack(&self, blob: Digest) -> Result<Files> {
        Files::of_archive(self.native, &mut self.site.blobs().open(blob)?)
    }
}

/// An image in the making.
pub struct Stage<'a> {
    pub build: &'a Build<'a>,
    pub image: Image,
    /// Those of `ENV` and of `ARG`. As in BuildKit, within a stage the later of the two counts.
    pub variables: Env,
}

impl Stage<'_> {
    fn apply(&mut self, operation: &Operation) -> Result<()> {
        match operation {
            Operation::Env(pairs) => {
                let pairs =
                    pairs.iter().map(|(name, value)| Ok((self.word(name)?, self.word(value)?)));
                let pairs = pairs.collect::<Result<Vec<_>>>()?;
                self.variables.extend(pairs.clone());
                self.image.env.extend(pairs);
            }
            Operation::Arg { name, default: Some(value) } => {
                self.variables.insert(name.clone(), self.word(value)?);
            }
            Operation::Arg { default: None, .. } => {}
            Operation::User(user) => self.image.user = Some(self.word(user)?),
            Operation::Workdir(path) => {
                self.image.workdir = self.path(path)?.to_string_lossy().into();
                // Starting the sandbox makes the folder.
                self.image = self.layer(&"workdir", |key| self.start(key, Vec::new())?.commit())?;
            }
            Operation::NextStage => self.variables.extend(self.image.env.clone()),
            Operation::Shell(argv) => self.image.shell = argv.clone(),
            Operation::Entrypoint(line) => self.image.entrypoint = self.argv(line),
            Operation::Command(line) => self.image.command = self.argv(line),
            Operation::Health(health) => self.image.health = health.clone(),
            Operation::Volume(paths) => self.image = self.make_volumes(paths)?,
            Operation::Copy(copying) => self.image = self.copy(copying)?,
            Operation::Lay { files, at } => self.image = self.lay(*files, at.as_ref())?,
            Operation::Run { command, mounts, offline } => {
                self.image = self.run(command, mounts, *offline)?;
            }
        }
        Ok(())
    }

    pub fn word(&self, word: &str) -> Result<String> {
        self.build.words.resolve(word, &|name| self.variables.get(name).cloned())
    }

    pub fn number(&self, word: &str, radix: u32) -> Result<u32> {
        resolve_number(word, radix, &|name| self.variables.get(name).cloned())
    }

    /// The absolute path that a word names.
    pub fn path(&self, word: &str) -> Result<PathBuf> {
        Ok(tree::resolve(&Path::new(&self.image.workdir).join(self.word(word)?), &mut |_| None))
    }

    pub fn argv(&self, line: &CommandLine) -> Vec<String> {
        match line {
            CommandLine::Exec(argv) => argv.clone(),
            CommandLine::Shell(text) => self.image.through_shell(text),
        }
    }

    /// The image with the layer that `make` gives. `inputs` must cover all else that it depends on.
    pub fn layer(
        &self,
        inputs: &impl Serialize,
        make: impl FnOnce(Digest) -> Result<Digest>,
    ) -> Result<Image> {
        // What only matters once the image runs spoils no step's cache.
        let (entrypoint, command, health) = Default::default();
        let below = Image { entrypoint, command, health, ..self.image.clone() };
        let key = Digest::of_value(&(&below, inputs));
        let made = self.build.native.cached(key, &watcher(self.build.site), || {
            Ok(Image { layers: [&below.layers[..], &[make(key)?]].concat(), ..below.clone() })
        })?;
        Ok(Image { layers: made.layers, ..self.image.clone() })
    }

    /// Each mount comes with the archive that fills it, if one does.
    pub fn start(&self, key: Digest, mounts: Vec<(Mount, Option<Filling>)>) -> Result<Client> {
        let (mounts, streams): (_, Vec<_>) = mounts.into_iter().unzip();
        let step = BuildStep { key, mounts, streams: streams.into_iter().flatten().collect() };
        let spec = Spec::on(self.image.clone());
        Client::start(self.build.native, &spec, self.build.site.blobs(), Some(step))
    }
}

pub type Filling = Box<dyn std::io::Read + Send>;
