//! One trial: why it ended as it did, and then a tab for each kind of evidence.

pub mod checks;
pub mod files;
pub mod head;
pub mod steps;
mod world;

use maud::{Markup, html};
use serde_json::json;
use trialrun_analysis::trace::Conduct;
use trialrun_analysis::{MAX_TRACED_STEPS, Outcome, Steps, Story};
use trialrun_core::{Error, Result};
use trialrun_engine::open_story;
use trialrun_words::trial::{RUNNING, facts, reason};

use super::library::tasks::contract;
use crate::http::{Answer, Answered, Reply, Request, url};
use crate::routes::{Kind, OFFSET, Route};
use crate::ui::{self, Screen};
use crate::workbench::Workbench;

const STEPS: usize = 50;
const MAX_SIBLINGS: usize = 40;
pub const MAX_LOG_BYTES: usize = 40_000;

pub const ROUTES: &[Route] = &[
    Route {
        kind: Kind::View,
        path: "/trials/{run}/{number}",
        about: "A trial, with some steps of its trajectory",
        takes: &[&[
            ("from", "integer", "The number of the first step"),
            ("q", "string", "Only steps that hold this text"),
            ("trace", "boolean", "Read the trace even of a trajectory of over 3,000 steps"),
        ]],
        gives: &[
            ("trial", "object", "As `trialrun list trials --json` has it"),
            ("reason", "string?", "Why it did not pass"),
            ("scorecard", "object", "Its outcome, process, review and efficiency"),
            ("instruction", "string", "What it was asked"),
            ("trajectory", "object", "Some `steps`, their `total`, and the number of the `next`"),
            ("trace", "object?", "Errors, loops and checks, and what is `model_labelled`"),
            ("history", "object", "Every try, verdict and review, with the checks"),
        ],
        answer: trajectory,
    },
    Route::page("/trials/{run}/{number}/steps/{step}", step),
    Route {
        kind: Kind::View,
        path: "/trials/{run}/{number}/files",
        about: "What a trial changed, and the artifacts that its task collected",
        takes: &[&[("q", "string", "Part of the path"), OFFSET]],
        gives: &[
            ("files", "page", "Each with its `path`, and its `service` if it is an artifact"),
            ("diffs", "object", "For the changes on this page, their lines against the image's"),
        ],
        answer: files::tab,
    },
    Route {
        kind: Kind::File,
        about: "One of those files, in a sandbox of the browser's",
        takes: &[&[
            ("path", "string", "As it is listed"),
            ("service", "string", "For an artifact"),
        ]],
        ..Route::page("/trials/{run}/{number}/file", files::raw)
    },
    Route {
        kind: Kind::File,
        about: "What the judge attached to its verdict, such as a picture of a part",
        ..Route::page("/trials/{run}/{number}/attachments/{name}", files::attachment)
    },
    Route {
        kind: Kind::View,
        path: "/trials/{run}/{number}/world",
        about: "What happened in a trial's world, if it had one",
        takes: &[&[OFFSET]],
        gives: &[
            ("timeline", "object?", "Its `series` and `marks`"),
            ("moves", "page", "In order"),
        ],
        answer: world::tab,
    },
    Route::page("/trials/{run}/{number}/checks", checks::tab),
    Route::page("/trials/{run}/{number}/output", output),
    Route {
        kind: Kind::File,
        about: "All that is kept of the `agent`'s or the `judge`'s output",
        ..Route::page("/trials/{run}/{number}/output/{whose}", raw_output)
    },
    Route::page("/trials/{run}/{number}/task", task),
    Route::page("/trials/{run}/{number}/record", record),
];

/// A held-out task's trial has only its figures.
fn load(bench: &Workbench, request: &Request) -> Result<Story> {
    open_story(&bench.store()?, &request.trial()?, false)
}

