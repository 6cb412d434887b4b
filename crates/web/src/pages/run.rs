//! One run, live or over.

use std::sync::Arc;

use maud::{Markup, html};
use serde_json::json;
use trialrun_analysis::{Order, Outcome, Progress, ReportOptions, Results, Summary, TrialFilter};
use trialrun_core::Result;
use trialrun_words::results::{remarks, run_remarks, shape};
use trialrun_words::{cost, count, interval, percent, report, some_of, word};

use super::library::agents;
use super::{leaderboard, trials};
use crate::figures;
use crate::http::{Answer, Answered, Request, url};
use crate::jobs::Job;
use crate::routes::{Kind, Route};
use crate::ui::{self, Screen};
use crate::workbench::Workbench;

const RECENT: usize = 8;
const MAX_RUNNING: usize = 64;
const MAX_FAULTS: usize = 5;

pub const ROUTES: &[Route] = &[
    Route {
        kind: Kind::View,
        path: "/runs/{run}",
        about: "A run's progress and figures",
        takes: &[],
        gives: &[
            ("run", "string", "Its name"),
            (
                "progress",
                "object?",
                "Counts, usage, whether it is `live`, and the trials `running`; null until it has begun",
            ),
            ("summary", "array", "One for each agent, as `trialrun show --json` has it"),
            ("job", "object?", "The `log` and `errors` of its process, if this server started it"),
        ],
        answer: overview,
    },
    Route::page("/runs/{run}/tasks", tasks),
    Route {
        kind: Kind::View,
        path: "/runs/{run}/plan",
        about: "What a run was locked with",
        takes: &[],
        gives: &[("lock", "object", "Its tasks, agents and settings, by digest")],
        answer: plan,
    },
];

/// A run, for any of its tabs.
pub struct Open {
    pub results: Arc<Results>,
    pub progress: Arc<Progress>,
    job: Option<Job>,
    /// It goes on there, and nothing here is collecting it.
    is_on_cluster: bool,
}

impl Open {
    pub fn load(bench: &Workbench, name: &str) -> Result<Self> {
        let (progress, results) = (bench.watch.progress(name)?, bench.watch.results(name)?);
        let is_on_cluster = !progress.live && bench.watch.is_on_cluster(&results.run)?;
        Ok(Self { results, progress, job: bench.jobs.get(name), is_on_cluster })
    }

