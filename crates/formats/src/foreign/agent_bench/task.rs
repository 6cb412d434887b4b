//! One task's Markdown file.

use std::path::{Component, Path};

use serde_json::{Map, Value, json};
use trialrun_core::{
    Blobs, Criterion, Environment, Error, Judge, Limits, Method, Network, Operation, REVIEW,
    Recipe, Result, Rule, Step, Task,
};
use trialrun_plumbing::only_descends;

use super::markdown::{self, Field, Page, key};
use super::{SUITE_FILE, TASKS, child, is_named, name, parent, verifier};
use crate::folder::Folder;
use crate::foreign::waive_reference;
use crate::pack::chosen::Choice;
use crate::pack::{Contents, Part};
use crate::report::Report;
use crate::text::unreadable;

pub const WORKSPACE: &str = "/workspace";
/// The fixture's name in a build's context, and among the judge's files.
pub const FIXTURE: &str = "fixture/";
const ARTIFACTS: &str = "/artifacts";
const ANSWER: &str = "/workspace/answer.md";
const IMAGE: &str = "node:22-bookworm-slim";
const LOOSE_SUITE: &str = "legacy-imported";

/// Those that an agent is shown.
const BRIEF: [&str; 7] = [
    "Task",
    "Expected Outcome",
    "Why This Task",
    "Inputs",
    "Deliverable Format",
    "Success Checks",
    "Failure Modes",
];
const RUBRIC: [&str; 4] =
    ["Expected Outcome", "Deliverable Format", "Success Checks", "Failure Modes"];

/// Each with its values, the default first.
const LABELS: [(&str, &[&str]); 5] = [
    ("Resolution", &["atomic", "workflow", "campaign", "swarm"]),
    (
        "Interaction",
        &["artifact", "terminal", "browser", "tool-use", "computer-use", "multi-agent"],
    ),
    ("Evaluator", &["hybrid", "state", "artifact", "trace", "judge"]),
    ("Difficulty", &["medium", "low", "high"]),
    ("Reliability", &["medium", "low", "high"]),
];
const OTHER_METADATA: [&str; 6] = [
    "Tags",
    "Requires Isolation",
    "Requires Network",
    "Time Budget Ms",
    "Cost Budget Usd",
    "Default Trials",
];

struct Reader<'a> {
    page: Page<'a>,
    report: &'a Report,
}