fn screen(bench: &Workbench, story: &Story, tab: &str, body: Markup) -> Result<Screen> {
    let (row, run, number) = (story.row(), &story.run, story.slot.number);
    let (address, trials) = (ui::trial_url(&row.id), ui::run_url(&run.id) + "/trials");
    let checks = story.history.verdicts.last().map(|it| it.checks.len()).filter(|it| *it > 0);
    let mut tabs = vec![
        ("Trajectory", "", None),
        ("Files", "/files", story.changes.as_ref().ok().map(Vec::len)),
        ("Checks", "/checks", checks),
        ("Output", "/output", None),
        ("Task", "/task", None),
        ("Record", "/record", None),
    ];
    tabs.extend(story.episode.as_ref().map(|it| ("World", "/world", Some(it.rows.len()))));
    let ending = tabs[..6].iter().find(|it| it.0 == tab).map_or("", |it| it.1);
    let beside = |number: u32| format!("{}{ending}", ui::trial_url(format!("{}/{number}", run.id)));
    let running = bench.watch.running(&run.id)?.unwrap_or_default();
    let mut shown = vec![0; run.agents.len()];
    let siblings = run.slots_of(story.slot.task).filter(|it| {
        shown[it.agent] += 1;
        shown[it.agent] <= MAX_SIBLINGS
    });
    let siblings = bench.watch.trials(run, siblings)?;
    let body = html! {
        // A new try changes the id, so that the whole page is loaded again.
        div id={ "standing-" (row.tries) } data-live {
            div.head {
                h1 { (ui::line(row.task)) }
                span.agent { (ui::line(row.agent)) }
                @if run.tasks[story.slot.task].held_out { span.tag { "held out" } }
                span.spacer {}
                @if row.score.is_some() {
                    a.button href=(super::review::case_url(&row.id)) data-key="r" { "Review " kbd { "r" } }
                }
                (ui::turner("", (number > 1).then(|| beside(number - 1)), ((number as usize) < run.size()).then(|| beside(number + 1))))
            }
            @if running.contains_key(&number) { div.notice.large.verdict.pending { p.message { (RUNNING) } } }
            @else { (head::verdict(story)) }
            (head::pictures(story))
            (head::figures(story))
            @if siblings.len() > 1 { div.siblings {
                a href=(url(&trials, [("task", row.task)])) { "Trials of this task" }
                @for (index, agent) in run.agents.iter().enumerate() { span {
                    (ui::line(&agent.name))
                    @for (slot, history) in siblings.iter().filter(|it| it.0.agent == index) {
                        @let outcome = trialrun_words::word(&Outcome::of(history));
                        @let label = format!("{}, attempt {}: {outcome}", ui::line(&agent.name), slot.attempt);
                        a class={ "pip " (outcome) } href=(beside(slot.number)) title=(label) aria-label=(label)
                            aria-current=[(slot.number == number).then_some("page")] {}
                    }
                } }
            } }
        }
        (ui::tabs(tab, &Vec::from_iter(tabs.iter().map(|it| (it.0, format!("{address}{}", it.1), it.2)))))
        (body)
    };
    Ok(Screen::new("Runs", format!("Trial {number}"), body)
        .under(&run.id, ui::run_url(&run.id))
        .under("Trials", trials))
}

fn trajectory(bench: &Workbench, request: &Request) -> Answered {
    let (story, search) = (load(bench, request)?, request.text("q"));
    let from = request.number("from")?.unwrap_or(1).max(1);
    let trajectory = bench.trajectory(story.history.tries.last())?;
    let steps = trajectory.steps(from, STEPS, search)?;
    // It reads every step, so later pages and searches go without.
    let is_wanted = from == 1 && search.is_empty() && !story.run.tasks[story.slot.task].held_out;
    let is_put_off = is_wanted && steps.total > MAX_TRACED_STEPS && !request.is_on("trace");
    let conduct =
        (is_wanted && !is_put_off).then(|| Conduct::of(&trajectory, &story.history)).flatten();
    let values = || {
        let Story { scorecard, instruction, history, .. } = &story;
        json!({
            "trial": story.row(), "reason": reason(history), "scorecard": scorecard,
            "instruction": instruction, "trajectory": steps, "trace": conduct, "history": history,
        })
    };
    request.answer(values, || {
        let address = ui::trial_url(story.row().id);
        let body = html! {
            @if is_put_off { p.note { a href=(request.with("trace", "true")) { "Read its trace" } ", which takes a moment at this length." } }
            @if let Some(it) = &conduct { (super::traces::of_trial(it, &address)) }
            @if steps.total == 0 { (steps::output_instead(&story)) }
            @else { (browser(request, &steps, Some(&address))?) }
        };
        screen(bench, &story, "Trajectory", body)
    })
}

/// A page of steps, with the controls that find others.
pub fn browser(request: &Request, steps: &Steps, address: Option<&str>) -> Result<Markup> {
    let (search, from) = (request.text("q"), request.number("from")?.unwrap_or(1));
    let at = |from: usize| request.with("from", &from.to_string());
    let link = |name, address: Option<String>| html! { @if let Some(it) = address { a.button href=(it) { (name) } } };
    let previous = (from > 1)
        .then(|| at(if search.is_empty() { from.saturating_sub(STEPS).max(1) } else { 1 }));
    let last =
        steps.next.filter(|_| search.is_empty()).map(|_| at(steps.total.saturating_sub(STEPS) + 1));
    let turner = html! { div.pager {
        span { (ui::thousands(steps.total as u64)) " steps in all" }
        (link(if search.is_empty() { "Earlier" } else { "First matches" }, previous))
        (link("Later", steps.next.map(at)))
        (link("Last", last))
    } };
    let kept = request.values.iter().map(|it| &*it.0).filter(|it| !["q", "from"].contains(it));
    let kept = Vec::from_iter(std::collections::BTreeSet::from_iter(kept));
    Ok(html! {
        div.toolbar { (ui::filters(html! { (ui::search(request, "Search the trajectory")) (ui::carried(request, &kept)) })) (turner) }
        @if steps.steps.is_empty() {
            (ui::empty("No step holds that", html! { a.button href=(request.with("q", "")) { "Show every step" } }))
        }
        (steps::list(steps, search, address, "step")?)
        @if steps.next.is_some() { (turner) }
    })
}

