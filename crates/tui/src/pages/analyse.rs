//! The leaderboard of one run, or of all the runs that have the same tasks.

use std::sync::Arc;

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use trialrun_analysis::{Report, ReportOptions, Standing};
use trialrun_core::{Digest, Error, Result};
use trialrun_words::dollars;
use trialrun_words::report::{leaderboard, title};

use super::{Go, Keys, NO_RUNS, Page, comparison, next_of};
use crate::Bench;
use crate::widgets::text::{ACCENT, DIM, PLAIN, span, wrap};
use crate::widgets::{Grid, above_list, empty, interval_bar};

/// The report's columns and three more, with those last that a narrow window can do without.
const HEADER: [&str; 11] = [
    "",
    "rank",
    "agent",
    "score",
    "95% interval",
    "0 to 1",
    "could be",
    "cost a trial",
    "coverage",
    "model",
    "runs",
];

#[derive(Default)]
struct Analyse {
    only: Option<String>,
    /// The sets of tasks that have been run, the newest first, and the one that is shown.
    sets: Vec<Digest>,
    set: Option<Digest>,
    report: Option<Arc<Report>>,
    /// The agent that others are compared with, if not the leader.
    baseline: Option<String>,
    grid: Grid,
}

pub fn page() -> Box<dyn Page> {
    Box::new(Analyse::default())
}

pub fn of_run(name: String) -> Box<dyn Page> {
    Box::new(Analyse { only: Some(name), ..Analyse::default() })
}

impl Analyse {
    fn standings(&self) -> &[Standing] {
        self.report.as_ref().map_or(&[], |it| &it.leaderboard.standings)
    }

    fn baseline(&self) -> usize {
        self.standings()
            .iter()
            .position(|it| Some(&it.agent) == self.baseline.as_ref())
            .unwrap_or(0)
    }

    fn compare(&self) -> Result<Go> {
        let (all, a) = (self.standings(), self.baseline());
        // With the baseline itself chosen, its neighbour is the other side.
        let b = if self.grid.at == a { a.checked_sub(1).unwrap_or(1) } else { self.grid.at };
        let alone = || {
            Error::new("a comparison takes two ranked agents").hint("run another on these tasks")
        };
        let (a, b) = all.get(a).zip(all.get(b)).ok_or_else(alone)?;
        Ok(Go::Open(comparison::page(
            [side(a), side(b)],
            format!("{} against {}", b.agent, a.agent),
        )))
    }
}

/// As `trialrun compare` takes it. Where agents share a name, a standing's begins with its run.
fn side(it: &Standing) -> String {
    let own = it.runs.iter().find_map(|run| it.agent.strip_prefix(&**run)?.strip_prefix(':'));
    Vec::from_iter(it.runs.iter().map(|run| format!("{run}:{}", own.unwrap_or(&it.agent))))
        .join(",")
}

impl Page for Analyse {
    fn title(&self) -> String {
        self.only.as_ref().map_or("Leaderboard".into(), |it| format!("Leaderboard of {it}"))
    }

    fn keys(&self) -> Keys {
        let others = (self.sets.len() > 1).then_some(("t", "other tasks"));
        [("Enter", "compare with A"), ("Space", "make it A")].into_iter().chain(others).collect()
    }

    fn read(&mut self, bench: &Bench) -> Result<()> {
        let mut runs = bench.watch.runs()?;
        runs.retain(|it| self.only.as_ref().is_none_or(|only| *only == it.run));
        let mut seen = std::collections::HashSet::new();
        let sets =
            runs.iter().map(|it| bench.watch.task_set(&it.run)).collect::<Result<Vec<_>>>()?;
        self.sets = sets.iter().copied().filter(|it| seen.insert(*it)).collect();
        self.set = self.set.filter(|it| seen.contains(it)).or(self.sets.first().copied());
        let runs = runs
            .iter()
            .zip(sets)
            .rev()
            .filter(|it| Some(it.1) == self.set)
            .map(|it| it.0.run.clone());
        let options = ReportOptions { runs: runs.collect(), ..ReportOptions::default() };
        self.report = self.set.map(|_| bench.watch.report(&options)).transpose()?;
        Ok(())
    }

    fn draw(&mut self, frame: &mut Frame, mut area: Rect) {
        let Some(report) = &self.report else { return empty(frame, area, NO_RUNS) };
        let (board, baseline) = (leaderboard(report), self.baseline());
        let mut lines = wrap(&title(report), PLAIN, area.width);
        lines.extend(
            board.notes.iter().chain(&report.notes).flat_map(|it| wrap(it, DIM, area.width)),
        );
        above_list(frame, &mut area, lines);
        let place = |name: &str| board.header.iter().position(|it| it == name);
        self.grid.draw(frame, area, &HEADER, board.rows.len(), |at| {
            let it = &report.leaderboard.standings[at];
            let cell = |name| match name {
                "" => span(if at == baseline { "A" } else { " " }, ACCENT),
                "0 to 1" => interval_bar(it.mean, it.ci),
                "cost a trial" => span(&it.cost_usd.map(dollars).unwrap_or_default(), PLAIN),
                _ => span(place(name).map_or("", |it| &board.rows[at][it]), PLAIN),
            };
            HEADER.map(cell).into()
        });
    }

    fn press(&mut self, key: KeyCode, _: &Bench) -> Result<Option<Go>> {
        Ok(match key {
            KeyCode::Enter => Some(self.compare()?),
            KeyCode::Char(' ') => {
                self.baseline = self.grid.chosen(self.standings()).map(|it| it.agent.clone());
                Some(Go::Stay)
            }
            KeyCode::Char('t') => {
                (self.set, self.grid) = (next_of(&self.sets, &self.set), Grid::default());
                Some(Go::Reread)
            }
            _ => self.grid.press(key, self.standings().len()).then_some(Go::Stay),
        })
    }
}
