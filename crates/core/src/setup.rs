//! How an agent's program is installed and launched, and what a variant of it chooses.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Digest, Env, Model};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub install: Option<Install>,
    /// The command speaks the Agent Client Protocol, instead of reading one prompt.
    pub acp: bool,
    /// The model protocols that it speaks, each with values for its templates. None means any.
    pub apis: BTreeMap<String, Map<String, Value>>,
    pub supports: Vec<Feature>,
    /// Templates of the files that it reads, by path in its state folder.
    pub config: Map<String, Value>,
    /// The template of one MCP server's entry.
    pub mcp_entry: Option<Value>,
    /// The one of `config` that `settings` are merged into.
    pub settings_file: Option<String>,

    pub system_prompt: Option<String>,
    pub append_system_prompt: Option<String>,
    /// A folder among the agent's files, laid into the working directory.
    pub workspace: Option<String>,
    /// A folder among the agent's files, with a folder for each skill.
    pub skills: Option<String>,
    pub mcp_servers: Vec<McpServer>,
    /// Of its own tools, it may use only these.
    pub tools: Option<Vec<String>>,
    pub settings: Map<String, Value>,
    pub auxiliary_models: Vec<Model>,
    /// Said one by one, in the same conversation, each time that it has finished.
    pub follow_up: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Install {
    pub version: String,
    pub script: String,
    /// What the script made, once a run has locked it.
    pub image: Option<Digest>,
}

/// What not every agent can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    SystemPrompt,
    AppendSystemPrompt,
    Skills,
    McpServers,
    Tools,
    FollowUp,
    Acp,
}

impl Feature {
    /// Each with its name in `agent.toml`.
    pub const NAMED: [(&str, Self); 7] = [
        ("system_prompt", Self::SystemPrompt),
        ("append_system_prompt", Self::AppendSystemPrompt),
        ("skills", Self::Skills),
        ("mcp_servers", Self::McpServers),
        ("tools", Self::Tools),
        ("follow_up", Self::FollowUp),
        ("acp", Self::Acp),
    ];
}

/// A server that runs in the sandbox and speaks on its standard input and output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct McpServer {
    pub name: String,
    pub argv: Vec<String>,
    pub env: Env,
}

/// What a task gives an agent beside its instruction and its files.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    pub mcp_servers: Vec<McpServer>,
    pub tools: Vec<TaskTool>,
    /// In the image, with a folder for each skill.
    pub skills_dir: Option<String>,
    /// Where the reply of an agent that has no tools is put.
    pub reply_file: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskTool {
    pub name: String,
    pub description: String,
    /// A JSON Schema of an object.
    pub parameters: Value,
    /// Reads the arguments as JSON on standard input.
    pub command: String,
}
