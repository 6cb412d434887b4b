//! From what the user named to templates.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use trialrun_catalog as catalog;
use trialrun_core::{Context, Error};
use trialrun_formats::{nearest, read_in_parallel};
use walkdir::WalkDir;

use crate::read::{self, MAIN_FILE};
use crate::template::Template;

type Loaded = Result<Vec<Template>, Vec<Error>>;

/// How far below a folder templates are looked for: `DISCIPLINE/NAME`, and a little more.
const MAX_DEPTH: usize = 4;

/// The discipline and name of each built-in template.
pub fn entries() -> impl Iterator<Item = (&'static str, &'static str)> {
    catalog::names("templates").into_iter().flat_map(|discipline| {
        catalog::names(&format!("templates/{discipline}"))
            .into_iter()
            .map(move |it| (discipline, it))
    })
}

pub fn catalogue() -> Loaded {
    gather(read_in_parallel(&Vec::from_iter(entries()), |it| built_in(*it)))
}

pub fn built_in((discipline, name): (&str, &str)) -> Result<Template, Vec<Error>> {
    let files = catalog::files(&format!("templates/{discipline}/{name}")).unwrap_or_default();
    let files = files.into_iter().map(|(path, bytes)| (path.into(), bytes.into())).collect();
    read::template(name, &format!("builtin:{name}"), files)
}

/// Whether this names templates, and so no tasks.
pub fn is_template(source: &str) -> bool {
    match Path::new(source).exists() {
        true => !folders(Path::new(source)).is_empty(),
        false => matching(source).is_ok_and(|it| !it.is_empty()),
    }
}

/// Each source is a template's folder, a folder of them, or a built-in template's name, its
/// discipline, a glob on `DISCIPLINE/NAME` or `all`. Paths start at `base`.
pub fn load(sources: &[String], base: &Path) -> Loaded {
    gather(load_each(sources, base).into_iter().map(|it| it.1))
}

/// As [`load`], with what names each one that does not load.
pub fn load_each(sources: &[String], base: &Path) -> Vec<(String, Result<Template, Vec<Error>>)> {
    let mut results = Vec::new();
    for source in sources {
        let on_disk = folders(&base.join(source));
        results.extend(on_disk.iter().map(|it| (it.display().to_string(), read::folder(it))));
        match matching(source) {
            _ if !on_disk.is_empty() => {}
            Ok(found) if !found.is_empty() => {
                results.extend(found.into_iter().map(|it| (it.1.into(), built_in(it))))
            }
            _ => results.push((source.clone(), Err(vec![unknown(source, base)]))),
        }
    }
    results
}

/// A template named twice is taken once.
fn gather(results: impl IntoIterator<Item = Result<Template, Vec<Error>>>) -> Loaded {
    let (mut all, mut errors) = (Vec::<Template>::new(), Vec::new());
    for result in results {
        let Ok(template) = result.map_err(|more| errors.extend(more)) else { continue };
        match all.iter().find(|it| it.name == template.name) {
            None => all.push(template),
            Some(other) if other.digest == template.digest => {}
            Some(other) => errors.push(
                Error::new(format!("this template and {} have one name", other.source))
                    .at(&template.source, None)
                    .hint("rename one folder"),
            ),
        }
    }
    if errors.is_empty() { Ok(all) } else { Err(errors) }
}

fn matching(source: &str) -> trialrun_core::Result<Vec<(&'static str, &'static str)>> {
    let source = source.strip_prefix("builtin:").unwrap_or(source);
    let glob = GlobBuilder::new(if source == "all" { "*" } else { source }).build();
    let glob = glob.context("this is no glob")?.compile_matcher();
    let matches = |(discipline, name): &(&str, &str)| {
        [*discipline, name, &format!("{discipline}/{name}")].iter().any(|it| glob.is_match(it))
    };
    Ok(entries().filter(matches).collect())
}

/// The templates at or below a path. There are none where there is a task.
fn folders(path: &Path) -> Vec<PathBuf> {
    let path = match path.parent() {
        Some(folder) if read::is_main_file(path) => Path::new(".").join(folder),
        _ => path.into(),
    };
    let mut walk =
        WalkDir::new(path).max_depth(MAX_DEPTH).follow_links(true).sort_by_file_name().into_iter();
    let mut found = Vec::new();
    while let Some(entry) = walk.next() {
        let Some(entry) = entry.ok().filter(|it| it.file_type().is_dir()) else { continue };
        if entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".") {
            walk.skip_current_dir();
        } else if entry.path().join("task.toml").exists() {
            return Vec::new();
        } else if read::is_template(entry.path()) {
            found.push(entry.into_path());
            walk.skip_current_dir();
        }
    }
    found
}

fn unknown(source: &str, base: &Path) -> Error {
    if base.join(source).exists() {
        return Error::new(format!("there is no {MAIN_FILE} in {source}, or there are tasks too"))
            .hint("`trialrun init template NAME` writes one");
    }
    let error = Error::new(format!("there is no template `{source}`"));
    match nearest(source, entries().flat_map(|it| [it.0, it.1])) {
        Some(near) => error.hint(format!("did you mean `{near}`?")),
        None => error.hint("give a folder, or a name from `trialrun list templates`"),
    }
}
