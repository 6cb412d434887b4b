//! What the agent is told: the commit's message or a model's draft, and the names that it needs.

use regex::regex;
use serde_json::json;
use trialrun_plumbing::is_unprintable;
use trialrun_reading::Prompt;

use super::change::{Change, added, removed};
use super::interface;

const MAX_STATEMENT_CHARS: usize = 8_000;
const MAX_QUOTED_CHARS: usize = 30_000;

/// A shorter line of the solution turns up in prose by chance.
const MIN_TELLING_BYTES: usize = 16;

pub struct Brief {
    pub message: String,
    pub prompt: Prompt,
    interface: String,
    /// The lines of the solution that a statement must not repeat.
    secrets: Vec<String>,
}

impl Brief {
    pub fn new(message: &str, change: &Change) -> Self {
        let (interface, code) = (interface::describe(change), added(&change.code));
        let quote = |lines: &[&str]| format!("{:.MAX_QUOTED_CHARS$}", lines.join("\n"));
        let user = json!({
            "message": quote(&[message]),
            "removed_code": quote(&removed(&change.code)),
            "added_code": quote(&code),
            "added_tests": quote(&added(&change.tests)),
        });
        let system = include_str!("data/draft-prompt.txt").into();
        let is_telling = |it: &&str| {
            let is_declared = interface.contains(it.trim_end_matches([':', '{', ' ']));
            it.len() >= MIN_TELLING_BYTES && is_code(it) && !is_declared
        };
        let secrets =
            code.iter().map(|it| it.trim()).filter(is_telling).map(String::from).collect();
        let prompt = Prompt { system, user: user.to_string() };
        Self { message: message.into(), prompt, interface, secrets }
    }

    /// `draft` takes the place of the message.
    pub fn instruction(&self, draft: Option<&str>, test: &str) -> String {
        let source = match draft {
            Some(_) => "A model drafted this description of it",
            None => "Its author described it so",
        };
        let statement = self.clean(draft.unwrap_or(&self.message));
        let quoted: String =
            statement.lines().map(|it| format!("> {it}").trim_end().to_owned() + "\n").collect();
        let interface = match &*self.interface {
            "" => String::new(),
            list => format!("The tests rely on these, which are new or have changed:\n\n{list}\n"),
        };
        format!(
            "Make a change to the project in /app. {source}:\n\n{quoted}\n{interface}\
             Tests that you cannot see will check the change, and those that pass now must still \
             pass. Your edits to tests are undone first, and test files that you add are removed. \
             The tests are run with:\n\n    {}\n",
            test.replace('\n', "\n    ")
        )
    }

    /// Without a pasted patch, lines of the solution, people's addresses and control characters.
    fn clean(&self, text: &str) -> String {
        let trailer = regex!(r"(?i)^([a-z-]+-by:|cc:|change-id:|\(cherry picked from)");
        let is_shown = |it: &char| !is_unprintable(*it);
        let text: String = text.chars().filter(is_shown).take(MAX_STATEMENT_CHARS).collect();
        let is_patch =
            |it: &&str| ["diff --git ", "--- a/", "@@ -"].iter().any(|start| it.starts_with(start));
        let lines = text.lines().take_while(|it| !is_patch(it)).filter(|it| !trailer.is_match(it));
        let text = Vec::from_iter(lines).join("\n");
        self.secrets.iter().fold(text.trim().into(), |text: String, it| text.replace(it, "[...]"))
    }
}

/// A comment or a docstring may well repeat the message, and says what is wanted.
fn is_code(line: &str) -> bool {
    let (code, prose) = (regex!(r"\w[(\[]|=|\$\("), regex!(r"(\p{L}+[,.]? ){5}"));
    code.is_match(line) && !prose.is_match(line)
}
