//! The `[verifier]` table, and what `[trialrun]` adds to it.

use globset::Glob;
use trialrun_core::{
    Digest, Direction, Environment, Judge, Method, Metric, Range, Recipe, Result, Scoring, Separate,
};

use crate::document::{Value, suggestion};
use crate::environment::{check_phase_network, settings};
use crate::pack::{Contents, Part};
use crate::task::Reader;
use crate::{checks, keys};

const DEFAULT_TIMEOUT_SEC: f64 = 600.0;
const DEFAULT_SUBMISSION_MB: u32 = 512;

impl Reader<'_> {
    pub fn judge(&self, agents: &Environment) -> Option<Judge> {
        let (verifier, ours) = (self.root.get("verifier"), self.root.get("trialrun"));
        let collect = verifier.get("collect");
        if collect.asks_for_something() {
            collect.refuse("collect hooks are", "run the command at the start of tests/test.sh");
        }
        let method = checks::method(&ours.get("checks"));
        let mut separate = self.is_separate().then(|| self.separate(agents));
        let network = separate.as_ref().map_or(&agents.network, |it| &it.environment.network);
        check_phase_network(&verifier, network);
        let allow_change = ours.get("allow_change").strings();
        let mut judge = Judge {
            files: None,
            timeout_sec: verifier.get("timeout_sec").seconds().unwrap_or(DEFAULT_TIMEOUT_SEC),
            user: verifier.get("user").user(),
            env: verifier.get("env").env(),
            network: None,
            separate: None,
            scoring: scoring(&ours, &method),
            allow_change: (allow_change.iter())
                .filter_map(|(pattern, value)| absolute_glob(pattern, value, agents))
                .collect(),
            method,
        };
        let own_image = match separate {
            Some(_) => self.report.ok(self.judge_image())?,
            None => None,
        };
        match (&mut separate, own_image) {
            (Some(separate), Some(image)) => separate.environment.image = image,
            _ => judge.files = self.report.ok(self.tests(&judge.method))?,
        }
        Some(Judge { separate, ..judge })
    }

    fn tests(&self, method: &Method) -> Result<Option<Digest>> {
        let files = Contents::of(self.folder, Part::Tests, &[&self.harborignore], self.report)?;
        if *method == Method::Script && !files.has_file("test.sh") {
            let hint = match self.folder.has("tests/test.sh")? {
                true => "it must be a file that .harborignore does not match",
                false => {
                    "add a script that writes a score to /logs/verifier/reward.txt, or declare \
                     [[trialrun.checks]] in task.toml"
                }
            };
            return Err(self.folder.missing("tests/test.sh", hint));
        }
        (!files.is_empty()).then(|| files.pack(self.blobs)).transpose()
    }

    fn is_separate(&self) -> bool {
        let verifier = self.root.get("verifier");
        let mode = verifier.get("environment_mode");
        let tables = [verifier.get("environment"), self.root.get("trialrun").get("submission")];
        let implied_by = tables.iter().find(|table| table.exists());
        let declared = mode.choice(&[("shared", false), ("separate", true)]);
        if let (Some(false), Some(table)) = (declared, implied_by) {
            let message =
                format!("the judge is \"shared\", but [{}] needs a separate one", table.name);
            mode.error(message, "remove this key or that table");
        }
        declared.unwrap_or(implied_by.is_some())
    }

    /// A separate judge's own image, which must hold its tests.
    fn judge_image(&self) -> Result<Option<Recipe>> {
        if let Some(name) =
            self.root.get("verifier").get("environment").get("docker_image").string()
        {
            return Ok(Some(Recipe::named(name.trim())));
        }
        self.refuse_compose(Part::Tests)?;
        self.has("tests/Dockerfile").then(|| self.dockerfile(Part::Tests)).transpose()
    }

    /// A separate judge on the agent's image.
    fn separate(&self, agents: &Environment) -> Separate {
        let table = self.root.get("verifier").get("environment");
        let environment = match table.exists() {
            true => Environment { image: agents.image.clone(), ..settings(&table) },
            false => agents.clone(),
        };
        let submission = self.root.get("trialrun").get("submission");
        submission.allow_only(&["include", "exclude", "max_mb"]);
        let max_mb = submission.get("max_mb").count().unwrap_or(DEFAULT_SUBMISSION_MB);
        let mut separate = Separate {
            environment,
            include: Vec::new(),
            exclude: Vec::new(),
            max_bytes: u64::from(max_mb) << 20,
        };
        let (artifacts, include) = (self.root.get("artifacts"), submission.get("include"));
        for artifact in artifacts.items("[\"/app/out.txt\"]") {
            add_artifact(&mut separate, &artifact, agents);
        }
        for (pattern, value) in include.strings() {
            separate.include.extend(absolute_glob(pattern, &value, agents));
        }
        for (pattern, value) in submission.get("exclude").strings() {
            separate.exclude.extend(match pattern.starts_with("./") {
                true => absolute_glob(pattern, &value, agents),
                false => glob(pattern.trim_end_matches('/').into(), &value),
            });
        }
        if submission.exists() && !include.asks_for_something() && !artifacts.asks_for_something() {
            submission.error(
                "[trialrun.submission] names no files, so the judge would see none",
                "add include = [\"/app\"], or whichever paths the judge needs",
            );
        }
        if !separate.include.iter().any(|path| path == "/logs/artifacts") {
            separate.include.push("/logs/artifacts".into());
        }
        separate
    }
}

