//! Gives each MCP server a script that starts it, or that stands in for it if it is over HTTP.

use std::net::IpAddr;

use trialrun_core::{Env, MAIN, McpServer, Remote, Result, Task, Transport, asked_variable};
use trialrun_gateway::Bridge;
use trialrun_plumbing::quoted;
use trialrun_sandbox::{Sandbox, TASK_FOLDER};

use crate::Assignment;
use crate::peer::PIDS;
use crate::state::Parcel;

/// Every client starts a server by this script, so that none filters its variables, expands its
/// words or speaks HTTP in a way of its own.
pub fn script(name: &str) -> String {
    format!("{TASK_FOLDER}/mcp/{name}")
}

/// The scripts work for as long as the bridges are kept.
pub fn add_scripts(
    parcel: &mut Parcel,
    servers: &[McpServer],
    sandbox: &mut dyn Sandbox,
    assignment: &Assignment,
) -> Result<Vec<Bridge>> {
    let mut bridges = Vec::new();
    for server in servers {
        let filled = |texts: &Env, start| filled(texts, server, start, &assignment.env);
        let text = match &server.transport {
            Transport::Stdio { argv, env } => {
                let env = assignment.variables().into_iter().chain(filled(env, ""));
                let words = env.map(|(name, value)| format!("{name}={value}")).chain(argv.clone());
                let words: Vec<_> = words.map(|it| quoted(&it)).collect();
                let folder = quoted(&assignment.workdir);
                format!("#!/bin/sh\necho $$ >>{PIDS}\ncd {folder}\nexec env {}\n", words.join(" "))
            }
            Transport::Http(remote) => {
                let proxy = assignment.env.get("https_proxy").and_then(|it| Remote::address(it));
                let proxy = proxy.filter(|_| is_outside(remote, assignment.task));
                let remote =
                    Remote { headers: filled(&remote.headers, Remote::HELD), ..remote.clone() };
                let bridge =
                    assignment.gateway.bridge(sandbox.listen()?, &remote, proxy.is_some())?;
                let (host, port) =
                    proxy.or_else(|| Remote::address(&remote.url)).unwrap_or_default();
                let text = format!(
                    "#!/usr/bin/env bash\npids={PIDS} bridge=/dev/tcp/127.0.0.1/{} server={}\n{}",
                    bridge.port(),
                    quoted(&format!("/dev/tcp/{host}/{port}")),
                    include_str!("../data/mcp-bridge.sh"),
                );
                bridges.push(bridge);
                text
            }
        };
        parcel.file(script(&server.name), text.as_bytes(), true)?;
    }
    Ok(bridges)
}

/// A placeholder gets the variable of its name, looked for first with `start` before it.
fn filled(texts: &Env, server: &McpServer, start: &str, env: &Env) -> Env {
    let fill = |text: String, placeholder: &str| {
        let (name, default) = asked_variable(placeholder).unwrap_or_default();
        let value = env.get(&format!("{start}{name}")).or_else(|| env.get(name));
        text.replace(placeholder, value.map(String::as_str).or(default).unwrap_or_default())
    };
    let fill_all = |text: &String| server.placeholders().into_iter().fold(text.clone(), fill);
    texts.iter().map(|(name, text)| (name.clone(), fill_all(text))).collect()
}

/// Whether it is in neither the sandbox nor one of the task's services.
pub fn is_outside(remote: &Remote, task: &Task) -> bool {
    let (host, _) = Remote::address(&remote.url).unwrap_or_default();
    let sidecars = task.environment.sidecars.iter().map(|it| &it.name);
    let aliases = task.environment.with_sidecars().flat_map(|it| &it.service.aliases);
    let mut names = sidecars.chain(aliases).map(String::as_str).chain(["localhost", MAIN]);
    !names.any(|name| name.eq_ignore_ascii_case(&host))
        && !host.parse().is_ok_and(|it: IpAddr| it.is_loopback() || it.is_unspecified())
}