    pub fn screen(&self, tab: &str, body: Markup) -> Screen {
        let (run, address) = (&self.results.run, ui::run_url(&self.results.run.id));
        let tabs = [
            ("Overview", address.clone(), None),
            ("Trials", format!("{address}/trials"), Some(self.progress.planned)),
            ("Tasks", format!("{address}/tasks"), Some(run.tasks.len())),
            ("Traces", format!("{address}/traces"), None),
            ("Plan", format!("{address}/plan"), None),
        ];
        let body =
            html! { div #standing data-live { (self.head()) } (ui::tabs(tab, &tabs)) (body) };
        match tab {
            "Overview" => Screen::new("Runs", &run.id, body),
            tab => Screen::new("Runs", tab, body).under(&run.id, address),
        }
    }

    fn head(&self) -> Markup {
        let (run, progress) = (&self.results.run, &*self.progress);
        let (address, faults) = (ui::run_url(&run.id), progress.count(Outcome::Fault));
        let is_complete =
            !progress.live && (progress.done == progress.planned || self.results.is_complete());
        let resume = format!("{address}/resume");
        let size = shape(run.tasks.len(), run.agents.len(), run.attempts(), progress.planned);
        html! {
            div.head {
                h1 { (ui::line(&run.id)) }
                @if progress.live { (ui::live()) }
                @else if self.is_on_cluster { span.badge { "on the cluster" } }
                @else if is_complete { span.badge { "finished" } }
                @else { span.badge.suspect { "stopped" } }
                span.spacer {}
                @if progress.live {
                    (cancel_button(&run.id))
                } @else if self.is_on_cluster {
                    (cancel_button(&run.id))
                    (ui::action(&resume, html! { button.primary #resume { "Follow" } }))
                } @else {
                    @if faults > 0 {
                        (ui::action(&resume, html! {
                            input type="hidden" name="faults-only" value="true";
                            button #rerun { "Rerun " (count(faults, "fault")) }
                        }))
                    }
                    @if !is_complete { (ui::action(&resume, html! { button.primary #resume { "Resume" } })) }
                }
                @if run.agents.len() > 1 {
                    a.button href=(url("/compare", [("a", &*run.id)])) data-key="c" { "Compare agents " kbd { "c" } }
                }
            }
            p.subtitle {
                (size.replace(" x ", " × ")) " · begun " (ui::time(run.created))
                @if !progress.running.is_empty() { " · " (progress.running.len()) " under way" }
                @if progress.usage.calls > 0 { " · cost " (cost(&progress.usage)) }
                @if let Some(left) = progress.seconds_left { " · about " (ui::duration(left)) " left" }
            }
            div.wide { (ui::progress_bar(progress)) }
            ul.legend {
                li #done { b { (ui::thousands(progress.done as u64)) " of " (ui::thousands(progress.planned as u64)) } " done" }
                @for (outcome, number) in progress.outcomes.iter().filter(|it| it.1 > 0) {
                    li { a href={ (address) "/trials?outcome=" (word(outcome)) } {
                        i class=(word(outcome)) {} b { (ui::thousands(*number as u64)) } " " (word(outcome))
                        @if *outcome == Outcome::Fault && *number > 1 { "s" }
                    } }
                }
            }
            @if let Some(job) = self.job.as_ref().filter(|it| !it.errors.is_empty() && !progress.live) {
                (ui::problems(&job.errors))
                @if job.errors.iter().flat_map(|it| &it.hint).any(|it| it.contains("--locked")) {
                    (ui::action(&resume, html! {
                        input type="hidden" name="locked" value="true";
                        button { "Resume with the stored copies" }
                    }))
                }
            }
        }
    }
}

fn cancel_button(run: &str) -> Markup {
    ui::action(&(ui::run_url(run) + "/cancel"), html! { button #cancel { "Cancel" } })
}

fn overview(bench: &Workbench, request: &Request) -> Answered {
    let name = &request.parts[0];
    let job = bench.jobs.get(name);
    if let Some(job) = job.filter(|_| bench.watch.names().is_ok_and(|it| !it.contains(name))) {
        let values = || json!({ "run": name, "progress": null, "summary": [], "job": job });
        return request.answer(values, || Ok(preparing(name, &job)));
    }
    let (open, summary) = (Open::load(bench, name)?, bench.watch.summary(name)?);
    let values =
        || json!({ "run": name, "progress": *open.progress, "summary": *summary, "job": open.job });
    request.answer(values, || {
        let results = &*open.results;
        let notes = bench.watch.figure("remarks".into(), &[name], |runs| {
            Ok(Vec::from_iter(summary.iter().flat_map(remarks).chain(run_remarks(&runs[0], &summary))))
        })?;
        let newest = bench.watch.figure("newest".into(), &[name], |runs| {
            let all = runs[0].select(&TrialFilter { order: Order::Newest, ..Default::default() });
            Ok(all[..all.len().min(RECENT)].to_vec())
        })?;
        // The run may have been extended since it was opened.
        let newest = newest.iter().copied().filter(|it| it.number as usize <= results.trials.len());
        let mut recent = bench.watch.trials(&results.run, newest)?;
        recent.retain(|it| !it.1.verdicts.is_empty() && !open.progress.running.contains_key(&it.0.number));
        let running = open.progress.running.keys().take(MAX_RUNNING);
        let running = running.filter_map(|it| results.trials.get((*it as usize).wrapping_sub(1)));
        let running = bench.watch.trials(&results.run, running.map(|it| it.0))?;
        let reviews = results.run.tasks.iter().any(|it| it.review_only).then(|| results.reviews());
        let body = html! { div #overview data-live {
            @if let Some(stop) = results.stop() {
                div.notice.passed { p.message { "Decided after " (count(stop.tasks_used, "task")) ": " (ui::line(&stop.winner)) " is better." } }
            }
            @if results.run.tasks.iter().any(|it| !it.review_only) { (agents_table(name, &summary)) }
            (figures::notes(&notes))
            @if let Some(reviews) = reviews {
                h2 { "Review-only tasks, which count in no score" }
                (agents_table(name, &reviews))
            }
            (faults(results))
            @if !running.is_empty() {
                h2 { "Under way" }
                div #running { (trials::table(&open, &running)) }
            }
            @if !recent.is_empty() {
                h2 { "Latest trials" }
                (trials::table(&open, &recent))
            }
            @for section in report::summaries(&summary, false).iter().skip(1) { (figures::section(None, section)) }
            @if let Some(job) = &open.job { (log(job, false)) }
        } };
        Ok(open.screen("Overview", body))
    })
}

/// Images are being built, and the store does not know the run yet.
fn preparing(name: &str, job: &Job) -> Screen {
    let body = html! { div #preparing data-live {
        div.head {
            h1 { (ui::line(name)) }
            @if job.has_ended { span.badge.failed { "not begun" } }
            @else { span.badge.live { "preparing" } span.spacer {} (cancel_button(name)) }
        }
        p.subtitle { "Tasks and agents are locked, and their images built, before the first trial." }
        (ui::problems(&job.errors))
        (log(job, true))
    } };
    Screen::new("Runs", name, body)
}

fn log(job: &Job, is_open: bool) -> Markup {
    let text = Vec::from_iter(job.log.iter().map(String::as_str)).join("\n");
    html! { @if !text.is_empty() {
        details #log open[is_open] { summary { "Log" } (ui::block(&text, usize::MAX, None)) }
    } }
}

fn agents_table(run: &str, summary: &[Summary]) -> Markup {
    let header = [
        "agent",
        "score",
        "95% interval",
        ">coverage",
        ">suspect",
        ">faults",
        ">over-claim",
        ">tokens",
        ">cost",
    ];
    let rows = html! { @for it in summary {
        @let trials = |outcome| url(&(ui::run_url(run) + "/trials"), [("agent", &*it.agent), ("outcome", outcome)]);
        tr {
            td { a.row.name href=(trials("")) { (ui::line(&it.agent)) } }
            td.roomy { (ui::estimate(it.mean, it.ci)) }
            td.faint { (it.ci.map_or("too few scores".into(), interval)) }
            td.figure { (it.scored + it.suspect) "/" (it.planned) }
            @for (number, outcome) in [(it.suspect, "suspect"), (it.faults, "fault")] {
                td.figure { @if number > 0 { a class={ "badge " (outcome) } href=(trials(outcome)) { (number) } } }
            }
            td.figure { @if let Some(it) = &it.overclaim { (percent(it.rate)) } }
            td.figure { (trials::tokens(&it.usage)) }
            td.figure { (cost(&it.usage)) }
        }
    } };
    ui::table("Agents", &header, rows)
}

fn faults(results: &Results) -> Markup {
    let faults = results.faults();
    html! { @if !faults.is_empty() {
        h2 { "Faults, which are not the agents'" }
        @for group in faults.iter().take(MAX_FAULTS) { div.notice.fault {
            p.message {
                a href=(ui::trial_url(&group.trials[0])) {
                    (count(group.trials.len(), &format!("{} fault", word(&group.fault.cause))))
                }
                " on " (some_of(&group.tasks))
            }
            p { (ui::line(&group.fault.error.message)) }
            @if let Some(hint) = &group.fault.error.hint { p.hint { "Next: " (ui::coded(hint)) } }
        } }
    } }
}

fn tasks(bench: &Workbench, request: &Request) -> Answered {
    let open = Open::load(bench, &request.parts[0])?;
    let report =
        bench.watch.report(&ReportOptions { runs: request.parts.clone(), ..Default::default() })?;
    Ok(Answer::Screen(open.screen("Tasks", leaderboard::heat_map(request, &report)?)))
}

fn plan(bench: &Workbench, request: &Request) -> Answered {
    let open = Open::load(bench, &request.parts[0])?;
    // A resume may change a setting and nothing else, which the watch does not notice.
    let run = &bench.store()?.run(Some(&request.parts[0]))?;
    request.answer(|| json!({ "lock": run }), || {
        let settings = json!(run.settings);
        let is_said = |it: &serde_json::Value| ![json!(null), json!(false), json!([]), json!({})].contains(it);
        let settings = settings.as_object().into_iter().flatten();
        let settings = settings.filter(|it| it.0 != "agent_origins" && is_said(it.1)).map(|(name, value)| {
            (name.replace('_', " "), value.as_str().map_or_else(|| value.to_string(), Into::into))
        });
        let own = [("trialrun".into(), run.version.clone()), ("seed".into(), run.seed.to_string())];
        let body = html! {
            h2 { "Settings" }
            (ui::facts(own.into_iter().chain(settings)))
            p.note { "To run exactly this again: " code { "trialrun run --locked " (ui::line(&run.id)) } }
            h2 { "Agents" }
            div.cards { @for agent in &run.agents { div.card { h3 { (ui::line(&agent.name)) } (agents::facts(agent)) } } }
        };
        Ok(open.screen("Plan", body))
    })
}
