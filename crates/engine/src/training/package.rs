//! Tasks as an environment package for verifiers.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trialrun_core::{Context, Digest, Error, Result, Task};
use trialrun_formats::read_text_up_to;
use trialrun_plumbing::whole;
use trialrun_store::Store;

use crate::cluster_of;
use crate::holdout::is_stand_in;
use crate::keep::{portable, task_file};

const SOURCES: [(&str, &str); 4] = [
    ("__init__.py", include_str!("../../data/verifiers/environment/__init__.py")),
    ("harness.py", include_str!("../../data/verifiers/environment/harness.py")),
    ("taskset.py", include_str!("../../data/verifiers/environment/taskset.py")),
    ("py.typed", ""),
];
const FORMS: [(&str, &str); 2] = [
    ("pyproject.toml", include_str!("../../data/verifiers/pyproject.toml.in")),
    ("README.md", include_str!("../../data/verifiers/README.md.in")),
];
const MANIFEST: &str = "tasks.json";
const MAX_MANIFEST_MIB: u64 = 2048;

/// So that no name hides a module of Python's or a plugin of verifiers'.
const PREFIX: &str = "trialrun_";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    SingleTurn,
    Stateful,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    Train,
    Eval,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SplitBy {
    Task,
    Cluster,
}

pub struct Packing {
    pub kind: Kind,
    /// Of the groups that are kept together, in 0..=1.
    pub eval_share: f64,
    pub split_by: SplitBy,
    pub seed: u64,
    /// A trialrun program to take along.
    pub binary: Option<PathBuf>,
}

pub struct Package {
    /// The folder of its Python module.
    module: PathBuf,
    manifest: Manifest,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    kind: Kind,
    tasks: Vec<Row>,
}

/// It goes into every trace, so it holds nothing that the model may not see.
#[derive(Serialize, Deserialize)]
struct Row {
    name: String,
    file: String,
    split: Split,
    digest: Digest,
    judge: Digest,
    cluster: Option<String>,
    prompt: String,
}

impl Package {
    /// The folder appears whole or not at all.
    pub fn write(tasks: &[Task], how: &Packing, to: &Path, store: &Store) -> Result<Self> {
        tasks.iter().try_for_each(|it| check(it, how.kind))?;
        let action = format!("cannot write {}", to.display());
        let folder = std::path::absolute(to).context(&action)?;
        let module = module_name(&folder)?;
        if whole::is_taken(&folder) {
            let error = Error::new("there is already something here").at(folder.display(), None);
            return Err(error.hint("give a new or empty folder"));
        }
        let row = |(task, split): (&Task, Split)| Row {
            name: task.name.clone(),
            file: format!("tasks/{}{}", Digest::of(&portable::record(task)), task_file::SUFFIX),
            split,
            digest: task.digest(),
            judge: task.judge.digest(),
            cluster: cluster_of(task).map(String::from),
            prompt: task.instruction.clone(),
        };
        let rows = tasks.iter().zip(splits(tasks, how)?).map(row).collect();
        let manifest = Manifest { kind: how.kind, tasks: rows };
        let package = Self { module: folder.join(&module), manifest };

        whole::folder(to, |draft| {
            let inside = draft.join(&module);
            fs::create_dir_all(inside.join("tasks")).context(&action)?;
            for (task, row) in tasks.iter().zip(&package.manifest.tasks) {
                let mut file = File::create(inside.join(&row.file)).context(&action)?;
                task_file::write(task, store, &mut file)?;
            }
            let manifest = serde_json::to_string_pretty(&package.manifest).context(&action)?;
            for (name, text) in SOURCES.into_iter().chain([(MANIFEST, &*manifest)]) {
                fs::write(inside.join(name), text).context(&action)?;
            }
            for (name, form) in FORMS {
                fs::write(draft.join(name), package.fill_in(form)).context(&action)?;
            }
            if let Some(binary) = &how.binary {
                fs::copy(binary, inside.join("trialrun")).context(&action)?;
            }
            Ok(())
        })?;
        Ok(package)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let module = Self::module_in(folder).ok_or_else(|| {
            Error::new("this is not an exported environment")
                .at(folder.display(), None)
                .hint("make one with `trialrun export TASKS --format verifiers -o FOLDER`")
        })?;
        let file = module.join(MANIFEST);
        let text = read_text_up_to(&file, MAX_MANIFEST_MIB)?;
        let manifest = serde_json::from_str(&text).context(file.display())?;
        Ok(Self { module, manifest })
    }