pub fn read(path: &Path, blobs: &dyn Blobs, report: &Report) -> Result<Task> {
    let (text, folder) = (markdown::read(path)?, parent(path));
    let reader = Reader { page: Page::new(path, &text), report };
    let (page, sandbox) = (&reader.page, reader.page.within("Sandbox"));
    page.check_headings(&[&BRIEF[..], &["Sandbox", "Metadata"]].concat(), report);
    sandbox.allow_only(&["Fixture Dir", "Verify Command", "Provider", "Timeout Ms"], report);
    if page.within("Task").text().is_empty() {
        let error = Error::new("there is no `## Task` section, or it is empty");
        report.error(error.at(path.display(), Some(1)).hint("say there what the agent is to do"));
    }
    let (mut metadata, seconds) = reader.metadata();
    let (suite, suite_key) = match is_named(&folder, TASKS) {
        true => (parent(&folder), suite_key(&parent(&folder), &mut metadata)?),
        false => (folder, LOOSE_SUITE.into()),
    };
    let task_key = key_of(page, &path.file_stem().unwrap_or_default().to_string_lossy(), path)?;

    let (named, command) = (sandbox.field("Fixture Dir"), sandbox.field("Verify Command"));
    let fixture = named.as_ref().map(|it| fixture(&suite, it)).transpose()?;
    let files = fixture.as_ref().map(|it| {
        Contents::chosen(
            it,
            Part::Environment,
            ("".as_ref(), FIXTURE),
            &|_, _| Choice::Take,
            report,
        )
    });
    let files = files.transpose()?;
    let mut environment = reader.environment(path, [&suite_key, &task_key]);
    let bare = Environment { image: Recipe::named(&environment.image.from), ..environment.clone() };
    if let Some(files) = &files {
        environment.image.context = Some(files.pack(blobs)?);
        environment.image.steps.push(step(path, Operation::copy(FIXTURE, ".")));
    }
    let mut instruction = reader.instruction(&task_key);
    let limits = format!("Time limit: {seconds} s\nCost limit: {} USD\n", metadata["max_cost_usd"]);
    let judge = match (&command, &files) {
        (Some(command), Some(files)) => {
            instruction += &format!(
                "\n## Sandbox\nWorkspace: {WORKSPACE}\nVerify Command: {}\n{limits}",
                command.value
            );
            metadata.insert(REVIEW.into(), true.into());
            let timeout = reader.get("Sandbox", "Timeout Ms", Field::amount).unwrap_or(120_000.0);
            let scripts = fixture.as_ref().map_or(Ok(None), |it| it.text("package.json"));
            let tests = verifier::tests(command, scripts.ok().flatten(), files, report);
            verifier::judge(command.command()?, (files, &tests), timeout / 1000.0, bare, blobs)?
        }
        (Some(command), None) => {
            let error = command.error("`Verify Command` needs a `Fixture Dir` to run in");
            return Err(error.hint("name a folder of the suite, which may be empty"));
        }
        (None, _) => {
            if let Some(named) = &named {
                let warning = named.error("with no `Verify Command`, this task is review-only");
                report.warn(warning.hint("a model reads the agent's answer, and no other file"));
            }
            instruction += &format!(
                "\n## Answer\nWrite your whole answer to {ANSWER}, or reply with it if you have no tools.\n{limits}"
            );
            environment.env.insert("TRIALRUN_ANSWER".into(), ANSWER.into());
            metadata.insert("review_only".into(), true.into());
            reader.review()
        }
    };
    // A link keeps its own place in the suite.
    let source = parent(path).canonicalize().map_err(|it| unreadable(path, it))?.join(name(path));
    let mut task = Task::new(format!("{suite_key}/{task_key}"), instruction, environment, judge);
    task.offer.reply_file = command.is_none().then(|| ANSWER.into());
    let source = source.display().to_string();
    Ok(Task { source, metadata, agent_timeout_sec: Some(seconds), ..task })
}

fn step(path: &Path, operation: Operation) -> Step {
    Step { place: path.display().to_string(), operation }
}

fn key_of(page: &Page, otherwise: &str, path: &Path) -> Result<String> {
    let found = key(page.field("Key").map_or(otherwise, |it| it.value));
    let error = || Error::new("its key has no letter or digit").at(path.display(), None);
    (!found.is_empty()).then_some(found).ok_or_else(|| error().hint("add a line `Key: my-name`"))
}

/// Notes the suite's key and domain in its task's metadata.
fn suite_key(suite: &Path, metadata: &mut Map<String, Value>) -> Result<String> {
    let file = child(suite, SUITE_FILE);
    let text = file.as_deref().map(markdown::read).transpose()?.unwrap_or_default();
    let path = file.as_deref().unwrap_or(suite);
    let page = Page::new(path, &text);
    let found = key_of(&page, &name(suite), path)?;
    let domain = page.within("Metadata").field("Domain").map_or("general", |it| it.value);
    metadata.extend([("domain".into(), json!(domain)), ("suite".into(), json!(found))]);
    Ok(found)
}

fn fixture<'a>(suite: &Path, field: &Field) -> Result<Folder<'a>> {
    let written = field.value.replace('\\', "/");
    let parts = Path::new(&written).components().filter(|it| *it != Component::CurDir);
    let path: std::path::PathBuf = parts.collect();
    let is_inside = only_descends(&path);
    let problem = match is_inside && !path.as_os_str().is_empty() {
        true if Folder::on_disk(suite)?.is_folder(&path)? => {
            return Folder::on_disk(&suite.join(path));
        }
        true => format!("there is no folder `{written}` in the suite"),
        false => format!("`{written}` is not inside the suite's folder"),
    };
    Err(field.error(problem).hint("give a path from the folder that holds benchmark.md"))
}

