//! What a trial can and cannot reach, and what it leaves behind.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use insta::assert_snapshot;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::server::{Stopped, fetch, free_port, wait_until};
use crate::support::{Project, User, grade, needs, testbed};

fn agent_output(project: &Project) -> String {
    project.run("run tasks -a oracle --name r").expect(0);
    project.agent_output()
}

#[test]
fn the_host_image_shows_system_folders_and_nothing_private() {
    let project = Project::new().env("PRIVATE", "value");
    let script = format!(
        "ls -A /home /root /tmp /tests /logs/verifier; ls -d {} /etc/shadow /etc/apt 2>&1 | grep -c 'No such'
         env | cut -d= -f1 | sort | xargs; hostname 2>/dev/null || cat /proc/sys/kernel/hostname
         tr -d '\\0' </proc/1/cmdline; echo; grep -c : /proc/net/dev; grep CapEff /proc/self/status
         echo 1 2>/dev/null >/proc/sys/kernel/shmmax || echo settings are read-only
         unshare -U true 2>/dev/null || echo no nested namespace
         touch /dev/trialrun/x 2>/dev/null || echo shared files are read-only
         touch /usr/local/bin/trialrun-test-tool && echo programs can be added",
        project.path("").display()
    );
    project.task("look").solve(&script);
    assert_snapshot!(agent_output(&project), @r"
    /home:

    /logs/verifier:

    /root:

    /tests:

    /tmp:
    3
    DEBIAN_FRONTEND HOME PATH PWD SHLVL _
    sandbox
    trialrun-sandbox
    1
    CapEff:	00000000a80425fb
    settings are read-only
    no nested namespace
    shared files are read-only
    programs can be added
    ");
    assert!(!std::path::Path::new("/usr/local/bin/trialrun-test-tool").exists());
}

#[test]
fn users_and_variables_are_the_tasks() {
    let project = Project::new().env("LENT", "a-long-lent-value");
    project
        .task("plain")
        .set("agent.user = 'nobody'\nenvironment.env = { A = '${LENT}', B = '${UNSET:-b}' }\nverifier.env.C = 'c'")
        .solve("id -un; echo \"$A $B ${C-}\" >/dev/stdout; echo ${#A} >/tmp/length")
        .test(&grade("[ \"$(id -u) $C $(cat /tmp/length)\" = '0 c 17' ]"));
    project.run("run tasks -a oracle").expect(2).says("--allow-env LENT");
    let run = project.json("run tasks -a oracle --allow-env LENT --name r", 0);
    assert_eq!(run["summary"][0]["mean"], 1.0);
    assert_eq!(project.json("show r/1", 0)["agent_output"], "nobody\n***************** b \n");
}

#[test]
fn the_machine_itself_is_out_of_reach_and_attempts_are_recorded() {
    let Some(project) = Project::new().with_debian() else { return };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let solve = format!(
        "curl -s http://{address}/; echo $?; curl -so /dev/null --noproxy '' -w '%{{http_code}}' http://{address}/"
    );
    project.task("closed").dockerfile("").solve(&solve);
    project.task("open").dockerfile("").solve(&solve).set("environment.network_mode = 'public'");
    project.run("run tasks -a oracle --name r").expect(0);
    let [closed, open] = [1, 2].map(|number| project.json(&format!("show r/{number}"), 0));
    assert_eq!([&closed["agent_output"], &open["agent_output"]], ["7\n000", "7\n403"]);
    assert_eq!(open["history"][0]["hosts"][0]["port"], address.port());
    assert!(listener.accept().is_err());
}

#[test]
fn a_public_network_reaches_the_package_index() {
    let Some(project) = Project::new().with_debian() else { return };
    project
        .task("pip")
        .dockerfile("")
        .set("environment.network_mode = 'public'")
        .solve("pip install -q --break-system-packages six==1.17.0")
        .test(&grade("python3 -c 'import six; assert six.__version__ == \"1.17.0\"'"));
    // Some machines reach the index through a mirror at a private address.
    let run = project.json(
        "run tasks -a oracle --name r --allow-host pypi.org --allow-host files.pythonhosted.org",
        0,
    );
    let trial = project.json("show r/1", 0);
    assert_eq!(run["summary"][0]["mean"], 1.0, "{trial}");
    assert!(
        trial["history"][0]["hosts"].as_array().unwrap().iter().any(|it| it["host"] == "pypi.org")
    );
}

#[test]
fn awkward_files_are_captured_and_come_back() {
    let project = Project::new();
    project.task("odd").solve(
        "mkfifo pipe; truncate -s 1T sparse; echo a >one; ln one two; ln -s /nowhere link; echo b >$'\\xff'
         mkdir closed; echo c >closed/file; chmod 0 closed; cp /bin/true setuid; chmod 4755 setuid",
    ).test(&grade("[ \"$(stat -c %F,%s,%h,%a pipe sparse two link setuid closed/file | sed s/,$(stat -Lc %s /bin/true),/,/ | xargs)\" = \
        'fifo,0,1,644 regular file,1099511627776,1,644 regular file,2,2,644 symbolic link,8,1,777 regular file,1,4755 regular file,2,1,644' ] && [ -f $'\\xff' ]"));
    assert_eq!(project.json("run tasks -a oracle --name r", 0)["summary"][0]["mean"], 1.0);
    let regraded = project.json("regrade r", 0);
    assert_eq!(
        (&regraded["summary"][0]["mean"], &regraded["trials"][0]["notes"]),
        (&json!(1.0), &json!([]))
    );
}

fn processes_naming(marker: &str) -> usize {
    let commands = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|it| std::fs::read(it.ok()?.path().join("cmdline")).ok());
    commands.filter(|it| String::from_utf8_lossy(it).contains(marker)).count()
}

