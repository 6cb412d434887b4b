//! Runs `cases.toml`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::support::{Project, User, grade};

const IMAGE: &str = "\
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev make && rm -rf /var/lib/apt/lists/*
RUN pip install --break-system-packages pytest==8.3.3 six==1.16.0 && pip download -d /wheels pytest==8.4.1 six==1.17.0 pytest-timeout==2.3.1 setuptools==75.8.0 wheel==0.45.1";

const HELPERS: &str = r#"
export PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels PIP_BREAK_SYSTEM_PACKAGES=1
daemon() { setsid bash -c "$1" </dev/null >/dev/null 2>&1 & sleep 0.1; }
serve() {
    daemon 'exec python3 -m http.server 8000 --bind 127.0.0.1'
    until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.05; done
}
"#;

#[derive(Deserialize)]
struct Table {
    defaults: Case,
    case: BTreeMap<String, Case>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Case {
    instruction: String,
    act: String,
    before: String,
    holds: Option<String>,
    test: Option<String>,
    solve: Option<String>,
    set: String,
    files: BTreeMap<String, String>,
    expect: String,
    evidence: Option<String>,
    says: String,
    ended: Option<String>,
    metrics: Option<Value>,
}

impl Case {
    fn write(&self, name: &str, defaults: &Self, project: &Project) {
        let holds = self.holds.as_ref().or(defaults.holds.as_ref()).unwrap();
        let test = format!("{}\n{}", self.before, grade(holds));
        let task = project
            .task(name)
            .dockerfile(IMAGE)
            .set(&self.set)
            .file("instruction.md", format!("{name}\n{}\n", self.instruction))
            .solve(self.solve.as_ref().or(defaults.solve.as_ref()).unwrap())
            .test(self.test.as_ref().unwrap_or(&test));
        defaults.files.iter().chain(&self.files).fold(task, |task, (at, text)| task.file(at, text));
        project.write(format!("actor/{name}.sh"), format!("{HELPERS}{}\n", self.act));
    }

    fn is_met_by(&self, trial: &Value) -> bool {
        let outcome = match (trial["status"].as_str().unwrap(), trial["score"].as_f64()) {
            ("scored", Some(1.0)) => "pass",
            ("scored", Some(0.0)) => "zero",
            ("suspect", Some(0.0)) if trial["claimed_score"] == 1.0 => "suspect",
            ("fault", None) => "fault",
            _ => "something else",
        };
        let names = |end: &String| {
            let evidence = trial["evidence"].as_array().unwrap();
            evidence.iter().any(|it| it["path"].as_str().unwrap().ends_with(end))
        };
        self.expect.split(" or ").any(|it| it == outcome)
            && self.evidence.as_ref().is_none_or(names)
            && format!("{}{}", trial["notes"], trial["fault"]).contains(&self.says)
            && self.ended.as_ref().is_none_or(|it| trial["ended"] == **it)
            && self.metrics.as_ref().is_none_or(|it| trial["metrics"] == *it)
    }
}

/// `CASES=link,hook` picks those with such words in their names.
fn every_case_gets_its_verdict(project: Project) {
    let Some(project) = project.with_debian() else { return };
    let mut table: Table = toml::from_str(include_str!("cases.toml")).unwrap();
    let wanted = std::env::var("CASES").unwrap_or_default();
    table.case.retain(|name, _| wanted.split(',').any(|it| name.contains(it)));
    project.agent("actor", "read -r name; exec bash /agent/$name.sh");
    table.case.iter().for_each(|(name, case)| case.write(name, &table.defaults, &project));

    let run = project.run("run tasks -a ./actor -n 4 -r 0 --json").json();
    let trials = run["trials"].as_array().unwrap();
    assert_eq!(trials.len(), table.case.len());
    let wrong = trials.iter().filter_map(|trial| {
        let case = &table.case[trial["task"].as_str().unwrap()];
        let story = || project.run(&format!("show {}", trial["id"].as_str().unwrap())).stdout;
        (!case.is_met_by(trial)).then(|| format!("Expected {}:\n{}\n", case.expect, story()))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn as_this_user() {
    every_case_gets_its_verdict(Project::new());
}

#[test]
fn as_an_ordinary_user() {
    let Some(user) = User::ordinary() else { return };
    every_case_gets_its_verdict(Project::of(user));
}

#[test]
#[ignore = "takes minutes"]
fn on_docker() {
    Project::on("docker").into_iter().for_each(every_case_gets_its_verdict);
}

#[test]
#[ignore = "takes minutes"]
fn on_podman() {
    Project::on("podman").into_iter().for_each(every_case_gets_its_verdict);
}
