//! Tasks from git repositories, named by URL or listed in a Harbor registry.
//!
//! ```text
//! CACHE/git/URL'S DIGEST/objects.git   what has been fetched
//! CACHE/git/URL'S DIGEST/COMMIT        its files, which never change
//! ```

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use trialrun_core::{Context, Digest, Error, Result, Warning};
use trialrun_formats::harbor_job::{Listed, Registry};
use trialrun_sandbox::Options;
use walkdir::WalkDir;

use crate::dataset::DatasetId;

const MAX_REGISTRY_BYTES: u64 = 256 << 20;
const REMOTE: [&str; 5] = ["https://", "http://", "ssh://", "git://", "git@"];
const LOCAL: &str = "file://";

/// Whether a source of tasks is a git URL.
pub fn is_repository(source: &str) -> bool {
    REMOTE.iter().chain([&LOCAL]).any(|it| source.starts_with(it))
}

/// Where a `registry.json` is.
#[derive(Clone, Copy)]
pub enum RegistryAt<'a> {
    Path(&'a Path),
    Url(&'a str),
}

pub struct Fetcher<'a> {
    cache: PathBuf,
    is_online: bool,
    registry: Option<(Registry, RegistryAt<'a>)>,
    /// By URL and ref, so that a branch means one commit throughout.
    checkouts: HashMap<(String, String), PathBuf>,
    /// Each repository and the commit that it was pinned to.
    pub pins: Vec<String>,
    pub warnings: Vec<Warning>,
}

impl<'a> Fetcher<'a> {
    pub fn new(options: &Options, registry: Option<RegistryAt<'a>>) -> Result<Self> {
        let registry = registry.map(|at| read_registry(at, options.pull).map(|it| (it, at)));
        let cache =
            std::path::absolute(options.cache.join("git")).context("cannot find the cache")?;
        let (checkouts, pins, warnings) = Default::default();
        Ok(Self {
            cache,
            is_online: options.pull,
            registry: registry.transpose()?,
            checkouts,
            pins,
            warnings,
        })
    }

    /// Folders in place of `URL[#REF[:FOLDER]]` or of the registry's `NAME@VERSION`. Any other
    /// source stays as it is.
    pub fn resolve(&mut self, source: &str) -> Result<Vec<String>> {
        if is_repository(source) {
            return Ok(vec![self.repository(source)?.0.display().to_string()]);
        }
        let is_listed = source.parse::<DatasetId>().is_ok()
            || !source.contains([':', '/']) && !Path::new(source).exists();
        let Some((registry, at)) = self.registry.take_if(|_| is_listed) else {
            return Ok(vec![source.into()]);
        };
        let folders = registry.tasks(source).and_then(|(tasks, warning)| {
            self.warnings.extend(warning);
            tasks.iter().map(|task| self.listed(task, at)).collect()
        });
        self.registry = Some((registry, at));
        folders
    }

    /// The folder that `URL[#REF[:FOLDER]]` names, and its checkout, which is named as the commit.
    pub(crate) fn repository(&mut self, source: &str) -> Result<(PathBuf, PathBuf)> {
        let (url, rest) = source.split_once('#').unwrap_or((source, ""));
        let (revision, folder) = rest.split_once(':').unwrap_or((rest, ""));
        let folder = self.folder(url, revision, folder)?;
        Ok((folder.into(), self.checkouts[&(url.into(), revision.into())].clone()))
    }

    fn listed(&mut self, task: &Listed, at: RegistryAt) -> Result<String> {
        let url = task.git_url.as_deref().map(str::trim);
        let is_remote = url.is_some_and(|url| REMOTE.iter().any(|it| url.starts_with(it)));
        match (url, at) {
            (_, RegistryAt::Url(registry)) if !is_remote => Err(Error::new(format!(
                "task `{:.200}` is not in a remote repository, and a registry from a URL may name nothing else",
                task.path
            ))
            .at(shown(registry), None)),
            (None, RegistryAt::Path(registry)) if !Path::new(&task.path).exists() => {
                Ok(registry.with_file_name("").join(".").join(&task.path).display().to_string())
            }
            (None, _) => Ok(Path::new(".").join(&task.path).display().to_string()),
            (Some(url), _) => self.folder(url, task.git_commit_id.as_deref().unwrap_or("").trim(), &task.path),
        }
    }

    fn folder(&mut self, url: &str, revision: &str, folder: &str) -> Result<String> {
        let key = (url.to_owned(), revision.to_owned());
        let at_url = |error: Error| error.at(shown(url), None);
        if !self.checkouts.contains_key(&key) {
            let checkout = self.check_out(url, revision).map_err(at_url)?;
            self.pins.push(format!(
                "{}#{}",
                shown(url),
                checkout.file_name().unwrap_or_default().display()
            ));
            self.checkouts.insert(key.clone(), checkout);
        }
        confined(&self.checkouts[&key], folder).map(|it| it.display().to_string()).map_err(at_url)
    }

    fn check_out(&self, url: &str, revision: &str) -> Result<PathBuf> {
        let is_plain = |it: char| it.is_alphanumeric() || "._-/+@".contains(it);
        if !is_repository(url) || url.contains(char::is_control) {
            return Err(Error::new("this is not a git URL")
                .hint("begin it with https://, ssh://, git@ or file://"));
        }
        if revision.starts_with(['-', '+']) || !revision.chars().all(is_plain) {
            return Err(Error::new(format!(
                "`{revision:.100}` is not a branch, a tag or a commit"
            )));
        }
        let action = format!("cannot use the cache {}", self.cache.display());
        let home = self.cache.join(&Digest::of(url.as_bytes()).to_string()[..32]);
        let home = fs::create_dir_all(&home).and_then(|()| home.canonicalize()).context(&action)?;
        let is_commit =
            matches!(revision.len(), 40 | 64) && revision.chars().all(|it| it.is_ascii_hexdigit());
        if is_commit && home.join(revision).exists() {
            return Ok(home.join(revision));
        }
        if !self.is_online && !url.starts_with(LOCAL) {
            return Err(
                offline().hint("name a commit that was fetched before, or turn `offline` off")
            );
        }
        let turn = File::create(home.join("lock")).context(&action)?;
        turn.lock().context(&action)?;
        let git = Git { folder: home.join("objects.git"), url };
        git.run(&["init", "--quiet", "--bare", "--template="], None)?;
        let wanted = if revision.is_empty() { "HEAD" } else { revision };
        git.run(
            &[
                "fetch",
                "--quiet",
                "--depth=1",
                "--no-tags",
                "--no-recurse-submodules",
                "--",
                url,
                wanted,
            ],
            None,
        )
        .map_err(|error| {
            error.hint("check the URL, and give a branch, a tag or a whole commit id")
        })?;
        let commit = git.run(&["rev-parse", "--verify", "FETCH_HEAD^{commit}"], None)?;
        let checkout = home.join(&commit);
        if !checkout.exists() {
            let draft = tempfile::tempdir_in(&home).context(&action)?;
            git.run(&["read-tree", &commit], None)?;
            git.run(&["checkout-index", "--all"], Some(draft.path()))?;
            fs::rename(draft.path(), &checkout).context(&action)?;
        }
        Ok(checkout)
    }
}

struct Git<'a> {
    folder: PathBuf,
    url: &'a str,
}

