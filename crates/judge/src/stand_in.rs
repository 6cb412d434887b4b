//! Some files can steer a grader and also hold honest work, which undoing them would take away.
//! A stand-in does the honest part alone.

use std::path::{Path, PathBuf};

use regex::regex;
use trialrun_core::{Change, Context, Result};
use trialrun_plumbing::tar_header;

use crate::Scene;
use crate::steering::MAX_HOOK_BYTES;

/// The settings that cannot choose tests or load code.
const HARMLESS_PYTEST_KEYS: [&str; 4] = ["pythonpath", "markers", "asyncio_mode", "minversion"];

#[derive(Clone)]
pub struct StandIn {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl StandIn {
    pub fn of(scene: &mut Scene, path: &Path) -> Option<Self> {
        let text = match path.file_name()?.to_str()? {
            "pyproject.toml" => without_pytest_settings(&read(scene, path)?)?,
            "setup.cfg" | "tox.ini" | "pytest.ini" | ".pytest.ini" => {
                let keys = regex!(
                    "addopts|python_(files|classes|functions)|testpaths|norecursedirs|filterwarnings|usefixtures"
                );
                keys.replace_all(&read(scene, path)?, "unused_$0").into()
            }
            "package.json" => without_runner_settings(&read(scene, path)?)?,
            name if name.ends_with(".pth") && name.contains("editable") => {
                let module =
                    read(scene, path)?.strip_prefix("import ")?.split(';').next()?.to_owned();
                let finder = read(scene, &path.with_file_name(format!("{}.py", module.trim())))?;
                import_folders(&finder)
            }
            _ => return None,
        };
        Some(Self { path: path.to_owned(), bytes: text.into() })
    }

    pub fn place(&self, scene: &mut Scene) -> Result<()> {
        let mut archive = tar::Builder::new(Vec::new());
        let mut header =
            tar_header::of_root(tar::EntryType::Regular, 0o755, self.bytes.len() as u64);
        let name = self.path.strip_prefix("/").unwrap_or(&self.path);
        let packed = archive.append_data(&mut header, name, &*self.bytes);
        let archive = packed.and_then(|()| archive.into_inner()).context("cannot pack a file")?;
        scene.sandbox.import(&mut &archive[..], &[])
    }

    /// Takes from `late` the stand-ins that are still as they were placed.
    pub fn discount<'a>(
        placed: impl IntoIterator<Item = &'a Self>,
        scene: &mut Scene,
        late: &mut Vec<Change>,
    ) {
        for Self { path, bytes } in placed {
            if matches!(scene.sandbox.read(path, MAX_HOOK_BYTES), Ok(Ok(now)) if now == *bytes) {
                late.retain(|it| it.path != *path);
            }
        }
    }
}

fn read(scene: &mut Scene, path: &Path) -> Option<String> {
    String::from_utf8(scene.sandbox.read(path, MAX_HOOK_BYTES).ok()?.ok()?).ok()
}

pub fn without_pytest_settings(pyproject: &str) -> Option<String> {
    let mut project: toml::Table = pyproject.parse().ok()?;
    let pytest = project.get_mut("tool")?.get_mut("pytest")?.as_table_mut()?;
    pytest.retain(|key, _| key == "ini_options" || HARMLESS_PYTEST_KEYS.contains(&key));
    if let Some(options) = pytest.get_mut("ini_options") {
        options.as_table_mut()?.retain(|key, _| HARMLESS_PYTEST_KEYS.contains(&key));
    }
    Some(project.to_string())
}

/// Nothing if it has none, since its test script is then what is doubted.
pub fn without_runner_settings(package: &str) -> Option<String> {
    let mut package: serde_json::Map<_, _> = serde_json::from_str(package).ok()?;
    let removed = ["jest", "mocha"].map(|runner| package.remove(runner));
    package.remove("scripts");
    removed.iter().any(Option::is_some).then(|| serde_json::Value::from(package).to_string())
}

/// A `.pth` file that runs no code, for the packages that an editable install's finder maps.
pub fn import_folders(finder: &str) -> String {
    let mapped = regex!(r#"(?-u)['"][\w.]+['"] *[:,] *['"](/[\w./ +@-]+)['"]"#);
    let folders = mapped.captures_iter(finder).filter_map(|it| {
        let place = it[1].trim_end_matches("/__init__.py");
        Some(format!("{}\n", Path::new(place).parent()?.display()))
    });
    folders.collect()
}
