//! A run's trials, filtered.

use maud::{Markup, html};
use serde_json::json;
use trialrun_analysis::{Order, Outcome, Page, TrialFilter, TrialRow, is_overclaim, total_ms};
use trialrun_core::{History, Slot, Usage};
use trialrun_words::trial::reason;
use trialrun_words::{cost, score, tokens_as};

use super::run::Open;
use crate::http::{Answered, Request};
use crate::routes::{Kind, OFFSET, Route};
use crate::ui;
use crate::workbench::Workbench;

const ROWS: usize = 100;

pub const ROUTES: &[Route] = &[Route {
    kind: Kind::View,
    path: "/runs/{run}/trials",
    about: "A run's trials",
    takes: &[&[
        ("q", "string", "Part of the task's name"),
        ("task", "string", "The task's whole name"),
        ("agent", "string", "The agent's name"),
        ("outcome", "passed|partial|failed|suspect|fault|pending", "Only these"),
        ("order", "number|newest|lowest|slowest|dearest", "Which come first"),
        OFFSET,
    ]],
    gives: &[("trials", "page", "As `trialrun list trials --json` has them")],
    answer: list,
}];

fn list(bench: &Workbench, request: &Request) -> Answered {
    let open = Open::load(bench, &request.parts[0])?;
    let filter = TrialFilter {
        agent: request.get("agent").map(Into::into),
        task: request.get("task").map(Into::into),
        text: request.text("q").into(),
        outcome: request.choice("outcome")?,
        order: request.choice("order")?.unwrap_or_default(),
    };
    let (run, page) =
        (&open.results.run, Page::of(open.results.select(&filter), request.offset()?, ROWS));
    let trials = bench.watch.trials(run, page.items.iter().copied())?;
    let items = Vec::from_iter(trials.iter().map(|it| TrialRow::of(run, it.0, &it.1)));
    let values = || json!({ "trials": Page { total: page.total, offset: page.offset, items } });
    request.answer(values, || {
        let body = html! {
            (ui::filters(html! {
                (ui::search(request, "Search tasks"))
                (ui::select(request, "agent", Some("Any agent"), run.agents.iter().map(|it| &it.name)))
                (ui::select(request, "outcome", Some("Any outcome"), ui::words(Outcome::ALL)))
                label { "Order " (ui::select(request, "order", None, ui::words(Order::ALL))) }
                (ui::carried(request, &["task"]))
                @if let Some(task) = &filter.task {
                    a.button href=(request.with("task", "")) title="Show every task" { (ui::line(task)) " ×" }
                }
            }))
            div #trials data-live {
                @if page.items.is_empty() {
                    (ui::empty("No trial passes these filters", html! { a.button href=(request.path) { "Show them all" } }))
                } @else {
                    (table(&open, &trials))
                }
                (ui::pager(request, &page, ROWS))
            }
        };
        Ok(open.screen("Trials", body))
    })
}

pub fn table(open: &Open, trials: &[(Slot, History)]) -> Markup {
    let (run, running) = (&open.results.run, &open.progress.running);
    let timings = trials.iter().filter_map(|it| it.1.tries.last());
    let longest = timings.map(|it| total_ms(&it.timing)).fold(1.0, f64::max);
    let header = [">#", "task", "agent", "outcome", ">score", "why", "timing", ">time", ">cost"];
    let rows = html! { @for (slot, history) in trials {
        @let timing = history.tries.last().map(|it| it.timing);
        @let since = running.get(&slot.number);
        @let why = ui::line(&reason(history).filter(|_| !history.verdicts.is_empty() && since.is_none()).unwrap_or_default());
        tr {
            td.figure.faint { (slot.number) }
            td { a.row.name href=(ui::trial_url(run.trial_id(*slot))) { (ui::line(&run.tasks[slot.task].name)) } }
            td { (ui::line(&run.agents[slot.agent].name)) }
            td { @if since.is_some() { (ui::live()) } @else { (ui::outcome(Outcome::of(history))) } }
            td.figure { (score(history.score())) }
            td.why title=(why) {
                @if is_overclaim(history) { span.tag { "over-claim" } " " }
                (why)
                @if let Some(since) = since { "since " (ui::time(*since)) }
            }
            td { @if let Some(it) = &timing { (ui::timing_bar(it, longest)) } }
            td.figure { @if let Some(it) = &timing { (ui::duration(total_ms(it) / 1000.0)) } }
            td.figure { (cost(&history.usage())) }
        }
    } };
    ui::table("Trials", &header, rows)
}

pub fn tokens(usage: &Usage) -> String {
    tokens_as(usage, ui::thousands)
}
