//! The `host` image: this machine's system folders, and just enough around them.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use trialrun_core::{Digest, Hasher};

use super::inside::SYSTEM_FOLDERS;
use super::stub::Archive;

/// Only these come from `/etc`, where other files can hold secrets. A final `*` matches any rest.
const FROM_ETC: [&str; 17] = [
    "alternatives",
    "ca-certificates/extracted",
    "crypto-policies",
    "debian_version",
    "fonts",
    "ld.so*",
    "magic",
    "mime.types",
    "os-release",
    "pki/ca-trust/extracted",
    "pki/tls/cert.pem",
    "protocols",
    "services",
    "ssl/cert.pem",
    "ssl/certs/ca-*",
    "ssl/openssl.cnf",
    "terminfo",
];

const FILES: [(&str, &str); 3] = [
    ("/etc/passwd", "root:x:0:0::/root:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n"),
    ("/etc/group", "root:x:0:\nnogroup:x:65534:\n"),
    ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
];

const EMPTY_FOLDERS: [&str; 7] = ["/home", "/mnt", "/opt", "/run", "/srv", "/var/lib", "/var/log"];

/// A host folder takes new files only if the image has a folder of its own there. So the image
/// has these, and the folders under them to the depth given.
const WRITABLE: [(&str, usize); 3] = [("/usr", 1), ("/usr/local", 3), ("/usr/lib/python3", 1)];

const PACKAGE_LISTS: [&str; 5] = [
    "/var/lib/dpkg/status",
    "/lib/apk/db/installed",
    "/var/lib/rpm/rpmdb.sqlite",
    "/var/lib/pacman/local",
    "/etc/ld.so.cache",
];

/// Changes when packages do.
pub fn fingerprint() -> Digest {
    let mut hasher = Hasher::new();
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    for path in PACKAGE_LISTS {
        let Ok(found) = fs::metadata(path) else { continue };
        match Some(path).filter(|_| found.len() < 16 << 20).and_then(|it| fs::read(it).ok()) {
            Some(list) => hasher.update(&list),
            None => hasher.update(&found.mtime().to_le_bytes()),
        };
    }
    Digest::from(&hasher)
}

/// Those of the private folders that lie within the system folders.
pub fn shown<'a>(private: impl Iterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let is_inside = |path: &PathBuf| {
        let mut system = SYSTEM_FOLDERS.iter().map(|name| Path::new("/").join(name));
        system.any(|folder| path.starts_with(&folder) && *path != folder)
    };
    private.filter_map(|path| fs::canonicalize(path).ok()).filter(is_inside).collect()
}

pub fn skeleton(fingerprint: Digest) -> io::Result<Vec<u8>> {
    let mut tar = Archive::default();
    for path in SYSTEM_FOLDERS.map(|name| Path::new("/").join(name)) {
        match fs::read_link(&path) {
            Ok(target) => tar.link(&path, &target)?,
            Err(_) if path.is_dir() => tar.folder(&path, 0o755)?,
            Err(_) => {}
        }
    }
    EMPTY_FOLDERS.iter().try_for_each(|path| tar.folder(path, 0o755))?;
    for (path, mode) in [("/root", 0o700), ("/tmp", 0o1777), ("/var/tmp", 0o1777)] {
        tar.folder(path, mode)?;
    }
    WRITABLE.iter().try_for_each(|(path, depth)| add_folders(&mut tar, path.as_ref(), *depth))?;
    for pattern in FROM_ETC.map(|it| format!("/etc/{it}")) {
        let Some(start) = pattern.strip_suffix('*') else {
            copy(&mut tar, pattern.as_ref())?;
            continue;
        };
        let siblings = children(Path::new(start).parent().unwrap_or("/etc".as_ref()));
        let is_wanted = |it: &&PathBuf| {
            it.to_string_lossy().starts_with(start) && !it.ends_with("ld.so.preload")
        };
        siblings.iter().filter(is_wanted).try_for_each(|path| copy(&mut tar, path))?;
    }
    FILES.iter().try_for_each(|(path, text)| tar.file(path, text.as_bytes()))?;
    tar.file("/etc/trialrun-host", format!("{fingerprint}\n").as_bytes())?;
    tar.0.into_inner()
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.sort();
    paths
}

fn add_folders(tar: &mut Archive, path: &Path, depth: usize) -> io::Result<()> {
    if !fs::symlink_metadata(path).is_ok_and(|it| it.is_dir()) {
        return Ok(());
    }
    tar.folder(path, 0o755)?;
    let below = if depth == 0 { Vec::new() } else { children(path) };
    below.iter().try_for_each(|child| add_folders(tar, child, depth - 1))
}

/// Takes only what every user of the machine may read.
fn copy(tar: &mut Archive, path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_symlink() => tar.link(path, &fs::read_link(path)?),
        Ok(found) if found.mode() & 0o004 == 0 => Ok(()),
        Ok(found) if found.is_dir() => children(path).iter().try_for_each(|child| copy(tar, child)),
        Ok(found) if found.is_file() => tar.file(path, &fs::read(path)?),
        _ => Ok(()),
    }
}
