//! The commands and files that a Markdown page shows, and whether the real parser takes them.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use super::Project;

/// What a page writes in place of a value that the parser checks.
const PLACEHOLDERS: [(&str, &str); 5] =
    [("N", "2"), ("USD", "2"), ("SECONDS", "2"), ("PORT", "2"), ("FROM=TO", "a=b")];
const SHELLS: [&str; 4] = ["", "sh", "bash", "console"];

#[derive(Debug, PartialEq)]
pub struct Mention {
    pub line: usize,
    /// After `trialrun`.
    pub arguments: Vec<String>,
    /// In a sentence, where a command may be named without what it requires.
    pub is_inline: bool,
}

#[derive(Debug)]
pub struct Block {
    /// What follows the opening fence.
    pub info: String,
    pub line: usize,
    pub text: String,
}

#[derive(Debug, Default)]
pub struct Page {
    pub blocks: Vec<Block>,
    pub headings: Vec<String>,
    /// Where its links and pictures lead.
    pub links: Vec<String>,
    pub commands: Vec<Mention>,
    /// Each long flag that stands in a sentence without its command.
    pub flags: Vec<String>,
    /// The path and text of each block that opens as in "toml file=PATH".
    pub files: Vec<(String, String)>,
}

impl Page {
    pub fn read(markdown: &str) -> Self {
        let (mut page, mut block) = (Self::default(), None);
        for (event, place) in Parser::new(markdown).into_offset_iter() {
            let line = markdown[..place.start].matches('\n').count() + 1;
            match (event, &mut block) {
                (Event::Code(code), _) if code.starts_with("--") => {
                    page.flags.extend(code.split([' ', '=']).next().map(String::from));
                }
                // A table's cell needs the backslash.
                (Event::Code(code), _) => page.scan(&code.replace("\\|", "|"), line, true),
                (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))), _) => {
                    block = Some((info.to_string(), line + 1, String::new()));
                }
                (Event::Start(Tag::CodeBlock(_)), _) => {
                    block = Some((String::new(), line, String::new()));
                }
                (Event::Text(more), Some((_, _, text))) => text.push_str(&more),
                (Event::End(_), Some((info, line, text))) => {
                    match info.split_once(" file=") {
                        Some((_, path)) => page.files.push((path.into(), text.clone())),
                        None if SHELLS.contains(&info.as_str()) => page.scan(text, *line, false),
                        None => {}
                    }
                    let blocks = block.take().map(|(info, line, text)| Block { info, line, text });
                    page.blocks.extend(blocks);
                }
                (Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }), _) => {
                    page.links.push(dest_url.to_string());
                }
                (Event::End(TagEnd::Heading(_)), _) => {
                    page.headings.push(markdown[place].trim_start_matches('#').trim().into());
                }
                _ => {}
            }
        }
        page
    }

    fn scan(&mut self, script: &str, first_line: usize, is_inline: bool) {
        let mut lines = script.lines().zip(first_line..);
        while let Some((text, line)) = lines.next() {
            let mut text = text.to_owned();
            while text.ends_with('\\') {
                text.pop();
                text += lines.next().map_or("", |it| it.0);
            }
            let Some(words) = shlex::split(&text) else {
                assert!(!text.contains("trialrun "), "line {line} has an open quote: {text}");
                continue;
            };
            for command in words.split(|it| ["|", "&&", "||", ";", "&"].contains(&it.as_str())) {
                let is_prefix = |it: &&String| {
                    ["$", "systemd-run"].contains(&it.as_str())
                        || it.contains('=')
                        || it.starts_with('-')
                };
                let is_redirection =
                    |it: &String| it.trim_start_matches('2').starts_with(['<', '>']);
                let mut words = command.iter().skip_while(is_prefix).cloned();
                if words.next().is_some_and(|it| it == "trialrun") {
                    let arguments = words.take_while(|it| !is_redirection(it)).collect();
                    self.commands.push(Mention { line, arguments, is_inline });
                }
            }
        }
    }

    /// What the parser says of each command that it refuses. Nothing is run.
    pub fn refused(&self, project: &Project) -> Vec<String> {
        let refusal = |Mention { line, arguments, is_inline }: &Mention| {
            let filled = arguments.iter().map(|word| {
                PLACEHOLDERS.iter().find(|it| it.0 == word).map_or(word.as_str(), |it| it.1)
            });
            let ran =
                project.finish(project.command("--parse-only").args(filled).output().unwrap());
            let only_names_it =
                ["required arguments were not provided", "requires a subcommand", "\nCommands:"];
            let is_excused = *is_inline && only_names_it.iter().any(|it| ran.stderr.contains(it));
            (ran.code != 0 && !is_excused)
                .then(|| format!("line {line}: trialrun {}\n{}", arguments.join(" "), ran.stderr))
        };
        self.commands.iter().filter_map(refusal).collect()
    }

    /// The lone flags that none of the page's commands takes.
    pub fn unknown_flags(&self, project: &Project) -> Vec<&str> {
        let mut unknown: Vec<_> = self.flags.iter().map(String::as_str).collect();
        for command in &self.commands {
            if !unknown.is_empty() {
                let words = command.arguments.iter().take_while(|it| !it.starts_with('-'));
                let mut asked = project.command("--parse-only");
                let help = project.finish(asked.args(words).arg("--help").output().unwrap());
                unknown
                    .retain(|flag| !help.stdout.split([' ', '\n', ',', ']']).any(|it| it == *flag));
            }
        }
        unknown
    }
}

#[test]
fn wrong_commands_are_found_wherever_a_page_has_them() {
    let page = Page::read(
        "Use `trialrun dataset create`, `trialrun chek`, `--no-cache` or `--no-cash`.\n\n\
         ```sh\nA=1 trialrun check 'my tasks' \\\n  -k N --json | jq . # fine\n\
         cd x && trialrun run tasks -k many >out\ntrialrun dataset show\n```\n\n    \
         trialrun run tasks --no-such\n\n\
         ```toml file=a/b.toml\nx = 1\n```\n",
    );
    assert_eq!(page.commands[2].arguments, ["check", "my tasks", "-k", "N", "--json"]);
    assert_eq!(page.files, [("a/b.toml".into(), "x = 1\n".into())]);
    let project = Project::new();
    let refused = page.refused(&project);
    assert_eq!(
        Vec::from_iter(refused.iter().filter_map(|it| it.lines().next())),
        [
            "line 1: trialrun chek",
            "line 6: trialrun run tasks -k many",
            "line 7: trialrun dataset show",
            "line 10: trialrun run tasks --no-such"
        ]
    );
    assert_eq!(page.unknown_flags(&project), ["--no-cash"]);
}