    pub fn is_at(folder: &Path) -> bool {
        Self::module_in(folder).is_some()
    }

    fn module_in(folder: &Path) -> Option<PathBuf> {
        let entries = fs::read_dir(folder.canonicalize().ok()?).ok()?.flatten();
        let ours = entries.filter(|it| it.file_name().to_string_lossy().starts_with(PREFIX));
        ours.map(|it| it.path()).find(|it| it.join(MANIFEST).is_file())
    }

    pub fn folder(&self) -> &Path {
        self.module.parent().unwrap_or(&self.module)
    }

    /// As pip and verifiers know it.
    pub fn name(&self) -> String {
        self.module.file_name().unwrap_or_default().to_string_lossy().replace('_', "-")
    }

    /// What reads the tasks of that split, or all of them.
    pub fn sources(&self, split: Option<Split>) -> Vec<String> {
        let rows = self.manifest.tasks.iter().filter(|row| split.is_none_or(|it| it == row.split));
        rows.map(|it| self.module.join(&it.file).display().to_string()).collect()
    }

    pub fn count(&self, split: Split) -> usize {
        self.manifest.tasks.iter().filter(|it| it.split == split).count()
    }

    fn fill_in(&self, form: &str) -> String {
        let kind = if self.manifest.kind == Kind::Stateful { "stateful" } else { "single-turn" };
        form.replace("@NAME@", &self.name())
            .replace("@MODULE@", &self.name().replace('-', "_"))
            .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
            .replace("@KIND@", kind)
            .replace("@TRAIN@", &self.count(Split::Train).to_string())
            .replace("@EVAL@", &self.count(Split::Eval).to_string())
    }
}

fn check(task: &Task, kind: Kind) -> Result<()> {
    let refuse =
        |why: &str, hint: &str| Err(Error::new(format!("task `{}` {why}", task.name)).hint(hint));
    if task.is_held_out() || is_stand_in(task) {
        return refuse("is held out, so it is not exported", "leave it out with --exclude");
    }
    if kind == Kind::SingleTurn && task.world.is_some() {
        return refuse("has a world, which one reply cannot operate", "leave --single-turn out");
    }
    Ok(())
}

fn module_name(folder: &Path) -> Result<String> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = name.replace(['-', '.', ' '], "_");
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    if !is_plain || !name.ends_with(char::is_alphanumeric) {
        let error = Error::new("a Python package cannot be named after this folder");
        return Err(error.at(folder.display(), None).hint("use letters, digits and hyphens"));
    }
    Ok(format!("{PREFIX}{}", name.strip_prefix(PREFIX).unwrap_or(&name)))
}

/// Does not depend on the order of the tasks.
fn splits(tasks: &[Task], how: &Packing) -> Result<Vec<Split>> {
    // By digest, so that one task under two names is never on both sides.
    let group = |task: &Task| match cluster_of(task).filter(|_| how.split_by == SplitBy::Cluster) {
        Some(cluster) => Digest::of_value(&(how.seed, cluster)),
        None => Digest::of_value(&(how.seed, task.digest())),
    };
    let groups: Vec<_> = tasks.iter().map(group).collect();
    let drawn = BTreeSet::from_iter(&groups);
    let wanted = (how.eval_share * drawn.len() as f64).round() as usize;
    let count = match drawn.len() {
        _ if how.eval_share == 0.0 || how.eval_share == 1.0 => wanted,
        0 | 1 => {
            return Err(Error::new("these tasks are a single group, so they cannot be split")
                .hint("add others, or give --eval-share 0"));
        }
        all => wanted.clamp(1, all - 1),
    };
    let eval: HashSet<_> = drawn.into_iter().take(count).collect();
    Ok(groups.iter().map(|it| if eval.contains(it) { Split::Eval } else { Split::Train }).collect())
}
