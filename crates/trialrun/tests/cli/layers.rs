//! Holds the manifests and the code to ARCHITECTURE.md.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

const FACES: [&str; 3] = ["web", "tui", "trialrun"];
/// Only tests use it, so it has no row.
const SCRIPTED: &str = "scripted";

const IO: &str = r"std::(\{|fs|net|process|env|thread)|::now\(|tempfile::|trialrun_plumbing";
const PRINTING: &str = r"(print|println|dbg)!|io::std(out|err)\(";

/// For each phrase of the table's last column, what in the code would show such knowledge.
fn signs(phrase: &str) -> String {
    let nouns = |names: &str| format!(r"(core::|[^:A-Za-z_])({names})[^A-Za-z_]");
    match phrase {
        "any I/O" => IO.into(),
        "anything but numbers" => format!("{IO}|trialrun_"),
        "how they are used" => "trialrun_".into(),
        "how trials run" | "how a trial runs" => "trialrun_(sandbox|gateway|agents|judge)".into(),
        "when a run stops" => "trialrun_(stats|analysis)".into(),
        "sandboxes" | "providers" => "trialrun_sandbox".into(),
        "how a program is run" => "trialrun_sandbox|std::process".into(),
        "agents" | "who the agent was" => format!("trialrun_agents|{}", nouns("Agent")),
        "tasks" => nouns("Task|LockedTask"),
        "scores" => nouns("Score|Scoring|Verdict"),
        "judges" => format!("trialrun_judge|{}", nouns("Judge")),
        "terminals" => "ratatui|indicatif|clap::|is_terminal".into(),
        "HTML" => "maud".into(),
        "how it is displayed" | "layout" => "maud|ratatui|indicatif|unicode_width".into(),
        "printing" => PRINTING.into(),
        "SQL" => "rusqlite".into(),
        "statistics" => "trialrun_stats|statrs".into(),
        _ => panic!("say here how to tell that a crate knows of {phrase}"),
    }
}

fn crates() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn page() -> String {
    fs::read_to_string(crates().join("../ARCHITECTURE.md")).unwrap()
}

/// Each crate, from the top, with what it must not know.
fn rows() -> Vec<(String, String)> {
    let row = |line: &str| {
        let cells = Vec::from_iter(line.split('|').map(str::trim));
        let [_, _, name, _, unknown, _] = cells[..] else { return None };
        Some((name.strip_prefix('`')?.strip_suffix('`')?.to_owned(), unknown.to_owned()))
    };
    page().lines().filter_map(row).collect()
}

fn manifest(name: &str) -> toml::Table {
    fs::read_to_string(crates().join(name).join("Cargo.toml")).unwrap().parse().unwrap()
}

/// On any platform, but not for tests.
fn dependencies(name: &str) -> Vec<String> {
    let manifest = manifest(name);
    let targets = manifest.get("target").and_then(|it| it.as_table());
    let targets = targets.into_iter().flat_map(|it| it.values()).filter_map(|it| it.as_table());
    let tables = targets.chain([&manifest]).filter_map(|it| it.get("dependencies")?.as_table());
    tables.flat_map(|it| it.keys().cloned()).collect()
}

/// Each file by its path under `crates`, without its tests, comments and strings.
static CODE: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let prose = Regex::new(r##"//.*|r#"(?s:.*?)"#|'\\?"'|"([^"\\]|\\(?s:.))*""##).unwrap();
    let for_tests = Regex::new(r"#\[cfg\((?:all\()?test.*\n(?:pub\S* )?mod (\w+)(;| \{)").unwrap();
    let mut waiting = Vec::from_iter(rows().iter().map(|it| crates().join(&it.0).join("src")));
    let (mut files, mut tests) = (Vec::new(), Vec::new());
    while let Some(path) = waiting.pop() {
        if path.is_dir() {
            waiting.extend(path.read_dir().unwrap().map(|it| it.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let is_root = ["lib.rs", "main.rs", "mod.rs"].iter().any(|it| path.ends_with(it));
            let folder = if is_root { path.with_file_name("") } else { path.with_extension("") };
            let mut end = text.len();
            for found in for_tests.captures_iter(&text) {
                match &found[2] {
                    ";" => tests.push(folder.join(&found[1])),
                    _ => end = end.min(found.get(0).unwrap().start()),
                }
            }
            files.push((path, prose.replace_all(&text[..end], "").into_owned()));
        }
    }
    files.retain(|it| !tests.iter().any(|test| it.0.with_extension("").starts_with(test)));
    let name = |path: &Path| path.strip_prefix(crates()).unwrap().display().to_string();
    files.into_iter().map(|(path, code)| (name(&path), code)).collect()
});

/// The files under `place` whose code matches.
fn showing(place: &str, pattern: &str) -> Vec<&'static str> {
    let pattern = Regex::new(pattern).unwrap();
    let found = CODE.iter().filter(|it| it.0.starts_with(place) && pattern.is_match(&it.1));
    BTreeSet::from_iter(found.map(|it| it.0.as_str())).into_iter().collect()
}

#[test]
fn every_crate_has_a_row_and_depends_only_on_those_above() {
    let names = Vec::from_iter(rows().into_iter().map(|it| it.0));
    let folders = crates().read_dir().unwrap().map(|it| it.unwrap().file_name());
    let folders = folders.map(|it| it.into_string().unwrap()).filter(|it| it != SCRIPTED);
    assert_eq!(BTreeSet::from_iter(names.clone()), BTreeSet::from_iter(folders));
    for (row, name) in names.iter().enumerate() {
        for used in dependencies(name).iter().filter_map(|it| it.strip_prefix("trialrun-")) {
            assert!(names[..row].iter().any(|it| it == used), "{name} depends on {used}");
        }
    }
}

#[test]
fn no_crate_knows_what_its_row_forbids() {
    for (name, unknown) in rows() {
        for phrase in unknown.split(", ") {
            let files = showing(&format!("{name}/"), &signs(phrase));
            assert!(files.is_empty(), "{name} must not know {phrase}: {files:?}");
        }
    }
    let files = showing("lab/src/search/", IO);
    assert!(files.is_empty(), "the lab's search does I/O: {files:?}");
}

#[test]
fn only_the_store_has_sql() {
    let users = rows().into_iter().map(|it| it.0);
    let users = users.filter(|it| dependencies(it).iter().any(|it| it.contains("sql")));
    assert_eq!(Vec::from_iter(users), ["store"]);
}

#[test]
fn only_faces_print() {
    let mut files = showing("", PRINTING);
    files.retain(|file| !FACES.iter().any(|face| Path::new(file).starts_with(face)));
    // That is the program `untrusted`, which runs in a sandbox.
    assert_eq!(files, ["sandbox/src/plain/errand.rs"]);
}

#[test]
fn unsafe_code_is_denied_but_in_two_files() {
    for (name, _) in rows() {
        assert_eq!(manifest(&name)["lints"]["workspace"].as_bool(), Some(true), "{name}");
    }
    let allowed = ["sandbox/src/native/inside/sys.rs", "sandbox/src/plain/launch.rs"];
    assert_eq!(showing("", "unsafe[ _]"), allowed);
}

#[test]
fn the_paths_that_the_page_names_are_there() {
    let page = page();
    let quoted = page.split('`').skip(1).step_by(2);
    let paths = Vec::from_iter(quoted.filter(|it| it.contains('/')));
    assert!(!paths.is_empty());
    for path in paths {
        let homes = [crates().to_owned(), crates().join("..")];
        assert!(homes.iter().any(|it| it.join(path).exists()), "there is no {path}");
    }
}
