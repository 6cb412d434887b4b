//! In what two versions of a task differ, as far as an agent can tell.

use trialrun_core::{Digest, Task};

/// It names parts and quotes nothing, as the tasks may be held out.
pub fn changed_parts(old: &Task, new: &Task) -> Vec<&'static str> {
    let changed = std::iter::zip(parts(old), parts(new)).filter(|(old, new)| old != new);
    let mut names: Vec<_> = changed.map(|it| it.0.0).collect();
    if names.is_empty() && old.digest() != new.digest() {
        names.push("environment");
    }
    names
}

fn parts(task: &Task) -> [(&'static str, Digest); 9] {
    let own = &task.environment;
    let sidecars =
        Vec::from_iter(own.sidecars.iter().map(|it| (&it.name, it.environment.digest())));
    [
        ("instruction", Digest::of_value(&task.instruction)),
        ("image", own.image.digest()),
        ("limits", Digest::of_value(&(own.limits, task.agent_timeout_sec))),
        ("network", Digest::of_value(&(&own.network, &task.agent_network))),
        ("sidecars", Digest::of_value(&sidecars)),
        ("phases", Digest::of_value(&task.phases)),
        ("tools", Digest::of_value(&task.offer)),
        ("collected files", Digest::of_value(&task.collect)),
        (
            "environment",
            Digest::of_value(&(
                (&own.workdir, &own.env, &own.service, &own.ready),
                (&task.agent_user, task.services),
            )),
        ),
    ]
}
