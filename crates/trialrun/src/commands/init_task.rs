use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;
use trialrun_core::{Context, Error};

use crate::exit::{Exit, Outcome};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make; its last part names the task
    name: PathBuf,
}

pub fn run(Args { name: folder }: Args, project: &Project) -> Outcome {
    let shown = folder.display().to_string();
    let is_vacant = folder.symlink_metadata().is_err()
        || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    if !is_vacant {
        let error = Error::new(format!("{shown} already exists"));
        return Err(error.hint("give another name; nothing is ever overwritten").into());
    }
    let mut written = Vec::new();
    for (name, bytes) in trialrun_catalog::files("starters/task").unwrap_or_default() {
        let path = folder.join(name);
        create(&path, bytes).context(format_args!("cannot write {}", path.display()))?;
        written.push(path.display().to_string());
    }
    written.sort();
    project.print(&json!({ "task": shown, "written": written }), || {
        let lines: String = written.iter().map(|it| format!("Wrote {it}\n")).collect();
        let is_plain = shown.chars().all(|it| it.is_alphanumeric() || "./_-".contains(it));
        let word =
            if is_plain { shown.clone() } else { format!("'{}'", shown.replace('\'', r"'\''")) };
        format!("{lines}Next: trialrun check {word}")
    })?;
    Ok(Exit::Done)
}

fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mode = if bytes.starts_with(b"#!") { 0o777 } else { 0o666 };
    fs::File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(bytes)
}
