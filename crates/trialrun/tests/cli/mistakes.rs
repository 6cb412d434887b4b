//! Everyday slips and habits, none of which may give a wrong result or lose a file.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::process::Command;

use serde_json::json;

use crate::runs::column;
use crate::support::Project;
use crate::web::Workbench;

fn with_run() -> Project {
    let project = Project::new();
    project.task("t");
    project.run("run tasks -a oracle --name r").expect(0);
    project
}

#[test]
fn a_path_is_the_folder_even_with_the_name_of_a_built_in_agent() {
    let project = Project::new();
    project.task("t");
    project.agent("oracle", "echo nothing done");
    assert_eq!(column(&project.json("run tasks -a ./oracle", 0), "score"), [0.0]);
    project.run("run tasks -a ./nop").expect(2);
}

#[test]
fn a_copy_of_a_project_reads_its_own_tasks() {
    let (first, copy) = (with_run(), Project::new());
    let copied = Command::new("cp").arg("-a").arg(first.path(".")).arg(copy.path("")).status();
    assert!(copied.unwrap().success());
    copy.task("t").test("echo 0.5 >/logs/verifier/reward.txt");
    copy.run("resume r -k 2").expect(2).says("inputs have changed");
    assert_eq!(column(&copy.json("regrade r", 0), "score"), [0.5]);
    assert_eq!(column(&first.json("regrade r", 0), "score"), [1.0]);
}

#[test]
fn output_keeps_what_it_is_pointed_at() {
    let project = with_run();
    for command in ["export r -f jsonl", "report r -f md", "lock r"] {
        project.write("all", "kept\n").write("private", "");
        let all = File::options().append(true).open(project.path("all")).unwrap();
        let ran = project.command(&format!("{command} -o /dev/stdout")).stdout(all).output();
        project.finish(ran.unwrap()).expect(0);
        let text = fs::read_to_string(project.path("all")).unwrap();
        assert!(text.starts_with("kept\n") && text.contains("oracle"), "{command}: {text}");

        fs::set_permissions(project.path("private"), Permissions::from_mode(0o600)).unwrap();
        project.run(&format!("{command} -o private")).expect(0);
        assert_eq!(project.path("private").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    let made = Command::new("mkfifo").arg(project.path("pipe")).status();
    assert!(made.unwrap().success());
    let _reader = File::options().read(true).write(true).open(project.path("pipe")).unwrap();
    project.run("lock r -o pipe").expect(0);
    assert!(project.path("pipe").metadata().unwrap().file_type().is_fifo());
}

#[test]
fn what_could_mean_something_else_is_refused() {
    let project = with_run();
    for (line, message) in [
        ("export r -o r.zip", "does not tell the format"),
        ("report r -o r.pdf", "does not tell the format"),
        ("list trials r -a orcle", "did you mean `oracle`?"),
        ("list trials r --task u", "has no task `u`"),
        ("run tasks -a nop -k 0", "expected a whole number from 1 up"),
        ("run tasks -a nop --max-time 10m", "expected a whole number, in digits alone"),
        ("run --locked absent.lock", "absent.lock"),
    ] {
        project.run(line).expect(2).says(message);
    }
    assert!(!project.path("r.zip").exists() && !project.path("r.pdf").exists());
}

#[test]
fn the_api_reads_a_switch_as_it_was_meant_or_refuses_it() {
    let project = with_run();
    let bench = Workbench::start(&project);
    let enrol =
        |clearance| bench.post("/review/reviewers", json!({"name": "a", "clearance": clearance}));
    enrol("False").is(200, "\"clearance\":false");
    enrol("no").is(400, "`clearance` is `true` or `false`");
    bench.post("/runs/r/resume", json!({"budget": [1, 200]})).is(400, "takes one value");
}

#[test]
fn files_of_keys_stay_out_of_an_agent() {
    let project = Project::new();
    project.task("t");
    project.agent("mine", "ls -A /agent");
    [".env", ".env.local", ".envrc"]
        .iter()
        .for_each(|it| _ = project.write(format!("mine/{it}"), "A=b"));
    project.run("run tasks -a mine --name r").expect(0);
    assert_eq!(project.agent_output().trim(), "agent.toml\nmain.sh");
}

#[test]
fn the_program_describes_itself_whatever_the_settings() {
    let project = Project::new();
    project.write("trialrun.toml", "modle = 'x'");
    project.run("completions bash").expect(0);
    project.run("list agents").expect(2).says("modle");
}
