//! A Dockerfile has one context, and no step that replaces a folder.

use std::io::{self, Write};
use std::path::Path;

use tar::{Archive, Builder};
use trialrun_core::{
    Blobs, CONTENT, CommandLine, Context, Digest, Operation, Recipe, Result, RunMount, Step, is_url,
};
use trialrun_plumbing::quoted;

use super::output::Output;
use crate::dockerfile::literal_word;

/// Where the recipe's own context goes, once others join it.
const OWN: &str = "files";

pub fn is_laid(step: &Step) -> bool {
    matches!(step.operation, Operation::Lay { .. })
}

/// The same image from steps that a Dockerfile has, with `tests` at `/tests`.
pub fn unlay(recipe: &Recipe, tests: Option<Digest>, output: &mut Output) -> Result<Recipe> {
    let mut recipe = recipe.clone();
    let step = |operation| Step { place: String::new(), operation };
    if !recipe.all_steps().any(is_laid) && (tests.is_none() || recipe.context.is_none()) {
        recipe.context = tests.or(recipe.context);
        recipe.steps.extend(tests.map(|_| step(Operation::copy(".", "/tests/"))));
        return Ok(recipe);
    }
    let mut folders = Vec::from_iter(recipe.context.map(|it| (OWN.to_owned(), it)));
    for steps in recipe.stages.iter_mut().map(|it| &mut it.steps).chain([&mut recipe.steps]) {
        for Step { mut operation, .. } in std::mem::take(steps) {
            let Operation::Lay { files, at } = &operation else {
                read_own_folder(&mut operation);
                steps.push(step(operation));
                continue;
            };
            let (script, is_copied) = clearing(*files, at, output.blobs)?;
            let argv = vec!["sh".into(), "-c".into(), script];
            steps.push(step(Operation::run(CommandLine::Exec(argv))));
            output
                .notes
                .insert("its Dockerfile replaces folders, which takes root in the image".into());
            if is_copied {
                let folder = format!("laid-{}", folders.len() + 1);
                steps
                    .push(step(Operation::copy(&format!("{folder}/{CONTENT}"), &literal_word(at))));
                folders.push((folder, *files));
            }
        }
    }
    recipe.steps.extend(tests.map(|_| step(Operation::copy("tests", "/tests/"))));
    folders.extend(tests.map(|it| ("tests".into(), it)));
    recipe.context = (!folders.is_empty()).then(|| gather(&folders, output.blobs)).transpose()?;
    Ok(recipe)
}

fn read_own_folder(operation: &mut Operation) {
    let sources: Vec<_> = match operation {
        Operation::Copy(it) if it.from.is_none() => it.sources.iter_mut().collect(),
        Operation::Run { mounts, .. } => {
            Vec::from_iter(mounts.iter_mut().filter_map(|it| match it {
                RunMount::Bind { from: None, source, .. } => Some(source),
                _ => None,
            }))
        }
        _ => Vec::new(),
    };
    sources.into_iter().filter(|it| !is_url(it)).for_each(|it| *it = format!("{OWN}/{it}"));
}

/// A script that makes way for what is laid, and whether anything is then left to copy.
fn clearing(files: Digest, at: &str, blobs: &dyn Blobs) -> Result<(String, bool)> {
    let (mut archive, at) = (Archive::new(blobs.open(files)?), quoted(at));
    let mut read = || -> io::Result<_> {
        let mut entries = archive.entries()?;
        let top = entries.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let (kind, mode) = (top.header().entry_type(), top.header().mode()? & 0o777);
        Ok(match top.link_name()?.map(|it| quoted(&it.to_string_lossy())) {
            Some(target) => {
                (format!(" && mkdir -p \"$(dirname {at})\" && ln -s {target} {at}"), false)
            }
            None if kind.is_dir() => {
                (format!(" && mkdir -p -m {mode:o} {at}"), entries.next().is_some())
            }
            None => (String::new(), true),
        })
    };
    let (making, is_copied) = read().context("cannot read a stored folder")?;
    Ok((format!("rm -rf {at}{making}"), is_copied))
}

/// One archive, with each of these in a folder of its name.
fn gather(folders: &[(String, Digest)], blobs: &dyn Blobs) -> Result<Digest> {
    blobs.write(&mut |out| {
        let mut all = Builder::new(out);
        for (folder, files) in folders {
            append(&mut all, folder.as_ref(), Archive::new(blobs.open(*files)?))
                .context("cannot read a stored folder")?;
        }
        all.finish().context("cannot store a folder")
    })
}

fn append(
    all: &mut Builder<impl Write>,
    folder: &Path,
    mut one: Archive<impl io::Read>,
) -> io::Result<()> {
    for entry in one.entries()? {
        let entry = entry?;
        let (mut header, path) = (entry.header().clone(), folder.join(entry.path()?));
        match entry.link_name()?.map(|it| it.into_owned()) {
            Some(target) => all.append_link(&mut header, path, target)?,
            None => all.append_data(&mut header, path, entry)?,
        }
    }
    Ok(())
}
