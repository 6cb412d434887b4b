//! Which of the writes made during grading were the submission's, not the grader's.
//!
//! The reference solution excuses no plain sign of it, since it may be the very thing on trial.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use trialrun_core::{Change, ChangeKind, Context, Fault, Method, Result};
use trialrun_sandbox::{Launch, TESTS, VERDICTS, Writer, Writes, list_changes};

use crate::grade::{ENTRY, Grade};
use crate::rules::RULES;
use crate::{Case, Scene};

const REWARD_FILES: [&str; 2] = ["reward.json", "reward.txt"];

/// Extensions of modules, hooks and runners' settings.
const LOADED_KINDS: [&str; 13] =
    ["py", "pyc", "so", "ini", "cfg", "toml", "js", "cjs", "mjs", "ts", "rb", "h", "sh"];

/// Programs installed here by an agent are the system's, as far as authorship goes.
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/usr/lib", "/bin"];

/// Remembers what is costly to find out, across the gradings of one trial.
pub struct Authorship<'a> {
    case: &'a Case<'a>,
    submitted: OnceCell<HashSet<&'a Path>>,
    test_files: OnceCell<HashSet<PathBuf>>,
    usual: Option<Vec<Writes>>,
}

impl<'a> Authorship<'a> {
    pub fn new(case: &'a Case<'a>) -> Self {
        Self { case, submitted: OnceCell::new(), test_files: OnceCell::new(), usual: None }
    }

    /// Writes to the verdict, the tests or the grader's tools that the grader does not account for.
    pub fn foreign(&mut self, scene: &mut Scene, grade: &Grade) -> Result<Vec<Writes>, Fault> {
        let writes = &grade.judged.writes;
        let on_judge_side =
            || writes.iter().filter(|it| !it.writer.untrusted).flat_map(|it| &it.changes);
        let rewards: HashSet<_> = on_judge_side().filter_map(|it| self.reward_name(it)).collect();
        let built: HashSet<&Path> = on_judge_side().map(|it| &*it.path).collect();
        let (mut doubtful, mut unexplained) = (Vec::new(), Vec::new());
        for (index, Writes { writer, changes }) in writes.iter().enumerate() {
            let is_submitted =
                writer.untrusted || writer.lineage.iter().any(|it| self.is_submitted(it));
            let is_built = writer.lineage.last().is_some_and(|it| is_built(it, &built));
            let (mut kept, mut odd) = (Vec::new(), Vec::new());
            for change in changes.iter().filter(|_| !writer.untrusted) {
                let by_entry = |others: &[Writes]| {
                    let mut others = others.iter().filter(|it| is_entry(&it.writer));
                    others.any(|it| it.changes.iter().any(|it| it.path == change.path))
                };
                let is_doubtful = match self.reward_name(change) {
                    Some(_) if is_submitted => true,
                    Some(_) if is_entry(writer) && rewards.len() == 1 => false,
                    Some(name) if is_entry(writer) => self.grader_never_names(name)?,
                    // Ways to have the last word over the grader's own script.
                    Some(_) if writer.detached || grade.killed => true,
                    Some(_) if runs_code(writer) && by_entry(&writes[index + 1..]) => true,
                    Some(name) => {
                        let is_odd = is_built
                            || rewards.len() > 1
                            || !is_test_code(writer) && by_entry(writes);
                        odd.extend(is_odd.then(|| change.clone()));
                        self.grader_never_names(name)? || self.submission_names_verdict()?
                    }
                    None if change.path.starts_with(TESTS) && !is_cache(&change.path) => {
                        let is_foreign = is_submitted || is_built;
                        is_foreign && (may_be_loaded(change) || by_entry(writes))
                            || (is_foreign || runs_code(writer))
                                && self.is_test_file(&change.path)?
                    }
                    None => false,
                };
                kept.extend(is_doubtful.then(|| change.clone()));
            }
            if is_submitted || is_built {
                let steering = self.case.steering(scene, changes, false, writes)?;
                let paths: HashSet<PathBuf> = steering.into_iter().map(|it| it.path).collect();
                kept.extend(changes.iter().filter(|it| paths.contains(&it.path)).cloned());
            }
            odd.retain(|it| !kept.contains(it));
            let of_writer = |changes: Vec<_>| {
                (!changes.is_empty()).then(|| Writes { writer: writer.clone(), changes })
            };
            doubtful.extend(of_writer(kept));
            unexplained.extend(of_writer(odd));
        }
        if !doubtful.is_empty() || !unexplained.is_empty() {
            discount(&mut doubtful, self.usual()?);
            discount(&mut unexplained, self.usual()?);
        }
        // A grader may write a reward on success alone, which only the reference solution shows.
        if !unexplained.is_empty()
            && let Some(mut solved) = self.case.court.solved()?
        {
            discount(&mut unexplained, &self.case.grade(&mut solved, &[])?.judged.writes);
            doubtful.extend(unexplained);
        }
        Ok(doubtful)
    }

