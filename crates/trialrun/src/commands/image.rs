use std::path::{Path, PathBuf};

use serde_json::json;
use trialrun_core::{Error, Result};
use trialrun_engine::{Built, load_tasks};
use trialrun_formats::Loaded;
use trialrun_sandbox::{Image, Native};
use trialrun_store::Store;

use crate::exit::{Exit, Outcome};
use crate::flags::{self, JudgeFlags, SandboxFlags};
use crate::project::Project;
use crate::view::{self, progress::Progress, table};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Make an image of a root filesystem, a `docker save` archive or an OCI archive
    Import {
        /// A tar file, plain or compressed with gzip or zstd
        tar: PathBuf,
        /// What tasks call it, such as debian:bookworm
        name: String,
    },
    /// Fetch an image from its registry, or fetch it again
    Pull {
        /// Such as debian:bookworm or ghcr.io/OWNER/IMAGE:TAG
        name: String,
    },
    /// Build the images of tasks ahead of a run
    Build(BuildArgs),
    /// Write an image as an archive that `image import` and `docker load` read
    Export {
        /// The image, as `image list` names it
        name: String,
        /// The archive to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Send an image to a registry
    Push {
        /// The image, as `image list` names it
        name: String,
        /// Its name there, such as localhost:5000/debian:12 [default: NAME]
        destination: Option<String>,
    },
    /// The images that were imported or pulled
    List,
    /// Remove an image, and what was built on it
    Remove {
        /// The image, as `image list` names it
        name: String,
    },
    /// Empty the cache mounts of Dockerfiles, while no build runs
    Prune,
}

#[derive(clap::Args)]
pub struct BuildArgs {
    /// Task folders, folders of them, or datasets
    #[arg(required = true)]
    tasks: Vec<String>,

    /// Give the agent's image of one task this name, to use, export or push it by
    #[arg(long)]
    name: Option<String>,

    /// Build a task's Dockerfile even if it names a docker_image
    #[arg(long)]
    force_build: bool,

    #[command(flatten)]
    sandbox: SandboxFlags,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    // A build may be another provider's, where the native one cannot start.
    let args = match args {
        Args::Build(args) => return build(args, project),
        other => other,
    };
    let native = own_cache(project, None)?;
    let describe = |name: &str, image: &Image| json!({ "name": name, "digest": image.digest() });
    let arrived = |how: &str, name: &str, image: Image| {
        project
            .print(&describe(name, &image), || format!("{how} {name} ({})", image.digest().short()))
    };
    match args {
        Args::Import { tar, name } => {
            trialrun_formats::refuse_special(&tar)?;
            arrived("Imported", &name, native.import(&tar, &name)?)
        }
        Args::Pull { name } => {
            let watcher = |layer: Option<&str>| {
                layer.into_iter().for_each(view::log);
                true
            };
            arrived("Pulled", &name, native.pull(&name, &watcher)?)
        }
        Args::Export { name, output } => {
            export(&native, &name, &output)?;
            project.print(&json!({ "written": output.to_string_lossy() }), || {
                format!("Wrote {}", output.display())
            })
        }
        Args::Push { name, destination } => {
            let destination = destination.as_ref().unwrap_or(&name);
            native.push(&name, destination)?;
            project.print(&json!({ "pushed": destination }), || format!("Pushed {destination}"))
        }
        Args::Build(_) => unreachable!("it was handled above"),
        Args::List => {
            let images = native.names()?;
            let listed: Vec<_> = images.iter().map(|(name, image)| describe(name, image)).collect();
            project.print(&json!({ "images": listed }), || match images.is_empty() {
                true => "There is no image but `host`, which is always there.".into(),
                false => table(
                    ["image", "digest"],
                    images.iter().map(|(name, image)| [name.clone(), image.digest().short()]),
                ),
            })
        }
        Args::Prune => {
            let count = native.prune()?;
            project.print(&json!({ "pruned": count }), || format!("Cache mounts emptied: {count}"))
        }
        Args::Remove { name } => {
            native.remove(&name)?;
            project.print(&json!({ "removed": name }), || format!("Removed {name}"))
        }
    }?;
    Ok(Exit::Done)
}

/// Refused where trials would look for their images elsewhere.
fn own_cache(project: &Project, flag: Option<&String>) -> Result<Native> {
    match flag.or(project.config.sandbox.as_ref()).map(String::as_str) {
        Some(engine @ ("docker" | "podman")) => Err(Error::new(format!(
            "the sandbox is {engine}, which keeps its own images"
        ))
        .hint(format!(
            "use `{engine} image`, or set TRIALRUN_SANDBOX=native for trialrun's cache"
        ))),
        _ => Native::new(&project.sandbox_options()?),
    }
}

fn build(args: BuildArgs, project: &Project) -> Outcome {
    let (scratch, _folder) = project.scratch_store()?;
    let store = if Store::exists(project.store_folder()) { project.store()? } else { scratch };
    let Loaded { mut tasks, warnings } = load_tasks(&args.tasks, &store)?;
    view::warn(&warnings);
    if args.name.is_some() && (tasks.len() != 1 || tasks[0].is_held_out()) {
        let error = Error::new("--name is for one task that is not held out");
        return Err(error.hint("give that task's own folder").into());
    }
    for image in tasks.iter_mut().map(|it| &mut it.environment.image).filter(|_| args.force_build) {
        *image = image.fallback.take().map_or(image.clone(), |it| *it);
    }
    let cache = args.name.as_ref().map(|_| own_cache(project, args.sandbox.sandbox.as_ref()));
    let naming = args.name.zip(cache.transpose()?);
    let settings = flags::settings(project, &args.sandbox, &JudgeFlags::default())?;
    let (engine, mut progress) = (project.engine(store, &args.sandbox)?, Progress::default());
    let built = engine.build_images(&tasks, &settings, &mut |events| progress.show(events))?;
    if let Some(((name, cache), image)) = naming.zip(built.first().and_then(|it| it.image.clone()))
    {
        cache.name(image, &name)?;
    }
    project.print(&json!({ "images": built }), || {
        let digest = |it: &Built| it.digest.map_or("failed".into(), |it| it.short());
        let rows = built.iter().map(|it| [it.task.clone(), it.service.clone(), digest(it)]);
        table(["task", "service", "image"], rows)
    })?;
    let errors: Vec<_> = built.iter().filter_map(|it| it.error.as_ref()).collect();
    errors.iter().for_each(|error| view::log(&view::problem("error", error)));
    Ok(match errors.is_empty() {
        _ if engine.is_cancelled() => Exit::Interrupted,
        true => Exit::Done,
        false => Exit::Incomplete,
    })
}

/// A file that is already there is replaced only by a whole one.
fn export(native: &Native, name: &str, output: &Path) -> Result<()> {
    crate::view::file::write_with_mode(output, 0o600, |out| native.export_image(name, out))
}
