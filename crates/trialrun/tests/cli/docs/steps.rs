//! What a page has its reader do, in order.

use std::ops::Range;

use crate::support::markdown::{Block, Page};

/// The README's first command. The binary under test stands in for the one that it builds.
const FROM_THE_CHECKOUT: &str = "cargo run --release -p trialrun -- ";

pub struct Step {
    pub lines: Range<usize>,
    pub action: Action,
}

pub enum Action {
    /// With its continued lines and its here-document.
    Run(String),
    /// A block that opens as in "toml file=PATH".
    Write { path: String, text: String },
    /// A block that opens with "text output": lines that the `sh` block before it prints.
    Read { block: Range<usize>, shown: String },
}

impl Step {
    pub fn is_command(&self) -> bool {
        matches!(self.action, Action::Run(_))
    }

    pub fn begins(&self, start: &str) -> bool {
        matches!(&self.action, Action::Run(command) if command.starts_with(start))
    }

    /// A script of ours that is not run must at least be there.
    pub fn missing_script(&self) -> Option<String> {
        let Action::Run(command) = &self.action else { return None };
        let is_ours =
            |it: &&str| ["scripts/", "bench/", ".ci/"].iter().any(|at| it.starts_with(at));
        let mut scripts = command.split_whitespace().filter(is_ours);
        let missing = scripts.find(|it| !super::checkout().join(it).exists())?;
        Some(format!("line {}: there is no {missing}", self.lines.start))
    }
}

/// The steps, and the blocks in which a command could go unnoticed.
pub fn of(page: &Page) -> (Vec<Step>, Vec<String>) {
    let (mut steps, mut faults, mut last_script) = (Vec::new(), Vec::new(), 0..0);
    for block @ Block { info, line, text } in &page.blocks {
        let lines = *line..line + text.lines().count();
        let is_command = |it: &str| {
            it.starts_with("$ ") || it.starts_with("trialrun ") && !it.starts_with("trialrun =")
        };
        if let Some((_, path)) = info.split_once(" file=") {
            let action = Action::Write { path: path.into(), text: text.clone() };
            steps.push(Step { lines, action });
        } else if info == "sh" {
            steps.extend(commands(block));
            last_script = lines;
        } else if info == "text output" {
            let action = Action::Read { block: last_script.clone(), shown: text.clone() };
            steps.push(Step { lines, action });
        } else if info.is_empty() {
            faults.push(format!("line {line}: the block has no language"));
        } else if ["bash", "shell", "console"].contains(&&**info) || text.lines().any(is_command) {
            faults.push(format!("line {line}: a command belongs in an `sh` block"));
        }
    }
    (steps, faults)
}

fn commands(block: &Block) -> Vec<Step> {
    let (mut steps, mut lines) = (Vec::new(), block.text.lines().zip(block.line..));
    while let Some((first, start)) = lines.next() {
        let mut command = first.replacen(FROM_THE_CHECKOUT, "trialrun ", 1);
        let has_document = first.contains("<<'EOF'");
        while command.ends_with('\\') || has_document && !command.ends_with("\nEOF") {
            let (more, _) = lines.next().unwrap_or_else(|| panic!("line {start} does not end"));
            command = format!("{command}\n{more}");
        }
        if !command.is_empty() && !command.starts_with('#') {
            let lines = start..start + command.lines().count();
            steps.push(Step { lines, action: Action::Run(command) });
        }
    }
    steps
}
