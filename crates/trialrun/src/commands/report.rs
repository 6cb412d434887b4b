pub mod plain;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use trialrun_analysis::{Report, ReportOptions};
use trialrun_core::{Context, Error};
use trialrun_words::report::{self as sections, Part};

use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view;

#[derive(clap::Args)]
pub struct Args {
    /// The runs to describe [default: the last run]
    #[arg(value_name = "RUN", value_delimiter = ',')]
    runs: Vec<String>,

    /// Every run in the store
    #[arg(long, conflicts_with = "runs")]
    all: bool,

    /// Only this agent; repeatable
    #[arg(short, long)]
    agent: Vec<String>,

    /// Only agents with this model; repeatable
    #[arg(short, long)]
    model: Vec<String>,

    /// Break the summary down by `tag` or by any key of the tasks' metadata; repeatable
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    by: Vec<String>,

    /// The k of pass@k and pass^k; repeatable
    #[arg(short = 'k', long, value_name = "K", value_delimiter = ',')]
    pass_k: Vec<NonZeroUsize>,

    /// Only this part; repeatable
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(Part::NAMED.map(|it| it.0)))]
    only: Vec<String>,

    /// What to write [default: by the name of the output file, else table]
    #[arg(short, long)]
    format: Option<Format>,

    /// Write to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    #[value(alias = "txt")]
    Table,
    #[value(alias = "md")]
    Markdown,
    Json,
    #[value(alias = "htm")]
    Html,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let by_name = |ending: &std::ffi::OsStr| {
        clap::ValueEnum::from_str(&ending.to_string_lossy(), true).map_err(|_| {
            Error::new(format!("the ending .{} does not tell the format", ending.display()))
                .hint("give --format, or end the name in .html, .md, .json or .txt")
        })
    };
    let by_name = || Some(by_name(args.output.as_ref()?.extension()?));
    let usual = if project.json { Format::Json } else { Format::Table };
    let format = args.format.map(Ok).or_else(by_name).unwrap_or(Ok(usual))?;
    if project.json && format != Format::Json && args.output.is_none() {
        return Err(Error::new("--json and --format both ask for stdout")
            .hint("give -o FILE")
            .into());
    }
    let only = Part::NAMED.iter().filter(|it| args.only.iter().any(|name| name == it.0));
    let wanted = |part| args.only.is_empty() || only.clone().any(|it| it.1 == part);
    let store = project.store()?;
    let options = ReportOptions {
        runs: if args.all { store.run_names()? } else { args.runs },
        agents: args.agent,
        models: args.model,
        by: args.by,
        pass_k: args.pass_k.iter().map(|it| it.get()).collect(),
        traces: wanted(Part::Traces),
    };
    let report = Report::load(&store, &options)?;
    let sections = || {
        let all = sections::of(&report, !options.pass_k.is_empty());
        Vec::from_iter(all.into_iter().filter(|it| wanted(it.part)))
    };
    let text = match format {
        Format::Table => plain::text(&report, &sections()),
        Format::Markdown => plain::markdown(&report, &sections()),
        Format::Html => trialrun_web::report_page(&report, &sections(), &store)?,
        Format::Json if args.output.is_none() => {
            return Ok(view::print_json(&report).map(|()| Exit::Done)?);
        }
        Format::Json => serde_json::to_string(&report).context("cannot write the report")?,
    };
    match &args.output {
        None => view::print(&text)?,
        Some(path) => {
            view::file::write_text(path, &text)?;
            project.print(&report, || format!("Wrote {}", path.display()))?;
        }
    }
    Ok(Exit::Done)
}
