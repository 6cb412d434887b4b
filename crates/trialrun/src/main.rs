//! Parses arguments, calls one function, and prints.

mod commands;
mod config;
mod dotenv;
mod exit;
mod flags;
mod project;
mod view;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::project::Project;

/// Is this AI agent better than that one, and can I trust the number?
#[derive(Parser)]
#[command(version, after_help = "Start with: trialrun run builtin:smoke -a oracle -a nop")]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Where the ledger and its blobs are [default: ./.trialrun]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    store: Option<PathBuf>,

    /// Print one JSON document on stdout
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,

    /// Stop once the arguments are parsed, to check a command that a document shows
    #[arg(long, hide = true)]
    parse_only: bool,
}

fn main() -> ExitCode {
    trialrun_sandbox::serve_if_asked();
    let cli = Cli::try_parse().unwrap_or_else(|error| exit::unparsed(&error));
    if cli.parse_only {
        return ExitCode::SUCCESS;
    }
    let project = match cli.command {
        Command::Completions(_) | Command::Manual(_) | Command::Schema(_) => {
            Ok(Project::none(cli.json))
        }
        _ => Project::open(cli.store, cli.json),
    };
    let outcome = project.map_err(Into::into).and_then(|project| cli.command.run(&project));
    exit::conclude(outcome, cli.json)
}
