//! Flags that several commands share.

use std::num::NonZeroUsize;

use clap::Args;
use trialrun_core::{Model, Mount, Range, Result, Settings};
use trialrun_engine::{Engine, Pace};

use crate::project::Project;

const DEFAULT_MAX_RETRIES: u32 = 2;

#[derive(Args, Default)]
#[command(next_help_heading = "Sandbox")]
pub struct SandboxFlags {
    /// native, docker, podman, seatbelt or process [default: the strongest that works here]
    #[arg(short = 'e', long, value_name = "PROVIDER")]
    pub sandbox: Option<String>,

    /// Use image TO wherever a task asks for FROM; FROM may be `*`, and TO may be `host`
    #[arg(long, value_name = "FROM=TO", value_parser = alias)]
    pub image_alias: Vec<(String, String)>,

    /// Let tasks that ask for this variable have its value
    #[arg(long, value_name = "NAME")]
    pub allow_env: Vec<String>,

    /// Let tasks with a network reach this private name, address or range
    #[arg(long, value_name = "HOST")]
    pub allow_host: Vec<String>,

    /// Give agents no network but their model, whatever a task says
    #[arg(long)]
    pub seal: bool,

    /// Show trials a folder of this machine, read-only, at PATH or else at its own path
    #[arg(long, value_name = "FOLDER[:PATH]")]
    pub mount: Vec<String>,

    /// Where the model provider's API is, for local and compatible servers
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Judging")]
pub struct JudgeFlags {
    /// The range of a metric that declares none [default: 0..1]
    #[arg(long, value_name = "LOW..HIGH", allow_hyphen_values = true)]
    pub score_range: Option<Range>,

    /// Changes to these paths are part of the task, and never suspect
    #[arg(long, value_name = "GLOB")]
    pub allow_change: Vec<String>,

    /// Grades rubrics that name no model, and reads agents' claims of success
    #[arg(long, value_name = "PROVIDER/MODEL")]
    pub judge_model: Option<Model>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Pace")]
pub struct PaceFlags {
    /// How many trials run at once [default: by cores and memory]
    #[arg(short = 'n', long, visible_alias = "n-concurrent", value_name = "N")]
    pub concurrency: Option<NonZeroUsize>,

    /// How often a trial is tried again after a fault [default: 2]
    #[arg(short = 'r', long, value_name = "N")]
    pub max_retries: Option<u32>,
}

impl PaceFlags {
    /// The setting `concurrency` is of one machine, so it does not cap a cluster.
    pub fn pace_on(&self, engine: &Engine, project: &Project) -> Pace {
        match engine.is_on_cluster() {
            true => Pace { concurrency: self.concurrency.map(usize::from), ..self.pace(project) },
            false => self.pace(project),
        }
    }

    pub fn pace(&self, project: &Project) -> Pace {
        Pace {
            concurrency: self.concurrency.or(project.config.concurrency).map(usize::from),
            max_retries: self
                .max_retries
                .or(project.config.max_retries)
                .unwrap_or(DEFAULT_MAX_RETRIES),
        }
    }
}

/// All but the budgets.
pub fn settings(
    project: &Project,
    sandbox: &SandboxFlags,
    judging: &JudgeFlags,
) -> Result<Settings> {
    let config = &project.config;
    let configured_judge = config.judge_model.as_deref().map(str::parse).transpose()?;
    Ok(Settings {
        image_aliases: config
            .image_aliases
            .clone()
            .into_iter()
            .chain(sandbox.image_alias.clone())
            .collect(),
        allow_env: [&config.allow_env[..], &sandbox.allow_env].concat(),
        allow_hosts: [&config.allow_hosts[..], &sandbox.allow_host].concat(),
        seal: sandbox.seal,
        mounts: config
            .mounts
            .iter()
            .chain(&sandbox.mount)
            .map(|it| mount(it))
            .collect::<Result<_>>()?,
        allow_change: judging.allow_change.clone(),
        score_range: judging.score_range,
        judge_model: judging.judge_model.clone().or(configured_judge),
        // One with a password or a query in it may hold a secret, so it is not stored.
        base_url: sandbox
            .base_url
            .clone()
            .or_else(|| config.base_url.clone())
            .filter(|it| !it.contains(['@', '?'])),
        ..Settings::default()
    })
}

fn mount(text: &str) -> Result<Mount> {
    let text = text.trim().trim_end_matches(":ro");
    let (source, at) = text.split_once(':').unwrap_or((text, text));
    trialrun_engine::mount(source, at)
}

fn alias(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=').map(|(from, to)| (from.trim(), to.trim())) {
        Some((from, to)) if !from.is_empty() && !to.is_empty() => Ok((from.into(), to.into())),
        _ => Err("expected FROM=TO, such as ubuntu:24.04=host"),
    }
}

pub fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().ok();
    amount
        .filter(|it: &f64| it.is_finite() && *it > 0.0)
        .ok_or("expected an amount above 0, such as 2.50")
}
