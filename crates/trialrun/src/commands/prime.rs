//! Evaluations of an exported environment by Prime Intellect's tools.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use serde_json::json;
use trialrun_core::Error;
use trialrun_engine::dataset::peek_tasks;
use trialrun_engine::training::{Evaluation, Package, Split, start_hosted};
use trialrun_formats::experiment::Filter;
use trialrun_store::Store;

use super::run::flags::FilterFlags;
use crate::exit::{Exit, Failure, Outcome};
use crate::flags::SandboxFlags;
use crate::project::Project;
use crate::view;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Try one rollout of one task here, and fail unless it gets a reward
    Smoke(Common),
    /// Evaluate here and import the results, or start an evaluation on Prime's platform
    Eval {
        /// Run on the platform, where `prime env push` published the environment under this name
        #[arg(long, value_name = "OWNER/NAME", value_parser = slug)]
        hosted: Option<String>,

        /// How many rollouts each task gets
        #[arg(short = 'k', long, value_name = "N", default_value = "1")]
        attempts: NonZeroU32,

        /// How many rollouts run at once [default: 8, or the platform's choice]
        #[arg(short = 'n', long, value_name = "N")]
        concurrency: Option<NonZeroUsize>,

        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
pub struct Common {
    /// What `trialrun export --format verifiers` wrote
    #[arg(value_name = "FOLDER")]
    package: PathBuf,

    /// As the endpoint knows it
    #[arg(short, long)]
    model: String,

    /// A trained adapter of that model, which is then asked for as MODEL:ID
    #[arg(long, value_name = "ID")]
    adapter: Option<String>,

    /// Which of its tasks to take [default: eval, and all for a smoke test]
    #[arg(long, value_parser = ["train", "eval", "all"])]
    split: Option<String>,

    /// An OpenAI-compatible endpoint [default: Prime's]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,

    /// The variable that holds its key [default: PRIME_API_KEY, or OPENAI_API_KEY with --base-url]
    #[arg(long, value_name = "NAME")]
    key_variable: Option<String>,

    /// The run's id [default: the time, in UTC]
    #[arg(long)]
    name: Option<String>,

    /// An argument for each rollout's `trialrun run`, such as --run-flag=--seal; repeatable
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    run_flag: Vec<String>,

    /// Further arguments for `vf-eval` or `prime eval run`
    #[arg(last = true, value_name = "ARGUMENTS")]
    more: Vec<String>,

    #[command(flatten)]
    filters: FilterFlags,
}

fn slug(text: &str) -> Result<String, &'static str> {
    let is_name = |it: &str| it.starts_with(char::is_alphanumeric) && !it.contains('/');
    let is_slug = text.split_once('/').is_some_and(|it| is_name(it.0) && is_name(it.1));
    is_slug.then(|| text.into()).ok_or("expected OWNER/NAME")
}

pub fn run(args: Args, project: &Project) -> Outcome {
    match args {
        Args::Smoke(mut common) => {
            common.filters.limit = Some(NonZeroUsize::MIN);
            common.split.get_or_insert("all".into());
            let (package, asked) = common.evaluation(project)?;
            here(&package, asked, true, project)
        }
        Args::Eval { hosted, attempts, concurrency, common } => {
            let (package, asked) = common.evaluation(project)?;
            let (rollouts, concurrency) = (attempts.get(), concurrency.map(usize::from));
            let asked = Evaluation { rollouts, concurrency, ..asked };
            let Some(slug) = hosted else { return here(&package, asked, false, project) };
            let id = start_hosted(&package, &slug, &asked)?;
            project.print(&json!({ "evaluation": id }), || {
                let (id, folder) = (view::one_line(&id), package.folder().display());
                format!(
                    "Started evaluation {id}. When it has ended:\n  trialrun import prime:{id} --tasks {folder}"
                )
            })?;
            Ok(Exit::Done)
        }
    }
}

fn here(package: &Package, mut asked: Evaluation, is_smoke: bool, project: &Project) -> Outcome {
    // A rollout does not run in this project, so it would not find these.
    let aliases = project.config.image_aliases.iter();
    asked.run_flags.splice(..0, aliases.map(|(from, to)| format!("--image-alias={from}={to}")));
    let engine =
        project.engine(Store::create(project.store_folder())?, &SandboxFlags::default())?;
    let outputs = project.store_folder().join("verifiers");
    let mut name = None;
    let exit = super::follow(&engine, project, |observer| {
        engine.evaluate(package, &asked, &outputs, observer).inspect(|it| name = Some(it.clone()))
    })?;
    if !is_smoke || !matches!(exit, Exit::Done) {
        return Ok(exit);
    }
    // An endpoint that refuses every request still gives a reward, as it gives `run` a score.
    let histories = engine.store.histories(&engine.store.run(name.as_deref())?)?;
    let has_answered = histories.iter().flat_map(|it| &it.tries).any(|it| it.usage.calls > 0);
    Ok(if has_answered { Exit::Done } else { Exit::Failed })
}

impl Common {
    fn evaluation(self, project: &Project) -> Result<(Package, Evaluation), Failure> {
        let package = Package::open(&self.package)?;
        let split = match self.split.as_deref() {
            Some("all") => None,
            Some("train") => Some(Split::Train),
            _ => Some(Split::Eval),
        };
        let store = Store::exists(project.store_folder()).then(|| project.store()).transpose()?;
        let filter = self.filters.filter();
        let tasks = filter.apply(peek_tasks(&package.sources(split), store.as_ref())?.tasks)?;
        if tasks.is_empty() {
            return Err(Error::new("this split has no tasks").hint("give another --split").into());
        }
        if let Some(task) = tasks.iter().find(|it| it.is_held_out()) {
            let error =
                Error::new(format!("task `{}` has been held out since the export", task.name));
            return Err(error.hint("export the environment again without it").into());
        }
        let names = tasks.into_iter().map(|it| it.name);
        let evaluation = Evaluation {
            name: self.name,
            model: self.adapter.iter().fold(self.model, |model, id| format!("{model}:{id}")),
            split,
            names: (filter != Filter::default()).then(|| names.collect()),
            rollouts: 1,
            concurrency: None,
            base_url: self.base_url,
            key_variable: self.key_variable,
            run_flags: self.run_flag,
            more: self.more,
        };
        Ok((package, evaluation))
    }
}
