//! Environments for verifiers, the samples that come back, and conversations to train on.

mod chat;
mod real;
mod samples;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::Value;

use crate::support::Project;

fn read_json(project: &Project, file: &str) -> Value {
    serde_json::from_slice(&fs::read(project.path(file)).unwrap()).unwrap()
}

/// Each task's split, as exported with these arguments.
fn splits(project: &Project, name: &str, arguments: &str) -> BTreeMap<String, String> {
    project.run(&format!("export -f verifiers -o {name} {arguments}")).expect(0);
    let manifest = read_json(project, &format!("{name}/trialrun_{name}/tasks.json"));
    let text = |it: &Value| it.as_str().unwrap().to_owned();
    let rows = manifest["tasks"].as_array().unwrap().iter();
    rows.map(|it| (text(&it["name"]), text(&it["split"]))).collect()
}

#[test]
fn a_split_keeps_a_template_together_where_that_is_asked() {
    let project = Project::new();
    for (template, instance) in (0..5).flat_map(|a| (0..4).map(move |b| (a, b))) {
        let name = format!("t{template}-{instance}");
        let task = project.task(&name).set(&format!("metadata.template = 't{template}'"));
        task.file("instruction.md", name);
    }
    let eval = |splits: BTreeMap<String, String>| {
        Vec::from_iter(splits.into_iter().filter(|it| it.1 == "eval").map(|it| it.0))
    };
    let templates = |names: &[String]| BTreeSet::from_iter(names.iter().map(|it| &it[..2])).len();
    let together = eval(splits(&project, "a", "tasks --split-by template --eval-share 0.4"));
    assert_eq!((together.len(), templates(&together)), (8, 2));
    let apart = eval(splits(&project, "b", "tasks"));
    assert!(apart.len() == 4 && templates(&apart) > 1, "{apart:?}");
    assert_eq!(apart, eval(splits(&project, "c", "tasks/t4-3 tasks")));
    assert_ne!(apart, eval(splits(&project, "d", "tasks --seed 1")));
    assert_eq!(splits(&project, "e", "tasks -i t1-* -x t1-0").len(), 3);
    let refused =
        |line: &str, why| drop(project.run(&format!("export {line}")).expect(2).says(why));
    refused("tasks -f verifiers -o f -i t1-* --split-by template", "a single group");
    refused("tasks -f verifiers -o a", "already something here");
    refused("tasks -f verifiers -o f --eval-share 20", "from 0 to 1");
    refused("--split-by template", "only for --format verifiers");
}

#[test]
fn nothing_is_written_of_a_held_out_task() {
    let project = Project::new();
    project.task("open");
    project.task("shut").set("metadata.visibility = 'holdout'").file("instruction.md", "Quince.");
    let export = "export tasks -f verifiers -o env --eval-share 0";
    project.run(export).expect(2).says("task `shut` is held out");
    assert!(!project.path("env").exists());
    assert_eq!(
        Vec::from_iter(splits(&project, "env", "tasks -x shut --eval-share 0").keys()),
        ["open"]
    );
    assert_eq!(fs::read_dir(project.path("env/trialrun_env/tasks")).unwrap().count(), 1);

    project.task("later").set("environment.docker_image = 'debian:12'");
    project.run("dataset create later@1 tasks/later --holdout").expect(0);
    project.run("export tasks/later -f verifiers -o more").expect(2).says("is held out");
}

#[test]
fn an_exported_task_is_the_same_task() {
    let project = Project::new();
    let sources = "builtin:smoke builtin:worlds -l 6";
    project.run(&format!("export {sources} -f verifiers -o env")).expect(0);
    let files = fs::read_dir(project.path("env/trialrun_env/tasks")).unwrap();
    let files = Vec::from_iter(files.map(|it| it.unwrap().path().display().to_string())).join(" ");
    let locks = |line: String| {
        let run = project.json(&format!("run {line} -a oracle"), 0);
        assert_eq!(run["summary"][0]["mean"], 1.0);
        let tasks = run["lock"]["tasks"].as_array().unwrap().iter();
        BTreeSet::from_iter(
            tasks.map(|it| format!("{} {} {}", it["name"], it["digest"], it["judge"])),
        )
    };
    assert_eq!(locks(format!("{files} --store elsewhere")), locks(sources.into()));
    project.run("export builtin:worlds -f verifiers -o w --single-turn").expect(2).says("a world");
    project.run("export builtin:smoke -f verifiers -o s --single-turn").says("no `reply_file`");
}
