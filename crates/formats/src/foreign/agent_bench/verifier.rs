//! A `Verify Command` as a separate judge.

use serde_json::Value;
use trialrun_core::{Blobs, Environment, Judge, Method, Result, Separate};

use super::markdown::Field;
use super::task::{FIXTURE, WORKSPACE};
use crate::pack::Contents;
use crate::report::Report;

const MAX_WORKSPACE_BYTES: u64 = 2 << 30;

const TEST_FOLDERS: [&str; 4] = ["test", "tests", "__tests__", "e2e"];
const TEST_NAMES: [&str; 4] = [".test.", ".spec.", "_test.", "-test."];
/// A command may as well name what the agent is to write, so a grader is told by its name.
const GRADER_NAMES: [&str; 6] = ["verif", "check", "test", "grade", "judge", "score"];

/// The fixture's files that do the grading. `package` is the text of its package.json.
pub fn tests(
    command: &Field,
    package: Option<String>,
    files: &Contents,
    report: &Report,
) -> Vec<String> {
    let is_script =
        ["npm", "pnpm", "yarn"].iter().any(|it| words(command.value).any(|word| word == *it));
    let package =
        package.filter(|_| is_script).and_then(|it| serde_json::from_str::<Value>(&it).ok());
    let scripts =
        package.iter().filter_map(|it| it["scripts"].as_object()).flat_map(|it| it.values());
    let named =
        Vec::from_iter(scripts.filter_map(Value::as_str).chain([command.value]).flat_map(words));
    let is_test = |path: &&str| {
        let lower = path.to_lowercase();
        let (folders, name) = lower.rsplit_once('/').unwrap_or(("", &lower));
        let is_in = |names: &[&str]| folders.split('/').any(|it| names.contains(&it));
        let is_usual = is_in(&TEST_FOLDERS)
            || TEST_NAMES.iter().any(|it| name.contains(it))
            || name.starts_with("test_");
        let is_grader = named.contains(path) && GRADER_NAMES.iter().any(|it| lower.contains(it));
        (is_usual || is_grader) && !is_in(&["node_modules"])
    };
    let paths = files.names().filter_map(|it| it.to_str()?.strip_prefix(FIXTURE)).filter(is_test);
    let is_file = |path: &&str| files.has_file(&format!("{FIXTURE}{path}"));
    let tests = Vec::from_iter(paths.filter(is_file).map(String::from));
    if tests.is_empty() && named.iter().any(is_file) {
        let warning =
            command.error("no file of the fixture is known to be a test, so none is restored");
        report.warn(warning.hint("if this runs a grader, name it verify.* or move it to tests/"));
    }
    tests
}

fn words(command: &str) -> impl Iterator<Item = &str> {
    let words = command.split(|it: char| it.is_whitespace() || "\"';&|()<>=".contains(it));
    words.map(|it| it.trim_start_matches("./")).filter(|it| !it.is_empty())
}

pub fn judge(
    command: &str,
    (fixture, tests): (&Contents, &[String]),
    seconds: f64,
    environment: Environment,
    blobs: &dyn Blobs,
) -> Result<Judge> {
    let (list, limit) =
        (String::from_iter(tests.iter().flat_map(|it| [it, "\0"])), seconds.to_string());
    let script = include_str!("../../../data/agent-bench/test.sh");
    let own = [
        ("test.sh", script),
        ("scripts.cjs", include_str!("../../../data/agent-bench/scripts.cjs")),
        ("command", command),
        ("restored", &list),
        ("seconds", &limit),
    ];
    let (include, exclude) = (vec![WORKSPACE.into()], Vec::new());
    Ok(Judge {
        files: Some(fixture.pack_after(&own, blobs)?),
        // The command may run twice.
        timeout_sec: 2.0 * seconds + 60.0,
        separate: Some(Separate { environment, include, exclude, max_bytes: MAX_WORKSPACE_BYTES }),
        ..Judge::new(Method::Script)
    })
}
