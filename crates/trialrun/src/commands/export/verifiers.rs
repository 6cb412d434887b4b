//! Tasks as an environment package.

use std::path::Path;

use serde_json::json;
use trialrun_core::{Context, Error};
use trialrun_engine::load_tasks;
use trialrun_engine::training::{Kind, Package, Packing, Split, SplitBy};
use trialrun_formats::experiment::Filter;
use trialrun_store::Store;

use crate::commands::run::flags::FilterFlags;
use crate::commands::run::select;
use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view::{count, some_of, warn};

const EVAL_SHARE: f64 = 0.2;

#[derive(clap::Args)]
#[group(id = "verifiers")]
#[command(next_help_heading = "For --format verifiers")]
pub struct Flags {
    /// The model's one reply is the submission [default: it has tools in the task's workspace]
    #[arg(long)]
    single_turn: bool,

    /// How much goes to the split `eval` [default: 0.2]
    #[arg(long, value_name = "SHARE", value_parser = super::share)]
    eval_share: Option<f64>,

    /// What stays together in one split [default: task]
    #[arg(long, value_parser = ["task", "template"])]
    split_by: Option<String>,

    /// Draws another split [default: 0]
    #[arg(long)]
    seed: Option<u64>,

    /// Put this trialrun program in the package, for machines that lack it
    #[arg(long)]
    bundle: bool,

    #[command(flatten)]
    filters: FilterFlags,
}

impl Flags {
    pub fn are_given(&self) -> bool {
        let splits = self.eval_share.is_some() || self.split_by.is_some() || self.seed.is_some();
        self.single_turn || self.bundle || splits || self.filters.filter() != Filter::default()
    }
}

pub fn run(sources: &[String], flags: &Flags, folder: Option<&Path>, project: &Project) -> Outcome {
    let folder = folder.ok_or_else(|| super::needs_output("a package is a folder", "FOLDER"))?;
    if sources.is_empty() {
        let error = Error::new("there are no tasks to export");
        return Err(error.hint("name some, such as builtin:smoke").into());
    }
    let (store, _scratch) = match Store::exists(project.store_folder()) {
        true => (project.store()?, None),
        false => project.scratch_store().map(|(store, folder)| (store, Some(folder)))?,
    };
    let tasks = select(sources, &[], &flags.filters, |it| load_tasks(it, &store))?;
    let binary = flags.bundle.then(std::env::current_exe).transpose();
    let how = Packing {
        kind: if flags.single_turn { Kind::SingleTurn } else { Kind::Stateful },
        eval_share: flags.eval_share.unwrap_or(EVAL_SHARE),
        split_by: match flags.split_by.as_deref() {
            Some("template") => SplitBy::Cluster,
            _ => SplitBy::Task,
        },
        seed: flags.seed.unwrap_or(0),
        binary: binary.context("cannot find this program")?,
    };
    let package = Package::write(&tasks, &how, folder, &store)?;
    let unsaid = tasks.iter().filter(|it| flags.single_turn && it.offer.reply_file.is_none());
    if let names @ [_, ..] = &Vec::from_iter(unsaid.map(|it| it.name.clone()))[..] {
        warn(&[Error::new(format!("these tasks name no `reply_file`: {}", some_of(names))).hint(
            "no reply earns anything unless the judge reads /logs/agent/reply.txt; set it, or \
             leave --single-turn out",
        )]);
    }
    let (name, path) = (package.name(), folder.display().to_string());
    let (train, eval) = (package.count(Split::Train), package.count(Split::Eval));
    let document =
        json!({ "format": "verifiers", "name": name, "path": path, "train": train, "eval": eval });
    project.print(&document, || {
        let train = count(train, "task");
        format!("Wrote {name} to {path}: {train} to train on and {eval} to evaluate on")
    })?;
    Ok(Exit::Done)
}
