//! What a run may ask of a worker. Whoever can write to the bucket wrote the run.

use trialrun_core::{Error, Result, Settings};

use super::send::PROVIDER;

/// `own` holds the leave that the worker's owner gave.
pub fn check(asked: &Settings, own: &Settings) -> Result<()> {
    let lists = [
        ("--allow-env", &asked.allow_env, &own.allow_env),
        ("--allow-host", &asked.allow_hosts, &own.allow_hosts),
    ];
    for (flag, asked, own) in lists {
        if let Some(lacking) = asked.iter().find(|it| !own.contains(it)) {
            return Err(Error::new(format!(
                "the run has {flag} {lacking}, and the worker has not"
            ))
            .hint("start the workers with it too"));
        }
    }
    if let Some(url) = asked.base_url.as_ref().filter(|it| Some(*it) != own.base_url.as_ref()) {
        return Err(Error::new(format!("the run has --base-url {url}, and the worker has not"))
            .hint("a worker's keys go only where it is told itself; start the workers with it"));
    }
    let is_native = asked.sandbox.as_deref() == Some(PROVIDER);
    match is_native && asked.mounts.is_empty() && asked.replay_of.is_none() {
        true => Ok(()),
        false => Err(Error::new("the run asks for a mount, a replay or another sandbox")),
    }
}

#[cfg(test)]
mod tests {
    use trialrun_core::{Digest, Mount};

    use super::*;

    #[test]
    fn a_run_gets_only_the_leave_that_the_worker_gave() {
        let plain = Settings { sandbox: Some(PROVIDER.into()), ..Settings::default() };
        let asking = [
            Settings { allow_env: vec!["HOME".into()], ..plain.clone() },
            Settings { allow_hosts: vec!["10.0.0.0/8".into()], ..plain.clone() },
            Settings { base_url: Some("http://elsewhere.test".into()), ..plain.clone() },
        ];
        for asked in &asking {
            assert!(check(asked, &plain).is_err());
            assert_eq!((check(asked, asked), check(&plain, asked)), (Ok(()), Ok(())));
        }
        let mount = Mount { source: "/etc".into(), at: "/x".into(), fingerprint: Digest::of(b"") };
        let never = [
            Settings { mounts: vec![mount], ..plain.clone() },
            Settings { sandbox: Some("process".into()), ..plain.clone() },
            Settings { replay_of: Some("other".into()), ..plain },
        ];
        assert!(never.iter().all(|it| check(it, it).is_err()));
    }
}
