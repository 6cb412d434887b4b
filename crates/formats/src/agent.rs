//! `agent.toml`: an agent of its own, or a variant of a built-in one.

use std::path::Path;

use trialrun_catalog as catalog;
use trialrun_core::{
    Agent, Blobs, Digest, Env, Error, Feature, Install, Program, Remote, Result, RlmKind,
    SelfEdits, Setup, Transport, Warning, asked_variable,
};
use trialrun_plumbing::only_descends;

use crate::aid;
use crate::document::{Document, Value, suggestion};
use crate::folder::{Folder, folder_of};
use crate::offer::{mcp_servers, tool_name};
use crate::pack::{Contents, Part};
use crate::report::Report;

const DEFAULT_MAX_TURNS: u32 = 50;
const APIS: [&str; 4] = ["chat", "responses", "messages", "gemini"];

const KINDS: [&str; 3] = ["command", "program", "from"];
/// How a command is installed and told of its choices.
const DEFINITION: [&str; 6] =
    ["install", "apis", "supports", "config", "mcp_entry", "settings_file"];
const CHOICES: [&str; 18] = [
    "name",
    "version",
    "env",
    "protocol",
    "max_turns",
    "system_prompt",
    "append_system_prompt",
    "workspace",
    "skills",
    "mcp_servers",
    "tools",
    "settings",
    "auxiliary_models",
    "follow_up",
    "advisor",
    "best_of",
    "memory",
    "self_edits",
];

/// Reads an agent's folder, given as itself or as its `agent.toml`.
pub fn load_agent(path: &Path, blobs: &dyn Blobs) -> Result<(Agent, Vec<Warning>)> {
    if let Some(foreign) = crate::foreign::agent(path, blobs) {
        return foreign;
    }
    let folder = Folder::on_disk(folder_of(path, "agent.toml")?)?;
    let hint = "add it, with a line like command = \"python3 /agent/main.py\"";
    let text = folder.required_text("agent.toml", hint)?;
    let (mut agent, mut warnings) = parse(&folder, &text)?;
    if let Program::Command { files, .. }
    | Program::ToolLoop { files, .. }
    | Program::Rlm { files, .. } = &mut agent.program
    {
        let (digest, more) = reporting(|report| pack(&folder, blobs, report).map(Some))?;
        *files = Some(digest);
        warnings.extend(more);
    }
    Ok((agent, warnings))
}

/// Reads an `agent.toml` that has no folder. `source` is `builtin:NAME`.
pub fn load_embedded_agent(source: &str, toml: &str) -> Result<Agent> {
    parse(&Folder::in_memory(source, &[]), toml).map(|(agent, _)| agent)
}

/// The catalogue's agent for `NAME` or `NAME@VERSION`, if it has one.
pub fn builtin_agent(name: &str) -> Option<Result<Agent>> {
    let (plain, version) = name.split_once('@').map_or((name, None), |it| (it.0, Some(it.1)));
    let text = catalog::text(&format!("agents/{plain}.toml"))?;
    Some(load_embedded_agent(&format!("builtin:{plain}"), text).and_then(|mut agent| {
        version.into_iter().try_for_each(|version| set_version(&mut agent, version))?;
        Ok(Agent { name: name.into(), ..agent })
    }))
}

/// The keys of [`CHOICES`] that this agent honours.
pub fn choices(agent: &Agent) -> Vec<&'static str> {
    let setup = &agent.setup;
    let honours = |key: &&str| match (&agent.program, *key) {
        (_, "name") => true,
        (Program::Oracle | Program::Nop, _) => false,
        (_, "best_of") => true,
        (Program::Direct, key) => key.ends_with("system_prompt") || key == "follow_up",
        (_, "advisor") => true,
        (Program::Rlm { kind: RlmKind::Repl, .. }, key) => {
            !["version", "protocol", "max_turns", "tools"].contains(&key)
        }
        (Program::Rlm { kind: RlmKind::Lambda, .. }, key) => {
            key.ends_with("system_prompt")
                || ["workspace", "settings", "auxiliary_models"].contains(&key)
        }
        (Program::ToolLoop { .. }, key) => {
            !["version", "protocol", "settings", "auxiliary_models"].contains(&key)
        }
        (_, "env" | "workspace" | "auxiliary_models" | "memory" | "self_edits") => true,
        (_, "version") => setup.install.is_some(),
        (_, "settings") => setup.settings_file.is_some(),
        (_, "protocol") => setup.supports.contains(&Feature::Acp),
        (_, "mcp_servers" | "follow_up") if setup.acp => true,
        (_, key) => Feature::NAMED.iter().any(|it| it.0 == key && setup.supports.contains(&it.1)),
    };
    CHOICES.into_iter().filter(honours).collect()
}

