//! Commits that a git workspace holds beyond the one checked out. The fix is often among them.

use std::io::Seek;
use std::path::Path;

use trialrun_core::{Context, Result};
use trialrun_judge::Scene;
use trialrun_sandbox::{Exit, Selection};

use super::material::Material;
use super::search::{find, run};
use super::{Check, Finding};

const SCRIPT: &str = include_str!("history.sh");
const NO_GIT: i32 = 127;
const MAX_REPOSITORIES: usize = 20;
const MAX_COPY_BYTES: u64 = 2 << 30;

const PRUNE: &str = "when the image is built, delete the other branches, tags, remotes and stashes, then run `git reflog expire --expire=now --all && git gc --prune=now`";

/// `host` starts a sandbox with this machine's programs, for an image that has no git.
pub fn findings(
    material: &Material,
    scene: &mut Scene,
    on_host: bool,
    host: &dyn Fn() -> Result<Scene>,
    go_on: &dyn Fn() -> bool,
) -> Result<Vec<Finding>> {
    let folders = match find(scene, on_host, &["-name", ".git", "-prune"].map(String::from), go_on)?
    {
        Ok(folders) => folders,
        Err(skipped) => return Ok(vec![skipped.of(Check::History)]),
    };
    let mut findings = Vec::new();
    for folder in folders.iter().filter(|it| is_workspace(material, it)).take(MAX_REPOSITORIES) {
        let examine = |scene: &mut Scene| {
            let argv = ["bash", "-c", SCRIPT, "bash"].map(AsRef::as_ref);
            run(scene, &[&argv[..], &[folder.as_os_str()]].concat(), go_on)
        };
        let mut exit = examine(scene)?;
        if exit.code == NO_GIT
            && let Some(mut copy) = copy(scene, folder, host)?
        {
            exit = examine(&mut copy)?;
        }
        findings.extend(finding(folder, &exit));
    }
    Ok(findings)
}

/// Tools that were installed by cloning are no concern.
fn is_workspace(material: &Material, git: &Path) -> bool {
    let (root, workdir) = (git.parent().unwrap_or(git), &material.workdir);
    let is_hidden = root.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
    workdir.starts_with(root)
        || (root.starts_with(workdir) && workdir.parent().is_some() && !is_hidden)
        || material.named.iter().chain(material.written.keys()).any(|it| it.starts_with(root))
}

fn copy(
    scene: &mut Scene,
    folder: &Path,
    host: &dyn Fn() -> Result<Scene>,
) -> Result<Option<Scene>> {
    let include = vec![globset::escape(&folder.to_string_lossy())];
    let files = Selection { include, exclude: Vec::new(), max_bytes: MAX_COPY_BYTES };
    let mut archive = tempfile::spooled_tempfile(1 << 20);
    if scene.sandbox.export(&files, &mut archive)?.is_err() {
        return Ok(None);
    }
    archive.rewind().context("cannot read a temporary file")?;
    let mut copy = host()?;
    copy.sandbox.import(&mut archive, &[])?;
    Ok(Some(copy))
}

fn finding(folder: &Path, exit: &Exit) -> Option<Finding> {
    let (folder, text) = (folder.display(), exit.output.text());
    let last = text.lines().last().unwrap_or_default();
    if exit.code == NO_GIT {
        let message = format!(
            "{folder} was not examined: there is no git in the image, and this machine's could not stand in"
        );
        return Some(Check::History.skipped(message, "install git in the image"));
    }
    if exit.code != 0 {
        let message = format!("{folder} was not examined: {last:.200}");
        return Some(Check::History.skipped(message, "see that `git fsck` passes there"));
    }
    let (kind, rest) = last.split_once(' ')?;
    let (count, example) = rest.split_once(' ')?;
    let holds =
        |what: &str| format!("{folder} holds {what} ({count} in all), such as {example:.200}");
    match kind {
        "later" => Some(Check::History.error(holds("later commits"), PRUNE)),
        "other" => {
            Some(Check::History.warning(holds("older commits that do not lead to HEAD"), PRUNE))
        }
        "blobs" => Some(Check::History.warning(holds("files that belong to no commit"), PRUNE)),
        _ => None,
    }
}
