//! Our own skills are true to the product, and reach no trial.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use trialrun_catalog as catalog;
use trialrun_formats::skill;

use super::{each, page, read};
use crate::agents::rig;
use crate::from_git::repository::{Repository, TEST};
use crate::support::Project;
use crate::support::markdown::Page;

const EDITED: &str = ".claude/skills/trialrun-add-task/SKILL.md";

fn authoring() -> Vec<(&'static str, &'static str)> {
    let text = |name| (name, catalog::text(&format!("authoring/{name}/SKILL.md")).unwrap());
    catalog::names("authoring").into_iter().map(text).collect()
}

#[test]
fn each_meets_the_specification_and_its_commands_parse() {
    let (project, skills) = (Project::new(), authoring());
    assert_eq!(skills.len(), 7);
    for (name, text) in &skills {
        let front = skill::Page::parse(text.as_bytes(), Path::new(name)).unwrap();
        assert_eq!((&*front.name, &*front.text), (*name, *text));
        assert!(front.description.len() <= 1024 && text.lines().count() <= 100, "{name}");
        let page = Page::read(text);
        // So that no command escapes the check by how it is written.
        let written = text.matches("`trialrun ").count() + text.matches("\ntrialrun ").count();
        assert_eq!(page.commands.len(), written, "{name}");
        assert_eq!(page.refused(&project).join("\n"), "", "{name}");
        assert_eq!(page.unknown_flags(&project), [""; 0], "{name}");
        for other in text.split('`').filter(|it| it.starts_with("trialrun-")) {
            assert!(skills.iter().any(|it| it.0 == other), "{name} names {other}");
        }
    }
    let manual = Page::read(include_str!("../../../../../docs/skills.md"));
    assert_eq!(manual.refused(&project).join("\n"), "");
    assert_eq!(manual.unknown_flags(&project), [""; 0]);
}

#[test]
fn the_files_that_they_show_work() {
    let server = rig::solver();
    let project = rig::project(&server);
    let files: Vec<_> = authoring().iter().flat_map(|it| Page::read(it.1).files).collect();
    let shown: usize = authoring().iter().map(|it| it.1.matches("```toml").count()).sum();
    assert_eq!(files.iter().filter(|it| it.0.ends_with(".toml")).count(), shown);
    for (path, text) in &files {
        project.write(path, text);
    }
    for (path, _) in files.iter().filter(|it| it.0.ends_with(".toml")) {
        let (folder, file) = path.rsplit_once('/').unwrap();
        let line = match (folder, file) {
            (_, "task.toml" | "template.toml") => format!("check {folder}"),
            (_, "agent.toml") => format!("lock {folder} -m openai/m"),
            ("suites", _) => format!("generate {path} --dry-run"),
            ("experiments", _) => format!("run {path} --dry-run"),
            _ => panic!("nothing loads {path}"),
        };
        let ran = project.run(&line).expect(0);
        assert!(!ran.stderr.contains("warning"), "{line}: {ran}");
    }
    let probed = project.json("run tasks/tank-fill -a probes/from-empty -a probes/other-unit", 0);
    assert_eq!([0, 1].map(|it| probed["summary"][it]["mean"].as_f64()), [Some(0.0), Some(1.0)]);
}

