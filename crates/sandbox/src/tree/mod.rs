//! Folder trees that an agent may have written, or still be writing.
//!
//! Everything here works by descriptor, so that no link, however timed, leads outside the tree.

mod export;
mod pack;
mod remove;
mod resolve;
#[cfg(any(test, not(target_os = "linux")))]
mod stepwise;
mod unpack;
mod walk;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{FileType, Mode, OFlags};

#[cfg(target_os = "linux")]
pub use export::is_reward;
pub use export::{export, verdict_files};
#[cfg(target_os = "linux")]
pub use pack::is_opaque;
pub use pack::{Packer, list_changes, place_changes};
pub use remove::remove;
pub use resolve::resolve;
pub use unpack::{Unpacking, make_folders, unpack};
pub use walk::{Entry, names, walk};

/// Marks a folder that hides whatever lower layers have at its path.
const OPAQUE: &str = "user.overlay.opaque";

/// In an OCI layer: the start of a name that marks a deletion, and the name that marks its folder
/// as opaque.
const OCI_WHITEOUT: &str = ".wh.";
const OCI_OPAQUE: &str = ".wh..wh..opq";

/// For a tree that lies in a user's folder and stands for a root folder: turns the paths in a text
/// file or a link's target into those of the other side. Such a tree has no owners of its own.
pub type Rewrite = Arc<dyn Fn(&[u8]) -> Vec<u8> + Send + Sync>;

/// How much of a large file one system call reads or writes.
const BUFFER_BYTES: u64 = 128 << 10;

/// A larger file is never rewritten.
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// Anything but text stays as it is.
pub fn rewritten(bytes: Vec<u8>, rewrite: &Rewrite) -> Vec<u8> {
    if bytes.contains(&0) { bytes } else { rewrite(&bytes) }
}

/// Opens `path` as if `root` were `/`, never waiting on a FIFO.
#[cfg(target_os = "linux")]
pub fn open_in(root: impl AsFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    use rustix::fs::ResolveFlags;
    use rustix::io::Errno;
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    let patience = if flags.contains(OFlags::PATH) { OFlags::empty() } else { OFlags::NONBLOCK };
    let how = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    let flags = flags | patience | OFlags::CLOEXEC;
    // The kernel asks for another try when a rename or mount anywhere races with a `..`.
    let mut tries = (0..1000).map(|_| rustix::fs::openat2(&root, path, flags, Mode::empty(), how));
    Ok(tries.find(|it| !matches!(it, Err(Errno::AGAIN))).unwrap_or(Err(Errno::AGAIN))?)
}

#[cfg(not(target_os = "linux"))]
pub fn open_in(root: impl AsFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    stepwise::open(root.as_fd(), path, flags | OFlags::NONBLOCK | OFlags::CLOEXEC)
}

/// Opens a folder that is named directly, not through a link.
pub fn open_folder(parent: impl AsFd, name: impl rustix::path::Arg) -> io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, name, flags, Mode::empty())?)
}

/// The bytes of a regular file of at most `max_bytes`.
pub fn read_in(root: impl AsFd, path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let file = open_in(root, path, OFlags::RDONLY | OFlags::NOCTTY)?;
    let stat = rustix::fs::fstat(&file)?;
    if FileType::from_raw_mode(stat.st_mode) != FileType::RegularFile {
        return Err(io::Error::other("it is not a regular file"));
    }
    if stat.st_size as u64 > max_bytes {
        let why = format!("its {} bytes are over the limit of {max_bytes}", stat.st_size);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
    }
    let mut bytes = Vec::with_capacity(stat.st_size as usize);
    io::Read::read_to_end(&mut io::Read::take(std::fs::File::from(file), max_bytes), &mut bytes)?;
    Ok(bytes)
}
