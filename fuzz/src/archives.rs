//! Tar files, and what is packed in them.
//!
//! Checksums would stop most changes to a real archive, so one is made from the input. An entry
//! starts with a line `-- NAME|TYPE|LINK`, and the lines of one of type `x` are PAX records.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Seek, Write};
use std::path::Path;

use tar::{EntryType, Header};
use trialrun_core::{Blobs, Digest};
use trialrun_engine::dataset::Incoming;
use trialrun_engine::keep::IncomingRun;
use trialrun_formats::Bundle;

use crate::input::{Memory, files, scratch, stays_inside};

fn pack(data: &[u8]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (line, content) in files(data) {
        let mut parts = line.split('|');
        let [name, kind, link] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let kind = EntryType::new(kind.bytes().next().unwrap_or(b'0'));
        if kind == EntryType::XHeader {
            let text = String::from_utf8_lossy(content);
            let records = text.lines().filter_map(|it| it.split_once('='));
            tar.append_pax_extensions(records.map(|(key, value)| (key, value.as_bytes()))).unwrap();
            continue;
        }
        // A blob is named by its digest.
        let name = name.replace('#', &Digest::of(content).to_string());
        let mut header = Header::new_gnu();
        // The setters refuse the very names that matter.
        let fields = header.as_old_mut();
        for (field, text) in [(&mut fields.name, &*name), (&mut fields.linkname, link)] {
            field.iter_mut().zip(text.bytes()).for_each(|(to, byte)| *to = byte);
        }
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_mtime(1);
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content).unwrap();
    }
    tar.into_inner().unwrap()
}

/// As an image's layer, an agent's diff, and artifacts for the user's own disk.
pub fn tar(data: &[u8]) {
    let (tar, blobs) = (pack(data), Memory::default());
    let blob = blobs.put(&tar).unwrap();
    let _ = trialrun_sandbox::list_changes(&tar[..]);
    writes_only_inside(|root| trialrun_sandbox::fuzz::unpack(&tar, root));
    writes_only_inside(|root| {
        let artifacts = BTreeMap::from([("main".to_owned(), blob)]);
        let _ = trialrun_engine::unpack_artifacts(&artifacts, root, &blobs);
    });
}

fn writes_only_inside(unpack: impl Fn(&Path)) {
    let around = scratch();
    let (root, beside) = (around.path().join("root"), around.path().join("a"));
    fs::create_dir(&root).and_then(|()| fs::write(&beside, "kept")).unwrap();
    unpack(&root);
    assert_eq!(fs::read_dir(&around).unwrap().count(), 2);
    assert_eq!(fs::read(&beside).unwrap(), b"kept");
    assert_eq!(std::os::unix::fs::MetadataExt::nlink(&beside.metadata().unwrap()), 1);
}

pub fn image(data: &[u8]) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&pack(data)).and_then(|()| file.rewind()).unwrap();
    trialrun_sandbox::fuzz::image(file);
}

/// A run's or a dataset's archive, or aec-bench's.
pub fn shared(data: &[u8]) {
    let (tar, folder) = (pack(data), scratch());
    let path = folder.path().join("archive");
    if data.starts_with(b"-- manifest.json") {
        let file = fs::File::create(&path).unwrap();
        flate2::write::GzEncoder::new(file, flate2::Compression::none()).write_all(&tar).unwrap();
        if let Some(Ok(bundle)) = Bundle::unpack(&path) {
            let mut archive = tar::Archive::new(&tar[..]);
            assert!(
                archive.entries().unwrap().flatten().all(|it| stays_inside(&it.path().unwrap()))
            );
            let _ = bundle.tasks(&Memory::default());
        }
    } else {
        fs::write(&path, zstd::bulk::compress(&tar, 1).unwrap()).unwrap();
        let _ = (IncomingRun::read(&path), Incoming::read(&path));
    }
}
