use serde_json::json;
use trialrun_engine::replay::{Replayed, Replaying};

use crate::exit::{Exit, Outcome};
use crate::flags::{self, JudgeFlags, PaceFlags, SandboxFlags};
use crate::project::Project;
use crate::view::progress::Progress;

#[derive(clap::Args)]
pub struct Args {
    /// A trial (RUN/NUMBER) or a whole run
    id: String,

    /// The new run's id [default: the time, in UTC]
    #[arg(long)]
    name: Option<String>,

    #[command(flatten)]
    pace: PaceFlags,

    #[command(flatten)]
    sandbox: SandboxFlags,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let settings = flags::settings(project, &args.sandbox, &JudgeFlags::default())?;
    let mut engine = project.engine(project.store()?, &args.sandbox)?;
    let mut progress = Progress::default();
    let request = Replaying { id: args.id.clone(), name: args.name, settings };
    let replayed = engine.replay(request, args.pace.pace(project), &mut |it| progress.show(it));
    drop(progress);
    let (run, trials) = replayed?;
    project.print(&json!({ "run": run, "replay_of": args.id, "trials": trials }), || {
        let same = trials.iter().filter(|it| it.is_same()).count();
        let lines: String = trials.iter().filter(|it| !it.is_same()).map(line).collect();
        format!("{lines}{same} of {} replayed as recorded, in run {run}", trials.len())
    })?;
    Ok(if engine.is_cancelled() {
        Exit::Interrupted
    } else if trials.iter().any(|it| it.score.is_none()) {
        Exit::Incomplete
    } else if trials.iter().all(Replayed::is_same) {
        Exit::Done
    } else {
        Exit::Failed
    })
}

fn line(trial: &Replayed) -> String {
    let score = |score: Option<f64>| score.map_or("none".into(), |it| format!("{it:.2}"));
    let diverged = trial.diverged.iter().map(|it| format!("diverged: {it}; ")).collect::<String>();
    let (then, now) = (score(trial.recorded_score), score(trial.score));
    format!("{} {diverged}score was {then}, now {now}\n", trial.replay_of)
}
