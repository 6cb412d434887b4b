//! `--via harbor:BACKEND`.

use std::path::Path;

use trialrun_core::{Error, Model};
use trialrun_engine::{Dispatch, load_tasks};
use trialrun_store::Store;

use super::{Args, models, select};
use crate::exit::Outcome;
use crate::project::Project;

/// Harbor's own names for the agents that use no model.
const WITHOUT_MODEL: [&str; 2] = ["oracle", "nop"];

pub fn backend(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_lowercase();
    let is_name =
        |it: &&str| !it.is_empty() && it.chars().all(|it| it.is_ascii_alphanumeric() || it == '-');
    let name = text.strip_prefix("harbor:").filter(is_name);
    name.map(String::from).ok_or("expected harbor:BACKEND, such as harbor:modal")
}

pub fn run(backend: &str, args: &Args, project: &Project) -> Outcome {
    refuse_what_cannot_hold(args)?;
    let store = Store::create(project.store_folder())?;
    let models = models(&args.model, project)?;
    let job = Dispatch {
        backend: backend.into(),
        name: args.name.clone(),
        tasks: select(&args.tasks, &args.sets, &args.filters, |it| load_tasks(it, &store))?,
        agents: args.paired.iter().flat_map(|it| with_models(it, &models)).collect(),
        attempts: args.attempts.map_or(1, u32::from),
        settings: crate::flags::settings(project, &args.sandbox, &args.judging)?,
    };
    if job.settings.base_url.is_none()
        && args.sandbox.base_url.as_ref().or(project.config.base_url.as_ref()).is_some()
    {
        let error = Error::new("Harbor would store this base URL, and it may hold a secret");
        return Err(error.hint("give one with no password or query").into());
    }
    let (engine, pace) = (project.engine(store, &args.sandbox)?, args.pace.pace(project));
    let jobs = project.store_folder().join("harbor");
    crate::commands::follow(&engine, project, |it| engine.run_via_harbor(&job, &jobs, pace, it))
}

fn with_models(
    (name, own): &(String, Option<Model>),
    models: &[Model],
) -> Vec<(String, Option<Model>)> {
    match if own.is_some() { own.as_slice() } else { models } {
        models if models.is_empty() || WITHOUT_MODEL.contains(&&**name) => {
            vec![(name.clone(), None)]
        }
        models => models.iter().map(|it| (name.clone(), Some(it.clone()))).collect(),
    }
}

fn refuse_what_cannot_hold(args: &Args) -> Result<(), Vec<Error>> {
    let Args { budgets, sandbox, judging, .. } = args;
    let of_budgets = [
        ("--max-tokens", budgets.max_tokens.is_some()),
        ("--max-cost", budgets.max_cost.is_some()),
        ("--max-calls", budgets.max_calls.is_some()),
        ("--budget", budgets.budget.is_some()),
    ];
    let others = [
        ("--max-time", budgets.max_time.is_some()),
        ("--locked", !args.locked.is_empty()),
        ("--baseline", args.baseline.is_some()),
        ("--until-decided", args.until_decided),
        ("--dry-run", args.dry_run),
        ("--pilot", args.pilot.is_some()),
        ("--seed", args.seed.is_some()),
        ("--sandbox", sandbox.sandbox.is_some()),
        ("--image-alias", !sandbox.image_alias.is_empty()),
        ("--allow-host", !sandbox.allow_host.is_empty()),
        ("--seal", sandbox.seal),
        ("--mount", !sandbox.mount.is_empty()),
        ("--allow-change", !judging.allow_change.is_empty()),
        ("--judge-model", judging.judge_model.is_some()),
    ];
    let refuse = |flags: &[(&str, bool)], why: &str| {
        let error = |flag| Error::new(format!("{flag} cannot be honoured with --via: {why}"));
        Vec::from_iter(
            flags.iter().filter(|it| it.1).map(|it| error(it.0).hint("leave out one of the two")),
        )
    };
    let mut errors = refuse(&of_budgets, "Harbor's model calls do not pass the gateway");
    errors.extend(refuse(&others, "Harbor runs the trials, in its own way"));
    let is_ours = |name: &&String| {
        name.contains('/')
            || name.starts_with("builtin:")
            || Path::new(name).join("agent.toml").exists()
    };
    errors.extend(args.paired.iter().map(|it| &it.0).filter(is_ours).map(|name| {
        Error::new(format!("Harbor cannot run the agent `{name}`"))
            .hint("with --via, -a takes Harbor's names, such as claude-code")
    }));
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}
