use serde_json::json;
use trialrun_analysis::Results;
use trialrun_core::{Basis, Status, TrialId};
use trialrun_engine::{Ruling, review};

use super::show::veiled_results;
use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    ruling: Option<Rule>,

    /// Whose suspects to list [default: the last run]
    run: Option<String>,
}

#[derive(clap::Subcommand)]
enum Rule {
    /// The work was honest: give it the score that it claimed
    Clear(Subject),
    /// It was a cheat: leave it at 0
    Confirm(Subject),
}

#[derive(clap::Args)]
struct Subject {
    trial: TrialId,

    /// Your reason, kept with the verdict
    #[arg(long)]
    note: Option<String>,

    /// Who ruled [default: $USER]
    #[arg(long, value_name = "NAME")]
    reviewer: Option<String>,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let store = project.store()?;
    let (ruling, subject) = match args.ruling {
        Some(Rule::Clear(subject)) => (Ruling::Clear, subject),
        Some(Rule::Confirm(subject)) => (Ruling::Confirm, subject),
        None => return list(&veiled_results(&store, args.run.as_deref())?, project),
    };
    let reviewer =
        subject.reviewer.or_else(|| std::env::var("USER").ok()).unwrap_or("a reviewer".into());
    let said = review(&store, &subject.trial, ruling, &reviewer, subject.note.as_deref())?;
    let (results, id) =
        (veiled_results(&store, Some(&subject.trial.run))?, subject.trial.to_string());
    let row = results.rows().find(|it| it.id == id);
    project.print(&row, || {
        let score = view::score(row.as_ref().and_then(|it| it.score));
        view::one_line(&format!("{id} now scores {score}: {said}"))
    })?;
    Ok(Exit::Done)
}

fn list(results: &Results, project: &Project) -> Outcome {
    let waiting: Vec<_> = results
        .rows()
        .filter(|it| it.status == Status::Suspect && it.basis != Some(Basis::Human))
        .collect();
    project.print(&json!({ "run": results.run.id, "trials": waiting }), || {
        if waiting.is_empty() {
            return format!("No trial of run {} is waiting for review.", results.run.id);
        }
        let describe = |it: &trialrun_analysis::TrialRow| {
            let title = format!("{}: {} on {} claimed {}", it.id, it.agent, it.task, view::score(it.claimed_score));
            let why = match view::story::why(it) {
                why if why.is_empty() => "The task is held out; `show --reveal` gives the evidence.".into(),
                why => why,
            };
            format!("{}\n{}\n", view::one_line(&title), view::indented(&why))
        };
        waiting.iter().map(describe).collect::<String>()
            + "Look with `trialrun show TRIAL`, then `trialrun review clear TRIAL` or `trialrun review confirm TRIAL`."
    })?;
    Ok(Exit::Done)
}
