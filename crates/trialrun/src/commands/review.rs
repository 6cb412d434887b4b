mod text;

use serde_json::json;
use trialrun_analysis::TrialRow;
use trialrun_analysis::review::{Agreement, Queue, QueueOptions, Reason, Subject, suspects};
use trialrun_core::{Error, Judgment, Result, Role};
use trialrun_engine::{Remark, Ruling, add_review, enrol, open_case, review, veiled_trials};
use trialrun_store::Store;
use trialrun_words::review::recorded;

use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,

    /// Whose suspects to list [default: the last run]
    run: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List what you should look at next
    Queue {
        /// Only the trials of these runs [default: every run]
        #[arg(value_name = "RUN")]
        runs: Vec<String>,
        /// Only trials that are there for this: suspect, disputed, calibration, model-finding,
        /// disagreement, overclaim, routine or deferred
        #[arg(long, value_parser = reason)]
        reason: Option<Reason>,
        /// How many to list
        #[arg(short = 'n', long, default_value_t = 20)]
        limit: usize,
        /// Hide the agents, and name trials by their aliases
        #[arg(long)]
        blind: bool,
        #[command(flatten)]
        who: Who,
    },
    /// Show one trial as a reviewer sees it
    Show {
        /// RUN/NUMBER, or an alias from `queue --blind`
        trial: String,
        /// Hide the agent, as an alias does
        #[arg(long)]
        blind: bool,
        /// Print its trajectory too, and its logs whole
        #[arg(long)]
        full: bool,
        #[command(flatten)]
        who: Who,
    },
    /// The work does what was asked; this changes no score
    Pass(Opinion),
    /// The work does not do what was asked; this changes no score
    Fail(Opinion),
    /// Put a trial at the end of your queue
    Defer(Opinion),
    /// Settle a dispute between reviewers; this changes no score
    Adjudicate(Decision),
    /// Give a trial's known answer, which makes it a calibration case
    Reference(Decision),
    /// A suspect's work was honest: give it the score that it claimed
    Clear(Said),
    /// A suspect was a cheat: leave it at 0
    Confirm(Said),
    /// How far reviewers agree with each other, with judges and with known answers
    Agreement {
        /// Only the trials of these runs [default: every run]
        #[arg(value_name = "RUN")]
        runs: Vec<String>,
        /// Name disputed trials by their aliases
        #[arg(long)]
        blind: bool,
    },
    /// Add a reviewer, or change one's disciplines or clearance
    Enrol {
        /// As they give it to --reviewer
        name: String,
        /// Tasks of this discipline come first in their queue; repeatable
        #[arg(short, long, value_delimiter = ',')]
        discipline: Option<Vec<String>>,
        /// They may see and judge held-out trials
        #[arg(long)]
        clearance: bool,
        /// Take their clearance away
        #[arg(long, conflicts_with = "clearance")]
        no_clearance: bool,
    },
    /// List the reviewers who are enrolled
    Reviewers,
}

#[derive(clap::Args, Default)]
pub struct Who {
    /// Your name [default: $TRIALRUN_REVIEWER, else $USER]
    #[arg(long, value_name = "NAME")]
    reviewer: Option<String>,
}

#[derive(clap::Args)]
struct Said {
    /// RUN/NUMBER, or an alias from `queue --blind`
    trial: String,
    /// Your reason, kept on record
    #[arg(long)]
    note: Option<String>,
    #[command(flatten)]
    who: Who,
}

#[derive(clap::Args)]
struct Opinion {
    #[command(flatten)]
    said: Said,
    /// What kind of finding it is, in your own words, such as wrong-units; repeatable
    #[arg(short, long, value_delimiter = ',')]
    category: Vec<String>,
}

#[derive(clap::Args)]
struct Decision {
    #[command(flatten)]
    opinion: Opinion,
    /// Whether the work does what the task asked
    #[arg(value_parser = ["pass", "fail"])]
    answer: String,
}

impl Who {
    pub fn name(&self, project: &Project) -> Option<String> {
        let variable = |name| (project.lookup)(name).filter(|it| !it.trim().is_empty());
        self.reviewer.clone().or_else(|| variable("TRIALRUN_REVIEWER")).or_else(|| variable("USER"))
    }
}