fn add_artifact(separate: &mut Separate, artifact: &Value, agents: &Environment) -> Option<()> {
    if !artifact.is_table() {
        let source = globset::escape(artifact.string()?);
        separate.include.push(absolute_glob(&source, artifact, agents)?);
        return Some(());
    }
    keys::check_artifact(artifact);
    let (source, service) = (artifact.get("source"), artifact.get("service"));
    if service.string().is_some_and(|name| name != "main") {
        service.refuse("files of another container are", "remove this artifact");
    }
    if !source.exists() {
        artifact.error("this artifact has no `source`", "write { source = \"/app/out\" }");
    }
    let source = absolute_glob(&globset::escape(source.string()?), &source, agents)?;
    // These are tar's patterns: within this artifact only, and at any depth unless anchored.
    for (pattern, value) in artifact.get("exclude").strings() {
        let (folder, pattern) = (source.trim_end_matches('/'), pattern.trim_end_matches('/'));
        let pattern = match pattern.strip_prefix("./") {
            Some(anchored) => format!("{folder}/{anchored}"),
            None if pattern.starts_with('/') => pattern.into(),
            None => format!("{folder}/**/{pattern}"),
        };
        separate.exclude.extend(glob(pattern, &value));
    }
    separate.include.push(source);
    Some(())
}

fn glob(pattern: String, value: &Value) -> Option<String> {
    if let Err(error) = Glob::new(&pattern) {
        value.error(
            format!("`{}`: {error}", value.name),
            "use *, **, ?, [abc] and {a,b}, and a backslash to take one of them literally",
        );
        return None;
    }
    Some(pattern)
}

/// A relative pattern starts at the declared working directory.
fn absolute_glob(pattern: &str, value: &Value, agents: &Environment) -> Option<String> {
    let start = match &agents.workdir {
        _ if pattern.starts_with('/') || pattern.starts_with("**") => String::new(),
        Some(workdir) => globset::escape(workdir),
        None => {
            let message = format!("`{}`: {pattern} is not an absolute path", value.name);
            value.error(message, "start it with /, or set workdir under [environment]");
            return None;
        }
    };
    let parts: Vec<_> =
        start.split('/').chain(pattern.split('/')).filter(|it| !matches!(*it, "" | ".")).collect();
    if parts.contains(&"..") {
        value.error(format!("`{}`: {pattern} holds `..`", value.name), "write the path without it");
        return None;
    }
    glob(format!("/{}", parts.join("/")), value)
}

fn scoring(ours: &Value, method: &Method) -> Scoring {
    let check_exists = |name: &str, value: &Value| {
        let Method::Criteria(criteria) = method else { return };
        let known = criteria.iter().map(|it| it.name.as_str()).chain(["reward"]);
        if !known.clone().any(|it| it == name) {
            value.error(format!("no check is named `{name}`"), suggestion(name, known));
        }
    };
    let primary = ours.get("primary");
    Scoring {
        primary: primary.string().inspect(|name| check_exists(name, &primary)).map(String::from),
        metrics: (ours.get("metrics").entries().iter())
            .inspect(|(name, table)| check_exists(name, table))
            .map(|(name, table)| (name.to_string(), metric(table)))
            .collect(),
    }
}

fn metric(table: &Value) -> Metric {
    table.allow_only(&["range", "direction", "gate"]);
    let directions = [("maximize", Direction::Maximize), ("minimize", Direction::Minimize)];
    let metric = Metric {
        range: range(&table.get("range")),
        direction: table.get("direction").choice(&directions).unwrap_or_default(),
        gate: table.get("gate").finite(),
    };
    if let (Some(Range(low, high)), Some(gate)) = (metric.range, metric.gate)
        && !(low..=high).contains(&gate)
    {
        let message = format!("the gate {gate} lies outside the range {low}..{high}");
        table.get("gate").error(message, "give the gate in the metric's own unit");
    }
    metric
}

fn range(value: &Value) -> Option<Range> {
    let ends: Option<Vec<f64>> = value.list("[0, 100]")?.iter().map(Value::finite).collect();
    let range = match ends?[..] {
        [low, high] => Range::new(low, high).ok(),
        _ => None,
    };
    value.expect(range, "two numbers, the lower first", "[0, 100]")
}
