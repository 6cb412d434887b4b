//! Tasks from a repository's history: each commit's tests, set against its parent's code.

mod change;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod instruction;
mod interface;
mod layout;
mod outcome;
mod repository;
mod survey;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use trialrun_core::{Context, Error, Event, Model, Result, Settings, Task, Usage};
use trialrun_judge::Court;
use trialrun_sandbox::PROCESS;

use self::change::{Change, Sorter};
use self::instruction::Brief;
use self::layout::Layout;
pub use self::outcome::{Dropped, Expected, Fate, Generated, Outcome, Reason};
use self::repository::{Commit, Repository, Tree};
use self::survey::Survey;
use crate::plan::{Plan, Purpose};
use crate::venue::Venue;
use crate::{Engine, Observer, Pace, Request, load_agents};

pub struct Options {
    pub repository: PathBuf,
    /// A range, or one commit.
    pub commits: Option<String>,
    pub limit: usize,
    pub output: PathBuf,
    /// The text that the tasks' Dockerfiles begin with.
    pub dockerfile: String,
    /// It is the user's own, and may copy lock files.
    pub has_dockerfile: bool,
    pub setup: Option<String>,
    pub test: String,
    pub test_seconds: u32,
    /// A glob for the reports that `test` writes.
    pub report: Option<String>,
    pub test_files: Vec<String>,
    pub lock_files: Vec<String>,
    pub max_lines: usize,
    /// How often the tests run before each commit, and after it.
    pub tries: u32,
    pub drafter: Option<Model>,
    pub settings: Settings,
    pub pace: Pace,
}

/// A task that is written but for its expected results, in a hidden folder.
struct Candidate<'a> {
    layout: Layout<'a>,
    brief: Brief,
    home: PathBuf,
}

struct Stager<'a> {
    engine: &'a Engine,
    options: &'a Options,
    repository: &'a Repository,
    sorter: Sorter,
    folder: &'a Path,
    /// The commits whose trees have been chosen to set up, with their lock files.
    bases: Vec<(&'a str, Tree)>,
}

impl Engine {
    pub fn generate_from_git(&self, options: &Options, observer: Observer) -> Result<Generated> {
        if self.machine.sandbox == PROCESS {
            let message = "the `process` provider would run the repository's code on this machine";
            return Err(Error::new(message).hint("give --sandbox native, docker or podman"));
        }
        let gateway = self.gateway(&options.settings, 0.0);
        options.drafter.iter().try_for_each(|model| gateway.check(model))?;
        let sorter = Sorter::new(&options.test_files, &options.lock_files)?;
        let repository = &Repository::open(&options.repository)?;
        let commits = repository.commits(options.commits.as_deref(), options.limit)?;
        let staging = fs::create_dir_all(&options.output)
            .and_then(|()| tempfile::tempdir_in(&options.output))
            .context(format_args!("cannot write in {}", options.output.display()))?;
        let (folder, bases) = (staging.path(), Vec::new());
        let mut stager = Stager { engine: self, options, repository, sorter, folder, bases };

        let (mut fates, mut candidates, mut tasks, mut surveys) = (vec![], vec![], vec![], vec![]);
        for commit in &commits {
            self.unless_interrupted()?;
            let name = format!("{}-{:.10}", repository.name(), commit.id);
            let home = options.output.join(&name);
            if home.symlink_metadata().is_ok() {
                fates.push(Some(Fate::Exists { task: home }));
                continue;
            }
            let staged = stager
                .stage(commit, &name)
                .map(|(layout, brief, survey)| (Candidate { layout, brief, home }, survey));
            match staged {
                Ok((candidate, survey)) => {
                    tasks.push(stager.load(&candidate.layout.folder)?);
                    candidates.push(candidate);
                    surveys.push(survey);
                    fates.push(None);
                }
                Err(dropped) => fates.push(Some(Fate::Dropped(dropped))),
            }
        }
        let (tried, usage) = match tasks.is_empty() {
            true => Default::default(),
            false => self.try_candidates(&candidates, tasks, surveys, options, observer)?,
        };
        let mut tried = tried.into_iter();
        let outcome = |(commit, fate): (&Commit, Option<Fate>)| {
            let subject = commit.message.lines().next().unwrap_or_default().into();
            Some(Outcome {
                commit: commit.id.clone(),
                subject,
                fate: fate.or_else(|| tried.next())?,
            })
        };
        Ok(Generated { commits: commits.iter().zip(fates).filter_map(outcome).collect(), usage })
    }

