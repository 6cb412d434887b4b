//! A dataset as one file.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use trialrun_core::{Blobs, Context, Digest, Error, Recipe, Result, Task, Timestamp, Warning};
use trialrun_sandbox::{HOST_IMAGE, Native, Options, has_own_alias, resolve_alias};
use trialrun_store::Store;

use super::{Access, Added, Dataset, Manifest, Member, Named, Use};
use crate::holdout::is_stand_in;
use crate::keep::archive::{Archive, Kind, Packer};
use crate::keep::{inspect, portable, references};
use crate::select::Unkept;

#[derive(Serialize, Deserialize)]
struct Contents {
    dataset: Manifest,
    /// OCI archives, by the names that tasks ask for.
    images: BTreeMap<String, Digest>,
}

pub struct Sharing<'a> {
    /// To carry base images along: where they are, and the aliases that lead to them.
    pub images: Option<(&'a Options, &'a BTreeMap<String, String>)>,
    /// Held-out tasks may leave the store.
    pub reveal: bool,
}

impl Dataset {
    /// The bytes depend on nothing but the manifest, the tasks and the images.
    pub fn export(&self, store: &Store, sharing: &Sharing, out: &mut dyn Write) -> Result<()> {
        let Manifest { id, tasks, .. } = &self.manifest;
        let named = |it: &Member| Named { name: it.name.clone(), digest: it.digest };
        let held_out: Vec<_> = tasks.iter().filter(|it| it.held_out).map(named).collect();
        if let Some(task) = held_out.first().filter(|_| !sharing.reveal) {
            return Err(Error::new(format!("task `{}` of {id} is held out", task.name))
                .hint("--reveal exports it all the same, and is logged"));
        }
        let (mut blobs, mut recipes) = (BTreeSet::new(), Vec::new());
        for member in tasks {
            let task = portable::get(member.record, store)?;
            base_images(&task)?;
            recipes.extend(task.environments().map(|it| it.image.clone()));
            blobs.insert(member.record);
            blobs.extend(references::of_task(&task, store)?);
        }
        // The images wait here, since an archive gives each entry's size first.
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let (yard, mut images) = (Store::create(folder.path())?, BTreeMap::new());
        if let Some((options, aliases)) = sharing.images {
            let native = Native::new(options)?;
            let here = names_here(&native)?;
            let mut bases = BTreeSet::new();
            for recipe in &recipes {
                // As in a run, the alias `*` does not stand in for a prebuilt image.
                let is_here = has_own_alias(resolve_alias(&recipe.from, aliases), &here)
                    && (has_own_alias(&recipe.from, aliases) || !aliases.contains_key("*"));
                let fallback = recipe.fallback.as_deref().filter(|_| !is_here);
                bases.extend(fallback.unwrap_or(recipe).bases());
            }
            for base in bases {
                let name = resolve_alias(base, aliases);
                let digest = yard.write(&mut |out| native.export_image(name, out));
                let digest =
                    digest.map_err(|it| it.during(format_args!("cannot export {base}")))?;
                images.insert(base.to_owned(), digest);
            }
        }
        Use::new(Access::Export, &id.to_string(), held_out).log(store)?;
        let roots: BTreeSet<_> = images.values().copied().collect();
        let contents = Contents { dataset: self.manifest.clone(), images };
        let mut packer = Packer::new(Kind::Dataset, &contents, out)?;
        packer.add(&blobs, store)?;
        packer.add(&roots, &yard)?;
        packer.finish()
    }
}

/// With their fallbacks.
fn recipes(task: &Task) -> impl Iterator<Item = &Recipe> {
    task.environments().flat_map(|it| [&it.image].into_iter().chain(it.image.fallback.as_deref()))
}

/// All that the task may need.
fn base_images(task: &Task) -> Result<Vec<String>> {
    let bases: Vec<_> = recipes(task).flat_map(Recipe::bases).map(String::from).collect();
    if bases.iter().any(|it| it.trim() == HOST_IMAGE) {
        return Err(Error::new(format!(
            "task `{}` runs on the `{HOST_IMAGE}` image, which is different on every machine",
            task.name
        ))
        .hint(
            "give it an image such as debian:bookworm-slim, and make a new version of the dataset",
        ));
    }
    Ok(bases)
}

