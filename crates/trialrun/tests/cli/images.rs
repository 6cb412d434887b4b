//! Imported images, Dockerfile builds, and the main job on one.

use std::process::Command;

use insta::assert_snapshot;
use serde_json::json;
use trialrun_scripted::{Answer, Server};

use crate::support::{DEBIAN, Project, User, grade};

const REAL_DOCKERFILE: &str = "\
RUN apt-get update && apt-get install -y --no-install-recommends jq
RUN pip install --break-system-packages pytest==8.4.1
COPY orders.json .";

const REAL_TESTS: &str = "\
from pathlib import Path

def test_total():
    assert Path('/app/total.txt').read_text().strip() == '42'
";

fn runs_a_real_task(project: &Project) {
    let solve = "jq 'map(.quantity) | add' orders.json >total.txt";
    project
        .task("orders")
        .dockerfile(REAL_DOCKERFILE)
        .file("environment/orders.json", r#"[{"quantity": 40}, {"quantity": 2}]"#)
        .file("tests/test_total.py", REAL_TESTS)
        .solve(solve)
        .test(&grade("pytest /tests --junitxml /logs/verifier/report.xml"));
    let server = Server::start(move |request| match request.tool_results.is_empty() {
        true => Answer::shell(request, solve),
        false => Answer::text("The total is written."),
    });
    let line = format!(
        "run tasks -a oracle -a nop -a tool-loop -m openai/scripted --base-url {}",
        server.url()
    );
    let run = project.json(&line, 0);
    assert_eq!(
        json!([0, 1, 2].map(|agent| &run["summary"][agent]["mean"])),
        json!([1.0, 0.0, 1.0])
    );
    assert_eq!(run["trials"][2]["usage"]["output_tokens"], server.ledger().output_tokens);
    let again = project.run(&line).expect(0);
    assert!(!again.stderr.contains("building"), "{again}");
}

#[test]
fn a_task_with_apt_pip_and_pytest_runs() {
    Project::new().with_debian().iter().for_each(runs_a_real_task);
}

#[test]
fn a_task_with_apt_pip_and_pytest_runs_as_an_ordinary_user() {
    User::ordinary()
        .and_then(|user| Project::of(user).with_debian())
        .iter()
        .for_each(runs_a_real_task);
}

#[test]
fn each_instruction_does_what_docker_does() {
    let Some(project) = Project::new().with_debian() else { return };
    let steps = r#"ARG NAME=dev
ENV GREETING="hello $NAME" PATH=/opt/tools:$PATH
RUN useradd -m -u 1500 $NAME && rm -r /usr/share/doc && mkdir /usr/share/doc /data
COPY tool.sh /opt/tools/tool
COPY data/ /srv/
COPY data/*.txt /data
WORKDIR deeper
COPY ["data/a.txt", "renamed"]
USER $NAME
RUN ["sh", "-c", "echo $GREETING >~/built"]"#;
    project
        .task("built")
        .dockerfile(steps)
        .file("task.toml", "[environment]\nnetwork_mode = 'no-network'\n")
        .file("environment/tool.sh", "#!/bin/sh\r\necho tool ran\r\n")
        .file("environment/data/a.txt", "a")
        .file("environment/data/inner/b.txt", "b")
        .solve("id -un; pwd; tool; cat ~/built; echo \"$GREETING/${NAME-unset}/${http_proxy-none}\"\nfind /srv /data /usr/share/doc . | sort");
    project.run("run tasks -a oracle --name r").expect(0);
    assert_snapshot!(project.json("show r/1", 0)["agent_output"].as_str().unwrap(), @r"
    dev
    /app/deeper
    tool ran
    hello dev
    hello dev/unset/none
    .
    ./renamed
    /data
    /data/a.txt
    /srv
    /srv/a.txt
    /srv/inner
    /srv/inner/b.txt
    /usr/share/doc
    ");
}

#[test]
fn an_image_that_cannot_be_had_is_a_fault_of_its_own_task() {
    let Some(project) = Project::new().with_debian() else { return };
    project.task("fails").dockerfile("RUN echo the reason; exit 4");
    project.task("good");
    project.task("missing").set("environment.docker_image = 'nowhere:1'");
    project.task("slow").dockerfile("RUN sleep 600").set("environment.build_timeout_sec = 0.2");
    assert_snapshot!(project.run("run tasks -a oracle --name r").expect(3).stdout, @r"
    Run r: 4 tasks x 1 agent x 1 attempt

    task     oracle
    fails    fault
    good     1.000
    missing  fault
    slow     fault

    agent   score  95% interval  coverage  faults
    oracle  -      -             1/4       3

    oracle: 3 trials without a score; with all, the mean could be anywhere from 0.250 to 1.000. That is too few for a score.

    1 image fault of fails: tasks/fails/environment/Dockerfile:3: `echo the reason; exit 4` exited with 4
        the reason
      see: trialrun show r/1

    1 image fault of slow: tasks/slow/environment/Dockerfile:3: `sleep 600` ran out of time
      see: trialrun show r/4

    1 image fault of missing: there is no image `nowhere:1` on this machine
      hint: import it with `trialrun image import FILE.tar nowhere:1`, or use another in its place with `--image-alias nowhere:1=host`
      see: trialrun show r/3
    ");
}

#[test]
fn images_are_imported_aliased_and_removed() {
    let Some(debian) = Project::new().with_debian() else { return };
    debian.task("plain").set("environment.docker_image = 'python:3.12-slim'");
    let run = debian.json(&format!("run tasks -a oracle --image-alias *={DEBIAN}"), 0);
    assert_eq!(run["summary"][0]["mean"], 1.0);

    let project = Project::new();
    let cache = project.path("cache");
    let project = project.env("TRIALRUN_CACHE", cache.display());
    project.write("root/bin/tool", "").write("other/file", "").write("text.tar", "no archive");
    for (archive, folder) in [("root.tar.gz", "root"), ("other.tar", "other")] {
        let mut tar = Command::new("tar");
        assert!(
            tar.args(["-caf", archive, "-C", folder, "."])
                .current_dir(project.path(""))
                .status()
                .unwrap()
                .success()
        );
    }
    project.run("image import text.tar a").expect(2).says("not a tar file");
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::GNULongName);
    header.set_size(1 << 31);
    header.set_cksum();
    project.write("vast.tar", header.as_bytes());
    project.run("image import vast.tar a").expect(2).says("over 16 MiB");
    project.run("image import other.tar a").expect(2).says("no root filesystem");
    project.run("image import root.tar.gz host").expect(2).says("cannot be named");
    project.run("image import root.tar.gz docker.io/library/tiny").expect(0);
    assert_eq!(project.json("image list", 0)["images"][0]["name"], "tiny:latest");
    project.run("image remove tiny").expect(0);
    assert_eq!(project.json("image list", 0), json!({"images": []}));
    let mapping = std::fs::read_dir(cache.join("native")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(std::fs::read_dir(mapping.join("layers")).unwrap().count(), 0);
}

#[test]
fn copy_follows_named_links_and_loses_nothing() {
    let Some(project) = Project::new().with_debian() else { return };
    let steps = "RUN mkdir /tests /logs && useradd dev
COPY conf.txt /out/
COPY current /out/current
COPY empty /out/empty
COPY v1/*.txt /out/both
COPY {{name}} /out/braces
USER dev
WORKDIR /work/here";
    project
        .task("copies")
        .dockerfile(steps)
        .set("environment.workdir = '/work/here'")
        .file("environment/v1/a.txt", "a")
        .file("environment/v1/b.txt", "b")
        .file("environment/{{name}}", "c")
        .solve("find /out /work -printf '%p %y %u\\n' | sort");
    let environment = project.path("tasks/copies/environment");
    std::fs::create_dir(environment.join("empty")).unwrap();
    for (link, target) in [("conf.txt", "v1/a.txt"), ("current", "v1")] {
        std::os::unix::fs::symlink(target, environment.join(link)).unwrap();
    }
    project.task("over").dockerfile("COPY etc /etc/").file("environment/etc/apt", "");
    project.run("run tasks -a oracle --name r").expect(3).says("in place of the folder /etc/apt");
    assert_snapshot!(project.json("show r/1", 0)["agent_output"].as_str().unwrap(), @r"
    /out d root
    /out/both d root
    /out/both/a.txt f root
    /out/both/b.txt f root
    /out/braces f root
    /out/conf.txt f root
    /out/current d root
    /out/current/a.txt f root
    /out/current/b.txt f root
    /out/empty d root
    /work d dev
    /work/here d dev
    ");
}

#[test]
fn images_that_differ_only_in_file_times_stay_apart() {
    let Some(project) = Project::new().with_debian() else { return };
    for year in [2001, 2002] {
        let task =
            project.task(&year.to_string()).dockerfile(&format!("RUN touch -d {year}-06-01 dated"));
        task.test(&grade(&format!("[ $(date -r dated +%Y) = {year} ]")));
    }
    assert_eq!(project.json("run tasks -a nop", 0)["summary"][0]["mean"], 1.0);
}

#[test]
fn sudo_keeps_the_way_out() {
    let Some(project) = Project::new().with_debian() else { return };
    let steps = "RUN apt-get update && apt-get install -y sudo && useradd dev && echo 'dev ALL=NOPASSWD:ALL' >>/etc/sudoers\nUSER dev";
    let task = project.task("sudo").dockerfile(steps).set("environment.network_mode = 'public'");
    task.test(&grade("[ \"$(sudo printenv https_proxy)\" = \"${https_proxy:?}\" ]"));
    assert_eq!(project.json("run tasks -a nop", 0)["summary"][0]["mean"], 1.0);
}
