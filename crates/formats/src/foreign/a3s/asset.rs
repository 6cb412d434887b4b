//! `.a3s/asset.acl`: the package of a judge or of an agent.

use std::path::Path;

use trialrun_core::{Agent, Blobs, Env, Error, Program, Result, Warning};
use trialrun_plumbing::quoted;

use super::acl::Node;
use crate::agent::builtin_agent;
use crate::folder::{Folder, Kind};
use crate::foreign::refuse_tasks;
use crate::pack::{Contents, Part};
use crate::report::Report;

const FILE: &str = ".a3s/asset.acl";
const KEYS: &str =
    "version category kind name description service created_by source metadata runtime capability";

pub struct Asset<'a> {
    folder: &'a Folder<'a>,
    root: Node,
}

/// `None` if `path` is no package.
pub fn candidate(
    path: &Path,
    has_model: bool,
    blobs: &dyn Blobs,
) -> Option<Result<(Agent, Vec<Warning>)>> {
    let path = if path.ends_with(FILE) { path.ancestors().nth(2)? } else { path };
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    path.join(FILE).is_file().then(|| {
        let (folder, report) = (Folder::on_disk(path)?, Report::default());
        let agent = Asset::read(&folder)?.agent(has_model, blobs, &report)?;
        report.finish(Some(agent)).map_err(|mut errors| errors.swap_remove(0))
    })
}

impl<'a> Asset<'a> {
    pub fn read(folder: &'a Folder<'a>) -> Result<Self> {
        let text = folder.required_text(FILE, "it names the package's entrypoint")?;
        let root = Node::acl(&text, &folder.shown(FILE))?;
        root.only(KEYS)?.need("version")?.one_of("a3s.asset.v1")?;
        root.need("category")?.one_of("agent")?;
        Ok(Self { folder, root })
    }

    pub fn source(&self) -> Result<&Node> {
        self.root.need("source")?.only("entrypoint package_path definition_path")
    }

    pub fn check_file(&self, path: &str, named_by: &Node) -> Result<()> {
        match self.folder.find(path)? {
            Some((_, Kind::File)) => Ok(()),
            _ => Err(named_by
                .error(format!("there is no file `{path}`"))
                .hint("add it, or correct the path")),
        }
    }

    fn agent(&self, has_model: bool, blobs: &dyn Blobs, report: &Report) -> Result<Agent> {
        let (source, runtime) = (self.source()?, self.root.get("runtime"));
        let name = self.root.get("name").map_or_else(|| self.folder.name(), Node::word)?;
        let name = name.replace(char::is_control, " ");
        let protocols = "agent-tool a3s-code-exec codex-exec";
        let protocol = runtime.map_or(Ok("agent-tool"), |it| it.choice("protocol", protocols))?;
        if let Some(product) = protocol.strip_suffix("-exec") {
            let missing = || Error::new(format!("there is no built-in agent `{product}`"));
            let mut agent = builtin_agent(product).ok_or_else(missing)??;
            agent.setup.append_system_prompt =
                Some(self.definition(source.need("definition_path")?)?.1);
            return Ok(Agent { name, ..agent });
        }
        if let Some(path) = source.get("definition_path").filter(|_| has_model) {
            let (steps, prompt) = self.definition(path)?;
            let max_turns = steps.ok_or_else(|| {
                self.folder
                    .error(
                        path.text().unwrap_or_default(),
                        "`max_steps` is missing or not in 1..1000",
                    )
                    .hint("give it in the front matter, between two lines of ---")
            })?;
            let message = format!("`tool-loop` stands in for a3s-code-core to run `{name}`");
            report.warn(path.error(message).hint("its tools differ, so its scores are not A3S's"));
            let mut agent =
                Agent::new(name, Program::ToolLoop { max_turns, files: None, env: Env::new() });
            agent.setup.system_prompt = Some(prompt);
            return Ok(agent);
        }
        let entrypoint = source.need("entrypoint")?;
        let path = entrypoint.relative()?;
        self.check_file(&path, entrypoint)?;
        let command = format!("exec /bin/sh {} \"$PWD\"", quoted(&format!("/agent/{path}")));
        let contents = Contents::of(self.folder, Part::Agent, &[], report)?;
        refuse_tasks(&self.folder.shown(""), contents.names())?;
        let is_private =
            |it: &&Path| [".a3s/config.acl", ".a3s/bench"].iter().any(|name| it.ends_with(name));
        if let Some(private) = contents.names().find(is_private) {
            let error = self
                .folder
                .error(private, "this is in the agent's folder, where the agent could read it");
            return Err(error.hint("give the agent a folder of its own"));
        }
        let files = Some(contents.pack(blobs)?);
        Ok(Agent::new(name, Program::Command { command, files, env: Env::new() }))
    }

    /// Its `max_steps`, and the text after the front matter.
    fn definition(&self, named_by: &Node) -> Result<(Option<u32>, String)> {
        let path = named_by.relative()?;
        self.check_file(&path, named_by)?;
        let text = self.folder.text(&path)?.unwrap_or_default();
        let parts = text.trim_start().strip_prefix("---").and_then(|it| it.split_once("\n---"));
        let (front, body) = parts.unwrap_or(("", &text));
        let fields = front.lines().filter_map(|it| it.split('#').next()?.split_once(':'));
        let mut steps = fields.filter(|it| it.0.trim().eq_ignore_ascii_case("max_steps"));
        let steps = steps.next().and_then(|it| it.1.trim().parse().ok());
        Ok((steps.filter(|it| (1..=1000).contains(it)), body.trim().into()))
    }
}
