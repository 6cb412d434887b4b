//! Builds an image from a recipe, one cached step at a time.

use std::io;
use std::path::{Path, PathBuf};

use trialrun_core::{Context, Digest, Env, Error, Hasher, Operation, Recipe, Result, resolve_word};

use super::Native;
use super::client::Client;
use super::copy::Copying;
use crate::{Command, Image, Provider, Sandbox, Site, Spec, tree};

/// How much of a failed step's output goes into its error.
const LINES_SHOWN: usize = 15;

pub fn build(native: &Native, recipe: &Recipe, site: &dyn Site) -> Result<Image> {
    let image = native.base(&recipe.from, site)?;
    if recipe.steps.is_empty() {
        return Ok(image);
    }
    native.cached(Digest::of_value(&(image.digest(), recipe.digest())), &watcher(site), || {
        let mut build =
            Build { native, site, context: recipe.context, image, arguments: Env::new() };
        for step in &recipe.steps {
            build.apply(&step.operation).map_err(|error| error.at(&step.place, None))?;
        }
        Ok(build.image)
    })
}

fn watcher(site: &dyn Site) -> impl Fn(Option<&str>) -> bool {
    |news| {
        news.inspect(|it| site.announce(it));
        site.go_on()
    }
}

struct Build<'a> {
    native: &'a Native,
    site: &'a dyn Site,
    context: Option<Digest>,
    image: Image,
    arguments: Env,
}

impl Build<'_> {
    fn apply(&mut self, operation: &Operation) -> Result<()> {
        match operation {
            Operation::Env(pairs) => {
                let pairs =
                    pairs.iter().map(|(name, value)| Ok((self.word(name)?, self.word(value)?)));
                let pairs = pairs.collect::<Result<Vec<_>>>()?;
                self.image.env.extend(pairs);
            }
            Operation::Arg { name, default: Some(value) } => {
                self.arguments.insert(name.clone(), self.word(value)?);
            }
            Operation::Arg { default: None, .. } => {}
            Operation::User(user) => self.image.user = Some(self.word(user)?),
            Operation::Workdir(path) => {
                self.image.workdir = self.absolute(&self.word(path)?).to_string_lossy().into();
                // Starting the sandbox makes the folder.
                self.layer(&"workdir", |_| Ok(()))?;
            }
            Operation::Run(argv) => self.run(argv)?,
            Operation::Copy { sources, destination } => self.copy(sources, destination)?,
        }
        Ok(())
    }

    fn word(&self, word: &str) -> Result<String> {
        resolve_word(word, &|name| self.image.env.get(name).or(self.arguments.get(name)).cloned())
    }

    fn absolute(&self, path: &str) -> PathBuf {
        tree::resolve(&Path::new(&self.image.workdir).join(path), &mut |_| None)
    }

    /// Adds what `change` does in a sandbox as a layer. `key` must cover all that it depends on.
    fn layer(
        &mut self,
        key: &impl serde::Serialize,
        change: impl FnOnce(&mut Client) -> Result<()>,
    ) -> Result<()> {
        let key = Digest::of_value(&(&self.image, key));
        self.image = self.native.cached(key, &watcher(self.site), || {
            let mut image = self.image.clone();
            let step = super::step::BuildStep { key, mounts: Vec::new(), streams: Vec::new() };
            let mut sandbox = Client::start(
                self.native,
                &Spec::on(image.clone()),
                self.site.blobs(),
                Some(step),
            )?;
            change(&mut sandbox)?;
            image.layers.push(sandbox.commit()?);
            Ok(image)
        })?;
        Ok(())
    }

    fn run(&mut self, argv: &[String]) -> Result<()> {
        let (native, site, image) = (self.native, self.site, self.image.clone());
        let arguments = self.arguments.clone();
        let shown =
            argv.strip_prefix(&["/bin/sh".to_owned(), "-c".to_owned()]).unwrap_or(argv).join(" ");
        self.layer(&(argv, &arguments), |sandbox| {
            site.announce(&format!("RUN {shown}"));
            let (mut env, _connection) = site.connect(sandbox.listen()?)?;
            env.extend(arguments.clone().into_iter().chain(image.env).chain(native.network_env()));
            let command = Command { user: image.user, ..Command::new(argv, &env, &image.workdir) };
            let exit = sandbox.run(&command, &mut || site.go_on())?;
            if exit.code == 0 {
                return Ok(());
            }
            let output = exit.output.text();
            let lines: Vec<_> = output.lines().collect();
            let tail = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
            let how = if exit.stopped {
                "ran out of time".into()
            } else {
                format!("exited with {}", exit.code)
            };
            let error = Error::new(format!("`{shown:.200}` {how}\n{tail}").trim_end());
            Err(match native.single_user() {
                _ if image.on_host => error.hint(
                    "the `host` image has no package manager of its own; import a real image",
                ),
                Some(why) => error.hint(format!("the sandbox has no user but root, because {why}")),
                None => error,
            })
        })
    }

    fn copy(&mut self, sources: &[String], destination: &str) -> Result<()> {
        let sources = sources.iter().map(|it| self.word(it)).collect::<Result<Vec<_>>>()?;
        let destination = self.word(destination)?;
        let context = self.context.ok_or_else(|| Error::new("COPY has no files to copy from"))?;
        let (blobs, target) = (self.site.blobs(), self.absolute(&destination));
        let mut copying = Copying::new(&sources, blobs.open(context)?, target.clone())?;
        copying.into_folder |=
            destination.ends_with('/') || destination.ends_with("/.") || destination == ".";
        let mut files = Hasher::new();
        copying.write(blobs.open(context)?, &mut files)?;
        self.layer(&(Digest::from(&files), &target), |sandbox| {
            let found = sandbox.in_image(std::slice::from_ref(&target))?.pop().flatten();
            copying.makes_folder = found.is_none();
            copying.into_folder |= found.is_some_and(|it| it.is_folder);
            let mut tar = tempfile::tempfile().context("cannot make a temporary file")?;
            let placed = copying.write(blobs.open(context)?, &mut tar)?;
            if let Some(folder) =
                sandbox.in_image(&placed)?.into_iter().flatten().find(|it| it.is_folder)
            {
                return Err(Error::new(format!(
                    "COPY would put a file in place of the folder {}",
                    folder.path.display()
                )));
            }
            io::Seek::rewind(&mut tar).context("cannot read a temporary file")?;
            sandbox.import(&mut tar, &[])
        })
    }
}
