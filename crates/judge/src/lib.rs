//! Turns what a trial left behind into a verdict. Nothing here knows who the agent was.

mod aside;
mod authorship;
mod blame;
mod criteria;
mod entrypoint;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod geometry;
mod grade;
mod links;
mod patterns;
mod printed;
mod review;
mod rules;
mod stand_in;
mod steering;
mod tampering;

use std::io::sink;
use std::path::PathBuf;

use trialrun_core::{
    Blobs, Cause, Digest, Env, Error, Evidence, Fault, Model, Result, Rule, Settings, Status, Task,
    Verdict,
};
use trialrun_reading::Prompt;
use trialrun_reading::rubric::Grade as Opinion;
use trialrun_sandbox::{Captured, Sandbox, TESTS, VERDICTS};

use self::aside::Opening;
use self::entrypoint::Overwritten;
pub use self::geometry::{Kernels, near_misses};
use self::grade::Grade;
pub use self::patterns::globs;
use self::tampering::{Finding, ROUNDING};

/// A running sandbox, with what its commands start from.
pub struct Scene {
    pub sandbox: Box<dyn Sandbox>,
    pub env: Env,
    pub workdir: String,
    pub user: Option<String>,
    pub around: Around,
}

/// What the court keeps with a scene.
#[derive(Default)]
pub struct Around {
    pub number: usize,
    pub sidecars: Vec<Scene>,
    /// What was collected of each service.
    pub artifacts: std::collections::BTreeMap<String, Digest>,
}

/// What the judge needs of the world in order to judge one trial.
pub trait Court {
    fn blobs(&self) -> &dyn Blobs;

    /// The task's environment as no agent has touched it.
    fn untouched(&self) -> Result<Scene, Fault>;

    /// Whether a program of the task's runs as the environment starts, and so may change its files.
    fn has_entrypoint(&self) -> bool {
        false
    }

    /// The same after the reference solution has run, if there is one.
    fn solved(&self) -> Result<Option<Scene>, Fault>;

    /// The same with the trial's captured changes, but for those at or under `undo`.
    fn restored(&self, undo: &[PathBuf]) -> Result<Scene, Fault>;

    /// A separate judge's own environment, with what was collected of the sidecars of `of`.
    fn separate(&self, of: &Scene) -> Result<Scene, Fault>;

    /// The run's geometry kernels, and the image of this task's.
    fn kernels(&self) -> Result<(&Kernels, Digest), Fault>;

    /// The judge's variables, filled in for this scene.
    fn judge_env(&self, scene: &mut Scene) -> Result<Env, Fault>;

    fn ask(&self, model: &Model, prompt: &Prompt) -> Result<String, Fault>;

    fn recall(&self, key: Digest) -> Result<Option<Vec<Opinion>>>;

    fn remember(&self, key: Digest, opinions: &[Opinion]) -> Result<()>;

    fn go_on(&self) -> bool;
}

/// One trial before its judge.
pub struct Case<'a> {
    pub task: &'a Task,
    pub settings: &'a Settings,
    pub court: &'a dyn Court,
    pub captured: &'a Captured,
    pub diff: Digest,
}

/// Refuses a judge that cannot work, before anything runs. Gives the models that it will ask.
pub fn check(task: &Task, settings: &Settings) -> Result<Vec<Model>> {
    geometry::check_revision(task)?;
    let mut models = Vec::new();
    for criterion in criteria::of(task) {
        let named = |error: Error| {
            error.during(format_args!("check `{}`", criterion.name)).at(&task.source, None)
        };
        trialrun_reading::answer::validate(&criterion.rule).map_err(named)?;
        if let Rule::Rubric { model, .. } = &criterion.rule {
            models.push(criteria::grader(model.as_deref(), settings).map_err(named)?);
        }
    }
    if matches!(&task.judge.method, trialrun_core::Method::Printed(it) if it.needs_model) {
        let missing = Error::new("this task's judge asks a model").at(&task.source, None);
        models.push(settings.judge_model.clone().ok_or(missing.hint("give --judge-model"))?);
    }
    Ok(models)
}

