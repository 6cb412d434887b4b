//! Input that is too large, too deep or endless is refused, with the limit that it passed.

use std::fs::File;
use std::process::Command;

use serde_json::json;

use crate::support::Project;

#[test]
fn a_pipe_or_a_device_is_no_file() {
    let project = Project::new();
    for name in ["e.toml", "suite.acl", "archive"] {
        assert!(Command::new("mkfifo").arg(project.path(name)).status().unwrap().success());
    }
    std::os::unix::fs::symlink("/dev/zero", project.path("endless.json")).unwrap();
    for line in [
        "run e.toml",
        "run suite.acl",
        "run endless.json",
        "run --locked endless.json",
        "import archive",
        "run a@1 -a nop --registry-path endless.json",
        "dataset import archive",
        "image import archive name:1",
    ] {
        project.run(line).expect(2).says("a pipe, socket or device, not a file");
    }
}

#[test]
fn a_lock_may_still_come_through_the_shells_pipe() {
    let project = Project::new();
    project.task("task");
    project.run("run tasks/task -a nop --name first").expect(0);
    let mut lock = project.command("lock first");
    let mut lock = lock.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut again = project.command("run --locked /dev/stdin");
    let output = again.stdin(lock.stdout.take().unwrap()).output().unwrap();
    assert!(lock.wait().unwrap().success());
    project.finish(output).expect(0);
}

#[test]
fn a_huge_file_is_refused_unread() {
    for (name, line, limit) in [
        ("trialrun.toml", "list runs", 16),
        (".env", "list runs", 16),
        ("e.yaml", "run e.yaml", 16),
        ("cases.json", "list tasks cases.json", 16),
        ("lock.json", "run --locked lock.json", 256),
    ] {
        let project = Project::new();
        File::create(project.path(name)).unwrap().set_len((limit << 20) + 1).unwrap();
        project.run(line).expect(2).says(&format!("over the limit of {limit} MiB"));
    }
}

#[test]
fn deep_nesting_is_named_in_each_syntax() {
    let project = Project::new();
    let brackets = "[".repeat(10_000);
    for (name, text) in [
        ("e.toml", format!("tasks = {brackets}")),
        ("e.yaml", format!("tasks: {brackets}")),
        ("e.json", format!("{{\"tasks\": {brackets}")),
    ] {
        project.write(name, text).run(&format!("run {name}")).expect(2).says("at most 64 deep");
    }
    // Each half is within what the TOML library allows.
    let keys = "a.".repeat(70);
    project.task("task").file("task.toml", format!("[metadata.{keys}a]\n{keys}a = 1"));
    project.run("run tasks/task -a nop").expect(2).says("task.toml:1:").says("at most 64 deep");
}

#[test]
fn the_deepest_task_can_be_read_back_from_its_run() {
    let project = Project::new();
    project.task("task").set(&format!("metadata.{}a = 1", "a.".repeat(62)));
    project.run("run tasks/task -a nop --name deep").expect(0);
    project.run("resume deep -k 2").expect(0);
}

#[test]
fn aliases_cannot_multiply_an_experiment() {
    let project = Project::new();
    let text = format!("a: &a {}\ntasks: [{}]", "x".repeat(100_000), "*a,".repeat(1000));
    project.write("e.yaml", text).run("run e.yaml").expect(2).says("use fewer aliases");
}

#[test]
fn a_variable_that_no_program_could_take_is_refused() {
    let project = Project::new();
    let of_length = |bytes: usize| format!("environment.env.A = '{}'", "x".repeat(bytes - 2));
    project.task("fits").set(&of_length((128 << 10) - 1));
    project.run("run tasks/fits -a oracle").expect(0);
    project.task("long").set(&of_length(128 << 10));
    project.run("run tasks/long -a oracle").expect(2).says("over the limit of 128 KiB");
}

#[test]
fn a_dockerfile_cannot_double_a_value_without_end() {
    let project = Project::new();
    let steps = format!("FROM host\nENV A=x\n{}", "ENV A=$A$A\n".repeat(60));
    project.task("task").file("task.toml", "").file("environment/Dockerfile", steps);
    project.run("run tasks/task -a nop").says("variables fill in over 8 MiB");
}

#[test]
fn a_build_shares_the_limit_on_filled_text() {
    let project = Project::new();
    let copies: String = (0..200).map(|it| format!("ENV B{it}=$A\n")).collect();
    let steps = format!("FROM host\nENV A={}\n{copies}", "x".repeat(100_000));
    project.task("task").file("task.toml", "").file("environment/Dockerfile", steps);
    project.run("run tasks/task -a nop").says("variables fill in over 8 MiB");
}

#[test]
fn a_file_of_too_many_cases_is_refused() {
    let case = |id: u32| json!({ "id": id.to_string(), "prompt": "{EXPORT_PATH}", "checks": [] });
    let cases = json!({ "version": 1, "cases": Vec::from_iter((0..1001).map(case)) });
    let project = Project::new();
    project.write("cases.json", cases.to_string());
    project.run("list tasks cases.json").expect(2).says("over 1000 cases");
}

#[test]
fn a_line_without_end_stops_play() {
    let project = Project::new();
    let mut play = project.command("world play pump");
    let output = play.stdin(File::open("/dev/zero").unwrap()).output().unwrap();
    project.finish(output).says("over the limit of 1 MiB");
}
