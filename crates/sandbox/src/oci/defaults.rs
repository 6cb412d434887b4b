//! What an image's config says of how it runs.

use serde::{Deserialize, Serialize};
use trialrun_core::{Digest, Health};

use crate::Image;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Defaults {
    pub env: Option<Vec<String>>,
    pub working_dir: Option<String>,
    pub user: Option<String>,
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shell: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub healthcheck: Option<Healthcheck>,
    #[serde(skip_serializing)]
    pub on_build: Option<Vec<String>>,
}

/// Times are in nanoseconds, and 0 stands for the default.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Healthcheck {
    test: Option<Vec<String>>,
    interval: u64,
    timeout: u64,
    start_period: u64,
    retries: u32,
}

impl Defaults {
    pub fn of(image: Image) -> Self {
        let nanoseconds = |seconds: f64| (seconds * 1e9).round() as u64;
        let healthcheck = image.health.map(|it| Healthcheck {
            test: Some(["CMD".into()].into_iter().chain(it.argv).collect()),
            interval: nanoseconds(it.interval_sec),
            timeout: nanoseconds(it.timeout_sec),
            start_period: nanoseconds(it.start_period_sec),
            retries: it.retries,
        });
        let if_any = |list: Vec<String>| Some(list).filter(|it| !it.is_empty());
        Self {
            env: Some(image.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            working_dir: Some(image.workdir),
            user: image.user,
            entrypoint: if_any(image.entrypoint),
            cmd: if_any(image.command),
            shell: if_any(image.shell),
            healthcheck,
            on_build: None,
        }
    }

    pub fn image(self, layers: Vec<Digest>) -> Image {
        let mut image = Image {
            user: self.user.filter(|it| !it.is_empty()),
            // `--entrypoint ""` leaves one empty word, which means none.
            entrypoint: self.entrypoint.filter(|it| *it != [""]).unwrap_or_default(),
            command: self.cmd.unwrap_or_default(),
            shell: self.shell.unwrap_or_default(),
            has_triggers: self.on_build.is_some_and(|it| !it.is_empty()),
            ..Image::bare(layers)
        };
        let pairs = self.env.iter().flatten().filter_map(|it| it.split_once('='));
        image.env.extend(pairs.map(|(name, value)| (name.into(), value.into())));
        image.workdir = self.working_dir.filter(|it| it.starts_with('/')).unwrap_or(image.workdir);
        image.health = self.healthcheck.and_then(|it| it.health(&image));
        image
    }
}

impl Healthcheck {
    fn health(self, image: &Image) -> Option<Health> {
        let argv = match self.test?.split_first()? {
            (kind, argv @ [_, ..]) if kind == "CMD" => argv.to_vec(),
            (kind, text @ [_, ..]) if kind == "CMD-SHELL" => image.through_shell(&text.join(" ")),
            _ => return None,
        };
        let seconds = [self.interval, self.timeout, self.start_period].map(|it| it as f64 / 1e9);
        Some(Health::of_image(argv, seconds, self.retries))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_config_is_read_with_dockers_defaults_and_written_back() {
        let read = |config| serde_json::from_value::<Defaults>(config).unwrap().image(Vec::new());
        let image = read(json!({
            "Entrypoint": ["start"], "Cmd": ["db"], "Shell": ["bash", "-c"], "OnBuild": null,
            "Healthcheck": {"Test": ["CMD-SHELL", "ready"], "Interval": 1_500_000_000},
        }));
        let health = json!({
            "argv": ["bash", "-c", "ready"], "interval_sec": 1.5, "timeout_sec": 30.0,
            "start_period_sec": 0.0, "retries": 3,
        });
        assert_eq!(
            json!([image.entrypoint, image.command, image.health]),
            json!([["start"], ["db"], health])
        );
        assert_eq!(read(json!(Defaults::of(image.clone()))), image);
        assert_eq!(read(json!({"Healthcheck": {"Test": ["NONE"]}})).health, None);
    }
}
