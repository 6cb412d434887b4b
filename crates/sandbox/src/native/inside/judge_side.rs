//! The two folders that only the judge sees.

use std::io::{self, Read};
use std::os::fd::AsFd;

use rustix::fs::CWD;

use super::changes::restore_from_image;
use super::root::{Root, mount_memory};
pub use crate::tree::is_reward;
use crate::tree::{self, Unpacking};
use crate::{TESTS, VERDICTS};

/// Both paths are mount points on the agent's side, so no link can be in the way.
pub fn open(root: &Root, tests: &mut dyn Read) -> io::Result<()> {
    mount_memory(TESTS, "mode=755,size=8g")?;
    mount_memory(VERDICTS, "mode=777,size=1g")?;
    restore_from_image(root, TESTS.as_ref())?;
    tree::unpack(tree::open_folder(CWD, TESTS)?.as_fd(), tests, &Unpacking::default())
}

/// The regular files in the verdict folder.
pub fn collect() -> io::Result<Vec<(String, Option<Vec<u8>>)>> {
    tree::verdict_files(tree::open_folder(CWD, VERDICTS)?.as_fd())
}
