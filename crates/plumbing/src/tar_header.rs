//! Headers of tar entries that have no time. Digests cover their bytes.

use tar::{EntryType, Header};

/// The owner's fields are left blank.
pub fn unowned(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_mtime(0);
    header
}

pub fn of_root(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = unowned(kind, mode, size);
    header.set_uid(0);
    header.set_gid(0);
    header
}
