//! What `fuzz/` asks of this crate's private parsers.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use crate::oci::archive::{Archive, is_image};
use crate::oci::reference::Reference;
use crate::tree::{self, Unpacking};

/// Each part goes into a URL, and must stay one part of it.
pub fn reference(name: &str) {
    let Ok(read) = Reference::parse(name) else { return };
    let url = format!("{}/v2/{}/manifests/{}", read.origin(), read.repository, read.version);
    assert!(!url.contains(|it: char| !it.is_ascii_graphic() || "?#@%\\".contains(it)));
    assert!(!url.split('/').any(|it| it == ".."));
}

/// In each of the ways, one over the other.
pub fn unpack(tar: &[u8], root: &Path) {
    let root = File::open(root).unwrap();
    for how in [
        Unpacking::default(),
        Unpacking { layer: true, oci: true, ..Unpacking::default() },
        Unpacking { rewrite: Some(std::sync::Arc::new(<[u8]>::to_vec)), ..Unpacking::default() },
    ] {
        let _ = tree::unpack(root.as_fd(), tar, &how);
    }
}

pub fn image(file: File) {
    let _ = is_image(&file);
    let Ok(mut archive) = Archive::open(file) else { return };
    if let Ok((config, layers)) = archive.top().and_then(|it| it.resolve(&archive)) {
        assert_eq!(config.rootfs.diff_ids.len(), layers.len());
        let _ = config.config.map(|it| it.image(Vec::new()));
    }
}

#[cfg(target_os = "linux")]
pub fn account(user: &str, passwd: &str, group: &str) {
    let parse = crate::native::inside::account::Account::parse;
    let Ok(account) = parse(user, passwd, group) else { return };
    assert_eq!(account.groups[0], account.gid);
    assert!(account.groups.iter().chain([&account.uid]).all(|it| *it <= u16::MAX.into()));
    let is_root = |id: &str| id == "root" || id.parse() == Ok(0);
    let name = user.split(':').next().unwrap();
    let rows = passwd.lines().filter_map(|it| it.strip_prefix(name)?.strip_prefix(':'));
    let mut ids = rows.filter_map(|it| it.split(':').nth(1)).chain([name]);
    assert!(account.uid != 0 || ids.any(is_root));
    if !passwd.contains('\r') && !group.contains('\r') {
        let [passwd, group] = [passwd, group].map(|it| it.replace('\n', "\r\n"));
        assert_eq!(parse(user, &passwd, &group).unwrap(), account);
    }
}
