//! The steps that put files into an image: `COPY`, `ADD`, `VOLUME` and what a Compose file mounts.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use tar::EntryType;
use trialrun_core::{CONTENT, Context, Copying, Digest, Error, Result, is_git_url, is_url};

use super::add;
use super::build::Stage;
use super::client::Client;
use super::source::{Files, spooled};
use super::step::Access;
use super::stub::name;
use crate::sources::{Item, Match, Packing};
use crate::{Image, Sandbox};

const MAX_ACCOUNTS_BYTES: u64 = 16 << 20;

/// A step's sources and settings, with their words resolved.
#[derive(serde::Serialize)]
struct Order {
    paths: Vec<String>,
    urls: Vec<String>,
    texts: Vec<(String, String)>,
    destination: PathBuf,
    ends_in_slash: bool,
    owner: Option<String>,
    mode: Option<u32>,
    adds: bool,
    checksum: Option<String>,
}

impl Stage<'_> {
    pub fn copy(&self, copying: &Copying) -> Result<Image> {
        let order = self.order(copying)?;
        if order.paths.is_empty() {
            return self.carry_out(&order, None);
        }
        self.build.read(copying.from, |files| self.carry_out(&order, Some(files)))
    }

    fn order(&self, copying: &Copying) -> Result<Order> {
        let sources = copying.sources.iter().map(|it| self.word(it)).collect::<Result<Vec<_>>>()?;
        if copying.adds && sources.iter().any(|it| is_git_url(it)) {
            return Err(
                Error::new("ADD of a git repository is not built").hint("use RUN git clone")
            );
        }
        let (urls, paths) = sources.into_iter().partition(|it| copying.adds && is_url(it));
        let text = |(name, text): &(String, String)| Ok((self.word(name)?, self.word(text)?));
        let optional = |word: &Option<String>| word.as_deref().map(|it| self.word(it)).transpose();
        let written = self.word(&copying.destination)?;
        Ok(Order {
            paths,
            urls,
            texts: copying.texts.iter().map(text).collect::<Result<_>>()?,
            destination: self.path(&copying.destination)?,
            ends_in_slash: matches!(written.rsplit('/').next(), Some("" | "." | "..")),
            owner: optional(&copying.owner)?.filter(|it| !it.is_empty()),
            mode: copying.mode.as_deref().map(|it| self.number(it, 8)).transpose()?,
            adds: copying.adds,
            checksum: optional(&copying.checksum)?,
        })
    }

    fn carry_out(&self, order: &Order, files: Option<&Files>) -> Result<Image> {
        let (native, mut found) = (self.build.native, Vec::new());
        for (files, path) in files.iter().cycle().zip(&order.paths) {
            found.extend(files.find(path)?);
        }
        let contents = files.map(|it| it.digest(&found)).transpose()?;
        self.layer(&("copy", order, contents), |key| {
            let mut sandbox = self.start(key, Vec::new())?;
            let owner = order.owner.as_deref().map(|it| owner(&mut sandbox, it)).transpose()?;
            let (destination, is_folder) = follow(&mut sandbox, &order.destination)?;
            let several = found.len() + order.urls.len() + order.texts.len() > 1;
            let into_folder = is_folder || order.ends_in_slash || several;
            let mut placing =
                Placing { stage: self, sandbox, destination, into_folder, owner, made: Vec::new() };
            let access = |mode| Access {
                owner: owner.unwrap_or_default(),
                mode: order.mode.unwrap_or(mode),
            };
            if let Some(files) = files {
                self.place_found(&mut placing, files, &found, order)?;
            }
            for url in &order.urls {
                let target = placing.file(add::file_name(url).as_ref())?;
                let body = add::download(self.build, url, order.checksum.as_deref())?;
                let size = body.metadata().context("cannot read a temporary file")?.len();
                placing
                    .put(spooled(native, |out| access(0o600).file(&target, size, body, out))?)?;
            }
            for (name, text) in &order.texts {
                let (target, size) = (placing.file(name.as_ref())?, text.len() as u64);
                placing.put(spooled(native, |out| {
                    access(0o644).file(&target, size, text.as_bytes(), out)
                })?)?;
            }
            placing.sandbox.commit()
        })
    }

    fn place_found(
        &self,
        placing: &mut Placing,
        files: &Files,
        found: &[Match],
        order: &Order,
    ) -> Result<()> {
        let (native, owner) = (self.build.native, placing.owner);
        // An archive is known only by its content, so `ADD` takes its sources one at a time.
        for batch in found.chunks(if order.adds { 1 } else { usize::MAX }) {
            let mut items = Vec::new();
            for Match { named, real, is_folder, .. } in batch {
                let target =
                    if *is_folder { placing.folder()? } else { placing.file(named.as_ref())? };
                items.push(Item { real: real.clone(), target: target.into(), itself: !is_folder });
            }
            let mut tar = files.pack(native, Packing { items, owner, mode: order.mode })?;
            if order.adds && !batch[0].is_folder && add::holds_archive(&mut tar)? {
                let folder = placing.folder()?;
                tar = spooled(native, |out| add::unpack(tar, &folder, owner, out))?;
            }
            placing.put(tar)?;
        }
        Ok(())
    }

    pub fn lay(&self, files: Digest, at: &Path) -> Result<Image> {
        self.layer(&("lay", files, at), |key| {
            let mut sandbox = self.start(key, Vec::new())?;
            let (at, _) = follow(&mut sandbox, at)?;
            if at.parent().is_none() {
                return Err(Error::new("nothing can be mounted on /").hint("name a folder in it"));
            }
            // Unpacking a device removes what was there, and makes nothing.
            let mut removal = Vec::new();
            Access::default().entry(EntryType::Char, &at, 0, io::empty(), &mut removal)?;
            sandbox.import(&mut &removal[..], &[])?;
            let items =
                vec![Item { real: format!("/{CONTENT}").into(), target: at.into(), itself: true }];
            let packing = Packing { items, ..Packing::default() };
            sandbox
                .import(&mut self.build.unpack(files)?.pack(self.build.native, packing)?, &[])?;
            sandbox.commit()
        })
    }

    /// A container has a folder for each volume, so the image gets one.
    pub fn make_volumes(&self, words: &[String]) -> Result<Image> {
        let paths = words.iter().map(|it| self.path(it)).collect::<Result<Vec<_>>>()?;
        self.layer(&("volumes", &paths), |key| {
            let mut sandbox = self.start(key, Vec::new())?;
            paths.iter().try_for_each(|it| make_folders(self, &mut sandbox, it, None))?;
            sandbox.commit()
        })
    }
}