/// As aliases, which match however a name is spelled.
fn names_here(native: &Native) -> Result<BTreeMap<String, String>> {
    Ok(native.names()?.into_iter().map(|(name, _)| (name, String::new())).collect())
}

/// A dataset's archive that has passed every check. Nothing of it is kept yet.
pub struct Incoming {
    archive: Archive,
    contents: Contents,
}

impl Incoming {
    pub fn read(path: &Path) -> Result<Self> {
        let (archive, contents) = Archive::read(path, Kind::Dataset)?;
        let incoming = Self { archive, contents };
        incoming.check().map_err(|error| error.at(path.display(), None))?;
        Ok(incoming)
    }

    fn check(&self) -> Result<()> {
        let Contents { dataset, images } = &self.contents;
        if dataset.tasks.is_empty() || !dataset.tasks.is_sorted_by(|a, b| a.name < b.name) {
            return Err(Error::new("its list of tasks is empty, out of order or names one twice"));
        }
        let mut bases = BTreeSet::new();
        for member in &dataset.tasks {
            let task = inspect::task(&self.archive, member.record, &member.name)?;
            let own = Member::of(&task, &Unkept)?;
            let held_out = own.held_out || member.held_out || dataset.about.held_out;
            if (Member { held_out, ..own }) != *member || is_stand_in(&task) {
                return Err(Error::new(format!(
                    "task `{}` does not match its digests",
                    member.name
                )));
            }
            bases.extend(base_images(&task)?);
        }
        images.iter().try_for_each(|(name, digest)| match bases.contains(name) {
            true => self.archive.open(*digest).map(drop),
            false => Err(Error::new(format!("it holds the image {name}, which no task uses"))),
        })
    }

    /// Also gives the names of the images that it brought. An image that is here already stays.
    pub fn add(
        self,
        store_folder: &Path,
        options: impl FnOnce() -> Result<Options>,
    ) -> Result<(Added, Vec<String>)> {
        let Contents { dataset: manifest, images } = &self.contents;
        if Store::exists(store_folder) {
            let known = Dataset::find(&Store::open(store_folder)?, &manifest.id)?;
            known.iter().try_for_each(|it| it.must_be(manifest))?;
        }
        let native = (!images.is_empty()).then(|| Native::new(&options()?)).transpose()?;
        let (mut brought, mut warnings) = (Vec::new(), Vec::new());
        let mut add = || {
            native.iter().try_for_each(|it| self.add_images(it, &mut brought, &mut warnings))?;
            let store = Store::create(store_folder)?;
            self.archive.copy_to(&store, |digest| !images.values().any(|it| *it == digest))?;
            let (manifest, created) = (manifest.clone(), Timestamp::now());
            let dataset = Dataset { manifest, created, imported: true, origins: BTreeMap::new() };
            dataset.add(&store)
        };
        match add() {
            Ok(added) => Ok((Added { warnings, ..added }, brought)),
            Err(error) => {
                for (native, name) in native.iter().cycle().zip(&brought) {
                    let _ = native.remove(name);
                }
                Err(error)
            }
        }
    }

    fn add_images(
        &self,
        native: &Native,
        brought: &mut Vec<String>,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        for (name, digest) in &self.contents.images {
            if has_own_alias(name, &names_here(native)?) {
                warnings.push(
                    Error::new(format!(
                        "there is already an image {name}, so the archive's is not used"
                    ))
                    .hint(format!(
                        "to use it, run `trialrun image remove {name}` and import again"
                    )),
                );
                continue;
            }
            let (mut image, action) = (self.archive.open(*digest)?, "cannot unpack an image");
            let mut file = BufWriter::new(NamedTempFile::new().context(action)?);
            io::copy(&mut image, &mut file).and_then(|_| file.flush()).context(action)?;
            native.import(file.get_ref().path(), name)?;
            brought.push(name.clone());
        }
        Ok(())
    }
}
