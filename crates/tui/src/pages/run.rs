//! One run: its progress, each agent's score, and its trials.

use std::sync::Arc;

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::text::Line;
use trialrun_analysis::{Order, Outcome, Progress, Results, Summary, TrialFilter, TrialRow};
use trialrun_core::Result;
use trialrun_engine::Watch;
use trialrun_words::results::{SUMMARY_HEADER, run_remarks, summary_row};
use trialrun_words::trial::reason;
use trialrun_words::{cost, count, score, word};

use super::{Go, Keys, Page, analyse, next_of, trial};
use crate::Bench;
use crate::widgets::text::{DIM, PLAIN, cells, outcome_style, span, wrap};
use crate::widgets::{Grid, Input, above_list, empty, interval_bar, progress, table, take};

const HEADER: [&str; 8] = ["#", "outcome", "task", "agent", "score", "why", "time", "cost"];

#[derive(Default)]
struct Run {
    name: String,
    results: Option<Arc<Results>>,
    /// For the histories of the rows on screen.
    watch: Option<Arc<Watch>>,
    progress: Arc<Progress>,
    summary: Arc<Vec<Summary>>,
    remarks: Vec<String>,
    filter: TrialFilter,
    /// The numbers of the trials that pass the filter, in its order.
    numbers: Vec<u32>,
    search: Input,
    grid: Grid,
}

pub fn page(name: String) -> Box<dyn Page> {
    Box::new(Run { name, ..Run::default() })
}

pub fn summary(all: &[Summary], width: u16) -> Vec<Line<'static>> {
    let mut header = SUMMARY_HEADER.to_vec();
    header.insert(4, "0 to 1");
    let row = |it: &Summary| {
        let mut row = cells(summary_row(it));
        row.insert(
            4,
            it.mean.zip(it.ci).map(|(mean, ci)| interval_bar(mean, ci)).unwrap_or_default(),
        );
        row
    };
    table(&header, all.iter().map(row).collect(), width)
}

impl Run {
    fn select(&mut self) {
        self.filter.text = self.search.text.clone();
        let chosen = self.results.iter().flat_map(|it| it.select(&self.filter));
        self.numbers = chosen.map(|it| it.number).collect();
    }

    fn caption(&self) -> String {
        let TrialFilter { agent, outcome, order, .. } = &self.filter;
        let parts = [
            Some(count(self.numbers.len(), "trial")),
            outcome.as_ref().map(word),
            agent.clone(),
            (*order != Order::Number).then(|| format!("{} first", word(order))),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }
}

impl Page for Run {
    fn title(&self) -> String {
        self.name.clone()
    }

    fn keys(&self) -> Keys {
        self.search.keys_or(&[
            ("Enter", "open"),
            ("/", "task"),
            ("o", "outcome"),
            ("w", "agent"),
            ("s", "sort"),
            ("l", "leaderboard"),
        ])
    }

    fn read(&mut self, bench: &Bench) -> Result<()> {
        // While it is held here, bringing it up to date would copy it.
        (self.results, self.watch) = (None, Some(bench.watch.clone()));
        self.progress = bench.watch.progress(&self.name)?;
        self.summary = bench.watch.summary(&self.name)?;
        let results = self.results.insert(bench.watch.results(&self.name)?);
        self.remarks =
            if self.progress.live { Vec::new() } else { run_remarks(results, &self.summary) };
        let chosen = self.grid.chosen(&self.numbers).copied().filter(|_| self.grid.at > 0);
        self.select();
        self.grid.at = self.numbers.iter().position(|it| Some(*it) == chosen).unwrap_or(0);
        Ok(())
    }

    fn draw(&mut self, frame: &mut Frame, mut area: Rect) {
        let (Some(results), Some(watch)) = (&self.results, &self.watch) else { return };
        let mut lines =
            [progress(&self.progress, area.width), summary(&self.summary, area.width)].concat();
        lines.extend(self.remarks.iter().flat_map(|it| wrap(it, DIM, area.width)));
        above_list(frame, &mut area, lines);
        take(frame, &mut area, vec![span(&self.caption(), PLAIN).into()]);
        self.search.draw_search(frame, &mut area);
        if self.numbers.is_empty() {
            return empty(frame, area, "No trial passes these filters. Esc clears them.");
        }
        self.grid.draw(frame, area, &HEADER, self.numbers.len(), |at| {
            let (slot, _) = &results.trials[self.numbers[at] as usize - 1];
            let history = &match watch.trials(&results.run, [*slot]) {
                Ok(mut read) => read.remove(0).1,
                Err(error) => return cells([slot.number.to_string(), error.message]),
            };
            let (row, outcome) = (TrialRow::of(&results.run, *slot, history), Outcome::of(history));
            let is_running = self.progress.running.contains_key(&slot.number);
            let mut cells = cells([
                slot.number.to_string(),
                if is_running { "running".into() } else { word(&outcome) },
                row.task.into(),
                row.agent.into(),
                score(row.score),
                reason(history).filter(|_| outcome != Outcome::Pending).unwrap_or_default(),
                row.agent_seconds.map(|it| format!("{it:.1} s")).unwrap_or_default(),
                cost(&row.usage),
            ]);
            cells[1].style = outcome_style(outcome);
            cells
        });
    }

    fn press(&mut self, key: KeyCode, _: &Bench) -> Result<Option<Go>> {
        let (Some(results), filter) = (&self.results, &mut self.filter) else { return Ok(None) };
        match key {
            _ if self.search.search(key) => {}
            KeyCode::Char('o') => filter.outcome = next_of(&Outcome::ALL, &filter.outcome),
            KeyCode::Char('w') => {
                let names = Vec::from_iter(results.run.agents.iter().map(|it| it.name.clone()));
                filter.agent = next_of(&names, &filter.agent);
            }
            KeyCode::Char('s') => {
                filter.order = next_of(&Order::ALL, &Some(filter.order)).unwrap_or_default()
            }
            KeyCode::Esc if filter.outcome.is_some() || filter.agent.is_some() => {
                (filter.outcome, filter.agent) = (None, None);
            }
            KeyCode::Char('l') => return Ok(Some(Go::Open(analyse::of_run(self.name.clone())))),
            KeyCode::Enter => {
                let id =
                    |number: &u32| results.run.trial_id(results.trials[*number as usize - 1].0);
                return Ok(self.grid.chosen(&self.numbers).map(|it| Go::Open(trial::page(id(it)))));
            }
            _ => return Ok(self.grid.press(key, self.numbers.len()).then_some(Go::Stay)),
        }
        self.grid.at = 0;
        self.select();
        Ok(Some(Go::Stay))
    }

    fn is_typing(&self) -> bool {
        self.search.is_open
    }
}
