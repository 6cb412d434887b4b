//! Which of Compose's keys are read, which have no effect here, and which are refused.

use super::node::Node;
use crate::text::nearest;

#[rustfmt::skip]
const READ: &[&str] = &[
    "image", "build", "command", "entrypoint", "environment", "env_file", "user", "working_dir",
    "hostname", "container_name", "links", "networks", "network_mode", "depends_on", "healthcheck",
    "volumes", "profiles", "cpus", "mem_limit", "pids_limit", "deploy", "scale", "cap_add",
    "tty", "stdin_open",
];

#[rustfmt::skip]
const WITHOUT_EFFECT: &[&str] = &[
    "ports", "expose", "restart", "logging", "labels", "label_file", "annotations",
    "init", "attach", "develop", "platform", "pull_policy", "stop_signal",
    "stop_grace_period", "shm_size", "tmpfs", "ulimits", "domainname", "cpu_shares",
    "mem_reservation", "memswap_limit", "mem_swappiness", "oom_score_adj",
];

/// The agent must not have more than its author meant, but a sidecar may.
const HARDENING: &[&str] = &["read_only", "cap_drop", "security_opt"];

#[rustfmt::skip]
const DOCKERS_CAPABILITIES: &[&str] = &[
    "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD",
    "NET_BIND_SERVICE", "NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
];

const NO_MORE_RIGHTS: &str = "remove it; a service gets no more than Docker's default rights";

/// Keys, and the way round them.
const REFUSED: &[(&[&str], &str)] = &[
    (&["privileged", "sysctls", "userns_mode", "use_api_socket", "runtime"], NO_MORE_RIGHTS),
    (&["devices", "device_cgroup_rules", "gpus"], "remove it; no service gets the host's devices"),
    (&["pid", "ipc", "uts", "cgroup", "cgroup_parent"], "remove it; each service has its own"),
    (&["extends", "include"], "write it all in this file, sharing keys through YAML anchors"),
    (&["secrets", "configs"], "mount the file under `volumes`, like ./key.txt:/run/secrets/key"),
    (&["volumes_from"], "give both services the same named volume"),
    (&["extra_hosts", "external_links", "dns", "dns_search", "dns_opt"], BY_NAME),
    (&["ipv4_address", "ipv6_address", "mac_address"], BY_NAME),
    (&["external", "driver_opts"], "remove it; all that a trial uses is made for that trial"),
    (&["post_start", "pre_stop"], "move it to the entrypoint, or to [[verifier.collect]]"),
    (&["group_add"], "add the user to the group in the Dockerfile"),
];

pub const BY_NAME: &str = "remove it, and reach each service by its name or an alias";

pub fn check_service(service: &Node, is_main: bool) {
    allow(service, &[READ, WITHOUT_EFFECT, HARDENING].concat());
    for node in HARDENING.iter().map(|key| service.get(key)) {
        if is_main && node.asks_for_something() {
            node.error(
                "this cannot be enforced",
                "remove it, and set `user` to restrict the agent",
            );
        }
    }
    let refuse_unless = |key, allowed: &dyn Fn(&str) -> bool| {
        for item in service.get(key).items() {
            if let Some(text) = item.text().filter(|it| !allowed(it)) {
                item.error(format!("{text} is not supported"), NO_MORE_RIGHTS);
            }
        }
    };
    refuse_unless("security_opt", &|it| it.starts_with("no-new-privileges"));
    refuse_unless("cap_add", &|it| {
        DOCKERS_CAPABILITIES.contains(&it.to_uppercase().trim_start_matches("CAP_"))
    });
    let deploy = service.get("deploy");
    allow(&deploy, &["resources", "replicas", "restart_policy", "labels"]);
    allow(&deploy.get("resources"), &["limits", "reservations"]);
    allow(&deploy.get("resources").get("limits"), &["cpus", "memory", "pids"]);
    allow(&deploy.get("resources").get("reservations"), &["cpus", "memory"]);
    for count in [service.get("scale"), deploy.get("replicas")] {
        if count.text().is_some_and(|it| it != "1") {
            count.error("a service runs exactly once", "write each copy as a service of its own");
        }
    }
}

/// Reports every other key that asks for something, but for extensions.
pub fn allow(map: &Node, known: &[&str]) {
    for (key, node) in map.entries() {
        if known.contains(&key) || key.starts_with("x-") {
            continue;
        }
        match REFUSED.iter().find(|(keys, _)| keys.contains(&key)) {
            Some(_) if !node.asks_for_something() => {}
            Some((_, hint)) => node.error("this is not supported", hint),
            None => node.error(
                "this key is unknown or not supported",
                nearest(key, known.iter().copied()).map_or_else(
                    || "check its indentation, or remove it".into(),
                    |near| format!("did you mean `{near}`?"),
                ),
            ),
        }
    }
}

pub fn required<'a>(map: &Node<'a>, key: &str) -> Option<Node<'a>> {
    let node = map.get(key);
    if !node.exists() {
        map.error(format!("`{key}` is missing"), "add it");
    }
    node.exists().then_some(node)
}

/// Such a name is safe in a path and in /etc/hosts.
pub fn name(name: &str, node: &Node) -> Option<String> {
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it));
    let begins_well = name.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '_');
    if !(is_plain && begins_well && name.len() <= 253) {
        node.error(format!("`{name}` cannot be a name"), "use letters, digits and `_.-`");
        return None;
    }
    Some(name.into())
}
