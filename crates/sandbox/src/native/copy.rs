//! A Dockerfile's `COPY`: which files of the context go where.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use trialrun_core::{Context, Error, Result};

use super::stub::name;
use crate::tree;

pub struct Copying {
    /// Each as it is named, and where that leads in the context.
    sources: Vec<(PathBuf, PathBuf)>,
    destination: PathBuf,
    /// A file goes into the destination, instead of taking its name.
    pub into_folder: bool,
    /// The destination is not there yet, so a source folder lends it its own mode.
    pub makes_folder: bool,
}

impl Copying {
    /// A link that is named is followed. One inside a copied folder stays a link.
    pub fn new(patterns: &[String], context: impl Read, destination: PathBuf) -> Result<Self> {
        let mut paths = BTreeMap::from([(PathBuf::from("/"), None)]);
        each_entry(context, |path, entry| {
            paths.insert(path, entry.link_name()?.map(PathBuf::from));
            Ok(())
        })?;
        let mut sources = Vec::new();
        for pattern in patterns {
            let given = tree::resolve(pattern.as_ref(), &mut |_| None);
            let mut named = vec![given.clone()];
            if pattern.contains(['*', '?', '[']) {
                // Docker knows no alternatives.
                let text = given.to_string_lossy().replace('{', "[{]").replace('}', "[}]");
                let glob = GlobBuilder::new(&text).literal_separator(true).build();
                let glob = glob.context("cannot read COPY's source")?.compile_matcher();
                named = paths
                    .keys()
                    .filter(|it| it.parent().is_some() && glob.is_match(it))
                    .cloned()
                    .collect();
            }
            for path in named {
                let real = tree::resolve(&path, &mut |step| paths.get(step)?.clone());
                if !paths.contains_key(&real) {
                    return Err(Error::new(format!("COPY finds no `{}`", name(&path).display()))
                        .hint("sources are relative to the Dockerfile's folder, less what .dockerignore names"));
                }
                sources.push((path, real));
            }
        }
        Ok(Self { into_folder: sources.len() > 1, sources, destination, makes_folder: true })
    }

    /// Writes the chosen entries of the context under their new names. Gives those that are files.
    pub fn write(&self, context: impl Read, out: impl Write) -> Result<Vec<PathBuf>> {
        let (mut builder, mut files) = (tar::Builder::new(out), Vec::new());
        each_entry(context, |path, entry| {
            let (mut header, link) =
                (entry.header().clone(), entry.link_name()?.map(PathBuf::from));
            let is_folder = header.entry_type().is_dir();
            let targets =
                self.sources.iter().filter_map(|source| self.target(source, &path, is_folder));
            let (targets, mut shared) = (Vec::from_iter(targets), Vec::new());
            if targets.len() > 1 {
                entry.read_to_end(&mut shared)?;
            }
            for target in targets {
                match &link {
                    Some(link) => builder.append_link(&mut header, name(&target), link)?,
                    None => builder.append_data(
                        &mut header,
                        name(&target),
                        shared.chain(&mut *entry),
                    )?,
                }
                files.extend((!is_folder && link.is_none()).then_some(target));
            }
            Ok(())
        })?;
        builder.finish().map(|()| files).context("cannot copy")
    }

    fn target(
        &self,
        (named, real): &(PathBuf, PathBuf),
        path: &Path,
        is_folder: bool,
    ) -> Option<PathBuf> {
        match path.strip_prefix(real).ok()? {
            // Of a folder, only the contents are copied.
            rest if path != real => Some(self.destination.join(rest)),
            _ if is_folder => (self.makes_folder && self.destination.parent().is_some())
                .then(|| self.destination.clone()),
            _ if self.into_folder || self.destination.parent().is_none() => {
                Some(self.destination.join(named.file_name()?))
            }
            _ => Some(self.destination.clone()),
        }
    }
}

fn each_entry<R: Read>(
    context: R,
    mut take: impl FnMut(PathBuf, &mut tar::Entry<R>) -> io::Result<()>,
) -> Result<()> {
    let visit = |entry: io::Result<tar::Entry<R>>| {
        let mut entry = entry?;
        take(Path::new("/").join(entry.path()?).components().collect(), &mut entry)
    };
    tar::Archive::new(context)
        .entries()
        .and_then(|mut it| it.try_for_each(visit))
        .context("cannot copy")
}
