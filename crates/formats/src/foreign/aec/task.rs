//! What aec-bench leaves unsaid in a Harbor task, or says in keys of its own.

use std::path::Path;

use regex::regex;
use serde_json::json;
use trialrun_core::{Result, Solution, Task, TaskTool};

use crate::document::Value;
use crate::folder::Folder;
use crate::offer::tool_name;
use crate::pack::{Contents, Part};
use crate::task::{Reader, is_task_name};

const DISCIPLINES: [&str; 6] =
    ["civil", "electrical", "ground", "maritime", "mechanical", "structural"];
const GOLDEN: &str = "tests/fixtures/golden_pass.md";
/// Of an id. Its own generator makes four.
const MAX_SEGMENTS: usize = 5;
/// Turns a tool call's `args` into the arguments of the script that follows.
const CALL: &str = "python3 -c 'import json, os, sys; os.execvp(\"python3\", [\"python3\", \
                    sys.argv[1], *map(str, json.load(sys.stdin).get(\"args\", []))])'";

const VERIFIER: &str = "tests/verify.py";

/// Whether [`complete`] could name the task by its place.
pub fn may_rename(folder: &Folder, root: &Value) -> bool {
    !root.get("task").get("name").exists() && folder.has(VERIFIER) != Ok(false)
}

/// Any other task stays as it is.
pub fn complete(reader: &Reader, mut task: Task) -> Task {
    let root = &reader.root;
    let is_marked = root.get("environment").get("extensions").exists()
        || task.instruction.contains("/workspace/output.md");
    if !is_marked || task.offer.reply_file.is_some() || !reader.has(VERIFIER) {
        return task;
    }
    let id = id(&task.source);
    let name = super::dotted(&id.join("/"));
    let tags = task.metadata.get("tags").and_then(|it| it.as_array()).into_iter().flatten();
    let mut domains = id.first().copied().into_iter().chain(tags.filter_map(|it| it.as_str()));
    let domain = domains.find(|it| DISCIPLINES.contains(it)).map(String::from);
    // Below a discipline and a type come the variants of one problem.
    let cluster = (id.len() > 2).then(|| id[..id.len() - 1].join("."));
    let usual = [("domain", domain), ("cluster", cluster), ("difficulty", Some("medium".into()))];
    for (key, value) in usual {
        if let Some(value) = value {
            task.metadata.entry(key).or_insert(value.into());
        }
    }
    if !root.get("task").get("name").exists() && is_task_name(&name) {
        task.name = name;
    }
    let last = regex!("/workspace/[A-Za-z0-9._/-]+").find_iter(&task.instruction).last();
    let answer = last.map_or("/workspace/output.jsonl", |it| it.as_str().trim_end_matches('.'));
    if task.solution.is_none() {
        task.solution = reader.report.ok(golden(reader, answer)).flatten();
    }
    task.offer.reply_file = Some(answer.into());
    for (source, tool) in tools(root) {
        if reader.has(&format!("environment/{source}")) {
            let (image, at) = (&mut task.environment.image, format!("/workspace/{source}"));
            reader.report.ok(reader.lay_over(image, Part::Environment, source, &at));
        }
        task.offer.tools.push(tool);
    }
    task
}

/// Its path below `tasks`, or else from its discipline's folder on. Folders' own names repeat.
fn id(source: &str) -> Vec<&str> {
    let mut parts: Vec<_> = source.rsplit('/').take(MAX_SEGMENTS + 1).collect();
    let discipline = || parts.iter().position(|it| DISCIPLINES.contains(it)).map(|it| it + 1);
    let length = parts.iter().position(|it| *it == "tasks").or_else(discipline);
    parts.truncate(length.unwrap_or(1).max(1));
    parts.reverse();
    parts
}

/// The answer that the task's author kept to test its verifier with.
fn golden(reader: &Reader, answer: &str) -> Result<Option<Solution>> {
    let Some(text) = reader.folder.text(GOLDEN)? else { return Ok(None) };
    let script = format!("#!/bin/bash\ncp \"$(dirname \"$0\")/answer\" {answer}\n");
    let files = [("solution/solve.sh", script.as_bytes()), ("solution/answer", text.as_bytes())];
    let folder = Folder::in_memory(GOLDEN, &files);
    let files = Contents::of(&folder, Part::Solution, &[], reader.report)?.pack(reader.blobs)?;
    Ok(Some(Solution { files, entry: "solve.sh".into(), env: Default::default() }))
}

/// Each with the path of its script.
fn tools<'a>(root: &Value<'a>) -> Vec<(&'a str, TaskTool)> {
    let declared = |table: &Value<'a>| {
        let (name, source) =
            (tool_name(&table.required("name")), script(&table.required("source")));
        if table.get("returns_image").boolean() == Some(true) {
            let message = "the model is given what this tool prints, and no image";
            table.get("returns_image").warn(message, "expect other scores than aec-bench's");
        }
        Some(tool(name?, source?, table.get("description").string()))
    };
    let listed = |(_, value): &(&str, Value<'a>)| {
        let source = script(value)?;
        let stem = Path::new(source).file_stem()?.to_str()?;
        Some(tool(format!("{:.64}", stem.replace(['_', '.'], "-")), source, None))
    };
    match &root.get("environment").get("tools").tables()[..] {
        [] => root.get("tools").get("scripts").strings().iter().filter_map(listed).collect(),
        tables => tables.iter().filter_map(declared).collect(),
    }
}

fn script<'a>(value: &Value<'a>) -> Option<&'a str> {
    let is_plain = |path: &&str| {
        path.split('/').all(|it| !["", ".."].contains(&it))
            && path.chars().all(|it| it.is_ascii_alphanumeric() || "._-/".contains(it))
    };
    let path = Some(value.string()?).filter(is_plain);
    value.expect(path, "a plain path within environment/", "\"tools/chart.py\"")
}

fn tool<'a>(name: String, source: &'a str, description: Option<&str>) -> (&'a str, TaskTool) {
    let usual = format!("Runs /workspace/{source}; `--help` may list its arguments.");
    let args = json!({
        "type": "array", "items": { "type": "string" }, "description": "Its command-line arguments",
    });
    let tool = TaskTool {
        name,
        description: description.map_or(usual, String::from),
        parameters: json!({ "type": "object", "properties": { "args": args } }),
        command: format!("{CALL} /workspace/{source}"),
    };
    (source, tool)
}
