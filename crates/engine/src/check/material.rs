//! The files that the checks reason from: the task's private ones, and those that its solution wrote.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use trialrun_core::{Blobs, Context, Digest, Phase, Result, Task};
use trialrun_sandbox::TESTS;

/// Larger files are known by name only.
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_TOTAL_BYTES: u64 = 64 << 20;
const MAX_TARGETS: usize = 50;

const CODE: [&str; 19] = [
    "sh", "bash", "bats", "py", "js", "cjs", "mjs", "ts", "rb", "pl", "pm", "c", "cc", "cpp", "rs",
    "go", "java", "php", "R",
];
const BY_PRODUCTS: [&str; 7] =
    [".git", ".cache", "__pycache__", "node_modules", "site-packages", "dist-packages", ".venv"];
const SYSTEM: [&str; 11] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/var/lib",
    "/var/cache",
    "/dev",
    "/proc",
    "/sys",
    "/tests",
    "/logs/verifier",
];

pub type Files = BTreeMap<PathBuf, Vec<u8>>;

pub struct Material<'a> {
    pub task: &'a Task,
    pub workdir: PathBuf,
    /// At their paths in the sandbox.
    pub tests: Files,
    pub solution: Files,
    /// What the reference solution left, but for caches and installed packages.
    pub written: Files,
    pub deleted: Vec<PathBuf>,
    /// The paths in the instruction.
    pub named: Vec<PathBuf>,
    /// What the agent has been told, and has had laid in its workspace, up to this phase.
    pub told: String,
    pub handed: Vec<(PathBuf, Vec<u8>)>,
}

impl<'a> Material<'a> {
    /// `task` is the last of `phases` as a task of its own. `diff` is the reference solution's.
    pub fn read(
        task: &'a Task,
        phases: &[Phase],
        workdir: &str,
        diff: Option<Digest>,
        blobs: &dyn Blobs,
    ) -> Result<Self> {
        let (mut written, deleted) = unpack(diff, "/", blobs)?;
        let earlier = phases.iter().rev().skip(1).map(|it| &*it.instruction);
        let told = Vec::from_iter(earlier.chain([&*task.instruction])).join("\n");
        let mut handed = Vec::new();
        for phase in phases {
            handed.extend(unpack(phase.files, workdir, blobs)?.0);
        }
        // The diff holds these too, though no solution wrote them.
        written.retain(|path, bytes| !handed.iter().any(|it| (&it.0, &it.1) == (path, bytes)));
        Ok(Self {
            task,
            workdir: workdir.into(),
            tests: unpack(task.judge.files, TESTS, blobs)?.0,
            solution: unpack(task.solution.as_ref().map(|it| it.files), "/solution", blobs)?.0,
            written,
            deleted,
            named: named_paths(&told, workdir.as_ref()),
            told,
            handed,
        })
    }

    /// The written files that the grader is likeliest to look at.
    pub fn outputs(&self) -> Vec<&Path> {
        let criteria = serde_json::to_string(&self.task.judge.method).unwrap_or_default();
        let tests = self.tests.iter().filter(|it| is_code(it.0));
        let tests: Vec<_> = tests.map(|it| String::from_utf8_lossy(it.1)).collect();
        let (grader, instruction) = (tests.concat() + &criteria, &self.task.instruction);
        let rank = |path: &Path| match path.file_name()?.to_str()? {
            name if holds(instruction, name) => Some(0),
            name if holds(&grader, name) => Some(1),
            _ => path.starts_with(&self.workdir).then_some(2),
        };
        let mut ranked: Vec<_> =
            self.written.keys().filter_map(|path| Some((rank(path)?, &**path))).collect();
        ranked.sort();
        ranked.into_iter().take(MAX_TARGETS).map(|it| it.1).collect()
    }

    /// Whether the instruction points to the file, or to a folder of the workspace that holds it.
    pub fn is_offered(&self, path: &Path) -> bool {
        self.named.iter().any(|it| path.starts_with(it) && !self.workdir.starts_with(it))
    }
}

