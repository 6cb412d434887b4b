//! Gathers `data/` for embedding, with each link replaced by the file that it names.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=data");
    let gathered = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("data");
    if gathered.exists() {
        fs::remove_dir_all(&gathered)?;
    }
    gather("data".as_ref(), &gathered)
}

fn gather(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        return fs::write(to, read(from)?);
    }
    fs::create_dir(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let name = entry?.file_name();
        gather(&from.join(&name), &to.join(name))
    })
}

/// Where there are no symbolic links, git writes each as a file that holds only its target.
/// Every link here starts with `../`.
fn read(file: &Path) -> io::Result<Vec<u8>> {
    let named = |error| io::Error::other(format!("cannot read {}: {error}", file.display()));
    let bytes = fs::read(file).map_err(named)?;
    match str::from_utf8(&bytes) {
        Ok(target) if target.starts_with("../") && !target.contains('\n') => {
            let target = file.with_file_name(target);
            println!("cargo::rerun-if-changed={}", target.display());
            read(&target)
        }
        _ => Ok(bytes),
    }
}
