//! The names and messages that a commit's tests need and its parent lacks. Nobody could guess them.

use std::collections::{BTreeSet, HashSet};
use std::slice;
use std::sync::LazyLock;

use regex::{Regex, regex};

use super::change::{Change, Edit, added};

const MAX_SIGNATURE_CHARS: usize = 300;

/// Each has a `name`, and in `shown` as much as gives nothing of the body away.
const DECLARATIONS: [&str; 11] = [
    // Functions, with their parameters and results.
    r"^[ \t]*(?<shown>(?:(?:pub(?:\(\w+\))?|export|default|async|const|unsafe) )*(?:def|fn|func|function) (?:\([^()]*\) )?(?<name>\w+)(?:<[^()\n]*>|\[[^()\n]*\])?\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)(?: -> [^{;#\n]*[^{;:#\s])?)(?:(?<result>:? [\w(*\[][^{=;\n]*) \{)?",
    // Methods with no keyword, and functions of the shell.
    r"^[ \t]*(?<shown>(?:(?:public|static|async|get|set) )*(?<name>\w+)\([^()]*\)(?:: [^{\n]+)?) \{",
    // Types and modules.
    r"^[ \t]*(?<shown>(?:(?:pub(?:\(\w+\))?|export|default|public|abstract) )*(?:class|struct|enum|trait|type|interface|mod|module) (?<name>\w+)(?:\([\w., ]*\))?)",
    // Constants, and functions that are bound like them.
    r"^(?<shown>(?:(?:pub(?:\(\w+\))?|export) )?(?:(?:const|static|let|var) )?(?<name>\w+))(?:: [^=\n]+)? = ",
    r"^(?<shown>(?:module\.)?exports\.(?<name>\w+)) = ",
    // Fields, attributes and keys.
    r"^\t(?<shown>(?<name>[A-Z]\w*) +[\w.*\[\]]+)(?: +[`/].*)?\r?$",
    r#"(?:^|[{,])[ \t]*["']?(?<shown>(?<name>[A-Za-z_]\w*))["']?\??: "#,
    r"^[ \t]+(?<shown>pub(?:\(\w+\))? (?:const )?(?<name>\w+): [^=\n]*[^=,\s])",
    r"^[ \t]+(?:self|this)(?<shown>\.(?<name>\w+))(?:: [^=\n]+)? = ",
    // Variants.
    r"^[ \t]+(?<shown>(?<name>[A-Z]\w+))(?:,\r?$| \{|\([A-Z\w<>, ]*\),\r?$| = )",
    // Command-line options.
    r#"["'](?<shown>--(?<name>[a-z][\w-]+))["']"#,
];

/// Tests call these by the name of their class.
const CONSTRUCTORS: [&str; 2] = ["__init__", "constructor"];
/// `if(ready) {` looks like a method.
const KEYWORDS: [&str; 6] = ["if", "for", "while", "switch", "catch", "function"];
/// The files through which a package offers what its other files declare.
const INDEXES: [&str; 4] = ["__init__", "index", "lib", "mod"];

