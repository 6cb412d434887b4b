//! The names that a commit's tests need and its parent lacks. Nobody could guess them.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::change::{Change, Edit, added};

const MAX_SIGNATURE_CHARS: usize = 300;

/// Each has a `name`, and in `shown` as much as gives nothing of the body away.
const DECLARATIONS: [&str; 7] = [
    // Functions, with their parameters.
    r"^[ \t]*(?<shown>(?:(?:pub(?:\(\w+\))?|export|default|async|const|unsafe) )*(?:def|fn|func|function) (?:\([^()]*\) )?(?<name>\w+)(?:<[^()\n]*>|\[[^()\n]*\])?\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)(?: -> [^{;\n]*[^{;:\s])?)",
    // Types and modules.
    r"^[ \t]*(?<shown>(?:(?:pub(?:\(\w+\))?|export|default|public|abstract) )*(?:class|struct|enum|trait|type|interface|mod|module) (?<name>\w+)(?:\([\w., ]*\))?)",
    // Constants, and functions that are bound like them.
    r"^(?<shown>(?:(?:pub(?:\(\w+\))?|export) )?(?:(?:const|static|let|var) )?(?<name>\w+))(?:: [^=\n]+)? = ",
    // Fields and attributes.
    r"^[ \t]+(?<shown>pub(?:\(\w+\))? (?:const )?(?<name>\w+): [^=\n]*[^=,\s])",
    r"^[ \t]+(?:self|this)(?<shown>\.(?<name>\w+))(?:: [^=\n]+)? = ",
    // Variants.
    r"^[ \t]+(?<shown>(?<name>[A-Z]\w+))(?:,\r?$| \{|\([A-Z\w<>, ]*\),\r?$| = )",
    // Command-line options.
    r#"["'](?<shown>--(?<name>[a-z][\w-]+))["']"#,
];

/// Tests call it by the name of its class.
const CONSTRUCTOR: &str = "__init__";

fn declarations(text: &str) -> impl Iterator<Item = (&str, String)> {
    static PATTERNS: LazyLock<[Regex; 7]> = LazyLock::new(|| {
        DECLARATIONS.map(|it| Regex::new(&format!("(?m){it}")).expect("the pattern is valid"))
    });
    PATTERNS.iter().flat_map(move |it| it.captures_iter(text)).filter_map(|found| {
        let shown = Vec::from_iter(found["shown"].split_whitespace()).join(" ");
        Some((
            found.name("name")?.as_str(),
            shown.replace("( ", "(").replace(", )", ")").replace(" )", ")"),
        ))
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty())
}

/// A Markdown list, by file. Empty if the tests need nothing new.
pub fn describe(change: &Change) -> String {
    let used: HashSet<_> = added(&change.tests).into_iter().flat_map(words).collect();
    let file = |edit: &Edit| {
        let known: HashSet<_> = declarations(&edit.old).map(|it| it.1).collect();
        let old_words: HashSet<_> = words(&edit.old).collect();
        let is_needed = |(name, shown): &(&str, String)| {
            let is_new_and_used = |it: &str| used.contains(it) && !old_words.contains(it);
            if *name == CONSTRUCTOR {
                return !known.contains(shown) && words(shown).any(is_new_and_used);
            }
            // A function may be an old one with other parameters.
            let is_new = shown.contains('(') || words(name).any(is_new_and_used);
            is_new && !known.contains(shown) && words(name).all(|it| used.contains(it))
        };
        let needed: BTreeSet<_> =
            declarations(&edit.new).filter(is_needed).map(|it| it.1).collect();
        let stem = edit.path.file_stem().unwrap_or_default().to_string_lossy();
        let is_named = words(&stem).all(|it| used.contains(it))
            || change.tests.iter().any(|it| it.path == edit.path);
        if needed.is_empty() && !(edit.is_new && is_named) {
            return None;
        }
        let item = |it: String| format!("  - `{it:.MAX_SIGNATURE_CHARS$}`\n");
        let items: String = needed.into_iter().map(item).collect();
        let (path, new) = (edit.path.to_string_lossy(), if edit.is_new { " (new)" } else { "" });
        Some(format!("- `{}`{new}\n{items}", path.replace('\n', " ")))
    };
    change.code.iter().filter_map(file).collect()
}

/// The functions that the commit adds to its tests.
pub fn new_tests(change: &Change) -> BTreeSet<String> {
    let old: HashSet<_> = change.tests.iter().flat_map(|it| words(&it.old)).collect();
    let declared = change.tests.iter().flat_map(|it| declarations(&it.new));
    declared.filter(|it| it.1.contains('(') && !old.contains(it.0)).map(|it| it.0.into()).collect()
}