impl<'a> Reader<'a> {
    fn get<T>(
        &self,
        section: &str,
        name: &str,
        read: impl Fn(&Field<'a>) -> Result<T>,
    ) -> Option<T> {
        self.report.ok(read(&self.page.within(section).field(name)?))
    }

    /// With the agent's time, in seconds.
    fn metadata(&self) -> (Map<String, Value>, f64) {
        let (section, mut metadata) = (self.page.within("Metadata"), Map::new());
        section.allow_only(&[&LABELS.map(|it| it.0)[..], &OTHER_METADATA].concat(), self.report);
        for (label, values) in LABELS {
            let value = self.get("Metadata", label, |it| it.choice(values));
            metadata.insert(key(label), value.unwrap_or(values[0]).into());
        }
        let (usual_ms, usual_usd) = match metadata["difficulty"].as_str() {
            Some("low") => (30_000.0, 0.3),
            Some("high") => (180_000.0, 2.5),
            _ => (90_000.0, 1.0),
        };
        // Every trial is isolated, so this is only checked.
        self.get("Metadata", "Requires Isolation", Field::flag);
        let tags = section.field("Tags").map_or("", |it| it.value).split(',').map(key);
        let tags = Vec::from_iter(tags.filter(|it| !it.is_empty() && it != "none"));
        let usd = self.get("Metadata", "Cost Budget Usd", Field::amount).unwrap_or(usual_usd);
        let attempts = self.get("Metadata", "Default Trials", Field::count).unwrap_or(1);
        let more = [
            ("tags", json!(tags)),
            ("max_cost_usd", json!(usd)),
            ("default_attempts", json!(attempts)),
        ];
        metadata.extend(more.map(|(name, value)| (name.to_owned(), value)));
        waive_reference(&mut metadata);
        let limits = [("Metadata", "Time Budget Ms"), ("Sandbox", "Timeout Ms")];
        let limits = limits.into_iter().filter_map(|it| self.get(it.0, it.1, Field::amount));
        (metadata, limits.reduce(f64::min).unwrap_or(usual_ms) / 1000.0)
    }

    /// With an empty workspace.
    fn environment(&self, path: &Path, [suite, task]: [&str; 2]) -> Environment {
        let providers = ["auto", "docker", "process", "macos-seatbelt"];
        let provider = self.get("Sandbox", "Provider", |it| it.choice(&providers));
        let is_local = matches!(provider, Some("process" | "macos-seatbelt"));
        let mut image = Recipe::named(if is_local { "host" } else { IMAGE });
        image.steps =
            [ARTIFACTS, WORKSPACE].map(|it| step(path, Operation::Workdir(it.into()))).into();
        let is_online = self.get("Metadata", "Requires Network", Field::flag).unwrap_or(false);
        let env = [
            ("WORKSPACE", WORKSPACE),
            ("BENCHMARK_KEY", suite),
            ("TASK_KEY", task),
            ("RUN_KEY", "trial"),
            ("ARTIFACTS_DIR", ARTIFACTS),
            ("SANDBOX_NETWORK", if is_online { "enabled" } else { "disabled" }),
        ];
        let contained = Limits {
            cpus: Some(1.0),
            memory_mb: Some(1024),
            processes: Some(256),
            storage_mb: None,
        };
        Environment {
            workdir: Some(WORKSPACE.into()),
            env: env.map(|(name, value)| (format!("AGENT_BENCH_{name}"), value.to_owned())).into(),
            network: if is_online { Network::Public } else { Network::None },
            limits: if is_local { Limits::default() } else { contained },
            ..Environment::on(image)
        }
    }

    fn sections(&self, names: &[&str]) -> String {
        let section = |name: &&str| {
            let text = self.page.within(name).text();
            let heading = if *name == "Task" { "Description" } else { name };
            (!text.is_empty()).then(|| format!("\n## {heading}\n{text}\n"))
        };
        names.iter().filter_map(section).collect()
    }

    fn instruction(&self, key: &str) -> String {
        format!("# {}\n\nKey: {key}\n{}", self.page.title().unwrap_or(key), self.sections(&BRIEF))
    }

    fn review(&self) -> Judge {
        let rubric = format!(
            "Give 1 to an answer that does all that the instruction asks and meets all that follows, \
             and 0 to one that does none of it or only says that it has.\n{}",
            self.sections(&RUBRIC)
        );
        let rule = Rule::Rubric { files: vec![ANSWER.into()], rubric, model: None, samples: 1 };
        Judge::new(Method::Criteria(vec![Criterion { name: "review".into(), weight: 1.0, rule }]))
    }
}
