//! Each check, each phase and each verdict.

use std::collections::HashSet;

use maud::{Markup, html};
use trialrun_analysis::{Outcome, Page, Story};
use trialrun_core::{Check, Result, Status, Verdict};
use trialrun_words::trial::{verdict_author, verdict_note};
use trialrun_words::{score, word};

use super::{MAX_LOG_BYTES, head, load, screen};
use crate::http::{Answer, Answered, Request};
use crate::ui;
use crate::workbench::Workbench;

const ROWS: usize = 200;

pub fn tab(bench: &Workbench, request: &Request) -> Answered {
    let story = load(bench, request)?;
    Ok(Answer::Screen(screen(bench, &story, "Checks", body(request, &story)?)?))
}

fn body(request: &Request, story: &Story) -> Result<Markup> {
    let Some(verdict) = story.history.verdicts.last() else {
        return Ok(ui::empty("No verdict yet", html! { p { (head::nothing(story, "")) } }));
    };
    let output = |text: &Option<String>| {
        html! { @if let Some(text) = text.as_deref().filter(|it| !it.trim().is_empty()) {
            p.label { "The judge's output" } (ui::block(text, MAX_LOG_BYTES, None))
        } }
    };
    let named = HashSet::<&String>::from_iter(verdict.checks.iter().map(|it| &it.name));
    let metrics =
        Vec::from_iter(verdict.metrics.iter().filter(|it| !named.contains(it.0)).take(ROWS));
    Ok(html! {
        @if !metrics.is_empty() { dl.stats {
            @for (name, value) in metrics { (ui::stat(&ui::line(name), format!("{value:.4}").trim_end_matches('0').trim_end_matches('.'))) }
        } }
        (table(request, &verdict.checks)?)
        @if verdict.checks.is_empty() && story.attempts.is_empty() {
            p.note { (head::nothing(story, "The judge gave a reward, and named no single checks.")) }
        }
        @if story.attempts.is_empty() { (output(&story.judge_output)) }
        @for it in &story.attempts {
            h2 {
                "Phase " (ui::line(&it.phase)) ", attempt " (it.attempt) " "
                (ui::outcome(if it.passed { Outcome::Passed } else { Outcome::new(it.status, it.score) }))
                " " span.faint { (score(it.score)) }
            }
            (table(request, &it.checks)?)
            (output(&it.judge_output))
        }
    })
}

/// Those that failed come first.
pub fn table(request: &Request, checks: &[Check]) -> Result<Markup> {
    let mut checks = Vec::from_iter(checks);
    checks.sort_by_key(|it| it.score.is_none_or(|it| it >= 1.0));
    let page = Page::of(checks, request.offset()?, ROWS);
    let has_sides = page.items.iter().any(|it| sides(it).is_some());
    let details = if has_sides { &["expected", "measured"][..] } else { &["detail"] };
    let rows = html! { @for it in &page.items { tr {
        td { @match it.score {
            Some(_) => (ui::outcome(Outcome::new(Status::Scored, it.score))),
            None => span.badge { "skipped" },
        } }
        td.figure { (score(it.score)) }
        td.wrap { (ui::line(&it.name)) }
        @match sides(it) {
            Some((expected, measured)) => { td.wrap { (ui::line(expected)) } td.wrap { (ui::line(measured)) } }
            None => td.detail colspan=[has_sides.then_some(2)] {
                @if let Some(detail) = &it.detail { (ui::block(detail, 4000, None)) }
            },
        }
    } } };
    Ok(html! { @if page.total > 0 {
        (ui::table("Checks", &[&["result", ">score", "check"], details].concat(), rows))
        (ui::pager(request, &page, ROWS))
    } })
}

/// What was expected and what was measured, as a geometry judge words it.
fn sides(check: &Check) -> Option<(&str, &str)> {
    check.detail.as_deref()?.strip_prefix("expected ")?.split_once("; measured ")
}

pub fn verdicts(verdicts: &[Verdict]) -> Markup {
    let rows = html! { @for it in verdicts {
        tr {
            td.faint { (ui::time(it.at)) }
            td { (ui::outcome(Outcome::new(it.status, it.score))) }
            td.figure { (score(it.score)) }
            td { (word(&it.basis)) }
            td { (ui::line(&verdict_author(it))) }
            td.wrap { (ui::line(verdict_note(it))) }
        }
    } };
    ui::table("Verdicts", &["when", "outcome", ">score", "basis", "by", "note"], rows)
}
