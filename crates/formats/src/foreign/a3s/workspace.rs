//! The work image, with the start files in the workspace.

use std::io;
use std::path::Path;

use tar::{Builder, EntryType};
use trialrun_core::{
    CONTENT, CommandLine, Context, Copying, Digest, Operation, Recipe, Result, Stage,
};
use trialrun_plumbing::tar_header;

use super::acl::Node;
use super::{Bundle, WORKSPACE, steps};
use crate::dockerfile::literal_word;
use crate::folder::{Folder, Kind};
use crate::pack::chosen::Choice;
use crate::pack::{Contents, Part};

const PUBLIC: &str = "public/workspace";
const SEED: &str = "/.a3s-seed";

/// Last on the `PATH`, for images such as Alpine that have no bash to start an agent with.
const SPARE: &str = "/.a3s-bin";
const BASH: &str = "#!/bin/sh\nexec /bin/sh \"$@\"\n";

impl Bundle<'_> {
    pub fn work_image(&self, root: &Node, work: &Node, workspace: &str) -> Result<Recipe> {
        let named = work.need("image")?.only("ref platform")?.need("ref")?;
        let mut recipe = Recipe::named(named.word()?);
        let seed = root.get("workspace").map(|it| it.only("oci")?.need("oci")).transpose()?;
        let seed = seed.map(|it| it.only("ref source_path platform")).transpose()?;
        let (filling, link) = match seed {
            _ if self.folder.has(PUBLIC)? => {
                (Operation::Lay { files: self.start_files()?, at: SEED.into() }, None)
            }
            Some(seed) => {
                let (image, path) =
                    (seed.need("ref")?.word()?, seed.need("source_path")?.absolute()?);
                let is_apart = path != "/" && !Path::new(&path).starts_with(workspace);
                recipe.stages.push(Stage { from: image.into(), steps: Vec::new() });
                // Prompts name that path, and work done there would else be lost.
                (copy(0, &path, SEED), (image == recipe.from && is_apart).then_some(path))
            }
            None => {
                let error = root.error("the task has no start files");
                return Err(error.hint("add the folder public/workspace, or a `workspace` block"));
            }
        };
        // In a stage of its own, so that the image keeps its user.
        let open_to_all = ["chmod", "-R", "a+rwX", SEED].map(String::from).into();
        let opening =
            [Operation::User("0".into()), filling, Operation::run(CommandLine::Exec(open_to_all))];
        recipe.stages.push(Stage { from: recipe.from.clone(), steps: steps(named, opening) });

        let mut operations = vec![
            Operation::Lay { files: self.lone_entry(None)?, at: workspace.into() },
            copy(recipe.stages.len() - 1, SEED, workspace),
            script(SPARE, "bash", BASH),
            Operation::Env(vec![("PATH".into(), format!("$PATH:{SPARE}"))]),
        ];
        let is_taken = link.iter().any(|it| Path::new(it).starts_with(WORKSPACE));
        let usual = (workspace != WORKSPACE && !is_taken).then(|| WORKSPACE.into());
        for at in link.into_iter().chain(usual) {
            operations.push(Operation::Lay { files: self.lone_entry(Some(workspace))?, at });
        }
        recipe.steps = steps(named, operations);
        Ok(recipe)
    }

    /// Read from `public/`, so that no link reaches what is private.
    fn start_files(&self) -> Result<Digest> {
        if self.folder.find(PUBLIC)?.is_some_and(|it| it.0 != Path::new(PUBLIC)) {
            return Err(self
                .folder
                .error(PUBLIC, "this is a link")
                .hint("replace it with a folder"));
        }
        self.layable(&self.folder.shown("public"), "workspace", Part::Environment)
    }

    /// The folder `path` of `root`, packed to be laid in an image.
    pub fn layable(&self, root: &Path, path: &str, part: Part) -> Result<Digest> {
        let folder = Folder::on_disk(root)?;
        let Some((real, Kind::Folder)) = folder.find(path)? else {
            return Err(folder.error(path, "this is not a folder").hint("replace it with one"));
        };
        Contents::chosen(&folder, part, (&real, CONTENT), &|_, _| Choice::Take, self.report)?
            .pack(self.blobs)
    }

    /// An archive of a link, or else of an empty folder that anyone may write in.
    pub fn lone_entry(&self, link: Option<&str>) -> Result<Digest> {
        let kind = link.map_or(EntryType::Directory, |_| EntryType::Symlink);
        let (mut archive, mut header) =
            (Builder::new(Vec::new()), tar_header::of_root(kind, 0o777, 0));
        let added = match link {
            Some(target) => archive.append_link(&mut header, CONTENT, target),
            None => archive.append_data(&mut header, CONTENT, io::empty()),
        };
        self.blobs.put(&added.and_then(|()| archive.into_inner()).context("cannot pack a folder")?)
    }
}

fn copy(stage: usize, source: &str, destination: &str) -> Operation {
    let (sources, destination) = (vec![literal_word(source)], format!("{destination}/"));
    Operation::Copy(Copying { sources, destination, from: Some(stage), ..Copying::default() })
}

pub fn script(folder: &str, name: &str, text: &str) -> Operation {
    let (texts, destination) =
        (vec![(name.into(), literal_word(text))], format!("{folder}/{name}"));
    Operation::Copy(Copying { texts, destination, mode: Some("755".into()), ..Copying::default() })
}
