//! What `ADD` does beyond `COPY`: it unpacks archives and fetches URLs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Component, Path};

use tar::EntryType;
use trialrun_core::{Context, Error, Result};

use super::build::{Build, watcher};
use super::source::spooled;
use super::stub::name;
use super::transfer::Watched;
use crate::oci::headers::Bounded;
use crate::oci::{self, Summed};
use crate::sources::is_kernels;

/// Hands `look` the one file in `tar`, decompressed.
fn with_content<T>(
    tar: &mut File,
    look: impl FnOnce(Box<dyn Read + '_>) -> io::Result<T>,
) -> io::Result<T> {
    let mut outer = tar::Archive::new(tar);
    let mut file = BufReader::new(outer.entries()?.next().ok_or(io::ErrorKind::UnexpectedEof)??);
    look(match file.fill_buf()? {
        [b'B', b'Z', b'h', ..] => Box::new(Bounded::new(bzip2::bufread::MultiBzDecoder::new(file))),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(Bounded::new(lzma_rust2::XzReader::new(file, true)))
        }
        _ => oci::decompressed(file)?,
    })
}

/// Whether the one file in `tar` is itself a tar archive, compressed or not.
pub fn holds_archive(tar: &mut File) -> Result<bool> {
    let begins =
        with_content(tar, |it| Ok(matches!(tar::Archive::new(it).entries()?.next(), Some(Ok(_)))));
    tar.rewind().context("cannot read a temporary file")?;
    Ok(begins.unwrap_or(false))
}

/// Writes that inner archive again, with its names under `folder`.
pub fn unpack(
    mut tar: File,
    folder: &Path,
    owner: Option<(u32, u32)>,
    out: &mut dyn Write,
) -> Result<()> {
    let mut builder = tar::Builder::new(out);
    let moved = with_content(&mut tar, |archive| {
        tar::Archive::new(archive)
            .entries()?
            .try_for_each(|it| move_entry(it?, folder, owner, &mut builder))
    });
    moved.and_then(|()| builder.finish()).context("cannot unpack the archive")
}

fn move_entry(
    mut entry: tar::Entry<impl Read>,
    folder: &Path,
    owner: Option<(u32, u32)>,
    builder: &mut tar::Builder<impl Write>,
) -> io::Result<()> {
    let under = |path: &Path| match path.components().any(|it| it == Component::ParentDir) {
        true => Err(io::Error::other(format!("{} leads out of it", path.display()))),
        false => Ok(name(folder).join(name(path))),
    };
    let (path, given) = (entry.path()?.into_owned(), entry.header());
    let (kind, mut header) = (given.entry_type(), tar::Header::new_gnu());
    let is_file = kind.is_file() || kind.is_gnu_sparse() || kind.is_contiguous();
    let is_kept =
        is_file || kind.is_dir() || kind.is_symlink() || kind.is_hard_link() || kind.is_fifo();
    let target = under(&path)?;
    // The archive's own top folder lends the destination nothing.
    if !is_kept || path.file_name().is_none() || is_kernels(&Path::new("/").join(&target)) {
        return Ok(());
    }
    let (uid, gid) = match owner {
        Some((uid, gid)) => (uid.into(), gid.into()),
        None => (given.uid().unwrap_or(0), given.gid().unwrap_or(0)),
    };
    header.set_entry_type(if is_file { EntryType::Regular } else { kind });
    header.set_size(if is_file { entry.size() } else { 0 });
    header.set_mode(given.mode()?);
    header.set_mtime(given.mtime().unwrap_or(0));
    header.set_uid(uid);
    header.set_gid(gid);
    let extensions = entry.pax_extensions()?.into_iter().flatten().flatten();
    let is_needed = |key: &&str| key.starts_with("SCHILY.xattr.") || key.starts_with("GNU.sparse.");
    let extensions =
        extensions.filter_map(|it| Some((it.key().ok().filter(is_needed)?, it.value_bytes())));
    let extensions: Vec<_> = extensions.collect();
    if extensions.iter().any(|it| it.0.starts_with("GNU.sparse.")) {
        return Err(io::Error::other("it has a sparse file in the pax format; use RUN tar"));
    }
    builder.append_pax_extensions(extensions)?;
    match entry.link_name()?.map(|it| it.into_owned()) {
        Some(first) if kind.is_hard_link() => {
            builder.append_link(&mut header, target, under(&first)?)
        }
        Some(link) if kind.is_symlink() => builder.append_link(&mut header, target, link),
        _ => {
            builder.append_data(&mut header, target, entry.take(if is_file { u64::MAX } else { 0 }))
        }
    }
}

/// The last part of the URL's path, which may be empty.
pub fn file_name(url: &str) -> String {
    let address = url.split(['?', '#']).next().unwrap_or(url);
    let path = address.splitn(4, '/').nth(3).unwrap_or_default();
    let last = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    percent_encoding::percent_decode_str(last).decode_utf8_lossy().into()
}

/// Fetches it by the same way out as `RUN` has.
pub fn download(build: &Build, url: &str, checksum: Option<&str>) -> Result<File> {
    let action = format!("cannot fetch {url}");
    if checksum.is_some_and(|it| !it.starts_with("sha256:")) {
        return Err(
            Error::new("--checksum must start with sha256:").hint("`sha256sum` gives the rest")
        );
    }
    build.site.announce(&format!("ADD {url}"));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context(&action)?;
    let (env, _connection) = build.site.connect(listener, None)?;
    let proxy =
        ureq::Proxy::new(env.get("https_proxy").map_or("", String::as_str)).context(&action)?;
    let agent = ureq::Agent::from(crate::web::client().proxy(Some(proxy)).build());
    let answer = agent.get(url).call().context(&action)?;
    spooled(build.native, |out| {
        let (mut out, watcher) = (Summed::new(out), watcher(build.site));
        io::copy(&mut Watched(answer.into_body().into_reader(), &watcher), &mut out)
            .context(&action)?;
        match checksum.filter(|it| !it.eq_ignore_ascii_case(&out.digest())) {
            Some(_) => Err(Error::new(format!("{url} has the checksum {}", out.digest()))
                .hint("if the file was meant to change, change --checksum too")),
            None => Ok(()),
        }
    })
}