fn set_version(agent: &mut Agent, version: &str) -> Result<()> {
    let Some(install) = &mut agent.setup.install else {
        return Err(Error::new(format!("`{}` is not installed, so it has no version", agent.name)));
    };
    // A tag or a range would name another program tomorrow.
    let is_exact = version.starts_with(|it: char| it.is_ascii_digit())
        && version.chars().all(|it| it.is_ascii_alphanumeric() || ".-+".contains(it));
    if !is_exact {
        return Err(Error::new(format!("`{version}` is not an exact version"))
            .hint("give one such as 1.2.3"));
    }
    install.version = version.into();
    Ok(())
}

/// Gives the first error that `read` returns or reports.
fn reporting<T>(read: impl FnOnce(&Report) -> Result<Option<T>>) -> Result<(T, Vec<Warning>)> {
    let report = Report::default();
    let value = report.ok(read(&report)).flatten();
    report.finish(value).map_err(|mut errors| errors.swap_remove(0))
}

fn parse(folder: &Folder, text: &str) -> Result<(Agent, Vec<Warning>)> {
    reporting(|report| {
        let document = Document::parse(folder.shown("agent.toml"), text, report)?;
        let root = document.root();
        let name = root.get("name");
        let declared = name.string().and_then(|text| {
            let plain = !text.contains(char::is_control);
            name.expect(plain.then_some(text.trim()), "one line of text", "\"my-agent\"")
        });
        let name = declared.map_or_else(|| folder.name(), Ok)?.to_owned();
        let Some(mut agent) = base(&root, &name) else { return Ok(None) };
        choose(&mut agent, &root, folder)?;
        Ok(Some(Agent { name, ..agent }))
    })
}

/// The agent before its choices.
fn base(root: &Value, name: &str) -> Option<Agent> {
    let [command, program, from] = KINDS.map(|key| root.get(key));
    let definition: &[&str] = if command.exists() { &DEFINITION } else { &[] };
    root.allow_only(&[&KINDS[..], &CHOICES, definition].concat());
    let given: Vec<_> = [&command, &program, &from].into_iter().filter(|it| it.exists()).collect();
    if given.len() != 1 {
        given.last().unwrap_or(&&program).error(
            "an agent needs either `command` or `program`, or else `from`",
            "write command = \"python3 /agent/main.py\" or from = \"claude-code\" above any [table]",
        );
        return None;
    }
    if from.exists() {
        let wanted = from.string()?;
        let Some(found) = builtin_agent(wanted.strip_prefix("builtin:").unwrap_or(wanted)) else {
            let hint = suggestion(wanted, catalog::names("agents").into_iter());
            from.error(format!("there is no built-in agent `{wanted}`"), hint);
            return None;
        };
        return found.map_err(|error| report(&from, error)).ok();
    }
    if command.exists() {
        let command = command.string()?.into();
        let program = Program::Command { command, files: None, env: Env::new() };
        return Some(Agent { setup: definition_of(root), ..Agent::new(name, program) });
    }
    let tool_loop =
        Program::ToolLoop { max_turns: DEFAULT_MAX_TURNS, files: None, env: Env::new() };
    let rlm = |kind| Program::Rlm { kind, files: None, env: Env::new() };
    let (repl, lambda) = (rlm(RlmKind::Repl), rlm(RlmKind::Lambda));
    let kind = program.choice(&[
        ("oracle", &Program::Oracle),
        ("nop", &Program::Nop),
        ("direct", &Program::Direct),
        ("tool-loop", &tool_loop),
        ("rlm", &repl),
        ("lambda-rlm", &lambda),
    ])?;
    if matches!(kind, Program::ToolLoop { .. }) && !root.get("system_prompt").exists() {
        let hint = "add system_prompt = \"...\", or write from = \"tool-loop\" to keep its own";
        program.error("a tool-loop agent needs a `system_prompt`", hint);
    }
    Some(Agent::new(name, kind.clone()))
}

fn report(value: &Value, error: Error) {
    value.error(error.message, error.hint.unwrap_or_else(|| "remove the version".into()));
}