fn declarations(text: &str) -> impl Iterator<Item = (&str, String)> {
    static PATTERNS: LazyLock<[Regex; DECLARATIONS.len()]> = LazyLock::new(|| {
        DECLARATIONS.map(|it| Regex::new(&format!("(?m){it}")).expect("the pattern is valid"))
    });
    PATTERNS.iter().flat_map(move |it| it.captures_iter(text)).filter_map(|found| {
        let shown = [&found["shown"], found.name("result").map_or("", |it| it.as_str())].concat();
        let shown = Vec::from_iter(shown.split_whitespace()).join(" ");
        Some((
            found.name("name").map(|it| it.as_str()).filter(|it| !KEYWORDS.contains(it))?,
            shown.replace("( ", "(").replace(", )", ")").replace(" )", ")"),
        ))
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty())
}

/// The quoted texts of several words.
fn phrases(line: &str) -> impl Iterator<Item = &str> {
    let quoted = regex!(r#""[^"]*"|'[^']*'|`[^`]*`"#);
    let texts = quoted.find_iter(line).map(|it| &line[it.start() + 1..it.end() - 1]);
    texts.filter(|it| it.trim().contains(' ') && words(it).count() > 1)
}

/// The declarations that are new in this file, and that the tests name.
fn needed<'a>(edit: &'a Edit, used: &HashSet<&str>) -> Vec<(&'a str, String)> {
    let known: HashSet<_> = declarations(&edit.old).map(|it| it.1).collect();
    let old_words: HashSet<_> = words(&edit.old).collect();
    let is_new_and_used = |it: &str| used.contains(it) && !old_words.contains(it);
    let is_needed = |(name, shown): &(&str, String)| {
        if CONSTRUCTORS.contains(name) {
            return words(shown).any(is_new_and_used);
        }
        // A function may be an old one with other parameters.
        let is_new = shown.contains('(') || words(name).any(is_new_and_used);
        is_new && words(name).all(|it| used.contains(it))
    };
    let all = Vec::from_iter(
        declarations(&edit.new).filter(|it| !known.contains(&it.1)).filter(is_needed),
    );
    // A parameter with a type looks like a key.
    let is_repeated =
        |bare: &str| all.iter().any(|it| it.1 != bare && words(&it.1).any(|it| it == bare));
    all.iter().filter(|it| !is_repeated(&it.1)).cloned().collect()
}

/// A Markdown list, by file. Empty if the tests need nothing new.
pub fn describe(change: &Change) -> String {
    let tests = added(&change.tests);
    let used: HashSet<_> = tests.iter().copied().flat_map(words).collect();
    let quoted: BTreeSet<_> = tests.iter().copied().flat_map(phrases).collect();
    let needs = Vec::from_iter(change.code.iter().map(|it| needed(it, &used)));
    let names: BTreeSet<_> = needs.iter().flatten().map(|it| it.0).collect();
    let file = |(edit, own): (&Edit, &Vec<(&str, String)>)| {
        let item = |about, it: &str| format!("  - {about}`{it:.MAX_SIGNATURE_CHARS$}`\n");
        let mut items: BTreeSet<_> = own.iter().map(|it| item("", &it.1)).collect();
        let lines = added(slice::from_ref(edit));
        let stem = edit.path.file_stem().unwrap_or_default().to_string_lossy();
        if INDEXES.contains(&&*stem) {
            let is_offered = |name: &&str| {
                names.contains(name)
                    && !own.iter().any(|it| it.0 == *name)
                    && !words(&edit.old).any(|it| it == *name)
            };
            let mentioned = lines.iter().copied().flat_map(words);
            items.extend(mentioned.filter(is_offered).map(|it| item("offers ", it)));
        }
        let written = Vec::from_iter(lines.iter().copied().flat_map(phrases));
        let is_checked = |text: &&&str| {
            written.iter().any(|it| it.contains(**text)) && !edit.old.contains(**text)
        };
        items.extend(quoted.iter().filter(is_checked).map(|it| item("the text ", it)));
        let is_named = words(&stem).all(|it| used.contains(it))
            || change.tests.iter().any(|it| it.path == edit.path);
        if items.is_empty() && !(edit.is_new && is_named) {
            return None;
        }
        let (path, new) = (edit.path.to_string_lossy(), if edit.is_new { " (new)" } else { "" });
        Some(format!("- `{}`{new}\n{}", path.replace('\n', " "), String::from_iter(items)))
    };
    change.code.iter().zip(&needs).filter_map(file).collect()
}

/// The functions that the commit adds to its tests.
pub fn new_tests(change: &Change) -> BTreeSet<String> {
    let old: HashSet<_> = change.tests.iter().flat_map(|it| words(&it.old)).collect();
    let declared = change.tests.iter().flat_map(|it| declarations(&it.new));
    declared.filter(|it| it.1.contains('(') && !old.contains(it.0)).map(|it| it.0.into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `files` has each one's path, old text and new text.
    fn described(files: &[[&str; 3]], test: &str) -> String {
        let edit = |[path, old, new]: [&str; 3]| Edit {
            path: path.into(),
            is_new: old.is_empty(),
            old: old.into(),
            new: new.into(),
        };
        let (code, tests) =
            (files.iter().copied().map(edit).collect(), vec![edit(["t", "", test])]);
        describe(&Change { before: Default::default(), after: Default::default(), code, tests })
    }

    #[test]
    fn python_has_fields_exports_and_messages() {
        let cart = "class Cart:\n    currency: str = 'EUR'\n    def add(self, n: int) -> None:\n        \
            raise ValueError(f'{n} must be positive, sir')\ndef tax(n):\n    return {'due': n, 'own': 1}\n";
        let files = [
            ["s/cart.py", "class Cart:\n", cart],
            ["s/__init__.py", "\n", "from .cart import tax"],
        ];
        let test =
            "raises(match='must be positive'); Cart(currency='a b').add(n=1); s.tax(1)['due']";
        assert_eq!(
            described(&files, test),
            "- `s/cart.py`\n  - `currency`\n  - `def add(self, n: int) -> None`\n  - `def tax(n)`\n  \
             - `due`\n  - the text `must be positive`\n- `s/__init__.py`\n  - offers `tax`\n"
        );
    }

    #[test]
    fn go_has_results_and_fields() {
        let code = "type B struct {\r\n\tSize int\r\n}\r\nfunc New(n int) (*B, error) {\r\n\treturn nil, nil\r\n}";
        assert_eq!(
            described(&[["b.go", "package b", code]], "it, _ := New(2); it.Size"),
            "- `b.go`\n  - `Size int`\n  - `func New(n int) (*B, error)`\n"
        );
    }

    #[test]
    fn javascript_has_methods_exports_and_keys() {
        let code = "class Q {\n  isEmpty(strict) {\n    if(strict) {\n}}}\nexports.stats = it => ({ largest: 4 })";
        assert_eq!(
            described(&[["q.js", "class Q {}", code]], "if (q.isEmpty()) m.stats([]).largest"),
            "- `q.js`\n  - `exports.stats`\n  - `isEmpty(strict)`\n  - `largest`\n"
        );
    }
}
