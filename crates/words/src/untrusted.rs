//! Text that tasks and agents wrote.

use trialrun_core::Error;
use trialrun_plumbing::is_unprintable;

/// Spells out whatever could command a terminal or reorder its text.
pub fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for it in text.replace("\r\n", "\n").chars() {
        match is_unprintable(it) {
            true => safe.extend(it.escape_default()),
            false => safe.push(it),
        }
    }
    safe
}

/// For names and paths, which must not pass for lines of ours.
pub fn one_line(text: &str) -> String {
    harmless(text).replace('\n', "\\n").replace('\t', "\\t")
}

pub fn problem(label: &str, error: &Error) -> String {
    let hint = error.hint.as_ref().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default();
    format!("{label}: {}{hint}", error.to_string().replace('\n', "\n    "))
}

/// Escapes all punctuation but what cannot start markup or a link where it stands.
pub fn markdown_literal(text: &str) -> String {
    let text: Vec<_> = one_line(text).trim().chars().collect();
    let mut escaped = String::new();
    for (index, &it) in text.iter().enumerate() {
        let in_first_word = || !text[..index].contains(&' ');
        let ends_word = text.get(index + 1).is_none_or(|it| *it == ' ');
        let after_digit = index > 0 && text[index - 1].is_ascii_digit();
        let is_plain = match it {
            ',' | '%' | '/' | '\'' | '(' => true,
            '-' => index > 0 || text.len() == 1,
            ':' => ends_word,
            // "1. " and "1) " start a list.
            '.' | ')' if after_digit => !(ends_word && in_first_word()),
            '.' => ends_word,
            ')' => true,
            _ => !it.is_ascii_punctuation(),
        };
        // An e-mail address becomes a link even when escaped, but not when split.
        let in_domain = |it: &&char| it.is_alphanumeric() || "-_".contains(**it);
        if it == '@' && text[index + 1..].iter().find(|it| !in_domain(it)) == Some(&'.') {
            escaped.push_str("<span></span>");
        }
        escaped.extend((!is_plain).then_some('\\'));
        escaped.push(it);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::markdown_literal as literal;

    #[test]
    fn nothing_commands_the_terminal() {
        assert_eq!(
            super::harmless("a\x1b[2J\r\u{9b}\u{202e}é\r\n\t"),
            "a\\u{1b}[2J\\r\\u{9b}\\u{202e}é\n\t"
        );
    }

    #[test]
    fn markup_and_links_stay_text() {
        assert_eq!(literal("0.500 to 1.000 (3/4), 75%."), "0.500 to 1.000 (3/4), 75%.");
        assert_eq!(literal("![x](http://a.b) <i>|`\\"), r"\!\[x\](http\://a\.b) \<i\>\|\`\\");
        assert_eq!(literal("1. www.a\n# b"), r"1\. www\.a\\n\# b");
        assert_eq!(literal("a@b.c x@y/z"), r"a<span></span>\@b\.c x\@y/z");
        assert_eq!(literal("    - a"), r"\- a");
    }
}
