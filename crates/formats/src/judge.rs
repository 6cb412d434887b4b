//! The `[verifier]` table, and what `[trialrun]` adds to it.

use trialrun_core::{
    Collect, Digest, Direction, Environment, Judge, MAIN, Method, Metric, Range, Result, Scoring,
    Separate,
};

use crate::checks;
use crate::document::{Value, suggestion};
use crate::environment::Place;
use crate::globs::{absolute_glob, glob};
use crate::pack::{Contents, Part};
use crate::task::Reader;

const DEFAULT_TIMEOUT_SEC: f64 = 600.0;
const DEFAULT_SUBMISSION_MB: u32 = 512;

impl Reader<'_> {
    pub fn judge(&self, agents: &Place, collect: &Collect) -> Option<Judge> {
        let (verifier, ours) = (self.root.get("verifier"), self.root.get("trialrun"));
        let method = checks::method(&ours.get("checks"));
        let has_own_image = self.is_separate() && self.judge_has_own_image();
        let place = self.is_separate().then(|| self.judges_place(agents, has_own_image));
        let allow_change = ours.get("allow_change").strings();
        Some(Judge {
            course: None,
            timeout_sec: verifier.get("timeout_sec").seconds().unwrap_or(DEFAULT_TIMEOUT_SEC),
            user: verifier.get("user").user(),
            env: verifier.get("env").env(),
            network: place.as_ref().unwrap_or(agents).network_in(&verifier),
            separate: place.map(|it| self.separate(it.environment, &agents.environment, collect)),
            scoring: scoring(&ours, &method),
            allow_change: (allow_change.iter())
                .filter_map(|(pattern, value)| absolute_glob(pattern, value, &agents.environment))
                .collect(),
            files: if has_own_image { None } else { self.report.ok(self.tests(&method))? },
            method,
        })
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

    pub fn is_separate(&self) -> bool {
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

    /// Such an image must hold the tests.
    fn judge_has_own_image(&self) -> bool {
        self.prebuilt_image(Part::Tests).is_some()
            || self.has("tests/Dockerfile")
            || self.has_compose(Part::Tests)
    }

    /// Without an image of its own, it has the agent's image and sidecars, started anew.
    fn judges_place(&self, agents: &Place, has_own_image: bool) -> Place {
        let own = self.root.get("verifier").get("environment");
        let part = if has_own_image { Part::Tests } else { Part::Environment };
        if own.exists() {
            return self.place(part, &own);
        }
        let mut place = match has_own_image {
            true => self.place(part, &self.root.get("environment")),
            false => agents.clone(),
        };
        // Harbor runs that check only before the agent.
        place.environment.ready = None;
        place
    }

    fn separate(
        &self,
        environment: Environment,
        agents: &Environment,
        collect: &Collect,
    ) -> Separate {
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
        for artifact in collect.artifacts.iter().filter(|it| it.service == MAIN) {
            separate.include.push(artifact.include.clone());
            separate.exclude.extend_from_slice(&artifact.exclude);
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