fn definition_of(root: &Value) -> Setup {
    let (install, apis, config) = (root.get("install"), root.get("apis"), root.get("config"));
    if install.exists() && !root.get("version").exists() {
        install.error("`install` needs a `version`", "add version = \"1.2.3\"");
    }
    apis.allow_only(&APIS);
    for (path, file) in config.entries().iter().filter(|it| !only_descends(it.0)) {
        file.error(format!("`{path}` leads out of the state folder"), "give a relative path");
    }
    let (config, settings_file) = (config.json_table(), root.get("settings_file"));
    let features = root.get("supports").strings();
    let mut supports: Vec<_> =
        features.iter().filter_map(|it| it.1.choice(&Feature::NAMED)).collect();
    supports.extend(root.get("protocol").exists().then_some(Feature::Acp));
    Setup {
        install: install.string().map(|it| Install { script: it.into(), ..Install::default() }),
        apis: apis
            .entries()
            .iter()
            .map(|(name, api)| (name.to_string(), api.json_table()))
            .collect(),
        supports,
        mcp_entry: Some(root.get("mcp_entry"))
            .filter(Value::exists)
            .map(|it| it.json_table().into()),
        settings_file: settings_file.string().and_then(|path| {
            let known = config.contains_key(path).then(|| path.into());
            settings_file.expect(known, "one of the files under [config]", "\"settings.json\"")
        }),
        config,
        ..Setup::default()
    }
}

fn choose(agent: &mut Agent, root: &Value, folder: &Folder) -> Result<()> {
    agent.setup.acp |= root.get("protocol").choice(&[("acp", ())]).is_some();
    let honoured = choices(agent);
    let refuse = |key: &str| {
        let hint = match root.get("command").exists() && Feature::NAMED.iter().any(|it| it.0 == key)
        {
            true => format!("if the command reads it, add supports = [\"{key}\"]"),
            false => format!("it takes: {}", honoured.join(", ")),
        };
        root.get(key).error(format!("`{}` cannot honour `{key}`", agent.name), hint);
    };
    // A variant's folders count by their usual names, so that none is silently left out.
    let mut folders = [None, None];
    for (key, found) in ["workspace", "skills"].into_iter().zip(&mut folders) {
        let value = root.get(key);
        *found = match value.string().map(|it| it.trim_start_matches("./").trim_end_matches('/')) {
            Some(path) => {
                let is_here = only_descends(path) && folder.is_folder(path)?;
                let example = format!("\"{key}\"");
                value.expect(is_here.then(|| path.into()), "a folder beside this file", &example)
            }
            None => (root.get("from").exists() && folder.is_folder(key)?).then(|| key.to_owned()),
        };
        if found.is_some() && !honoured.contains(&key) {
            refuse(key);
        }
    }
    CHOICES
        .into_iter()
        .filter(|it| root.get(it).exists() && !honoured.contains(it))
        .for_each(refuse);

    let version = root.get("version");
    if let Some(Err(error)) = version.string().map(|it| set_version(agent, it)) {
        report(&version, error);
    }
    let servers = mcp_servers(&root.get("mcp_servers"));
    if let Program::Command { env, .. } | Program::ToolLoop { env, .. } | Program::Rlm { env, .. } =
        &mut agent.program
    {
        // A server gets the host's variables by way of the agent.
        for server in &servers {
            let start =
                if matches!(server.transport, Transport::Http(_)) { Remote::HELD } else { "" };
            let variable =
                |it: &str| Some((format!("{start}{}", asked_variable(it)?.0), it.into()));
            env.extend(server.placeholders().into_iter().filter_map(variable));
        }
        env.extend(root.get("env").env());
    }
    if let Program::ToolLoop { max_turns, .. } = &mut agent.program {
        *max_turns = root.get("max_turns").count().unwrap_or(*max_turns);
    }
    let (setup, text) = (&mut agent.setup, |key| root.get(key).string().map(String::from));
    [setup.workspace, setup.skills] = folders;
    setup.system_prompt = text("system_prompt").or(setup.system_prompt.take());
    setup.append_system_prompt = text("append_system_prompt");
    setup.mcp_servers = servers;
    let tools = Some(root.get("tools")).filter(Value::exists);
    setup.tools = tools.map(|it| it.strings().iter().filter_map(|it| tool_name(&it.1)).collect());
    setup.settings = root.get("settings").json_table();
    setup.follow_up = root.get("follow_up").strings().iter().map(|it| it.0.into()).collect();
    setup.auxiliary_models =
        root.get("auxiliary_models").strings().iter().filter_map(|it| aid::model(&it.1)).collect();
    setup.advisor = aid::advisor(&root.get("advisor"));
    setup.best_of = aid::best_of(&root.get("best_of"));
    setup.memory = text("memory");
    setup.self_edits = root.get("self_edits").choice(&[
        ("capture", SelfEdits::Capture),
        ("carry", SelfEdits::Carry),
        ("forbid", SelfEdits::Forbid),
    ]);
    Ok(())
}

fn pack(folder: &Folder, blobs: &dyn Blobs, report: &Report) -> Result<Digest> {
    let contents = Contents::of(folder, Part::Agent, &[], report)?;
    crate::foreign::refuse_tasks(&folder.shown(""), contents.names())?;
    contents.pack(blobs)
}
