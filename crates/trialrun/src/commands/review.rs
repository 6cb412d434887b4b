use serde_json::json;
use trialrun_analysis::{Results, Story};
use trialrun_core::{Basis, Status, TrialId};
use trialrun_engine::{Ruling, review};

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
        None => return list(&Results::load(&store, args.run.as_deref())?, project),
    };
    let reviewer =
        subject.reviewer.or_else(|| std::env::var("USER").ok()).unwrap_or("a reviewer".into());
    review(&store, &subject.trial, ruling, &reviewer, subject.note.as_deref())?;
    let story = Story::load(&store, &subject.trial)?;
    let row = story.row();
    project.print(&row, || {
        format!("{} now scores {}: {}", row.id, view::score(row.score), row.notes[0])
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
            format!("{}\n{}\n", view::one_line(&title), view::indented(&view::story::why(it)))
        };
        waiting.iter().map(describe).collect::<String>()
            + "Look with `trialrun show TRIAL`, then `trialrun review clear TRIAL` or `trialrun review confirm TRIAL`."
    })?;
    Ok(Exit::Done)
}