#[test]
fn updating_them_leaves_edits_and_other_skills_alone() {
    let project = Project::new();
    let (mine, namesake) =
        (".claude/skills/mine/SKILL.md", ".agents/skills/trialrun-domain-check/SKILL.md");
    project
        .write(mine, page("mine", "Mine."))
        .write(namesake, page("trialrun-domain-check", "Mine."));
    assert_eq!(each(&project.json("init", 0), "action"), ["added"; 13]);
    project.write("shelf/knots/SKILL.md", page("knots", "Old.")).run("skills add shelf").expect(0);
    project.write("shelf/knots/SKILL.md", page("knots", "New."));
    // As an earlier release left it.
    project
        .write("old/SKILL.md", page("trialrun-add-task", "Earlier."))
        .run("skills add old")
        .expect(0);
    for pins in skill::PROJECT_FOLDERS.map(|it| format!("{it}/{}", skill::PINS)) {
        let text = read(&project, &pins).replace("../../old", "builtin:trialrun-add-task");
        project.write(pins, text);
    }
    let fork = ".claude/skills/trialrun-meta-harness/SKILL.md";
    project.write("fork/SKILL.md", page("trialrun-meta-harness", "Forked."));
    project.run("skills add fork").expect(0);
    project.write(EDITED, page("trialrun-add-task", "Edited."));
    assert_eq!(each(&project.json("init", 0), "action"), [""; 0]);

    project
        .run("init --update-skills")
        .expect(1)
        .says("Kept .claude/skills/trialrun-add-task")
        .says("Kept .agents/skills/trialrun-domain-check")
        .says("Updated .agents/skills/trialrun-add-task");
    assert_eq!(read(&project, ".agents/skills/trialrun-add-task/SKILL.md"), authoring()[0].1);
    assert!(read(&project, fork).contains("Forked."));
    let knots = ".claude/skills/knots/SKILL.md";
    for (path, text) in [(EDITED, "Edited."), (mine, "Mine."), (namesake, "Mine."), (knots, "Old.")]
    {
        assert!(read(&project, path).contains(text), "{path}");
    }
}

#[test]
fn one_folder_may_be_a_link_to_the_other() {
    let project = Project::new();
    fs::create_dir(project.path(".claude")).unwrap();
    symlink("../.agents/skills", project.path(".claude/skills")).unwrap();
    project.run("init").expect(0);
    assert_eq!(each(&project.json("skills list", 0), "state"), ["pinned"; 7]);
    assert_eq!(read(&project, EDITED), authoring()[0].1);
}

fn init_in(project: &Project, folder: &str) {
    let ran = project.command("init --update-skills").current_dir(project.path(folder)).output();
    project.finish(ran.unwrap()).expect(0);
}

#[test]
fn they_reach_no_agent_and_no_task() {
    let project = Project::new();
    project.agent("spy", "find /agent /app -name SKILL.md -o -name '*pins*'");
    project.write("spy/.claude/skills/own/SKILL.md", page("own", ""));
    project.run("init task tasks/mine").expect(0);
    init_in(&project, "spy");
    init_in(&project, "tasks/mine/environment");
    project.run("run tasks -a ./spy --name r").expect(0);
    let seen = rig::log(&project, &rig::trial(&project, "r", 1));
    assert_eq!(seen.trim(), "/agent/.claude/skills/own/SKILL.md");

    // An agent-bench agent inherits its project's `.agents`.
    project.write("agents/flat.md", "# Flat\n\nRunner: find /agent -name SKILL.md\n");
    let attempt = |name: &str| {
        project.run(&format!("run tasks -a agents/flat.md --name {name}")).expect(0);
        let digest = rig::store(&project).run(Some(name)).unwrap().agents[0].digest();
        (digest, rig::log(&project, &rig::trial(&project, name, 1)))
    };
    let before = attempt("before");
    project.run("init").expect(0);
    assert_eq!(attempt("after"), before);
    project.write(".agents/skills/shared/SKILL.md", page("shared", ""));
    assert_eq!(attempt("shared").1.trim(), "/agent/.agents/skills/shared/SKILL.md");
    assert_eq!(each(&project.json("skills search --in .agents", 0), "name"), ["shared"]);
}

#[test]
fn they_reach_no_task_that_is_made_from_a_repository() {
    let project = Project::new();
    let repository = Repository::new(&project);
    init_in(&project, "shop");
    repository.git("add .").commit("Add skills", &[]).add_double("Add double");
    repository.generate(TEST, "-k 1").expect(0);
    let mut tar = Command::new("bash");
    tar.args(["-c", "tar tf tasks/*/environment/.base.tar"]).current_dir(project.path(""));
    let listed = project.finish(tar.output().unwrap()).expect(0).says("lib/").stdout;
    assert!(!listed.contains("skills"), "{listed}");
}
