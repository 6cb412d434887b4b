//! The tools, MCP servers and skills that a task offers an agent.

use serde_json::json;
use trialrun_core::{McpServer, Offer, TaskTool};

use crate::document::Value;

pub fn offer(root: &Value) -> Offer {
    let (environment, ours) = (root.get("environment"), root.get("trialrun"));
    let path = |value: Value, example| {
        let path = value.string()?;
        value.expect(path.starts_with('/').then(|| path.into()), "absolute", example)
    };
    let skills_dir = Some(environment.get("skills_dir")).filter(Value::asks_for_something);
    Offer {
        mcp_servers: mcp_servers(&environment.get("mcp_servers")),
        tools: named(&ours.get("tools"), tool),
        skills_dir: skills_dir.and_then(|it| path(it, "\"/skills\"")),
        reply_file: path(ours.get("reply_file"), "\"/app/answer.txt\""),
    }
}

pub fn mcp_servers(list: &Value) -> Vec<McpServer> {
    named(list, |name, table| {
        let (transport, url) = (table.get("transport"), table.get("url"));
        let over_http =
            [("stdio", false), ("sse", true), ("streamable-http", true), ("http", true)];
        if transport.choice(&over_http).unwrap_or(url.exists()) {
            let hint = "run the server in the sandbox, with transport = \"stdio\" and a `command`";
            table.refuse("MCP servers over HTTP are", hint);
            return None;
        }
        table.allow_only(&["name", "transport", "command", "args", "env", "url", "headers"]);
        let args = table.get("args").items(r#"["a", "b"]"#);
        let argv = [required(table, "command")?.into()].into_iter();
        let argv = argv.chain(args.iter().filter_map(Value::scalar)).collect();
        Some(McpServer { name, argv, env: table.get("env").env() })
    })
}

fn tool(name: String, table: &Value) -> Option<TaskTool> {
    table.allow_only(&["name", "description", "parameters", "command"]);
    if name == "bash" {
        table.get("name").error("`bash` is the name of the shell tool", "choose another name");
    }
    let mut parameters = table.get("parameters").json_table();
    parameters.entry("type").or_insert(json!("object"));
    parameters.entry("properties").or_insert(json!({}));
    Some(TaskTool {
        name,
        description: required(table, "description")?.into(),
        parameters: parameters.into(),
        command: required(table, "command")?.into(),
    })
}

/// A list of tables, each with a name of its own.
fn named<T>(list: &Value, read: impl Fn(String, &Value) -> Option<T>) -> Vec<T> {
    let mut names = Vec::new();
    let one = |table: &Value| {
        required(table, "name")?;
        let name = tool_name(&table.get("name"))?;
        if names.contains(&name) {
            table.error(format!("two of `{}` are named `{name}`", list.name), "rename one");
        }
        names.push(name.clone());
        read(name, table)
    };
    list.tables().iter().filter_map(one).collect()
}

/// As every provider accepts it.
pub fn tool_name(value: &Value) -> Option<String> {
    let name = value.string()?;
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
    let name = (is_plain && name.len() <= 64).then(|| name.into());
    value.expect(name, "up to 64 letters, digits, `_` and `-`", "\"search\"")
}

fn required<'a>(table: &Value<'a>, key: &str) -> Option<&'a str> {
    if !table.get(key).exists() {
        table.error(
            format!("each of `{}` needs a `{key}`", table.name),
            format!("add {key} = \"...\""),
        );
    }
    table.get(key).string()
}
