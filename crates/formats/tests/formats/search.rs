use trialrun_formats::load_tasks;

use crate::Fixture;

fn names(fixture: &Fixture) -> Vec<String> {
    fixture.load().tasks.into_iter().map(|task| task.name).collect()
}

#[test]
fn tasks_are_found_at_any_depth_in_order() {
    let fixture = ["z", "b/c/d", "a", "a/tests/inner", ".hidden/h", "environment/flood"]
        .iter()
        .fold(Fixture::empty(), |it, folder| it.with_task(folder))
        .with("docs/README.md", "")
        .with_link("again", "a")
        .with_link("loop", ".");
    assert_eq!(names(&fixture), ["a", "d", "flood", "z"]);
}

#[test]
fn a_large_set_keeps_its_order() {
    let expected: Vec<_> = (0..100).map(|number| format!("t{number:03}")).collect();
    let fixture = expected.iter().fold(Fixture::empty(), |it, name| it.with_task(name));
    assert_eq!(names(&fixture), expected);
}

#[test]
fn a_task_may_be_given_as_its_toml() {
    let fixture = Fixture::task("");
    let loaded = load_tasks(&fixture.root.join("task.toml"), &fixture.blobs).unwrap();
    assert_eq!(loaded.tasks, [fixture.one()]);
    let errors = load_tasks(&fixture.root.join("instruction.md"), &fixture.blobs).unwrap_err();
    assert!(errors[0].message.contains("task.toml"));
}

#[test]
fn part_of_a_task_is_never_skipped() {
    for part in ["task.toml.txt", "Instruction.md", "tests/test.sh", "environment/Dockerfile"] {
        let fixture = Fixture::empty().with_task("good").with(format!("half/{part}"), "");
        fixture.fails("half/task.toml", "missing");
    }
}

#[test]
fn all_errors_of_all_tasks_come_together() {
    let fixture = (Fixture::empty().with_task("a").with_task("b").with_task("c"))
        .with("a/task.toml", "[agent")
        .with("c/task.toml", "agent.timeout_sec = 0\nenvironment.gpus = 1")
        .without("c/instruction.md");
    let errors = fixture.errors();
    let places: Vec<_> = errors.iter().map(|it| it.split(": ").next().unwrap()).collect();
    assert_eq!(places, ["a/task.toml:1", "c/task.toml:1", "c/task.toml:2", "c/instruction.md"]);
}

#[test]
fn finding_nothing_is_an_error() {
    let fixture = Fixture::empty().with("notes.txt", "");
    fixture.fails(fixture.root.to_str().unwrap(), "no task here");
}
