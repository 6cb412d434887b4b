mod view;

use std::path::{Path, PathBuf};

use serde_json::json;
use trialrun_core::{Context, Error, Result};
use trialrun_engine::dataset::{
    About, Added, Dataset, DatasetId, Difference, Incoming, Sharing, Use,
};
use trialrun_plumbing::quoted_if_needed;
use trialrun_store::Store;

use super::run::flags::FilterFlags;
use super::run::remote::RegistryFlags;
use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view::file::write_file;
use crate::view::warn;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Freeze some tasks under a name and a version
    Create(Box<Create>),
    /// The datasets in the store, oldest first
    List,
    /// A dataset's provenance and tasks
    Show {
        /// The dataset
        #[arg(value_name = "NAME@VERSION")]
        id: String,
    },
    /// The tasks that were added, removed or changed between two datasets
    Diff {
        /// The earlier dataset, as NAME@VERSION
        old: String,
        /// The later one
        new: String,
    },
    /// Write an experiment that runs a dataset
    Config {
        /// The dataset
        #[arg(value_name = "NAME@VERSION")]
        id: String,
        /// A new TOML file [default: stdout]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Exit with 1 if a task is damaged in the store, or its source has changed or gone
    Verify {
        /// The dataset
        #[arg(value_name = "NAME@VERSION")]
        id: String,
    },
    /// Write a dataset as one file
    Export {
        /// The dataset
        #[arg(value_name = "NAME@VERSION")]
        id: String,
        /// The archive to write [default: NAME@VERSION.tar.zst]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Include the base images
        #[arg(long)]
        images: bool,
        /// Export held-out tasks too; this is logged
        #[arg(long)]
        reveal: bool,
    },
    /// Read a dataset's archive into the store
    Import {
        /// What `dataset export` wrote, or an archive of aec-bench's
        file: PathBuf,
    },
}

#[derive(clap::Args)]
struct Create {
    /// What to call it
    #[arg(value_name = "NAME@VERSION")]
    id: String,

    /// A task, a folder of tasks, builtin:NAME, a git URL, or another dataset
    #[arg(value_name = "TASKS", required_unless_present = "path")]
    tasks: Vec<String>,

    /// The same as TASKS
    #[arg(short, long, value_name = "PATH")]
    path: Vec<String>,

    /// What the tasks are for; kept with the dataset
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,

    /// Such as MIT or CC-BY-4.0
    #[arg(long, visible_alias = "licence", value_name = "NAME")]
    license: Option<String>,

    /// Where the tasks came from
    #[arg(long, value_name = "TEXT")]
    provenance: Option<String>,

    /// Hold these tasks out, throughout this store and for good
    #[arg(long)]
    holdout: bool,

    #[command(flatten)]
    filters: FilterFlags,