/// The sandbox of one `COPY` or `ADD`.
struct Placing<'a> {
    stage: &'a Stage<'a>,
    sandbox: Client,
    destination: PathBuf,
    /// A file goes into the destination, instead of taking its name.
    into_folder: bool,
    owner: Option<(u32, u32)>,
    made: Vec<PathBuf>,
}

impl Placing<'_> {
    /// Makes the destination a folder.
    fn folder(&mut self) -> Result<PathBuf> {
        self.make(self.destination.clone())
    }

    /// Where a file of this name goes. Its folder is made.
    fn file(&mut self, named: &Path) -> Result<PathBuf> {
        match (self.destination.parent().filter(|_| !self.into_folder), named.file_name()) {
            (Some(parent), _) => self.make(parent.into()).map(|_| self.destination.clone()),
            (None, Some(name)) => Ok(self.folder()?.join(name)),
            (None, None) => {
                Err(Error::new("the source has no file name").hint("end the destination with one"))
            }
        }
    }

    fn make(&mut self, folder: PathBuf) -> Result<PathBuf> {
        if !self.made.contains(&folder) {
            make_folders(self.stage, &mut self.sandbox, &folder, self.owner)?;
            self.made.push(folder.clone());
        }
        Ok(folder)
    }

    fn put(&mut self, mut tar: File) -> Result<()> {
        let mut files = regular_files(&mut tar).context("cannot read a temporary file")?;
        // Most files go into new folders, where nothing can be in their way.
        let folders = BTreeSet::from_iter(files.iter().filter_map(|it| it.parent()));
        let folders = Vec::from_iter(folders.into_iter().map(PathBuf::from));
        let found = self.sandbox.in_image(&folders)?.into_iter().zip(&folders);
        let present = HashSet::<&Path>::from_iter(found.filter_map(|(it, at)| it.map(|_| &**at)));
        files.retain(|it| it.parent().is_none_or(|it| present.contains(it)));
        if let Some(folder) =
            self.sandbox.in_image(&files)?.iter().flatten().find(|it| it.is_folder)
        {
            let path = folder.path.display();
            return Err(Error::new(format!("this would put a file in place of the folder {path}")));
        }
        self.sandbox.import(&mut BufReader::new(tar), &[])
    }
}

