use std::net::{IpAddr, Ipv4Addr, TcpListener};

use serde_json::json;
use trialrun_core::{Context, Error};
use trialrun_web::{Options, Server};

use crate::exit::Outcome;
use crate::project::Project;
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    /// The port to listen on [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,

    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
}

pub fn run(Args { port, host }: Args, project: &Project) -> Outcome {
    let port = port.unwrap_or(0);
    let listener = TcpListener::bind((host, port))
        .context(format_args!("cannot listen on port {port} of {host}"))
        .map_err(|error| error.hint("give another --port, or leave it out"))?;
    let options = Options {
        store: project.store_folder().into(),
        program: std::env::current_exe().context("cannot find trialrun itself")?,
        lookup: project.lookup.clone(),
        sandbox_options: project.sandbox_options()?,
        model: project.config.model.clone(),
    };
    let server = Server::new(listener, options)?;
    project.print(&json!({ "url": server.url() }), || server.url())?;
    if !host.is_loopback() {
        let warning = Error::new("other machines can reach this, and nothing is encrypted");
        view::warn(&[warning.hint("an SSH tunnel to the default address is safer")]);
    }
    view::log(
        "Whoever has that address can start runs as you. Ctrl-C stops it, and the runs it began.",
    );
    match server.serve()? {}
}