    fn try_candidates(
        &self,
        candidates: &[Candidate],
        tasks: Vec<Task>,
        mut surveys: Vec<Survey>,
        options: &Options,
        observer: Observer,
    ) -> Result<(Vec<Fate>, Usage)> {
        let (agents, _) = load_agents(&survey::AGENTS.map(String::from), &[], &*self.store)?;
        let (attempts, settings) = (options.tries, options.settings.clone());
        let request =
            Request { name: None, tasks, agents, attempts, each: Vec::new(), seed: 0, settings };
        let (run, tasks) = request.into_run("generate".into())?;
        let plan = self.stream(None, observer, |emitter| {
            Plan::new(self, run, tasks, Purpose::Inspect, 0.0, emitter)
        })?;
        survey::run(&plan, &mut surveys, options, observer)?;
        let flaky: BTreeSet<_> = surveys.iter().flat_map(Survey::flaky).collect();
        let (mut fates, mut spent) = (Vec::new(), Vec::new());
        for ((candidate, survey), ready) in candidates.iter().zip(surveys).zip(&plan.tasks) {
            self.unless_interrupted()?;
            let venue = Venue::new(&plan, ready, &plan.run.agents[0]);
            let kept = survey.conclude(&flaky).and_then(|it| candidate.keep(it, &venue, observer));
            fates.push(kept.unwrap_or_else(Fate::Dropped));
            spent.push(venue.settle().0);
        }
        Ok((fates, spent.into_iter().sum()))
    }

    fn unless_interrupted(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::new("interrupted")) } else { Ok(()) }
    }
}

impl<'a> Stager<'a> {
    fn stage(
        &mut self,
        commit: &'a Commit,
        name: &str,
    ) -> Result<(Layout<'a>, Brief, Survey), Dropped> {
        let options = self.options;
        let change = Change::of(commit, self.repository, &self.sorter, options.max_lines)?;
        let base = self.base(&commit.parents[0], &change)?;
        let layout = Layout { folder: self.folder.join(name), commit, options };
        let brief = Brief::new(&commit.message, &change);
        layout.write_files(self.repository, &self.sorter, &change, &base)?;
        layout.write_statement(&brief.instruction(None, &options.test), None)?;
        Ok((layout, brief, Survey::new(interface::new_tests(&change))))
    }

    /// The tree to set up. Tasks with the same lock files share one, unless it is newer than their
    /// workspace or has their solution, which would live on in what is built from it.
    fn base(&mut self, parent: &'a str, change: &Change) -> Result<Tree> {
        let mut tree = change.before.clone();
        if self.options.setup.is_none() {
            return Ok(tree);
        }
        let (old, locks) = (self.sorter.locks(&tree), self.sorter.locks(&change.after));
        if old != locks {
            // The solution needs its new dependencies, and no tree before it has them.
            tree.retain(|path, _| !old.contains_key(path));
            tree.extend(locks);
            return Ok(tree);
        }
        for (base, _) in self.bases.iter().filter(|it| it.1 == locks) {
            if self.repository.is_ancestor(base, parent)? {
                let shared = self.repository.tree(base)?;
                if !change.is_given_away_by(&shared, self.repository)? {
                    return Ok(shared);
                }
            }
        }
        self.bases.push((parent, locks));
        Ok(tree)
    }

    /// Only the user's Dockerfile can keep a task from loading.
    fn load(&self, folder: &Path) -> Result<Task> {
        let loaded = trialrun_formats::load_tasks(folder, &*self.engine.store);
        let first =
            loaded.map(|it| it.tasks.into_iter().next()).map_err(|it| it.into_iter().next());
        match first {
            Ok(Some(task)) => Ok(task),
            Err(Some(error)) => {
                let inner = |it: &String| it.rsplit('/').next().map(String::from);
                let error = Error { place: error.place.as_ref().and_then(inner), ..error };
                Err(error.hint("a Dockerfile can copy only lock files; --setup has the whole tree"))
            }
            _ => Err(Error::new("no task was written").at(folder.display(), None)),
        }
    }
}

impl Candidate<'_> {
    fn keep(&self, tests: Expected, venue: &Venue, observer: Observer) -> Result<Fate, Dropped> {
        let Self { layout, brief, home } = self;
        let drafter = layout.options.drafter.as_ref();
        let drafted_by = drafter.map(ToString::to_string);
        if let Some(model) = drafter {
            observer(&[Event::Preparing(format!("drafting {}", venue.ready.task.name))]);
            let draft = venue.ask(model, &brief.prompt).map_err(|fault| fault.error)?;
            if draft.trim().is_empty() {
                return Err(Reason::Fault.since(format!("{model} gave an empty draft")));
            }
            let instruction = brief.instruction(Some(&draft), &layout.options.test);
            layout.write_statement(&instruction, drafted_by.as_deref())?;
        }
        layout.write_expected(&tests)?;
        fs::rename(&layout.folder, home)
            .context(format_args!("cannot write {}", home.display()))?;
        Ok(Fate::Kept { task: home.clone(), tests, drafted_by })
    }
}
