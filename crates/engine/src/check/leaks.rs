//! Tests, solutions and expected values where an agent can read them.
//!
//! Graders often keep a copy of the inputs, and solutions often move files about. So only text that
//! is known to give something away is looked for, and a file that the instruction offers is no leak.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use trialrun_core::{Method, Result, Rule};
use trialrun_judge::Scene;

use super::material::{Material, holds, is_code, looks_like_answer};
use super::search::find;
use super::{Check, Finding};

/// Shorter text turns up by chance.
const MIN_VALUE_BYTES: usize = 4;
const MIN_CODE_BYTES: usize = 24;
const MAX_FINDINGS: usize = 10;

/// A copy may differ by so much white space at its ends.
const PADDING: usize = 2;

struct Secret {
    what: String,
    /// Its size as a file.
    size: usize,
    is_code: bool,
    /// Not even the instruction can offer it.
    is_entry: bool,
}

/// By their bytes, without white space at the ends.
pub struct Secrets<'a>(BTreeMap<&'a [u8], Secret>, &'a Material<'a>);

impl<'a> Secrets<'a> {
    pub fn of(material: &'a Material) -> Self {
        let mut all = BTreeMap::new();
        let mut add = |bytes: &'a [u8], what: String, is_code: bool, is_entry: bool| {
            let (text, size) = (bytes.trim_ascii(), bytes.len());
            if text.len() >= if is_code { MIN_CODE_BYTES } else { 1 } {
                all.entry(text).or_insert(Secret { what, size, is_code, is_entry });
            }
        };
        let private = || material.tests.iter().chain(&material.solution);
        for (path, bytes) in private() {
            let shown = path.strip_prefix("/").unwrap_or(path).display().to_string();
            let entries = ["tests/test.sh", "solution/solve.sh", "solution/solve.py"];
            let is_entry = entries.contains(&&*shown);
            let is_test = is_code(path) && (shown.starts_with("tests/") && is_test_name(path));
            let is_patch = shown.ends_with(".patch") || shown.ends_with(".diff");
            if is_entry || is_test || is_patch || looks_like_answer(path) {
                add(bytes, shown, is_code(path), is_entry);
            }
        }
        if let Method::Criteria(criteria) = &material.task.judge.method {
            for criterion in criteria {
                if let Rule::Exact { expected, .. } | Rule::Number { expected, .. } =
                    &criterion.rule
                {
                    let what = format!("the value that check `{}` expects", criterion.name);
                    add(expected.as_bytes(), what, false, false);
                }
            }
        }
        for path in material.outputs() {
            let bytes = &material.written[path];
            if private().any(|it| memchr::memmem::find(it.1, bytes.trim_ascii()).is_some()) {
                let what = format!("what the solution writes to {}", path.display());
                add(bytes, what, is_code(path), false);
            }
        }
        Self(all, material)
    }

    pub fn in_instruction(&self) -> Vec<Finding> {
        let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let instruction = squeeze(&self.1.told);
        let finding = |(bytes, secret): (&&[u8], &Secret)| {
            let text = str::from_utf8(bytes).ok()?;
            let text = squeeze(
                text.strip_prefix("#!").and_then(|it| it.split_once('\n')).map_or(text, |it| it.1),
            );
            // One word is likely one of the choices that the instruction lists.
            let is_telling =
                text.len() >= MIN_VALUE_BYTES && !text.chars().all(char::is_alphabetic);
            if !is_telling || !holds(&instruction, &text) {
                return None;
            }
            let message = format!("the instruction holds {}: `{text:.60}`", secret.what);
            let fix = "take it out of instruction.md, or give an example with other values";
            // A short phrase may be dictated on purpose.
            Some(
                match text.len() >= MIN_CODE_BYTES || text.contains(|it: char| it.is_ascii_digit())
                {
                    true => Check::Leaks.error(message, fix),
                    false => Check::Leaks.warning(message, fix),
                },
            )
        };
        self.0.iter().filter_map(finding).take(MAX_FINDINGS).collect()
    }

    /// Among the files that steps lay in the workspace.
    pub fn in_handed_files(&self) -> Vec<Finding> {
        let copies = (self.1.handed.iter())
            .filter_map(|(path, bytes)| self.copy(path, "a step's workdir/", bytes.trim_ascii()));
        let fix =
            "keep it out of workdir/; if the agent is meant to read it, name it in the instruction";
        copies.map(|it| Finding { fix: fix.into(), ..it }).take(MAX_FINDINGS).collect()
    }

    pub fn in_image(
        &self,
        scene: &mut Scene,
        on_host: bool,
        go_on: &dyn Fn() -> bool,
    ) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for (name, value) in scene.env.iter().filter(|it| it.1.len() >= MIN_VALUE_BYTES) {
            let secret =
                self.0.get(value.as_bytes().trim_ascii()).filter(|_| !value.starts_with('/'));
            findings.extend(secret.map(|secret| {
                let message = format!("the agent's variable {name} holds {}", secret.what);
                Check::Leaks.error(message, "move it to [verifier.env]")
            }));
        }
        let sizes = self
            .0
            .iter()
            .flat_map(|(text, it)| (text.len()..=text.len() + PADDING).chain([it.size]));
        let sizes: BTreeSet<_> = sizes.collect();
        let Some(largest) = sizes.last() else { return Ok(findings) };
        let tests = sizes.iter().flat_map(|size| ["-o".into(), "-size".into(), format!("{size}c")]);
        let tests: Vec<String> = ["-type", "f", "("]
            .map(String::from)
            .into_iter()
            .chain(tests.skip(1))
            .chain([")".into()])
            .collect();
        let paths = match find(scene, on_host, &tests, go_on)? {
            Ok(paths) => paths,
            Err(skipped) => return Ok([findings, vec![skipped.of(Check::Leaks)]].concat()),
        };
        for path in paths {
            let Ok(bytes) = scene.sandbox.read(&path, *largest as u64)? else { continue };
            findings.extend(self.copy(&path, "the image", bytes.trim_ascii()));
        }
        findings.truncate(MAX_FINDINGS);
        Ok(findings)
    }

    fn copy(&self, path: &Path, holder: &str, text: &[u8]) -> Option<Finding> {
        let (secret, material) = (self.0.get(text)?, self.1);
        let is_moved = material.deleted.iter().any(|it| path.starts_with(it));
        let is_untouched = material.written.get(path).is_some_and(|it| it.trim_ascii() == text);
        let is_near =
            !path.starts_with("/usr") && !path.starts_with("/etc") && !path.starts_with("/var");
        let is_chance = match text.len() {
            _ if secret.is_code => false,
            ..MIN_VALUE_BYTES => !(is_near && looks_like_answer(path)),
            length => length < MIN_CODE_BYTES && !is_near,
        };
        if !secret.is_entry && (is_moved || is_untouched || is_chance || material.is_offered(path))
        {
            return None;
        }
        let fix = match secret.is_entry {
            true => "keep it out of environment/ and the Dockerfile",
            false => {
                "keep it out of the image; if the agent is meant to read it, name it in the instruction"
            }
        };
        Some(
            Check::Leaks
                .error(format!("{} in {holder} is a copy of {}", path.display(), secret.what), fix),
        )
    }
}

/// Other code in tests/ may be a pristine copy of what the agent is given.
fn is_test_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    ["test", "spec", "check", "grade", "verif", "judge"].iter().any(|it| name.contains(it))
}
