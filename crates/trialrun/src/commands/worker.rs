use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};
use trialrun_core::{Context, Settings};
use trialrun_engine::remote::Host;

use super::cluster::PlaceFlags;
use crate::exit::{Exit, Outcome};
use crate::flags::SandboxFlags;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// What its trials record it as [default: the host's name]
    #[arg(long)]
    name: Option<String>,

    /// How many trials it runs at once [default: by cores and memory]
    #[arg(short = 'n', long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,

    /// Let runs have the value that this variable has here
    #[arg(long, value_name = "NAME")]
    allow_env: Vec<String>,

    /// Let runs ask to reach this private name, address or range
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,

    /// Where the model provider's API is, for local and compatible servers
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,

    #[command(flatten)]
    place: PlaceFlags,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let (place, config) = (args.place.require(project)?, &project.config);
    let leave = Settings {
        allow_env: [&config.allow_env[..], &args.allow_env].concat(),
        allow_hosts: [&config.allow_hosts[..], &args.allow_host].concat(),
        ..Settings::default()
    };
    let flags = SandboxFlags { base_url: args.base_url, ..SandboxFlags::default() };
    let concurrency = args.concurrency.or(config.concurrency).map(usize::from);
    let host = Host::new(project.machine(&flags, Arc::default())?, leave, concurrency)?;
    let signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, signalled.clone())
            .context("cannot listen for Ctrl-C")?;
    }
    place.serve(project, args.name, host, &signalled)?;
    Ok(Exit::Done)
}
