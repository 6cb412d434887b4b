use std::path::PathBuf;

use serde_json::json;
use trialrun_analysis::{Results, rollouts};
use trialrun_core::{Error, Result, TrialId};
use trialrun_plumbing::quoted_if_needed;
use trialrun_worlds::{Command, Twist};

use crate::flags::{self, JudgeFlags, SandboxFlags};
use crate::project::Project;
use crate::view::progress::Progress;
use crate::view::{score, table};

#[derive(clap::Args)]
pub struct Args {
    /// RUN/NUMBER
    trial: TrialId,

    /// After so many of its accepted actions; one branch for each
    #[arg(long, required = true, value_name = "N", value_delimiter = ',')]
    step: Vec<usize>,

    /// Then apply this host control, as 'NAME KEY=VALUE ...'
    #[arg(long, value_name = "CONTROL", value_parser = super::command)]
    control: Vec<Command>,

    /// Then take this action for the agent, as 'NAME KEY=VALUE ...'
    #[arg(long, value_name = "ACTION", value_parser = super::command)]
    action: Vec<Command>,

    /// What each is called, before its step [default: the task's name]
    #[arg(long)]
    name: Option<String>,

    /// Where their folders go
    #[arg(short, long, value_name = "DIR", default_value = "branches")]
    out: PathBuf,

    #[command(flatten)]
    sandbox: SandboxFlags,
}

pub fn run(args: Args, project: &Project) -> Result<()> {
    let settings = flags::settings(project, &args.sandbox, &JudgeFlags::default())?;
    let (engine, mut progress) =
        (project.engine(project.store()?, &args.sandbox)?, Progress::default());
    let controls = args.control.into_iter().map(Twist::Control);
    let twists = Vec::from_iter(controls.chain(args.action.into_iter().map(Twist::Action)));
    let mut tasks =
        engine.branch(&args.trial, &args.step, &twists, settings, &mut |it| progress.show(it))?;
    drop(progress);
    for (task, step) in tasks.iter_mut().zip(&args.step) {
        task.name = format!("{}-at-{step}", args.name.as_ref().unwrap_or(&task.name));
    }
    let written = super::make::write_all(&tasks, &args.out, &*engine.store)?;
    project.print(&json!({ "written": written }), || {
        let lines: String = written.iter().map(|it| format!("Wrote {}\n", it.display())).collect();
        let out = quoted_if_needed(args.out.display());
        format!("{lines}Next: trialrun run {out} -a AGENT -k 5, then trialrun world compare")
    })
}

pub fn compare(run: Option<&str>, project: &Project) -> Result<()> {
    let store = project.store()?;
    let results = Results::load(&store, run)?;
    let all = rollouts(&store, &results)?;
    if all.is_empty() {
        return Err(Error::new(format!("run `{}` has no branches", results.run.id))
            .hint("`trialrun world branch TRIAL --step N` writes some to run"));
    }
    project.print(&json!({ "run": results.run.id, "rollouts": all }), || {
        let rows = all.iter().map(|it| {
            let forks = it.ancestry.iter().map(|fork| {
                let twists: String = fork.twists.iter().map(|it| format!(", {it}")).collect();
                format!("{} step {}{twists}", fork.trial, fork.step)
            });
            let ends = [f64::min, f64::max].map(|end| score(it.scores.iter().copied().reduce(end)));
            [
                it.task.clone(),
                it.agent.clone(),
                format!("{}/{}", it.scores.len(), it.trials),
                score(it.mean),
                ends.join(" to "),
                score(it.parent_score),
                Vec::from_iter(forks).join(" > "),
            ]
        });
        table(["branch", "agent", "scored", "mean", "range", "parent", "ancestry"], rows)
    })
}
