//! The `[environment]` table, and the image that goes with it.

use trialrun_core::{Environment, Health, Limits, Network, Recipe, Result};

use crate::document::Value;
use crate::pack::Part;
use crate::task::Reader;
use crate::{keys, network};

/// Where an agent or a judge works.
#[derive(Clone)]
pub struct Place {
    pub environment: Environment,
    /// Its compose file gives it no way out, whatever a phase asks for.
    pub is_sealed: bool,
}

impl Place {
    /// That of the `[agent]` or the `[verifier]` table, if it differs from the environment's.
    pub fn network_in(&self, phase: &Value) -> Option<Network> {
        network::declared(phase).filter(|it| !self.is_sealed && *it != self.environment.network)
    }
}

impl Reader<'_> {
    /// What the files of `part` define, with the settings of `table`. After an error the value is
    /// only good for finding further errors.
    pub fn place(&self, part: Part, table: &Value) -> Place {
        let mut environment = settings(table);
        environment.limits.processes = self.root.get("trialrun").get("max_processes").count();
        if self.has_compose(part) {
            if let Some(place) = self.report.ok(self.compose(part, &environment)).flatten() {
                return place;
            }
        } else if let Some(image) = self.report.ok(self.image(part, &environment.workdir)) {
            environment.image = image;
        }
        Place { environment, is_sealed: false }
    }

    /// That of `main`, where no compose file says otherwise.
    pub fn image(&self, part: Part, workdir: &Option<String>) -> Result<Recipe> {
        match (part, self.prebuilt_image(part)) {
            (Part::Environment, _) => self.agent_image(&self.root.get("environment"), workdir),
            (_, Some(name)) => Ok(self.prebuilt(name, part)),
            (_, None) => self.dockerfile(part),
        }
    }

    pub fn prebuilt_image(&self, part: Part) -> Option<&str> {
        let parent = if part == Part::Tests { &self.root.get("verifier") } else { &self.root };
        parent.get("environment").get("docker_image").string().map(str::trim)
    }

    pub fn our_image(&self, part: Part) -> Option<&str> {
        let image = self.root.get("trialrun").get("image").string();
        image.filter(|_| part == Part::Environment).map(str::trim)
    }
}

/// All of an environment table but its image, which is left unnamed.
fn settings(table: &Value) -> Environment {
    for (key, feature) in [("gpus", "GPUs are"), ("tpu", "TPUs are")] {
        let value = table.get(key);
        if value.asks_for_something() {
            value.refuse(feature, "remove the key if the task can run on a CPU");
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
        network: network::baseline(table),
        ready: health(&table.get("healthcheck")),
        limits: Limits {
            cpus: table.get("cpus").number("a number above 0", "2", |cpus| cpus > 0.0),
            memory_mb: megabytes(table, "memory"),
            storage_mb: megabytes(table, "storage"),
            processes: None,
        },
        ..Environment::on(Recipe::named(""))
    }
}

pub fn health(table: &Value) -> Option<Health> {
    let times = ["interval_sec", "start_period_sec", "start_interval_sec"];
    keys::check_table(table, &[&["command", "timeout_sec", "retries"], &times[..]].concat());
    let [interval, start_period, _] = times.map(|key| {
        let allowed = |it| (0.0..=1e9).contains(&it);
        table.get(key).number("a number of seconds from 0 to 1e9", "5", allowed)
    });
    let is_count = |it: f64| it.fract() == 0.0 && (0.0..=1e9).contains(&it);
    let retries = table.get("retries").number("a whole number from 0 to 1e9", "3", is_count);
    Some(Health {
        interval_sec: interval.unwrap_or(5.0),
        timeout_sec: table.get("timeout_sec").seconds().unwrap_or(30.0),
        start_period_sec: start_period.unwrap_or(0.0),
        retries: retries.map_or(3, |it| it.max(1.0) as u32),
        argv: ["bash", "-c", table.required("command").string()?].map(String::from).into(),
    })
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