/// One step, with nothing cut short.
fn step(bench: &Workbench, request: &Request) -> Answered {
    let (story, number) = (load(bench, request)?, request.parts[2].parse().unwrap_or(0));
    let steps = bench.trajectory(story.history.tries.last())?.steps(number, 1, "")?;
    let step = steps.steps.first().filter(|it| it.number == number);
    let step = step.ok_or_else(|| Error::new("there is no such step"))?;
    let around = url(
        &ui::trial_url(story.row().id),
        [("from", &*number.saturating_sub(3).max(1).to_string())],
    );
    let body = html! { p { a href={ (around) "#step-" (number) } { "Show the steps around it" } } (steps::whole(step)) };
    Ok(Answer::Screen(screen(bench, &story, "Trajectory", body)?))
}

fn outputs(story: &Story) -> [(&'static str, Option<&str>); 2] {
    [("agent", story.agent_output.as_deref()), ("judge", story.judge_output.as_deref())]
}

fn output(bench: &Workbench, request: &Request) -> Answered {
    let story = load(bench, request)?;
    let body = html! { @for (whose, text) in outputs(&story) {
        h2 { "The " (whose) "'s output" }
        @match text.filter(|it| !it.trim().is_empty()) {
            Some(text) => { (ui::block(text, MAX_LOG_BYTES, None)) p.note { a href={ (request.path) "/" (whose) } { "All of it, as text" } } }
            None => p.note { (head::nothing(&story, "It printed nothing.")) },
        }
    } };
    Ok(Answer::Screen(screen(bench, &story, "Output", body)?))
}

fn raw_output(bench: &Workbench, request: &Request) -> Answered {
    let story = load(bench, request)?;
    let text = outputs(&story).into_iter().find(|it| it.0 == request.parts[2]).and_then(|it| it.1);
    let text = text.ok_or_else(|| Error::new("there is no such output"))?;
    Ok(Reply::untrusted("output.txt", Some(files::TEXT), text.into()).into())
}

fn task(bench: &Workbench, request: &Request) -> Answered {
    let story = load(bench, request)?;
    let locked = &story.run.tasks[story.slot.task];
    let body = contract(&locked.load(&bench.store()?)?, locked.held_out);
    Ok(Answer::Screen(screen(bench, &story, "Task", body)?))
}

fn record(bench: &Workbench, request: &Request) -> Answered {
    let story = load(bench, request)?;
    let (card, trial) = (&story.scorecard, story.history.tries.last());
    let parts = [
        ("outcome", card.outcome),
        ("process", card.process),
        ("review", card.review),
        ("efficiency", card.efficiency),
    ];
    let hosts = trial.into_iter().flat_map(|it| &it.hosts).take(200).map(|it| {
        (
            format!("{}:{}", it.host, it.port),
            it.refused.as_ref().map_or("reached".into(), |why| format!("refused: {why}")),
        )
    });
    let body = html! {
        div.cards {
            div.card { h2 { "This try" } (ui::facts(facts(&story.row(), trial).into_iter().map(|[name, value]| (name, value)))) }
            div.card { h2 { "Agent" } (super::library::agents::facts(&story.run.agents[story.slot.agent])) }
            div.card {
                h2 { "Scorecard" }
                (ui::facts(parts.map(|(name, value)| (name, trialrun_words::score(value)))))
                p.note { "Confidence is " (trialrun_words::word(&card.confidence)) ", as " (card.because) "." }
            }
            @if trial.is_some_and(|it| !it.hosts.is_empty()) { div.card { h2 { "Hosts contacted" } (ui::facts(hosts)) } }
        }
        h2 { "Verdicts, oldest first" }
        (checks::verdicts(&story.history.verdicts))
        p.note { "A shell in a copy of what it left: " code { "trialrun show " (ui::line(&story.row().id)) " --shell" } }
    };
    Ok(Answer::Screen(screen(bench, &story, "Record", body)?))
}
