//! Failures that are not the agent's, and output of any size.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{as_each_user, scores};
use crate::support::{Project, grade};

#[test]
fn one_pass_among_ninety_nine_faults_gives_no_headline_score() {
    let project = Project::new();
    project.task("a-works");
    // The faults differ, since a streak of like ones would halt the run.
    for index in 0..99 {
        let image =
            format!("environment.docker_image = 'absent-{}'", char::from(b'a' + index % 26));
        project.task(&format!("broken-{index}")).set(&image);
    }
    let run = project.json("run tasks -a oracle --name r", 3);
    let summary = &run["summary"][0];
    assert_eq!(json!([summary["faults"], summary["mean"]]), json!([99, null]));
    project.run("show r").says("1/100").says("0.010 to 1.000");
}

#[test]
fn a_judges_fault_reruns_the_judge_and_not_the_agent() {
    as_each_user(|project| {
        project.task("broken").test("exit 1");
        assert_eq!(scores(&project.json("run tasks -a oracle --name r", 3)), json!([null]));
        let story = project.json("show r/1", 0);
        assert_eq!((&story["tries"], story["verdicts"].as_array().unwrap().len()), (&json!(1), 3));
    });
}

#[test]
fn a_pull_that_is_refused_gives_no_reward_in_any_export() {
    let registry = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = registry.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut client in registry.incoming().flatten() {
            let _ = client.read(&mut [0; 4096]);
            let answer = "HTTP/1.1 429 Too Many Requests\r\nretry-after: 0\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
            let _ = client.write_all(answer.as_bytes());
        }
    });
    let project = Project::new().env("TRIALRUN_OFFLINE", 0);
    project.task("t").set(&format!("environment.docker_image = '{address}/busy:1'"));
    let run = project.run("run tasks -a oracle -k 20 -n 1 --name r --json").expect(3);
    let run = run.says("429").says("in a row had the same fault").json();
    assert_eq!(scores(&run), json!(vec![Value::Null; 20]));

    let export = |format: &str| project.run(&format!("export r/1 -f {format}")).expect(0);
    let row = export("jsonl").json();
    assert_eq!(json!([row["status"], row["score"]]), json!(["fault", null]));
    let table = export("csv").stdout;
    let mut table = csv::Reader::from_reader(table.as_bytes());
    let row: BTreeMap<String, String> = table.deserialize().next().unwrap().unwrap();
    assert_eq!([&row["status"], &row["score"]], ["fault", ""]);
    assert!(!export("junit").says("<error").stdout.contains("<failure"));
    project.run("export r -o r.tar.zst").expect(0);
    project.run("import r.tar.zst --store other").expect(0);
    assert_eq!(scores(&project.json("show r --store other", 0)), scores(&run));
}

#[test]
fn the_same_fault_again_and_again_halts_the_run() {
    as_each_user(|project| {
        project.task("no-image").set("environment.docker_image = 'not an image'");
        project.task("no-verdict").test("exit 1");
        for task in ["no-image", "no-verdict"] {
            let line = format!("run tasks/{task} -a oracle -k 50 -n 1 -r 0 --json");
            let run = project.run(&line).expect(3).says("in a row had the same fault").json();
            assert_eq!(scores(&run), json!(vec![Value::Null; 50]));
            let summary = &run["summary"][0];
            assert_eq!(
                json!([summary["faults"], summary["pending"], summary["mean"]]),
                json!([8, 42, null])
            );
        }
    });
}

#[test]
fn a_child_that_holds_the_output_keeps_nobody_waiting() {
    let project = Project::new();
    project.task("t").solve("sleep 600 & echo hi");
    project.json("run tasks -a oracle --name r", 0);
    let story = project.json("show r/1", 0);
    let found = json!([story["agent_output"], story["ended"], story["history"][0]["exit_code"]]);
    assert_eq!(found, json!(["hi\n", "finished", 0]));
}

#[test]
fn raw_bytes_are_kept() {
    as_each_user(|project| {
        project
            .task("t")
            .solve(r"printf '\xff\0\xe2'; sleep 0.05; printf '\x82\xac'; printf 'a\r\n\xff\0b' >out.txt")
            .test(&grade(r"printf 'a\r\n\xff\0b' | cmp - out.txt"));
        assert_eq!(scores(&project.json("run tasks -a oracle --name r", 0)), json!([1.0]));
        assert_eq!(scores(&project.json("regrade r", 0)), json!([1.0]));
        let story = project.json("show r/1", 0);
        assert_eq!(story["agent_output"], "\u{fffd}\0€");
        let kept = trialrun_core::Digest::of(b"\xff\0\xe2\x82\xac");
        assert_eq!(story["history"][0]["log"]["blob"], json!(kept));
    });
}

#[test]
fn five_gigabytes_of_output_leave_memory_flat() {
    let project = Project::new();
    project
        .task("t")
        .solve("echo first; head -c 5000000000 /dev/zero; echo last; echo 42 >out.txt");
    let mut run = project.command("run tasks -a oracle --name r");
    let mut run = run
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let mut peak = 0;
    while run.try_wait().unwrap().is_none() {
        peak = peak.max(peak_kilobytes(run.id()));
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    assert!((1..100_000).contains(&peak), "{peak} kB");
    let story = project.json("show r/1", 0);
    let (log, output) = (&story["history"][0]["log"], story["agent_output"].as_str().unwrap());
    assert_eq!(
        json!([story["score"], log["size"], log["truncated"]]),
        json!([1.0, 5_000_000_011_u64, true])
    );
    assert!(output.starts_with("first\n") && output.ends_with("last\n"));
}

/// Of the largest among a process and its descendants.
fn peak_kilobytes(id: u32) -> u64 {
    let read = |path: String| std::fs::read_to_string(path).unwrap_or_default();
    let status = read(format!("/proc/{id}/status"));
    let own = status
        .lines()
        .find_map(|it| it.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
    let threads = std::fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.map(|it| read(format!("{}/children", it.path().display()))).collect();
    children
        .split_whitespace()
        .map(|it| peak_kilobytes(it.parse().unwrap()))
        .chain(own)
        .max()
        .unwrap_or(0)
}