#[test]
fn ctrl_c_leaves_no_process_folder_or_cgroup() {
    for user in [Some(User::current()), User::ordinary()].into_iter().flatten() {
        let project = Project::of(user);
        let marker = format!("600.{}{}", std::process::id(), user.uid);
        project
            .task("slow")
            .set("environment.memory_mb = 256")
            .solve(&format!("trap '' TERM INT; setsid sleep {marker} & sleep {marker}"));
        let mut command = project.command("run tasks -a oracle -k 4 -n 2 --json");
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let id = child.id();
        wait_until("the agents' start", || processes_naming(&marker) == 4);
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        let run = project.finish(child.wait_with_output().unwrap()).expect(130).json();
        assert_eq!((&run["summary"][0]["pending"], processes_naming(&marker)), (&json!(4), 0));
        let mut find = Command::new("find");
        find.args([project.cache(), "/sys/fs/cgroup".into()])
            .args(["-name", "layers", "-prune", "-o"]);
        let left = find.args([
            "(",
            "-name",
            &format!("{id}-*"),
            "-o",
            "-name",
            &format!("trialrun-{id}-*"),
            ")",
            "-print",
        ]);
        assert_eq!(String::from_utf8_lossy(&left.output().unwrap().stdout), "");
    }
}

#[test]
fn tokens_match_a_real_servers_own_count() {
    let model = testbed().join("SmolLM2-135M-Instruct-Q8_0.gguf");
    let Some(()) = needs("llama.cpp and its model", model.exists().then_some(())) else { return };
    let port = free_port();
    let mut server =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/llama-server"));
    server.args([&port.to_string(), "--threads", "1"]).stdout(Stdio::null()).stderr(Stdio::null());
    let _server = Stopped(server.spawn().unwrap());
    wait_until("the server's start", || fetch(port, "/health").is_some());
    let project = Project::new();
    project.task("plain");
    let run = project.json(&format!("run tasks -a tool-loop -m openai/smollm2 -k 2 -n 1 --base-url http://127.0.0.1:{port}/v1"), 0);
    let metrics = fetch(port, "/metrics").unwrap();
    let counted = |name| {
        metrics.lines().find_map(|it| it.strip_prefix(name)?.trim().parse::<u64>().ok()).unwrap()
    };
    let [input, cached, output] = ["input_tokens", "cached_tokens", "output_tokens"]
        .map(|it| run["summary"][0]["usage"][it].as_u64().unwrap());
    assert!(cached > 0 && output > 0, "{run}");
    assert_eq!(
        (input - cached, output),
        (counted("llamacpp:prompt_tokens_total"), counted("llamacpp:tokens_predicted_total"))
    );
    assert_eq!(run["trials"][0]["ended"], "finished");
}

#[test]
fn a_secret_in_a_files_name_is_blotted_out_and_the_rest_is_kept() {
    let project = Project::new().env("STAGE", "production");
    project
        .task("plain")
        .set("environment.env.STAGE = '${STAGE}'")
        .solve("touch $STAGE; echo 42 >out.txt");
    project.run("run tasks -a oracle --allow-env STAGE --name r").expect(0);
    let changes = project.json("show r/1", 0)["changes"].clone();
    assert_eq!([&changes[0]["path"], &changes[1]["path"]], ["/app/out.txt", "/app/**********"]);
}

#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let project = Project::new();
    let marker = format!("1.{}", std::process::id());
    project.task("slow").solve(&format!("sleep {marker}"));
    let (run, mut nohup) = (project.command("run tasks -a oracle"), Command::new("nohup"));
    nohup.arg(run.get_program()).args(run.get_args()).current_dir(project.path(""));
    nohup.envs(run.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let child =
        nohup.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the agent's start", || processes_naming(&marker) > 0);
    kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
    project.finish(child.wait_with_output().unwrap()).expect(0);
}
