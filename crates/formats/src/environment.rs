//! The `[environment]` table, and the image that goes with it.

use trialrun_core::{Environment, Limits, Network, Recipe, Result};

use crate::document::Value;
use crate::pack::Part;
use crate::task::Reader;

const NO_ALLOWLIST: &str = "set network_mode to \"public\" or \"no-network\"";

/// Key, what it asks for, and the way round it.
const UNSUPPORTED: [(&str, &str, &str); 3] = [
    ("gpus", "GPUs are", "remove the key if the task can run on a CPU"),
    ("tpu", "TPUs are", "remove the key if the task can run on a CPU"),
    ("healthcheck", "health checks are", "remove it; nothing runs before the agent starts"),
];

impl Reader<'_> {
    /// After an error the value is only good for finding further errors.
    pub fn agent_environment(&self) -> Environment {
        let table = self.root.get("environment");
        let mut environment = settings(&table);
        check_phase_network(&self.root.get("agent"), &environment.network);
        let image = self.refuse_compose(Part::Environment);
        let image = image.and_then(|()| self.agent_image(&table, &environment.workdir));
        if let Some(image) = self.report.ok(image) {
            environment.image = image;
        }
        environment
    }

    pub fn refuse_compose(&self, part: Part) -> Result<()> {
        let path = format!("{}/docker-compose.yaml", part.path());
        if self.folder.has(&path)? {
            let error = self.folder.error(path, "compose files are not supported yet");
            return Err(error.hint("describe one container, in a Dockerfile"));
        }
        Ok(())
    }
}

/// All of an environment table but its image, which is left unnamed.
pub fn settings(table: &Value) -> Environment {
    for (key, feature, hint) in UNSUPPORTED {
        let value = table.get(key);
        if value.asks_for_something() {
            value.refuse(feature, hint);
        }
    }
    let os = table.get("os");
    if os.choice(&[("linux", false), ("windows", true)]) == Some(true) {
        os.refuse("Windows tasks are", "port the task to Linux");
    }
    let workdir = table.get("workdir");
    Environment {
        build_timeout_sec: table.get("build_timeout_sec").seconds().unwrap_or(600.0),
        workdir: workdir.string().and_then(|path| {
            workdir.expect(path.starts_with('/').then(|| path.into()), "absolute", "\"/app\"")
        }),
        env: table.get("env").env(),
        network: network(table),
        limits: Limits {
            cpus: table.get("cpus").number("a number above 0", "2", |cpus| cpus > 0.0),
            memory_mb: megabytes(table, "memory"),
            storage_mb: megabytes(table, "storage"),
            processes: None,
        },
        ..Environment::on(Recipe::named(""))
    }
}

fn network_mode(table: &Value) -> Option<Network> {
    let (mode, hosts) = (table.get("network_mode"), table.get("allowed_hosts"));
    let chosen = mode.choice(&[
        ("public", Some(Network::Public)),
        ("no-network", Some(Network::None)),
        ("allowlist", None),
    ]);
    if chosen == Some(None) {
        mode.refuse("an allowlist is", NO_ALLOWLIST);
    } else if hosts.asks_for_something() {
        hosts.refuse("an allowlist is", &format!("remove the key, and {NO_ALLOWLIST}"));
    }
    chosen.flatten()
}

fn network(table: &Value) -> Network {
    let flag = table.get("allow_internet");
    let legacy = flag.boolean().map(|open| if open { Network::Public } else { Network::None });
    let network = network_mode(table).or(legacy.clone()).unwrap_or(Network::Public);
    if legacy.is_some_and(|legacy| legacy != network) {
        flag.warn(format!("`{}` is overruled by `network_mode`", flag.name), "remove one of them");
    }
    network
}

/// `phase` is the `[agent]` or the `[verifier]` table.
pub fn check_phase_network(phase: &Value, baseline: &Network) {
    if network_mode(phase).is_some_and(|network| network != *baseline) {
        phase.get("network_mode").refuse(
            "a network that differs from the environment's is",
            "set network_mode under [environment], or for a separate judge under \
             [verifier.environment]",
        );
    }
}

/// The key `NAME_mb`, or the older `NAME` with its unit.
fn megabytes(table: &Value, name: &str) -> Option<u64> {
    let (modern, legacy) = (table.get(&format!("{name}_mb")), table.get(name));
    let declared = modern.count().map(u64::from);
    if legacy.exists() && !legacy.is_string() {
        let message = format!("`{}` has no unit, so it has no effect", legacy.name);
        legacy.warn(message, format!("use `{name}_mb`"));
        return declared;
    }
    let sized = legacy.string().and_then(|text| {
        legacy.expect(parse_size(text), "a size of 1M or more that ends in G, M or K", "\"2G\"")
    });
    if declared.zip(sized).is_some_and(|(declared, sized)| declared != sized) {
        let message = format!("`{}` and `{}` disagree", legacy.name, modern.name);
        legacy.error(message, format!("keep only `{name}_mb`"));
    }
    declared.or(sized)
}

fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_uppercase();
    let (number, scale) = [('G', 1024.0), ('M', 1.0), ('K', 1.0 / 1024.0)]
        .into_iter()
        .find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, scale)))?;
    let megabytes = number.trim().parse::<f64>().ok()? * scale;
    (1.0..=1e9).contains(&megabytes).then_some(megabytes as u64)
}
