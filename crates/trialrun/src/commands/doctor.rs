use serde_json::json;
use trialrun_engine::Health;
use trialrun_store::Store;

use crate::exit::{Exit, Outcome};
use crate::flags::SandboxFlags;
use crate::project::Project;
use crate::view::{table, word};

#[derive(clap::Args)]
pub struct Args {
    /// Which provider to try [default: the strongest that works here]
    #[arg(short = 'e', long, value_name = "PROVIDER")]
    sandbox: Option<String>,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let (scratch, _folder) = project.scratch_store()?;
    let engine = project
        .engine(scratch, &SandboxFlags { sandbox: args.sandbox, ..SandboxFlags::default() })?;
    let store = Store::exists(project.store_folder())
        .then(|| project.store().and_then(|it| it.runs()).map(|it| it.len()));
    let findings = engine.examine(project.store_folder(), store);
    let is_well = findings.iter().all(|it| it.health != Health::Failed);
    project.print(&json!({ "ok": is_well, "checks": findings }), || {
        let rows = findings.iter().flat_map(|it| {
            let fix =
                it.fix.as_ref().map(|fix| [String::new(), String::new(), format!("fix: {fix}")]);
            [[word(&it.health), it.name.into(), it.detail.clone()]].into_iter().chain(fix)
        });
        table(["", "", ""], rows)
    })?;
    Ok(if is_well { Exit::Done } else { Exit::Failed })
}
