//! `--locked`: a request that is taken from locks.

use std::path::Path;

use trialrun_core::{Error, Result, Settings};
use trialrun_engine::rerun::Lock;
use trialrun_store::Store;

use super::Args;
use super::flags::flagged_mounts;

/// The locks as one. A run's lock is whole; those of tasks and of agents go together.
pub fn read(names: &[String], given: &Settings, store: &Store) -> Result<Option<Lock>> {
    let mut whole: Option<Lock> = None;
    for name in names {
        let lock = match Path::new(name).is_file()
            || name.contains('/')
            || name.ends_with(".json")
            || name.ends_with(".lock")
        {
            true => Lock::read(name.as_ref()).and_then(|it| with_leave(it, given, name))?,
            false => Lock::to_run_again(name, given, store)?,
        };
        let Some(first) = &mut whole else {
            whole = Some(lock);
            continue;
        };
        let is_twice =
            lock.agents.iter().any(|new| first.agents.iter().any(|it| it.name == new.name));
        if first.attempts.or(lock.attempts).is_some()
            || is_twice
            || !(first.tasks.is_empty() || lock.tasks.is_empty())
        {
            return Err(Error::new(format!("`{name}` locks what an earlier --locked has locked"))
                .hint("give one lock of a run, or one of tasks and any of different agents"));
        }
        first.tasks.extend(lock.tasks);
        first.agents.extend(lock.agents);
        first.settings.image_aliases.extend(lock.settings.image_aliases);
        first.settings.agent_origins.extend(lock.settings.agent_origins);
    }
    Ok(whole)
}

/// A file may come from anywhere, so it cannot by itself hand out variables, hosts, folders or keys.
fn with_leave(lock: Lock, given: &Settings, name: &str) -> Result<Lock> {
    let locked = &lock.settings;
    let lacking = |flag: &str, locked: &[String], given: &[String]| {
        let lacking = locked.iter().filter(|it| !given.contains(it));
        lacking.map(|it| format!("{flag} {it}")).collect::<Vec<_>>()
    };
    let url = locked.base_url.iter().filter(|_| given.base_url.is_none());
    let mounts = locked.mounts.iter().filter(|it| given.mounts.iter().all(|own| own.at != it.at));
    let flags = [
        lacking("--allow-env", &locked.allow_env, &given.allow_env),
        lacking("--allow-host", &locked.allow_hosts, &given.allow_hosts),
        mounts.map(|it| format!("--mount {}:{}", it.source, it.at)).collect(),
        url.map(|it| format!("--base-url {it}")).collect(),
    ];
    let flags = flags.concat().join(" ");
    if flags.is_empty() {
        return Ok(lock);
    }
    Err(Error::new("this lock needs what only you can allow")
        .at(name, None)
        .hint(format!("give {flags}")))
}

/// The settings to run with. Flags that would change what is locked are refused.
pub fn settings(lock: &Lock, args: &Args, given: Settings) -> Result<Settings> {
    let (is_whole, budgets, judging) = (lock.attempts.is_some(), &args.budgets, &args.judging);
    let (has_tasks, has_agents) = (!lock.tasks.is_empty(), !lock.agents.is_empty());
    let is_new = |given: &[String], locked: &[String]| given.iter().any(|it| !locked.contains(it));
    let is_locked = |at: &str| lock.settings.mounts.iter().any(|it| it.at == at);
    let providers = given.sandbox.as_ref().zip(lock.settings.sandbox.as_ref());
    let changes = [
        ("--seal", is_whole && given.seal && !lock.settings.seal),
        ("--sandbox", providers.is_some_and(|(given, locked)| given != locked)),
        (
            "--mount",
            is_whole && flagged_mounts(&args.sandbox, &given).iter().any(|it| !is_locked(&it.at)),
        ),
        ("TASKS", has_tasks && !(args.tasks.is_empty() && args.sets.is_empty())),
        ("a filter", has_tasks && args.filters.filter() != Default::default()),
        ("-a", is_whole && !args.paired.is_empty()),
        ("-m", has_agents && args.paired.is_empty() && !args.model.is_empty()),
        ("-k", is_whole && args.attempts.is_some()),
        ("--seed", is_whole && args.seed.is_some()),
        ("--until-decided", is_whole && args.until_decided && !lock.settings.until_decided),
        ("--max-tokens", is_whole && budgets.max_tokens.is_some()),
        ("--max-cost", is_whole && budgets.max_cost.is_some()),
        ("--max-calls", is_whole && budgets.max_calls.is_some()),
        ("--max-time", is_whole && budgets.max_time.is_some()),
        ("--score-range", is_whole && judging.score_range.is_some()),
        ("--judge-model", is_whole && judging.judge_model.is_some()),
        ("--allow-change", is_whole && !judging.allow_change.is_empty()),
        ("--allow-env", is_whole && is_new(&args.sandbox.allow_env, &lock.settings.allow_env)),
        ("--allow-host", is_whole && is_new(&args.sandbox.allow_host, &lock.settings.allow_hosts)),
    ];
    if let Some((flag, _)) = changes.iter().find(|it| it.1) {
        return Err(Error::new(format!("{flag} would change what --locked fixes"))
            .hint("leave one of the two out"));
    }
    let locked = Settings { mounts: lock.find_mounts(&given.mounts)?, ..lock.settings.clone() };
    // An alias can only say where a locked image is, since the image is held to its digest.
    let mut image_aliases = given.image_aliases.clone();
    image_aliases
        .extend(locked.image_aliases.clone().into_iter().chain(args.sandbox.image_alias.clone()));
    let (base_url, agent_origins) =
        (given.base_url.clone().or(locked.base_url.clone()), locked.agent_origins.clone());
    let rest = budgets.over(if is_whole { locked } else { given });
    Ok(Settings { image_aliases, base_url, agent_origins, ..rest })
}
