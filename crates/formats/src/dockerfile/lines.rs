//! A Dockerfile's text, cut into instructions.
//! Not `parse-dockerfile`, which stops at the first mistake: one reading here names them all.

use std::ops::Range;

use trialrun_core::resolve_word;

/// One instruction, with its continued lines joined.
pub struct Instruction {
    pub line: usize,
    pub text: String,
    pub heredocs: Vec<Heredoc>,
    /// Where each joined piece begins, in `text` and in the file.
    pieces: Vec<(usize, usize)>,
}

pub struct Heredoc {
    pub name: String,
    /// Absent if the file ends first.
    pub body: Option<String>,
    pub expands: bool,
    pub drops_tabs: bool,
}

impl Heredoc {
    pub fn content(&self) -> String {
        let tabs: &[char] = if self.drops_tabs { &['\t'] } else { &[] };
        let lines = self.body.iter().flat_map(|it| it.split_inclusive('\n'));
        lines.map(|line| line.trim_start_matches(tabs)).collect()
    }
}

impl Instruction {
    pub fn keyword(&self) -> String {
        first_word(&self.text).0.to_uppercase()
    }

    /// The leading `--name=value` words, and what follows them.
    pub fn flags_and_rest(&self) -> (Vec<(&str, &str)>, &str) {
        let (mut flags, mut rest) = (Vec::new(), first_word(&self.text).1);
        while rest.starts_with("--") {
            let (flag, after) = first_word(rest);
            flags.extend(
                (flag != "--").then(|| flag[2..].split_once('=').unwrap_or((&flag[2..], ""))),
            );
            rest = after;
        }
        (flags, rest)
    }

    /// Where a part of `text` stands in the file.
    pub fn bytes_of(&self, part: &str) -> Range<usize> {
        let in_file = |offset: usize| {
            let (in_text, in_file) =
                self.pieces[self.pieces.partition_point(|it| it.0 <= offset) - 1];
            in_file + offset - in_text
        };
        let start = offset_in(&self.text, part);
        in_file(start)..in_file(start + part.len().max(1) - 1) + 1
    }
}

fn offset_in(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// The line and the value of `# NAME=value`, among the directives that open the file.
pub fn directive<'a>(text: &'a str, name: &str) -> Option<(usize, &'a str)> {
    let directives = text.lines().map_while(|line| line.strip_prefix('#')?.split_once('='));
    let is_known = |it: &str| ["syntax", "escape", "check"].contains(&&*it.trim().to_lowercase());
    let mut directives = (1..).zip(directives.take_while(|it| is_known(it.0)));
    let (line, (_, value)) = directives.find(|(_, it)| it.0.trim().eq_ignore_ascii_case(name))?;
    Some((line, value.trim()))
}

pub fn instructions(file: &str) -> Vec<Instruction> {
    let escape = if matches!(directive(file, "escape"), Some((_, "`"))) { '`' } else { '\\' };
    let is_code =
        |(_, line): &(usize, &str)| !matches!(line.trim().chars().next(), None | Some('#'));
    let (mut lines, mut all) = ((1..).zip(file.lines()), Vec::new());
    while let Some((line, first)) = lines.find(is_code) {
        let (mut text, mut pieces, mut next) =
            (String::new(), Vec::new(), Some(first.trim_start()));
        while let Some(piece) = next {
            let continued =
                piece.trim_end().strip_suffix(escape).filter(|it| !it.ends_with(escape));
            pieces.push((text.len(), offset_in(file, piece)));
            text += continued.unwrap_or(piece);
            next = continued.and_then(|_| lines.find(is_code)).map(|it| it.1);
        }
        text.truncate(text.trim_end().len());
        let mut instruction = Instruction { line, text, heredocs: Vec::new(), pieces };
        instruction.heredocs = heredocs(&instruction);
        for heredoc in &mut instruction.heredocs {
            let mut body = String::new();
            for (_, line) in lines.by_ref() {
                if heredoc.name
                    == if heredoc.drops_tabs { line.trim_start_matches('\t') } else { line }
                {
                    heredoc.body = Some(body);
                    break;
                }
                body.extend([line, "\n"]);
            }
        }
        all.push(instruction);
    }
    all
}

/// Those that the instruction opens, as yet without their bodies.
fn heredocs(instruction: &Instruction) -> Vec<Heredoc> {
    let rest = instruction.flags_and_rest().1;
    if !matches!(&*instruction.keyword(), "RUN" | "COPY" | "ADD" | "ONBUILD")
        || list(rest).is_some()
    {
        return Vec::new();
    }
    let (mut words, mut found, mut in_arithmetic) =
        (split_words(rest).into_iter(), Vec::new(), false);
    while let Some(word) = words.next() {
        in_arithmetic = (in_arithmetic || word.contains("((")) && !word.contains("))");
        let opening = word.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix("<<");
        let is_heredoc = |it: &&str| !in_arithmetic && !it.contains('<') && !it.contains("))");
        let Some(opening) = opening.filter(is_heredoc) else { continue };
        let written = match opening.strip_prefix('-').unwrap_or(opening) {
            "" => words.next().unwrap_or_default(),
            written => written,
        };
        found.push(Heredoc {
            name: resolve_word(written, &|name| Some(format!("${name}"))).unwrap_or(written.into()),
            body: None,
            expands: !written.contains(['"', '\'']),
            drops_tabs: opening.starts_with('-'),
        });
    }
    found
}

/// The strings of an instruction's JSON form. Anything else is its shell form.
pub fn list(text: &str) -> Option<Vec<String>> {
    serde_json::from_str(text).ok()
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(text.find(gaps()).unwrap_or(text.len()));
    (word, rest.trim_start())
}

pub fn split_words(text: &str) -> Vec<&str> {
    text.split(gaps()).filter(|word| !word.is_empty()).collect()
}

/// Fed each character in turn, it tells white space that is neither quoted nor escaped.
fn gaps() -> impl FnMut(char) -> bool {
    let (mut quote, mut escaped) = (None, false);
    move |c| {
        match (c, quote) {
            _ if escaped => escaped = false,
            _ if Some(c) == quote => quote = None,
            ('\\', None | Some('"')) => escaped = true,
            ('"' | '\'', None) => quote = Some(c),
            (_, None) => return c.is_whitespace(),
            _ => {}
        }
        false
    }
}