fn regular_files(tar: &mut File) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in tar::Archive::new(&mut *tar).entries_with_seek()? {
        let entry = entry?;
        if entry.header().entry_type().is_file() {
            files.push(Path::new("/").join(entry.path()?));
        }
    }
    tar.rewind().map(|()| files)
}

/// Where a path leads in the image, and whether a folder is there.
fn follow(sandbox: &mut Client, path: &Path) -> Result<(PathBuf, bool)> {
    let found = sandbox.in_image(&[path.into()])?.pop().flatten();
    Ok(found.map_or((path.into(), false), |it| (it.path, it.is_folder)))
}

/// Those that the image has keep their owner and mode. New ones inherit a set-group-id bit.
fn make_folders(
    stage: &Stage,
    sandbox: &mut Client,
    path: &Path,
    owner: Option<(u32, u32)>,
) -> Result<()> {
    let paths: Vec<_> = path.ancestors().map(PathBuf::from).collect();
    let found = sandbox.in_image(&paths)?;
    let missing = &paths[..found.iter().take_while(|it| it.is_none()).count()];
    let Some(there) = found.into_iter().flatten().next() else { return Ok(()) };
    if !there.is_folder {
        return Err(Error::new(format!("{} is not a folder", there.path.display())));
    }
    if missing.is_empty() {
        return Ok(());
    }
    let files = Files::of_image(stage.build.native, &stage.image)?;
    // The sandbox has a few folders that the image may lack.
    let parent = files.find(&globset::escape(&there.path.to_string_lossy())).unwrap_or_default();
    let group = parent.first().and_then(|it| it.lent_group);
    let mode = if group.is_some() { 0o2755 } else { 0o755 };
    let access = Access { owner: owner.unwrap_or((0, group.unwrap_or(0))), mode };
    missing.iter().rev().try_for_each(|path| {
        let mut tar = Vec::new();
        access.entry(EntryType::Directory, path, 0, io::empty(), &mut tar)?;
        sandbox.import(&mut &tar[..], &[])
    })
}

/// The ids for `--chown`. With no group, a name brings its own, and a number stands for both.
fn owner(sandbox: &mut Client, text: &str) -> Result<(u32, u32)> {
    let mut look_up = |file: &str, kind: &str, name: &str| {
        if let Ok(id) = if name == "root" { Ok(0) } else { name.parse::<u16>() } {
            return Ok((id.into(), id.into()));
        }
        let table = sandbox.read(file.as_ref(), MAX_ACCOUNTS_BYTES)?.unwrap_or_default();
        let table = String::from_utf8_lossy(&table);
        let mut rows = table.lines().map(|line| line.split(':').collect::<Vec<_>>());
        let row = rows.find(|row| row[0] == name).unwrap_or_default();
        let id = |column: usize| row.get(column)?.parse::<u32>().ok();
        id(2).map(|own| (own, id(3).unwrap_or(own))).ok_or_else(|| {
            Error::new(format!("the image has no {kind} `{name}`"))
                .hint("add it in an earlier step, or give a number up to 65535")
        })
    };
    match text.split_once(':') {
        Some((user, group)) => {
            Ok((look_up("/etc/passwd", "user", user)?.0, look_up("/etc/group", "group", group)?.0))
        }
        None => look_up("/etc/passwd", "user", text),
    }
}

impl Access {
    /// Writes an archive of one file.
    pub fn file(
        self,
        path: &Path,
        size: u64,
        data: impl Read,
        out: &mut dyn io::Write,
    ) -> Result<()> {
        self.entry(EntryType::Regular, path, size, data, out)
    }

    fn entry(
        self,
        kind: EntryType,
        path: &Path,
        size: u64,
        data: impl Read,
        out: &mut dyn io::Write,
    ) -> Result<()> {
        let (mut builder, mut header) = (tar::Builder::new(out), tar::Header::new_gnu());
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_mode(self.mode);
        header.set_uid(self.owner.0.into());
        header.set_gid(self.owner.1.into());
        let written = builder.append_data(&mut header, name(path), data);
        written
            .and_then(|()| builder.finish())
            .context(format_args!("cannot write {}", path.display()))
    }
}
