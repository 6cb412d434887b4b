//! The launch page, and the plan that its script fetches whenever the form changes.

use std::collections::BTreeSet;

use maud::{Markup, html};
use trialrun_core::{Error, Result};
use trialrun_engine::dataset::peek_tasks;
use trialrun_engine::rerun::Preview;
use trialrun_gateway::providers;
use trialrun_plumbing::quoted_if_needed;
use trialrun_words::count;
use trialrun_words::plan::{HEADER, expected_cost, reach, row};
use trialrun_words::report::{Part, Section};
use trialrun_words::results::shape;

use super::{listed, sources};
use crate::http::{Answer, Answered, Request};
use crate::pages::library::{agents, tasks};
use crate::ui::{self, Screen};
use crate::workbench::Workbench;
use crate::{figures, project};

const MAX_CONTRACTS: usize = 30;

pub fn page(bench: &Workbench, request: &Request) -> Answered {
    let (sources, agents) = (project::task_sources(&bench.store()?)?, agents::all()?);
    let sources = sources
        .iter()
        .map(|it| (&*it.source, it.tasks.map(|it| count(it, "task")).unwrap_or_default()));
    let remark = |it: &agents::Entry| if it.model == "none" { "no model" } else { "" };
    let agents = agents.iter().map(|it| (&*it.source, remark(it).into()));
    let runs = bench.watch.runs()?;
    let models =
        BTreeSet::from_iter(runs.iter().flat_map(|it| &it.models).chain(&bench.options.model));
    let model = Some(request.all("model").join(", ")).filter(|it| !it.is_empty());
    let field = |label, name, example| ui::field(request, label, name, example);
    let switch = |name, text| ui::tick(name, "true", request.is_on(name), html! { (text) });
    let more = [
        "include",
        "limit",
        "max-cost",
        "max-time",
        "concurrency",
        "judge-model",
        "base-url",
        "baseline",
        "until-decided",
        "seal",
    ];
    let body = html! {
        h1 { "Launch" }
        div.columns.launch {
            form #launch method="get" action="/launch" {
                (choices(request, "Tasks", "tasks", sources.collect(), "Others, such as builtin:smoke/NAME or a path"))
                (choices(request, "Agents", "agent", agents.collect(), "Others, such as codex@VERSION or a path"))
                fieldset {
                    legend { "Run" }
                    label.field {
                        span { "Models, with commas between" }
                        input name="model" list="models" value=[model] autocomplete="off" spellcheck="false"
                            placeholder=(bench.options.model.as_deref().unwrap_or("PROVIDER/MODEL"));
                    }
                    datalist #models { @for model in models { option value=(model) {} } }
                    div.fields {
                        (field("Name", "name", "the time"))
                        (field("Attempts a task", "attempts", "1"))
                        (field("Budget, in dollars", "budget", "none"))
                    }
                    details open[more.iter().any(|it| request.get(it).is_some())] {
                        summary { "More settings" }
                        div.fields {
                            (field("Only tasks named", "include", "parse-*"))
                            (field("At most so many tasks", "limit", "all"))
                            (field("Trials at once", "concurrency", "by cores"))
                            (field("Dollars a trial", "max-cost", "no limit"))
                            (field("Seconds a trial", "max-time", "the task's"))
                            (field("Reuse a baseline", "baseline", "RUN:AGENT"))
                            (field("Judge's model", "judge-model", "PROVIDER/MODEL"))
                            (field("Provider's address", "base-url", "its usual one"))
                        }
                        (switch("until-decided", "Stop once one of two agents is shown to be better"))
                        (switch("seal", "Give agents no network but their model"))
                    }
                }
            }
            div #plan aria-live="polite" { div.card { p.note { "Planning…" } } }
        }
    };
    Ok(Answer::Screen(Screen::new("Launch", "Launch", body)))
}

/// Each choice has a remark. What was asked for and is not among them goes in the box.
fn choices(
    request: &Request,
    title: &str,
    name: &str,
    all: Vec<(&str, String)>,
    example: &str,
) -> Markup {
    let chosen = Vec::from_iter(listed(request, name));
    let others = chosen.iter().copied().filter(|it| all.iter().all(|known| known.0 != *it));
    html! { fieldset {
        legend { (title) }
        div class={ "ticks of-" (name) } { @for (value, remark) in &all {
            (ui::tick(name, value, chosen.contains(value), html! { (ui::line(value)) span.faint { (remark) } }))
        } }
        input.full name=(name) value=(Vec::from_iter(others).join(", ")) placeholder=(example) aria-label=(example)
            autocomplete="off" spellcheck="false";
    } }
}

