//! Reduces a Markdown message to the words that its writer states.

/// The sentences as lower-case words, without code, quotations and questions.
pub(super) fn statements(message: &str) -> Vec<Vec<String>> {
    let mut sentences = Vec::new();
    let mut in_code = false;
    for line in message.lines().map(str::trim) {
        if line.starts_with("```") {
            in_code ^= line.matches("```").count() == 1;
        } else if !in_code && !is_output(line) {
            split(&unquoted(line), &mut sentences);
        }
    }
    sentences.iter_mut().for_each(|words| mark_shortfalls(words));
    sentences
}

/// A quotation, or a line that a program printed.
fn is_output(line: &str) -> bool {
    let first = line.split_whitespace().next().unwrap_or_default();
    line.starts_with(['>', '$', '{'])
        || ["Error:", "Exception:", "error:", "]:"].iter().any(|it| first.ends_with(it))
        || ["npm ERR!", " ... "].iter().any(|it| line.contains(it))
}

/// Turns the 7 of `7 of 9`, `7 out of 9` and `7/9` into `%`, which no word is.
fn mark_shortfalls(words: &mut [String]) {
    for at in 0..words.len() {
        let counts = match &words[at..] {
            [part, of, whole, ..] if of == "of" => Some((&**part, &**whole)),
            [part, out, of, whole, ..] if out == "out" && of == "of" => Some((&**part, &**whole)),
            _ => words[at].split_once('/'),
        };
        let counts = counts.map(|(part, whole)| (part.parse::<u32>(), whole.parse::<u32>()));
        if matches!(counts, Some((Ok(part), Ok(whole))) if part < whole) {
            words[at] = "%".into();
        }
    }
}

fn unquoted(line: &str) -> String {
    let mut line = line.to_lowercase().replace('’', "'").replace(['“', '”'], "\"");
    for mark in ['`', '"'] {
        if line.matches(mark).count().is_multiple_of(2) {
            line = line.split(mark).step_by(2).collect::<Vec<_>>().join(" quoted ");
        }
    }
    line.replace("can't", "can not")
        .replace("won't", "will not")
        .replace("cannot", "can not")
        .replace("n't", " not")
}

fn split(line: &str, sentences: &mut Vec<Vec<String>>) {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut chars = line.chars().chain([' ']).peekable();
    while let Some(c) = chars.next() {
        // Chinese and Japanese have no spaces, so each character counts as a word.
        let stands_alone = matches!(c, '\u{3040}'..='\u{9fff}' | '✅' | '❌' | ';' | ',' | '=');
        let inside = chars.peek().is_some_and(|next| next.is_alphanumeric()) && !word.is_empty();
        if !stands_alone && (c.is_alphanumeric() || (inside && "._/".contains(c))) {
            word.push(c);
            continue;
        }
        if !word.is_empty() {
            words.push(std::mem::take(&mut word));
        }
        match c {
            '?' | '？' => words.clear(),
            '.' | '!' | '。' | '！' => sentences.push(std::mem::take(&mut words)),
            _ if stands_alone => words.push(c.into()),
            _ => {}
        }
    }
    sentences.push(words);
}
