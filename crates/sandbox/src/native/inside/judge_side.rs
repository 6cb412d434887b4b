//! The two folders that only the judge sees.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{CWD, FileType};

use super::changes::restore_from_image;
use super::root::{Root, mount_memory};
use crate::tree::{self, Unpacking};
use crate::{TESTS, VERDICTS};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_TOTAL_BYTES: u64 = 64 << 20;
const MAX_FILES: usize = 256;

/// Both paths are mount points on the agent's side, so no link can be in the way.
pub fn open(root: &Root, tests: &mut dyn Read) -> io::Result<()> {
    mount_memory(TESTS, "mode=755,size=8g")?;
    mount_memory(VERDICTS, "mode=777,size=1g")?;
    restore_from_image(root, TESTS.as_ref())?;
    tree::unpack(tree::open_folder(CWD, TESTS)?.as_fd(), tests, &Unpacking::default())
}

/// `name` is relative to the verdict folder.
pub fn is_reward(name: &Path) -> bool {
    ["reward.json", "reward.txt"].iter().any(|it| name.as_os_str() == *it)
}

/// The regular files in the verdict folder.
pub fn collect() -> io::Result<Vec<(String, Option<Vec<u8>>)>> {
    let folder = tree::open_folder(CWD, VERDICTS)?;
    let (mut files, mut room) = (Vec::new(), MAX_TOTAL_BYTES);
    tree::walk(folder.as_fd(), "".as_ref(), &mut |entry| {
        // However much else there is, the verdict itself is read.
        let is_reward = is_reward(entry.path);
        if entry.kind() == FileType::RegularFile && (is_reward || files.len() < MAX_FILES) {
            let limit = if is_reward { MAX_FILE_BYTES } else { MAX_FILE_BYTES.min(room) };
            let bytes = tree::read_in(&folder, entry.path, limit).ok();
            room = room.saturating_sub(bytes.as_ref().map_or(0, |it| it.len() as u64));
            files.push((entry.path.to_string_lossy().into_owned(), bytes));
        }
        Ok(true)
    })?;
    Ok(files)
}
