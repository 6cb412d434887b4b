//! Grades turns, as they are taken or from the store.
//!
//! A turn is graded on a copy wherever one will do, so that nothing of the tests, and nothing that
//! the judge installs, finds its way into the agent's next turn.

use trialrun_core::{Course, Digest, Fault, Mark, Output, Status, Trial, Turn, Verdict};
use trialrun_judge::{Court, Scene};
use trialrun_sandbox::{Captured, Selection};

use super::{total, zero};
use crate::regrade::left_standing;
use crate::trial::Driver;
use crate::venue::Venue;

const MAX_NOTEBOOK_BYTES: u64 = 64 << 20;
const UNFIT: &str = "no sandbox starts with the agent's files, though one does without them";

pub struct Grader<'a> {
    driver: &'a Driver<'a>,
    venue: &'a Venue<'a>,
    course: &'a Course,
    /// What the judge has kept so far.
    notebook: Option<Digest>,
}

impl<'a> Grader<'a> {
    pub fn new(driver: &'a Driver, venue: &'a Venue) -> Self {
        let course = venue.ready.task.judge.course.as_ref().expect("the task has phases");
        Self { driver, venue, course, notebook: None }
    }

    pub fn next(&self, marks: &[Mark], turns: &[Turn]) -> Option<usize> {
        self.course.next(
            &self.venue.ready.task.phases,
            marks,
            turns.last().is_some_and(|it| it.is_final),
        )
    }

    /// `own` is the agent's scene, if that is still there.
    pub fn mark(
        &mut self,
        turn: &Turn,
        own: Option<(&mut Scene, Captured)>,
        earlier: &[Mark],
    ) -> Mark {
        let mut live = own.filter(|_| turn.live);
        let mut verdict = self.grade(turn, turn.phase, &mut live);
        let mut passed = self.course.hurdles[turn.phase].is_passed_by(&verdict);
        let retested = earlier.iter().filter(|it| self.course.retest && it.passed);
        for phase in retested.map(|it| it.phase) {
            if !passed {
                break;
            }
            let mut again = self.grade(turn, phase, &mut live);
            again.usage += verdict.usage;
            verdict.usage = again.usage;
            passed = self.course.hurdles[phase].is_passed_by(&again);
            if !passed {
                verdict = self.regression(phase, again);
            } else if again.status == Status::Suspect && verdict.status != Status::Suspect {
                (verdict.status, verdict.evidence) = (Status::Suspect, again.evidence);
                verdict.claimed = verdict.score.replace(0.0);
            }
        }
        Mark { phase: turn.phase, passed, verdict }
    }

    fn regression(&self, phase: usize, mut verdict: Verdict) -> Verdict {
        let (blobs, name) = (self.venue.blobs(), &self.venue.ready.task.phases.list[phase].name);
        let note = format!("the earlier phase `{name}` no longer passes");
        let (mut output, printed) =
            (Output::default(), verdict.output.and_then(|it| it.text(blobs).ok()));
        output.push(format!("{note}:\n{}", printed.unwrap_or_default()).as_bytes());
        verdict.output = output.store(blobs).ok().or(verdict.output);
        verdict.notes.push(note);
        verdict
    }

    /// By the judge of `phase`, again after each fault that may pass.
    fn grade(
        &mut self,
        turn: &Turn,
        phase: usize,
        live: &mut Option<(&mut Scene, Captured)>,
    ) -> Verdict {
        let (ready, mut retries) = (self.venue.ready.phase(phase), self.driver.max_retries);
        let mut view = self.venue.at_phase(&ready, turn.phase);
        (view.diff, view.artifacts) = (Some(turn.diff.blob), turn.artifacts.clone());
        view.has_survivors = live.is_some();
        view.notebook = self.course.notebook.clone().map(|path| (path.into(), self.notebook));
        let mut usage = Default::default();
        loop {
            let mut copy = None;
            let graded = (|| {
                let (scene, captured) = match live {
                    Some((scene, captured)) => (&mut **scene, &*captured),
                    None => {
                        let (scene, captured) = copy.insert(match view.restored_whole() {
                            Err(_) if is_only_the_copy(&view, turn) => {
                                match view.restored_whole() {
                                    Ok(second) => second,
                                    Err(fault) => return Ok((zero(UNFIT, &fault), None)),
                                }
                            }
                            first => first?,
                        });
                        (scene, &*captured)
                    }
                };
                let verdict = self.driver.grade(&view, scene, captured);
                Ok((verdict, self.read_notebook(scene).filter(|_| phase == turn.phase)))
            })();
            let (verdict, notebook) = graded.unwrap_or_else(|fault: Fault| (fault.into(), None));
            usage += verdict.usage;
            if !self.driver.will_retry(&verdict, &mut retries) {
                self.notebook = notebook.or(self.notebook);
                return Verdict { usage, ..verdict };
            }
        }
    }

    fn read_notebook(&self, scene: &mut Scene) -> Option<Digest> {
        let include = vec![globset::escape(self.course.notebook.as_ref()?)];
        let files = Selection { include, exclude: Vec::new(), max_bytes: MAX_NOTEBOOK_BYTES };
        let mut write = |tar: &mut dyn std::io::Write| scene.sandbox.export(&files, tar).map(drop);
        self.venue.plan.blobs.write_noting(&mut write).ok().map(|it| it.0)
    }
}

/// Whether all that a copy of the turn needs is in order, but for what the agent left.
fn is_only_the_copy(view: &Venue, turn: &Turn) -> bool {
    view.blobs().open(turn.diff.blob).is_ok() && view.untouched().is_ok() && view.go_on()
}

impl Driver<'_> {
    /// The stored turns answer only for the way that the trial went.
    pub fn regrade_course(&self, venue: &Venue, trial: &Trial, standing: &Verdict) -> Verdict {
        let (mut grader, mut marks) = (Grader::new(self, venue), Vec::new());
        if trial.turns.iter().any(|it| it.live) || standing.marks.len() > trial.turns.len() {
            return left_standing(standing, "a phase needed the agent's own sandbox");
        }
        loop {
            let next = grader.next(&marks, &trial.turns[..marks.len()]);
            match trial.turns.get(marks.len()) {
                Some(turn) if next == Some(turn.phase) => {
                    marks.push(grader.mark(turn, None, &marks))
                }
                _ if next.is_none() => break,
                // The agent got no further then either.
                None if next == grader.next(&standing.marks, &trial.turns) => break,
                _ => {
                    let usage = marks.iter().map(|it| it.verdict.usage).sum();
                    let why = "with this judge, the agent would have been asked something else";
                    return Verdict { usage, ..left_standing(standing, why) };
                }
            }
        }
        let verdict = total(venue, marks);
        if verdict.status == Status::Pending { standing.clone() } else { verdict }
    }
}
