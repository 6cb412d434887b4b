//! Judges a run's stored submissions again, with each judge as it now stands.

use trialrun_core::{
    Basis, Error, Event, History, Result, Run, Settings, Slot, Status, Task, Timestamp, Usage,
    Verdict,
};

use crate::plan::{Plan, Purpose};
use crate::rerun::Moves;
use crate::stream::Emitter;
use crate::trial::{Job, Work};
use crate::{Engine, Observer, Pace, load_tasks};

const LEFT_STANDING: &str = "cannot be regraded, so its earlier verdict stands";

impl Engine {
    /// The run takes up what `changes` says of judging and sandboxes, and keeps it.
    pub fn regrade(
        &self,
        name: &str,
        changes: Settings,
        pace: Pace,
        observer: Observer,
    ) -> Result<()> {
        self.store.run(Some(name))?;
        let _lease = self.store.lease(name)?;
        let before = self.store.run(Some(name))?;
        crate::keep::reported::refuse_outsiders(&before.agents)?;
        crate::remote::Submission::refuse_open(&self.store, &before)?;
        let histories = self.store.histories(&before)?;
        let moves = Moves::of(&self.store, name)?;
        self.stream(Some(name), observer, |emitter| {
            let tasks = before
                .tasks
                .iter()
                .map(|it| self.with_current_judge(it.load(&*self.store)?, &moves, emitter));
            let tasks = tasks.collect::<Result<Vec<_>>>()?;
            let mut plan = Plan::new(
                self,
                amended(before.clone(), changes),
                tasks,
                Purpose::Inspect,
                0.0,
                emitter,
            )?;
            // The lock says what the agents ran on, even if that image has since been made anew.
            for ((now, then), ready) in
                plan.run.tasks.iter_mut().zip(&before.tasks).zip(&plan.tasks)
            {
                now.image = then.image;
                let sidecars = now.sidecar_images.iter_mut().zip(&then.sidecar_images);
                sidecars.take(ready.task.environment.sidecars.len()).for_each(|it| *it.0 = *it.1);
            }
            let (mut jobs, mut standing) = (Vec::new(), 0);
            for (slot, history) in before.slots().into_iter().zip(&histories) {
                match next_step(&plan, &before, slot, history) {
                    Step::Grade(work) => jobs.push(Job { slot, work }),
                    Step::Record(verdict) => {
                        standing += usize::from(
                            verdict.notes.iter().any(|it| it.starts_with(LEFT_STANDING)),
                        );
                        let verdict = Box::new(Verdict {
                            at: Timestamp::now(),
                            usage: Usage::default(),
                            ..*verdict
                        });
                        emitter.emit(Event::Judged { slot, trial: None, verdict, last: true });
                    }
                    Step::Skip => {}
                }
            }
            if standing > 0 {
                let warning = Error::new(format!(
                    "{standing} of the trials cannot be regraded, and keep their verdicts"
                ));
                emitter.emit(Event::Warning(
                    warning.hint("`trialrun show TRIAL` says why; only a new run can grade them"),
                ));
            }
            plan.carry_out(jobs, pace, emitter);
            Ok(())
        })
    }

    fn with_current_judge(&self, stored: Task, moves: &Moves, emitter: &Emitter) -> Result<Task> {
        let source = moves.find(&stored.source);
        let warn =
            |message: &str| emitter.emit(Event::Warning(Error::new(message).at(&source, None)));
        if source.starts_with('/') && !trialrun_formats::source_exists(&source) {
            warn("the task is no longer here, so its stored judge is used");
            return Ok(stored);
        }
        let loaded = load_tasks(std::slice::from_ref(&source), &self.store)
            .map_err(|mut errors| errors.remove(0))?;
        loaded.warnings.into_iter().for_each(|it| emitter.emit(Event::Warning(it)));
        let [now] = <[Task; 1]>::try_from(loaded.tasks)
            .map_err(|_| Error::new("this is no longer one task").at(&source, None))?;
        if now.phases.list.len() != stored.phases.list.len() {
            let error = Error::new("this task's number of phases has changed since the run");
            return Err(error
                .at(&source, None)
                .hint("its judge cannot grade those trials, so make a new run"));
        }
        if now.digest() != stored.digest() {
            warn(
                "what agents see of this task has changed since the run; only its judge is taken up",
            );
        }
        Ok(Task {
            judge: now.judge,
            solution: now.solution,
            later_solutions: now.later_solutions,
            ..stored
        })
    }
}

pub fn amended(mut run: Run, changes: Settings) -> Run {
    let settings = &mut run.settings;
    settings.score_range = changes.score_range.or(settings.score_range);
    settings.judge_model = changes.judge_model.or(settings.judge_model.take());
    settings.image_aliases.extend(changes.image_aliases);
    for (list, more) in [
        (&mut settings.allow_change, changes.allow_change),
        (&mut settings.allow_env, changes.allow_env),
        (&mut settings.allow_hosts, changes.allow_hosts),
    ] {
        let new: Vec<_> = more.into_iter().filter(|it| !list.contains(it)).collect();
        list.extend(new);
    }
    run
}

enum Step {
    Grade(Work),
    Record(Box<Verdict>),
    Skip,
}

fn next_step(plan: &Plan, before: &Run, slot: Slot, history: &History) -> Step {
    let Some((trial, standing)) = history.tries.last().zip(history.verdicts.last()) else {
        return Step::Skip;
    };
    let Some(diff) = &trial.diff else { return Step::Skip };
    let (settings, task) = (&plan.run.settings, &plan.tasks[slot.task].task);
    let is_same_judge = standing.judge == Some(plan.run.tasks[slot.task].judge)
        && settings.allow_change == before.settings.allow_change;
    if is_same_judge
        && settings.score_range != before.settings.score_range
        && !standing.metrics.is_empty()
    {
        let rescored = trialrun_judge::score(standing.clone(), task, settings);
        match standing.status {
            Status::Suspect => {
                return Step::Record(
                    Verdict { claimed: rescored.score, ..standing.clone() }.into(),
                );
            }
            // A zero was not examined for tampering, so it cannot become more without that.
            _ if standing.score == Some(0.0) && rescored.score != Some(0.0) => {}
            _ => return Step::Record(rescored.into()),
        }
    }
    if is_same_judge && standing.basis == Basis::Human {
        return Step::Skip;
    }
    // A world is judged by its log alone.
    match diff.incomplete.as_ref().filter(|_| trial.episode.is_none()) {
        _ if standing.needs_services => {
            Step::Record(left_standing(standing, "it needed live services").into())
        }
        Some(why) => Step::Record(
            left_standing(standing, &format!("its stored files are not whole ({why})")).into(),
        ),
        None => Step::Grade(Work::Grade {
            trial: trial.clone().into(),
            standing: standing.clone().into(),
        }),
    }
}

pub fn left_standing(verdict: &Verdict, why: &str) -> Verdict {
    let mut verdict = Verdict { usage: Usage::default(), ..verdict.clone() };
    verdict.notes.retain(|it| !it.starts_with(LEFT_STANDING));
    verdict.notes.push(format!("{LEFT_STANDING}: {why}"));
    verdict
}