    #[command(flatten)]
    registry: RegistryFlags,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let load = |id: &str| -> Result<(Store, Dataset)> {
        let (id, store) = (id.parse()?, project.store()?);
        Dataset::load(&store, &id).map(|dataset| (store, dataset))
    };
    match args.action {
        Action::Create(args) => return create(*args, project),
        Action::List => {
            let store = super::list::store_if_any(project)?;
            let all = store.map_or(Ok(Vec::new()), |it| Dataset::all(&it))?;
            let listed: Vec<_> = all.iter().map(view::listing).collect();
            project.print(&json!({ "datasets": listed }), || view::list(&listed))?;
        }
        Action::Show { id } => {
            let (store, dataset) = load(&id)?;
            let uses = Use::all(&store)?;
            let document = view::document(&dataset, &uses);
            project.print(&document, || view::text(&document))?;
        }
        Action::Diff { old, new } => {
            let ((store, old), (_, new)) = (load(&old)?, load(&new)?);
            let difference = Difference::between(&old.manifest, &new.manifest, &store)?;
            project.print(&difference, || view::difference(&difference))?;
        }
        Action::Config { id, output } => {
            config(&load(&id)?.1.manifest.id, output.as_deref(), project)?
        }
        Action::Verify { id } => {
            let (store, dataset) = load(&id)?;
            let (drifts, tasks) = (dataset.verify(&store)?, dataset.manifest.tasks.len());
            let document = json!({ "dataset": id, "tasks": tasks, "drift": drifts });
            project.print(&document, || view::drifts(&dataset, &drifts))?;
            return Ok(if drifts.is_empty() { Exit::Done } else { Exit::Failed });
        }
        Action::Export { id, output, images, reveal } => {
            let (store, dataset) = load(&id)?;
            let options = images.then(|| project.sandbox_options()).transpose()?;
            let images = options.as_ref().map(|it| (it, &project.config.image_aliases));
            let file = output.unwrap_or_else(|| format!("{id}.tar.zst").into());
            write_file(&file, |out| dataset.export(&store, &Sharing { images, reveal }, out))?;
            let (digest, file) = (dataset.manifest.digest(), file.display().to_string());
            project.print(&json!({ "dataset": id, "digest": digest, "file": file }), || {
                format!("Wrote {id} ({}) to {file}", digest.short())
            })?;
        }
        Action::Import { file } => {
            trialrun_formats::refuse_special(&file)?;
            let store = project.store_folder();
            let (added, images) = match trialrun_formats::Bundle::unpack(&file) {
                Some(bundle) => (Dataset::import_bundle(&bundle?, store)?, Vec::new()),
                None => Incoming::read(&file)?.add(store, || project.sandbox_options())?,
            };
            print_added(&added, "Imported", &images, project)?;
        }
    }
    Ok(Exit::Done)
}

fn create(args: Create, project: &Project) -> Outcome {
    let (id, filter) = (args.id.parse()?, args.filters.filter());
    let limit = Vec::from_iter(filter.limit.map(|it| it.to_string()));
    let flags = [
        ("include", &filter.include),
        ("exclude", &filter.exclude),
        ("tag", &filter.tags),
        ("domain", &filter.domains),
        ("difficulty", &filter.difficulties),
        ("limit", &limit),
    ];
    let flags =
        flags.iter().flat_map(|(flag, all)| all.iter().map(move |it| format!("--{flag} {it}")));
    let about = About {
        description: args.description,
        license: args.license,
        provenance: args.provenance,
        derived_from: Vec::new(),
        filter: flags.collect(),
        held_out: args.holdout,
    };
    let sources = args.registry.fetch([args.tasks, args.path].concat(), project)?;
    let store = Store::create(project.store_folder())?;
    let added = Dataset::create(&store, id, about, &sources, |tasks| filter.apply(tasks))?;
    print_added(&added, "Created", &[], project)?;
    Ok(Exit::Done)
}

fn print_added(added: &Added, verb: &str, images: &[String], project: &Project) -> Result<()> {
    warn(&added.warnings);
    let listing = view::listing(&added.dataset);
    let mut document = json!(listing);
    (document["new"], document["images"]) = (added.is_new.into(), images.into());
    project.print(&document, || {
        let verb = if added.is_new { verb } else { "The store already has" };
        let images =
            images.iter().map(|it| format!("\nImported the image {}", crate::view::one_line(it)));
        format!("{verb} {}{}", view::in_short(&listing), images.collect::<String>())
    })
}

fn config(id: &DatasetId, output: Option<&Path>, project: &Project) -> Result<()> {
    let text = format!("tasks = [\"{id}\"]\nagents = [\"oracle\"]\nattempts = 1\n");
    let document = json!({ "tasks": [id], "agents": ["oracle"], "attempts": 1 });
    let Some(file) = output else { return project.print(&document, || text) };
    if file.extension().is_none_or(|it| it != "toml") {
        let error = Error::new("the experiment is TOML, and is known by its file's name");
        return Err(error.at(file.display(), None).hint("end the name in .toml"));
    }
    // An experiment is there to be edited, so one that exists is never replaced.
    std::fs::File::create_new(file)
        .and_then(|mut out| std::io::Write::write_all(&mut out, text.as_bytes()))
        .context(format_args!("cannot write {}", file.display()))?;
    let (file, word) = (file.display(), quoted_if_needed(file.display()));
    project.print(&document, || format!("Wrote {file}; run it with `trialrun run {word}`"))
}
