//! The files that a variant lays into the working directory, such as `AGENTS.md`.

use std::io::Read;
use std::path::{Path, PathBuf};

use trialrun_core::{Agent, ChangeKind, Context, Result};
use trialrun_sandbox::Sandbox;

use crate::state::Parcel;
use crate::{AGENT_FOLDER, Assignment};

#[derive(Default)]
pub struct Laid {
    files: Vec<(PathBuf, Vec<u8>)>,
    links: Vec<(PathBuf, PathBuf)>,
    /// Those that the image lacks.
    folders: Vec<PathBuf>,
}

pub fn lay(agent: &Agent, sandbox: &mut dyn Sandbox, assignment: &Assignment) -> Result<Laid> {
    let (mut laid, mut parcel) = (Laid::default(), Parcel::new());
    let Some((files, folder)) = agent.files().zip(agent.setup.workspace.as_ref()) else {
        return Ok(laid);
    };
    let action = "cannot read the agent's files";
    for entry in tar::Archive::new(assignment.blobs.open(files)?).entries().context(action)? {
        let mut entry = entry.context(action)?;
        let path = match entry.path().context(action)?.strip_prefix(folder) {
            Ok(name) if name.file_name().is_some() => Path::new(&assignment.workdir).join(name),
            _ => continue,
        };
        let path: PathBuf = path.components().collect();
        // When the working directory is the root, that name is taken.
        if path.starts_with(AGENT_FOLDER) {
            continue;
        }
        if let Some(target) = entry.link_name().context(action)? {
            parcel.link(&path, &target)?;
            laid.links.push((path, target.into()));
        } else if !entry.header().entry_type().is_dir() {
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes).context(action)?;
            parcel.file(&path, &bytes, entry.header().mode().is_ok_and(|it| it & 0o100 != 0))?;
            laid.files.push((path, bytes));
        } else if sandbox.in_image(std::slice::from_ref(&path))?.iter().all(Option::is_none) {
            parcel.folder(&path)?;
            laid.folders.push(path);
        }
    }
    parcel.send(sandbox).map(|()| laid)
}

impl Laid {
    /// Whatever the agent changed or added is its work, and stays.
    pub fn take_back(self, sandbox: &mut dyn Sandbox) -> Result<()> {
        let mut untouched = Vec::new();
        for (path, bytes) in self.files {
            if sandbox.read(&path, bytes.len() as u64 + 1)?.is_ok_and(|now| now == bytes) {
                untouched.push(path);
            }
        }
        if !self.folders.is_empty() || !self.links.is_empty() {
            let mut changes = sandbox.capture(&mut std::io::sink(), 0)?.changes;
            changes.retain(|change| match &change.kind {
                ChangeKind::Folder { .. } => !self.folders.contains(&change.path),
                ChangeKind::Link { target, .. } => {
                    let is_ours =
                        self.links.iter().any(|it| (&it.0, &it.1) == (&change.path, target));
                    untouched.extend(is_ours.then(|| change.path.clone()));
                    !is_ours
                }
                _ => !untouched.contains(&change.path),
            });
            let is_bare = |folder: &PathBuf| !changes.iter().any(|it| it.path.starts_with(folder));
            untouched.extend(self.folders.into_iter().filter(is_bare));
        }
        // Where the agent has made that impossible, the files are judged as its own.
        if untouched.is_empty() { Ok(()) } else { sandbox.revert(&untouched).map(drop) }
    }
}
