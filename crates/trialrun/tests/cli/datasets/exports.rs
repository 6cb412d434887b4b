use std::fs;

use serde_json::Value;
use trialrun_scripted::{Answer, Server};

use super::column;
use crate::support::Project;

fn rows(csv: &str) -> Vec<std::collections::HashMap<String, String>> {
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn an_image_that_cannot_be_had_gives_no_score_in_any_export() {
    let project = Project::new();
    project.task("fine");
    project.task("lost").set("environment.docker_image = 'absent:1'");
    project.run("run tasks -a oracle -a nop --name r -r 0").expect(3);

    let lines = project.run("export r").expect(0).stdout;
    let lines: Value = lines.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()).collect();
    assert_eq!(column(&lines, "score"), [&1.0.into(), &0.0.into(), &Value::Null, &Value::Null]);

    project.run("export r -o r.CSV").expect(0);
    let rows = rows(&fs::read_to_string(project.path("r.CSV")).unwrap());
    let cells: Vec<_> = rows
        .iter()
        .map(|it| ["score", "metric:reward", "fault_cause"].map(|key| &*it[key]))
        .collect();
    assert_eq!(cells, [["1", "1", ""], ["0", "0", ""], ["", "", "image"], ["", "", "image"]]);

    let junit = project.run("export r --format junit").expect(0).stdout;
    let filters = vec![(r#"time="[\d.]+""#, "time"), (r#"fault: [^"]*"#, "fault: [WHY]")];
    insta::with_settings!({ filters => filters }, {
        insta::assert_snapshot!(junit, @r#"
        <?xml version="1.0" encoding="UTF-8"?>
        <testsuites name="r" tests="4" failures="1" errors="2" skipped="0" time>
          <testsuite name="oracle" tests="2" failures="0" errors="1" skipped="0" time>
            <testcase name="fine" classname="oracle" time>
              <properties>
                <property name="trial" value="r/1"/>
                <property name="status" value="scored"/>
                <property name="score" value="1"/>
              </properties>
            </testcase>
            <testcase name="lost" classname="oracle">
              <properties>
                <property name="trial" value="r/3"/>
                <property name="status" value="fault"/>
              </properties>
              <error message="image fault: [WHY]"/>
            </testcase>
          </testsuite>
          <testsuite name="nop" tests="2" failures="1" errors="1" skipped="0" time>
            <testcase name="fine" classname="nop" time>
              <properties>
                <property name="trial" value="r/2"/>
                <property name="status" value="scored"/>
                <property name="score" value="0"/>
              </properties>
              <failure message="scored 0.000"/>
            </testcase>
            <testcase name="lost" classname="nop">
              <properties>
                <property name="trial" value="r/4"/>
                <property name="status" value="fault"/>
              </properties>
              <error message="image fault: [WHY]"/>
            </testcase>
          </testsuite>
        </testsuites>
        "#);
    });
}

#[test]
fn a_tasks_name_stays_text() {
    let project = Project::new();
    project.task("=1+1,\"<a>&\u{1b}");
    project.run("run tasks -a nop").expect(0);
    assert_eq!(
        rows(&project.run("export -f csv").expect(0).stdout)[0]["task"],
        "'=1+1,\"<a>&\\u{1b}"
    );
    project.run("export -f junit").expect(0).says(r#"name="=1+1,&quot;&lt;a&gt;&amp;\u{1b}""#);
    project.run("export -o r.json").expect(2).says("give --format");
    project.run("export -o nowhere/r.csv").expect(2).says("cannot write nowhere/r.csv");
}

#[test]
fn trajectories_come_from_the_recorded_calls_and_survive_an_archive() {
    let server = Server::start(|_| Answer::text("All done."));
    let project = Project::new().env("OPENAI_API_KEY", "scripted");
    project.task("a");
    let model = format!("-m openai/scripted --base-url {}", server.url());
    project.run(&format!("run tasks -a tool-loop -a nop --name r {model}")).expect(0);
    let one = project.run("export r/1 --format atif").expect(0).json();
    let last = one["steps"].as_array().unwrap().last().unwrap();
    assert_eq!(
        [&one["session_id"], &last["source"], &last["message"]],
        ["r/1", "agent", "All done."]
    );
    project.run("export r --format atif").expect(2).says("give -o FOLDER");

    for line in ["export r -o a", "gc --delete r", "import a", "gc"] {
        project.run(line).expect(0);
    }
    assert_eq!(project.json("export r --format atif -o out", 0)["trials"], 2);
    let written = fs::read(project.path("out/r-1.json")).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&written).unwrap(), one);
}
