//! Folder trees that an agent may have written, or still be writing.
//!
//! Everything here works by descriptor, so that no link, however timed, leads outside the tree.

mod pack;
mod remove;
mod resolve;
mod unpack;
mod walk;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

pub use pack::{Packer, is_opaque, list_changes};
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

/// Opens `path` as if `root` were `/`, never waiting on a FIFO.
pub fn open_in(root: impl AsFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    let patience = if flags.contains(OFlags::PATH) { OFlags::empty() } else { OFlags::NONBLOCK };
    let how = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    let flags = flags | patience | OFlags::CLOEXEC;
    // The kernel asks for another try when a rename or mount anywhere races with a `..`.
    let mut tries = (0..1000).map(|_| rustix::fs::openat2(&root, path, flags, Mode::empty(), how));
    Ok(tries.find(|it| !matches!(it, Err(Errno::AGAIN))).unwrap_or(Err(Errno::AGAIN))?)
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
