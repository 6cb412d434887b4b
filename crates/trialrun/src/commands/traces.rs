use std::num::NonZeroUsize;

use serde_json::json;
use trialrun_analysis::{Report, ReportOptions};
use trialrun_core::{Error, Model, Result, Settings, TrialId};
use trialrun_engine::Engine;
use trialrun_lab::traces::{Job, Tally, read};

use super::review::Who;
use crate::exit::{Exit, Outcome};
use crate::flags::{SandboxFlags, dollars};
use crate::project::Project;
use crate::view::{self, count};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("models").multiple(true))]
pub struct Args {
    /// A run, or one trial as RUN/NUMBER [default: the last run]
    id: Option<String>,

    /// Have this model label each turn's behaviour
    #[arg(long, value_name = "PROVIDER/MODEL", group = "models")]
    label: Option<Model>,

    /// Have this model review each trial, for the review queue
    #[arg(long, value_name = "PROVIDER/MODEL", group = "models")]
    review: Option<Model>,

    /// Stop once reading this run has cost this much in all
    #[arg(long, value_name = "USD", value_parser = dollars, requires = "models")]
    budget: Option<f64>,

    /// Ask again where a model's reply was malformed
    #[arg(long, requires = "models")]
    retry: bool,

    /// Send held-out trials too; this needs a reviewer's clearance, and is logged
    #[arg(long, requires = "models")]
    held_out: bool,

    #[command(flatten)]
    who: Who,

    /// The most of a trial that goes in one prompt
    #[arg(long, value_name = "BYTES", default_value_t = 24_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(2000..=4_000_000))]
    prompt_bytes: u32,

    /// How many trials are read at once
    #[arg(short = 'n', long, value_name = "N", default_value = "4")]
    concurrency: NonZeroUsize,

    /// Where the model provider's API is, for local and compatible servers
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let trial = args
        .id
        .as_ref()
        .filter(|it| it.contains('/'))
        .map(|it| it.parse::<TrialId>())
        .transpose()?;
    let nameless = || Error::new("--held-out needs your name").hint("give --reviewer NAME");
    let job = Job {
        run: trial.as_ref().map(|it| it.run.clone()).or(args.id),
        trials: trial.iter().map(|it| it.number).collect(),
        labeller: args.label,
        reviewer: args.review,
        settings: Settings { budget_usd: args.budget, ..Settings::default() },
        cleared: args.held_out.then(|| args.who.name(project).ok_or_else(nameless)).transpose()?,
        retry: args.retry,
        prompt_bytes: args.prompt_bytes as usize,
        concurrency: args.concurrency.get(),
    };
    let flags = SandboxFlags { base_url: args.base_url, ..SandboxFlags::default() };
    let asks = job.labeller.is_some() || job.reviewer.is_some();
    let engine = asks.then(|| project.engine(project.store()?, &flags)).transpose()?;
    let tally = engine.as_ref().map(|it| read_showing_progress(it, &job)).transpose()?;
    tally.iter().for_each(tell);
    let store = project.store()?;
    if let Some(trial) = &trial {
        let story = trialrun_engine::open_story(&store, trial, false)?;
        let conduct = super::show::conduct(&store, &story, false, project)?;
        project.print(&json!({ "read": tally, "trace": conduct }), || match &conduct {
            Some(conduct) => view::story::conduct(conduct).trim_start().into(),
            None => format!("Trial {trial} has no trajectory, or is held out."),
        })?;
    } else {
        let runs = Vec::from_iter(tally.as_ref().map(|it| it.run.clone()).or(job.run));
        let report =
            Report::load(&store, &ReportOptions { runs, traces: true, ..Default::default() })?;
        let traces = report.traces.as_deref().unwrap_or_default();
        let text =
            || super::report::plain::text(&report, &trialrun_words::traces::sections(traces));
        project.print(&json!({ "read": tally, "traces": traces }), text)?;
    }
    Ok(match tally {
        _ if engine.is_some_and(|it| it.is_cancelled()) => Exit::Interrupted,
        Some(it) if it.unfinished > 0 => Exit::Incomplete,
        _ => Exit::Done,
    })
}

fn read_showing_progress(engine: &Engine, job: &Job) -> Result<Tally> {
    let bar = view::progress::bar(0);
    let tally = read(engine, job, &|done, all| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    });
    bar.finish_and_clear();
    tally
}

fn tell(tally: &Tally) {
    view::warn(&tally.errors);
    let Tally { turns_labelled, findings, usage, .. } = tally;
    let (turns, findings) = (count(*turns_labelled, "turn"), count(*findings, "finding"));
    if usage.calls > 0 {
        let calls = count(usage.calls as usize, "call");
        view::log(&format!(
            "Labelled {turns} and made {findings} in {calls}; cost {}.",
            view::cost(usage)
        ));
    } else if tally.unfinished == 0 {
        view::log("Nothing was left to ask.");
    }
    let go_on = match tally.budget_spent {
        true => "the budget is spent, and a larger one goes on from here",
        false => "the same command goes on from here",
    };
    for (number, what, advice) in [
        (tally.malformed_replies, "Malformed replies", "--retry asks again"),
        (
            tally.held_out_skipped,
            "Held-out trials that were not sent",
            "--held-out sends them, with clearance",
        ),
        (tally.unfinished, "Trials not read to the end", go_on),
    ] {
        if number > 0 {
            view::log(&format!("{what}: {number}; {advice}."));
        }
    }
}
