use std::path::PathBuf;

use serde_json::json;
use trialrun_sandbox::Native;

use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view::table;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Make an image of a root filesystem
    Import {
        /// A tar file, plain or compressed with gzip or zstd
        tar: PathBuf,
        /// What tasks call it, such as debian:bookworm
        name: String,
    },
    /// The imported images
    List,
    /// Remove an imported image, and what was built on it
    Remove { name: String },
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let native = Native::new(&project.sandbox_options()?)?;
    match args {
        Args::Import { tar, name } => {
            let digest = native.import(&tar, &name)?.digest();
            project.print(&json!({ "name": name, "digest": digest }), || {
                format!("Imported {name} ({})", digest.short())
            })?;
        }
        Args::List => {
            let images = native.names()?;
            let listed: Vec<_> = images
                .iter()
                .map(|(name, image)| json!({ "name": name, "digest": image.digest() }))
                .collect();
            project.print(&json!({ "images": listed }), || match images.is_empty() {
                true => "No image has been imported. The image `host` is always there.".into(),
                false => table(
                    ["image", "digest"],
                    images.iter().map(|(name, image)| [name.clone(), image.digest().short()]),
                ),
            })?;
        }
        Args::Remove { name } => {
            native.remove(&name)?;
            project.print(&json!({ "removed": name }), || format!("Removed {name}"))?;
        }
    }
    Ok(Exit::Done)
}