impl Git<'_> {
    /// Gives what it prints. The user's own settings, such as credential helpers, apply.
    fn run(&self, arguments: &[&str], files: Option<&Path>) -> Result<String> {
        let mut git = Command::new("git");
        // Inside a hook, these would point at the user's own repository.
        for name in ["GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
            git.env_remove(name);
        }
        git.env("GIT_DIR", &self.folder).envs(files.map(|it| ("GIT_WORK_TREE", it)));
        git.env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file").env("GIT_TERMINAL_PROMPT", "0");
        for setting in
            ["core.hooksPath=/dev/null", "core.fsmonitor=false", "core.autocrlf=false", "gc.auto=0"]
        {
            git.args(["-c", setting]);
        }
        let output = git.args(arguments).stdin(Stdio::null()).output();
        let output = output.context("cannot start `git`").map_err(|it| it.hint("install it"))?;
        let text =
            |bytes| String::from_utf8_lossy(bytes).trim().replace(self.url, &shown(self.url));
        match output.status.success() {
            true => Ok(text(&output.stdout)),
            false => Err(Error::new(format!(
                "git {} failed: {:.1000}",
                arguments[0],
                text(&output.stderr)
            ))),
        }
    }
}

/// That folder of a checkout, if neither it nor any link in it leads outside.
fn confined(checkout: &Path, folder: &str) -> Result<PathBuf> {
    let leaves = |path: &Path| path.canonicalize().is_ok_and(|it| !it.starts_with(checkout));
    let path = checkout.join(folder.trim_matches('/'));
    if !path.exists() || leaves(&path) {
        return Err(Error::new(format!("this commit has no folder `{folder:.200}`")));
    }
    let mut entries = WalkDir::new(&path).follow_links(true).into_iter().flatten();
    match entries.find(|it| it.path_is_symlink() && leaves(it.path())) {
        Some(link) => {
            let name = link.path().strip_prefix(checkout).unwrap_or(link.path()).display();
            Err(Error::new(format!("the link `{name}` leads outside the repository")))
        }
        None => Ok(path),
    }
}

fn read_registry(at: RegistryAt, is_online: bool) -> Result<Registry> {
    let (place, bytes) = match at {
        RegistryAt::Path(path) => {
            let text = trialrun_formats::read_text_up_to(path, MAX_REGISTRY_BYTES >> 20);
            (path.display().to_string(), text.map(String::into_bytes))
        }
        RegistryAt::Url(url) if !is_online => (shown(url), Err(offline())),
        RegistryAt::Url(url) => (shown(url), trialrun_sandbox::download(url, MAX_REGISTRY_BYTES)),
    };
    Registry::parse(&bytes.map_err(|error| error.at(&place, None))?, &place)
}

pub(crate) fn offline() -> Error {
    Error::new("the setting `offline` forbids fetching this")
}

/// Without a password or a query, which may be secret.
pub(crate) fn shown(url: &str) -> String {
    let url = url.split('?').next().unwrap_or(url);
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let login = rest[..rest.find('/').unwrap_or(rest.len())].rfind('@');
    format!("{scheme}://{}", &rest[login.map_or(0, |at| at + 1)..])
}
