//! Some of a folder's files, wherever in it they are, packed beside files of our own.

use std::io::Write;
use std::path::Path;

use tar::{Builder, EntryType};
use trialrun_core::{Blobs, Context, Digest, Result};

use super::{Content, Contents, Entry, Part, Walk, header};
use crate::folder::{Folder, Kind};
use crate::report::Report;

pub enum Choice {
    Take,
    Skip,
    /// A link to what is skipped.
    CopyTarget,
}

/// Asked of each path, relative to the folder that is packed.
type Choose<'c> = &'c dyn Fn(&Path, Kind) -> Choice;

impl<'a> Contents<'a> {
    /// What `choose` takes of the folder `real`, under the name `top` and by the rules of `part`.
    pub fn chosen(
        folder: &'a Folder<'a>,
        part: Part,
        (real, top): (&Path, &str),
        choose: Choose,
        report: &'a Report,
    ) -> Result<Self> {
        let entries = vec![Entry { name: "".into(), content: Content::Folder }];
        let mut contents = Self { folder, report, part, entries };
        contents.sift(real, Path::new(""), choose)?;
        for entry in &mut contents.entries {
            entry.name = Path::new(top).iter().chain(&entry.name).collect();
        }
        Ok(contents)
    }

    fn sift(&mut self, real: &Path, name: &Path, choose: Choose) -> Result<()> {
        for (child, kind) in self.folder.list(real)? {
            let (real, name) = (real.join(&child), name.join(&child));
            match (choose(&name, kind), kind) {
                (Choice::Skip, _) => {}
                _ if self.part.leaves_out(&child) || crate::skill::is_authoring(&real) => {}
                (_, Kind::Folder) if self.is_store(&real) => {}
                (_, Kind::Folder) => {
                    self.entries.push(Entry { name: name.clone(), content: Content::Folder });
                    self.sift(&real, &name, choose)?;
                }
                (Choice::CopyTarget, _) => {
                    let Some((target, kind)) = self.folder.find(&real)? else { continue };
                    self.check_reach(&name, &target)?;
                    self.add(target, name, kind, &Walk { ignored: &[], followed: true })?;
                }
                _ => self.add(real, name, kind, &Walk { ignored: &[], followed: false })?,
            }
        }
        Ok(())
    }

    /// With `own` first: names and texts. A name that ends in `/` is a folder.
    pub fn pack_after(&self, own: &[(&str, &str)], blobs: &dyn Blobs) -> Result<Digest> {
        let mut archive = Builder::new(Vec::new());
        for (name, text) in own {
            let kind = if name.ends_with('/') { EntryType::Directory } else { EntryType::Regular };
            let runs = kind.is_dir() || text.starts_with("#!");
            let mut header = header(kind, runs, text.len() as u64);
            archive
                .append_data(&mut header, name, text.as_bytes())
                .context("cannot pack a file")?;
        }
        self.pack(&Prefaced { preface: archive.get_ref(), blobs })
    }
}

/// Puts an archive that has not been ended before each that is written.
struct Prefaced<'a> {
    preface: &'a [u8],
    blobs: &'a dyn Blobs,
}

impl Blobs for Prefaced<'_> {
    fn write(&self, fill: &mut dyn FnMut(&mut dyn Write) -> Result<()>) -> Result<Digest> {
        self.blobs.write(&mut |out| {
            out.write_all(self.preface).context("cannot store a folder")?;
            fill(out)
        })
    }

    fn open(&self, digest: Digest) -> Result<Box<dyn std::io::Read + Send>> {
        self.blobs.open(digest)
    }
}
