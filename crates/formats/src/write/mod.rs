//! Any task, written as a folder in our own format.

mod compose;
mod dockerfile;
mod likeness;
mod output;
mod place;
mod script;
mod settings;
mod unlay;

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use trialrun_core::{Blobs, Context, Error, Result, Task};

use self::output::Output;
use crate::folder::Folder;
use crate::task;

const MAX_FOLDER_CHARS: usize = 60;

#[derive(Debug, Serialize)]
pub struct Written {
    pub task: String,
    pub folder: PathBuf,
    /// Which of `task`, `judge` and `solution` now have another digest.
    pub new_digests: Vec<&'static str>,
    pub notes: Vec<String>,
    /// Why Harbor would not grade it as we do.
    pub not_for_harbor: Vec<String>,
}

/// Makes a new folder in `parent`, and only if what is written there loads as the same task.
pub fn write_task(task: &Task, parent: &Path, blobs: &dyn Blobs) -> Result<Written> {
    let name = plain_name(&task.name);
    let (folder, cannot) = (parent.join(&name), format!("cannot write in {}", parent.display()));
    if folder.symlink_metadata().is_ok() {
        return Err(Error::new(format!("{} exists already", folder.display()))
            .hint("move it away, or give another folder"));
    }
    fs::create_dir_all(parent).context(&cannot)?;
    let draft = tempfile::Builder::new().prefix(".convert").tempdir_in(parent).context(&cannot)?;
    let mut output = Output::new(draft.path().join(&name), blobs);
    settings::write(task, &name, &mut output)?;
    let (again, _) = task::load(&Folder::on_disk(&output.root)?, blobs).map_err(|mut errors| {
        let error = Error { place: None, ..errors.remove(0) };
        inexpressible(if task.is_held_out() {
            "one of its parts".into()
        } else {
            error.to_string()
        })
    })?;
    if let Some(path) = likeness::first_difference(task, &again) {
        return Err(inexpressible(format!("its `{path}`")));
    }
    // Renaming would replace an empty folder, so the name is claimed first.
    fs::create_dir(&folder).and_then(|()| fs::rename(&output.root, &folder)).context(&cannot)?;
    let parts = [
        ("task", task.digest() == again.digest()),
        ("judge", task.judge.digest() == again.judge.digest()),
        ("solution", task.solutions().eq(again.solutions())),
    ];
    Ok(Written {
        task: task.name.clone(),
        folder,
        new_digests: parts.into_iter().filter(|it| !it.1).map(|it| it.0).collect(),
        notes: output.notes.into_iter().collect(),
        not_for_harbor: output.not_for_harbor.into_iter().collect(),
    })
}

fn inexpressible(what: impl std::fmt::Display) -> Error {
    Error::new(format!("the native format cannot express {what}")).hint("run the task as it is")
}

/// The name of one folder, which is not hidden.
fn plain_name(name: &str) -> String {
    let plain = |it: char| if it.is_alphanumeric() || "._-".contains(it) { it } else { '-' };
    let name: String = name.chars().map(plain).take(MAX_FOLDER_CHARS).collect();
    match name.trim_matches(['.', '-']) {
        "" => "task".into(),
        name => name.into(),
    }
}
