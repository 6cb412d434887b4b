//! A run as it happens: a live bar on a terminal, and a line for each trial elsewhere.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use trialrun_core::{Event, Run, Slot, Status, Trial, Verdict};
use trialrun_engine::dataset::told;

use super::{count, harmless, log, one_line, problem, score, word};

#[derive(Default)]
pub struct Progress {
    bar: Option<ProgressBar>,
    run: Option<Box<Run>>,
    total: usize,
    started: usize,
    done: usize,
    faults: usize,
    suspects: usize,
    /// Each agent's sum of scores, and their number.
    scores: Vec<(f64, usize)>,
}

impl Progress {
    pub fn has_begun(&self) -> bool {
        self.run.is_some()
    }

    pub fn show(&mut self, events: &[Event]) {
        let lines: Vec<_> = events.iter().filter_map(|event| self.take(event)).collect();
        match &self.bar {
            Some(bar) => {
                lines.iter().for_each(|line| bar.println(harmless(line)));
                bar.set_position(self.done as u64);
                bar.set_message(self.standing());
            }
            None if lines.is_empty() => {}
            None => log(&lines.join("\n")),
        }
    }

    /// Gives the line to print, if there is one.
    fn take(&mut self, event: &Event) -> Option<String> {
        match event {
            Event::Warning(warning) => Some(problem("warning", warning)),
            Event::Halted(why) => Some(problem("halting", why)),
            Event::Preparing(step) => Some(format!("{:.160}", one_line(step))),
            Event::Began { run, trials } => {
                (self.run, self.total, self.scores) =
                    (Some(run.clone()), *trials, vec![(0.0, 0); run.agents.len()]);
                self.bar = std::io::stderr().is_terminal().then(|| bar(*trials));
                Some(format!("run {}: {}", run.id, count(*trials, "trial")))
            }
            Event::Started(_) => {
                self.started += 1;
                None
            }
            Event::Judged { slot, trial, verdict, last } => {
                self.run.as_ref()?;
                if *last {
                    self.tally(*slot, verdict);
                }
                let is_news = matches!(verdict.status, Status::Fault | Status::Suspect);
                (is_news || self.bar.is_none())
                    .then(|| self.line(*slot, trial.as_deref(), verdict, *last))?
            }
        }
    }

    fn tally(&mut self, slot: Slot, verdict: &Verdict) {
        self.done += 1;
        self.faults += usize::from(verdict.status == Status::Fault);
        self.suspects += usize::from(verdict.status == Status::Suspect);
        if let Some(score) = verdict.score {
            let (sum, number) = &mut self.scores[slot.agent];
            (*sum, *number) = (*sum + score, *number + 1);
        }
    }

    fn line(
        &self,
        slot: Slot,
        trial: Option<&Trial>,
        verdict: &Verdict,
        last: bool,
    ) -> Option<String> {
        let run = self.run.as_ref()?;
        let outcome = match (verdict.status, &verdict.fault) {
            (Status::Scored, _) => score(verdict.score),
            (_, Some(fault)) => format!(
                "{} fault: {:.160}",
                word(&fault.cause),
                told(fault, &run.tasks[slot.task]).message.lines().next().unwrap_or_default()
            ),
            (status, None) => word(&status),
        };
        let ended =
            trial.and_then(|it| it.ended).filter(|it| *it != trialrun_core::Ended::Finished);
        let remark = if last {
            ended.map(|it| format!(" ({})", word(&it)))
        } else {
            Some(" (trying again)".into())
        };
        let (task, agent) = (&run.tasks[slot.task].name, &run.agents[slot.agent].name);
        let remark = remark.unwrap_or_default();
        Some(one_line(&format!(
            "[{}/{}] {} {agent} on {task}: {outcome}{remark}",
            self.done,
            self.total,
            run.trial_id(slot)
        )))
    }

    fn standing(&self) -> String {
        let agents =
            self.run.iter().flat_map(|run| &run.agents).zip(&self.scores).filter(|it| it.1.1 > 0);
        let means = agents.map(|(agent, (sum, number))| {
            format!("{} {:.2} of {number}", one_line(&agent.name), sum / *number as f64)
        });
        let others = [
            (self.started - self.done.min(self.started), "running"),
            (self.faults, "faulted"),
            (self.suspects, "suspect"),
        ];
        let others = others
            .into_iter()
            .filter(|it| it.0 > 0)
            .map(|(number, what)| format!("{number} {what}"));
        others.chain(means).collect::<Vec<_>>().join(", ")
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

pub fn bar(trials: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("[{bar:24}] {pos}/{len} {elapsed} {wide_msg}")
        .expect("the template is valid");
    let bar = ProgressBar::new(trials as u64).with_style(style.progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_millis(250));
    bar
}