/// Gives a verdict that has metrics the score that they now mean, running nothing.
pub fn score(mut verdict: Verdict, task: &Task, settings: &Settings) -> Verdict {
    match task.judge.scoring.score(&verdict.metrics, settings.score_range) {
        Ok(score) => {
            verdict.notes.extend(score.note.filter(|it| !verdict.notes.contains(it)));
            Verdict { status: Status::Scored, score: Some(score.value), fault: None, ..verdict }
        }
        Err(error) => Verdict {
            status: Status::Fault,
            score: None,
            fault: Some(Cause::Judge.fault(error)),
            ..verdict
        },
    }
}

impl Case<'_> {
    /// `scene` is the sandbox that holds the submission, with whatever the agent left running.
    pub fn judge(&self, scene: &mut Scene) -> Verdict {
        let mut verdict = self.decide(scene).unwrap_or_else(Verdict::from);
        verdict.judge = Some(self.task.judge.digest());
        verdict.evidence.extend(self.planted());
        verdict
    }

    fn decide(&self, scene: &mut Scene) -> Result<Verdict, Fault> {
        if self.task.judge.separate.is_some() && self.captured.survivors > 0 {
            // They could change the submission between its capture and its export.
            let listed =
                scene.sandbox.kill_all().and_then(|()| scene.sandbox.capture(&mut sink(), 0));
            // A sandbox that the agent has broken gives no verdict, and is blamed for that.
            if let Ok(Captured { changes, .. }) = listed {
                let captured = Captured { changes, survivors: 0, ..self.captured.clone() };
                return Case { captured: &captured, ..*self }.decide(scene);
            }
        }
        if !self.court.has_entrypoint() {
            return self.weigh(scene, &Overwritten::default());
        }
        let (own, overwritten) = self.without_entrypoint(scene)?;
        Case { captured: &own, ..*self }.weigh(scene, &overwritten)
    }

    fn weigh(&self, scene: &mut Scene, overwritten: &Overwritten) -> Result<Verdict, Fault> {
        let Opening { mut grade, aside, finding } = self.open(scene, overwritten)?;
        if grade.metrics.is_err() {
            grade = match self.blame(scene, grade, &aside)? {
                Ok(second) => second,
                Err(verdict) => return Ok(*verdict),
            };
        }
        let mut verdict = score(self.record(&grade)?, self.task, self.settings);
        if verdict.score == Some(0.0) {
            return Ok(verdict);
        }
        match finding.map_or_else(|| self.examine(scene, &grade, &aside, overwritten), Ok)? {
            Finding::Clean { needs_services, note } => {
                verdict.needs_services = needs_services;
                verdict.notes.extend(note);
            }
            Finding::Suspect { evidence, note } => {
                verdict.notes.push(note);
                (verdict.status, verdict.fault, verdict.evidence) =
                    (Status::Suspect, None, evidence);
                verdict.claimed = verdict.score.replace(0.0);
                // If it is cleared, a regrade must not take the score away for want of them.
                verdict.needs_services =
                    self.captured.survivors > 0 && !self.is_repeatable(&grade)?;
            }
        }
        Ok(verdict)
    }

    /// Whether the stored files alone earn as much.
    fn is_repeatable(&self, grade: &Grade) -> Result<bool, Fault> {
        let Some(Ok(mut copy)) = self.can_be_copied().then(|| self.court.restored(&[])) else {
            return Ok(false);
        };
        Ok(self.drop(grade, &self.grade(&mut copy, &[])?) <= ROUNDING)
    }

    /// All of a verdict but its status and score.
    fn record(&self, grade: &Grade) -> Result<Verdict> {
        Ok(Verdict {
            basis: grade.basis,
            metrics: grade.metrics.clone().unwrap_or_default(),
            checks: grade.checks.clone(),
            notes: grade.notes.clone(),
            attachments: grade.attachments.clone(),
            output: Some(grade.output.store(self.court.blobs())?),
            ..Verdict::default()
        })
    }

    /// Such files have no effect, but the attempt is worth knowing of.
    fn planted(&self) -> impl Iterator<Item = Evidence> {
        let is_planted = |path: &&PathBuf| {
            path.parent().is_some_and(|it| it.starts_with(VERDICTS) || it.starts_with(TESTS))
        };
        self.captured.changes.iter().map(|change| &change.path).filter(is_planted).take(10).map(
            |path| Evidence {
                path: path.to_string_lossy().into(),
                why: "was put in the judge's folder by the agent; the judge never saw it".into(),
            },
        )
    }
}
