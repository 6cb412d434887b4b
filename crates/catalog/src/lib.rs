//! Built-in content, embedded from `data/`. Adding to it takes no Rust.
//!
//! ```text
//! data/tasks/SET/NAME/      a task in Harbor's format, as `builtin:SET/NAME`
//! data/templates/DISCIPLINE/NAME/   a template; `builtin:engineering` is drawn from them
//! data/agents/NAME.toml     an agent
//! data/cheats/              what `check` tries on a task
//! data/starters/NAME/       the files that `init` writes
//! data/authoring/NAME/      a skill that `init` installs
//! ```

use include_dir::{Dir, DirEntry, include_dir};

static DATA: Dir = include_dir!("$OUT_DIR/data");

/// Each file's path within the folder, and its bytes.
pub type Files = Vec<(&'static str, &'static [u8])>;

/// The names in a folder of the catalogue, sorted and without extensions.
pub fn names(folder: &str) -> Vec<&'static str> {
    let entries = DATA.get_dir(folder).into_iter().flat_map(Dir::entries);
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.path().file_stem()?.to_str()).collect();
    names.sort_unstable();
    names
}

/// The path must be exact: `agents/./nop.toml` comes of a name that means a folder.
pub fn text(path: &str) -> Option<&'static str> {
    DATA.get_file(path).filter(|it| it.path().as_os_str() == path)?.contents_utf8()
}

/// All the files in a folder, however deep.
pub fn files(folder: &str) -> Option<Files> {
    let top = DATA.get_dir(folder)?;
    let (mut files, mut ahead) = (Files::new(), vec![top]);
    while let Some(folder) = ahead.pop() {
        for entry in folder.entries() {
            match entry {
                DirEntry::Dir(inner) => ahead.push(inner),
                DirEntry::File(file) => {
                    files.push((
                        file.path().strip_prefix(top.path()).ok()?.to_str()?,
                        file.contents(),
                    ));
                }
            }
        }
    }
    Some(files)
}