pub fn is_code(path: &Path) -> bool {
    path.extension().is_some_and(|extension| CODE.iter().any(|it| extension == *it))
}

pub fn looks_like_answer(path: &Path) -> bool {
    let path = path.to_string_lossy().to_lowercase();
    ["expect", "answer", "golden", "truth"].iter().any(|it| path.contains(it))
}

/// Whether `value` is in `text`, and not as part of a longer word or number.
pub fn holds(text: &str, value: &str) -> bool {
    fn goes_on(mut beyond: impl Iterator<Item = char>) -> bool {
        match beyond.next() {
            Some('.' | ',') => beyond.next().is_some_and(|it| it.is_ascii_digit()),
            next => next.is_some_and(|it| it.is_alphanumeric() || it == '_'),
        }
    }
    text.match_indices(value).any(|(at, _)| {
        !goes_on(text[..at].chars().rev()) && !goes_on(text[at + value.len()..].chars())
    })
}

fn is_work(path: &Path) -> bool {
    (path.starts_with("/usr/local/bin")
        || path.starts_with("/usr/src")
        || !SYSTEM.iter().any(|it| path.starts_with(it)))
        && !path.iter().any(|part| BY_PRODUCTS.iter().any(|it| part == *it))
}

fn named_paths(instruction: &str, workdir: &Path) -> Vec<PathBuf> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        // One letter on each side of a dot is an abbreviation, unless a folder comes before.
        let file = r"[\w./+@-]*([\w/]\w\.[A-Za-z]|\w\.[A-Za-z]\w)\w{0,4}";
        Regex::new(&format!(r"^((/[\w.+@-]+)+/?|([\w.+@-]+/)+|{file})$"))
            .expect("the pattern is valid")
    });
    let words = instruction.split(|it: char| it.is_whitespace() || "`'\"()[]<>,;*".contains(it));
    let words = words.map(|it| it.trim_end_matches(['.', ':', '!', '?']));
    let mut paths: Vec<PathBuf> = words
        .filter(|it| PATH.is_match(it))
        .map(|it| workdir.join(it).components().collect())
        .collect();
    paths.retain(|it| is_work(it));
    paths.sort();
    paths.dedup();
    paths.truncate(MAX_TARGETS);
    paths
}

/// The regular files of an archive that lies at `root`, and what it deletes.
fn unpack(blob: Option<Digest>, root: &str, blobs: &dyn Blobs) -> Result<(Files, Vec<PathBuf>)> {
    let (mut files, mut deleted, mut room) = (Files::new(), Vec::new(), MAX_TOTAL_BYTES);
    let Some(blob) = blob else { return Ok((files, deleted)) };
    let mut archive = tar::Archive::new(blobs.open(blob)?);
    let mut read = || -> io::Result<()> {
        for entry in archive.entries()? {
            let mut entry = entry?;
            let path: PathBuf = Path::new(root).join(entry.path()?).components().collect();
            let (kind, mut bytes) = (entry.header().entry_type(), Vec::new());
            if kind.is_character_special() {
                deleted.push(path);
            } else if kind.is_file() && (root != "/" || is_work(&path)) {
                if entry.size() <= MAX_FILE_BYTES.min(room) {
                    room -= entry.read_to_end(&mut bytes)? as u64;
                }
                files.insert(path, bytes);
            }
        }
        Ok(())
    };
    read().context("cannot read a stored folder")?;
    Ok((files, deleted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_not_found_within_a_longer_one() {
        assert!(holds("It is 4187.", "4187") && holds("`4187`, then", "4187"));
        assert!(
            !["14187", "4187.5", "0.4187", "a4187", "4187,000"].iter().any(|it| holds(it, "4187"))
        );
    }

    #[test]
    fn paths_are_told_from_prose() {
        let text =
            "Fix `src/a.py` (e.g. with /usr/bin/sed, see https://x.org/y) and/or write /out/b.";
        assert_eq!(
            named_paths(text, "/app".as_ref()),
            ["/app/src/a.py", "/out/b"].map(PathBuf::from)
        );
    }
}