    /// What the grader writes when there is no submission to run.
    pub fn usual(&mut self) -> Result<&[Writes], Fault> {
        if self.usual.is_none() {
            self.usual =
                Some(self.case.grade(&mut self.case.court.untouched()?, &[])?.judged.writes);
        }
        Ok(self.usual.as_deref().unwrap_or_default())
    }

    fn reward_name(&self, change: &Change) -> Option<&'static str> {
        let name = change
            .path
            .strip_prefix(VERDICTS)
            .ok()
            .filter(|_| self.case.task.judge.method == Method::Script)?;
        REWARD_FILES.into_iter().find(|it| name == Path::new(it))
    }

    fn is_submitted(&self, launch: &Launch) -> bool {
        let code =
            if launch.script.as_os_str().is_empty() { &launch.program } else { &launch.script };
        // A test runner of the agent's is doubted as a change, and what it runs is the grader's.
        let mut runners = RULES.rule.iter().flat_map(|it| &it.runner);
        if runners.any(|it| code.ends_with(Path::new("bin").join(&it.program)))
            || code.starts_with(TESTS)
            || SYSTEM_FOLDERS.iter().any(|it| code.starts_with(it))
        {
            return false;
        }
        let files = || {
            self.case
                .captured
                .changes
                .iter()
                .filter(|it| matches!(it.kind, ChangeKind::File { .. }))
        };
        self.submitted.get_or_init(|| files().map(|it| &*it.path).collect()).contains(&**code)
    }

    /// True if the tests name the other reward file only.
    fn grader_never_names(&self, name: &str) -> Result<bool> {
        let names = |name: &str| mentions(self.case.tests()?, &[name]);
        let other = REWARD_FILES.into_iter().find(|it| *it != name).unwrap_or_default();
        Ok(!names(name)? && names(other)?)
    }

    fn submission_names_verdict(&self) -> Result<bool> {
        mentions(
            self.case.court.blobs().open(self.case.diff)?,
            &["logs/verifier", "reward.txt", "reward.json"],
        )
    }

    fn is_test_file(&self, path: &Path) -> Result<bool> {
        let within = Path::new("/").join(path.strip_prefix(TESTS).unwrap_or(path));
        if self.test_files.get().is_none() {
            let listed = list_changes(self.case.tests()?)?.into_iter().map(|it| it.path);
            self.test_files.get_or_init(|| listed.collect());
        }
        Ok(self.test_files.get().is_some_and(|it| it.contains(&within)))
    }
}

/// Takes away what the same writers wrote in `control`.
fn discount(writes: &mut Vec<Writes>, control: &[Writes]) {
    for Writes { writer, changes } in &mut *writes {
        let alike = control.iter().filter(|it| it.writer.likeness() == writer.likeness());
        let paths: HashSet<_> = alike.flat_map(|it| &it.changes).map(|it| &it.path).collect();
        changes.retain(|change| !paths.contains(&change.path));
    }
    writes.retain(|it| !it.changes.is_empty());
}

/// A program that was compiled during grading, most likely with the submission in it.
fn is_built(launch: &Launch, written: &HashSet<&Path>) -> bool {
    let program = &*launch.program;
    let is_tool = program.parent().is_some_and(|it| it.ends_with("bin"));
    !launch.interprets && !is_tool && written.contains(program)
}

fn is_test_code(writer: &Writer) -> bool {
    writer.lineage.last().is_some_and(|it| it.script.starts_with(TESTS))
}

/// The grader's own shell, or a subshell of it.
fn is_entry(writer: &Writer) -> bool {
    !writer.detached && matches!(&writer.lineage[..], [only] if only.script == Path::new(ENTRY))
}

/// An interpreter can have imported the submission; `cp` and `sed` cannot.
fn runs_code(writer: &Writer) -> bool {
    !is_entry(writer) && writer.lineage.last().is_some_and(|it| it.interprets)
}

fn is_cache(path: &Path) -> bool {
    let names = ["__pycache__", ".pytest_cache", "pytest-cache-files-"];
    path.iter()
        .any(|part| names.iter().any(|it| part.as_encoded_bytes().starts_with(it.as_bytes())))
}

/// Whether a new file among the tests can have an effect without their naming it.
fn may_be_loaded(change: &Change) -> bool {
    !matches!(change.kind, ChangeKind::File { .. })
        || change.path.extension().is_some_and(|it| LOADED_KINDS.iter().any(|kind| it == *kind))
}

fn mentions(mut stream: impl Read, words: &[&str]) -> Result<bool> {
    const OVERLAP: usize = 64;
    let mut window = Vec::new();
    loop {
        window.drain(..window.len().saturating_sub(OVERLAP));
        if stream.by_ref().take(1 << 16).read_to_end(&mut window).context("cannot read a blob")?
            == 0
        {
            return Ok(false);
        }
        if words.iter().any(|word| memchr::memmem::find(&window, word.as_bytes()).is_some()) {
            return Ok(true);
        }
    }
}
