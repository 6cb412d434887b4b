//! Several runs at once: ranks, cost against score, and the task by agent heat map.

use maud::{Markup, html};
use serde_json::json;
use trialrun_analysis::{Cell, Page, Quality, Report, ReportOptions, TaskRow};
use trialrun_core::{Error, Result};
use trialrun_words::{count, report, score, word};

use crate::figures;
use crate::http::{Answer, Answered, Reply, Request, url};
use crate::routes::{Field, Kind, OFFSET, Route};
use crate::ui::{self, Screen};
use crate::workbench::Workbench;

const ROWS: usize = 100;
const USUAL_RUNS: usize = 20;
const USUAL_TRIALS: usize = 200_000;
const OFFERED_RUNS: usize = 200;

const CHOICE: &[Field] = &[
    ("run", "strings", "By default, the newest run and the latest others of the same tasks"),
    ("by", "strings", "Break the summary down by `tag` or a key of the tasks' metadata"),
];

pub const ROUTES: &[Route] = &[
    Route {
        kind: Kind::View,
        path: "/leaderboard",
        about: "Ranks with their intervals, and costs",
        takes: &[CHOICE],
        gives: &[
            ("runs", "strings", "Those that it rests on"),
            ("leaderboard", "object", "As `trialrun report --json` has it"),
            ("summary", "array", "One for each agent"),
            ("by", "array", "One for each key"),
            ("notes", "strings", "What was left out"),
        ],
        answer: ranks,
    },
    Route {
        kind: Kind::View,
        path: "/leaderboard/tasks",
        about: "Each task against each agent",
        takes: &[
            CHOICE,
            &[
                ("q", "string", "Part of the task's name"),
                ("quality", "never_solved|flaky|saturated", "Only such tasks"),
                OFFSET,
            ],
        ],
        gives: &[
            ("agents", "strings", "In the order of the cells"),
            ("tasks", "page", "Each with its `cells`"),
        ],
        answer: tasks,
    },
    Route {
        kind: Kind::File,
        about: "The single-file report",
        takes: &[CHOICE],
        ..Route::page("/report.html", file)
    },
];

/// The newest run, and the latest others of the same tasks. Oldest first.
pub fn usual_runs(bench: &Workbench) -> Result<Vec<String>> {
    let (all, mut trials) = (bench.watch.runs()?, 0);
    let mut runs = Vec::new();
    for it in &all {
        if bench.watch.task_set(&it.run)? != bench.watch.task_set(&all[0].run)? {
            continue;
        }
        trials += it.trials;
        if runs.len() == USUAL_RUNS || trials > USUAL_TRIALS.max(all[0].trials) {
            break;
        }
        runs.push(it.run.clone());
    }
    runs.reverse();
    Ok(runs)
}

/// Nothing while there are no runs.
fn load(bench: &Workbench, request: &Request) -> Result<Option<std::sync::Arc<Report>>> {
    let owned = |name| Vec::from_iter(request.all(name).into_iter().map(String::from));
    let runs =
        Some(owned("run")).filter(|it| !it.is_empty()).map_or_else(|| usual_runs(bench), Ok)?;
    let options = ReportOptions { runs, by: owned("by"), ..Default::default() };
    (!options.runs.is_empty()).then(|| bench.watch.report(&options)).transpose()
}

fn no_runs(request: &Request) -> Answered {
    if request.is_api {
        return Err(Error::new("there is no run yet").into());
    }
    let body = html! { h1 { "Leaderboard" } (super::runs::first_steps()) };
    Ok(Answer::Screen(Screen::new("Leaderboard", "Leaderboard", body)))
}

fn ranks(bench: &Workbench, request: &Request) -> Answered {
    let Some(it) = load(bench, request)? else { return no_runs(request) };
    let Report { runs, leaderboard, summary, by, notes, .. } = &*it;
    let values = || json!({ "runs": runs, "leaderboard": leaderboard, "summary": summary, "by": by, "notes": notes });
    request.answer(values, || {
        let section = |section: &report::Section| figures::section(Some(&it), section);
        let body = html! { div #ranks data-live {
            (section(&report::leaderboard(&it)))
            @for grouping in by { (section(&report::grouped(grouping))) }
            (section(&report::cost(&it)))
            @for it in report::summaries(summary, false) { (section(&it)) }
            (figures::notes(notes))
        } };
        screen(bench, request, &it, "Ranks", body)
    })
}