pub fn plan(
    bench: &Workbench,
    request: &Request,
    arguments: &[String],
    preview: &Result<Preview, Vec<Error>>,
) -> Result<Markup> {
    let blockers = preview.as_ref().map_or_else(|it| it, |it| &it.blockers);
    let is_chosen = request.get("tasks").is_some() && request.get("agent").is_some();
    let names = Vec::from_iter(super::CHOICE.iter().chain(super::FLAGS).map(|it| it.0));
    Ok(html! {
        div.card {
            h2 { "Plan" }
            @if let Ok(preview) = preview { (figures_of(preview)) }
            @if !is_chosen {
                p.note { "Choose tasks and agents. Their trials, the expected cost and anything that blocks the run show here." }
            } @else if blockers.is_empty() {
                (ui::action("/runs", html! {
                    (ui::carried(request, &names))
                    button.primary #start { "Start the run" }
                }))
                p.note { "The same in a terminal: " code { "trialrun " (command(arguments)) } }
            } @else {
                h3 { "Blocked by " (count(blockers.len(), "problem")) }
                (ui::problems(blockers))
            }
        }
        (keys(bench, blockers))
        (contracts(bench, request, preview.as_ref().ok())?)
    })
}

fn figures_of(it: &Preview) -> Markup {
    let size = shape(it.tasks.len(), it.agents.len(), it.attempts, it.trials).replace(" x ", " × ");
    html! {
        p.size { (size) " = " b { (count(it.trials, "trial")) } }
        @if it.reused > 0 { p { (it.reused) " of them come from the baseline." } }
        (figures::table(None, &Section::new(Part::Summary, "Expected cost", HEADER, it.agents.iter().map(row))))
        p #cost { (ui::coded(&expected_cost(it))) }
        p.note { (reach(&it.detectable)) }
    }
}

fn command(arguments: &[String]) -> String {
    Vec::from_iter(arguments.iter().map(quoted_if_needed)).join(" ")
}

/// It opens on the key that a blocker names.
fn keys(bench: &Workbench, blockers: &[Error]) -> Markup {
    let variables = BTreeSet::from_iter(providers().iter().filter_map(|it| it.keys.first()));
    let said = format!("{blockers:?}");
    let (wanted, kept) =
        (variables.iter().find(|it| said.contains(it.as_str())), bench.jobs.key_names());
    let is_set = |name: &&&String| {
        !kept.contains(name) && (bench.options.lookup)(name).is_some_and(|it| !it.is_empty())
    };
    html! { details.card #keys open[wanted.is_some() || !kept.is_empty()] {
        summary { "Keys" }
        @for name in variables.iter().filter(is_set) { p { code { (name) } " is set in the environment." } }
        @for name in &kept {
            (ui::action("/keys", html! { p {
                input type="hidden" name="name" value=(name);
                code { (name) } " is in memory. " button.quiet { "Forget it" }
            } }))
        }
        (ui::action("/keys", html! { div.filters {
            select name="name" aria-label="The key's variable" {
                @for name in &variables { option selected[Some(name) == wanted] { (name) } }
            }
            input #key type="password" name="value" placeholder="Paste the key" aria-label="The key" autocomplete="off" required;
            button #keep { "Use it" }
        } }))
        p.note { "A key typed here stays in this server's memory until it stops, and is never written to disk." }
    } }
}

/// Tasks that do not load are among the blockers.
fn contracts(bench: &Workbench, request: &Request, preview: Option<&Preview>) -> Result<Markup> {
    let store = bench.store()?;
    let loaded = sources(request).ok().and_then(|it| peek_tasks(&it, Some(&store)).ok());
    let mut all = loaded.map(|it| it.tasks).unwrap_or_default();
    if let Some(planned) = preview.map(|it| BTreeSet::from_iter(&it.tasks)) {
        all.retain(|it| planned.contains(&it.name));
    }
    Ok(html! { @if !all.is_empty() { div.card {
        h2 { "What each task asks" }
        @for task in all.iter().take(MAX_CONTRACTS) {
            details open[all.len() == 1] { summary { (ui::line(&task.name)) } (tasks::contract(task, task.is_held_out())) }
        }
        @if all.len() > MAX_CONTRACTS { p.note { "And " (all.len() - MAX_CONTRACTS) " more, which the library has." } }
    } } })
}
