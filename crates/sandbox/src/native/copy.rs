//! A Dockerfile's `COPY`: which files of the context go where.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use trialrun_core::{Context, Error, Result};

use super::stub::name;
use crate::tree;

pub struct Copying {
    sources: Vec<(String, GlobMatcher)>,
    destination: PathBuf,
    /// A file goes into the destination, instead of taking its name.
    pub into_folder: bool,
}

impl Copying {
    pub fn new(sources: &[String], destination: PathBuf, into_folder: bool) -> Result<Self> {
        let source = |source: &String| {
            let path = tree::resolve(source.as_ref(), &mut |_| None);
            let glob = GlobBuilder::new(&path.to_string_lossy()).literal_separator(true).build();
            Ok((source.clone(), glob.context("cannot read COPY's source")?.compile_matcher()))
        };
        Ok(Self {
            sources: sources.iter().map(source).collect::<Result<_>>()?,
            destination,
            into_folder,
        })
    }

    /// Writes the chosen entries of the context under their new names.
    pub fn write(&self, context: impl Read, out: impl Write) -> Result<()> {
        let used = self.rename(context, out).context("cannot copy")?;
        let is_missing = |(used, (source, _)): &(&bool, &(String, _))| {
            !**used
                && !source.contains(['*', '?', '['])
                && !source.trim_matches(['.', '/']).is_empty()
        };
        match used.iter().zip(&self.sources).find(is_missing) {
            Some((_, (source, _))) => Err(Error::new(format!("COPY finds no `{source}`")).hint(
                "sources are relative to the Dockerfile's folder, less what .dockerignore names",
            )),
            None => Ok(()),
        }
    }

    fn rename(&self, context: impl Read, out: impl Write) -> io::Result<Vec<bool>> {
        let (mut builder, mut used) = (tar::Builder::new(out), vec![false; self.sources.len()]);
        for entry in tar::Archive::new(context).entries()? {
            let mut entry = entry?;
            let (path, mut header) = (Path::new("/").join(entry.path()?), entry.header().clone());
            let path: PathBuf = path.components().collect();
            let mut target = None;
            for (used, (_, glob)) in used.iter_mut().zip(&self.sources) {
                let Some(source) = path.ancestors().find(|it| glob.is_match(it)) else { continue };
                *used = true;
                target = target.or(match path.strip_prefix(source) {
                    // Of a folder, only the contents are copied.
                    Ok(rest) if source != path => Some(self.destination.join(rest)),
                    _ if header.entry_type().is_dir() => None,
                    _ if self.into_folder => path.file_name().map(|it| self.destination.join(it)),
                    _ => Some(self.destination.clone()),
                });
            }
            let Some(target) = target else { continue };
            match entry.link_name()? {
                Some(link) => builder.append_link(&mut header, name(&target), &*link)?,
                None => builder.append_data(&mut header, name(&target), &mut entry)?,
            }
        }
        builder.finish().map(|()| used)
    }
}
