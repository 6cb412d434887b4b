use std::fs;

use serde_json::json;

use super::{ON_HOST, Unpacked, column, portable_task};
use crate::support::{Project, grade};

const SECRET: &str = "zanzibar";

/// Every part of the task `secret` holds the word, and so does all that `echo` leaves of it.
fn project_with_secret(metadata: &str) -> Project {
    let project = Project::new();
    portable_task(&project, "open");
    portable_task(&project, "secret")
        .set(&format!("metadata = {{ remark = '{SECRET}', {metadata} }}"))
        .file("instruction.md", format!("Think of {SECRET}."))
        .solve(&format!("echo {SECRET} >/app/out.txt"))
        .test(&format!("echo {SECRET}\n{}", grade("true")));
    project.agent("echo", "words=$(cat); echo $words; touch \"/app/${words##* }\"");
    project
}

#[track_caller]
fn assert_secret_is_kept(project: &Project) {
    let shown = [
        "show r",
        "show r/2",
        "show secret",
        "show tasks/secret",
        "list tasks tasks",
        "list trials",
        "report r",
    ];
    let shown = shown.iter().flat_map(|it| [it.to_string(), format!("{it} --json")]);
    for line in shown.chain(["jsonl", "csv", "junit"].map(|it| format!("export r -f {it}"))) {
        let ran = project.run(&line).expect(0);
        assert!(!ran.to_string().contains(SECRET), "{line}\n{ran}");
    }
    project.run("export r/2 -f atif").expect(2).says("its task is held out");
    assert_eq!(project.json("export r -f atif -o out", 0)["trials"], 1);
    project.run("show r/2 --shell").expect(2).says("--reveal");
    project.run("export r -o a").expect(0).says("1 held-out task are left out");
    let archive = Unpacked::read(project, "a");
    assert!(archive.holds("for open") && !archive.holds(SECRET));
}

#[test]
fn only_frozen_agents_attempt_a_held_out_task_and_each_use_is_counted() {
    let project = project_with_secret("visibility = 'holdout'");
    let run = |more: &str| project.run(&format!("run tasks {ON_HOST} {more}"));
    run("-a ./echo").expect(2).says("task `secret` is held out, and agent `echo` is not frozen");
    run("-a ./echo --exclude secret").expect(0);
    run("-a oracle -a nop --name controls").expect(0);
    project.run("freeze ./echo").expect(0);
    run("-a ./echo --name r").expect(0);
    project.run("resume r -k 2").expect(0);
    project.agent("echo", "true");
    run("-a ./echo").expect(2).says("has changed since it was frozen");
    project.run("show r/2 --reveal").expect(0).says(SECRET);
    project.run("gc --delete r").expect(0);

    let log = project.json("list holdout", 0);
    assert_eq!(column(&log["uses"], "subject"), ["controls", "r", "r", "r/2"]);
    assert_eq!(column(&log["uses"], "access"), ["run", "run", "run", "show"]);
    let [task] = &log["tasks"].as_array().unwrap()[..] else { panic!("{log}") };
    let agents = task["agents"].as_array().unwrap().len();
    assert_eq!(
        json!([task["task"], task["runs"], task["reveals"], agents]),
        json!(["secret", 3, 1, 3])
    );
    project.run("list holdout").expect(0).says("Frozen agents");
}

#[test]
fn a_held_out_task_stays_out_of_all_that_is_shown_or_exported() {
    let project = project_with_secret("visibility = 'holdout'");
    project.run("freeze ./echo").expect(0);
    project.run(&format!("run tasks -a ./echo --name r {ON_HOST}")).expect(0);
    assert_secret_is_kept(&project);
    assert_eq!(column(&project.json("list holdout", 0)["uses"], "access"), ["run"]);

    let user = Project::new();
    fs::copy(project.path("a"), user.path("a")).unwrap();
    user.run("import a").expect(0);
    assert_eq!(user.json("show r", 0)["summary"], project.json("show r", 0)["summary"]);
    for line in ["regrade r", "resume r -k 2"] {
        user.run(line).expect(2).says("archive left it out");
    }
}

#[test]
fn a_held_out_dataset_holds_its_tasks_out_however_they_are_reached() {
    let project = project_with_secret("");
    project.run(&format!("run tasks -a ./echo --name r {ON_HOST}")).expect(0);
    project.run("dataset create before@1 tasks").expect(0);
    project.run("dataset create test@1 tasks/secret --holdout").expect(0).says("1 held out");
    assert_secret_is_kept(&project);
    for tasks in ["test@1", "tasks", "before@1"] {
        project.run(&format!("run {tasks} -a ./echo {ON_HOST}")).expect(2).says("is not frozen");
    }
    project.run("resume r -k 2").expect(2).says("is not frozen");
    project.run("dataset verify before@1").expect(0);
    project.run("dataset export before@1 -o set").expect(2).says("is held out");
    project.run("dataset export before@1 -o set --reveal").expect(0);
    assert_eq!(project.json("dataset show test@1", 0)["held_out_reveals"], 1);

    let user = Project::new();
    fs::copy(project.path("set"), user.path("set")).unwrap();
    user.run("dataset import set").expect(0);
    assert_eq!(column(&user.json("list tasks before@1", 0)["tasks"], "held_out"), [false, true]);
}

#[test]
fn holdout_may_be_spelled_as_people_do() {
    let project = Project::new();
    for (name, spelling) in
        [("a", "Holdout"), ("b", "held-out"), ("c", "hold_out"), ("d", "public")]
    {
        project.task(name).set(&format!("metadata.visibility = '{spelling}'"));
    }
    let listed = project.json("list tasks tasks", 0);
    assert_eq!(column(&listed["tasks"], "held_out"), [true, true, true, false]);
}

#[test]
fn the_faults_of_a_held_out_task_stay_out_of_a_runs_progress() {
    let project = project_with_secret("visibility = 'holdout'");
    let task = portable_task(&project, "secret").set("metadata.visibility = 'holdout'");
    task.dockerfile(&format!("RUN echo {SECRET}; false"));
    for line in ["run tasks/secret -a nop -k 9 -n 1 --name r", "resume r --json", "lock tasks"] {
        let ran = project.run(&format!("{line} {ON_HOST}")).says("--reveal");
        assert!(ran.code > 1 && !ran.to_string().contains(SECRET), "{line}\n{ran}");
    }
    project.run("show r/1 --reveal").says(SECRET);
}

#[test]
fn the_hosts_that_a_held_out_task_may_reach_are_not_shown() {
    let project = Project::new();
    project.task("secret").set("metadata.visibility = 'holdout'").set(&format!(
        "environment = {{ network_mode = 'allowlist', allowed_hosts = ['{SECRET}.example'] }}"
    ));
    for line in ["show tasks/secret", "list tasks tasks"] {
        for json in ["", "--json"] {
            let ran = project.run(&format!("{line} {json}")).expect(0).says("withheld");
            assert!(!ran.to_string().contains(SECRET), "{ran}");
        }
    }
}

#[test]
fn an_agent_with_other_mounted_files_is_counted_as_another() {
    let project = project_with_secret("visibility = 'holdout'");
    project.run("freeze ./echo").expect(0);
    for prompt in ["short", "much longer"] {
        project.write("prompts/main.md", prompt);
        project.run(&format!("run tasks -a ./echo --mount prompts:/prompts {ON_HOST}")).expect(0);
    }
    assert_eq!(project.json("list holdout", 0)["tasks"][0]["agents"].as_array().unwrap().len(), 2);
}
