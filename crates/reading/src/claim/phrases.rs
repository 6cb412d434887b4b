//! Finds the phrases of `data/claim-phrases.txt`, which also says what each cue means.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::text::data_lines;

/// How many words `*` may stand for.
const GAP: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cue {
    Done,
    Did,
    Failed,
    Trouble,
    Doubt,
    Untested,
    Plan,
    Not,
    If,
    Aside,
    Excuse,
    Pause,
    Turn,
    But,
    Nothing,
}

/// By first word, the rest of each phrase. `^` is the start of a sentence.
static PHRASES: LazyLock<HashMap<&str, Vec<(Cue, &str)>>> = LazyLock::new(|| {
    let mut phrases: HashMap<_, Vec<_>> = HashMap::with_capacity(512);
    let mut cue = Cue::Nothing;
    for line in data_lines(include_str!("../../data/claim-phrases.txt")) {
        if let Some(heading) = line.strip_prefix('[') {
            cue = serde_json::from_value(heading.trim_end_matches(']').into())
                .expect("each heading of the phrase file names a cue");
            continue;
        }
        let (firsts, rest) = line.split_once(' ').unwrap_or((line, ""));
        for first in firsts.split('|') {
            phrases.entry(first).or_default().push((cue, rest));
        }
    }
    phrases
});

/// Each phrase's first word and cue. The longest phrase wins, and phrases do not overlap.
pub(super) fn find(words: &[String]) -> Vec<(usize, Cue)> {
    let mut found = Vec::new();
    let mut at = 0;
    while let Some(word) = words.get(at) {
        let firsts = [("^", 0), (word.as_str(), 1), (if is_number(word) { "#" } else { "" }, 1)];
        let matches = firsts[usize::from(at > 0)..].iter().flat_map(|&(first, used)| {
            let phrases = PHRASES.get(first).into_iter().flatten();
            phrases.filter_map(move |&(cue, rest)| {
                Some((used + length(rest, &words[at + used..])?, cue))
            })
        });
        let longest = matches.max_by_key(|(length, _)| *length);
        found.extend(longest.map(|(_, cue)| (at, cue)));
        at += longest.map_or(1, |(length, _)| length.max(1));
    }
    found
}

/// How many of the words the pattern covers.
fn length(pattern: &str, words: &[String]) -> Option<usize> {
    let (part, rest) = pattern.split_once(' ').unwrap_or((pattern, ""));
    match part {
        "" => Some(0),
        "$" => words.is_empty().then_some(0),
        "*" => {
            let gap = words.iter().take(GAP).take_while(|word| !blocks_gap(word)).count();
            (0..=gap).find_map(|skip| Some(skip + length(rest, &words[skip..])?))
        }
        _ => {
            let (word, words) = words.split_first()?;
            let fits = part.split('|').any(|option| match option {
                "#" => is_number(word),
                "_" => true,
                "-ed" => word.len() > 4 && word.ends_with("ed") && !PHRASES.contains_key(&**word),
                "-ing" => word.len() > 5 && word.ends_with("ing") && !word.ends_with("thing"),
                "@" => word == "quoted" || word.contains(['/', '.']) && !is_number(word),
                _ => option == word,
            });
            Some(1 + fits.then(|| length(rest, words))??)
        }
    }
}

fn is_number(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit())
}

/// A gap never swallows a word that would change the meaning of the phrase around it.
fn blocks_gap(word: &str) -> bool {
    let mut phrases = PHRASES.get(word).into_iter().flatten();
    phrases.any(|&(cue, rest)| {
        rest.is_empty() && matches!(cue, Cue::Not | Cue::If | Cue::Turn | Cue::But | Cue::Doubt)
    })
}