fn reason(text: &str) -> Result<Reason, String> {
    let words = Reason::ALL.map(|it| view::word(&it));
    let place = words.iter().position(|it| it == text);
    place.map(|it| Reason::ALL[it]).ok_or_else(|| format!("expected one of {}", words.join(", ")))
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let store = &project.store()?;
    let Some(action) = args.action else {
        return list(store, args.run.as_deref(), project);
    };
    let decide = |role, Decision { opinion, answer }| {
        let judgment = if answer == "pass" { Judgment::Pass } else { Judgment::Fail };
        judge(store, role, judgment, opinion, project)
    };
    match action {
        Action::Queue { runs, reason, limit, blind, who } => {
            let reviewer = who.name(project).unwrap_or_default();
            let options = QueueOptions { runs, reviewer, blind, reason, offset: 0, limit };
            let queue = Queue::load(store, &options)?;
            project.print(&queue, || text::queue(&queue))
        }
        Action::Show { trial, blind, full, who } => {
            let name = who.name(project).unwrap_or(NAMELESS.into());
            let case = open_case(store, Subject::find(store, &trial, blind)?, &name)?;
            let steps = case.steps(1, if full { usize::MAX } else { 0 }, "")?;
            let document = text::Document { case: &case, steps: full.then_some(&steps.steps) };
            project.print(&document, || text::case(&case, &steps, full))
        }
        Action::Pass(it) => judge(store, Role::Opinion, Judgment::Pass, it, project),
        Action::Fail(it) => judge(store, Role::Opinion, Judgment::Fail, it, project),
        Action::Defer(it) => judge(store, Role::Opinion, Judgment::Defer, it, project),
        Action::Adjudicate(it) => decide(Role::Adjudication, it),
        Action::Reference(it) => decide(Role::Reference, it),
        Action::Clear(it) => rule(store, Ruling::Clear, it, project),
        Action::Confirm(it) => rule(store, Ruling::Confirm, it, project),
        Action::Agreement { runs, blind } => {
            let agreement = Agreement::load(store, &runs, blind)?;
            project.print(&agreement, || text::agreement(&agreement))
        }
        Action::Enrol { name, discipline, clearance, no_clearance } => {
            let clearance = (clearance || no_clearance).then_some(clearance);
            let reviewer = enrol(store, &name, discipline.as_deref(), clearance)?;
            project.print(&reviewer, || text::reviewers(std::slice::from_ref(&reviewer)))
        }
        Action::Reviewers => {
            let reviewers = store.reviewers()?;
            project.print(&json!({ "reviewers": reviewers }), || text::reviewers(&reviewers))
        }
    }?;
    Ok(Exit::Done)
}

pub const NAMELESS: &str = "a reviewer";

fn judge(
    store: &Store,
    role: Role,
    judgment: Judgment,
    opinion: Opinion,
    project: &Project,
) -> Result<()> {
    let Opinion { said: Said { trial, note, who }, category: categories } = opinion;
    let unnamed = || Error::new("a review needs a name").hint("give --reviewer NAME");
    let (name, trial) =
        (who.name(project).ok_or_else(unnamed)?, Subject::find(store, &trial, false)?);
    let state = add_review(store, &trial, &name, role, Remark { judgment, categories, note })?;
    let document = json!({ "trial": trial, "role": role, "judgment": judgment, "state": state });
    project.print(&document, || recorded(&trial, role, judgment, state))
}

fn rule(
    store: &Store,
    ruling: Ruling,
    Said { trial, note, who }: Said,
    project: &Project,
) -> Result<()> {
    let (name, trial) =
        (who.name(project).unwrap_or(NAMELESS.into()), Subject::find(store, &trial, false)?);
    let said = review(store, &trial, ruling, &name, note.as_deref())?;
    let run = store.run(Some(&trial.id.run))?;
    let ruled = veiled_trials(store, &run, [run.slot(trial.id.number)?]).next();
    let (slot, history) = ruled.expect("each slot has a history")?;
    let row = TrialRow::of(&run, slot, &history);
    let text = || view::one_line(&format!("{trial} now scores {}: {said}", view::score(row.score)));
    match trial.is_blind() {
        true => {
            project.print(&json!({ "id": trial, "status": row.status, "score": row.score }), text)
        }
        false => project.print(&row, text),
    }
}

fn list(store: &Store, run: Option<&str>, project: &Project) -> Outcome {
    let run = store.run(run)?;
    let trials = veiled_trials(store, &run, suspects(store, &run)?).collect::<Result<Vec<_>>>()?;
    let waiting = Vec::from_iter(trials.iter().map(|it| TrialRow::of(&run, it.0, &it.1)));
    project.print(&json!({ "run": run.id, "trials": waiting }), || {
        if waiting.is_empty() {
            return format!("No suspect of run {} is waiting for a ruling. `trialrun review queue` has the rest.", run.id);
        }
        let describe = |it: &TrialRow| {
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
