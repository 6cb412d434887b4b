use crate::exit::Outcome;
use crate::flags::{self, JudgeFlags, PaceFlags, SandboxFlags};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// The run to grade again
    run: String,

    #[command(flatten)]
    judging: JudgeFlags,

    #[command(flatten)]
    pace: PaceFlags,

    #[command(flatten)]
    sandbox: SandboxFlags,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let given = flags::settings(project, &args.sandbox, &args.judging)?;
    let engine = project.engine(project.store()?, &args.sandbox)?;
    super::follow(&engine, project, |observer| {
        engine
            .regrade(&args.run, given, args.pace.pace(project), observer)
            .map(|()| args.run.clone())
    })
}
