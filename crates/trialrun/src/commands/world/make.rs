use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use serde_json::json;
use trialrun_core::{Blobs, Error, Result, Task};
use trialrun_engine::world::{Series, world_task};
use trialrun_plumbing::quoted_if_needed;

use crate::exit::{Exit, Outcome};
use crate::flags::{self, JudgeFlags, SandboxFlags};
use crate::project::Project;
use crate::view::count;
use crate::view::progress::Progress;

#[derive(clap::Args)]
pub struct Args {
    /// A built-in world, or a task that has a world
    world: String,

    /// How many tasks
    #[arg(short = 'n', long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=Series::MAX_COUNT as i64))]
    count: u32,

    /// Profiles to take in turn [default: the task's own, or the world's first]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    profile: Vec<String>,

    /// What each task's own seed is derived from [default: a new one]
    #[arg(long)]
    seed: Option<u64>,

    /// Cut each episode off at this time on the world's clock, and judge it as bounded
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<f64>,

    /// The allowance of actions
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000_000))]
    max_actions: Option<u32>,

    /// Keep a scenario even if doing nothing does well in it, or the reference badly
    #[arg(long)]
    keep_unfit: bool,

    /// Where their folders go
    #[arg(short, long, value_name = "DIR", default_value = "tasks")]
    out: PathBuf,

    #[command(flatten)]
    sandbox: SandboxFlags,
}

fn time(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|it: &f64| it.is_finite() && *it > 0.0).ok_or("give a number above 0")
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let (store, _scratch) = super::play::store_for(&args.world, project)?;
    let base = world_task(&args.world, &store)?;
    let seed = args.seed.unwrap_or_else(|| RandomState::new().hash_one(0) >> 1);
    let Args { count: size, profile: profiles, until, max_actions, keep_unfit, .. } = args;
    let series = Series { seed, count: size, profiles, until, max_actions, keep_unfit };
    let settings = flags::settings(project, &args.sandbox, &JudgeFlags::default())?;
    let (engine, mut progress) = (project.engine(store, &args.sandbox)?, Progress::default());
    let drawn = engine.draw_series(&base, &series, &settings, &mut |it| progress.show(it));
    drop(progress);
    if engine.is_cancelled() {
        return Ok(Exit::Interrupted);
    }
    let (tasks, unfit) = drawn?;
    let written = write_all(&tasks, &args.out, &*engine.store)?;
    project.print(&json!({ "seed": seed, "written": written, "unfit": unfit }), || {
        let (tasks, out) = (count(written.len(), "task"), args.out.display());
        let passed = (unfit > 0).then(|| format!(", passing over {}", count(unfit, "unfit draw")));
        let (passed, word) = (passed.unwrap_or_default(), quoted_if_needed(&out));
        format!("Wrote {tasks} to {out}, from --seed {seed}{passed}\nNext: trialrun check {word}")
    })?;
    Ok(Exit::Done)
}

/// All or none.
pub fn write_all(tasks: &[Task], out: &Path, blobs: &dyn Blobs) -> Result<Vec<PathBuf>> {
    let mut written = Vec::new();
    for task in tasks {
        match trialrun_formats::write_task(task, out, blobs) {
            Ok(it) => written.push(it.folder),
            Err(error) => {
                written.iter().for_each(|it| drop(std::fs::remove_dir_all(it)));
                return Err(Error::during(error, "no task was written"));
            }
        }
    }
    Ok(written)
}
