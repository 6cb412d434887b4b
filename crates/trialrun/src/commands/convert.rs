use std::path::PathBuf;

use serde_json::json;
use trialrun_core::Error;
use trialrun_engine::{Written, convert, load_tasks};
use trialrun_plumbing::{cores, map_in_parallel};
use trialrun_store::Store;

use super::run::remote::RegistryFlags;
use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    /// A task in any format, a folder of tasks, builtin:NAME, NAME@VERSION or a git URL
    #[arg(value_name = "TASKS", required = true)]
    tasks: Vec<String>,

    /// Each task gets a new folder in this one
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Write held-out tasks too; this is logged, and they stay held out
    #[arg(long)]
    reveal: bool,

    #[command(flatten)]
    registry: RegistryFlags,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let store = Store::create(project.store_folder())?;
    let loaded = load_tasks(&args.registry.fetch(args.tasks, project)?, &store)?;
    view::warn(&loaded.warnings);
    if let Some(task) = loaded.tasks.iter().find(|it| it.is_held_out() && !args.reveal) {
        let error = Error::new(format!("task `{}` is held out", task.name));
        return Err(error.hint("--reveal writes it all the same, and is logged").into());
    }
    let (mut written, mut errors) = (Vec::new(), Vec::new());
    let results = map_in_parallel(&loaded.tasks, cores(), |it| convert(it, &args.output, &store));
    for (task, result) in loaded.tasks.iter().zip(results) {
        match result {
            Ok(it) => written.push(it),
            Err(error) => errors.push(error.during(format_args!("`{}` is not written", task.name))),
        }
    }
    errors.iter().for_each(|it| view::log(&view::problem("error", it)));
    let document = json!({ "written": written, "errors": errors });
    project.print(&document, || written.iter().map(text).collect())?;
    Ok(if errors.is_empty() { Exit::Done } else { Exit::BadInput })
}

fn text(written: &Written) -> String {
    let digests = match written.new_digests.join(" and ") {
        none if none.is_empty() => "the same digests".into(),
        parts => format!("a new digest for its {parts}"),
    };
    let harbor = written.not_for_harbor.iter().map(|it| format!("not for Harbor: {it}\n"));
    let notes: String = written.notes.iter().map(|it| format!("{it}\n")).chain(harbor).collect();
    let line = view::one_line(&format!("Wrote {}, with {digests}", written.folder.display()));
    format!("{line}\n{}", view::indented(&notes))
}
