//! A project with a scripted model, and what its trials left in the store.

use trialrun_core::{Blobs, Trial};
use trialrun_scripted::{Answer, Request, Server};
use trialrun_store::Store;

use crate::support::{Project, needs, testbed};

pub const KEY: &str = "sk-test-0123456789abcdef";
pub const SOLUTION: &str = "echo 42 >/app/out.txt";

/// A model for each protocol, with the end of that protocol's path.
pub const MODELS: [(&str, &str); 4] = [
    ("openai/m", "/chat/completions"),
    ("azure/m", "/responses"),
    ("anthropic/m", "/messages"),
    ("google/m", "enerateContent"),
];

/// Has the task `tasks/plain`, and every provider of [`MODELS`] at `server`.
pub fn project(server: &Server) -> Project {
    let urls = [
        "OPENAI_BASE_URL",
        "AZURE_OPENAI_ENDPOINT",
        "ANTHROPIC_BASE_URL",
        "GOOGLE_GEMINI_BASE_URL",
    ];
    let keys = ["OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"];
    let lines = urls.map(|it| format!("{it}={}\n", server.url())).concat();
    let project = Project::new();
    project.write(".env", lines + &keys.map(|it| format!("{it}={KEY}\n")).concat()).task("plain");
    project
}

/// Runs each command in turn, and then says that it is done.
pub fn commands(request: &Request, commands: &[&str]) -> Answer {
    match commands.get(request.tool_results.len()).filter(|_| !request.tools.is_empty()) {
        Some(command) => Answer::shell(request, command),
        None => Answer::text("Done."),
    }
}

pub fn solver() -> Server {
    Server::start(|request| commands(request, &[SOLUTION]))
}

/// Writes the folder `mine`, with an MCP server, a skill and a workspace file for `toml` to use.
pub fn variant(project: &Project, toml: &str) {
    project
        .write("mine/agent.toml", toml)
        .write("mine/server.sh", include_str!("server.sh"))
        .write(
            "mine/known/knots/SKILL.md",
            "---\nname: knots\ndescription: Ties a bowline.\n---\nLoop it.\n",
        );
}

pub const MCP: &str = "mcp_servers = [{ name = 'probe', command = 'bash', args = ['/agent/server.sh'], env.WORD = 'quince' }]\n";

/// The Python that `scripts/agent-peers` has installed this package for.
pub fn peer_python(name: &str) -> Option<std::path::PathBuf> {
    let folder = testbed().join(name);
    let python = folder.join("installed").exists().then(|| folder.join("bin/python"));
    needs(&format!("{name}, from `scripts/agent-peers {name}`"), python)
}

pub fn store(project: &Project) -> Store {
    Store::open(&project.path(".trialrun")).unwrap()
}

/// The last try.
pub fn trial(project: &Project, run: &str, number: u32) -> Trial {
    store(project).history(run, number).unwrap().tries.pop().unwrap()
}

pub fn log(project: &Project, trial: &Trial) -> String {
    trial.log.as_ref().map_or(String::new(), |log| log.text(&store(project)).unwrap())
}

/// The files in a trial's diff, without the folders around them.
pub fn changed(project: &Project, trial: &Trial) -> Vec<String> {
    let mut diff =
        tar::Archive::new(store(project).open(trial.diff.as_ref().unwrap().blob).unwrap());
    let entries = diff.entries().unwrap().map(Result::unwrap);
    let files = entries.filter(|it| !it.header().entry_type().is_dir());
    files.map(|it| it.path().unwrap().display().to_string()).collect()
}

#[track_caller]
pub fn assert_metered(trial: &Trial, server: &Server) {
    let (ours, theirs) = (trial.usage, server.ledger());
    assert_eq!(
        [
            ours.calls,
            ours.input_tokens,
            ours.cached_tokens,
            ours.output_tokens,
            ours.unmetered_calls
        ],
        [theirs.calls, theirs.input_tokens, theirs.cached_tokens, theirs.output_tokens, 0]
    );
}
