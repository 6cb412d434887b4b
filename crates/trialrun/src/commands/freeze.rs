use serde_json::json;
use trialrun_core::{Model, Result};
use trialrun_engine::dataset::freeze;
use trialrun_engine::load_agents;
use trialrun_store::Store;

use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    /// A built-in name, or a folder with an agent.toml
    #[arg(value_name = "AGENT", required_unless_present = "agent")]
    agents: Vec<String>,

    /// The same as AGENT
    #[arg(short, long)]
    agent: Vec<String>,

    /// For the agents that use one; with another model, it is another agent
    #[arg(short, long, value_name = "PROVIDER/MODEL")]
    model: Vec<Model>,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let models = super::run::models(&args.model, project)?;
    let store = Store::create(project.store_folder())?;
    let (agents, warnings) = load_agents(&[args.agents, args.agent].concat(), &models, &store)?;
    view::warn(&warnings);
    let frozen = agents.into_iter().map(|it| freeze(&store, it)).collect::<Result<Vec<_>>>()?;
    project.print(&json!({ "frozen": frozen }), || super::list::holdout::agents(&frozen))?;
    Ok(Exit::Done)
}
