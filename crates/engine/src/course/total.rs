//! One verdict from the marks of a trial's turns.

use trialrun_core::{Basis, Check, Mark, Status, Total, Verdict};

use crate::venue::Venue;

pub fn total(venue: &Venue, marks: Vec<Mark>) -> Verdict {
    let (task, settings) = (&venue.ready.task, &venue.plan.run.settings);
    let course = task.judge.course.as_ref().expect("the task has phases");
    let verdicts = || marks.iter().map(|it| &it.verdict);
    let mut whole = Verdict {
        judge: Some(task.judge.digest()),
        usage: verdicts().map(|it| it.usage).sum(),
        output: verdicts().next_back().and_then(|it| it.output),
        evidence: verdicts().flat_map(|it| it.evidence.clone()).collect(),
        needs_services: verdicts().any(|it| it.needs_services),
        basis: verdicts()
            .map(|it| it.basis)
            .find(|it| *it == Basis::ModelGraded)
            .unwrap_or_default(),
        ..Verdict::default()
    };
    whole.evidence.sort();
    whole.evidence.dedup();
    for (index, phase) in task.phases.list.iter().enumerate() {
        let own: Vec<_> = marks.iter().filter(|it| it.phase == index).cloned().collect();
        let detail = match own.last() {
            None => "not reached".into(),
            Some(last) if last.verdict.score.is_none() => "not graded".into(),
            Some(_) if course.total != Total::Points => {
                format!("attempt {}/{}", own.len(), phase.attempts)
            }
            Some(last) if !last.passed => {
                format!("not passed on attempt {}/{}", own.len(), phase.attempts)
            }
            Some(_) => format!(
                "passed on attempt {}/{}: {} points",
                own.len(),
                phase.attempts,
                course.points(&own)
            ),
        };
        let last = own.last().map(|it| &it.verdict);
        whole
            .notes
            .extend(last.iter().flat_map(|it| &it.notes).map(|it| format!("{}: {it}", phase.name)));
        whole.checks.push(Check {
            name: phase.name.clone(),
            score: last.and_then(|it| it.score),
            detail: Some(detail),
        });
    }
    let worst = |name: &str| task.judge.scoring.worst(name, settings.score_range);
    let is_suspect = verdicts().any(|it| it.status == Status::Suspect);
    let verdict = match verdicts().find(|it| it.score.is_none()) {
        Some(broken) => Verdict { status: broken.status, fault: broken.fault.clone(), ..whole },
        None => match course.metrics(&marks, worst) {
            none if none.is_empty() => {
                Verdict { status: Status::Scored, score: Some(0.0), ..whole }
            }
            metrics => trialrun_judge::score(Verdict { metrics, ..whole }, task, settings),
        },
    };
    match verdict.score {
        Some(score) if is_suspect && score > 0.0 => Verdict {
            status: Status::Suspect,
            score: Some(0.0),
            claimed: Some(score),
            marks,
            ..verdict
        },
        _ => Verdict { marks, ..verdict },
    }
}
