//! Stores of other versions. `scripts/store-fixture.py` wrote each in `stores/`, with what the
//! commands then read from it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde_json::Value;

use crate::support::Project;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/stores");

#[derive(Deserialize)]
struct Read {
    command: String,
    exit: i32,
    prints: Value,
}

fn unpacked(version: &str) -> Project {
    let project = Project::new().env("USER", "first");
    let archive = format!("{FIXTURES}/{version}.tar.gz");
    let tar = Command::new("tar").args(["-xzmf", &archive, "-C"]).arg(project.path("")).status();
    assert!(tar.unwrap().success());
    project
}

/// Each version's store, with its reads.
fn fixtures() -> Vec<(Project, Vec<Read>)> {
    let files = fs::read_dir(FIXTURES).unwrap().map(|it| it.unwrap().path());
    let fixture = |file: PathBuf| {
        let reads = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        (unpacked(file.file_stem().unwrap().to_str().unwrap()), reads)
    };
    let all = Vec::from_iter(files.filter(|it| it.extension().unwrap() == "json").map(fixture));
    assert!(!all.is_empty());
    all
}

/// An object may have gained fields, and `*TEXT*` stands for any text that holds `TEXT`.
#[track_caller]
fn assert_holds(found: &Value, recorded: &Value, at: &str) {
    match (found, recorded) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, field) in fields {
                assert_holds(&found[name], field, &format!("{at}.{name}"));
            }
        }
        (Value::Array(found), Value::Array(items)) if found.len() == items.len() => {
            for (index, item) in items.iter().enumerate() {
                assert_holds(&found[index], item, &format!("{at}[{index}]"));
            }
        }
        (Value::Number(found), Value::Number(number)) => {
            let gap = found.as_f64().unwrap() - number.as_f64().unwrap();
            assert!(gap.abs() < 1e-9, "{at} is {found}, and was {number}");
        }
        (Value::String(text), Value::String(pattern)) if pattern.starts_with('*') => {
            assert!(text.contains(pattern.trim_matches('*')), "{at} is {found}, not {pattern}");
        }
        _ => assert_eq!(found, recorded, "{at}"),
    }
}

#[test]
fn an_earlier_store_reads_as_it_did_and_gc_takes_none_of_it() {
    for (project, reads) in fixtures() {
        assert_eq!(project.json("gc", 0)["freed"]["blobs"], 0);
        assert_eq!(fs::read_dir(project.path(".trialrun/journals")).unwrap().count(), 1);
        for Read { command, exit, prints } in &reads {
            assert_holds(&project.json(command, *exit), prints, &format!("`{command}` "));
        }
    }
}

#[test]
fn every_run_of_an_earlier_store_is_exported_whole() {
    for (project, reads) in fixtures() {
        let is_run = |it: &&Read| it.command.starts_with("show") && it.prints["lock"].is_object();
        let runs = Vec::from_iter(reads.iter().filter(is_run).map(|it| &it.prints));
        assert_eq!(runs.len(), project.json("list runs", 0)["runs"].as_array().unwrap().len());
        for shown in runs {
            let (run, trials) = (shown["run"].as_str().unwrap(), &shown["trials"]);
            let export =
                |format| project.run(&format!("export {run} -f {format}")).expect(0).stdout;
            let rows = export("jsonl").lines().map(|it| it.parse::<Value>().unwrap()).collect();
            assert_holds(&rows, trials, run);
            let count = trials.as_array().unwrap().len();
            assert_eq!(export("junit").matches("<testcase ").count(), count);

            // An import checks every blob against its digest.
            project.run(&format!("export {run} -o {run}.tar.zst")).expect(0);
            project.run(&format!("import {run}.tar.zst --store new")).expect(0);
            let imported = project.json(&format!("list trials {run} --store new"), 0);
            assert_holds(&imported["trials"], trials, run);
        }
    }
}

fn contents(folder: &Path, all: &mut BTreeMap<PathBuf, Vec<u8>>) {
    for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
        if path.is_dir() {
            contents(&path, all);
        }
        all.insert(path.clone(), fs::read(path).unwrap_or_default());
    }
}

#[test]
fn a_newer_store_is_refused_untouched_by_every_command() {
    let project = unpacked("0.1.0");
    project.agent("mine", "true").task("plain");
    project.run("export first -o run.tar.zst").expect(0);
    project.run("export tasks/plain -f verifiers -o ready --eval-share 1").expect(0);
    // SQLite keeps `user_version` at this place in its header.
    let mut ledger = fs::read(project.path(".trialrun/ledger.sqlite")).unwrap();
    ledger[60..64].copy_from_slice(&1000_u32.to_be_bytes());
    project.write(".trialrun/ledger.sqlite", ledger);
    // What `gc` would clear from a store of its own.
    project.write(format!(".trialrun/blobs/{}", "0".repeat(64)), "").write(".trialrun/locks/a", "");

    let store = || {
        let mut all = BTreeMap::new();
        contents(&project.path(".trialrun"), &mut all);
        all
    };
    let before = store();
    let mut tui = Command::new("script");
    let line = format!("'{}' tui", env!("CARGO_BIN_EXE_trialrun"));
    tui.args(["-qec", &line, "/dev/null"]).current_dir(project.path("")).stdin(Stdio::null());
    let lines = include_str!("stores/opening.txt").lines();
    for mut command in lines.map(|it| project.command(it)).chain([tui]) {
        let (ran, line) = (project.finish(command.output().unwrap()), command.get_args());
        let said = format!("{}{}", ran.stdout, ran.stderr);
        assert!(ran.code > 0 && said.contains("its format is version 1000"), "{line:?}: {ran}");
        assert!(store() == before, "{line:?} changed the store");
    }
}

#[test]
fn the_log_that_a_killed_newer_version_left_is_kept() {
    let project = unpacked("0.1.0");
    let ledger = project.path(".trialrun/ledger.sqlite");
    let killed = "import os, sqlite3, sys
ledger = sqlite3.connect(sys.argv[1]); ledger.execute('PRAGMA user_version = 1000'); os._exit(0)";
    assert!(Command::new("python3").args(["-c", killed]).arg(&ledger).status().unwrap().success());
    let files = || [&ledger, &ledger.with_extension("sqlite-wal")].map(|it| fs::read(it).unwrap());
    let before = files();
    project.run("gc").expect(2).says("its format is version 1000").says("upgrade trialrun");
    assert!(files() == before);
}
