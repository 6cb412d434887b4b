//! Flags that `run`, `resume` and `lock` share.

use std::num::{NonZeroU64, NonZeroUsize};

use trialrun_core::{Mount, Settings};
use trialrun_formats::experiment::Filter;

use crate::flags::{SandboxFlags, dollars};
use crate::project::Project;

/// Nothing, if the choice is left to the run or the machine.
pub fn asked_provider(flags: &SandboxFlags, project: &Project) -> Option<String> {
    let asked = flags.sandbox.as_ref().or(project.config.sandbox.as_ref());
    asked.filter(|it| *it != trialrun_sandbox::AUTO).cloned()
}

/// Those that flags gave, which follow the configured ones.
pub fn flagged_mounts<'a>(flags: &SandboxFlags, settings: &'a Settings) -> &'a [Mount] {
    &settings.mounts[settings.mounts.len() - flags.mount.len()..]
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterFlags {
    /// Take only tasks whose name matches; repeatable
    #[arg(short, long, visible_alias = "include-task-name", value_name = "GLOB")]
    pub include: Vec<String>,

    /// Leave out tasks whose name matches; repeatable
    #[arg(short = 'x', long, visible_alias = "exclude-task-name", value_name = "GLOB")]
    pub exclude: Vec<String>,

    /// Take only tasks with this tag; repeatable
    #[arg(long)]
    pub tag: Vec<String>,

    /// Take only tasks of this domain; repeatable
    #[arg(long)]
    pub domain: Vec<String>,

    /// Take only tasks of this difficulty; repeatable
    #[arg(long)]
    pub difficulty: Vec<String>,

    /// Take only the first N of the tasks that are left
    #[arg(short, long, visible_alias = "n-tasks", value_name = "N")]
    pub limit: Option<NonZeroUsize>,
}

impl FilterFlags {
    pub fn filter(&self) -> Filter {
        Filter {
            include: self.include.clone(),
            exclude: self.exclude.clone(),
            tags: self.tag.clone(),
            domains: self.domain.clone(),
            difficulties: self.difficulty.clone(),
            limit: self.limit.map(usize::from),
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Budgets")]
pub struct BudgetFlags {
    /// Stop an agent after this many tokens in one trial
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<NonZeroU64>,

    /// Stop an agent after this cost in one trial
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub max_cost: Option<f64>,

    /// Stop an agent after this many model calls in one trial
    #[arg(long, value_name = "N")]
    pub max_calls: Option<NonZeroU64>,

    /// Give an agent this long in one trial, in place of the task's own limit
    #[arg(long, value_name = "SECONDS")]
    pub max_time: Option<NonZeroU64>,

    /// Stop the whole run once it has cost this much in all
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub budget: Option<f64>,
}

impl BudgetFlags {
    pub fn over(&self, settings: Settings) -> Settings {
        Settings {
            max_tokens: self.max_tokens.map(u64::from).or(settings.max_tokens),
            max_cost_usd: self.max_cost.or(settings.max_cost_usd),
            max_calls: self.max_calls.map(u64::from).or(settings.max_calls),
            max_time_sec: self.max_time.map(u64::from).or(settings.max_time_sec),
            budget_usd: self.budget.or(settings.budget_usd),
            ..settings
        }
    }
}
