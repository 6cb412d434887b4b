//! A model's opinion of checked work. It stands beside the score, and never changes it.

use std::path::Path;

use trialrun_core::{ChangeKind, Fault, Model, REVIEW, Status, Verdict};
use trialrun_reading::rubric::{self, MAX_SUBMISSION_BYTES};

use crate::criteria::opinions;
use crate::{Case, Scene};

const RUBRIC: &str = "These are the files that were added or changed. Give 1 to work that does \
    all that the instruction asks, clearly and soundly, and 0 to work that does none of it or is \
    only shaped to pass its checks.";

const NOT_WORK: [&str; 4] = [".git", "node_modules", "__pycache__", ".venv"];

impl Case<'_> {
    pub fn review(&self, scene: &mut Scene, verdict: &mut Verdict) {
        // Without a `reward`, every metric would count towards the score.
        let has_room =
            verdict.metrics.contains_key("reward") && !verdict.metrics.contains_key(REVIEW);
        let is_due = self.task.wants_review() && verdict.status == Status::Scored && has_room;
        let Some(model) = self.settings.judge_model.as_ref().filter(|_| is_due) else { return };
        match self.opinion(scene, model) {
            Ok((score, note)) => {
                verdict.metrics.insert(REVIEW.into(), score);
                verdict.notes.push(note);
            }
            Err(fault) => verdict.notes.push(format!("there is no review: {}", fault.error)),
        }
    }

    fn opinion(&self, scene: &mut Scene, model: &Model) -> Result<(f64, String), Fault> {
        let is_work = |name: &&Path| !name.iter().any(|it| NOT_WORK.iter().any(|not| it == *not));
        let (mut files, mut room, mut unread) = (Vec::new(), MAX_SUBMISSION_BYTES, 0);
        for change in &self.captured.changes {
            let name = change.path.strip_prefix(&scene.workdir).ok().filter(is_work);
            let (Some(name), ChangeKind::File { .. }) = (name, &change.kind) else { continue };
            let name = name.display().to_string();
            let most = room.checked_sub(name.len());
            match most.map(|it| scene.sandbox.read(&change.path, it as u64)).transpose()? {
                Some(Ok(bytes)) => {
                    room = room.saturating_sub(name.len() + bytes.len());
                    files.push((name, bytes));
                }
                _ => unread += 1,
            }
        }
        if files.is_empty() {
            return Ok((0.0, "the review is 0, as there is no changed file to read".into()));
        }
        let prompt = rubric::prompt(RUBRIC, &self.task.instruction, &files)?;
        let opinions = opinions(self, model, &prompt, 1)?;
        let (score, reason) = (rubric::median(&opinions), opinions.iter().map(|it| &*it.reason));
        let without = match unread {
            0 => String::new(),
            _ => format!(", without {unread} of the files, which did not fit"),
        };
        Ok((
            score,
            format!("{model} reviewed it as {score}{without}: {}", String::from_iter(reason)),
        ))
    }
}