fn tasks(bench: &Workbench, request: &Request) -> Answered {
    let Some(report) = load(bench, request)? else { return no_runs(request) };
    let (agents, page) =
        (Vec::from_iter(report.summary.iter().map(|it| &it.agent)), rows(request, &report)?);
    request.answer(
        || json!({ "agents": agents, "tasks": page }),
        || screen(bench, request, &report, "Tasks by agent", heat_map(request, &report)?),
    )
}

fn file(bench: &Workbench, request: &Request) -> Answered {
    let Some(report) = load(bench, request)? else { return no_runs(request) };
    let page = figures::report_page(&report, &report::of(&report, false), &bench.store()?)?;
    Ok(Reply::untrusted("report.html", None, page.into()).into())
}

fn screen(
    bench: &Workbench,
    request: &Request,
    report: &Report,
    tab: &str,
    body: Markup,
) -> Result<Screen> {
    let chosen = |path| {
        url(
            path,
            ["run", "by"]
                .into_iter()
                .flat_map(|name| request.all(name).into_iter().map(move |it| (name, it))),
        )
    };
    let tabs = [
        ("Ranks", chosen("/leaderboard"), None),
        ("Tasks by agent", chosen("/leaderboard/tasks"), Some(report.tasks.len())),
    ];
    let offered = bench.watch.runs()?;
    let offered = offered
        .iter()
        .enumerate()
        .filter(|it| it.0 < OFFERED_RUNS || report.runs.contains(&it.1.run));
    let body = html! {
        div.head { h1 { "Leaderboard" } a.button href=(chosen("/report.html")) { "Download as one file" } }
        details.chooser {
            summary { "Of " (count(report.runs.len(), "run")) ": " (trialrun_words::some_of(&report.runs)) }
            form method="get" {
                div.ticks { @for (_, it) in offered {
                    (ui::tick("run", &it.run, report.runs.contains(&it.run), html! {
                        (ui::line(&it.run)) span.faint { (count(it.tasks, "task")) }
                    }))
                } }
                div.fields { (ui::field(request, "Break down by", "by", "difficulty, domain or tag")) }
                button.primary { "Apply" }
            }
        }
        (ui::tabs(tab, &tabs))
        (body)
    };
    Ok(Screen::new("Leaderboard", tab, body))
}

fn rows<'a>(request: &Request, report: &'a Report) -> Result<Page<&'a TaskRow>> {
    Ok(Page::of(
        report.tasks_with(request.text("q"), request.choice("quality")?),
        request.offset()?,
        ROWS,
    ))
}

pub fn heat_map(request: &Request, report: &Report) -> Result<Markup> {
    let page = rows(request, report)?;
    let agents = report.summary.iter().map(|it| it.agent.trim_start_matches('>'));
    let header = Vec::from_iter(["task"].into_iter().chain(agents).chain(["finding"]));
    let rows = html! { @for row in &page.items { tr {
        th scope="row" { (ui::line(&row.task)) @if row.held_out { " " span.tag { "held out" } } }
        @for (column, it) in row.cells.iter().enumerate() { (cell(it.as_ref(), column == 0)) }
        td.faint { (row.quality.as_ref().map(word).unwrap_or_default().replace('-', " ")) }
    } } };
    let qualities = [Quality::NeverSolved, Quality::Flaky, Quality::Saturated];
    Ok(html! {
        (ui::filters(html! {
            (ui::search(request, "Search tasks"))
            (ui::select(request, "quality", Some("Any finding"), ui::words(qualities)))
            (ui::carried(request, &["run", "by"]))
        }))
        div.heat #heat data-live {
            @if page.items.is_empty() {
                (ui::empty("No task passes these filters", html! { p { "Review-only tasks are never here." } }))
            } @else {
                (ui::table("Tasks by agent", &header, rows))
                p.note { "A cell has the mean score and the passes, and opens its weakest trial. Flaky means that one agent both passed and failed." }
            }
            (ui::pager(request, &page, ROWS))
        }
    })
}

fn cell(cell: Option<&Cell>, is_first: bool) -> Markup {
    let Some(it) = cell else { return html! { td.cell.faint { "not run" } } };
    html! { td.cell style=[it.mean.map(figures::shade)] {
        a.row[is_first] href=(ui::trial_url(&it.weakest)) {
            b { (score(it.mean)) }
            small { (it.passed) "/" (it.graded) }
            @if it.suspect > 0 { small { (it.suspect) " suspect" } }
            @if it.graded < it.planned { small { (it.planned - it.graded) " missing" } }
        }
    } }
}
