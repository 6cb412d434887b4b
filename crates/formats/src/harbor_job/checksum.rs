//! Whether a task's folder is the task that Harbor ran.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use ignore::WalkBuilder;
use ignore::gitignore::GitignoreBuilder;
use ring::digest::{Context, SHA256};

const FILES: [&str; 4] = ["task.toml", "instruction.md", "README.md", "trajectory.json"];
const FOLDERS: [&str; 4] = ["environment", "tests", "solution", "steps"];
const IGNORED: [&str; 6] = ["__pycache__/", "*.pyc", ".DS_Store", "*.swp", "*.swo", "*~"];
/// These change neither what an agent is given nor what its judge reports.
const HARMLESS: [&str; 4] = ["primary", "metrics", "allow_change", "services"];
const IGNORE_FILE: &str = ".harborignore";

/// Nothing, if that is no task's folder or cannot be read.
pub fn task_digest(folder: &Path) -> Option<String> {
    let folder = folder.canonicalize().ok().filter(|it| it.join(FILES[0]).is_file())?;
    let mut all = Context::new(&SHA256);
    for name in files(&folder)? {
        let (mut file, mut sum) = (File::open(folder.join(&name)).ok()?, Context::new(&SHA256));
        let mut buffer = [0; 1 << 16];
        while let count @ 1.. = file.read(&mut buffer).ok()? {
            sum.update(&buffer[..count]);
        }
        all.update(format!("{name}\0{}\n", hex(sum)).as_bytes());
    }
    Some(format!("sha256:{}", hex(all)))
}

/// A key of ours in its `task.toml` without which Harbor runs another task than we do.
pub fn ignored_by_harbor(folder: &Path) -> Option<String> {
    let root: toml::Value = toml::from_str(&crate::read_text(&folder.join(FILES[0])).ok()?).ok()?;
    let steps = root.get("steps").and_then(toml::Value::as_array).into_iter().flatten();
    let mut keys = steps.chain([&root]).filter_map(|it| it.get("trialrun")?.as_table()).flatten();
    keys.find(|it| !HARMLESS.contains(&it.0.as_str())).map(|it| format!("trialrun.{}", it.0))
}

fn hex(sum: Context) -> String {
    HEXLOWER.encode(sum.finish().as_ref())
}

fn files(folder: &Path) -> Option<Vec<String>> {
    let mut rules = GitignoreBuilder::new(folder);
    match folder.join(".gitignore") {
        own if own.is_file() => drop(rules.add(own)),
        _ => IGNORED.iter().try_for_each(|it| rules.add_line(None, it).map(drop)).ok()?,
    }
    let rules = rules.build().ok()?;
    let mut paths: Vec<PathBuf> = FILES.map(|it| folder.join(it)).into();
    for name in FOLDERS.into_iter().filter(|it| folder.join(it).is_dir()) {
        let mut walk = WalkBuilder::new(folder.join(name));
        walk.standard_filters(false);
        if name != "environment" {
            walk.add_custom_ignore_filename(IGNORE_FILE);
        }
        for entry in walk.build() {
            paths.push(entry.ok()?.into_path());
        }
    }
    paths.retain(|it| {
        it.is_file()
            && !it.ends_with(IGNORE_FILE)
            && !rules.matched_path_or_any_parents(it, false).is_ignore()
    });
    let name = |path: &PathBuf| Some(path.strip_prefix(folder).ok()?.to_str()?.to_owned());
    let mut names = paths.iter().map(name).collect::<Option<Vec<_>>>()?;
    names.sort();
    Some(names)
}
