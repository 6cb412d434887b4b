use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde_json::json;
use trialrun_core::{Context, Result};
use trialrun_sandbox::{Image, Native};

use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view::{self, table};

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
    Pull { name: String },
    /// Write an image as an archive that `image import` and `docker load` read
    Export {
        name: String,
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Send an image to a registry
    Push {
        name: String,
        /// Its name there, such as localhost:5000/debian:12 [default: NAME]
        destination: Option<String>,
    },
    /// The images that were imported or pulled
    List,
    /// Remove an image, and what was built on it
    Remove { name: String },
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let native = Native::new(&project.sandbox_options()?)?;
    let describe = |name: &str, image: &Image| json!({ "name": name, "digest": image.digest() });
    let arrived = |how: &str, name: &str, image: Image| {
        project
            .print(&describe(name, &image), || format!("{how} {name} ({})", image.digest().short()))
    };
    match args {
        Args::Import { tar, name } => arrived("Imported", &name, native.import(&tar, &name)?),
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
        Args::Remove { name } => {
            native.remove(&name)?;
            project.print(&json!({ "removed": name }), || format!("Removed {name}"))
        }
    }?;
    Ok(Exit::Done)
}

/// A file that is already there is replaced only by a whole one.
fn export(native: &Native, name: &str, output: &Path) -> Result<()> {
    let action = format!("cannot write {}", output.display());
    let folder = output.parent().filter(|it| it.is_dir()).unwrap_or(".".as_ref());
    let mut file = tempfile::NamedTempFile::new_in(folder).context(&action)?;
    let mut out = BufWriter::new(&mut file);
    native.export_image(name, &mut out)?;
    out.flush().context(&action)?;
    drop(out);
    file.persist(output).map(drop).context(&action)
}
