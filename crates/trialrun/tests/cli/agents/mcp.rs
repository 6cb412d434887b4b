//! MCP servers over HTTP. An outside one has an address that is reserved for examples, and is a
//! server of the test's own in the place of the host's proxy, so that nothing leaves the machine.

use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;
use trialrun_scripted::{Answer, Request, Server};

use super::rig::{self, SOLUTION};
use crate::support::server::{Stopped, free_port, wait_until};
use crate::support::{Project, needs};

const SCRIPT: &str = include_str!("mcp_http.py");
const WORD: &str = "medlar-and-damson";

/// Calls every `reveal` that is offered, and then solves the task.
fn revealer() -> Server {
    let script = |request: &Request| {
        let mut reveals = request.tools.iter().filter(|it| it.ends_with("reveal"));
        match request.tool_results.len() {
            _ if request.tools.is_empty() => Answer::text("A title"),
            0 => Answer::shell(request, SOLUTION),
            done => reveals
                .nth(done - 1)
                .map_or(Answer::text("Done."), |it| Answer::tool_call(it, json!({}))),
        }
    };
    Server::start(script)
}

fn behind(project: Project, python: &Path, script: &str, arguments: &[&str]) -> (Project, Stopped) {
    let (port, mut command) = (free_port(), Command::new(python));
    command.args(["-c", script, "127.0.0.1", &port.to_string()]).args(arguments);
    let server =
        Stopped(command.current_dir(project.path("")).stderr(Stdio::null()).spawn().unwrap());
    wait_until("the MCP server's start", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    project.task("plain").set("environment.network_mode = 'public'");
    let project = project.env("no_proxy", "localhost");
    let names = ["http_proxy", "https_proxy"].into_iter();
    (names.fold(project, |it, name| it.env(name, format!("http://127.0.0.1:{port}"))), server)
}

fn entry(name: &str, transport: &str, url: &str) -> String {
    format!(
        "{{ name = '{name}', transport = '{transport}', url = '{url}', headers.X-Word = 'ripe ${{WORD}}' }}"
    )
}

fn tool_results(model: &Server) -> Vec<String> {
    model.requests().into_iter().rfind(|it| !it.tools.is_empty()).unwrap().tool_results
}

/// The agent calls a tool over each transport.
pub fn is_served(agent: &str, model_name: &str, more: &str) {
    let model = revealer();
    let (project, _server) =
        behind(rig::project(&model).env("WORD", WORD), "python3".as_ref(), SCRIPT, &[]);
    let servers = [
        entry("old", "sse", "http://203.0.113.7/sse"),
        entry("new", "http", "http://203.0.113.7/mcp"),
    ];
    let toml = format!("from = '{agent}'\nmcp_servers = [{}]\n{more}", servers.join(", "));
    project
        .write("mine/agent.toml", toml)
        .run(&format!("run tasks -a ./mine -m {model_name} --name r"))
        .expect(0);
    let (trial, results) = (rig::trial(&project, "r", 1), tool_results(&model));
    let revealed = results.iter().filter(|it| it.contains(&format!("it is ripe {WORD}"))).count();
    assert_eq!((revealed, trial.survivors), (2, 0), "{results:?} {}", rig::log(&project, &trial));
    assert!(trial.hosts.iter().any(|it| it.host == "203.0.113.7"));
}

#[test]
fn tool_loop_calls_a_tool_over_each_transport() {
    is_served("tool-loop", "openai/m", "");
}

#[test]
fn a_tasks_sidecar_is_waited_for_and_reached_with_no_network() {
    let model = revealer();
    let project = rig::project(&model);
    let compose = "services:
        mcp-server:
            image: host
            command: [sh, -c, 'sleep 1; exec python3 /server.py 0.0.0.0 8000']
            volumes: ['./server.py:/server.py:ro']";
    let servers = [("old", "sse", "sse"), ("new", "streamable-http", "mcp")]
        .map(|(name, kind, path)| entry(name, kind, &format!("http://mcp-server:8000/{path}")));
    (project.task("plain").file("environment/server.py", SCRIPT))
        .file("environment/docker-compose.yaml", compose)
        .set(&format!(
            "environment = {{ env.WORD = 'fig', mcp_servers = [{}] }}",
            servers.join(", ")
        ));
    assert_eq!(project.json("run tasks -a tool-loop -m openai/m", 0)["summary"][0]["mean"], 1.0);
    assert_eq!(tool_results(&model)[1..], ["it is ripe fig"; 2]);
}

#[test]
fn a_server_of_the_official_package_is_understood() {
    let Some(python) = rig::peer_python("mcp") else { return };
    for (transport, path) in [("sse", "sse"), ("streamable-http", "mcp")] {
        let (model, script) = (revealer(), include_str!("mcp_official.py"));
        let (project, _server) = behind(rig::project(&model), &python, script, &[transport]);
        let toml = format!(
            "{{ name = 'far', transport = '{transport}', url = 'http://203.0.113.7/{path}' }}"
        );
        project.task("plain").set(&format!(
            "environment.network_mode = 'public'\nenvironment.mcp_servers = [{toml}]"
        ));
        project.run("run tasks -a tool-loop -m openai/m").expect(0);
        assert_eq!(tool_results(&model)[1], "it is official");
    }
}

#[test]
fn a_headers_secret_goes_over_tls_and_stays_out_of_the_sandbox() {
    let project = Project::new().env("WORD", WORD);
    let words = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=mcp \
        -addext subjectAltName=IP:203.0.113.7 -addext basicConstraints=CA:FALSE";
    let made =
        Command::new("openssl").args(words.split(' ')).current_dir(project.path("")).output();
    let Some(_) = needs("openssl", made.ok()) else { return };
    let certificate = project.path("cert.pem");
    let project = project.env("SSL_CERT_FILE", certificate.display());
    let (project, _server) = behind(project, "python3".as_ref(), SCRIPT, &["cert.pem", "key.pem"]);
    // Reversed, so that blotting could not hide the word.
    let script = r#"{ env; cat /proc/*/environ /dev/task/mcp/*; } 2>&- | tr '\0' '\n' | rev
        coproc /dev/task/mcp/far
        for method in initialize tools/call; do
            echo "{\"id\":1,\"method\":\"$method\"}" >&"${COPROC[1]}"
            read -r answer <&"${COPROC[0]}"
        done
        echo "last: $(rev <<<"$answer")""#;
    let server = entry("far", "streamable-http", "https://203.0.113.7/mcp");
    let toml = format!(
        "command = 'bash /agent/main.sh'\nsupports = 'mcp_servers'\nmcp_servers = [{server}]"
    );
    project.agent("mine", script).write("mine/agent.toml", toml);
    project.run("run tasks -a mine --name r").expect(0);
    let trial = rig::trial(&project, "r", 1);
    let (log, drow) = (rig::log(&project, &trial), String::from_iter(WORD.chars().rev()));
    let (seen, answer) = log.split_once("last: ").unwrap();
    assert!(answer.contains(&drow) && !seen.contains(&drow), "{log}");
    assert_eq!(trial.survivors, 0);
}

#[test]
fn a_server_that_cannot_be_used_costs_nothing() {
    let model = revealer();
    let (project, _server) =
        behind(rig::project(&model).env("WORD", WORD), "python3".as_ref(), SCRIPT, &[]);
    let fails = |server: &str, code, words: &str| {
        project.write("mine/agent.toml", format!("from = 'tool-loop'\nmcp_servers = [{server}]"));
        project.run("run tasks -a mine -m openai/m").expect(code).says(words);
    };
    fails("{ name = 'a', url = 'http://203.0.113.7/sse' }", 3, "status 401: say the word");
    fails(&entry("a", "sse", "http://203.0.113.7/mcp"), 3, "status 405");
    fails(&entry("a", "sse", "http://203.0.113.7/astray"), 3, "it points to another server");
    fails(&entry("a", "sse", "ftp://203.0.113.7"), 2, "an http or https URL");
    fails("{ name = 'a', url = 'http://a', env.A = 'b' }", 2, "`env` is only for a server with");
    let server = entry("a", "sse", "http://203.0.113.7/sse");
    project.task("plain");
    fails(&server, 2, "is at http://203.0.113.7/sse, and the task has no network");
    project.task("plain").set(&format!("environment.mcp_servers = [{server}]"));
    fails("", 2, "needs `WORD`, which the task does not set");
    assert_eq!(model.connections(), 0);
}
